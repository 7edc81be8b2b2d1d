"""`mask2camouflage data check`: counts, problems by file, and training photos in test sets."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from .copies import find_copies, fingerprints
from .dataset import Dataset, Problem
from .finding import discover
from .loading import read_source, unusable


def _fingerprints(dataset: Dataset) -> dict[str, np.ndarray]:
    files = [image["file_name"] for image in dataset.images]
    return fingerprints(files, lambda error: dataset.problems.append(Problem.from_error(error)))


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
    prints = {name: _fingerprints(dataset) for name, dataset in datasets.items()}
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
        if not any(problem.fatal for problem in dataset.problems) and (cause := unusable(dataset)):
            dataset.problems.append(Problem(name, cause, True))
        counts = Counter(annotation["category_id"] for annotation in dataset.annotations)
        classes = ", ".join(f"{item['name']} {counts[item['id']]}" for item in dataset.categories)
        boxes = sum("box_only" in annotation for annotation in dataset.annotations)
        crowds = sum(annotation["iscrowd"] for annotation in dataset.annotations) - boxes
        empty = len(dataset.images) - len(dataset.by_image())
        print(
            f"{name}: {len(dataset.images)} photos, {len(dataset.annotations)} objects "
            f"({classes or 'no class'}), {crowds} of them crowds, "
            + f"{boxes} with only a box, " * bool(boxes)
            + f"{empty} photos with none"
        )
        for problem in dataset.problems:
            print(f"  {'error' if problem.fatal else 'warning'}: {problem.file}: {problem.cause}")
    problems = [problem for dataset in datasets.values() for problem in dataset.problems]
    errors = sum(problem.fatal for problem in problems)
    print(f"{errors} errors, {len(problems) - errors} warnings")
    return errors
