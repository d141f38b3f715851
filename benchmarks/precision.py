"""What `--precision half` costs a model in mAP, on a sample of VOC 2007 trainval.

Usage: python -m benchmarks.precision [--model MODEL] [--images N] [ENGINE:PRECISION...]
"""

import argparse

import numpy as np

from frcnn_cli.data.sources import open_source
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.evaluation.scoring import run_model, score_table
from frcnn_cli.geometry import box_iou
from frcnn_cli.models.io.zoo import locate


def describe_moves(first, other):
    """How far each of the first run's confident detections is from its nearest in the other."""
    moves = []
    for each in first[first["score"] >= 0.5]:
        alike = other[(other["image"] == each["image"]) & (other["label"] == each["label"])]
        if not len(alike):
            moves.append((each["score"], np.inf))
            continue
        twin = alike[box_iou(each["box"], alike["box"]).argmax()]
        moves.append((abs(twin["score"] - each["score"]), abs(twin["box"] - each["box"]).max()))
    scores, pixels = np.quantile(moves, (0.5, 0.99, 1), axis=0, method="nearest").T
    return f"  median, 99% and most: scores move {scores.round(4)}, edges {pixels.round(1)} pixels"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=["onnx:float32", "openvino:half", "torch:half"])
    parser.add_argument("--model")
    parser.add_argument("--images", type=int, default=2000)
    options = parser.parse_args()
    dataset = open_source("voc2007").load("trainval").sample(options.images, 0)
    first = None
    for run in options.runs:
        engine, precision = run.split(":")
        group = ProcessGroup("cpu")
        found = run_model(locate(options.model), engine, dataset, None, group, precision)
        table = found.within(dataset.classes)
        voc, coco = (score_table(dataset, table, name).map for name in ("voc07", "coco-ap"))
        print(f"{run:18} voc07 {100 * voc:.2f}, COCO AP {100 * coco:.2f}", flush=True)
        if first is None:
            first = table
        else:
            print(describe_moves(first, table), flush=True)


if __name__ == "__main__":
    main()
