"""Pretrained image classifiers, cut open to give feature maps."""

import logging
from typing import Any, Self

import torch
import torchvision
from torch import Tensor, nn

from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.classic_nets import alexnet_layers, zf_layers
from frcnn_cli.models.config import CLASSIC_BACKBONES, BackboneConfig
from frcnn_cli.models.folding import fold_batch_norms, trace_calls

PROBE_SIDE = 128

# timm warns of the classifier weights that a feature extractor leaves out.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)


def create_classifier(name: str, pretrained: bool, **options: Any) -> Any:
    import timm  # A second or two, which a torchvision checkpoint need not wait for.

    # Only plain names: a model file must not be able to point timm at a hub or a folder.
    if not timm.is_model(name) or ":" in name:
        raise UsageError(f"'{name}' is not a timm model name.")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:  # timm and the hub client raise many kinds.
        kind = FrcnnError if pretrained else UsageError
        raise kind(f"Cannot load the backbone '{name}': {error}") from error


class PretrainedPart(nn.Module):
    """Layers taken from a classifier."""

    frozen_norms = False

    def probe(self) -> Tensor:
        """A small input, from which the layers' wiring can be learnt."""
        return torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE)

    def freeze_norms(self) -> None:
        self.frozen_norms = True
        fold_batch_norms(self, self.probe())

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.modules():
            if self.frozen_norms and isinstance(layer, nn.BatchNorm2d):
                layer.eval()
        return self


class Backbone(PretrainedPart):
    """Maps `[N, 3, H, W]` to one feature map for each of `strides`."""

    def __init__(self, config: BackboneConfig, pretrained: bool) -> None:
        super().__init__()
        self.body = _extractor(config, pretrained)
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


class _TappedLayers(nn.ModuleDict):
    """Runs its layers in order, and gives the outputs of those named in `taps`."""

    def __init__(self, network: nn.Module, taps: tuple[str, ...]) -> None:
        super().__init__()
        self.taps = taps
        for name, layer in network.named_children():
            self[name] = layer
            if name == taps[-1]:
                break

    def forward(self, features: Tensor) -> list[Tensor]:
        maps = []
        for name, layer in self.items():
            features = layer(features)
            if name in self.taps:
                maps.append(features)
        return maps


class _WithFinalLayers(nn.Module):
    def __init__(self, stages: nn.Module, final: nn.Module) -> None:
        super().__init__()
        self.stages, self.final = stages, final

    def forward(self, images: Tensor) -> list[Tensor]:
        *finer, coarsest = self.stages(images)
        return [*finer, self.final(coarsest)]


def _extractor(config: BackboneConfig, pretrained: bool) -> nn.Module:
    if config.torchvision_layers:
        return _torchvision_extractor(config)
    if config.name not in CLASSIC_BACKBONES:
        return _timm_extractor(config, pretrained)
    if config.strides != (16,):
        raise UsageError(f"'{config.name}' has one map; this preset needs {len(config.strides)}.")
    layers = zf_layers() if config.name == "zf" else alexnet_layers(pretrained)
    return _TappedLayers(layers, (str(len(layers) - 1),))


def _torchvision_extractor(config: BackboneConfig) -> nn.Module:
    """These backbones come with foreign checkpoints, which bring the weights."""
    if config.name not in torchvision.models.list_models(torchvision.models):
        raise UsageError(f"'{config.name}' is not a torchvision classifier.")
    classifier = torchvision.models.get_model(config.name)
    return _TappedLayers(getattr(classifier, "features", classifier), config.torchvision_layers)


def _timm_extractor(config: BackboneConfig, pretrained: bool) -> nn.Module:
    with torch.device("meta"):
        outline = create_classifier(config.name, False, features_only=True)
    stages = {stage["reduction"]: i for i, stage in enumerate(outline.feature_info.info)}
    if not stages.keys() >= set(config.strides):
        raise UsageError(
            f"'{config.name}' has maps at strides {sorted(stages)}; "
            f"this preset needs {list(config.strides)}."
        )
    indices = [stages[stride] for stride in config.strides]
    options: dict[str, Any] = {}
    if config.even_padding and config.name.startswith("tf_"):
        options["pad_type"] = ""
    if config.dilated:
        options["output_stride"], indices[-1] = config.strides[0], stages[max(stages)]
    body = create_classifier(
        config.name, pretrained, features_only=True, out_indices=indices, **options
    )
    # timm's MobileNets and EfficientNets would go on to run the stages that nothing reads.
    if hasattr(body, "blocks") and (last := body.feature_info.info[indices[-1]].get("stage")):
        body.blocks = body.blocks[:last]
    if config.final_convolution:
        classifier = create_classifier(config.name, pretrained)
        if hasattr(classifier, "conv_head") and hasattr(classifier, "bn2"):
            return _WithFinalLayers(body, nn.Sequential(classifier.conv_head, classifier.bn2))
    return body
