"""Folders of photos with no object in them.

Teaching an animal as background does harm that nobody sees. So a folder counts as object-free only
if nothing in or near it could be its truth.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..io.files import content_hash, is_result_folder, visible_files, walk
from ..io.photos import JPEG_SUFFIXES, PHOTO_SUFFIXES, RAW_SUFFIXES, read_header
from ..io.rle import PREDICTIONS_MARK
from ..io.video import VIDEO_SUFFIXES
from .coco_json import read_coco_json
from .dataset import Dataset, Problem
from .json_kinds import text_of
from .mask_files import looks_like_mask
from .photo_search import json_source
from .source import PHOTO_FOLDERS, Source

OBJECT_FREE = "has no truth, so every photo in it is taken as object-free"

# What cameras, viewers and people leave among photos.
_EXTRAS = {".xmp", ".aae", ".thm", ".lrv", ".ctg", ".dat", ".db", ".ini", ".log", ".md", ".wav"}
_NO_TRUTH = PHOTO_SUFFIXES | RAW_SUFFIXES | VIDEO_SUFFIXES | _EXTRAS
_NOTES = re.compile("readme|licen[cs]e|credits|notes", re.IGNORECASE)
_TRUTH_WORD = re.compile(
    r"mask|label|annot|truth|instance|segment|(?<![a-z])(gts?|segs?|anns?)(?![a-z])", re.IGNORECASE
)
_LISTINGS = frozenset({".json", ".jsonl", ".ndjson", ".xml", ".csv", ".tsv"})
_SIDECARS = _LISTINGS | {".txt", ".npy", ".npz", ".mat"}
_SAMPLED = 40  # Truth is there for most photos or for none, so this many are enough to find it.


def _is_photo_folder(folder: Path) -> bool:
    return folder.name.lower() in PHOTO_FOLDERS


def _sample(files: list[Path]) -> list[Path]:
    return files[:: 1 + len(files) // _SAMPLED]


def possible_truth(folder: Path, for_scoring: bool) -> Path | None:
    """A file that may be the truth of this folder's photos, in a form that we do not read."""
    photos = visible_files(folder, PHOTO_SUFFIXES, recursive=True)
    searches = (
        _inside(folder, photos),
        _namesakes(folder, photos),
        _listings(folder, photos, for_scoring),
    )
    return next((file for search in searches for file in search), None)


def _inside(folder: Path, photos: list[Path]) -> Iterator[Path]:
    for here, names in walk(folder):
        if not is_result_folder(here):
            others = (here / name for name in names if not _NOTES.match(name))
            yield from (file for file in others if file.suffix.lower() not in _NO_TRUTH)
    # A night shot is as flat as a JPEG mask, so there the name must speak too.
    suspects = [
        photo
        for photo in photos
        if photo.suffix.lower() not in JPEG_SUFFIXES
        or _TRUTH_WORD.search(str(photo.relative_to(folder.parent)))
    ]
    yield from filter(looks_like_mask, _sample(suspects))


def _namesakes(folder: Path, photos: list[Path]) -> Iterator[Path]:
    """Masks and label files in neighbouring folders, unless they have photos of their own."""
    stems = {photo.stem for photo in photos}
    for own in (folder, *folder.parents[:2]):
        neighbours = [path for path in own.parent.glob("[!.]*/") if path != own]
        below = folder.relative_to(own)
        files = {
            file
            for neighbour in neighbours
            if not is_result_folder(neighbour) and not is_result_folder(own.parent)
            if (named := bool(_TRUTH_WORD.search(neighbour.name))) or own == folder
            for place in {neighbour / below, neighbour / ("" if _is_photo_folder(own) else below)}
            for file in visible_files(place, PHOTO_SUFFIXES | _SIDECARS, named and own == folder)
            if {file.stem, re.split(r"[_.-](?=[^_.-]*$)", file.stem)[0]} & stems
        }
        for file in _sample(sorted(files)):
            if file.suffix.lower() in _SIDECARS or looks_like_mask(file):
                places = {file.parent, *(neighbour / below for neighbour in neighbours)}
                if not any(_has_photo(place, file) for place in places):
                    yield file


def _has_photo(place: Path, truth: Path) -> bool:
    namesakes = (place / f"{truth.stem}{form}" for s in PHOTO_SUFFIXES for form in (s, s.upper()))
    return any(path.is_file() and not looks_like_mask(path) for path in namesakes)


def _listings(folder: Path, photos: list[Path], for_scoring: bool) -> Iterator[Path]:
    """Annotation files above the folder that name its photos."""
    names = {form for p in _sample(photos) for form in (p.name, json.dumps(p.name)[1:-1])}
    mention = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, names))})")
    deep = _is_photo_folder(folder) or _is_photo_folder(folder.parent)
    for parent in folder.parents[: 1 + deep]:
        places = [parent, *(p for p in parent.glob("[!.]*/") if _TRUTH_WORD.search(p.name))]
        for place in (place for place in places if not is_result_folder(place)):
            for file in visible_files(place, _LISTINGS):
                text = text_of(file)
                if (
                    any(name in text for name in names)
                    and mention.search(text)
                    and PREDICTIONS_MARK not in text
                    and not (for_scoring and '"score"' in text)  # The results to be scored.
                    and not _has_photo(place, file)
                    and not _shows_no_object(file, folder)
                ):
                    yield file


def _shows_no_object(file: Path, folder: Path) -> bool:
    """Cameras repeat names: a COCO file may be about other photos, or call these empty."""
    with suppress(InputError):
        dataset = read_coco_json(json_source(file))
        annotations = dataset.by_image()
        return not any(problem.fatal for problem in dataset.problems) and not any(
            annotations[image["id"]] and Path(image["file_name"]).is_relative_to(folder)
            for image in dataset.images
        )
    return False


def read_object_free(source: Source) -> Dataset:
    (folder,) = source.photos
    dataset = Dataset(problems=[Problem(str(folder), OBJECT_FREE)])
    for number, photo in enumerate(visible_files(folder, PHOTO_SUFFIXES, recursive=True), 1):
        try:
            height, width, _ = read_header(photo)
            image = {"id": number, "file_name": str(photo), "height": height, "width": width}
            dataset.images.append(image)
        except InputError as error:  # No truth is lost with it.
            dataset.problems.append(Problem.from_error(error)._replace(fatal=False))
    return dataset


def refuse_labelled_copies(bare: list[str], labelled: list[str]) -> None:
    """The folder from which the labelled photos were picked is not object-free."""
    by_size = defaultdict(list)
    for photo in map(Path, labelled if bare else []):
        by_size[photo.stat().st_size].append(photo)
    for photo in map(Path, bare):
        for other in by_size[photo.stat().st_size]:
            if content_hash(photo) == content_hash(other):
                raise InputError(
                    f"{photo}: lies in a folder that has no truth and so counts as object-free, "
                    f"but is a copy of {other}, which has an object"
                )
