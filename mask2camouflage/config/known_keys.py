"""Which keys exist: ours, Detectron2's, and those that a user's module adds."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from ..errors import InputError
from .detectron2_keys import DETECTRON2_NAMES
from .keys import NETWORK_KEYS
from .sections import dotted, merged, nested
from .training_keys import TRAINING_KEYS

KEYS = merged(NETWORK_KEYS, TRAINING_KEYS)
BUILT_IN_NAMES = DETECTRON2_NAMES | set(dotted(KEYS))
# Under this name a weight file's description lists the users' keys among its own.
ADDED_KEYS = "ADDED_KEYS"
# How alike a name must be to a real one to pass for a slip of the hand, from 0 to 1.
_MISSPELT = 0.8

_added: dict[str, Any] = {}


def add_config_keys(defaults: Mapping[str, Any]) -> None:
    """Give every config that is read from now on these keys, as {"MODEL": {"MINE": {"DEPTH": 2}}}.

    Weight files record them, unless they are under SOLVER, DATASETS or DATALOADER.
    """
    values = dotted(defaults)
    for key in values:
        for name in BUILT_IN_NAMES:
            if f"{name}.".startswith(f"{key}.") or key.startswith(f"{name}."):
                raise InputError(f"{key} cannot be added as a config key, as {name} is one")
    _added.update(values)


def added_keys() -> dict[str, Any]:
    return nested(_added)


def _nearest_key(key: str) -> str:
    """The one key of that name in another section, or else the key that is spelt most alike."""
    known = sorted(BUILT_IN_NAMES | set(_added))
    same_name = [name for name in known if name.split(".")[-1] == key.upper().split(".")[-1]]
    return same_name[0] if len(same_name) == 1 else get_close_matches(key.upper(), known, 1, 0)[0]


def unknown_key(key: str) -> str:
    """What to tell someone who wrote `key`."""
    if any(name.startswith(f"{key}.") for name in BUILT_IN_NAMES):
        return f"{key} is a section, and holds keys"
    return (
        f"{key} is not a config key; the nearest is {_nearest_key(key)}. If a module "
        "of yours adds it, import that first, on a command line with --import MODULE"
    )


def is_whole_config(content: Mapping[str, Any]) -> bool:
    """Whether a program wrote this config out, with all of Detectron2's keys."""
    return "GLOBAL" in content and "CUDNN_BENCHMARK" in content


def checked_values(content: Mapping[str, Any], source: object) -> dict[str, Any]:
    """`content` by dotted key. A key must exist, unless the program that wrote it had added it."""
    values = dotted(content)
    listed = values.pop(ADDED_KEYS, ())
    for key in values:
        known = key in BUILT_IN_NAMES or key in _added or key in listed
        if not known and (not is_whole_config(content) or _is_misspelt(key)):
            raise InputError(f"{source}: {unknown_key(key)}")
    return values


def _is_misspelt(key: str) -> bool:
    section, _, name = key.rpartition(".")
    siblings = [x.rpartition(".")[2] for x in BUILT_IN_NAMES if x.rpartition(".")[0] == section]
    return bool(get_close_matches(name.upper(), siblings, 1, _MISSPELT))
