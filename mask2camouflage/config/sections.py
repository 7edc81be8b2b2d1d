"""A config as nested mappings, and as dotted keys."""

from collections.abc import Mapping
from typing import Any


def merged(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in update.items():
        both_sections = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both_sections else value
    return result


def dotted(sections: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"A": {"B": 1}} as {"A.B": 1}."""
    values: dict[str, Any] = {}
    for name, value in sections.items():
        key = f"{prefix}{name}"
        values |= dotted(value, f"{key}.") if isinstance(value, Mapping) else {key: value}
    return values


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `dotted`."""
    sections: dict[str, Any] = {}
    for key, value in values.items():
        *path, name = key.split(".")
        section = sections
        for step in path:
            section = section.setdefault(step, {})
        section[name] = value
    return sections
