"""The table and the files of `mask2camouflage evaluate`."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from ..data.dataset import Dataset, foreground_of
from ..data.layouts import set_around
from ..errors import InputError, require
from ..inference.drawing import contact_sheet
from ..io import rle
from ..io.figures import save_figure
from ..io.files import spreadsheet_text
from ..io.own_files import OwnFiles
from ..io.photos import read_photo
from .charts import curve_figure
from .metrics import printed
from .saved_results import Report

WORST_SHOWN = 12


def table(report: Report) -> str:
    cells = {"photos": str(len(report.rows))} | {
        name: printed(name, value) for name, value in report.summary.items()
    }
    widths = [max(7, len(name) + 1) for name in cells]
    rows = ("".join(map(str.rjust, row, widths)) for row in (cells, cells.values()))
    return "\n".join([*rows, *report.notes])


def as_json(report: Report) -> str:
    return json.dumps(report.summary | ({"notes": report.notes} if report.notes else {}))


def _among(folder: Path, place: Path) -> InputError:
    return InputError(f"{folder}: lies among the photos or truth of {place}; choose another")


def output_folder(folder: Path, writer: str, names: Iterable[str]) -> OwnFiles:
    """Refuses at once, not after the scoring, if a file there may not be replaced."""
    require("matplotlib", "drawing curves")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; the output must be a folder")
    if around := set_around(folder.resolve()):
        raise _among(folder, around)
    files = OwnFiles(folder, writer)
    files.check(*names)
    return files


def refuse_among(folder: Path, truth: Dataset) -> None:
    """A bare folder of masks, or of photos beside their labels, is not known by its name."""
    photos, full = (Path(image["file_name"]) for image in truth.images), folder.resolve()
    for place in {photo.parent for photo in photos if photo.is_absolute()}:
        if full.is_relative_to(place):
            raise _among(folder, place)


def report_folder(folder: Path) -> OwnFiles:
    return output_folder(folder, "evaluate", _WRITERS)


def write_report(report: Report, files: OwnFiles) -> None:
    refuse_among(files.folder, report.truth)
    for name, write in _WRITERS.items():
        with files.writing(name) as scratch:
            write(report, scratch)


def _write_scores(report: Report, path: Path) -> None:
    path.write_text(as_json(report))


def _write_rows(report: Report, path: Path) -> None:
    # With subfolders, since their photos' names may be the same.
    photos = [Path(image["file_name"]).parts for image in report.truth.images]
    folders = zip(*(parts[:-1] for parts in photos), strict=False)
    shared = [*(len(set(names)) == 1 for names in folders), False].index(False)
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, ["image", *report.rows[0]])
        writer.writeheader()
        for parts, row in zip(photos, report.rows, strict=True):
            writer.writerow({"image": spreadsheet_text("/".join(parts[shared:])), **row})


def _write_points(report: Report, path: Path) -> None:
    points = (
        (label, *point)
        for label, curve in report.curves.items()
        for point in zip(*curve, strict=True)
    )
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("curve", "recall", "precision"), *points])


def _draw_curves(report: Report, path: Path) -> None:
    save_figure(curve_figure({"": report.curves}, list(report.curves)), path, dpi=180)


def _draw_worst(report: Report, path: Path) -> None:
    images = report.truth.images
    measure, annotations, tiles = next(iter(report.rows[0])), report.truth.by_image(), []
    for row in sorted(range(len(images)), key=lambda row: report.rows[row][measure])[:WORST_SHOWN]:
        image = images[row]
        truth = Image.fromarray(rle.decode(foreground_of(image, annotations[image["id"]])))
        photo = read_photo(image["file_name"]) if Path(image["file_name"]).is_file() else truth
        score = f"prediction: {measure} {report.rows[row][measure]:.3f}"
        tiles += [
            (photo, Path(image["file_name"]).name),
            (truth, "truth"),
            (Image.fromarray(report.prediction(row)), score),
        ]
    contact_sheet(tiles, 6).save(path, quality=90)


_WRITERS = {
    "scores.json": _write_scores,
    "per_image.csv": _write_rows,
    "precision_recall.csv": _write_points,
    "precision_recall.png": _draw_curves,
    "worst.jpg": _draw_worst,
}
