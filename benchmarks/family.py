"""The whole family on MobileNetV3-Large, under one budget of VOC 2007; then test-time ablations.

Usage: python -m benchmarks.family [--minutes 2.5] [--train 1200] [--test 300] [--out runs/family]

Proposals are found beforehand, so the times leave selective search out, as the papers' do.
Started again with the same --out, it goes on where it stopped.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from frcnn_cli.data.sources import open_source
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.evaluation.results import tabulate
from frcnn_cli.evaluation.scoring import detect_share, proposals_for, score_table
from frcnn_cli.machine import reuse_freed_memory, usable_cores
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.parallel import ordered_map
from frcnn_cli.proposals.sources import CachedSearch
from frcnn_cli.serving.engines import open_backend
from frcnn_cli.training.run_folder import RunFolder

VALIDATION_IMAGES = 20
SHORT_RUN = ("--size", "256,384", "--batch", 2, "--lr", 8e-4)  # Many steps in few minutes.
ANCHORS = "--anchor-sizes 48,96,192"  # Stated, or they would be fitted to the data.
FASTER = f"--preset compact-faster-rcnn {ANCHORS}"
METHODS = {
    "faster-rcnn": FASTER,
    "fast-rcnn": "--arch fast-rcnn",
    "sppnet": "--arch sppnet",
    "rcnn": "--arch rcnn",
    "alternating": f"{FASTER} --schedule alternating",
    "non-approximate": f"{FASTER} --schedule non-approximate",
    "rfcn": f"--arch rfcn {ANCHORS}",
    "one-stage": f"--arch one-stage {ANCHORS}",
}
ABLATIONS = {
    **{f"{n} proposals": ("faster-rcnn", Overrides(proposal_count=n)) for n in (100, 1000)},
    **{
        f"no scores, {n}": ("faster-rcnn", Overrides(proposal_count=n, rpn_scores=False))
        for n in (100, 300, 1000)
    },
    **{
        f"no RPN regression, {n}": (
            "faster-rcnn",
            Overrides(proposal_count=n, rpn_regression=False),
        )
        for n in (300, 1000)
    },
    "unshared": ("alternating/step-2.safetensors", Overrides()),
    "SVD": ("fast-rcnn", Overrides(svd=())),
    "no ridge": ("sppnet", Overrides(box_regression=False)),
}


def link_subset(folder, train_images):
    """A random part of trainval, as a VOC folder of its own."""
    chosen = open_source("voc2007").load("trainval").sample(train_images + VALIDATION_IMAGES, 0)
    lists = folder / "ImageSets/Main"
    if not lists.exists():
        lists.mkdir(parents=True)
        for name in ("JPEGImages", "Annotations"):
            (folder / name).symlink_to(chosen.path(0).parents[1] / name)
        (lists / "val.txt").write_text("\n".join(chosen.ids[:VALIDATION_IMAGES]))
        (lists / "train.txt").write_text("\n".join(chosen.ids[VALIDATION_IMAGES:]))
    return chosen


def train(run, options, dataset, minutes):
    words = ["--dataset", dataset, "--minutes", minutes, "--out", run.path, *SHORT_RUN]
    words = ["--resume", run.path] if run.is_run() else [*words, *options.split()]
    if not run.result_file.exists():
        command = [sys.executable, "-m", "frcnn_cli", "train", *map(str, words)]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return run.read_result()


def evaluate(weights, overrides, test, kept):
    if not kept.exists():
        backend = open_backend(locate(weights).overridden(overrides), "auto", None, "torch")
        proposals = proposals_for(backend.info.config, None)
        list(detect_share(backend, test.subset(range(3)), ProcessGroup("auto"), proposals))
        start = time.perf_counter()
        found = list(detect_share(backend, test, ProcessGroup("auto"), proposals))
        seconds = (time.perf_counter() - start) / len(test)
        score = score_table(test, tabulate(found, test.classes), "voc07").map
        kept.write_text(json.dumps([score, seconds]))
    return "{:.1%} | {:.3f}".format(*json.loads(kept.read_text()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=2.5)
    parser.add_argument("--train", type=int, default=1200)
    parser.add_argument("--test", type=int, default=300)
    parser.add_argument("--out", type=Path, default=Path("runs/family"))
    options = parser.parse_args()
    reuse_freed_memory()
    out, test = options.out, open_source("voc2007").load("test").subset(range(options.test))
    paths = map(Path, [*link_subset(out / "voc", options.train).paths, *test.paths])
    list(ordered_map(CachedSearch("fast"), paths, usable_cores()))

    def last(model):
        """The newest weights: so few validation images would choose by chance."""
        return out / model if "/" in model else RunFolder(out / model).last_file

    print(f"{usable_cores()} cores\n| Method | Minutes | Epochs | mAP | Seconds an image |")
    for name, words in METHODS.items():
        result = train(RunFolder(out / name), words, out / "voc", options.minutes)
        figures = evaluate(last(name), Overrides(), test, out / f"{name}.json")
        print(f"| {name} | {result.minutes} | {result.epochs:.1f} | {figures} |", flush=True)
    print("\n| Model | Change | mAP | Seconds an image |")
    for name, (model, overrides) in ABLATIONS.items():
        figures = evaluate(last(model), overrides, test, out / f"{name}.json")
        print(f"| {model} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
