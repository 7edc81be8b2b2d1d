"""A model on what surveys bring: large photos with one small animal or none, and crowds."""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from walls import wall, with_inset

from mask2camouflage import Predictor
from mask2camouflage.io.files import visible_files
from mask2camouflage.io.photos import PHOTO_SUFFIXES, read_photo

SIZES = ((2000, 1500), (4000, 3000), (6400, 800))
SURVEY_SIZE = SIZES[1]
ON_TARGET = 0.3  # A find with less of its area on an animal is false.
GROUP_SIDE = 512


@dataclass
class Trial:
    predictor: Predictor
    animals: Sequence[Path]
    grounds: Sequence[Path]
    groups: Sequence[Path]
    seeds: range

    def single_look(self) -> Predictor:
        options = ["TEST.CLOSER_LOOKS", False, "TEST.SECOND_LOOK", 0.0]
        return Predictor(self.predictor.source, options=options)

    def mask_of(self, photo: Path) -> Path:
        return photo.parents[1] / "GT" / f"{photo.stem}.png"

    def empty_wall(self, seed: int) -> Image.Image:
        return wall(self.grounds, SURVEY_SIZE, np.random.default_rng(seed))


def small(trial: Trial) -> None:
    for size in SIZES:
        overlaps, false = [], []
        for seed in trial.seeds:
            rng = np.random.default_rng([seed, size[0]])
            photo = trial.animals[int(rng.integers(len(trial.animals)))]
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
    """Four photos of groups in one, with closer looks and without."""
    once, totals = trial.single_look(), np.zeros(5, int)
    for seed in trial.seeds[: len(trial.groups) // 4]:
        photos = trial.groups[4 * seed : 4 * seed + 4]
        scene, animals = Image.new("RGB", (2 * GROUP_SIDE,) * 2), []
        for cell, photo in enumerate(photos):
            x, y, size = cell % 2 * GROUP_SIDE, cell // 2 * GROUP_SIDE, (GROUP_SIDE, GROUP_SIDE)
            scene.paste(read_photo(photo).resize(size), (x, y))
            instances = Image.open(photo.parents[1] / "Instance" / f"{photo.stem}.png")
            labels = np.asarray(instances.resize(size, Image.Resampling.NEAREST))
            margins = ((y, GROUP_SIDE - y), (x, GROUP_SIDE - x))
            animals += [np.pad(labels == label, margins) for label in np.unique(labels)[1:]]
        counts = [len(animals)]
        for masks in (trial.predictor(scene).masks, once(scene).masks):
            right = sum(any(2 * (a & b).sum() > (a | b).sum() for a in masks) for b in animals)
            counts += [len(masks), right]
        totals += counts
    print(
        "crowds of {} animals in all: {} finds, {} with an IoU over 0.5; "
        "in one look, {} and {}".format(*totals),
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
    once = trial.single_look()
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
    parser.add_argument("groups", type=Path, help="a set with Imgs/ and Instance/, several a photo")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--model")
    parser.add_argument("--smallest", type=int)
    parser.add_argument("--scenes", type=int, default=16)
    args = parser.parse_args()
    trial = Trial(
        Predictor(args.model, smallest=args.smallest),
        visible_files(args.animals / "Imgs", PHOTO_SUFFIXES),
        visible_files(args.grounds, PHOTO_SUFFIXES, recursive=True),
        visible_files(args.groups / "Imgs", PHOTO_SUFFIXES),
        range(args.scenes),
    )
    for name in args.parts or parts:
        parts[name](trial)


if __name__ == "__main__":
    main()
