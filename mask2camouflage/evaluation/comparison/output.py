"""The files of `mask2camouflage compare --output`."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...io.figures import save_figure
from ...io.files import digest
from ...io.own_files import OwnFiles
from ..report import output_folder, refuse_among
from ..truth import Truth
from .comparison import Comparison
from .figures import curves, side_by_side
from .formats import formatted

_TABLES = {"text": "txt", "markdown": "md", "latex": "tex", "csv": "csv"}
_FIGURES, _FIGURE_FORMATS = ("maps", "instances", "curves"), ("png", "pdf")


def file_name_for(title: str) -> str:
    """One that every system takes, and that no other title gets."""
    plain = re.sub(r"[^\w-]+", "_", title)[:60]
    return plain if plain == title.replace(" ", "_") else f"{plain}-{digest(title)[:6]}"


def _figure_files(truth: Truth, kind: str) -> list[str]:
    return [f"{file_name_for(truth.title)}_{kind}.{suffix}" for suffix in _FIGURE_FORMATS]


def comparison_folder(folder: Path, truths: Sequence[Truth]) -> OwnFiles:
    names = [f"table.{suffix}" for suffix in _TABLES.values()]
    names += [name for truth in truths for kind in _FIGURES for name in _figure_files(truth, kind)]
    for truth in truths:
        refuse_among(folder, truth.dataset)
    return output_folder(folder, "compare", names)


def write_comparison(
    comparison: Comparison, files: OwnFiles, chosen: Sequence[Sequence[int]] | None
) -> list[str]:
    """Returns a line for each figure of photos, which names them."""
    written, lines = set(), []
    for form, suffix in _TABLES.items():
        written.add(name := f"table.{suffix}")
        with files.writing(name) as scratch:
            encoding = "utf-8-sig" if form == "csv" else "utf-8"  # Excel needs the mark.
            scratch.write_text(formatted(comparison, form), encoding, "backslashreplace")
    for number, scores in enumerate(comparison.sets):
        figures = {"curves": drawn} if (drawn := curves(scores)) else {}
        truth, own = scores.truth, chosen[number] if chosen else None
        for kind, (figure, photos) in side_by_side(scores, own).items():
            figures[kind] = figure
            names = " ".join(truth.photos[photo].name for photo in photos)
            lines.append(f"{files.folder / _figure_files(truth, kind)[0]} shows {names}")
        for kind, figure in figures.items():
            for name in _figure_files(truth, kind):
                written.add(name)
                with files.writing(name) as scratch:
                    save_figure(figure, scratch)
    for name in set(files.names()) - written:  # They would pass for this table's figures.
        files.remove(name)
    return lines
