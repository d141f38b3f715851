"""ResNet-50-FPN in half precision on a GPU, against torchvision: latency, throughput, training.

Usage: python -m benchmarks.gpu_timings [--rehearse]
"""

import argparse
import multiprocessing
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import contenders, seeded
from benchmarks.contenders import Case
from benchmarks.versus_torchvision import EXAMPLES, race, report
from frcnn_cli.inference.backends.device_runner import CUDA_BATCH
from frcnn_cli.inference.backends.torch_backend import TorchBackend
from frcnn_cli.models.io.torchvision_import import load_checkpoint
from frcnn_cli.ops.nms import CUDA_NMS
from frcnn_cli.parallel import ordered_map


class Scale(NamedTuple):
    device: str
    model: str
    size: tuple[int, int]
    stream: int
    training_batch: int
    seconds: float


REAL = Scale("cuda", "coco-resnet50", (1333, 800), 128, 8, 6)
REHEARSAL = Scale("cpu", "coco-mobilenet-320", (426, 320), 2, 2, 0.1)


def frcnn(case, graphs=False):
    """Image by image, from as many threads as `detect` uses. After a fallback it gives None."""
    on_cuda = case.device == "cuda"
    backend = TorchBackend(
        *load_checkpoint(case.checkpoint, case.hints),
        torch.device("cuda:0" if on_cuda else "cpu"),
        graphs=graphs and on_cuda,
        batch_size=CUDA_BATCH,
        half=True,
    )
    runner, batches = backend.runner, case.batches()

    def step(number):
        images = batches[number][:, None]
        found = list(ordered_map(backend.run, images, min(len(images), backend.workers)))
        lost_graphs = runner.graphed and not runner.graphed.enabled
        if backend.runner is not runner or CUDA_NMS.waits_for_host or lost_graphs:
            return None
        return {name: np.concatenate([each[name] for each in found]) for name in found[0]}

    return step


def torchvision(case, channels_last=False):
    """In batches as large as ours."""
    model, batches = case.torchvision_model(channels_last), case.batches()

    @torch.inference_mode()
    def step(number):
        parts = np.split(batches[number], range(CUDA_BATCH, case.batch, CUDA_BATCH))
        with torch.autocast(case.device, torch.float16):
            return seeded.as_outputs(
                [each for part in parts for each in model(case.as_floats(part))]
            )

    return step


INFERENCE = {
    "frcnn": frcnn,
    "frcnn, CUDA graphs": partial(frcnn, graphs=True),
    "torchvision": torchvision,
    "torchvision, channels-last": partial(torchvision, channels_last=True),
}
TRAINING = {
    "frcnn": contenders.frcnn_training,
    "torchvision": contenders.torchvision_training,
    "torchvision, channels-last": partial(contenders.torchvision_training, channels_last=True),
}


def judge(results, bar):
    """Prints each of our engines against the faster torchvision. Gives those that fell back."""
    peer = min(time for name, (time, *_) in results.items() if name.startswith("torchvision"))
    detects, fallen = results["torchvision"][1][-1] is not None, []
    for name in (name for name in results if name.startswith("frcnn")):
        seconds, outputs, _ = results[name]
        if detects and outputs[-1] is None:
            fallen.append(name)
            print(f"  {name} fell back, as a notice above says, so its time does not count")
        else:
            verdict = "meets" if peer / seconds >= bar else "misses"
            print(f"  {name}: {peer / seconds:.2f}x, which {verdict} the bar of {bar}x")
    return fallen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="small, and on the CPU")
    scale = REHEARSAL if parser.parse_args().rehearse else REAL
    multiprocessing.set_forkserver_preload(["benchmarks.contenders"])
    where = (
        torch.cuda.get_device_name() if scale is REAL else "a rehearsal, whose times mean nothing"
    )
    print(f"{scale.model}, torch {torch.__version__}, {where}")
    rows = [
        ("Latency", INFERENCE, 1, 3),
        ("Throughput", INFERENCE, scale.stream, 2),
        ("Training", TRAINING, scale.training_batch, 2),
    ]
    fallen = []
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Path(folder, f"{scale.model}.pth")
        torch.save(seeded.seeded_detector(scale.model, EXAMPLES).state_dict(), checkpoint)
        for work, entrants, images, bar in rows:
            print(f"{work}, {images} at a time", flush=True)
            case = Case(scale.model, checkpoint, EXAMPLES, scale.device, images, scale.size, "half")
            report(case, results := dict(race(case, entrants, scale.seconds)))
            fallen += judge(results, bar)
    sys.exit(bool(fallen))


if __name__ == "__main__":
    main()
