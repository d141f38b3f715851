"""Option values that the CLI lists without importing anything heavy."""

from typing import Literal

Flip = Literal["none", "horizontal", "both"]
Freeze = Literal["none", "backbone", "trunk", "boxes"]
