"""Standard ONNX for the operators that the exporter lacks, or writes as some runtime cannot run."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from onnx import TensorProto

from frcnn_cli.exporting import onnx_resize
from frcnn_cli.exporting.opset import ints, op, real
from frcnn_cli.ops import nms, pooling  # noqa: F401  They register the custom operators.
from frcnn_cli.ops.select import PADDING_SCORE

MOST_TOP_K = 3839
"""TensorRT's limit."""


def _above_zero(scores: Any) -> Any:
    """Lift any row of logits, leaving its padding negative: OpenCV's NMS has no lower threshold."""
    used = op.Where(op.Greater(scores, real(PADDING_SCORE)), scores, real(1))
    least = op.ReduceMin(used, ints(1))
    return op.Add(scores, op.Where(op.Greater(least, real(0)), real(0), op.Sub(real(1), least)))


def _nms_keep(boxes: Any, scores: Any, threshold: float, limit: int) -> Any:
    selected = op.NonMaxSuppression(
        boxes,
        op.Unsqueeze(_above_zero(scores), ints(1)),
        ints(limit),
        op.Constant(value_floats=[threshold]),
        op.Constant(value_floats=[0.0]),
    )
    places = op.Gather(selected, ints(0, 2), axis=1)
    ones = op.Expand(op.Constant(value_int=1), op.Shape(selected, end=1))
    zeros = op.Expand(op.Constant(value_int=0), op.Shape(scores))
    marks = op.ScatterND(zeros, places, ones, reduction=None)  # TensorRT refuses even "none".
    return op.Cast(marks, to=TensorProto.BOOL)


def _top_k(
    scores: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Any, Any]:
    """A long list is taken in rounds, each of which leaves padding in place of what it took."""
    assert largest
    best, index = op.TopK(scores, ints(min(k, MOST_TOP_K)), axis=dim)
    if k <= MOST_TOP_K:
        return best, index
    padding = op.Expand(op.CastLike(real(PADDING_SCORE), scores), op.Shape(index))
    rest = op.ScatterElements(scores, index, padding, axis=dim)
    next_best, next_index = _top_k(rest, k - MOST_TOP_K, dim)
    return op.Concat(best, next_best, axis=dim), op.Concat(index, next_index, axis=dim)


def _floor_divide(dividend: Any, divisor: Any) -> Any:
    """The exporter's own compares booleans, which OpenCV does not."""
    if dividend.dtype.is_floating_point():
        return op.Floor(op.Div(dividend, divisor))
    return op.Div(op.Sub(dividend, op.Mod(dividend, divisor)), divisor)


def _gelu(values: Any, approximate: str = "none") -> Any:
    """With the halving last. In the exporter's order of products, OpenCV crashes."""

    def number(value: float) -> Any:
        return op.CastLike(real(value), values)

    if approximate == "tanh":
        cubic = op.Add(values, op.Mul(op.Pow(values, number(3)), number(0.044715)))
        curve = op.Tanh(op.Mul(cubic, number(math.sqrt(2 / math.pi))))
    else:
        curve = op.Erf(op.Div(values, number(math.sqrt(2))))
    return op.Mul(op.Mul(values, op.Add(curve, number(1))), number(0.5))


def _hard_sigmoid(values: Any) -> Any:
    """OpenCV takes any product with a `HardSigmoid` for a hard swish, a MobileNet's gates too."""
    zero, half, one, six = (op.CastLike(real(number), values) for number in (0, 0.5, 1, 6))
    return op.Clip(op.Add(op.Div(values, six), half), zero, one)


def _roi_align(
    maps: Sequence[Any],
    strides: Sequence[int],
    boxes: Any,
    levels: Any,
    size: int,
    samples: int,
    aligned: bool,
) -> Any:
    """Each level pools its own boxes; then they return to their order.

    Only here, and in NMS, does a shape depend on data: else each level would pool every box.
    """
    per_image = op.Shape(levels, start=1)
    boxes, levels = op.Reshape(boxes, ints(-1, 4)), op.Reshape(levels, ints(-1))
    count = op.Squeeze(op.Shape(levels), ints(0))
    everyone = op.Range(op.Constant(value_int=0), count, op.Constant(value_int=1))

    def pool(number: int, places: Any) -> Any:
        return op.RoiAlign(
            maps[number],
            op.Gather(boxes, places),
            op.Div(places, per_image),
            coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
            output_height=size,
            output_width=size,
            sampling_ratio=samples,
            spatial_scale=1 / strides[number],
        )

    if len(maps) == 1:
        return op.Transpose(pool(0, everyone), perm=[0, 2, 3, 1])
    places = [op.Squeeze(op.NonZero(op.Equal(levels, ints(n))), ints(0)) for n in range(len(maps))]
    pooled = op.Concat(*(pool(number, own) for number, own in enumerate(places)), axis=0)
    order = op.ScatterElements(everyone, op.Concat(*places, axis=0), everyone)
    return op.Transpose(op.Gather(pooled, order), perm=[0, 2, 3, 1])


def translations() -> dict[Any, Any]:
    return {
        torch.ops.frcnn.nms_keep.default: _nms_keep,
        torch.ops.frcnn.roi_align.default: _roi_align,
        torch.ops.aten.floor_divide.default: _floor_divide,
        torch.ops.aten.gelu.default: _gelu,
        torch.ops.aten.hardsigmoid.default: _hard_sigmoid,
        torch.ops.aten.topk.default: _top_k,
        torch.ops.aten.upsample_bilinear2d.vec: onnx_resize.aliased_bilinear,
        torch.ops.aten._upsample_bilinear2d_aa.vec: onnx_resize.bilinear,
        torch.ops.aten._upsample_bicubic2d_aa.vec: onnx_resize.bicubic,
    }
