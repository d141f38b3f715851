"""What `--precision half` costs a model in mAP, on a sample of VOC 2007 trainval.

Usage: python -m benchmarks.precision [--model MODEL] [--images N] [ENGINE:PRECISION...]
"""

import argparse

from frcnn_cli.data.sources import open_source
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.evaluation.scoring import run_model, score_table
from frcnn_cli.models.io.zoo import locate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", default=["onnx:float32", "openvino:half", "torch:half"])
    parser.add_argument("--model")
    parser.add_argument("--images", type=int, default=2000)
    options = parser.parse_args()
    dataset = open_source("voc2007").load("trainval").sample(options.images, 0)
    for run in options.runs:
        engine, precision = run.split(":")
        group = ProcessGroup("cpu")
        found = run_model(locate(options.model), engine, dataset, None, group, precision)
        table = found.within(dataset.classes)
        voc, coco = (score_table(dataset, table, name).map for name in ("voc07", "coco-ap"))
        print(f"{run:18} voc07 {100 * voc:.2f}, COCO AP {100 * coco:.2f}", flush=True)


if __name__ == "__main__":
    main()
