import pytest
import torch
from msgspec.structs import replace

from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.transfer import transfer
from tests.helpers import tiny


@pytest.mark.parametrize("preset", ["compact-rcnn", "compact-sppnet"])
def test_a_softmax_starts_afresh_where_the_source_had_svms(preset):
    config = tiny(preset)
    source = build(config, 2)
    with torch.no_grad():
        source.roi_heads.box_head.logits.bias[0] = -30
        source.roi_heads.box_head.logits.weight[1:] = 5
    tuned = replace(config, head=replace(config.head, scoring="softmax", regression="none"))
    model = transfer(source, ("a", "b"), ModelInfo(tuned, ("a", "b")))
    assert (
        not model.roi_heads.box_head.logits.bias.any()
        and model.roi_heads.box_head.logits.weight.abs().max() < 0.1
    )
    torch.testing.assert_close(
        model.roi_heads.box_head.hidden.state_dict(), source.roi_heads.box_head.hidden.state_dict()
    )
