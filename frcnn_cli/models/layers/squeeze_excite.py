"""torchvision's squeeze-and-excite, written so that OpenCV runs its graph."""

from torch import Tensor, nn
from torchvision.ops import SqueezeExcitation

from frcnn_cli.models.layers.blocks import layers_in


class SqueezeExcite(nn.Module):
    """Stands in for `layer`, with its very parameters under the same names."""

    def __init__(self, layer: SqueezeExcitation) -> None:
        super().__init__()
        self.fc1, self.activation = layer.fc1, layer.activation
        self.fc2, self.gate = layer.fc2, layer.scale_activation

    def forward(self, features: Tensor) -> Tensor:
        means = features.mean(dim=(2, 3), keepdim=True)
        # With the gates first, OpenCV would give the product their shape.
        return features * self.gate(self.fc2(self.activation(self.fc1(means))))


def with_portable_gates(network: nn.Module) -> nn.Module:
    for parent, name, layer in layers_in(network):
        if type(layer) is SqueezeExcitation:
            setattr(parent, name, SqueezeExcite(layer))
    return network
