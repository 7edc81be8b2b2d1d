"""Type names that every layer shares."""

import os

PathLike = str | os.PathLike[str]
