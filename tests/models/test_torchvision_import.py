import argparse
import copy
import dataclasses
import hashlib
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.transforms.functional import to_tensor

from benchmarks.seeded import as_outputs, seeded_detector
from frcnn_cli import CheckpointHints, Detector, FrcnnError
from frcnn_cli.data.class_names import COCO_SLOTS
from frcnn_cli.exporting.agreement import Agreement, compare
from frcnn_cli.models.config import SamplerConfig
from frcnn_cli.models.config.presets import TORCHVISION_RESNET
from frcnn_cli.models.io import zoo
from frcnn_cli.models.io.checkpoint_options import checkpoint_hints, split_training_options
from frcnn_cli.models.io.model_file import load_model
from frcnn_cli.models.io.torchvision_import import load_checkpoint
from frcnn_cli.models.losses import mean_losses
from frcnn_cli.models.transfer import reconfigure
from tests.helpers import ASTRONAUT, CAT, make_targets, pixels_of, random_boxes
from tests.runtimes import assert_portable

SMALL = "coco-mobilenet-320"
# The ResNets run at a quarter of their usual pixels, to save time; the benchmark uses all.
SIDES = {
    "coco-resnet50": (400, 600),
    "coco-resnet50-v2": (400, 600),
    "coco-mobilenet": (800, 1333),
    SMALL: (320, 640),
}


@cache
def reference(name, classes=91):
    short, long = SIDES[name]
    return seeded_detector(name, [CAT, ASTRONAUT], classes, min_size=short, max_size=long)


def saved(name, classes=91):
    torch.save(reference(name, classes).state_dict(), "model.pth")
    return Path("model.pth"), CheckpointHints(None, *SIDES[name])


def agreement_on(photos, model, detector):
    with torch.no_grad():
        return Agreement.sum(
            [
                compare(
                    as_outputs(model([to_tensor(photo)])),
                    detector.backend.run(np.asarray(photo)[None]),
                )
                for photo in photos
            ]
        )


@pytest.mark.parametrize("name", SIDES)
def test_detections_match_torchvision(name):
    path, hints = saved(name)
    detector = Detector(path, hints=hints, device="cpu")
    agreement = agreement_on([Image.open(CAT)], reference(name), detector)
    assert agreement.total >= 10 and agreement.share >= 0.98


@pytest.mark.parametrize("name", SIDES)
def test_losses_match_torchvision_given_the_same_samples(name):
    """Both sides get room for every anchor and region, so neither has anything to draw."""
    everything = 20_000
    theirs = copy.deepcopy(reference(name)).train()
    theirs.backbone.body.eval()
    theirs.transform.min_size, theirs.rpn._post_nms_top_n = (128,), {"training": 24}
    for stage in (theirs.rpn, theirs.roi_heads):
        stage.fg_bg_sampler.batch_size_per_image = everything
        stage.fg_bg_sampler.positive_fraction = 1.0
    loaded, info = load_checkpoint(*saved(name))
    config = info.config.with_rpn(train_post_nms_top_n=24, sampler=SamplerConfig(everything, 1))
    config = replace(config, head=replace(config.head, sampler=SamplerConfig(27, 1)))
    ours = reconfigure(loaded, config, len(info.classes)).train()

    photos = [Image.open(path).resize((160, 128)) for path in (CAT, ASTRONAUT)]
    boxes, labels = random_boxes(2, 3, extent=96), torch.randint(90, (2, 3))
    with torch.no_grad():
        wanted = theirs(
            list(map(to_tensor, photos)),
            [{"boxes": b, "labels": c + 1} for b, c in zip(boxes, labels, strict=True)],
        )
        batch, sizes, *_ = ours.preprocess(torch.tensor(np.stack(photos)), (160, 128))
        found = mean_losses(ours.losses(batch, sizes, make_targets(boxes, labels=labels)))
    names = ("loss_objectness", "loss_rpn_box_reg", "loss_classifier", "loss_box_reg")
    torch.testing.assert_close(
        list(found.values()), [wanted[n] for n in names], rtol=1e-3, atol=1e-6
    )


