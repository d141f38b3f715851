import hashlib
import io

import pytest
import torch
import torchvision
from msgspec.structs import replace

from frcnn_cli.errors import UsageError
from frcnn_cli.models.backbones import classic_nets
from frcnn_cli.models.config import WITH_RPN, DenseConfig, InputConfig, SamplerConfig
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.config.preset_names import PAPER_PRESETS, PRESETS
from frcnn_cli.models.detectors.build import build
from frcnn_cli.models.detectors.rcnn import warp
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.io.model_file import load_model, save_model
from frcnn_cli.models.losses import mean_losses
from frcnn_cli.models.parts.poolers import at_best_scale
from frcnn_cli.models.parts.sampler import Sampler
from frcnn_cli.models.svd import truncate
from frcnn_cli.models.transfer import reconfigure, transfer
from frcnn_cli.training.collate import Batch
from frcnn_cli.training.optimiser import OptimiserStep
from frcnn_cli.training.preset_recipes import paper_recipe
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.stages import plan_stages
from tests.helpers import make_targets, random_boxes, tiny

SIZES = torch.tensor([[96.0, 64]] * 2)
ALL_PRESETS = PRESETS | PAPER_PRESETS
# The papers' presets of the same designs stand in for these.
HEAVY_TWINS = {"vgg16", "resnet-c4", "fpn"}


def small(config):
    if isinstance(config, DenseConfig):
        config = replace(
            config, output=replace(config.output, max_detections=100, score_threshold=0)
        )
        if config.arch == "yolov1" and config.grid:
            config = replace(
                config, grid=2, connected_width=64, hidden=replace(config.hidden, width=64)
            )
        if config.arch == "ssd":
            config = replace(config, multibox=replace(config.multibox, unpadded=0))
        stretched = config.input.stretch_to
        return replace(
            config, input=config.input.stretched(96, 64) if stretched else InputConfig(64, 96)
        )
    head = replace(config.head, sampler=replace(config.head.sampler, count=4))
    if anchors := config.anchors:
        sizes = tuple(tuple(size / 8 for size in level) for level in anchors.sizes)
        config = config.with_anchors(replace(anchors, sizes=sizes))
    if config.arch in WITH_RPN:
        config = config.with_rpn(post_nms_top_n=4, train_post_nms_top_n=16)
    return replace(config, input=InputConfig(64, 96), head=head)


def losses_of(model, batch, targets):
    return mean_losses(model.train().losses(batch, SIZES, targets))


def pictures(count=2):
    return torch.randint(256, (count, 64, 96, 3), dtype=torch.uint8)


@pytest.mark.parametrize("preset", sorted(ALL_PRESETS.keys() - HEAVY_TWINS))
def test_every_preset_takes_a_step_and_comes_back_from_its_file(preset, tmp_path):
    config = small(ALL_PRESETS[preset])
    recipe = paper_recipe(config, "joint") if preset in PAPER_PRESETS else Recipe()
    proposals = random_boxes(2, 6, extent=48) if config.proposals else None
    model = build(plan_stages(config, recipe)[0].model, 3).train()
    logits = next(w for name, w in model.named_parameters() if name.endswith("logits.weight"))
    before = logits.clone()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    reached = set()
    for weight in trained:
        weight.register_post_accumulate_grad_hook(reached.add)
    batch = Batch(pictures(), SIZES, make_targets(random_boxes(2, 3, extent=48)), proposals)
    losses = OptimiserStep(model, recipe, torch.device("cpu")).step(batch, 0, 0.5)
    assert all(loss.isfinite() for loss in losses.values()) and losses["class"] > 0
    assert ("rpn_box" in losses) == (config.arch in WITH_RPN) and len(reached) == len(trained)
    assert not torch.equal(before, logits)

    if model.config != config:
        model = reconfigure(model, config, 3)
    save_model(model, info := ModelInfo(config, ("a", "b", "c")), tmp_path / "m.safetensors")
    loaded, loaded_info = load_model(tmp_path / "m.safetensors")
    (tmp_path / "m.safetensors").unlink()
    with torch.no_grad():
        found, again = (each(batch.pixels, proposals=proposals) for each in (model.eval(), loaded))
    torch.testing.assert_close(found, again)
    assert loaded_info == info and found["boxes"].shape == (2, 100, 4)
    assert (found["counts"] > 0).all() and (found["counts"] == (found["scores"] > 0).sum(1)).all()


