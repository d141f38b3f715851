import json

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image, ImageDraw

import frcnn_cli
from frcnn_cli.data.augment import Augmentation
from frcnn_cli.data.sources import open_source
from frcnn_cli.geometry import box_iou
from frcnn_cli.masks import MaskPatch, encode, paste
from frcnn_cli.models.io.info import read_weights_info
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.ops.mask_targets import HAS_MASK, MASK_WINDOWS, MASKS
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.recipe import Recipe
from tests.helpers import TINY_TRAINING, save_json, tiny

SIZE = 128, 96


def make_wedges(folder, count, masked=lambda _: True, size=SIZE):
    """A lopsided red or blue triangle in each image, in COCO's format."""
    rng, images, annotations = np.random.default_rng(0), [], []
    folder.mkdir(exist_ok=True)
    for number in range(count):
        corners = np.array([(0, 0), (44, 8), (12, 40)]) + rng.integers(2, np.subtract(size, 50))
        ImageDraw.Draw(mask := Image.new("1", size)).polygon(corners.flatten().tolist(), 1)
        image = Image.fromarray(rng.integers(100, 156, (*size[::-1], 3), dtype=np.uint8))
        image.paste(("red", "blue")[number % 2], mask=mask)
        image.save(folder / f"{number}.png")
        x1, y1, x2, y2 = mask.getbbox()
        runs = {"size": size[::-1], "counts": encode(MaskPatch(0, 0, np.asarray(mask)), size)}
        images.append({"id": number, "file_name": f"{number}.png"})
        annotations.append(
            {"id": number, "image_id": number, "category_id": number % 2}
            | {"bbox": [x1, y1, x2 - x1, y2 - y1], "segmentation": runs if masked(number) else []}
        )
    categories = [{"id": 0, "name": "red"}, {"id": 1, "name": "blue"}]
    labels = {"images": images, "annotations": annotations, "categories": categories}
    save_json(folder / "labels.json", labels)
    return folder


@pytest.fixture(scope="module")
def wedges(tmp_path_factory):
    return make_wedges(tmp_path_factory.mktemp("wedges"), 24, lambda number: number % 3)


def pasted_masks(batch, row):
    size, extras = tuple(batch.pixels.shape[2:0:-1]), batch.targets.extras
    for slot in extras[HAS_MASK][row].nonzero().flatten().tolist():
        cells, window = extras[MASKS][row, slot].numpy(), extras[MASK_WINDOWS][row, slot].numpy()
        assert not cells[[0, -1]].any() and not cells[:, [0, -1]].any()
        yield slot, paste(cells / 255, window, size).whole(size)


def mask_overlaps(batch):
    """Each mask's IoU with its wedge's pixels, and that of its bounds with its box."""
    assert torch.equal(batch.targets.extras[HAS_MASK], batch.targets.valid)
    for row, (red, _, blue) in enumerate(batch.pixels.int().permute(0, 3, 1, 2).numpy()):
        for slot, mask in pasted_masks(batch, row):
            box = batch.targets.boxes[row, slot].numpy()
            x1, y1, x2, y2 = box.round().astype(int)
            lead = (blue - red if batch.targets.labels[row, slot] else red - blue) > 125
            shown = np.zeros_like(mask)
            shown[y1:y2, x1:x2] = lead[y1:y2, x1:x2]
            if shown.sum() > 100:
                bounds = np.array(Image.fromarray(mask).getbbox())
                yield (mask & shown).sum() / (mask | shown).sum(), box_iou(box, bounds)


@pytest.mark.parametrize("change", [{}, {"mosaic": 1}, {"rotation": 180}])
def test_masks_follow_their_objects_through_augmentation(tmp_path, change):
    dataset = open_source(str(make_wedges(tmp_path / "set", 16))).load("all")
    augmentation = Augmentation(zoom=(0.9, 2), vertical_flip=0.5, **change)
    batches = Batches(dataset, tiny("compact-mask-rcnn"), Recipe(augmentation=augmentation))
    overlaps, tightness = np.array(
        [each for at in range(12) for each in mask_overlaps(batches[at])]
    ).T
    assert len(overlaps) > 25 and min(overlaps) > 0.85 and np.median(tightness) > 0.9


def test_a_set_with_some_masks_learns_them_and_resumes(frcnn, wedges, tmp_path):
    outcome = frcnn("train", "--dataset", wedges, "--out", "run", "--epochs", 20, *TINY_TRAINING)
    assert "more have only a box" in outcome.err and "mask AP" in outcome.out, outcome.err
    result = json.loads((tmp_path / "run/result.json").read_text())
    info = read_weights_info(tmp_path / "run/best.safetensors")
    assert info.config.arch == "mask-rcnn"
    assert info.training.validation_mask_map == result["validation_mask_map"] > 0.1
    scored = frcnn_cli.evaluate(model="run", metric="coco-mask-ap", device="cpu")
    assert scored.map == pytest.approx(result["validation_mask_map"], abs=0.02)
    (tmp_path / "run/result.json").unlink()
    resumed = frcnn_cli.train(resume="run", device="cpu")
    assert resumed.validation_mask_map == result["validation_mask_map"]


@pytest.mark.parametrize(
    ("options", "arch"),
    [
        ({}, "mask-rcnn"),
        ({"preset": "compact"}, "mask-rcnn"),
        ({"arch": "faster-rcnn"}, "faster-rcnn"),
        ({"preset": "compact-faster-rcnn"}, "faster-rcnn"),
        ({"arch": "cascade-rcnn"}, "cascade-rcnn"),
    ],
)
def test_masks_train_unless_another_method_is_asked_for(planned, wedges, capsys, options, arch):
    assert planned(dataset=wedges, **options).model.arch == arch
    assert ("masks go unused" in capsys.readouterr().err) == (arch != "mask-rcnn")


def test_a_set_with_no_masks_drops_the_bundled_head_or_is_refused(frcnn, planned, shapes):
    assert read_weights_info(locate(None).file).config.masks
    assert planned(dataset=shapes).model.arch == "faster-rcnn"
    outcome = frcnn("train", "--dataset", shapes, "--arch", "mask-rcnn")
    assert outcome.code == 2 and "only boxes" in outcome.err


@pytest.mark.parametrize(
    ("freeze", "kept", "changed"),
    [
        ("boxes", "", "roi_heads.mask_head"),
        ("trunk", "trunk.", "proposer."),
        ("backbone", "trunk.backbone.", "trunk.neck."),
    ],
)
def test_frozen_layers_stay_bit_for_bit(trained, wedges, freeze, kept, changed):
    result = frcnn_cli.train(wedges, init=trained, freeze=freeze, epochs=1, device="cpu")
    files = [run / "best.safetensors" for run in (trained, result.path)]
    before, after = map(safetensors.torch.load_file, files)
    assert all(torch.equal(after[name], before[name]) for name in before if name.startswith(kept))
    learnt = [name for name in after if name not in before or (after[name] != before[name]).any()]
    assert any(name.startswith(changed) for name in learnt)
    if freeze == "boxes":
        old, new = map(read_weights_info, files)
        assert (new.config.without_masks(), new.classes) == (old.config, old.classes)
        assert new.training.images < 16
        assert "rpn" not in (result.path / "metrics.jsonl").read_text()