def test_sizes_round_as_torchvision_does():
    transform = GeneralizedRCNNTransform(800, 1333, [0], [1]).eval()
    for width, height in [
        (500, 335),
        *np.random.default_rng(0).integers(100, 700, (60, 2)).tolist(),
    ]:
        resized, _ = transform.resize(torch.zeros(1, height, width))
        assert TORCHVISION_RESNET.input.resized(width, height) == resized.shape[:0:-1]


def test_coco_names_stand_at_their_ids():
    theirs = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"][1:]
    assert [re.sub(r"unused \d+", "N/A", name) for name in COCO_SLOTS] == theirs


def test_old_keys_inside_a_training_checkpoint_with_own_classes(frcnn, tmp_path):
    model = reference(SMALL, 3)
    old = {
        "module." + re.sub(r"(_blocks\.\d)\.0|(head\.conv)\.0\.0", r"\1\2", key): value
        for key, value in model.state_dict().items()
        if "num_batches" not in key
    }
    extras = {"args": argparse.Namespace(out=Path("runs")), "best": np.float64(0.5), "epoch": 3}
    torch.save({"model": old, **extras}, "mine.pth")
    (tmp_path / "names.txt").write_text("\ufeff__background__\r\nbee\r\nwasp\r\n\r\n", "utf-8")
    options = ("--model", "mine.pth", "--size", 320, "--score", 0.05, "--json", "--device", "cpu")
    (record,) = frcnn("detect", CAT, *options, "--class-names", "names.txt").records
    with torch.no_grad():
        (wanted,) = model([to_tensor(Image.open(CAT))])
    best = record["detections"][0]
    assert best["label"] == ("bee", "wasp")[wanted["labels"][0] - 1]
    assert best["box"] == pytest.approx(wanted["boxes"][0].tolist(), abs=0.1)
    assert frcnn("detect", CAT, *options, "--class-names", "a,b,c").code == 2


def test_other_anchors_mean_and_deviation_can_be_given(frcnn):
    model = copy.deepcopy(reference(SMALL))
    sizes, ratios = (200, 24, 48, 96, 150), (1.0, 0.3, 3.0)
    model.rpn.anchor_generator = AnchorGenerator((sizes,) * 3, (ratios,) * 3)
    model.transform.image_mean, model.transform.image_std = [0.4, 0.5, 0.45], [0.25] * 3
    model.roi_heads.nms_thresh, model.rpn.nms_thresh = 0.3, 0.6
    path, plain = saved(SMALL)
    hints = dataclasses.replace(
        plain, anchor_sizes=sizes, anchor_ratios=ratios, mean=[0.4, 0.5, 0.45], std=0.25,
        nms_iou=0.3, rpn_nms_iou=0.6,
    )  # fmt: skip
    agreement = agreement_on([Image.open(CAT)], model, Detector(path, hints=hints, device="cpu"))
    assert agreement.total >= 10 and agreement.share >= 0.98

    told = frcnn("detect", CAT, "--model", path, "--size", 320, "--std", 0.25, "--device", "cpu")
    assumed = " ".join(told.err.split())
    assert "--anchor-sizes 32,64,128,256,512 --anchor-ratios 0.5,1,2 --mean 0.485," in assumed
    assert told.code == 0 and "--std" not in assumed


