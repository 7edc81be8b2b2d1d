"""The table and the files of `mask2camouflage evaluate`."""

import csv
from pathlib import Path

from PIL import Image

from ..data.dataset import foreground_of
from ..errors import require
from ..inference.drawing import contact_sheet
from ..io import rle
from ..io.files import atomic, write_json
from ..io.photos import read_photo
from .saved_results import Report

WORST_SHOWN = 12


def table(report: Report) -> str:
    cells = {"photos": str(len(report.rows))} | {
        name: f"{value:.1f}" if name.startswith("AP") else f"{value:.3f}"
        for name, value in report.summary.items()
    }
    return "\n".join("".join(f"{cell:>7}" for cell in row) for row in (cells, cells.values()))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a name such as "=1+1.jpg" as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_report(report: Report, folder: Path) -> None:
    require("matplotlib", "drawing curves")
    from matplotlib.figure import Figure

    images = report.truth.images
    names = [Path(image["file_name"]).name for image in images]
    write_json(folder / "scores.json", report.summary)
    with (
        atomic(folder / "per_image.csv") as scratch,
        scratch.open("w", newline="", encoding="utf-8-sig") as file,
    ):
        writer = csv.DictWriter(file, ["image", *report.rows[0]])
        writer.writeheader()
        writer.writerows(
            {"image": _as_text(name), **row} for name, row in zip(names, report.rows, strict=True)
        )

    with (folder / "precision_recall.csv").open("w", newline="") as file:
        points = (
            (label, *point)
            for label, curve in report.curves.items()
            for point in zip(*curve, strict=True)
        )
        csv.writer(file).writerows([("curve", "recall", "precision"), *points])
    figure = Figure(figsize=(5, 4), layout="tight")
    axes = figure.add_subplot(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    for label, curve in report.curves.items():
        axes.plot(*curve, label=label)
    axes.legend()
    figure.savefig(folder / "precision_recall.png", dpi=150)

    measure, annotations, tiles = next(iter(report.rows[0])), report.truth.by_image(), []
    for row in sorted(range(len(images)), key=lambda row: report.rows[row][measure])[:WORST_SHOWN]:
        image = images[row]
        truth = Image.fromarray(rle.decode(foreground_of(image, annotations[image["id"]])))
        photo = read_photo(image["file_name"]) if Path(image["file_name"]).is_file() else truth
        score = f"prediction: {measure} {report.rows[row][measure]:.3f}"
        tiles += [
            (photo, names[row]),
            (truth, "truth"),
            (Image.fromarray(report.prediction(row)), score),
        ]
    contact_sheet(tiles, 6).save(folder / "worst.jpg", quality=90)
