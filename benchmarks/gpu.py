"""Fill the GPU rows of docs/speed.md, and check that each faster path gives the same results.

Each work runs by its defaults, by the paths that are off by default, and in plain float32, with
which the others are compared. The status is 1 if any of them fails or differs.
"""

import argparse
import gc
import logging
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, redirect_stdout
from dataclasses import dataclass, replace
from itertools import cycle, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import workloads as w

from mask2camouflage import Predictor
from mask2camouflage.commands.terminal import predict_files
from mask2camouflage.data.synthetic import make_scene, write_scenes
from mask2camouflage.errors import run_command
from mask2camouflage.inference.loading import choose_device
from mask2camouflage.inference.replay import PLAIN_CALLS
from mask2camouflage.io.files import visible_files
from mask2camouflage.io.photos import PHOTO_SUFFIXES
from mask2camouflage.survey.inputs import collect

# Of the foreground maps' sum, or of the first loss. Float16 alone gives under a hundredth; the rest
# is for a photo that is on the edge of a second look, and for other draws of the dropout.
MOST_DIFFERENCE = 0.05

REFERENCE, READY_BATCH = "plain float32", "on a ready batch"
OP = "MODEL.MASK2CAMOUFLAGE.DEFORMABLE_OP"
GRAPHS = ("TEST.CUDA_GRAPHS", True)
PREDICTING: dict[str, tuple[Any, ...]] = {
    REFERENCE: ("TEST.PRECISION", "float32", OP, "portable"),
    "default": (),
    "CUDA graphs": GRAPHS,
}
PAPERS_PREDICTING = PREDICTING | {"CUDA graphs, float16": (*GRAPHS, "TEST.PRECISION", "auto")}
TRAINING: dict[str, tuple[Any, ...]] = {
    REFERENCE: ("SOLVER.AMP.ENABLED", False, OP, "portable"),
    "default": (),
    READY_BATCH: ("DATALOADER.NUM_WORKERS", 0),
    "CUDNN_BENCHMARK": ("CUDNN_BENCHMARK", True),  # Last, as cuDNN remembers its choices.
}

_TINY = {"MODEL.WEIGHTS": "", "MODEL.TRUNK.PRETRAINED": False, "MODEL.VIEWS.WIDTH": 8}
_TINY |= {f"MODEL.MASK2CAMOUFLAGE.{key}": 1 for key in ("ENCODER_LAYERS", "DECODER_LAYERS")}
_TINY |= {"MODEL.MASK2CAMOUFLAGE.WIDTH": 32, "TEST.CLOSER_LOOKS": False}
TINY = {
    "R50": _TINY | {"MODEL.TRUNK.NAME": "test_resnet"},
    "dinov2_small": _TINY
    | {"MODEL.TRUNK.NAME": "test_vit", "MODEL.TRUNK.BLOCKS": [1], "INPUT.SQUARE_SIZE": 64},
}


@dataclass(frozen=True)
class Size:
    photo: tuple[int, int] = (413, 550)  # Height and width.
    photos: int = 32  # Different ones, to predict and to train on.
    files: int = 1000
    calls: int = 40  # Timed, after `warm_up`.
    warm_up: int = 15  # Loss scaling settles, and the loader's head start is used up.
    tiny: bool = False


TINY_SIZE = Size((48, 64), photos=2, files=3, calls=1, warm_up=0, tiny=True)


class Measured(NamedTuple):
    seconds: float  # For a photo, or a step.
    results: np.ndarray
    remark: str = ""


Measure = Callable[[str, w.Setting, Size, str], Measured]


def seconds_each(work: w.Work, setting: w.Setting, warm_up: int, calls: int) -> float:
    def after(count: int) -> float:
        for _ in range(count):
            work()
        if torch.device(setting.device).type == "cuda":
            torch.cuda.synchronize(setting.device)
        return time.perf_counter()

    started = after(warm_up)
    return (after(calls) - started) / calls


