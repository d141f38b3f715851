"""Small helpers for building and rewriting layers."""

from collections.abc import Iterator

from torch import nn


def convolution(
    inputs: int, outputs: int, kernel: int, *, groups: int = 1, batch_norm: bool = False
) -> list[nn.Module]:
    """A convolution that keeps the map's size, and its batch norm if it has one."""
    conv = nn.Conv2d(
        inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=not batch_norm
    )
    return [conv, nn.BatchNorm2d(outputs)] if batch_norm else [conv]


def normal_init(layer: nn.Linear | nn.Conv2d, std: float) -> None:
    """Gaussian weights and a zero bias."""
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)


def layers_in(model: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Module]]:
    """Every layer with its parent and its name there. Layers may be replaced on the way."""
    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            yield parent, name, layer


def runs_in_order(module: nn.Module) -> bool:
    """Whether each child reads just the one before it."""
    return type(module).forward is nn.Sequential.forward
