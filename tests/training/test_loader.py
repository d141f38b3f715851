import multiprocessing
import shutil
import subprocess
import sys
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch

from frcnn_cli import machine
from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from frcnn_cli.training.batches import Batches
from frcnn_cli.training.loader import load_batches
from frcnn_cli.training.recipe import Recipe
from frcnn_cli.training.run_folder import RunFolder
from tests.helpers import ROOT, TINY, TINY_TRAINING, make_shapes

CPU = torch.device("cpu")
forked = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /dev/shm")


def batches_of(folder):
    return Batches(open_source(str(folder)).load("all"), TINY, Recipe())


@forked
@pytest.mark.parametrize(("free", "shared"), [(10**9, True), (10**5, False)])
def test_loader_processes_give_the_same_batches_in_any_shared_memory(
    shapes, monkeypatch, free, shared
):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    batches = batches_of(shapes)
    with closing(load_batches(batches, 3, CPU, workers=2)) as loader:
        found = list(islice(loader, 6))
        assert len(multiprocessing.active_children()) == 2
    assert not multiprocessing.active_children()
    assert {batch.pixels.is_shared() for batch in found} == {shared}
    for step, batch in enumerate(found, 3):
        assert batch.pixels.equal(batches[step].pixels)
        assert batch.targets.boxes.equal(batches[step].targets.boxes)


@forked
def test_a_machine_s_processes_divide_its_shared_memory(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=64))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert machine.shared_memory_room() == 16


def test_a_loader_process_s_error_comes_back_plain(tmp_path):
    batches = batches_of(make_shapes(tmp_path / "few", 4))
    (tmp_path / "few/2.png").write_bytes(b"no image")
    with pytest.raises(FrcnnError, match=r"2\.png") as raised:
        next(load_batches(batches, 0, CPU, workers=1))
    assert "Traceback" not in str(raised.value)


@forked
def test_loader_processes_end_when_the_run_is_killed(shapes):
    script = f"""
import os, sys, time
sys.path.insert(0, {str(ROOT)!r})
from frcnn_cli.training import loader
from tests.training.test_loader import CPU, batches_of
loader.shared_memory_room = lambda: 0
next(running := loader.load_batches(batches_of({str(shapes)!r}), 0, CPU, workers=2))
time.sleep(0.3)
os._exit(7)
"""
    # The output ends only once every process that inherited it has.
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.returncode == 7, done.stderr


def test_workers_change_no_weight_and_may_change_on_resuming(frcnn, tmp_path):
    words = ("--dataset", make_shapes(tmp_path / "few", 14), "--epochs", 1, *TINY_TRAINING)
    for count in (0, 2):
        outcome = frcnn("train", *words, "--workers", count, "--out", f"run-{count}")
        assert outcome.code == 0, outcome.err
    runs = [RunFolder(tmp_path / f"run-{count}") for count in (0, 2)]
    torch.testing.assert_close(*(safetensors.torch.load_file(run.last_file) for run in runs))
    runs[0].result_file.unlink()
    assert frcnn("train", "--resume", "run-0", "--workers", 1, "--device", "cpu").code == 0


@pytest.mark.parametrize("count", [-1, 65])
def test_a_wrong_count_of_workers_is_refused(frcnn, shapes, count):
    outcome = frcnn("train", "--dataset", shapes, "--workers", count)
    assert outcome.code == 2 and "--workers takes a whole number from 0 to 64" in outcome.err
