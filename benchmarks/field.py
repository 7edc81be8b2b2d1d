"""A model on what surveys bring: large photos with one small animal or none, and crowds."""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from walls import wall, with_inset

from mask2camouflage import Predictor
from mask2camouflage.io.files import visible_files
from mask2camouflage.io.photos import PHOTO_SUFFIXES, read_photo

SIZES = ((2000, 1500), (4000, 3000), (6400, 800))
SURVEY_SIZE = SIZES[1]
ON_TARGET = 0.3  # A find with less of its area on an animal is false.
CROWD_SIDE, CROWD_CELL = 4, (400, 300)


@dataclass
class Trial:
    predictor: Predictor
    animals: Sequence[Path]
    grounds: Sequence[Path]
    seeds: range

    def mask_of(self, photo: Path) -> Path:
        return photo.parents[1] / "GT" / f"{photo.stem}.png"

    def empty_wall(self, seed: int) -> Image.Image:
        return wall(self.grounds, SURVEY_SIZE, np.random.default_rng(seed))


def small(trial: Trial) -> None:
    for size in SIZES:
        overlaps, false = [], []
        for seed in trial.seeds:
            rng = np.random.default_rng([seed, size[0]])
            photo = trial.animals[rng.integers(len(trial.animals))]
            ground = wall(trial.grounds, size, rng)
            scene, truth = with_inset(ground, photo, trial.mask_of(photo), rng)
            masks = trial.predictor(scene).masks
            found = masks.any(0)
            overlaps.append((found & truth).sum() / (found | truth).sum())
            false.append(sum(truth[mask].mean() < ON_TARGET for mask in masks))
        print(
            f"{size[0]} x {size[1]}: mean IoU {np.mean(overlaps):.2f}; "
            f"found in {np.count_nonzero(overlaps)} of {len(overlaps)}; "
            f"{np.mean(false):.2f} false finds a photo",
            flush=True,
        )


def empty(trial: Trial) -> None:
    alarms = sum(len(trial.predictor(trial.empty_wall(seed))) > 0 for seed in trial.seeds)
    print(f"empty walls: a find in {alarms} of {len(trial.seeds)}", flush=True)


def crowds(trial: Trial) -> None:
    """Grids of photos, each of which holds an animal."""
    width, height = CROWD_CELL
    size, cells = (CROWD_SIDE * width, CROWD_SIDE * height), CROWD_SIDE**2
    reached, counts = [], []
    for seed in trial.seeds:
        scene, truth = Image.new("RGB", size), np.zeros(size[::-1], np.uint8)
        chosen = np.random.default_rng(seed).permutation(len(trial.animals))[:cells]
        for cell, photo in enumerate(trial.animals[index] for index in chosen):
            x, y = cell % CROWD_SIDE * width, cell // CROWD_SIDE * height
            scene.paste(ImageOps.fit(read_photo(photo), CROWD_CELL), (x, y))
            mask = ImageOps.fit(Image.open(trial.mask_of(photo)).convert("L"), CROWD_CELL)
            truth[y : y + height, x : x + width] = (np.asarray(mask) > 127) * (cell + 1)
        masks = trial.predictor(scene).masks
        reached.append(len({np.bincount(truth[mask]).argmax() for mask in masks} - {0}))
        counts.append(len(masks))
    print(
        f"grids of {cells} animals: {np.mean(counts):.1f} finds, "
        f"on {np.mean(reached):.1f} different animals",
        flush=True,
    )


def _mean_seconds(predict: Callable[[Path], object], files: Sequence[Path]) -> float:
    predict(files[0])
    start = time.perf_counter()
    for file in files:
        predict(file)
    return (time.perf_counter() - start) / len(files)


def seconds(trial: Trial) -> None:
    """From JPEG files, against one look at the same files."""
    options = ["TEST.CLOSER_LOOKS", False, "TEST.SECOND_LOOK", 0.0]
    once = Predictor(trial.predictor.source, options=options)
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{seed}.jpg") for seed in trial.seeds]
        for seed, file in zip(trial.seeds, files, strict=True):
            trial.empty_wall(seed).save(file, quality=92)
        whole, single = (_mean_seconds(predict, files) for predict in (trial.predictor, once))
    bare = _mean_seconds(once, trial.grounds[: len(files)])
    print(
        f"empty walls: {whole:.2f} s each; {whole / single:.1f} single looks at the same file, "
        f"{whole / bare:.1f} at a small photo"
    )


def main() -> None:
    parts = {part.__name__: part for part in (small, empty, crowds, seconds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("animals", type=Path, help="a set with Imgs/ and GT/, such as NC4K")
    parser.add_argument("grounds", type=Path, help="a folder of 100 or more object-free photos")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--model")
    parser.add_argument("--smallest", type=int)
    parser.add_argument("--scenes", type=int, default=16)
    args = parser.parse_args()
    trial = Trial(
        Predictor(args.model, smallest=args.smallest),
        visible_files(args.animals / "Imgs", PHOTO_SUFFIXES),
        visible_files(args.grounds, PHOTO_SUFFIXES, recursive=True),
        range(args.scenes),
    )
    for name in args.parts or parts:
        parts[name](trial)


if __name__ == "__main__":
    main()
