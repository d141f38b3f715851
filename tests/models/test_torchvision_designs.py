"""torchvision's Mask R-CNNs, RetinaNets and SSDs, on seeded weights."""

import copy
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image
from torchvision.models import detection, get_model_weights, mobilenet_v3_large
from torchvision.models.detection.mask_rcnn import MaskRCNNPredictor
from torchvision.models.detection.retinanet import RetinaNetClassificationHead
from torchvision.transforms.functional import to_tensor

from benchmarks import seeded
from frcnn_cli import CheckpointHints, Detector, FrcnnError
from frcnn_cli.exporting.agreement import compare
from frcnn_cli.inference.backends.torch_backend import TorchBackend
from frcnn_cli.models.config import SamplerConfig
from frcnn_cli.models.io.model_file import load_model
from frcnn_cli.models.io.torchvision_import import load_checkpoint
from frcnn_cli.models.io.zoo import PUBLISHED
from frcnn_cli.models.losses import mean_losses
from frcnn_cli.models.transfer import reconfigure
from frcnn_cli.ops.mask_targets import HAS_MASK, MASK_WINDOWS, MASKS
from tests.helpers import ASTRONAUT, CAT, make_targets, pixels_of, random_boxes
from tests.runtimes import assert_portable

MASKED = ["coco-mask-rcnn", "coco-mask-rcnn-v2"]
DENSE = ["coco-retinanet", "coco-retinanet-v2", "coco-ssd300", "coco-ssdlite"]
SIDES = {"min_size": 224, "max_size": 320}  # To save time; the benchmark uses all the pixels.
FEWER = {"rpn_post_nms_top_n_test": 40, "box_detections_per_img": 12}


@cache
def reference(name, classes=91):
    options = {} if "ssd" in name else SIDES | (FEWER if name in MASKED else {})
    return seeded.seeded_detector(name, [CAT, ASTRONAUT], classes, **options)


def imported(theirs, state=None, **hints):
    torch.save(state or theirs.state_dict(), "model.pth")
    if not isinstance(theirs, detection.ssd.SSD):
        hints |= {"short_side": 224, "long_side": 320}
    model, info = load_checkpoint(Path("model.pth"), CheckpointHints(**hints))
    if config := info.config.masks and info.config.with_rpn(post_nms_top_n=40):
        config = replace(config, output=replace(config.output, max_detections=12))
        return reconfigure(model, config, len(info.classes)).eval(), type(info)(
            config, info.classes
        )
    return model, info


@torch.no_grad()
def assert_same_detections(theirs, model, info, first_label=1, long_job=False):
    photo = Image.open(CAT)
    backend = TorchBackend(model, info, torch.device("cpu"), long_job)
    (wanted,) = theirs([to_tensor(photo)])
    outputs = seeded.as_outputs([wanted | {"labels": wanted["labels"] + 1 - first_label}])
    agreement = compare(outputs, backend.run(np.asarray(photo)[None]))
    assert agreement.total >= 10 and agreement.share >= 0.98
    if "masks" in wanted:
        ours, masks = backend.detect(photo).masks, wanted["masks"][:, 0].numpy() > 0.5
        union = (ours | masks).sum(axis=(1, 2))
        assert (union > 20).sum() >= 5
        assert ((ours & masks).sum(axis=(1, 2)) >= 0.99 * union).all()


@pytest.mark.parametrize("name", MASKED + DENSE)
def test_detections_match_torchvision(name):
    model, info = imported(reference(name))
    assert info.config.arch == PUBLISHED[name].arch and info.classes[16] == "cat"
    for long_job in (False, True):
        assert_same_detections(reference(name), model, info, long_job=long_job)


def losses_of_both(theirs, ours, size, masks=None):
    """With every batch norm on its running statistics."""
    photos = [Image.open(path).resize(size) for path in (CAT, ASTRONAUT)]
    boxes, labels = random_boxes(2, 3, extent=0.7 * min(size)), torch.randint(90, (2, 3))
    truth = [{"boxes": b, "labels": c + 1} for b, c in zip(boxes, labels, strict=True)]
    targets = make_targets(boxes, labels=labels)
    if masks is not None:
        truth = [each | {"masks": own} for each, own in zip(truth, masks, strict=True)]
        windows = torch.tensor([0.0, 0, *size]).expand(2, 3, 4)
        extras = {MASKS: masks * 255, MASK_WINDOWS: windows, HAS_MASK: targets.valid}
        targets = targets._replace(extras=extras)
    for layer in (*theirs.train().modules(), *ours.train().modules()):
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval()
    with torch.no_grad():
        batch, sizes, *_ = ours.preprocess(torch.tensor(np.stack(photos)), size)
        found = mean_losses(ours.losses(batch, sizes, targets))
        return theirs(list(map(to_tensor, photos)), truth), found