def test_another_count_of_anchors_asks_for_them(frcnn):
    state = dict(reference(SMALL).state_dict())
    for key in state:
        if key.startswith(("rpn.head.cls_logits", "rpn.head.bbox_pred")):
            state[key] = state[key][: len(state[key]) * 4 // 15]
    torch.save(state, "four.pth")
    refused = frcnn("bench", "--model", "four.pth", "--device", "cpu")
    assert refused.code == 2
    assert all(word in refused.err for word in ("4 anchors", "--anchor-sizes", "--anchor-ratios"))
    hints = CheckpointHints(anchor_sizes=(16, 32, 48, 64, 96, 128), anchor_ratios=(1, 2))
    _, info = load_checkpoint(Path("four.pth"), hints)
    assert info.config.anchors.sizes == ((16, 32), (48, 64), (96, 128))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": "123.7,116.3,103.5"}, "divide its mean"),
        ({"std": (0.2, 0.2)}, "one number or three"),
        ({"std": 0}, "--std takes"),
        ({"anchor_sizes": "32,nan"}, "--anchor-sizes takes"),
        ({"size": 600.5}, "--size takes"),
        ({"nms_iou": 2}, "--nms-iou takes"),
        ({"sise": 600}, "no option 'sise'"),
    ],
)
def test_wrong_checkpoint_options_are_named(options, message):
    with pytest.raises(FrcnnError, match=message):
        checkpoint_hints(**options)


def test_anchors_describe_a_foreign_start_and_otherwise_the_new_model():
    options = {"size": "600x400", "anchor_ratios": "1,2"}
    both = CheckpointHints(None, 400, 600, anchor_ratios=(1, 2))
    assert split_training_options("a.pth", **options) == (both, CheckpointHints(None, 400, 600))
    assert split_training_options(None, **options) == (None, both)
    with pytest.raises(FrcnnError, match="--mean describes a torchvision or Darknet file"):
        split_training_options(None, mean=0.5)


def test_a_name_downloads_once_and_is_checked(server, monkeypatch, frcnn):
    content = saved(SMALL)[0].read_bytes()
    name = f"model_320-{hashlib.sha256(content).hexdigest()[:8]}.pth"
    monkeypatch.setattr(zoo, "TORCHVISION_HOST", server.url)
    monkeypatch.setitem(zoo.PUBLISHED, SMALL, zoo.PUBLISHED[SMALL]._replace(file_name=name))
    server.files[name] = b"something else"
    assert "checksum" in frcnn("detect", CAT, "--model", SMALL).err
    server.files[name] = content
    for _ in range(2):
        detector = Detector(SMALL, device="cpu", expected_images=1)
    assert len(server.requests) == 2
    assert agreement_on([Image.open(ASTRONAUT)], reference(SMALL), detector).share >= 0.98
    states = {model["name"]: model["state"] for model in frcnn("models", "--json").records}
    assert len(states) == 11 and (states[SMALL], states["coco-resnet50"]) == ("cached", "remote")


def test_the_export_matches_torchvision_too(frcnn):
    path, _ = saved("coco-resnet50")
    assert (
        frcnn("export", "--onnx", "--model", path, "--size", "400,600", "--out", "m.onnx").code == 0
    )
    # In doubles, 322 * (400 / 322) falls just short of 400.
    photo = Image.open(CAT).resize((480, 322))
    agreement = agreement_on([photo], reference("coco-resnet50"), Detector("m.onnx", device="cpu"))
    assert agreement.total >= 10 and agreement.share >= 0.98
    assert_portable("m.onnx", pixels_of(ASTRONAUT, (900, 644))[None])


def test_training_starts_from_a_checkpoint(frcnn, shapes):
    path, _ = saved(SMALL, 3)
    options = ("--init", path, "--class-names", "red,green", "--size", 64, "--lr", 1e-9)
    outcome = frcnn("train", "--dataset", shapes, *options, "--minutes", 0.01, "--out", "run")
    assert outcome.code == 0, outcome.err
    tuned, info = load_model(Path("run/last.safetensors"))
    assert info.classes == ("blue", "red") and info.training.init == "model.pth"
    rows = reference(SMALL, 3).roi_heads.box_predictor.cls_score.weight
    torch.testing.assert_close(tuned.roi_heads.box_head.logits.weight[[0, 2]], rows[:2])


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize(("content", "message"), [(Trap(), "Refusing"), ({"a": 1}, "holds no")])
def test_other_files_are_refused(content, message):
    torch.save(content, "odd.pth")
    with pytest.raises(FrcnnError, match=message):
        Detector("odd.pth")
    assert not Path("sprung").exists()
