"""Keys, reading, finding zoo files, and the record that a weight file carries."""

from .reading import add_mask2camouflage_config, detectron2_config, prediction_config, read_config
from .record import describe, saved_settings

__all__ = [
    "add_mask2camouflage_config",
    "describe",
    "detectron2_config",
    "prediction_config",
    "read_config",
    "saved_settings",
]
