"""Every method on MobileNetV3-Large, under one budget of VOC 2007; then test-time ablations.

Usage: python -m benchmarks.family [METHOD...] [--epochs 2] [--train 2500] [--test 1000] [--out DIR]

Proposals are found beforehand, so the times leave selective search out, as the papers' do.
Started again with the same --out, it goes on where it stopped.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from frcnn_cli.data.sources import open_source
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.bootstrap import Bootstrap
from frcnn_cli.evaluation.results import Predictions, tabulate
from frcnn_cli.evaluation.scoring import detect_share, proposals_for
from frcnn_cli.machine import has_native_bfloat16, reuse_freed_memory, usable_cores
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.parallel import ordered_map
from frcnn_cli.proposals.sources import CachedSearch
from frcnn_cli.serving.engines import open_backend
from frcnn_cli.training.run_folder import RunFolder

VALIDATION_IMAGES = 20
TIMED_IMAGES = 10
BASELINE = "faster-rcnn"
SHORT_RUN = "--size 256,384 --batch 4 --lr 1.2e-3"
ANCHORS = "--anchor-sizes 48,96,192"  # Stated, or they would be fitted to the data.
FASTER = f"--preset compact-faster-rcnn --arch faster-rcnn {ANCHORS}"
METHODS = {
    "faster-rcnn": FASTER,
    "rfcn": f"--arch rfcn {ANCHORS}",
    "fast-rcnn": "--arch fast-rcnn",
    "frozen-fast-rcnn": "--arch fast-rcnn --freeze backbone",
    # Mining every image for the SVMs would take these two many times as long as the others.
    "sppnet": "--arch sppnet --minutes 5",
    "rcnn": "--arch rcnn --minutes 5",
    "alternating": f"{FASTER} --schedule alternating",
    "non-approximate": f"{FASTER} --schedule non-approximate",
    "one-stage": f"--arch one-stage {ANCHORS}",
    **{arch: f"--preset compact-{arch}" for arch in ("mask-rcnn", "cascade-rcnn")},
    **{
        arch: f"--arch {arch} --lr 2e-3"  # Their recipe's own.
        for arch in ("retinanet", "ssd", "yolov1", "yolov2", "yolov3")
    },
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
        for name in ("JPEGImages", "Annotations", "SegmentationObject"):
            (folder / name).symlink_to(chosen.path(0).parents[1] / name)
        (lists / "val.txt").write_text("\n".join(chosen.ids[:VALIDATION_IMAGES]))
        (lists / "train.txt").write_text("\n".join(chosen.ids[VALIDATION_IMAGES:]))
    return chosen


def train(run, options, dataset, epochs):
    """The run's result, and the minutes of processor time that it took."""
    spent = run.path.with_suffix(".minutes")
    if not run.result_file.exists():
        words = f"{SHORT_RUN} {options}" + ("" if "--minutes" in options else f" --epochs {epochs}")
        words = ["--dataset", dataset, "--out", run.path, *words.split()]
        shutil.rmtree(run.path, ignore_errors=True)
        before = sum(os.times()[2:4])
        command = [sys.executable, "-m", "frcnn_cli", "train", *words]
        subprocess.run(command, check=True, stdout=sys.stderr)
        spent.write_text(str((sum(os.times()[2:4]) - before) / 60))
    return run.read_result(), float(spent.read_text())


def detect(files, test, precision):
    backend = open_backend(files, "auto", None, "torch", precision)
    proposals = proposals_for(backend.info.config, None)
    return lambda images=test: list(detect_share(backend, images, ProcessGroup("auto"), proposals))


def detections(files, test, kept):
    if not kept.exists():
        precision = "half" if has_native_bfloat16() else "float32"
        np.save(kept, tabulate(detect(files, test, precision)(), test.classes))
    return np.load(kept)


def seconds_an_image(files, test):
    run = detect(files, test.subset(range(TIMED_IMAGES)), "float32")
    run()
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) / TIMED_IMAGES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=[*METHODS, *ABLATIONS])
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--train", type=int, default=2500)
    parser.add_argument("--test", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("runs/family"))
    parser.add_argument("--timed", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    reuse_freed_memory()
    out, test = options.out, open_source("voc2007").load("test").subset(range(options.test))
    paths = map(Path, [*link_subset(out / "voc", options.train).paths, *test.paths])
    if {"fast-rcnn", "frozen-fast-rcnn", "sppnet", "rcnn"} & set(options.rows):
        list(ordered_map(CachedSearch("fast"), paths, usable_cores()))

    bootstrap, resampled = Bootstrap(np.arange(len(test))), {}
    print("| Row | Minutes | Epochs | mAP | Noise in the gap | COCO AP | Seconds an image |")
    for name in options.rows:
        model, overrides = ABLATIONS.get(name, (name, Overrides()))
        run = RunFolder(out / model.partition("/")[0])
        result, minutes = train(run, METHODS[run.path.name], out / "voc", options.epochs)
        # The newest weights: so few validation images would choose by chance.
        files = locate(out / model if "/" in model else run.last_file).overridden(overrides)
        found = detections(files, test, out / f"{name}.npy")
        assessment = Assessment(test, Predictions(found, test.classes), "voc07")
        resampled[name] = bootstrap.scores(assessment)
        base = model if name in ABLATIONS and model in METHODS else BASELINE
        gaps = resampled[name] - resampled.get(base, np.nan)
        noise = bootstrap.noise(assessment, gaps, 0.05) if base in resampled else np.nan
        cells = (
            name, f"{minutes:.1f}", f"{result.epochs:.1f}", f"{assessment.score.map:.1%}",
            f"±{noise:.1%} against {base}", f"{assessment.coco.score.map:.1%}",
            f"{seconds_an_image(files, test):.3f}" if options.timed else "",
        )  # fmt: skip
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
