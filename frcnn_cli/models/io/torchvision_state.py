"""A torchvision checkpoint's tensors, and the steps that all its designs share."""

import argparse
import pickle
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.backbones.convolutional import ConvolutionalBackbone
from frcnn_cli.models.config import BackboneConfig

State = dict[str, Tensor]
Renames = tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...]
"""Patterns of whole keys and their replacements, applied one after another."""

BODY = "backbone.body."
FPN_RENAMES: Renames = (
    # Keys from before torchvision 0.13 first become today's.
    (r"(backbone\.fpn\.\w+\.\d)\.(weight|bias)", r"\1.0.\2"),
    (r"backbone\.fpn\.inner_blocks(.*)", r"trunk.neck.laterals\1"),
    (r"backbone\.fpn\.layer_blocks(.*)", r"trunk.neck.outputs\1"),
)
_RESNETS = {(2, False): "resnet18", (6, False): "resnet34", (6, True): "resnet50",
            (23, True): "resnet101", (36, True): "resnet152"}  # fmt: skip
"""By the blocks in the third stage, and whether they are bottlenecks."""

_NUMPY_SCALAR = np.float64().__reduce__()[0]
# Plain data that training scripts save beside the weights.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("f4", "f8", "i8")),
    *((_NUMPY_SCALAR, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    *((PurePosixPath, f"{module}.{kind}Path") for module in ("pathlib", "pathlib._local")
      for kind in ("Posix", "Windows")),
]  # fmt: skip


def read_state(path: Path, landmarks: Iterable[str]) -> tuple[State, str]:
    """The detector's tensors, wherever the file has them, and the landmark that is among them."""
    try:
        with torch.serialization.safe_globals(_HARMLESS):
            saved = torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise FrcnnError(
            f"Refusing {path}: it is damaged, or loading it could run code. "
            "Save the weights alone: torch.save(model.state_dict(), FILE)"
        ) from None
    except Exception as error:  # A damaged file fails in many ways.
        raise FrcnnError(f"{path} is not a PyTorch checkpoint: {error}") from None
    if isinstance(saved, Mapping):
        places = (saved, saved.get("model"), saved.get("state_dict"), *saved.values())
        for weights, landmark in product(places, landmarks):
            if not isinstance(weights, Mapping):
                continue
            if found := next((key for key in weights if str(key).endswith(landmark)), None):
                prefix = found.removesuffix(landmark)  # Such as DDP's "module."
                return {
                    key.removeprefix(prefix): tensor.float()
                    for key, tensor in weights.items()
                    if key.startswith(prefix) and isinstance(tensor, Tensor)
                }, landmark
    raise FrcnnError(f"{path} holds no torchvision Faster R-CNN, Mask R-CNN, RetinaNet or SSD.")


def resnet_name(state: State, path: Path) -> str:
    blocks = sum(bool(re.fullmatch(rf"{BODY}layer3\.\d+\.conv1\.weight", key)) for key in state)
    if name := _RESNETS.get((blocks, f"{BODY}layer3.0.conv3.weight" in state)):
        return name
    raise FrcnnError(f"{path}: its backbone is none that torchvision gives this detector.")


def renamed(state: State, renames: Renames) -> State:
    def new(key: str) -> str:
        for pattern, replacement in renames:
            key = re.sub(f"^{pattern}$", replacement, key)
        return key

    return {new(key): tensor for key, tensor in state.items()}


def with_folded_body(state: State, config: BackboneConfig, eps: float) -> State:
    """`state`, with what it has under `BODY` as our trunk's backbone."""
    backbone = ConvolutionalBackbone(replace(config, frozen_norms=False), pretrained=False)
    own = {key.removeprefix(BODY): value for key, value in state.items() if key.startswith(BODY)}
    backbone.body.load_state_dict(own)
    norms = [layer for layer in backbone.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        # Newer torch refuses to run a norm whose eps is 0; this one vanishes in any sum.
        norm.eps = max(eps, 1e-37)
    backbone.freeze_norms()
    rest = {key: value for key, value in state.items() if not key.startswith(BODY)}
    return rest | backbone.state_dict(prefix="trunk.backbone.")
