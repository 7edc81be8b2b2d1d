"""What goes into Detectron2's registries: thin adapters over `modeling`."""

from .. import compat
from . import backbone, models

__all__ = ["backbone", "compat", "models"]
