"""Every method on tensors that only claim to be on a GPU, with each operator watched."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import get_args

import pytest
import torch
import torchgen
import yaml
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from frcnn_cli.inference.backends.overflow import OverflowWatch
from frcnn_cli.inference.fusing import halve
from frcnn_cli.models.config import Architecture
from frcnn_cli.models.config.presets import TORCHVISION_MOBILENET_320
from frcnn_cli.models.detectors.build import build
from frcnn_cli.training.objective import Objective
from tests.helpers import make_targets, random_boxes, tiny

GPU = torch.device("cuda:0")
CONFIGS = {arch: tiny(f"compact-{arch}") for arch in get_args(Architecture)}
CONFIGS |= {"compact": tiny("compact"), "torchvision": TORCHVISION_MOBILENET_320}
ONE_TYPE = {
    "convolution",
    "mm",
    "addmm",
    "bmm",
    "baddbmm",
    "_embedding_bag",
    "index_put_",
    "_embedding_bag_forward_only",
    "scatter",
    "scatter_",
    "scatter_add",
    "grid_sampler_2d",
}
"""Operators whose real kernels refuse floats of two types, which their fake ones may let pass."""


class Watch(TorchDispatchMode):
    """Fails on an operator that would fail on a GPU, wait for it, or compute in float64 there."""

    def __init__(self):
        super().__init__()
        self.operators, self.convolved = set(), set()

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **keywords or {})
        given, made = (
            [each for each in tree_leaves(part) if isinstance(each, torch.Tensor)]
            for part in ((arguments, keywords), result)
        )
        if operator.namespace == "prim" or not any(each.is_cuda for each in given + made):
            return result
        self.operators.add(operator)
        strays = [each for each in given if each.dim()] + made  # A lone number may be anywhere.
        assert all(each.is_cuda for each in strays), f"{operator} mixes devices"
        assert all(each.dtype != torch.float64 for each in given + made), f"{operator} in float64"
        if operator.overloadpacket.__name__ in ONE_TYPE:
            floats = {each.dtype for each in given if each.is_floating_point()}
            assert len(floats) <= 1, f"{operator} mixes types"
        if operator is torch.ops.aten.convolution.default:
            self.convolved.add(result.dtype)
        return result


@contextmanager
def fake_gpu(model, *inputs, autocast=None):
    """Gives `inputs` and a `Watch`. With no shape environment, any read of a value fails."""
    mode = FakeTensorMode()

    def moved(tensor):
        with mode:
            fake = torch.empty_strided(
                tensor.shape, tensor.stride(), dtype=tensor.dtype, device=GPU
            )
        return fake.requires_grad_(tensor.requires_grad)

    for layer in model.modules():
        for tensors in (layer._parameters, layer._buffers):
            tensors.update(tree_map_only(torch.Tensor, moved, dict(tensors)))
    inputs = tree_map_only(torch.Tensor, moved, inputs)
    usual = torch.get_autocast_dtype("cuda")
    # `torch.autocast` would switch itself off, finding no GPU.
    torch.set_autocast_enabled("cuda", autocast is not None)
    torch.set_autocast_dtype("cuda", autocast or usual)
    try:
        with mode, Watch() as watch:
            yield inputs, watch
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.set_autocast_dtype("cuda", usual)
        torch.clear_autocast_cache()


@cache
def native_functions():
    text = (
        Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    ).read_text()
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return {each["func"].partition("(")[0]: each for each in yaml.load(text, loader)}


def lacks_mps_kernel(operator):
    """By torch's own table of operators."""
    if operator.namespace != "aten" or "cudnn" in operator.name():  # Picked on CUDA alone.
        return False
    entry = native_functions()[operator.name().removeprefix("aten::")]
    delegate = native_functions().get(entry.get("structured_delegate"), {})
    keys = " ".join([*entry.get("dispatch", ()), *delegate.get("dispatch", ())])
    return bool(keys) and "Composite" not in keys and "MPS" not in keys.replace(",", " ").split()


def proposals_for(config):
    return random_boxes(2, 20, extent=48) if config.proposals else None


@pytest.mark.parametrize("name", CONFIGS)
@torch.no_grad()
def test_predict_in_float16(name):
    model = halve(build(config := CONFIGS[name], 3))
    overflow, images = OverflowWatch(model), torch.zeros(2, 200, 300, 3, dtype=torch.uint8)
    with fake_gpu(model, images, proposals_for(config)) as ((images, proposals), watch):
        found = model(images, proposals=proposals)
        assert overflow.all_finite().device == GPU
    assert found["boxes"].dtype == found["scores"].dtype == torch.float32
    assert torch.ops.frcnn.nms_keep.default in watch.operators
    assert watch.convolved == {torch.float16}
    assert not list(filter(lacks_mps_kernel, watch.operators))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", CONFIGS)
def test_losses_under_autocast(name, dtype):
    objective = Objective(build(config := CONFIGS[name], 3).train())
    batch, sizes = torch.zeros(2, 3, 64, 96), torch.tensor([[96.0, 64]] * 2)
    inputs = batch, sizes, make_targets(random_boxes(2, 3, extent=48)), proposals_for(config)
    with fake_gpu(objective, *inputs, autocast=dtype) as (inputs, watch):
        losses = objective(*inputs)
    assert watch.convolved == {dtype}
    assert losses and all(each.dtype == torch.float32 and each.is_cuda for each in losses.values())
    assert not list(filter(lacks_mps_kernel, watch.operators))


@pytest.mark.parametrize(
    "fault",
    [
        lambda rows: rows + torch.ones(2, 2),
        lambda rows: rows.gather(1, torch.zeros(2, 1, dtype=torch.long)),
        lambda rows: rows @ rows.half(),
        lambda rows: rows.double(),
        lambda rows: rows.sum().item(),
        lambda rows: rows.nonzero(),
        lambda rows: rows.cpu(),
        lambda rows: rows * rows.new_tensor([1.0, 2.0]),
    ],
)
def test_the_check_catches_faults(fault):
    with fake_gpu(torch.nn.Identity(), torch.ones(2, 2)) as ((rows,), _):
        assert (rows @ rows).is_cuda
        with pytest.raises((AssertionError, RuntimeError)):
            fault(rows)
