"""The dense detectors' targets, losses and selection, against plain loops."""

import math

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from msgspec.structs import replace
from torchvision.ops import batched_nms, box_iou

from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.models.backbones.ssd_nets import vgg_maps
from frcnn_cli.models.config.preset_advice import ADVICE
from frcnn_cli.models.config.preset_names import PAPER_PRESETS, PRESETS
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.detectors.dense import joined
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.transfer import transfer
from frcnn_cli.ops.boxes import clip
from frcnn_cli.training.setup.auto_anchor import fit_anchors, fit_to_crowds
from tests.helpers import make_targets, random_boxes, tiny

ARCHS = ["retinanet", "ssd", "yolov1", "yolov2", "yolov3"]
SIZES = torch.tensor([[128.0, 96]])
# The second and third have their centres in one cell, at any stride.
BOXES = torch.tensor([[[4.0, 6, 24, 30], [50, 10, 120, 90], [51, 11, 119, 88], [0, 0, 0, 0]]])
TARGETS = make_targets(
    BOXES, torch.tensor([[True, True, True, False]]), labels=torch.tensor([[2, 0, 1, 0]])
)


@torch.no_grad()
def scanned(arch, **changes):
    """A model, and levels whose numbers are all drawn at random."""
    model = build(replace(tiny(f"compact-{arch}"), **changes), 3).eval()
    levels = [
        level._replace(
            logits=torch.randn_like(level.logits), deltas=torch.randn_like(level.deltas) / 2
        )
        for level in model.scan(torch.zeros(1, 3, 96, 128))
    ]
    return model, levels


def totals(model, levels, targets=TARGETS):
    return {
        name: each.total.item() for name, each in model.level_losses(levels, SIZES, targets).items()
    }


