"""Us and torchvision side by side: the same weights, the same photos, taking turns.

Usage: python -m benchmarks.versus_torchvision [PHOTO...] [--device cuda] [--only WORD]

For a brief look: --only ssd,retinanet --seconds 1
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import fmean, median

import torch

from benchmarks import contenders, seeded
from benchmarks.contenders import Case
from frcnn_cli.exporting.agreement import Agreement, compare
from frcnn_cli.machine import has_native_bfloat16, reuse_freed_memory, usable_cores

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.jpg"))
PEERS = {
    "torchvision": contenders.torchvision,
    "torchvision, channels-last": partial(contenders.torchvision, channels_last=True),
}
OWN_ALLOCATOR = "the same, glibc's defaults"
"""The one contender that does without `reuse_freed_memory`, as a user's script would."""
CHANNELS_LAST = {
    "frcnn": contenders.frcnn,
    **dict.fromkeys(
        ("torchvision, channels-last", OWN_ALLOCATOR), PEERS["torchvision, channels-last"]
    ),
}
RESNET = CHANNELS_LAST | {"our graph in OpenVINO": contenders.plain_openvino}
MOBILENET = {
    "frcnn": partial(contenders.frcnn, engine="torch"),  # A first job, which finds no graph.
    **PEERS,
    "torchvision's ONNX": contenders.torchvision_onnx,
}
MOBILENET_320 = MOBILENET | {"frcnn, graph cached": contenders.frcnn}
TWO_WAYS = {"frcnn": contenders.frcnn, **PEERS}
MASKS = TWO_WAYS | {"frcnn": contenders.frcnn_with_masks}
GPU_INFERENCE = {
    "frcnn": contenders.frcnn,
    "frcnn, CUDA graphs": partial(contenders.frcnn, engine="cuda-graphs"),
    **PEERS,
}
TRAINING = {
    "frcnn": contenders.frcnn_training,
    "torchvision": contenders.torchvision_training,
    "torchvision, channels-last": partial(contenders.torchvision_training, channels_last=True),
}
# The work, its model, its contenders, the batch, the input size and the precision.
ROWS = {
    "cpu": [
        ("inference", "coco-resnet50", RESNET, 1, None, "float32"),
        ("half-precision inference", "coco-resnet50", CHANNELS_LAST, 1, None, "half"),
        ("inference", "coco-mobilenet", MOBILENET, 1, None),
        ("inference", "coco-mobilenet-320", MOBILENET_320, 1, None),
        ("inference with masks", "coco-mask-rcnn", MASKS, 1, None),
        ("inference with masks", "coco-mask-rcnn-v2", MASKS, 1, None),
        ("inference", "coco-retinanet", TWO_WAYS, 1, None),
        ("inference", "coco-retinanet-v2", TWO_WAYS, 1, None),
        ("inference", "coco-ssd300", TWO_WAYS, 1, None),
        ("inference", "coco-ssdlite", TWO_WAYS | {"frcnn in torch": MOBILENET["frcnn"]}, 1, None),
        ("training", "coco-mobilenet-320", TRAINING, 2, (426, 320), "float32"),
    ],
    "cuda": [
        *(("inference", "coco-resnet50", GPU_INFERENCE, n, (1333, 800)) for n in (1, 8, 16)),
        ("training", "coco-resnet50", TRAINING, 8, (1333, 800)),
    ],
}


def serve(name, contender, case, pipe):
    """A process for each contender keeps memory figures and thread pools apart."""
    if name != OWN_ALLOCATOR:
        reuse_freed_memory()  # For the peers too, which gain as much from it.
    torch.set_num_threads(usable_cores())
    torch.set_flush_denormal(True)
    cuda = case.device == "cuda"
    step = contender(case)
    for number in range(len(case.photos) * (3 if cuda else 1)):
        step(number % len(case.photos))
    pipe.send("ready")
    while pipe.recv():
        step(len(case.photos) - 1)  # Others' turns have left its caches and pages cold.
        seconds, outputs = [], []
        for number in range(len(case.photos)):
            if cuda:
                torch.cuda.synchronize()
            start = time.perf_counter()
            outputs.append(step(number))
            if cuda:
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
        host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        pipe.send((seconds, outputs, torch.cuda.max_memory_allocated() if cuda else host_peak))


def race(case, entrants, seconds):
    """Rounds over all photos until `seconds` have passed. Yields time, outputs and peak memory."""
    pipes, context = {}, multiprocessing.get_context("forkserver")
    for name, contender in entrants.items():
        pipes[name], theirs = context.Pipe()
        context.Process(target=serve, args=(name, contender, case, theirs), daemon=True).start()
        theirs.close()
    for pipe in pipes.values():
        pipe.recv()
    rounds, deadline = {name: [] for name in pipes}, time.monotonic() + seconds
    while time.monotonic() < deadline:
        for name, pipe in pipes.items():
            time.sleep(0.05)  # Lets the last contender's threads stop spinning.
            pipe.send(True)
            rounds[name].append(pipe.recv())
    for name, pipe in pipes.items():
        pipe.send(False)
        by_photo = zip(*(times for times, _, _ in rounds[name]), strict=True)
        yield name, (fmean(map(median, by_photo)), *rounds[name][-1][1:])


def report(case, results):
    ours, _, _ = results["frcnn"]
    reference = next(name for name in results if name.startswith("torchvision"))
    for name, (seconds, outputs, peak) in results.items():
        line = f"  {name:28}{1000 * seconds:9.1f} ms{case.batch / seconds:8.1f} images/s"
        line += f"{peak / 2**20:7.0f} MB peak{seconds / ours:6.2f}x frcnn's time"
        if outputs[0] is not None and name != reference:
            slack = 30 if case.half else 1  # Half precision, on both sides.
            pairs = zip(outputs, results[reference][1], strict=True)
            agreement = Agreement.sum([compare(*pair, slack) for pair in pairs])
            line += f"  agrees on {agreement.matched}/{agreement.total}"
        print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=Path, default=EXAMPLES)
    parser.add_argument("--device", choices=ROWS, default="cpu")
    parser.add_argument("--only", default="", help="only rows whose title holds one of A,B")
    parser.add_argument("--seconds", type=float, default=15, help="of timing, for each row")
    options = parser.parse_args()
    multiprocessing.set_forkserver_preload(["benchmarks.contenders"])
    print(f"torch {torch.__version__}, {usable_cores()} cores, {options.device}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        for work, model, entrants, batch, *settings in ROWS[options.device]:
            title = f"{model} {work}, batch {batch}"
            if not any(word in title for word in options.only.split(",")):
                continue
            if "half" in settings and not has_native_bfloat16():
                print(f"{title}: unmeasured, since this processor lacks bfloat16")
                continue
            if not (checkpoint := Path(folder, f"{model}.pth")).exists():
                torch.save(seeded.seeded_detector(model, EXAMPLES).state_dict(), checkpoint)
            print(title, flush=True)
            case = Case(model, checkpoint, options.photos, options.device, batch, *settings)
            report(case, dict(race(case, entrants, options.seconds)))


if __name__ == "__main__":
    main()
