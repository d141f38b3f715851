"""The ONNX operators that graphs are written in."""

from typing import Any

from onnxscript import opset18

OPSET = 18
op: Any = opset18


def ints(*values: int) -> Any:
    return op.Constant(value_ints=list(values))


def real(value: float) -> Any:
    return op.Constant(value_float=float(value))
