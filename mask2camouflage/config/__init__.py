"""Keys, reading, finding zoo files, and the record that a weight file carries."""

from .known_keys import add_config_keys
from .reading import add_mask2camouflage_config, detectron2_config, prediction_config, read_config
from .record import describe, saved_settings
from .user_modules import IMPORT_HELP, import_modules

__all__ = [
    "IMPORT_HELP",
    "add_config_keys",
    "add_mask2camouflage_config",
    "describe",
    "detectron2_config",
    "import_modules",
    "prediction_config",
    "read_config",
    "saved_settings",
]
