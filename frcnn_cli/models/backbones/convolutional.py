"""A convolutional classifier as the backbone, with its norms and finest layers frozen."""

from torch import Tensor, nn

from frcnn_cli.errors import UsageError
from frcnn_cli.models.backbones.base import PROBE_SIDE, Backbone, PretrainedPart
from frcnn_cli.models.backbones.extractors import create_extractor
from frcnn_cli.models.config import BackboneConfig
from frcnn_cli.models.layers.folding import trace_calls


class ConvolutionalBackbone(Backbone, PretrainedPart):
    """Maps `[N, 3, H, W]` to the last map that the classifier has at each of `strides`."""

    def __init__(self, config: BackboneConfig, pretrained: bool) -> None:
        super().__init__()
        self.body = create_extractor(config, pretrained)
        for layer in self.body.modules() if config.hard_swish else ():
            if isinstance(getattr(layer, "act", None), nn.SiLU):  # timm's norms carry theirs.
                layer.act = nn.Hardswish(inplace=True)
        self.strides = config.strides
        try:
            shapes = [level.shape for level in self.body.eval()(self.probe())]
        except (AssertionError, RuntimeError):
            shapes = []
        if [shape[2:] for shape in shapes] != [(PROBE_SIDE // s,) * 2 for s in self.strides]:
            raise UsageError(
                f"'{config.name}' does not give padded convolutional maps at any image size."
            )
        self.channels = [shape[1] for shape in shapes]
        if config.frozen_norms:
            self.freeze_norms()
        if config.frozen_stride:
            self._freeze_down_to(config.frozen_stride)

    def _freeze_down_to(self, stride: int) -> None:
        for layer, _, output in trace_calls(self.body, self.probe()):
            # Squeeze-and-excite layers work on one cell at any stride.
            if output.dim() == 4 and 1 < output.shape[2] < PROBE_SIDE // stride:
                break
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.body(images))
