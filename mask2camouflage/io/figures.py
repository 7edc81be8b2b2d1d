"""Saving figures of Matplotlib, which is optional and slow to import."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRINT_DPI = 300
_TRUETYPE = 42  # Publishers refuse the Type 3 fonts that Matplotlib would embed.


def save_figure(figure: "Figure", path: Path, dpi: int = _PRINT_DPI, **options: Any) -> None:
    from matplotlib import rc_context

    with rc_context({"pdf.fonttype": _TRUETYPE}):
        figure.savefig(path, dpi=dpi, **options)