@pytest.mark.parametrize("arch", ["retinanet", "yolov2", "yolov3"])
def test_selection_is_nms_over_each_levels_best_scores(arch):
    model, levels = scanned(arch, candidates=70)
    found = []
    for number, level in enumerate(levels):
        boxes = clip(model.decode(level.deltas, level.anchors.all(), number), SIZES)[0]
        scores = model.class_scores(level.logits).flatten()
        best, index = scores.topk(min(70, len(scores)))
        found.append((boxes[index // 3], best, index % 3))
    boxes, scores, labels = map(torch.cat, zip(*found, strict=True))
    wanted = (scores > 0.1) & ((boxes[:, 2:] - boxes[:, :2]).amin(dim=1) >= 0.01)
    boxes, scores, labels = boxes[wanted], scores[wanted], labels[wanted]
    kept = batched_nms(boxes, scores, labels, model.config.output.nms_iou)[:100]
    ours = model.select(levels, SIZES, 0.1, True)
    assert ours["counts"] == len(kept) > 5
    for name, values in (("boxes", boxes), ("scores", scores), ("labels", labels)):
        torch.testing.assert_close(ours[name][0, : len(kept)], values[kept])


def test_yolov1s_loss_is_equation_3():
    model, levels = scanned("yolov1")
    (logits, deltas, _), boxes = joined(levels), model.all_boxes(levels)[0]
    wanted = dict.fromkeys(("object", "class", "box"), 0.0)
    wanted["no_object"] = 0.5 * logits[0, :, 0].square().sum()
    for slot in (0, 2):  # A cell learns one object.
        x1, y1, x2, y2 = BOXES[0, slot].tolist()
        x, y = (x1 + x2) / 64, (y1 + y2) / 64
        first = 2 * (int(y) * 4 + int(x))
        overlap, best = box_iou(BOXES[0, slot, None], boxes[first : first + 2])[0].max(dim=0)
        row, place = logits[0, first + best], deltas[0, first + best]
        truth = [x % 1 - 0.5, y % 1 - 0.5, math.sqrt((x2 - x1) / 96), math.sqrt((y2 - y1) / 96)]
        wanted["box"] += 5 * (place - torch.tensor(truth)).square().sum()
        wanted["object"] += (row[0] - overlap) ** 2
        wanted["no_object"] -= 0.5 * row[0] ** 2
        wanted["class"] += (row[1:] - F.one_hot(TARGETS.labels[0, slot], 3)).square().sum()
    assert totals(model, levels) == pytest.approx(
        {k: float(v) for k, v in wanted.items()}, rel=1e-4
    )


@pytest.mark.parametrize("arch", ["yolov2", "yolov3"])
def test_the_gradients_are_those_of_darknets_layers(arch):
    model, levels = scanned(arch, ignore_iou=0.2)
    for level in levels:
        level.logits.requires_grad_(), level.deltas.requires_grad_()
    sum(each.total for each in model.level_losses(levels, SIZES, TARGETS).values()).backward()
    priors = [
        (number, at, shape)
        for number, shapes in enumerate(model.config.shapes)
        for at, shape in enumerate(shapes)
    ]
    is_v2, guesses, wanted = arch == "yolov2", [], []
    for number, level in enumerate(levels):
        guesses.append(model.decode(level.deltas, level.anchors.all(), number)[0].detach())
        rows, sure = torch.zeros(len(guesses[-1]), 8), level.logits[0, :, 0].detach().sigmoid()
        rows[:, 4] = sure * (sure * (1 - sure) if is_v2 else 1)
        rows[box_iou(guesses[-1], BOXES[0, :3]).amax(dim=1) >= 0.2, 4] = 0
        wanted.append(rows)
    for box, label in zip(BOXES[0, :3], TARGETS.labels[0], strict=False):
        centre, sides = (box[:2] + box[2:]) / 2, box[2:] - box[:2]
        corners = torch.tensor([[0, 0, *shape] for *_, shape in priors]).float()
        number, at, shape = priors[box_iou(F.pad(sides, (2, 0))[None], corners).argmax()]
        level, cells = levels[number], centre / model.strides[number]
        place = (int(cells[1]) * level.anchors.columns + int(cells[0])) * len(
            level.anchors.cell
        ) + at
        row = torch.cat([level.deltas[0, place], level.logits[0, place]]).detach()
        active, is_label = row.sigmoid(), F.one_hot(label, 3)
        slope = active * (1 - active) if is_v2 else torch.ones(8)
        weight, overlap = (
            2 - sides.prod() / SIZES.prod(),
            box_iou(box[None], guesses[number])[0, place],
        )
        wanted[number][place] = torch.cat(
            [
                weight * (active[:2] - cells % 1) * slope[:2],
                weight * (row[2:4] - (sides / torch.tensor(shape)).log()),
                5 * (active[4:5] - overlap) * slope[4] if is_v2 else active[4:5] - 1,
                (row[5:].softmax(0) if is_v2 else active[5:]) - is_label,
            ]
        )
    for level, rows in zip(levels, wanted, strict=True):
        torch.testing.assert_close(
            torch.cat([level.deltas.grad, level.logits.grad], dim=2)[0], rows
        )


@pytest.mark.parametrize("arch", ARCHS)
def test_an_empty_image_teaches_background_and_a_crowd_teaches_nothing(arch):
    model, levels = scanned(arch)
    nobody = torch.zeros(1, 1, dtype=torch.bool)
    everywhere = torch.tensor([[[-9e3, -9e3, 9e3, 9e3]]])
    empty = totals(model, levels, make_targets(torch.zeros(1, 1, 4), nobody))
    assert empty.pop("box") == 0 and 0 < sum(empty.values()) < math.inf
    assert not any(totals(model, levels, make_targets(everywhere, nobody, ~nobody)).values())


@pytest.mark.parametrize("arch", ARCHS)
def test_padding_slots_leave_the_gradients_finite(arch):
    model = build(tiny(f"compact-{arch}"), 3).train()
    losses = model.losses(torch.randn(1, 3, 96, 128), SIZES, TARGETS)
    sum(each.total for each in losses.values()).backward()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)


@pytest.mark.parametrize("arch", ARCHS)
@torch.no_grad()
def test_a_transfer_keeps_the_boxes_and_the_common_classes(arch):
    source, batch = build(config := tiny(f"compact-{arch}"), 3).eval(), torch.randn(1, 3, 64, 96)
    moved = transfer(source, ("a", "b", "c"), ModelInfo(config, ("c", "new"))).eval()
    (old_logits, old_deltas, _), (logits, deltas, _) = (
        joined(m.scan(batch)) for m in (source, moved)
    )
    torch.testing.assert_close(deltas, old_deltas)
    torch.testing.assert_close(logits[..., :-2], old_logits[..., :-3])
    torch.testing.assert_close(logits[..., -2], old_logits[..., -1])


def test_anchors_and_candidates_are_fitted_to_many_small_objects():
    objects = np.zeros(300, OBJECT)
    objects["box"] = random_boxes(300, extent=30).numpy() + np.array([0, 0, 20, 20])
    dataset = Dataset(
        ("x",), np.array(["a"]), np.array(["a.jpg"]), np.array([[1200, 900]]), objects
    )
    for arch in ("ssd", "yolov2"):
        fitted = fit_to_crowds(fit_anchors(PRESETS[f"compact-{arch}"], dataset), dataset)
        assert fitted.shapes[0][0] == pytest.approx((12, 12), abs=2.5)
        assert fitted.layers() == PRESETS[f"compact-{arch}"].layers()
        assert fitted.candidates > fitted.output.max_detections >= 300


def test_frcnn_models_says_when_to_take_every_preset(frcnn):
    assert ADVICE.keys() == (PRESETS | PAPER_PRESETS).keys()
    listing = frcnn("models").out
    assert all(name in listing for name in (*ADVICE, "coco-ssdlite"))
    assert {
        each["name"] for each in frcnn("models", "--presets", "--json").records
    } == ADVICE.keys()


def test_ssd_thins_the_classifiers_fc_layers():
    with torch.device("meta"):
        outline = timm.create_model("vgg16.tv_in1k").state_dict()
    state = {key: torch.rand(each.shape[-1]).expand(each.shape) for key, each in outline.items()}
    fine, coarse = vgg_maps(state)
    assert torch.equal(fine[0].weight, state["features.0.weight"])
    assert torch.equal(coarse[5].bias, state["features.28.bias"])
    assert torch.equal(
        coarse[8].weight[0, 0, 0], state["pre_logits.fc1.weight"][0, 0, 0, [0, 3, 6]]
    )
    assert torch.equal(coarse[10].bias, state["pre_logits.fc2.bias"][::4])
