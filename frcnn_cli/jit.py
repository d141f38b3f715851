"""Compiling loops with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, with the machine code kept on disk wherever a folder can be written."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(**options)(function)
        with suppress(RuntimeError):  # The install folder and home are both read-only.
            compiled.enable_caching()
        return compiled

    return decorate
