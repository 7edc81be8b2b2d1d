"""Figures of a recording, as wide as a paper's page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from ..io.text import one_line
from ..modeling.layers import resize
from .recording import Recording

PAGE_WIDTH, TITLE_HEIGHT, FONT_SIZE = 7.0, 0.17, 7  # Inches, and points.
PANEL_PIXELS = 640  # The longest side of a photo in a figure.
FLATTEST, TALLEST = 0.25, 1.6  # A panel's height over its width; other photos get margins.
QUERIES_A_ROW, LONGEST_NAME = 5, 14
MOST_QUERIES = 50  # That is already five pages.
CLIPPED = 0.01  # The share of a colour's values at each end that a few outliers may not stretch.
ATTENTION_GAMMA = 0.5  # Attention is so peaked that a linear scale would show only the peak.
MASK_COLOUR, OPACITY = (0.0, 0.75, 1.0), 0.65  # Of what lies over a grey photo.
_VIEWS = {"small": "0.5\u00d7 view", "middle": "1.0\u00d7 view", "large": "1.5\u00d7 view"}


def principal_colours(maps: Sequence[Tensor]) -> list[np.ndarray]:
    """H x W x 3 for each C x H x W map: their first three joint principal components as RGB."""
    tokens = [x.flatten(1).T.float() for x in maps]
    # Each about its own mean, or the colours would go to telling the maps apart.
    tokens = [x - x.mean(0) for x in tokens]
    covariance = sum(x.T @ x / len(x) for x in tokens)  # An equal say, whatever a map's size.
    axes = torch.linalg.eigh(covariance).eigenvectors.flip(1)[:, :3]
    projected = [x @ axes for x in tokens]
    every = torch.cat(projected)
    # An axis has no sign of its own. This one makes what is rare bright, as objects mostly are.
    signs = torch.where(every.pow(3).mean(0) < 0, -1.0, 1.0)
    low, high = np.quantile((every * signs).numpy(), [CLIPPED, 1 - CLIPPED], 0)
    colours = (((x * signs).numpy() - low) / np.maximum(high - low, 1e-12) for x in projected)
    return [
        np.pad(colour.clip(0, 1), ((0, 0), (0, 3 - colour.shape[1]))).reshape(*x.shape[1:], 3)
        for colour, x in zip(colours, maps, strict=True)
    ]


@dataclass
class Canvas:
    """Panels in which the photo spans [0, 1] each way, and its padding lies outside."""

    photo: Image.Image
    reach: tuple[float, float]  # The padded input's height and width, over the photo's in it.

    @classmethod
    def of(cls, photo: Image.Image, valid: Sequence[int], padded: Sequence[int]) -> "Canvas":
        small = photo.copy()
        small.thumbnail((PANEL_PIXELS, PANEL_PIXELS))
        return cls(small, (padded[0] / valid[0], padded[1] / valid[1]))

    def grid(self, rows: int, columns: int, titles: float) -> tuple[Figure, Any]:
        """With room for that many lines of `titles`."""
        shape = self.photo.height / self.photo.width
        panel = (PAGE_WIDTH - 2 * TITLE_HEIGHT) / columns * min(max(shape, FLATTEST), TALLEST)
        figure = Figure((PAGE_WIDTH, rows * panel + titles * TITLE_HEIGHT), layout="compressed")
        engine: Any = figure.get_layout_engine()
        engine.set(w_pad=0.015, h_pad=0.015, wspace=0, hspace=0)
        panels = figure.subplots(rows, columns, squeeze=False)
        for axes in panels.flat:
            axes.set(xticks=[], yticks=[], xlim=(0, 1), ylim=(1, 0), frame_on=False)
            axes.set_box_aspect(shape)
        return figure, panels

    def unpadded(self, x: Tensor) -> Tensor:
        """The cells of a map that hold some of the photo."""
        rows, columns = (math.ceil(n / r) for n, r in zip(x.shape[-2:], self.reach, strict=True))
        return x[..., :rows, :columns]

    def show(self, axes: Any, picture: Any, whole: Sequence[int], **style: Any) -> None:
        """`picture` is the corner of a map of the size `whole`, which covers the padded input."""
        bottom, right = (
            reach * side / full
            for reach, side, full in zip(self.reach, picture.shape, whole, strict=False)
        )
        axes.imshow(picture, extent=(0, right, bottom, 0), aspect="auto", **style)

    def show_photo(self, axes: Any, grey: bool = False) -> None:
        picture = self.photo.convert("L").convert("RGB") if grey else self.photo
        axes.imshow(np.asarray(picture), extent=(0, 1, 1, 0), aspect="auto")

    def show_mask(self, axes: Any, logits: Tensor) -> None:
        self.show_photo(axes, grey=True)
        sides = zip(self.photo.size[::-1], self.reach, strict=True)
        size = [round(side * reach) for side, reach in sides]
        inside = resize(logits[None, None], size)[0, 0].numpy() > 0
        self.show(axes, inside[..., None] * np.array([*MASK_COLOUR, OPACITY]), size)


def _label(axes: Any, title: str = "", row: str = "") -> None:
    if title:
        axes.set_title(title, fontsize=FONT_SIZE, pad=2, parse_math=False)
    if row:
        axes.set_ylabel(row, fontsize=FONT_SIZE, labelpad=2)


def features_figure(recording: Recording, canvas: Canvas) -> Figure:
    """A row for each level: the photo, its views before fusion, and their fusion."""
    names = [name for name in _VIEWS if name in recording.levels[0].views]
    figure, panels = canvas.grid(len(recording.levels), len(names) + 2, titles=1)
    for level, row in zip(recording.levels, panels, strict=True):
        canvas.show_photo(row[0])
        _label(row[0], row=f"stride {level.stride}")
        maps = [*(level.views[name] for name in names), level.fused]
        *views, fused = map(canvas.unpadded, maps)
        # The views come from one trunk, so a colour can mean the same in each.
        colours = principal_colours(views) + principal_colours([fused])
        for axes, picture, x in zip(row[1:], colours, maps, strict=True):
            canvas.show(axes, picture, x.shape[1:], interpolation="nearest")
    for axes, title in zip(panels[0], ["photo", *map(_VIEWS.get, names), "fused"], strict=True):
        _label(axes, str(title))
    return figure


def _query_title(query: int, probabilities: Tensor, classes: Sequence[str]) -> str:
    name = one_line(classes[int(probabilities.argmax())])
    name = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}\u2026"
    return f"query {query + 1}: {f'{name} ' * (len(classes) > 1)}{probabilities.max():.2f}"


def attention_figure(
    recording: Recording, canvas: Canvas, layer: int, classes: Sequence[str]
) -> Figure:
    """A column for each query, the likeliest first: its mask, and its heads' mean attention."""
    branches = [weights.mean(0) for weights in recording.attention[layer]]
    probabilities = recording.outputs["class_logits"].softmax(-1)[:, :-1]
    order = probabilities.amax(-1).argsort(descending=True, stable=True)[:MOST_QUERIES].tolist()
    blocks, height = math.ceil(len(order) / QUERIES_A_ROW), 1 + len(branches)
    figure, panels = canvas.grid(blocks * height, QUERIES_A_ROW, titles=blocks + 2.5)
    scale = ScalarMappable(PowerNorm(ATTENTION_GAMMA, 0, 1), "inferno")
    for place, query in enumerate(order):
        block, column = divmod(place, QUERIES_A_ROW)
        top, *below = panels[block * height : (block + 1) * height, column]
        canvas.show_mask(top, recording.outputs["mask_logits"][query])
        _label(top, _query_title(query, probabilities[query], classes), "mask" * (not column))
        for axes, weights, name in zip(below, branches, ("foreground", "background"), strict=False):
            seen = canvas.unpadded(weights[query])
            canvas.show_photo(axes, grey=True)
            colours = scale.to_rgba((seen / seen.max().clamp(min=1e-30)).numpy(), alpha=OPACITY)
            canvas.show(axes, colours, weights.shape[1:], interpolation="bilinear")
            _label(axes, row=name * (not column))
    bar = figure.colorbar(scale, ax=panels, location="bottom", shrink=0.4, aspect=40, pad=0.005)
    bar.set_label(
        f"attention in decoder layer {layer + 1}, relative to each panel's peak", fontsize=FONT_SIZE
    )
    bar.set_ticks([0, 0.1, 0.25, 0.5, 0.75, 1], labels=["0", "0.1", "0.25", "0.5", "0.75", "1"])
    bar.ax.tick_params(labelsize=FONT_SIZE - 1, length=2, pad=1)
    return figure
