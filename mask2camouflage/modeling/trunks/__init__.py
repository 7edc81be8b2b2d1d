"""Pretrained networks as trunks."""

from .base import Features, Trunk
from .patch import PatchTrunk
from .pyramid import PyramidTrunk

__all__ = ["Features", "PatchTrunk", "PyramidTrunk", "Trunk"]
