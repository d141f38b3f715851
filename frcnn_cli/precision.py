"""The `--precision` option. Imports no torch."""

from typing import Literal, get_args

Precision = Literal["auto", "float32", "half"]
"""`half` is the device's own 16-bit type: float16 on a GPU, and bfloat16 on the CPU."""
PRECISIONS = get_args(Precision)