def test_a_crop_is_its_box_with_16_pixels_of_context():
    batch, box = torch.rand(1, 3, 300, 300), torch.tensor([[[10.0, 50, 205, 245]]])
    crop = warp(batch, box, 227)[0]
    torch.testing.assert_close(crop[:, :, 6:], batch[0, :, 34:261, :221], atol=1e-3, rtol=0)
    assert crop[:, :, :6].abs().max() < 1e-3


@torch.no_grad()
def test_the_spatial_pyramid_is_adaptive_max_pooling_of_the_inner_cells():
    model = build(tiny("compact-sppnet"), 2).eval()
    features = model.features(torch.randn(1, 3, 192, 256))
    window = features.maps[0][0, :, 2:10, 3:14]
    grids = [torch.nn.functional.adaptive_max_pool2d(window, side) for side in (1, 2, 3, 6)]
    pooled = model.roi_heads.reader.pooler(features, torch.tensor([[[40.0, 20, 215, 150]]]))
    assert torch.equal(pooled[0], torch.cat([grid.flatten(1).T for grid in grids]))


def test_a_region_is_read_at_the_scale_that_brings_it_nearest_224():
    boxes = torch.tensor([[[0.0, 0, side, side] for side in (100, 230, 500)]])
    moved, scales = at_best_scale(boxes, InputConfig(400, scales=(200, 400, 800)))
    assert scales.tolist() == [[2, 1, 0]] and moved[0, :, 2].tolist() == [200, 230, 250]


@pytest.mark.parametrize("passes", [False, True])
def test_only_non_approximate_training_lets_the_head_move_the_proposals(passes):
    recipe = Recipe(schedule="non-approximate" if passes else "joint")
    model = build(plan_stages(tiny("compact"), recipe)[0].model, 2)
    targets = make_targets(random_boxes(2, 3, extent=48))
    losses_of(model, torch.randn(2, 3, 64, 96), targets)["class"].backward()
    gradient = model.proposer.deltas.weight.grad
    assert gradient.abs().max() > 0 if passes else gradient is None


def test_lambda_and_cross_boundary_anchors_act_on_the_rpn_s_loss():
    config, batch = tiny("compact-faster-rcnn"), torch.randn(2, 3, 64, 96)
    model, targets = build(config, 2), make_targets(random_boxes(2, 3, extent=48))
    usual, heavier, inside = (
        losses_of(reconfigure(model, config.with_rpn(**changes), 2), batch, targets)
        for changes in ({}, {"balance": 100}, {"ignores_outside": True})
    )
    torch.testing.assert_close(heavier["rpn_box"], 10 * usual["rpn_box"])
    assert usual["rpn_class"] > 0 == inside["rpn_class"]  # No anchor fits into these images.


def test_images_without_objects_teach_background_only():
    nothing = make_targets(torch.zeros(2, 8, 4), torch.zeros(2, 8, dtype=torch.bool))
    losses = losses_of(build(tiny("compact"), 2), torch.randn(2, 3, 64, 96), nothing)
    assert losses["box"] == losses["rpn_box"] == 0
    assert losses["class"] > 0 and losses["rpn_class"] > 0


def test_hard_example_mining_counts_the_highest_losses():
    valid, losses = torch.tensor([[True, True, True, False]]), torch.tensor([[1.0, 5, 3, 9]])
    counted = Sampler(SamplerConfig(2, 1, ohem=True)).counted(valid, losses)
    assert counted.tolist() == [[False, True, True, False]]


