import numpy as np
import pytest
from PIL import Image

from frcnn_cli.data.media.images import load_picture
from tests.helpers import ASTRONAUT, pixels_of

CLEAN = pixels_of(ASTRONAUT, (200, 200))[..., 1].astype(float)


def shown(values):
    Image.fromarray(values).save("a.tif")
    return np.asarray(load_picture("a.tif").image, dtype=float)[..., 0]


def deep(low, high, dtype):
    return (low + CLEAN / 255 * (high - low)).astype(dtype)


RANGES = [
    (29_300, 30_200, np.uint16, 65_535),
    (18, 34, np.float32, 5000),
    (0, 4095, np.uint16, 65_535),
    (0, 8191, np.uint16, 65_535),
    (0, 1, np.float32, 1.02),
    (-20, 15, np.float32, np.inf),
    (1e-6, 2e-6, np.float32, np.nan),
    (-500, 200_000, np.int32, 2**31 - 1),
]


@pytest.mark.parametrize(("low", "high", "dtype", "stuck"), RANGES)
def test_any_range_gives_the_clean_picture_whatever_is_stuck(low, high, dtype, stuck):
    values = deep(low, high, dtype)
    before = shown(values)
    assert np.corrcoef(before.ravel(), CLEAN.ravel())[0, 1] > 0.999
    assert np.abs(before - CLEAN).mean() < 4
    for place in (np.s_[7, 9], np.s_[:, 50]):
        values[place] = stuck
        assert np.quantile(np.abs(shown(values) - before), 0.99) <= 2


@pytest.mark.parametrize(
    ("dtype", "fill"), [(np.uint16, 0), (np.float32, -9999), (np.float32, np.nan)]
)
def test_no_data_does_not_set_the_range(dtype, fill):
    values = deep(29_300, 30_200, dtype)
    values[:, :60] = fill
    assert np.abs(shown(values) - CLEAN)[:, 60:].mean() < 4


@pytest.mark.parametrize("noise", [0, 0.4, 5])
@pytest.mark.parametrize("level", [30_200, 28_400])
def test_a_small_object_stands_out_from_a_flat_background(noise, level):
    values = np.random.default_rng(0).normal(29_300, noise, (400, 600)).round().astype(np.uint16)
    values[100:103, 200:203], values[5, 5] = level, 65_535
    picture = shown(values)
    assert abs(picture[101, 201] - np.median(picture)) > 200 and picture[200:].std() < 12


def test_a_small_glare_does_not_darken_the_scene():
    values = deep(0, 4095, np.uint16)
    values[:3, :3] = np.arange(9).reshape(3, 3) + 60_000
    assert np.abs(shown(values) - CLEAN).mean() < 4


def test_frames_on_either_side_of_a_bit_depth_look_alike():
    frames = [shown(deep(0, high, np.uint16)) for high in range(980, 1200, 20)]
    assert np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2)).max() < 8


def test_a_dark_photo_held_as_fractions_stays_as_it_is():
    dark = (CLEAN // 5).astype(np.uint8)
    assert (shown((dark / 255).astype(np.float32)) == dark).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (9, 9)])
@pytest.mark.parametrize(("value", "grey"), [(0.5, 128), (np.nan, 0), (-3, 0), (1e30, 0)])
def test_a_picture_of_one_value(shape, value, grey):
    assert (shown(np.full(shape, value, np.float32)) == grey).all()
