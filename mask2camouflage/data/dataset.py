"""A data set in one clean form, whatever its files looked like."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import InputError
from ..io import rle
from .alignment import Alignment


class Problem(NamedTuple):
    file: str
    cause: str
    fatal: bool = False  # Training or scoring would be wrong, so neither starts.

    @classmethod
    def from_error(cls, error: InputError) -> "Problem":
        file, _, cause = str(error).partition(": ")
        return cls(file, cause, True)


RESIZED = "truth of a slightly different size, resized to the photo"
AMBIGUOUS = "EXIF turns the photo and sizes cannot tell the truth's frame; taken as upright"


@dataclass
class Dataset:
    """COCO's three lists: upright sizes, absolute paths, and every mask as compressed RLE.

    An image may also hold "foreground", its binary truth where that has a file of its own.
    """

    images: list[dict[str, Any]] = field(default_factory=list)
    annotations: list[dict[str, Any]] = field(default_factory=list)
    categories: list[dict[str, Any]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    def add_annotation(self, image_id: Any, category_id: int, mask: rle.RLE, **extra: Any) -> None:
        ids = {"id": len(self.annotations) + 1, "image_id": image_id, "category_id": category_id}
        self.annotations.append(ids | {"iscrowd": 0} | extra | rle.geometry(mask))

    def by_image(self) -> dict[Any, list[dict[str, Any]]]:
        grouped = defaultdict(list)
        for annotation in self.annotations:
            grouped[annotation["image_id"]].append(annotation)
        return grouped

    def coco(self) -> dict[str, Any]:
        keys = ("id", "file_name", "height", "width")
        images = [{key: image[key] for key in keys} for image in self.images]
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
