"""Finding the configs and trained weights that come with the package."""

from pathlib import Path

from ..errors import InputError

DEFAULT_MODEL = "dinov2_small"
DEFAULT_THRESHOLD = 0.5
SCHEME = "mask2camouflage://"

_PACKAGE = Path(__file__).resolve().parents[1]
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


def trained_names() -> list[str]:
    """The models whose trained weights come with the package. Mask2Camouflage's come first."""
    short = (name.removeprefix("mask2camouflage/") for name in names())
    sizes = {x: file.stat().st_size for x in short if (file := weights_file(SCHEME + x)).is_file()}
    return sorted(sizes, key=lambda name: ("/" in name, sizes[name]))


def changes_with_shipped_weights(file: Path) -> bool:
    """Whether a config is one of those that are rewritten when a shipped model is replaced."""
    shipped = [path.stem for path in WEIGHTS.glob("*.safetensors")]
    names = (*shipped, "dinov2_small_finetune", "dinov2_base_cod10k")
    return file.parent == CONFIGS / "mask2camouflage" and file.stem in names


def find_config(name: str) -> str:
    """A user's own file if there is one, or else one of ours."""
    return name if Path(name).is_file() else get_config_file(name)


def weights_file(name: str) -> Path:
    """The file that a MODEL.WEIGHTS value names: a path, or mask2camouflage://dinov2_small."""
    if not name.startswith(SCHEME):
        return Path(name)
    name = name.removeprefix(SCHEME)
    if name.endswith(".safetensors"):
        return Path(name)
    # One folder holds them all, so stanet/dinov2_small's is stanet_dinov2_small.safetensors.
    return WEIGHTS / f"{name.replace('/', '_')}.safetensors"
