import json
import subprocess
from datetime import timedelta
from functools import partial

import pytest
import torch

from frcnn_cli.data.sources import open_source
from frcnn_cli.distributed import run_distributed
from frcnn_cli.models.detectors.faster_rcnn import FasterRCNN
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.ddp import replicate, synchronise_batch_norms
from frcnn_cli.training.objective import Objective
from frcnn_cli.training.recipe import Recipe
from tests.helpers import TINY, TINY_TRAINING, torchrun


def gradients(folder, group):
    torch.set_num_threads(1)  # Threads change the order of sums, and so the rounding.
    torch.manual_seed(0)
    model = FasterRCNN(TINY, 2).train()
    objective = Objective(model, replicated=group.size > 1)
    if group.size > 1:
        objective = replicate(objective, torch.device("cpu"))
    dataset = open_source(str(folder)).load("all")
    pixels, sizes, targets, *_ = Batches(dataset, TINY, Recipe(), group.rank, group.size)[0]
    images = model.preprocess.normalise(pixels.permute(0, 3, 1, 2).float())
    sum(objective(images, sizes, targets).values()).backward()
    found = {name: each.grad for name, each in model.named_parameters() if each.requires_grad}
    return found | {name: each for name, each in model.named_buffers() if "running" in name}


def test_two_processes_give_one_process_s_gradients(shapes, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    one, two = (run_distributed(partial(gradients, shapes), "cpu", count) for count in (1, 2))
    torch.testing.assert_close(two, one, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_synchronised_norms_hold_the_very_tensors_of_the_plain_ones(device):
    model = FasterRCNN(TINY, 2).train()
    before = model.state_dict(keep_vars=True)
    synchronise_batch_norms(model, torch.device(device))
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(before) and all(after[name] is before[name] for name in before)
    kinds = {type(layer) for layer in model.modules()}
    assert torch.nn.BatchNorm2d not in kinds
    assert (torch.nn.SyncBatchNorm in kinds) == (device == "cuda")


def timeouts(group):
    groups = group.gloo, torch.distributed.group.WORLD
    return [each._get_backend(torch.device("cpu")).options._timeout for each in groups]


def test_processes_would_wait_out_the_main_one_s_download():
    assert min(run_distributed(timeouts, "cpu", 2)) > timedelta(days=7)


def test_two_processes_give_one_process_s_ap(frcnn, trained):
    options = ("--model", trained, "--split", "all", "--limit", 15, "--metric", "coco-ap", "--json")
    one, two = (
        frcnn("eval", *options, "--device", "cpu", "--devices", n).records[0] for n in (1, 2)
    )
    assert one["map"] > 0.1 and two["stats"] == pytest.approx(one["stats"], abs=1e-6)


def test_training_under_torchrun(shapes, tmp_path):
    train = ["-m", "frcnn_cli", "train", "--dataset", shapes, "--epochs", 2, *TINY_TRAINING]
    done = subprocess.run([*torchrun(2), *map(str, train)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Trained 2 epochs") == done.stderr.count("Run runs/") == 1
    assert (
        json.loads((tmp_path / "runs/train-1/config.json").read_text())["recipe"]["batch_size"] == 8
    )


def test_a_process_s_error_comes_back_plain(frcnn, shapes):
    outcome = frcnn("train", "--dataset", shapes, "--devices", 2, "--batch", 3, *TINY_TRAINING)
    assert outcome.code == 2 and "cannot be shared by 2" in outcome.err


@pytest.mark.parametrize("options", ["--arch sppnet", "--schedule alternating"])
def test_staged_recipes_run_in_two_processes(frcnn, shapes, options, tmp_path):
    words = ("--devices", 2, "--epochs", 1, *options.split(), *TINY_TRAINING)
    outcome = frcnn("train", "--dataset", shapes, *words)
    assert outcome.code == 0 and (tmp_path / "runs/train-1/result.json").exists(), outcome.err
