import pytest
import timm
import torch

from frcnn_cli import Detector
from frcnn_cli.errors import UsageError
from frcnn_cli.models.backbones.base import PretrainedPart
from frcnn_cli.models.config import BackboneConfig
from frcnn_cli.models.layers.folding import fold_batch_norms
from frcnn_cli.models.trunk import build_backbone
from tests.helpers import TINY_TRAINING, pixels_of
from tests.runtimes import assert_portable


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "repvit_m0_9", "densenet121"])
def test_folding_batch_norm_changes_no_output(name):
    network, images = timm.create_model(name, features_only=True), torch.randn(4, 3, 64, 64)
    with torch.no_grad():
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight.uniform_(0.5, 1)
                layer.momentum = 1
        network.train()(images)
        before, keys = network.eval()(images), len(network.state_dict())
        fold_batch_norms(network, images)
        assert len(network.state_dict()) < keys
        torch.testing.assert_close(network(images), before, atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["test_convnext", "regnetx_002", "mobilenetv2_050"])
def test_other_families_serve_as_backbones(name):
    backbone = build_backbone(BackboneConfig(name), pretrained=False)
    assert [level.shape[3] for level in backbone(torch.zeros(1, 3, 64, 96))] == [24, 12, 6, 3]
    assert {weight.requires_grad for weight in backbone.parameters()} == {False, True}


@pytest.mark.parametrize(
    "name", ["no_such_net", "mixer_s32_224", "swin_tiny_patch4_window7_224", "hf-hub:timm/resnet18"]
)
def test_unusable_backbones_are_named(name):
    with pytest.raises(UsageError, match=name):
        build_backbone(BackboneConfig(name), pretrained=False)


@pytest.mark.parametrize("name", ["test_vit", "vit_small_patch14_reg4_dinov2"])
def test_a_plain_transformer_gives_a_map_at_every_stride(name):
    backbone = build_backbone(BackboneConfig(name), pretrained=False)
    maps = backbone(torch.randn(1, 3, 64, 99))
    assert [level.shape[1:] for level in maps] == [
        (channels, 64 // stride, 96 // stride)
        for channels, stride in zip(backbone.channels, (4, 8, 16, 32), strict=True)
    ]
    sum(level.square().sum() for level in maps).backward()
    assert all(weight.grad is not None for weight in backbone.parameters())
    assert not isinstance(backbone, PretrainedPart) and isinstance(backbone.body, PretrainedPart)


def test_a_detector_on_a_transformer_trains_and_exports(frcnn, shapes):
    options = (*TINY_TRAINING, "--backbone", "test_vit", "--epochs", 8, "--out", "run")
    assert (trained := frcnn("train", "--dataset", shapes, *options)).code == 0, trained.err
    assert frcnn("eval", "--model", "run", "--json").records[0]["map"] > 0.3
    assert (done := frcnn("export", "--onnx", "--model", "run", "--out", "m.onnx")).code == 0, (
        done.err
    )
    assert_portable("m.onnx", pixels_of(shapes / "0.png", (400, 300))[None])
    ours, theirs = (
        Detector(model, score=0, device="cpu", engine=engine)(shapes / "0.png")
        for model, engine in (("run", "torch"), ("m.onnx", "onnx"))
    )
    assert ours.boxes[0] == pytest.approx(theirs.boxes[0], abs=0.1)
