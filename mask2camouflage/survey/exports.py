"""Handing results on: other tools' formats, cut-outs, and the photos with finds.

Each function returns the entries whose originals it needed and could not find.
"""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from PIL import Image

from .coco import write_results
from .entries import Entry, Find, Frame
from .formats.destination import Destination
from .formats.megadetector import write_megadetector
from .formats.outlines import write_label_studio, write_labelme, write_yolo
from .overlap import in_background, usable_cores
from .pictures import originals
from .store import Store


def _write_coco(store: Store, entries: Sequence[Entry], file: Path) -> Destination:
    to = Destination(store, file.parent, "--format coco", {file.name: None})
    with to.writing(file.name) as scratch:
        write_results(store, entries, scratch)
    return to


_FOLDERS = {"yolo": write_yolo, "labelme": write_labelme}
_FILES = {
    "coco": _write_coco,
    "label-studio": write_label_studio,
    "megadetector": write_megadetector,
}


def export(
    store: Store, form: str, output: Path, entries: Sequence[Entry] | None = None
) -> list[Entry]:
    """A format that is one JSON file takes that file's name, or a folder for FORMAT.json."""
    entries = store.entries() if entries is None else entries
    if form in _FOLDERS:
        return _FOLDERS[form](store, entries, output).missing
    is_file = output.suffix.lower() == ".json" or output.is_file()
    return _FILES[form](store, entries, output if is_file else output / f"{form}.json").missing


def copy_photos(store: Store, folder: Path, entries: Sequence[Entry]) -> list[Entry]:
    """The photos and clips with finds, byte for byte."""
    wanted = {
        entry.name + PurePosixPath(entry.place.within).suffix: entry
        for entry in entries
        if store.counted(entry)
    }
    to = Destination(store, folder, "--copy-photos", wanted)
    for name, entry in wanted.items():
        to.copy(name, entry)
    to.remove_stale()
    return to.missing


def _best_views(store: Store, entry: Entry) -> list[Frame]:
    """The frames that have some track's best find, with those finds alone."""
    frames, best = store.frames(entry), dict[int, Find]()
    for find in (find for frame in frames for find in frame.finds):
        if find.track not in best or find.score > best[find.track].score:
            best[find.track] = find
    views = (f._replace(finds=[one for one in f.finds if one is best[one.track]]) for f in frames)
    return [view for view in views if view.finds]


def cut_out(store: Store, folder: Path, entries: Sequence[Entry]) -> list[Entry]:
    """Each object on a transparent ground, as NAME_1.png, NAME_2.png, ..."""
    views = [(entry, _best_views(store, entry)) for entry in entries]
    wanted = {
        f"{entry.name}_{find.track}.png": entry
        for entry, frames in views
        for frame in frames
        for find in frame.finds
    }
    to = Destination(store, folder, "--cutouts", wanted)

    def write(entry: Entry, frames: list[Frame]) -> None:
        for frame, photo in zip(frames, originals(store, entry, frames), strict=True):
            for find, patch in zip(frame.finds, store.patches(frame.finds), strict=True):
                left, top, width, height = find.box
                cutout = Image.new("RGBA", (width, height))
                piece = photo.crop((left, top, left + width, top + height))
                cutout.paste(piece, mask=Image.fromarray(patch.mask))
                with to.writing(f"{entry.name}_{find.track}.png") as scratch:
                    cutout.save(scratch)

    with in_background(1, usable_cores()) as submit:
        for entry, frames in views:
            if frames and store.original(entry):
                submit(write, entry, frames, pixels=entry.pixels_to_draw)
            elif frames:
                to.missing.append(entry)
    to.remove_stale()
    return to.missing
