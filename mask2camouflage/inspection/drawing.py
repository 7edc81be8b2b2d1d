"""Writing a photo's figures."""

from pathlib import Path

from ..errors import InputError, require
from ..io.figures import save_figure
from ..io.own_files import OwnFiles
from ..io.photos import read_photo
from .recording import record
from .subject import Subject


def draw(subject: Subject, photo: Path, folder: Path, suffix: str, layer: int | None) -> list[Path]:
    """`layer` counts the decoder's layers from 1, and is the last by default."""
    require("matplotlib", "drawing features and attention")
    from .figures import Canvas, attention_figure, features_figure

    files = OwnFiles(folder, "info")
    features, attention = (f"{photo.stem}_{kind}.{suffix}" for kind in ("features", "attention"))
    files.check(features, attention)
    picture, network = read_photo(photo), subject.trained()
    images, valid = subject.first_look(network, photo)
    recording, canvas = record(network, images), Canvas.of(picture, valid, images.shape[2:])
    layers, figures = len(recording.attention), {}
    if layer is not None and not 1 <= layer <= layers:
        raise InputError(f"--layer {layer}: {subject.name} has {layers} layers of queries to draw")
    if recording.levels:
        figures[features] = features_figure(recording, canvas)
    if layers:
        classes = [name for _, name in subject.cfg.MODEL.CLASSES]
        figures[attention] = attention_figure(recording, canvas, (layer or layers) - 1, classes)
    if not figures:
        raise InputError(f"{subject.name}: has neither our backbone nor our query decoder to draw")
    for name, figure in figures.items():
        with files.writing(name) as scratch:
            save_figure(figure, scratch, bbox_inches="tight", pad_inches=0.02)
    return [folder / name for name in figures]
