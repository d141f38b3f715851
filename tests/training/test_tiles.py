import numpy as np
import pytest
from PIL import Image

import frcnn_cli
from frcnn_cli.data import block_store
from frcnn_cli.data.augment import Augmentation
from frcnn_cli.data.sources import open_source
from frcnn_cli.models.io.info import Tiling, read_weights_info
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.framing import Tiles
from frcnn_cli.training.recipe import Recipe
from tests.helpers import CAT, save_voc, tiny, voc_object
from tests.training.test_masks import make_wedges, mask_overlaps


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return make_wedges(tmp_path_factory.mktemp("large"), 8, size=(601, 400))


@pytest.mark.parametrize("scale", [1.3, 1, 0.4, 0.1])
def test_blocks_give_the_pixels_that_the_whole_image_gives(tmp_path, scale):
    image, rng = Image.open(CAT).resize((1301, 903)), np.random.default_rng(0)
    image.save("large.png")
    raster = block_store.BlockRaster(tmp_path / "store", image.size, tmp_path / "large.png", scale)
    assert min(1, scale) <= raster.extent[0] / image.width <= max(2 * scale, 0.26)
    for shares in [
        np.array([0, 0, 1, 1]),
        *rng.uniform(0, 0.4, (5, 4)) + np.array([0, 0, 0.6, 0.6]),
    ]:
        part = shares * np.tile(image.size, 2)
        size = tuple(((part[2:] - part[:2]) * scale).astype(int).tolist())
        wanted = image.resize(size, Image.Resampling.BILINEAR, tuple(part))
        found = raster.resized(size, shares * np.tile(raster.extent, 2))
        assert np.abs(np.subtract(found, wanted, dtype=float)).mean() < 1


@pytest.mark.parametrize("change", [{}, {"rotation": 45, "mosaic": 0.5}])
def test_tiles_show_objects_at_their_own_size_and_decode_each_image_once(
    large, tmp_path, monkeypatch, change
):
    dataset, model = open_source(str(large)).load("all"), tiny("compact-mask-rcnn")
    decoded, load = [], block_store.load_picture
    monkeypatch.setattr(block_store, "load_picture", lambda at: decoded.append(at) or load(at))
    tiles = Tiles(dataset, model.input, Tiling((144, 96)), tmp_path)
    batches = Batches(dataset, model, Recipe(augmentation=Augmentation(**change)), framing=tiles)
    made = [batches[step] for step in range(batches.per_epoch)]
    assert len(made) == 34 and len(decoded) == 8
    overlaps = np.array([each for batch in made for each in mask_overlaps(batch)])
    assert len(overlaps) > 80 and np.percentile(overlaps[:, 0], 2) > 0.8
    widths = np.concatenate(
        [(b.targets.boxes[..., 2] - b.targets.boxes[..., 0])[b.targets.valid] for b in made]
    )
    assert np.percentile(widths, 85) > 35 and np.percentile(widths, 15) < 25  # Of 45, and halved.


def test_a_model_that_learnt_from_tiles_validates_and_goes_on_with_them(planned, trained, tmp_path):
    folder = tmp_path / "set"
    for number in range(8):
        image = Image.fromarray(
            np.random.default_rng(number).integers(100, 156, (192, 288, 3), np.uint8)
        )
        x, y = 25 * number + 10, 18 * number + 5
        image.paste(colour := ("red", "blue")[number % 2], (x, y, x + 36, y + 36))
        save_voc(folder / f"{number}.xml", voc_object(colour, (x + 1, y + 1, x + 36, y + 36)))
        image.save(folder / f"{number}.png")
    result = frcnn_cli.train(folder, init=trained, tile=True, epochs=1, device="cpu")
    assert read_weights_info(result.path / "best.safetensors").tile.sides == (144, 96)
    assert not (result.path / ".blocks").exists()
    scored = frcnn_cli.evaluate(model=result, device="cpu", precision="float32")
    assert scored.map == pytest.approx(result.validation_map, abs=0.01) and scored.map > 0
    assert planned(folder, init=result).tile and not planned(folder, init=result, tile=False).tile
