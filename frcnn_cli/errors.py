"""Failures that the user can act on. The CLI prints them with no traceback."""

import re

_NO_MEMORY = re.compile("(out of|allocate) memory|ALLOC(ATION)?_FAILED")


class FrcnnError(Exception):
    """An input could not be used. The CLI exits with 1."""


class UsageError(FrcnnError):
    """The call itself is wrong. The CLI exits with 2."""


def is_out_of_memory(error: BaseException) -> bool:
    """By its words, since torch, cuDNN, cuBLAS, Metal and ONNX Runtime share no class for it."""
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
