"""The `--precision` option. Imports no torch."""

from typing import Literal, get_args

from frcnn_cli.errors import UsageError

Precision = Literal["auto", "float32", "half"]
"""`half` is the device's own 16-bit type: float16 on a GPU, and bfloat16 on the CPU."""


def require_precision(precision: str) -> None:
    if precision not in (choices := get_args(Precision)):
        raise UsageError(f"--precision takes {', '.join(choices)}, not '{precision}'.")
