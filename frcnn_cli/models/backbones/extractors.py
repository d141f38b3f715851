"""Pretrained image classifiers, cut open to give feature maps."""

import logging
from functools import cache
from typing import Any

import torch
import torchvision
from torch import Tensor, nn

from frcnn_cli.console import notice
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.backbones.classic_nets import alexnet_layers, zf_layers
from frcnn_cli.models.backbones.darknet import DarknetLayers
from frcnn_cli.models.backbones.ssd_nets import mobilenet_maps, vgg_maps
from frcnn_cli.models.config import CLASSIC_BACKBONES, BackboneConfig
from frcnn_cli.models.config.darknet import DARKNET
from frcnn_cli.models.config.trunk import (
    OWN_BACKBONES,
    SSD_MOBILENET,
    SSD_REDUCED_MOBILENET,
    SSD_VGG,
)

# timm warns of the classifier weights that a feature extractor leaves out.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)


def create_classifier(name: str, pretrained: bool, **options: Any) -> Any:
    """The timm model of that name."""
    import timm  # A second or two, which a torchvision checkpoint need not wait for.

    # Only plain names: a model file must not be able to point timm at a hub or a folder.
    if not timm.is_model(name) or ":" in name:
        raise UsageError(f"'{name}' is not a timm model name.")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:  # timm and the hub client raise many kinds.
        kind = FrcnnError if pretrained else UsageError
        raise kind(f"Cannot load the backbone '{name}': {error}") from error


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


@cache
def is_plain_transformer(config: BackboneConfig) -> bool:
    """Whether the network works on one grid of patches from its first block to its last."""
    if config.torchvision_layers or config.name in OWN_BACKBONES:
        return False
    with torch.device("meta"):
        outline = create_classifier(config.name, False)
    return hasattr(outline, "patch_embed") and hasattr(outline, "dynamic_img_size")


def create_extractor(config: BackboneConfig, pretrained: bool) -> nn.Module:
    """A network from `[N, 3, H, W]` to a list of maps, one for each of `config.strides`."""
    if config.torchvision_layers:
        return _torchvision_extractor(config)
    if config.name == DARKNET:
        if pretrained:
            notice(
                "Darknet-19 has no ImageNet weights that frcnn can load; it starts from scratch."
            )
        return DarknetLayers(config.darknet_layers)
    if config.name == SSD_VGG:
        return vgg_maps(
            create_classifier("vgg16.tv_in1k", True).state_dict() if pretrained else None
        )
    if config.name in (SSD_MOBILENET, SSD_REDUCED_MOBILENET):
        if pretrained:
            raise UsageError(
                f"'{config.name}' has weights only in a checkpoint: --init coco-ssdlite."
            )
        return mobilenet_maps(config.name == SSD_REDUCED_MOBILENET)
    if config.name not in CLASSIC_BACKBONES:
        return _timm_extractor(config, pretrained)
    if config.strides != (16,):
        raise UsageError(f"'{config.name}' has one map; this preset needs {len(config.strides)}.")
    layers = zf_layers() if config.name == "zf" else alexnet_layers(pretrained)
    return _TappedLayers(layers, (str(len(layers) - 1),))


@cache
def count_parameters(config: BackboneConfig) -> int:
    """Of the classifier's layers that the backbone keeps."""
    with torch.device("meta"):
        whole = is_plain_transformer(config)
        kept = create_classifier(config.name, False) if whole else create_extractor(config, False)
    return sum(weight.numel() for weight in kept.parameters())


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
