"""The folder that `predict` fills: names that collide with nothing, and a record of progress."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from ..errors import InputError
from ..inference.drawing import COLOURS
from ..inference.result import Result, foreground_bytes
from ..io.files import atomic, digest, stamp
from ..io.rle import PREDICTIONS_MARK
from ..io.video import VIDEO_SUFFIXES

_PALETTE = bytes([0, 0, 0, *itertools.islice(itertools.cycle(itertools.chain(*COLOURS)), 3 * 255)])


class Item(NamedTuple):
    source: Path
    root: Path  # The folder that the user named, or else the file's own.

    @property
    def is_video(self) -> bool:
        return self.source.suffix.lower() in VIDEO_SUFFIXES


def save_picture(picture: Image.Image, path: Path) -> None:
    with atomic(path) as scratch:
        picture.save(scratch, quality=90, compress_level=1)


def _outlines(mask: np.ndarray) -> list[list[float]]:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [(contour.ravel() + 0.5).tolist() for contour in contours if len(contour) > 2]


class OutputFolder:
    """Each input has a JSON-lines file in `.progress`: a header, then a line a photo or frame."""

    def __init__(self, folder: Path, settings: str, polygons: bool) -> None:
        self.folder, self.polygons = folder, polygons
        self.settings = digest(settings, polygons)
        self.progress, self.json = folder / ".progress", folder / "predictions.json"
        if self.json.exists() and not self.progress.is_dir():
            raise InputError(
                f"{self.json}: was not written by `predict`; choose another output folder"
            )
        self.progress.mkdir(parents=True, exist_ok=True)
        self.headers = {}
        for path in self.progress.glob("[!.]*.jsonl"):
            with path.open() as lines, suppress(ValueError):  # Emptied by a power cut: redo it.
                header = json.loads(lines.readline())
                self.headers[header["source"]] = header

    def _record(self, source: object) -> Path:
        return self.progress / f"{digest(str(source))}.jsonl"

    def _paths(self, name: str, video: bool) -> list[Path]:
        endings = (".mp4", "", "") if video else (".jpg", ".png", ".png")
        kinds = zip(("overlays", "masks", "foreground"), endings, strict=True)
        return [self.folder / kind / f"{name}{ending}" for kind, ending in kinds]

    def paths(self, item: Item) -> list[Path]:
        """The overlay, the masks and the foreground map. For a video, the last two are folders."""
        return self._paths(self.headers[str(item.source)]["name"], item.is_video)

    def own_files(self) -> set[Path]:
        items = (Item(Path(source), Path()) for source in self.headers)
        return {path.resolve() for item in items for path in self.paths(item)}

    def claim(self, items: Sequence[Item]) -> None:
        """Give each new input a name that no other input, and no file already there, has."""
        taken = {header["name"].casefold() for header in self.headers.values()}
        stems = [item.source.relative_to(item.root).with_suffix("").as_posix() for item in items]
        counts = Counter(stem.casefold() for stem in stems)
        for item, stem in zip(items, stems, strict=True):
            if str(item.source) in self.headers:
                continue
            if counts[stem.casefold()] > 1:
                stem += item.source.suffix.replace(".", "_")
            name = next(
                name
                for name in itertools.chain(
                    [stem], (f"{stem}_{number}" for number in itertools.count(2))
                )
                if name.casefold() not in taken
                and not any(map(Path.exists, self._paths(name, item.is_video)))
            )
            taken.add(name.casefold())
            self.headers[str(item.source)] = {
                "source": str(item.source),
                "root": str(item.root),
                "name": name,
            }
            with atomic(self._record(item.source)) as scratch:
                scratch.write_text(json.dumps(self.headers[str(item.source)]) + "\n")

    def is_done(self, item: Item) -> bool:
        header = self.headers[str(item.source)]
        current = header.get("settings") == self.settings and item.source.exists()
        return (
            current
            and header["stamp"] == list(stamp(item.source))
            and all(map(Path.exists, self.paths(item)))
        )

    @contextmanager
    def recording(self, item: Item) -> Iterator[Any]:
        """Yields a function that saves a result's masks. The item is done when the block ends."""
        header = self.headers[str(item.source)] | {
            "settings": self.settings,
            "stamp": list(stamp(item.source)),
        }
        frames = itertools.count()
        with atomic(self._record(item.source)) as scratch, scratch.open("w") as lines:

            def record(result: Result) -> None:
                _, masks, foreground = self.paths(item)
                image: dict[str, Any] = {"width": result.photo.width, "height": result.photo.height}
                if item.is_video:
                    image["frame"] = next(frames)
                    masks, foreground = (
                        path / f"frame_{image['frame']:06d}.png" for path in (masks, foreground)
                    )
                labels = np.zeros(result.foreground.shape, np.uint8)
                for number, mask in reversed(list(enumerate(result.masks[:255], 1))):
                    np.copyto(labels, number, where=mask)
                picture = Image.fromarray(labels)
                picture.putpalette(_PALETTE)
                save_picture(picture, masks)
                save_picture(Image.fromarray(foreground_bytes(result.foreground)), foreground)
                annotations = result.to_coco()
                if self.polygons:
                    outlined = zip(annotations, map(_outlines, result.masks), strict=True)
                    annotations = [
                        row | {"segmentation": lines} for row, lines in outlined if lines
                    ]
                print(json.dumps([image, annotations]), file=lines)

            print(json.dumps(header), file=lines)
            yield record
        self.headers[str(item.source)] = header

    def write_coco(self, categories: Sequence[tuple[int, str]]) -> None:
        """One file for all that these settings have done in this folder, written as a stream."""
        done = [
            header
            for _, header in sorted(self.headers.items())
            if header.get("settings") == self.settings
        ]
        root = os.path.commonpath({header["root"] for header in done}) if done else ""

        def entries() -> Iterator[tuple[dict[str, Any], list[Any]]]:
            ids = itertools.count(1)
            for header in done:
                name = Path(header["source"]).relative_to(root).as_posix()
                with self._record(header["source"]).open() as lines:
                    for image, annotations in map(json.loads, itertools.islice(lines, 1, None)):
                        frame = f"/frame_{image['frame']:06d}.png" if "frame" in image else ""
                        yield {"id": next(ids), "file_name": name + frame, **image}, annotations

        rows = (
            row | {"image_id": image["id"], "iscrowd": 0}
            for image, found in entries()
            for row in found
        )
        sections = {
            "licenses": iter(()),
            "categories": (
                {"id": number, "name": name, "supercategory": ""} for number, name in categories
            ),
            "images": (image for image, _ in entries()),
            "annotations": ({"id": number, **row} for number, row in enumerate(rows, 1)),
        }
        with atomic(self.json) as scratch, scratch.open("w") as file:
            file.write('{"info": ' + json.dumps({"description": PREDICTIONS_MARK}))
            for section, values in sections.items():
                file.write(f',\n"{section}": [')
                file.writelines(
                    f"{',' * bool(index)}\n{json.dumps(value)}"
                    for index, value in enumerate(values)
                )
                file.write("]")
            file.write("}\n")