@pytest.mark.parametrize("name", DENSE)
def test_dense_losses_match_torchvision(name):
    ours, info = imported(theirs := copy.deepcopy(reference(name)))
    wanted, found = losses_of_both(theirs, ours, info.config.input.stretch_to or (256, 224))
    wanted = {"class": wanted["classification"], "box": wanted["bbox_regression"]}
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", MASKED)
def test_mask_losses_match_torchvision_given_the_same_samples(name):
    loaded, info = imported(theirs := copy.deepcopy(reference(name)))
    theirs.transform.min_size, theirs.rpn._post_nms_top_n = (128,), {"training": 9}
    for stage in (theirs.rpn, theirs.roi_heads):
        stage.fg_bg_sampler.batch_size_per_image, stage.fg_bg_sampler.positive_fraction = 20_000, 1
    config = info.config.with_rpn(train_post_nms_top_n=9, sampler=SamplerConfig(20_000, 1))
    config = replace(config, head=replace(config.head, sampler=SamplerConfig(12, 1)))
    masks = torch.rand(2, 3, 16, 20).round().byte()
    masks = masks.repeat_interleave(8, dim=2).repeat_interleave(8, dim=3)
    wanted, found = losses_of_both(theirs, reconfigure(loaded, config, 90), (160, 128), masks)
    names = ("objectness", "rpn_box_reg", "classifier", "box_reg", "mask")
    wanted = [wanted[f"loss_{each}"] for each in names]
    torch.testing.assert_close(list(found.values()), wanted, rtol=1e-3, atol=1e-6)


def test_the_named_files_and_figures_are_torchvisions():
    for name, each in PUBLISHED.items():
        weights = get_model_weights(seeded.BUILDERS[name]).DEFAULT
        assert weights.url.endswith(f"/models/{each.file_name}")
        assert each.megabytes == round(weights.meta["_file_size"])
        assert each.coco_ap == weights.meta["_metrics"]["COCO-val2017"]["box_map"]


def test_a_mask_rcnn_with_old_keys_own_classes_and_another_hidden_width():
    theirs = seeded.build("coco-mask-rcnn", 3, **SIDES, **FEWER)
    theirs.roi_heads.mask_predictor = MaskRCNNPredictor(256, 96, 3)
    seeded.seed_weights(theirs, [CAT]).roi_heads.box_predictor.cls_score.bias.data.zero_()
    state = {
        re.sub(r"mask_head\.(\d)\.0", lambda key: f"mask_head.mask_fcn{int(key[1]) + 1}", key): each
        for key, each in theirs.state_dict().items()
    }
    assert_same_detections(theirs, *imported(theirs, state))


def test_a_retinanet_keeps_label_0_unless_the_names_say_that_it_is_unused():
    theirs = seeded.build("coco-retinanet-v2", 3, **SIDES, score_thresh=0.05)
    theirs.head.classification_head = RetinaNetClassificationHead(256, 9, 3)  # With no norms.
    seeded.seed_weights(theirs, [CAT]).head.classification_head.cls_logits.bias.data += 1
    state = {
        re.sub(
            r"(classification_head\.conv)\.(\d)\.0", lambda key: f"{key[1]}.{2 * int(key[2])}", key
        ): each
        for key, each in theirs.state_dict().items()
    }
    model, info = imported(theirs, state)
    assert info.classes == ("0", "1", "2")
    assert_same_detections(theirs, model, info, first_label=0)
    for names in (("a", "b"), ("__background__", "a", "b")):
        cut, info = imported(theirs, class_names=names)
        rows = [each.head.classes[-1].logits.weight.unflatten(0, (9, -1)) for each in (model, cut)]
        assert info.classes == ("a", "b") and torch.equal(rows[0][:, 1:], rows[1])


def test_an_ssdlite_that_was_built_on_imagenet_weights(monkeypatch):
    def whole(**options):
        return mobilenet_v3_large(**options | {"reduced_tail": False})

    monkeypatch.setattr(detection.ssdlite, "mobilenet_v3_large", whole)
    theirs = seeded.seeded_detector("coco-ssdlite", [CAT, ASTRONAUT], 4)
    assert_same_detections(theirs, *imported(theirs))
    with pytest.raises(FrcnnError, match="--anchor-sizes does not apply to SSD"):
        imported(theirs, anchor_sizes=(32,))


def test_an_ssdlite_exports_and_is_fine_tuned(frcnn, shapes):
    torch.save((theirs := reference("coco-ssdlite", 3)).state_dict(), "mine.pth")
    assert frcnn("export", "--model", "mine.pth", "--out", "m.onnx").code == 0
    with torch.no_grad():
        wanted = seeded.as_outputs(theirs([to_tensor(photo := Image.open(CAT))]))
    found = Detector("m.onnx", device="cpu").backend.run(np.asarray(photo)[None])
    assert compare(wanted, found).share >= 0.98
    assert_portable("m.onnx", pixels_of(ASTRONAUT, (500, 644))[None])

    options = ("--init", "mine.pth", "--class-names", "red,green", "--size", 96, "--lr", 1e-9)
    outcome = frcnn("train", "--dataset", shapes, *options, "--epochs", 1, "--out", "run")
    assert outcome.code == 0, outcome.err
    tuned, info = load_model(Path("run/last.safetensors"))
    rows = theirs.head.classification_head.module_list[0][1].weight.unflatten(0, (6, 3))
    ours = tuned.head.classes[0][-1].logits.weight.unflatten(0, (6, 3))
    assert info.classes == ("blue", "red")
    torch.testing.assert_close(ours[:, [0, 2]], rows[:, :2])
