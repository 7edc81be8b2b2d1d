"""What goes into Detectron2's registries: thin adapters over `modeling`."""

from .. import compat
from . import backbone, models, registries

__all__ = ["backbone", "compat", "models", "registries"]
