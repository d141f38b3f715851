import numpy as np
import pytest
import torch
from pycocotools import mask as coco
from torchvision.models.detection.roi_heads import paste_masks_in_image

from frcnn_cli.detections import Detections
from frcnn_cli.errors import UsageError
from frcnn_cli.masks import MaskPatch, decode, encode, paste


@pytest.mark.filterwarnings("ignore:__array__")
def test_run_lengths_are_those_of_pycocotools():
    rng = np.random.default_rng(0)
    for _ in range(500):
        size = rng.integers(1, rng.choice([5, 200]), 2).tolist()
        x, y = (int(rng.integers(side)) * int(rng.integers(2)) for side in size)
        shape = [
            rng.integers(0, side - start + 1) for side, start in zip(size, (x, y), strict=True)
        ]
        patch = MaskPatch(x, y, rng.random(shape[::-1]) < rng.choice([0.01, 0.5, 0.99, 1]))
        whole = patch.whole(size)
        text = encode(patch, size)
        assert text == coco.encode(np.asfortranarray(whole, np.uint8))["counts"].decode()
        assert np.array_equal(decode(text, size).whole(size), whole)


def boxes_and_blobs(count=40):
    rng = np.random.default_rng(0)
    boxes = np.sort(rng.random((count, 2, 2)) * 1.2 - 0.1, axis=1).clip(0, 1) * (90, 70)
    coarse = torch.tensor(rng.random((count, 1, 5, 5)), dtype=torch.float32)
    blobs = torch.nn.functional.interpolate(coarse, 28, mode="bilinear")
    return boxes.reshape(-1, 4).astype(np.float32), blobs


def test_a_snapped_paste_is_torchvision_s():
    boxes, blobs = boxes_and_blobs()
    wanted = paste_masks_in_image(blobs, torch.tensor(boxes), (70, 90))[:, 0].numpy() > 0.5
    pairs = zip(blobs[:, 0].numpy(), boxes, strict=True)
    ours = np.stack([paste(blob, box, (90, 70), True).whole((90, 70)) for blob, box in pairs])
    assert wanted.sum() > 5000 and (ours != wanted).sum() <= 2


def test_a_full_mask_fills_its_box_exactly():
    whole = paste(np.ones((28, 28)), np.array([10, 20, 40, 30]), (50, 40)).whole((50, 40))
    assert whole[20:30, 10:40].all() and whole.sum() == 300


def test_masks_follow_indexing_and_come_back_from_json():
    boxes, blobs = boxes_and_blobs(5)
    plain = Detections(boxes, np.ones(5), np.zeros(5, int), ("a",), 90, 70)
    found = Detections(**vars(plain) | {"extras": {"masks": blobs[:, 0].numpy()}})
    assert found.masks.shape == (5, 70, 90) and found.masks.any()
    assert np.array_equal(found[[3, 1]].masks, found.masks[[3, 1]])
    assert np.array_equal(Detections.from_dict(found.to_dict(), ("a",)).masks, found.masks)
    assert found[:0].masks.shape == (0, 70, 90)
    assert "mask" not in plain.to_dict()["detections"][0]
    with pytest.raises(UsageError, match="masks=True"):
        _ = plain.masks