def predicted(seconds: float, predictor: Predictor, results: list[Any]) -> Measured:
    remark = f"{sum(map(len, results))} finds"
    if predictor.config.TEST.CUDA_GRAPHS:
        remark += f", {len(getattr(predictor.network, 'recordings', ()))} graphs"
    return Measured(seconds, np.concatenate([x.foreground.ravel() for x in results]), remark)


def from_files(name: str, setting: w.Setting, size: Size, path: str) -> Measured:
    predictor, files = w.predictor_for(name, setting), cycle(setting.photos)
    count = len(setting.photos)
    seconds = seconds_each(lambda: predictor(next(files)), setting, size.warm_up, count)
    return predicted(seconds, predictor, [predictor(file) for file in setting.photos])


def from_arrays(name: str, setting: w.Setting, size: Size, path: str) -> Measured:
    """Whatever random weights find, each photo's two best masks are made."""
    options = (*setting.options, "TEST.DETECTIONS_PER_IMAGE", 2)
    predictor = w.predictor_for(name, replace(setting, options=options))
    predictor.threshold = 0
    photos = [make_scene(seed, *size.photo)[0] for seed in range(setting.batch)]
    seconds = seconds_each(lambda: predictor(photos), setting, size.warm_up, size.calls // 2 + 1)
    return predicted(seconds / setting.batch, predictor, predictor(photos))


def through_predict(name: str, setting: w.Setting, size: Size, path: str) -> Measured:
    """All of the command but starting Python and loading the model."""
    predictor, folder = w.predictor_for(name, setting), setting.scratch / "photos"
    folder.mkdir()
    for number, file in enumerate(islice(cycle(setting.photos), size.files)):
        # Decoders stop before the number, which keeps the files from being taken for copies.
        (folder / f"{number}{file.suffix}").write_bytes(file.read_bytes() + b"%d" % number)
    for _ in range(min(size.warm_up, PLAIN_CALLS + 1)):
        predictor(list(setting.photos))
    out = setting.scratch / "out"
    seconds = seconds_each(lambda: predict_files(predictor, collect([folder]), out), setting, 0, 1)
    return predicted(seconds / size.files, predictor, predictor(list(setting.photos)))


def training_step(name: str, setting: w.Setting, size: Size, path: str) -> Measured:
    """With the config's loader, unless the batch is ready."""
    if not (data := setting.scratch.parent / "scenes").exists():
        write_scenes(data, size.photos, size.photo[0])
    tiny = ["INPUT.TRAIN_SIZE", 64, "DATALOADER.NUM_WORKERS", 0] * size.tiny
    trainer = w.trainer_for(name, setting, data, "SEED", 0, *tiny)
    with closing(trainer.data_loader) as loader:
        if path == READY_BATCH:
            trainer.data_loader = repeat(next(loader))
        first_loss = w.take_step(trainer)
        calls = size.calls // 4 + 1 if path == REFERENCE else size.calls
        seconds = seconds_each(lambda: w.take_step(trainer), setting, size.warm_up, calls)
    photos = trainer._trainer.memory.pass_size(setting.batch)
    remark = f"passes of {photos}, {trainer.network.recomputed} recomputed"
    return Measured(seconds, np.array(first_loss), remark)


class Row(NamedTuple):
    title: str
    model: str
    batch: int
    measure: Measure
    paths: dict[str, tuple[Any, ...]]
    target: float  # On an H100.
    unit: str = "ms"

    def figure(self, seconds: float) -> float:
        return 1000 * seconds if self.unit == "ms" else 1 / seconds


DEFAULT = "dinov2_small"
ROWS = {
    "photo": Row("default model, one photo from its file", DEFAULT, 1, from_files, PREDICTING, 8),
    "folder": Row(
        "a folder through `predict`", DEFAULT, 1, through_predict, PREDICTING, 300, "photos/s"
    ),
    "R50": Row("R50, one photo", "R50", 1, from_arrays, PAPERS_PREDICTING, 17),
    "R50_batch": Row("R50, a photo in a batch of 8", "R50", 8, from_arrays, PAPERS_PREDICTING, 5.2),
    "R50_step": Row("R50, a step of 4", "R50", 4, training_step, TRAINING, 115),
    "step": Row("`dinov2_small`, a step of 32", DEFAULT, 32, training_step, TRAINING, 70),
}


def measured(row: Row, path: str, common: w.Setting, size: Size) -> tuple[Measured, float]:
    """And the GPU's peak gigabytes."""
    options = row.paths[path]
    if size.tiny:
        options += tuple(word for pair in TINY[row.model].items() for word in pair)
    if cuda := torch.device(common.device).type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(common.device)
    torch.manual_seed(0)  # All paths get the same random weights.
    torch.backends.cudnn.benchmark = False
    with tempfile.TemporaryDirectory(dir=common.scratch) as scratch, redirect_stdout(sys.stderr):
        batch = min(row.batch, size.photos)
        setting = replace(common, batch=batch, scratch=Path(scratch), options=options)
        result = row.measure(row.model, setting, size, path)
    return result, torch.cuda.max_memory_allocated(common.device) / 1e9 if cuda else np.nan


def lines(row: Row, setting: w.Setting, size: Size) -> Iterator[tuple[list[str], bool]]:
    """The cells for each path, and whether it is sound."""
    reference = np.array(np.nan)
    for path in row.paths:
        try:
            result, peak = measured(row, path, setting, size)
        except Exception as error:  # A first run should tell all that fails.
            traceback.print_exc()
            yield [row.title, path, f"FAILED: {type(error).__name__}", "", "", "", ""], False
            continue
        reference = result.results if path == REFERENCE else reference
        difference = np.abs(result.results - reference).sum() / np.abs(reference).sum()
        same = bool(difference <= MOST_DIFFERENCE)
        figures = [f"{row.figure(result.seconds):.1f} {row.unit}", f"{row.target} {row.unit}"]
        verdict = f"{difference:.2%}" + " DIFFERS" * (not same)
        yield [row.title, path, *figures, verdict, f"{peak:.1f}", result.remark], same


def photos_for(folder: Path | None, scratch: Path, size: Size) -> tuple[Path, ...]:
    if folder is None:
        files = [scratch / f"{seed}.jpg" for seed in range(size.photos)]
        return tuple(w.write_jpeg(x, *size.photo[::-1], seed) for seed, x in enumerate(files))
    if not (files := visible_files(folder, PHOTO_SUFFIXES)):
        sys.exit(f"{folder}: holds no photos")
    return tuple(files[:: max(1, len(files) // size.photos)][: size.photos])


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--photos", type=Path, help="a folder, such as NC4K's; else drawn scenes")
    parser.add_argument("--tiny", action="store_true", help="toy networks, to try the command")
    args = parser.parse_args(argv)
    if unknown := set(args.rows) - set(ROWS):
        parser.error(f"no row is named {', '.join(unknown)}")
    device, size, started = (
        choose_device(args.device),
        TINY_SIZE if args.tiny else Size(),
        time.time(),
    )

    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"{name}, torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print("| work | path | measured | target on an H100 | from float32 | peak GB | notes |")
    print("|---" * 7 + "|")
    all_sound = True
    with tempfile.TemporaryDirectory() as folder:
        photos = photos_for(args.photos, Path(folder), size)
        setting = w.Setting(args.device, *size.photo, 1, "auto", Path(folder), photos)
        for row in args.rows or ROWS:
            for cells, sound in lines(ROWS[row], setting, size):
                print(f"| {' | '.join(cells)} |", flush=True)
                all_sound &= sound
    print(f"\nIn {time.time() - started:.0f} s.")
    return int(not all_sound)


if __name__ == "__main__":
    logging.disable(logging.INFO)
    run_command(lambda: sys.exit(main()))
