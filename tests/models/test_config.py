import pytest
from msgspec.structs import replace

from frcnn_cli.models.config.preset_names import PRESETS


@pytest.mark.parametrize(
    ("preset", "backbone", "light"),
    [
        ("compact", "mobilenetv3_large_100", True),
        ("distilled", "tf_efficientnet_b0", True),
        ("compact", "convnext_large", False),
        ("compact", "resnet50", False),
        ("fpn", "mobilenetv3_large_100", False),
    ],
)
def test_lightness_follows_the_real_size(preset, backbone, light):
    config = PRESETS[preset]
    assert replace(config, backbone=replace(config.backbone, name=backbone)).is_light == light
