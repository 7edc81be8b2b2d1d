"""Find camouflaged objects in photos.

Importing this package is instant. Torch loads with the first use of a name below, and the models
and data sets enter Detectron2's registries as soon as the program imports those.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from . import model_zoo
from .errors import InputError

if TYPE_CHECKING:
    from .config import add_config_keys, add_mask2camouflage_config
    from .inference.predictor import Predictor
    from .inference.result import Result

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Predictor",
    "Result",
    "add_config_keys",
    "add_mask2camouflage_config",
    "model_zoo",
]

_HOMES = {
    "Predictor": ".inference.predictor",
    "Result": ".inference.result",
    "add_config_keys": ".config",
    "add_mask2camouflage_config": ".config",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


register_post_import_hook(lambda _: import_module(".data.catalog", __name__), "detectron2.data")
register_post_import_hook(lambda _: import_module(".meta_arch", __name__), "detectron2.modeling")
