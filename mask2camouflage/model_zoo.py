"""The configs and trained weights that come with the package."""

from pathlib import Path
from typing import Any

from .errors import InputError

DEFAULT_MODEL = "dinov2_small"
DEFAULT_THRESHOLD = 0.5
SCHEME = "mask2camouflage://"

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the configs inside the package; a clone holds them beside it.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
WEIGHTS = _PACKAGE / "weights"


def names() -> list[str]:
    files = CONFIGS.glob("*/**/*.yaml")
    return sorted(path.relative_to(CONFIGS).with_suffix("").as_posix() for path in files)


def get_config_file(name: str) -> str:
    """A config's path, from a name like "stanet/R50". ".yaml" and "mask2camouflage/" may go."""
    for folder in (CONFIGS, CONFIGS / "mask2camouflage"):
        if (path := folder / f"{name.removesuffix('.yaml')}.yaml").is_file():
            return str(path)
    raise InputError(f"{name}: no such file or model. The models are {', '.join(names())}")


def find_config(name: str) -> str:
    """A user's own file if there is one, or else one of ours."""
    return name if Path(name).is_file() else get_config_file(name)


def weights_file(name: str) -> Path:
    """The file that a MODEL.WEIGHTS value names: a path, or mask2camouflage://dinov2_small."""
    if not name.startswith(SCHEME):
        return Path(name)
    name = name.removeprefix(SCHEME)
    return Path(name) if name.endswith(".safetensors") else WEIGHTS / f"{name}.safetensors"


def get_config(name: str) -> Any:
    """A Detectron2 config. Its MODEL.WEIGHTS names the trained weights, where we ship any."""
    from .config import detectron2_config

    return detectron2_config(get_config_file(name))


def get(name: str, trained: bool | None = None, device: str | None = None) -> Any:
    """A Detectron2 model. By default it is trained if we ship weights for it."""
    cfg = get_config(name)
    from detectron2.modeling import build_model

    from .engine.checkpoint import load_weights

    if trained and not cfg.MODEL.WEIGHTS:
        raise InputError(f"{name}: no trained weights come with this config")
    if trained is False:
        cfg.MODEL.WEIGHTS = ""
    cfg.MODEL.DEVICE = device or cfg.MODEL.DEVICE
    model = build_model(cfg)
    if cfg.MODEL.WEIGHTS:
        load_weights(model, cfg.MODEL.WEIGHTS)
    return model
