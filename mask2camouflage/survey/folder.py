"""Opening a result folder, or starting one where it can do no harm."""

from collections.abc import Sequence
from pathlib import Path

from ..data.layouts import folder_source, set_around
from ..errors import InputError
from ..io.files import PICTURE_FOLDERS, RECORD, is_result_folder
from ..io.result_folder import PREDICTIONS
from .inputs import Item
from .released import take_over
from .store import Store


def check_not_among_truth(folder: Path) -> None:
    full = folder.resolve()
    try:
        is_set = full.is_dir() and not is_result_folder(full) and folder_source(full)
        place = full if is_set else set_around(full)
    except InputError:  # Truth that cannot be read is truth still.
        place = full
    if place:
        raise InputError(
            f"{folder}: results here would lie among the truth of the data set in {place}; "
            "choose another output folder"
        )


def check_output(folder: Path, items: Sequence[Item] = ()) -> None:
    """Refuse a folder where our guesses would lie among truth, inputs or another's results."""
    if is_result_folder(folder):
        return
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; the output must be a folder")
    check_not_among_truth(folder)
    for place in (folder.resolve() / kind for kind in PICTURE_FOLDERS):
        if place.is_dir() and any(item.source.is_relative_to(place) for item in items):
            raise InputError(
                f"{place}: holds inputs, so results cannot go there; choose another output folder"
            )
    # A job that starts at the same moment makes its record before this file.
    if (folder / PREDICTIONS).exists() and not is_result_folder(folder):
        raise InputError(
            f"{folder / PREDICTIONS}: was not written by `predict`; choose another output folder"
        )


def open_results(folder: Path, create: bool = False) -> Store:
    if create:
        check_output(folder)
        (folder / RECORD).mkdir(parents=True, exist_ok=True)
    elif not is_result_folder(folder):
        raise InputError(f"{folder}: holds no results; `mask2camouflage predict` makes them")
    store = Store(folder)
    take_over(store)
    return store
