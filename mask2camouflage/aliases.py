"""Type names that every layer shares."""

import os
from typing import Any

PathLike = str | os.PathLike[str]
Record = dict[str, Any]  # One photo, as Detectron2's data sets and models pass it.

Classes = list[list[Any]]  # Each class's COCO category id and name.
