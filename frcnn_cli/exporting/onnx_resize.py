"""Resizing as weighted gathers. TensorRT refuses `antialias`; OpenVINO ignores it."""

from collections.abc import Callable
from typing import Any

from onnx import TensorProto
from onnxscript.function_libs.torch_lib.ops.nn import aten_upsample_bilinear2d_vec

from frcnn_cli.exporting.opset import ints, op, real

Kernel = Callable[[Any], Any]
"""A filter's weight at each distance from its centre."""


def bilinear(pixels: Any, output_size: Any, align_corners: bool, scale_factors: Any = None) -> Any:
    return _resize(pixels, output_size, _triangle, 1)


def aliased_bilinear(
    pixels: Any, output_size: Any, align_corners: bool, scale_factors: Any = None
) -> Any:
    """On a photo, gathers beat `Resize`: they read only the rows needed, and round like torch."""
    is_photo = pixels.shape[1] == 3 and pixels.dtype == TensorProto.FLOAT
    if is_photo and output_size and not align_corners:
        return _resize(pixels, output_size, _triangle, 1, antialias=False)
    return aten_upsample_bilinear2d_vec(pixels, output_size, align_corners, scale_factors)


def bicubic(pixels: Any, output_size: Any, align_corners: bool, scale_factors: Any = None) -> Any:
    """A transformer resizes its position embedding so."""
    return _resize(pixels, output_size, _cubic, 2)


def _triangle(distance: Any) -> Any:
    return op.Relu(op.Sub(real(1), distance))


def _cubic(distance: Any) -> Any:
    """Keys's kernel with a = -0.5."""

    def polynomial(*coefficients: float) -> Any:
        value = real(coefficients[0])
        for coefficient in coefficients[1:]:
            value = op.Add(op.Mul(value, distance), real(coefficient))
        return value

    far = op.Where(op.Less(distance, real(2)), polynomial(-0.5, 2.5, -4, 2), real(0))
    return op.Where(op.Less(distance, real(1)), polynomial(1.5, -2.5, 0, 1), far)


def _resize(
    pixels: Any, output_size: Any, kernel: Kernel, radius: int, antialias: bool = True
) -> Any:
    """Each pass mixes whole rows, which lie together in memory, and then transposes."""
    height, width = (
        ints(side) if isinstance(side, int) else op.Reshape(side, ints(1)) for side in output_size
    )
    channels = pixels.shape[1]
    # This undoes the permutation of the graph's input, so that neither is computed.
    interleaved = op.Transpose(pixels, perm=[0, 2, 3, 1])
    old_height, old_width = (op.Shape(interleaved, start=axis, end=axis + 1) for axis in (1, 2))
    rows = op.Reshape(interleaved, ints(0, 0, -1))
    columns = _mix_rows(rows, *_taps(old_height, height, kernel, radius, antialias))
    columns = op.Reshape(columns, op.Concat(ints(0), old_width, ints(-1), axis=0))
    planes = _mix_rows(columns, *_taps(old_width, width, kernel, radius, antialias))
    return op.Reshape(planes, op.Concat(ints(0, channels), height, width, axis=0))


def _mix_rows(rows: Any, index: Any, weights: Any) -> Any:
    """`[N, old, D]` to `[N, D, new]`, by `[new, taps]` indices and weights."""
    mixed = op.MatMul(op.Unsqueeze(weights, ints(0, 2)), op.Gather(rows, index, axis=1))
    return op.Transpose(op.Reshape(mixed, ints(0, 0, -1)), perm=[0, 2, 1])


def _taps(old: Any, new: Any, kernel: Kernel, radius: int, antialias: bool) -> tuple[Any, Any]:
    """Along one axis, the pixels that each new one reads and their weights: `[new, taps]`."""
    length = op.Cast(old, to=TensorProto.FLOAT)
    scale = op.Div(length, op.Cast(new, to=TensorProto.FLOAT))
    stretch = op.Max(scale, real(1)) if antialias else real(1)
    centres = op.Mul(op.Add(op.Unsqueeze(_count_to(new), ints(1)), real(0.5)), scale)
    first = op.Floor(op.Add(op.Sub(centres, op.Mul(stretch, real(radius))), real(0.5)))
    span = op.Mul(op.Max(old, new) if antialias else new, ints(2 * radius))
    places = op.Add(first, _count_to(op.Div(op.Add(span, op.Sub(new, ints(1))), new)))
    weights = kernel(op.Div(op.Abs(op.Add(op.Sub(places, centres), real(0.5))), stretch))
    index = op.Min(op.Relu(places), op.Sub(length, real(1)))
    weights = op.Where(op.Equal(index, places), weights, real(0))
    return op.Cast(index, to=TensorProto.INT64), op.Div(weights, op.ReduceSum(weights, ints(1)))


def _count_to(end: Any) -> Any:
    start, step = op.Constant(value_int=0), op.Constant(value_int=1)
    return op.Cast(op.Range(start, op.Squeeze(end, ints(0)), step), to=TensorProto.FLOAT)
