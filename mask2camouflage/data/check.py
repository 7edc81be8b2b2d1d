"""`mask2camouflage data check`: counts, problems by file, and training photos in test sets."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from ..errors import InputError
from ..io.photos import read_photo
from .dataset import Dataset, Problem
from .layouts import discover
from .loading import read_source

THUMBNAIL = 32
COPY_CORRELATION = 0.9


def fingerprint(photo: Image.Image) -> np.ndarray:
    """A thumbnail's detail, as a unit vector. Resizing and re-encoding barely move it."""
    grey = np.asarray(photo.convert("F").resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR))
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 2)  # Sky above ground makes no two photos alike.
    return np.asarray(detail / max(float(np.linalg.norm(detail)), 1.0))


def _fingerprints(name: str, dataset: Dataset) -> dict[str, np.ndarray]:
    """Decodes every photo, and so also finds the ones that are cut short."""

    def read(file: str) -> np.ndarray | Problem:
        try:
            return fingerprint(read_photo(file))
        except InputError as error:
            return Problem.from_error(error)

    files = [image["file_name"] for image in dataset.images]
    with ThreadPoolExecutor() as pool:
        results = list(tqdm(pool.map(read, files), name, len(files), leave=False, disable=None))
    dataset.problems += [result for result in results if isinstance(result, Problem)]
    return {
        file: result
        for file, result in zip(files, results, strict=True)
        if not isinstance(result, Problem)
    }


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


def check(paths: Sequence[str]) -> int:
    """Print the report, and return how many errors it lists.

    The sets with "train" in their names are the training sets; if none has, the first is.
    """
    datasets = {}
    for name, source in (pair for path in paths for pair in discover(path).items()):
        try:
            datasets[name] = read_source(source)
        except InputError as error:
            datasets[name] = Dataset(problems=[Problem.from_error(error)])
    prints = {name: _fingerprints(name, dataset) for name, dataset in datasets.items()}
    # Only the part of a name that tells the sets apart counts.
    shared = set.intersection(*(set(Path(name).parts) for name in datasets))
    training_sets = [
        name for name in datasets if "train" in "/".join(set(Path(name).parts) - shared).lower()
    ] or list(datasets)[:1]
    training = {file: detail for name in training_sets for file, detail in prints[name].items()}

    for name, dataset in datasets.items():
        if name not in training_sets:
            for file, original in find_copies(prints[name], training).items():
                dataset.problems.append(Problem(file, f"a copy of the training photo {original}"))
        if not dataset.images and not dataset.problems:
            dataset.problems.append(Problem(name, "holds no photo with truth", True))
        counts = Counter(annotation["category_id"] for annotation in dataset.annotations)
        classes = ", ".join(f"{item['name']} {counts[item['id']]}" for item in dataset.categories)
        crowds = sum(annotation["iscrowd"] for annotation in dataset.annotations)
        empty = len(dataset.images) - len(dataset.by_image())
        print(
            f"{name}: {len(dataset.images)} photos, {len(dataset.annotations)} objects "
            f"({classes}), {crowds} of them crowds, {empty} photos with none"
        )
        for problem in dataset.problems:
            print(f"  {'error' if problem.fatal else 'warning'}: {problem.file}: {problem.cause}")
    problems = [problem for dataset in datasets.values() for problem in dataset.problems]
    errors = sum(problem.fatal for problem in problems)
    print(f"{errors} errors, {len(problems) - errors} warnings")
    return errors
