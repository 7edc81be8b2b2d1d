"""Drawing with Matplotlib, which is optional and slow to import."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Curve = tuple[np.ndarray, np.ndarray]  # Recall and precision.
_COLOURS = 10  # Matplotlib has so many; further lines differ in their dashes.
_DASHES = ("-", "--", ":", "-.")


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height))


def curve_figure(panels: Mapping[str, Mapping[str, Curve]], labels: Sequence[str]) -> "Figure":
    """A label has the same colour in every panel."""
    figure = new_figure(4.2 * len(panels), 3.8)
    figure.set_layout_engine("constrained")
    for number, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), number)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.set_title(title, parse_math=False, size="medium")
        axes.grid(alpha=0.3)
        lines = []
        for label, curve in curves.items():
            dash, colour = divmod(labels.index(label), _COLOURS)
            lines += axes.plot(*curve, color=f"C{colour}", ls=_DASHES[dash % len(_DASHES)])
        if lines:
            legend = axes.legend(lines, [""] * len(lines), loc="lower left", fontsize="small")
            for text, label in zip(legend.get_texts(), curves, strict=True):
                text.set(text=label, parse_math=False)  # As a label, "_a" would be dropped.
    return figure
