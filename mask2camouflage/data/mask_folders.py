"""Reading a folder of photos beside folders of binary or instance masks."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io import rle
from ..io.files import portable_name, visible_files
from ..io.photos import PHOTO_SUFFIXES, read_header
from .alignment import align
from .background import Background, colour_name, folder_background, read_mask
from .dataset import CATEGORY, Dataset, Problem, alignment_problems
from .mask_files import BLACK
from .masks import binary_mask, instance_masks, looks_like_instances
from .result_folders import is_guess
from .source import Source


def pictures_by_name(
    folder: Path | None, source: Source, problems: list[Problem]
) -> dict[str, Path]:
    """By path below `folder`, less the suffix. Two files of one name cannot be paired."""
    found = defaultdict(list)
    for path in visible_files(folder, PHOTO_SUFFIXES, recursive=True) if folder else []:
        if folder and source.includes(path.name):
            found[portable_name(path.relative_to(folder).with_suffix("").as_posix())].append(path)
    for first, *others in found.values():
        problems += [
            Problem(str(path), f"has the same name as {first.name}", True) for path in others
        ]
    return {name: paths[0] for name, paths in found.items()}


@dataclass
class _Sample:
    image: dict[str, Any] | None = None
    instances: list[rle.RLE] = field(default_factory=list)
    binary: bool = False
    problems: list[Problem] = field(default_factory=list)


def _backgrounds(
    folder: Path | None, files: dict[str, Path], problems: list[Problem]
) -> dict[Path, Background]:
    if not folder:
        return {}
    background = folder_background(folder, list(files.values()))
    if not background.stated and (colour := background.values[0]) != BLACK:
        cause = f"{colour_name(colour)}, the colour along the borders, is read as background"
        problems.append(Problem(str(folder), cause))
    return dict.fromkeys(files.values(), background)


def _read_sample(
    photo: Path,
    mask_file: Path | None,
    instance_file: Path | None,
    backgrounds: dict[Path, Background],
) -> _Sample:
    sample = _Sample()
    try:
        header = read_header(photo)
        image = {"file_name": str(photo), "height": header[0], "width": header[1]}
        for path in filter(None, (mask_file, instance_file)):
            picture = read_mask(path, backgrounds[path])
            alignment = align(picture.labels.shape, header, path)
            sample.problems += alignment_problems(alignment, path)
            sample.binary = path == mask_file and not looks_like_instances(picture)
            masks, strays = (
                ([binary_mask(picture, path)], 0)
                if sample.binary
                else instance_masks(picture, path)
            )
            if strays:
                sample.problems.append(
                    Problem(str(path), "a value on a few scattered pixels, ignored")
                )
            aligned = (alignment.apply(mask) for mask in masks)
            sample.instances = [rle.encode(mask) for mask in aligned if mask.any()]
            if path == mask_file and instance_file:
                image["foreground"] = rle.union(sample.instances, *header[:2])
        sample.image = image
    except InputError as error:
        sample.problems.append(Problem.from_error(error))
    return sample


def read_mask_folders(source: Source) -> Dataset:
    dataset = Dataset(categories=[CATEGORY])
    problems = dataset.problems
    photos, masks, instances = (
        pictures_by_name(folder, source, problems)
        for folder in (source.photos[0], source.masks, source.instances)
    )
    masks = {name: path for name, path in masks.items() if not is_guess(path, source.masks)}
    backgrounds = _backgrounds(source.masks, masks, problems)
    backgrounds |= _backgrounds(source.instances, instances, problems)
    if not source.shared_masks:
        orphans = [
            path
            for files in (masks, instances)
            for name, path in files.items()
            if name not in photos
        ]
        problems += [Problem(str(path), "a mask with no photo, left out") for path in orphans]
    names = [name for name in photos if name in masks or name in instances]
    for name, path in photos.items():
        if name not in masks and name not in instances:
            problems.append(Problem(str(path), "a photo with no mask, left out"))
        elif instances and name not in instances:
            problems.append(
                Problem(str(path), "no instance mask, so its binary mask is one instance")
            )

    numbers = [int(name) for name in names if name.isdecimal()]
    dataset.own_ids = len(set(numbers)) == len(names)
    ids = numbers if dataset.own_ids else range(1, len(names) + 1)
    with ThreadPoolExecutor() as pool:
        samples = pool.map(
            lambda name: _read_sample(
                photos[name], masks.get(name), instances.get(name), backgrounds
            ),
            names,
        )
        for image_id, sample in zip(ids, samples, strict=True):
            problems += sample.problems
            if sample.image:
                dataset.images.append({"id": image_id, "binary": sample.binary, **sample.image})
                for mask in sample.instances:
                    dataset.add_annotation(image_id, 1, mask)
    return dataset
