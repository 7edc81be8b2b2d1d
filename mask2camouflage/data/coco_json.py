"""Reading COCO JSON files as annotation tools and people save them."""

from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import InputError
from ..io import rle
from ..io.files import portable_name, read_json, visible_files
from ..io.photos import PHOTO_SUFFIXES, read_header
from .alignment import align
from .dataset import Dataset, Problem, alignment_problems
from .mask_folders import CATEGORY
from .source import Source


def _photo_finder(names: list[str], folders: tuple[Path, ...]) -> dict[str, Path]:
    """Each name's file, in the folder where most are found.

    A name may carry the folders of the machine that wrote it, so ever shorter tails are tried.
    """
    best: dict[str, Path] = {}
    for folder in folders:
        here = {portable_name(path.name): path for path in visible_files(folder, PHOTO_SUFFIXES)}
        found = {}
        for name in names:
            parts = PurePosixPath(name).parts
            tails = (folder.joinpath(*parts[start:]) for start in range(len(parts) - 1))
            if path := next(filter(Path.is_file, tails), here.get(parts[-1])):
                found[name] = path
        if len(set(found.values())) > len(set(best.values())):
            best = found
        if len(set(best.values())) == len(set(names)):
            break
    return best


def _categories(content: dict[str, Any]) -> list[dict[str, Any]]:
    used = {int(annotation.get("category_id", 1)) for annotation in content["annotations"]}
    listed = content.get("categories") or []
    # Roboflow lists the project itself as a category, above the real ones.
    parents = {item.get("supercategory") for item in listed if item.get("supercategory") != "none"}
    names = {
        int(item["id"]): str(item.get("name", item["id"]))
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
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"{source.json}: not a valid COCO file ({error})") from error


def _read(content: dict[str, Any], source: Source, need_photos: bool) -> Dataset:
    dataset = Dataset(categories=_categories(content))
    annotations = defaultdict(list)
    for annotation in content["annotations"]:
        annotations[str(annotation["image_id"])].append(annotation)
    ids = {str(image["id"]) for image in content["images"]}
    if len(ids) < len(content["images"]):
        raise ValueError("two images have one id")
    for unknown in sorted(set(annotations) - ids):
        dataset.problems.append(
            Problem(f"{source.json}, image {unknown}", "annotated, but not listed", True)
        )

    named = [(portable_name(image["file_name"]), image) for image in content["images"]]
    named = [(name, image) for name, image in named if source.includes(PurePosixPath(name).name)]
    files = _photo_finder([name for name, _ in named], source.photos)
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
                places = ", ".join(map(str, source.photos))
                raise InputError(f"{name}: listed in {source.json}, but not found in {places}")
            else:
                header = (image["height"], image["width"], 1)
            _add_image(
                dataset, image, files.get(name, Path(name)), header, annotations[str(image["id"])]
            )
        except InputError as error:
            dataset.problems.append(Problem.from_error(error))
    # Some tools flag every painted mask as a crowd, which would leave nothing to learn.
    if dataset.annotations and all(annotation["iscrowd"] for annotation in dataset.annotations):
        dataset.problems.append(Problem(str(source.json), "all masks are crowds; read as objects"))
        for annotation in dataset.annotations:
            annotation["iscrowd"] = 0
    return dataset


def _add_image(
    dataset: Dataset,
    image: dict[str, Any],
    file: Path,
    header: tuple[int, int, int],
    annotations: list[Any],
) -> None:
    frame = int(image.get("height") or header[0]), int(image.get("width") or header[1])
    problems = set()
    for annotation in annotations:
        if not annotation.get("segmentation"):
            raise InputError(
                f"{file}: has an annotation with no mask; boxes alone cannot teach masks"
            )
        try:
            mask = rle.from_segmentation(annotation["segmentation"], *frame)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{file}: annotation {annotation.get('id', '')} is not valid ({error})"
            ) from error
        alignment = align(tuple(mask["size"]), header, f"{file}, in its annotations")
        problems.update(alignment_problems(alignment, file))
        if alignment.resized or alignment.orientation != 1:
            mask = rle.encode(alignment.apply(rle.decode(mask)))
        if rle.geometry(mask)["area"]:
            crowd = int(annotation.get("iscrowd") or 0)
            dataset.add_annotation(
                image["id"], int(annotation.get("category_id", 1)), mask, iscrowd=crowd
            )
        else:
            problems.add(Problem(str(file), "an annotation that covers no pixel, left out"))
    dataset.problems += sorted(problems)
    dataset.images.append(
        {"id": image["id"], "file_name": str(file), "height": header[0], "width": header[1]}
    )