@torch.no_grad()
def test_an_rpn_without_scores_or_regression_ignores_those_layers():
    config = Overrides(None, 20, rpn_scores=False, rpn_regression=False).apply(tiny("compact"))
    first, second = (
        build(config, 2).eval().propose(torch.randn(2, 3, 64, 96), SIZES) for _ in "ab"
    )
    assert first.valid.sum(dim=1).tolist() == [20, 20] and torch.equal(first.boxes, second.boxes)


@torch.no_grad()
def test_svd_keeps_the_best_approximation_of_each_rank():
    model = build(tiny("compact"), 2).eval()
    fc6, fc7 = (model.roi_heads.box_head.hidden.layers[at] for at in (0, 3))
    truncate(model, (40, 512))
    first, second = model.roi_heads.box_head.hidden.layers[0]
    left, values, right = torch.linalg.svd(fc6.weight, full_matrices=False)
    wanted = left[:, :40] * values[:40] @ right[:40]
    torch.testing.assert_close(second.weight @ first.weight, wanted, atol=1e-4, rtol=0)
    rows = torch.randn(3, 512)
    torch.testing.assert_close(
        model.roi_heads.box_head.hidden.layers[3](rows), fc7(rows), atol=1e-4, rtol=0
    )
    with pytest.raises(UsageError, match="no fully connected"):
        truncate(build(tiny("compact-rfcn"), 2))


@pytest.mark.parametrize("preset", ["compact-rfcn", "compact-sppnet"])
@torch.no_grad()
def test_a_class_keeps_its_scores_under_a_new_list_of_classes(preset):
    old, batch = build(tiny(preset), 3).eval(), torch.randn(1, 3, 64, 96)
    new, boxes = (
        transfer(old, ("a", "b", "c"), ModelInfo(old.config, ("c", "d"))),
        random_boxes(1, 5, extent=48),
    )

    def logits(model):
        heads, features = model.eval().roi_heads, model.features(batch)
        if preset == "compact-rfcn":
            return heads.vote(heads._maps(features), boxes).logits
        return heads.box_head(heads.reader(features)(boxes), boxes).logits

    before, after = logits(old), logits(new)
    torch.testing.assert_close(after[..., :2], before[..., [0, 3]])


@torch.no_grad()
def test_alexnet_downloads_and_computes_torchvision_s_features(server, monkeypatch):
    theirs = torchvision.models.alexnet().eval()
    for layer in theirs.classifier[1], theirs.classifier[4], theirs.classifier[6]:
        layer.weight.data = layer.weight[:1].clone().expand_as(layer.weight)  # For a small file.
    torch.save(theirs.state_dict(), content := io.BytesIO())
    name = f"alexnet-{hashlib.sha256(content.getvalue()).hexdigest()[:8]}.pth"
    server.files[name] = content.getvalue()
    monkeypatch.setattr("frcnn_cli.models.io.zoo.TORCHVISION_HOST", server.url)
    monkeypatch.setattr(classic_nets, "ALEXNET_WEIGHTS", name)
    ours = build(PAPER_PRESETS["rcnn-alexnet"], 2, pretrained=True).eval()
    assert len(server.requests) == 1

    image, box = torch.randn(1, 3, 227, 227), torch.tensor([[[16.0, 16, 211, 211]]])
    pool5 = ours.roi_heads.reader.pooler(ours.features(image), box)
    wanted = theirs.classifier[:6](pool5.permute(0, 3, 1, 2).flatten(1))
    torch.testing.assert_close(ours.roi_heads.box_head.hidden(pool5), wanted)
    # With our padding the cells lie a pixel off, and those at the border see more.
    inner = theirs.features(image.roll((-1, -1), (2, 3))).permute(0, 2, 3, 1)[:, 2:4, 2:4]
    torch.testing.assert_close(pool5[:, 2:4, 2:4], inner, atol=1e-3, rtol=0)
