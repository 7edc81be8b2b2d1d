"""A data set in one clean form, whatever its files looked like."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..aliases import Classes
from ..errors import InputError
from ..io import rle
from .alignment import Alignment
from .classes import plain_name


class Problem(NamedTuple):
    file: str
    cause: str
    fatal: bool = False  # Training or scoring would be wrong, so neither starts.

    @classmethod
    def from_error(cls, error: InputError) -> "Problem":
        file, _, cause = str(error).partition(": ")
        return cls(file, cause, True)


CATEGORY = {"id": 1, "name": "camouflaged"}  # For truth that names no class.

RESIZED = "truth of a slightly different size, resized to the photo"
AMBIGUOUS = "EXIF turns the photo and sizes cannot tell the truth's frame; taken as upright"


@dataclass
class Dataset:
    """COCO's three lists: upright sizes, absolute paths, and every mask as compressed RLE.

    An image may also hold "foreground", its binary truth where that has a file of its own, and
    "binary" if it has no other. An object with only a box is a crowd that fills it, marked
    "box_only". A set of object-free photos has no category.
    """

    images: list[dict[str, Any]] = field(default_factory=list)
    annotations: list[dict[str, Any]] = field(default_factory=list)
    categories: list[dict[str, Any]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    own_ids: bool = False  # The image ids come from the user's files, so results may use them.

    def add_annotation(self, image_id: Any, category_id: int, mask: rle.RLE, **extra: Any) -> None:
        ids = {"id": len(self.annotations) + 1, "image_id": image_id, "category_id": category_id}
        self.annotations.append(ids | {"iscrowd": 0} | extra | rle.geometry(mask))

    def class_id(self, name: str, preferred: int = 1) -> int:
        """The id of the class of that name, which is added if it is new."""
        ids = {plain_name(item["name"]): int(item["id"]) for item in self.categories}
        if plain_name(name) in ids:
            return ids[plain_name(name)]
        number = max(ids.values()) + 1 if preferred in ids.values() else preferred
        self.categories.append({"id": number, "name": name})
        return number

    def by_image(self) -> dict[Any, list[dict[str, Any]]]:
        grouped = defaultdict(list)
        for annotation in self.annotations:
            grouped[annotation["image_id"]].append(annotation)
        return grouped

    def classes(self) -> Classes:
        return [[category["id"], category["name"]] for category in self.categories]

    def records(self) -> list[dict[str, Any]]:
        """Each image with its annotations."""
        annotations = self.by_image()
        return [image | {"annotations": annotations[image["id"]]} for image in self.images]

    def coco(self) -> dict[str, Any]:
        keys = ("id", "file_name", "height", "width")
        images = [
            {key: image[key] for key in keys} | ({"binary": True} if image.get("binary") else {})
            for image in self.images
        ]
        # pycocotools 2.0.9 and 2.0.10 fail without "info".
        return {
            "info": {},
            "images": images,
            "annotations": self.annotations,
            "categories": self.categories,
        }

    def summaries(self) -> list[str]:
        """One line for each kind of problem."""
        files = defaultdict(list)
        for problem in self.problems:
            files[problem.cause].append(problem.file)
        return [
            f"{', '.join(names[:5])}{', ...' * (len(names) > 5)}: {cause}"
            + f" ({len(names)} files)" * (len(names) > 1)
            for cause, names in files.items()
        ]


def alignment_problems(alignment: Alignment, file: object) -> list[Problem]:
    causes = [RESIZED] * alignment.resized + [AMBIGUOUS] * alignment.ambiguous
    return [Problem(str(file), cause) for cause in causes]


def foreground_of(image: dict[str, Any], annotations: list[dict[str, Any]]) -> rle.RLE:
    """The binary truth of a photo."""
    size = image["height"], image["width"]
    return image.get("foreground") or rle.union(
        [rle.from_segmentation(annotation["segmentation"], *size) for annotation in annotations],
        *size,
    )


def has_foreground(image: dict[str, Any], annotations: list[dict[str, Any]]) -> bool:
    """Whether the binary truth is known: a box does not say which of its pixels are the object."""
    return "foreground" in image or not any(item.get("box_only") for item in annotations)


def joined(parts: list[Dataset]) -> Dataset:
    """The subsets of one export as one set. Each numbers its photos and classes afresh."""
    whole = Dataset()
    for part in parts:
        whole.problems += part.problems
        class_ids = {
            item["id"]: whole.class_id(item["name"], item["id"]) for item in part.categories
        }
        first = len(whole.images) + 1
        image_ids = {image["id"]: number for number, image in enumerate(part.images, first)}
        whole.images += [image | {"id": image_ids[image["id"]]} for image in part.images]
        for item in part.annotations:
            ids = {
                "id": len(whole.annotations) + 1,
                "image_id": image_ids[item["image_id"]],
                "category_id": class_ids[item["category_id"]],
            }
            whole.annotations.append(item | ids)
    return whole
