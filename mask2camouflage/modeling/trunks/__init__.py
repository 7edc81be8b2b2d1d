"""Pretrained networks as trunks."""

from .base import Features, Trunk
from .patch import PatchTrunk
from .pyramid import PyramidTrunk
from .timm_trunk import TimmTrunk

__all__ = ["Features", "PatchTrunk", "PyramidTrunk", "TimmTrunk", "Trunk"]
