"""Pairing classes. Names decide, since every tool numbers them its own way."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from ..aliases import Classes
from ..errors import InputError

logger = logging.getLogger(__name__)

# Names that say only "the thing to find".
_GENERAL_NAME = re.compile(r"camouflaged?( objects?)?|foreground|objects?|(class )?\d+")


def class_name(category: Mapping[str, Any]) -> str:
    """Of a COCO category, which may have none."""
    name = category.get("name")
    return ("" if name is None else str(name).strip()) or f"class {category['id']}"


def plain_name(name: str) -> str:
    """The same for names that were only typed differently."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def joint_classes(sets: Sequence[Classes]) -> Classes:
    """The classes of several sets. If they hold one kind of thing, "foreground" is that kind."""
    joint: Classes = []
    for number, name in (entry for classes in sets for entry in classes):
        if plain_name(name) not in (plain_name(known) for _, known in joint):
            taken = [used for used, _ in joint]
            joint.append([max(taken) + 1 if number in taken else number, name])
    named = [entry for entry in joint if not _GENERAL_NAME.fullmatch(plain_name(entry[1]))]
    if len(joint) > 1 and len(named) <= 1 and all(len(classes) <= 1 for classes in sets):
        names, joint = [name for _, name in joint], named or joint[:1]
        logger.warning("Each set has one class, so %s are all taken as %r.", names, joint[0][1])
    return joint


def is_classless(source: Classes, target: Classes) -> bool:
    """Whether `source` only finds things, where `target` tells kinds of them apart."""
    name = plain_name(source[0][1]) if len(source) == 1 < len(target) else ""
    known = (plain_name(label) for _, label in target)
    return bool(_GENERAL_NAME.fullmatch(name)) and name not in known


def class_mapping(source: Classes, target: Classes, name: str) -> list[int]:
    """For each class of `source`, its index in `target`, or -1. One lone class is the other."""
    if source == target or len(source) == len(target) == 1 or is_classless(source, target):
        return list(range(len(source)))
    indices = {plain_name(label): index for index, (_, label) in enumerate(target)}
    mapping = [indices.get(plain_name(label), -1) for _, label in source]
    if source and target and max(mapping) < 0:
        raise InputError(
            f"{name}: none of its classes {[label for _, label in target]} is among the predicted "
            f"ones, {[label for _, label in source]}. Classes pair by name, so rename them"
        )
    return mapping
