"""How `--size` and `--iou` reach each kind of model file. Imports no torch."""

from dataclasses import replace

from frcnn_cli.arguments import Numbers, parse_size
from frcnn_cli.errors import UsageError
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.info import read_weights_info
from frcnn_cli.models.io.zoo import ModelFiles


def configured(
    files: ModelFiles, overrides: Overrides, size: Numbers | None, iou: float | None
) -> ModelFiles:
    """A lower `iou` than a graph's own is left to the caller, so that the graph still serves."""
    short_side, long_side = parse_size(size)
    if short_side and not files.weights:
        raise UsageError(
            f"{files.name} is an ONNX graph with its resizing built in. For another size, use "
            "the weights that it came from."
        )
    if short_side and files.is_checkpoint:
        files = files._replace(
            hints=replace(files.hints, short_side=short_side, long_side=long_side)
        )
    elif short_side:
        overrides = replace(overrides, size=(short_side, long_side))
    needs_weights = (
        iou is not None
        and files.weights
        and (not files.graph or iou > read_weights_info(files.weights).config.output.nms_iou)
    )
    return files.overridden(replace(overrides, nms_iou=iou) if needs_weights else overrides)


def was_trained_on_tiles(files: ModelFiles) -> bool:
    """As far as can be told before the engine is chosen. The bundled model was not."""
    if files.graph or files.is_checkpoint:
        return False
    return bool(read_weights_info(files.file).tile)
