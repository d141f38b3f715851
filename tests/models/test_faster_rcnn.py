import pytest
import timm
import torch

from frcnn_cli.errors import UsageError
from frcnn_cli.models.backbones.base import Backbone
from frcnn_cli.models.config import BackboneConfig
from frcnn_cli.models.detectors.faster_rcnn import FasterRCNN
from frcnn_cli.models.layers.folding import fold_batch_norms
from tests.helpers import TINY, make_targets

SIZES = torch.tensor([[96.0, 64]] * 2)


def test_images_without_objects_teach_background_only():
    nothing = make_targets(torch.zeros(2, 8, 4), torch.zeros(2, 8, dtype=torch.bool))
    losses = FasterRCNN(TINY, 2).train().losses(torch.randn(2, 3, 64, 96), SIZES, nothing)
    assert losses["box"] == losses["rpn_box"] == 0
    assert losses["class"] > 0 and losses["rpn_class"] > 0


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
    backbone = Backbone(BackboneConfig(name), pretrained=False)
    assert [level.shape[3] for level in backbone(torch.zeros(1, 3, 64, 96))] == [24, 12, 6, 3]
    assert {weight.requires_grad for weight in backbone.parameters()} == {False, True}


@pytest.mark.parametrize("name", ["no_such_net", "test_vit", "hf-hub:timm/resnet18"])
def test_unusable_backbones_are_named(name):
    with pytest.raises(UsageError, match=name):
        Backbone(BackboneConfig(name), pretrained=False)
