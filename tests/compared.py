"""Methods with known scores, for the tests of `compare`."""

import csv
import io

import numpy as np
from drawn import FIRST, box, coco, write
from support import command, save

from mask2camouflage.io import rle

WRONG = box(60, 40)  # It does not touch FIRST, so as a map it has an MAE of 1200 / 6144.
WRONG_MAE = "0.195"


def numbered(count, mask=FIRST):
    return {f"p{n:02}": mask for n in range(count)}


def maps(folder, masks):
    for name, mask in masks.items():
        save(folder / f"{name}.png", mask)
    return folder


def finds(file, masks, classes=("camouflaged",), score=0.9):
    """`masks` gives each photo's one find, or None."""
    rows = [
        {"image_id": n, "score": score, "segmentation": rle.encode(np.asarray(mask))}
        for n, mask in enumerate(masks.values(), 1)
        if mask is not None
    ]
    return write(file, coco([f"{name}.jpg" for name in masks], rows, classes))


def printed(capsys, *arguments):
    capsys.readouterr()
    command("compare", *arguments)
    return capsys.readouterr().out


def rows(capsys, *arguments):
    """The CSV's rows by method, or by group and method."""
    table = csv.DictReader(io.StringIO(printed(capsys, *arguments, "--format", "csv")))
    return {(r["group"], r["method"]) if "group" in r else r["method"]: r for r in table}
