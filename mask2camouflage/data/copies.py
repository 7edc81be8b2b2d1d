"""Finding copies of one photo: resized, re-encoded or mirrored."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet
from tqdm import tqdm

from ..aliases import Record
from ..errors import InputError
from ..io import rle
from ..io.photos import read_small
from .dataset import foreground_of

THUMBNAIL = 32
COPY_CORRELATION = 0.9  # Worth a warning.
SAME_CORRELATION = 0.97  # Sure enough to act on.
_ROWS_AT_ONCE = 1024

# Roboflow calls each augmented copy of moth.jpg moth_jpg.rf.HASH.jpg.
_ROBOFLOW_NAME = re.compile(r"(.+?)(?:_(jpe?g|png|bmp|webp|tiff?))?\.rf\.\w+\.\w+", re.IGNORECASE)


def fingerprint(photo: Image.Image) -> np.ndarray:
    """A thumbnail's detail, as a unit vector. Resizing and re-encoding barely move it."""
    grey = np.asarray(photo.convert("F").resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR))
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 2)  # Sky above ground makes no two photos alike.
    return np.asarray(detail / max(float(np.linalg.norm(detail)), 1.0))


def fingerprints(
    files: Sequence[str], on_error: Callable[[InputError], None] = lambda _: None
) -> dict[str, np.ndarray]:
    """Decodes every photo, and so also finds the ones that are cut short."""

    def read(file: str) -> np.ndarray | None:
        try:
            return fingerprint(read_small(file, 4 * THUMBNAIL))
        except InputError as error:
            on_error(error)
            return None

    with ThreadPoolExecutor() as pool:
        prints = tqdm(pool.map(read, files), "comparing", len(files), leave=False, disable=None)
        return {file: found for file, found in zip(files, prints, strict=True) if found is not None}


def find_copies(test: dict[str, np.ndarray], training: dict[str, np.ndarray]) -> dict[str, str]:
    """For each test photo that has one, its likeliest copy in training, mirrored or not."""
    if not training:
        return {}
    names, table = list(training), np.stack([detail.ravel() for detail in training.values()])
    copies = {}
    for name, detail in test.items():
        likeness = np.maximum(table @ detail.ravel(), table @ detail[:, ::-1].ravel())
        if likeness.max() > COPY_CORRELATION:
            copies[name] = names[likeness.argmax()]
    return copies


def original_name(file: str) -> str:
    """The file name that a photo had before Roboflow made copies of it."""
    match = _ROBOFLOW_NAME.fullmatch(name := Path(file).name)
    return f"{match[1]}.{match[2] or 'jpg'}" if match else name


def copy_groups(records: Sequence[Record]) -> list[list[int]]:
    """The records' indices, with all copies of one photo in one list."""
    files = [record["file_name"] for record in records]
    first: dict[str, int] = {}
    # Equal names alone mean nothing: every card starts at IMG_0001.
    copied = {original_name(file) for file in files if _ROBOFLOW_NAME.fullmatch(Path(file).name)}
    names = enumerate(map(original_name, files))
    links = [(first.setdefault(name, index), index) for index, name in names if name in copied]
    prints, blank = fingerprints(files), np.zeros((THUMBNAIL, THUMBNAIL), np.float32)
    details = np.stack([prints.get(file, blank) for file in files])
    table, mirrored = (view.reshape(len(files), -1) for view in (details, details[..., ::-1]))
    extents = [_extent(record) for record in records]
    for start in range(0, len(files), _ROWS_AT_ONCE):
        rows = table[start : start + _ROWS_AT_ONCE]
        alike = np.maximum(rows @ table.T, rows @ mirrored.T) > SAME_CORRELATION
        pairs = (np.argwhere(alike) + np.array([start, 0])).tolist()
        links += [(a, b) for a, b in pairs if a < b and _same_objects(extents[a], extents[b])]
    groups = DisjointSet(range(len(files)))
    for link in links:
        groups.merge(*link)
    return [sorted(group) for group in groups.subsets()]


def _same_objects(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    """A fixed camera's photos are all alike, but for where the animal is."""
    if one is None or other is None:
        return one is other
    mirrored = np.array([1 - other[2], other[1], 1 - other[0], other[3]])
    slack = 0.1 * (one[2:] - one[:2]).max()
    return bool(min(np.abs(one - other).max(), np.abs(one - mirrored).max()) <= slack)


def _extent(record: Record) -> np.ndarray | None:
    """Left, top, right and bottom of all the objects, as shares of the photo."""
    size = record["height"], record["width"]
    if not record["annotations"]:
        return None
    left, top, width, height = rle.geometry(foreground_of(record, record["annotations"]))["bbox"]
    return np.array([left, top, left + width, top + height]) / (size[::-1] * 2)
