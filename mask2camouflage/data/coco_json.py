"""Reading COCO JSON files as annotation tools and people save them."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import InputError
from ..io.files import is_result_folder, portable_name, read_json
from ..io.photos import read_header
from ..io.rle import PREDICTIONS_MARK
from .annotations import add_image
from .classes import class_name
from .dataset import CATEGORY, Dataset, Problem
from .photo_search import find_photos
from .result_folders import folder_of, originals
from .source import Source


def _categories(content: dict[str, Any]) -> list[dict[str, Any]]:
    used = {int(annotation.get("category_id", 1)) for annotation in content["annotations"]}
    listed = content.get("categories") or []
    # Roboflow lists the project itself as a category, above the real ones.
    parents = {item.get("supercategory") for item in listed if item.get("supercategory") != "none"}
    names = {
        int(item["id"]): class_name(item)
        for item in listed
        if int(item["id"]) in used or item.get("name") not in parents or not used
    }
    if unknown := used - set(names) if listed else None:
        raise ValueError(f"annotations use category ids {sorted(unknown)}, which are not listed")
    names = names or {number: f"class {number}" for number in used}
    return [{"id": number, "name": names[number]} for number in sorted(names)] or [CATEGORY]


def read_coco_json(source: Source, need_photos: bool = True) -> Dataset:
    """Without `need_photos`, the sizes in the file serve for photos that are not there."""
    assert source.json
    content = read_json(source.json)
    try:
        return _read(content, source, need_photos)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{source.json}: not a COCO file; the key {error} is missing") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"{source.json}: not a valid COCO file ({error})") from error


def _is_painted(annotation: dict[str, Any]) -> bool:
    """CVAT flags every brush mask as a crowd. Its annotations are known by their attributes."""
    attributes = annotation.get("attributes")
    return (
        isinstance(attributes, dict)
        and "occluded" in attributes
        and not attributes.get("is_crowd")
        and isinstance(annotation.get("segmentation"), dict)
    )


def _read(content: dict[str, Any], source: Source, need_photos: bool) -> Dataset:
    assert source.json
    dataset = Dataset(categories=_categories(content), own_ids=True)
    annotations = defaultdict(list)
    for annotation in content["annotations"]:
        painted = {"iscrowd": 0} if _is_painted(annotation) else {}
        annotations[str(annotation["image_id"])].append(annotation | painted)
    ids = {str(image["id"]) for image in content["images"]}
    if len(ids) < len(content["images"]):
        raise ValueError("two images have one id")
    for unknown in sorted(set(annotations) - ids):
        dataset.problems.append(
            Problem(f"{source.json}, image {unknown}", "annotated, but not listed", True)
        )

    named = [(portable_name(image["file_name"]), image) for image in content["images"]]
    named = [(name, image) for name, image in named if source.includes(PurePosixPath(name).name)]
    files = find_photos([name for name, _ in named], source.photos)
    guessed, results = PREDICTIONS_MARK in str(content.get("info")), folder_of(source.json)
    hashed = any("content_hash" in image for _, image in named)
    if hashed or (guessed and is_result_folder(results)):
        files = originals(results, dict(named), files, dataset.problems)
        named = [(name, image) for name, image in named if name in files]
    if guessed:
        dataset.problems.append(Problem(str(source.json), "is model-labelled, and taken as truth"))
    claimed: dict[Path, str] = {}
    for name, image in named:
        try:
            if name in files:
                if claimed.setdefault(files[name], name) != name:
                    raise InputError(
                        f"{name}: could only be {files[name]}, which is {claimed[files[name]]}"
                    )
                header = read_header(files[name])
            elif need_photos:
                places = ", ".join(map(str, dict.fromkeys(source.photos)))
                raise InputError(f"{name}: listed in {source.json}, but not found in {places}")
            else:
                header = (image["height"], image["width"], 1)
            file = files.get(name, Path(name))
            add_image(dataset, image, file, header, annotations[str(image["id"])])
        except InputError as error:
            dataset.problems.append(Problem.from_error(error))
    # Other tools too flag every painted mask as a crowd, which would leave nothing to learn.
    masks = [annotation for annotation in dataset.annotations if not annotation.get("box_only")]
    if masks and all(annotation["iscrowd"] for annotation in masks):
        dataset.problems.append(Problem(str(source.json), "all masks are crowds; read as objects"))
        for annotation in masks:
            annotation["iscrowd"] = 0
    return dataset
