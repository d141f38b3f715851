"""Standard ONNX for the operators that the exporter lacks or gets wrong."""

from collections.abc import Sequence
from typing import Any

import torch
from onnx import TensorProto
from onnxscript import opset18

from frcnn_cli.ops.select import PADDING_SCORE

OPSET = 18
op: Any = opset18


def _ints(*values: int) -> Any:
    return op.Constant(value_ints=list(values))


def _nms_keep(boxes: Any, scores: Any, threshold: float, limit: int) -> Any:
    selected = op.NonMaxSuppression(
        boxes,
        op.Unsqueeze(scores, _ints(1)),
        _ints(limit),
        op.Constant(value_floats=[threshold]),
        op.Constant(value_floats=[PADDING_SCORE]),
    )
    places = op.Gather(selected, _ints(0, 2), axis=1)
    ones = op.Expand(op.Constant(value_int=1), op.Shape(selected, end=1))
    marks = op.ScatterND(op.Expand(op.Constant(value_int=0), op.Shape(scores)), places, ones)
    return op.Cast(marks, to=TensorProto.BOOL)


def _antialiased_resize(pixels: Any, output_size: Any, **filtering: Any) -> Any:
    sides = [op.Reshape(side, _ints(1)) for side in output_size]
    sizes = op.Concat(op.Shape(pixels, end=2), *sides, axis=0)
    return op.Resize(pixels, None, None, sizes, antialias=1, exclude_outside=1, **filtering)


def _bilinear(pixels: Any, output_size: Any, align_corners: bool, scale_factors: Any = None) -> Any:
    return _antialiased_resize(pixels, output_size, mode="linear")


def _bicubic(pixels: Any, output_size: Any, align_corners: bool, scale_factors: Any = None) -> Any:
    """A transformer resizes its position embedding so."""
    return _antialiased_resize(pixels, output_size, mode="cubic", cubic_coeff_a=-0.5)


def _roi_max_pool(
    features: Any, rois: Any, spatial_scale: float, pooled_height: int, pooled_width: int
) -> tuple[Any, Any]:
    shape = [pooled_height, pooled_width]
    pooled = op.MaxRoiPool(features, rois, pooled_shape=shape, spatial_scale=spatial_scale)
    return pooled, op.Cast(pooled, to=TensorProto.INT32)  # Stands for the unused argmax.


def _roi_align(
    maps: Sequence[Any],
    strides: Sequence[int],
    boxes: Any,
    levels: Any,
    size: int,
    samples: int,
    aligned: bool,
) -> Any:
    """Each level pools its own boxes; then they return to their order."""
    per_image = op.Shape(levels, start=1)
    boxes, levels = op.Reshape(boxes, _ints(-1, 4)), op.Reshape(levels, _ints(-1))
    pooled, places = [], []
    for number, (level, stride) in enumerate(zip(maps, strides, strict=True)):
        own = op.Squeeze(op.NonZero(op.Equal(levels, _ints(number))), _ints(0))
        places.append(own)
        pooled.append(
            op.RoiAlign(
                level,
                op.Gather(boxes, own),
                op.Div(own, per_image),
                coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
                output_height=size,
                output_width=size,
                sampling_ratio=samples,
                spatial_scale=1 / stride,
            )
        )
    regions = pooled[0]
    if len(pooled) > 1:
        _, order = op.TopK(op.Concat(*places, axis=0), op.Shape(levels), largest=0)
        regions = op.Gather(op.Concat(*pooled, axis=0), order)
    return op.Transpose(regions, perm=[0, 2, 3, 1])


def translations() -> dict[Any, Any]:
    return {
        torch.ops.frcnn.nms_keep.default: _nms_keep,
        torch.ops.frcnn.roi_align.default: _roi_align,
        torch.ops.aten._upsample_bilinear2d_aa.vec: _bilinear,
        torch.ops.aten._upsample_bicubic2d_aa.vec: _bicubic,
        torch.ops.torchvision.roi_pool.default: _roi_max_pool,
    }
