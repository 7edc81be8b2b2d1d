"""Importing the modules that a command line names. No config or weight file can name one."""

import sys
from collections.abc import Iterable
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError

IMPORT_HELP = "a module's name or a .py file that registers parts or adds keys; may be repeated"


def import_modules(names: Iterable[str] | None) -> None:
    """Import each once. Its folder joins the search path, so it finds its neighbours."""
    for name in names or ():
        file = Path(name).expanduser().resolve() if name.endswith(".py") else None
        folder, module = (file.parent, file.stem) if file else (Path.cwd(), name)
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # Last, so that no file there stands in for a library.
        invalidate_caches()
        try:
            spec = find_spec(module)
        except (ImportError, ValueError):  # Its package is missing, or this is no module's name.
            spec = None
        if not (file.is_file() if file else spec):
            raise InputError(f"--import {name}: no such module or file")
        if file and not (spec and spec.origin and Path(spec.origin).resolve() == file):
            raise InputError(f"--import {name}: {module!r} cannot be its module's name; rename it")
        import_module(module)
