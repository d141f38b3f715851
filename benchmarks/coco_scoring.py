"""`eval` on VOC 2007 test: as a whole process, as a call from Python, and beside pycocotools.

Usage: python -m benchmarks.coco_scoring                (masks, thresholds, comparing, the report)
       python -m benchmarks.coco_scoring RESULTS.json   (box AP, from frcnn eval --save-results)
"""

import contextlib
import io
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.large_inputs import measure
from frcnn_cli import evaluate
from frcnn_cli.data.sources import open_source
from frcnn_cli.evaluation.matches import ignored_objects
from frcnn_cli.evaluation.segmentations import MaskedImages, sized_by_masks, true_rles
from frcnn_cli.geometry import to_xywh

PEER = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[1])
evaluation = COCOeval(truth, truth.loadRes(sys.argv[2]), sys.argv[3])
evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
"""
COPIES = 12
"""Of the 210 images that have masks, to make a set half the size of COCO's val2017."""


def as_coco(dataset, masks=False):
    objects, ids = dataset.objects, dataset.ids.tolist()
    columns = {
        "image_id": dataset.ids[objects["image"]].tolist(),
        "category_id": (objects["label"] + 1).tolist(),
        "bbox": to_xywh(objects["box"]).tolist(),
        "area": objects["area"].tolist(),
        "iscrowd": ignored_objects(dataset, masks).astype(int).tolist(),
    } | ({"segmentation": true_rles(dataset)} if masks else {})
    images = zip(ids, dataset.sizes.tolist(), strict=True)
    return {
        "info": {},
        "images": [{"id": id, "width": width, "height": height} for id, (width, height) in images],
        "categories": [{"id": id, "name": name} for id, name in enumerate(dataset.classes, 1)],
        "annotations": [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ],
    }


def save_labels(labels, path):
    numbered = [each | {"id": id} for id, each in enumerate(labels["annotations"], 1)]
    path.write_text(json.dumps(labels | {"annotations": numbered}, default=bytes.decode))
    return path


def copied(rows, key):
    return [row | {key: f"{copy}-{row[key]}"} for copy in range(COPIES) for row in rows]


def both_ways(title, **options):
    words = []
    for name, value in options.items():
        for each in value if isinstance(value, list) else [value]:
            words += [f"--{name.replace('_', '-')}", *([] if each is True else [each])]
    measure(f"{title}, CLI", "-m", "frcnn_cli", "eval", *words)
    start = time.perf_counter()
    with contextlib.redirect_stderr(io.StringIO()):
        evaluate(**options)
    print(f"{title}, Python: {time.perf_counter() - start:.1f} s", flush=True)


def boxes(test, results, folder):
    labels = as_coco(test)
    for image, path in zip(labels["images"], test.paths.tolist(), strict=True):
        image["file_name"] = path
    truth = save_labels(labels, folder / "labels.json")
    measure("frcnn", "-m", "frcnn_cli", "eval", "--dataset", truth, "--detections", results)
    measure("pycocotools", "-c", PEER, truth, results, "bbox")


def features(test, folder):
    masks = {"metric": "coco-mask-ap"}
    both_ways(
        "Mask AP of the bundled model, 210 images",
        dataset="voc2007",
        **masks,
        save_results=True,
        out=folder,
    )
    rows = json.loads((folder / "results.json").read_text())
    del rows[0]["frcnn"]
    (results := folder / "many.json").write_text(json.dumps(copied(rows, "image_id")))
    labels = as_coco(sized_by_masks(test.where(MaskedImages.of(test).chosen)), masks=True)
    labels["images"] = copied(labels["images"], "id")
    labels["annotations"] = copied(labels["annotations"], "image_id")
    truth = save_labels(labels, folder / "labels.json")
    title = f"Mask AP of {COPIES * len(rows):,} saved results in {len(labels['images']):,} images"
    both_ways(title, dataset=truth, detections=results, **masks, min_precision=0.95)
    measure(f"{title}, pycocotools", "-c", PEER, truth, results, "segm")

    few = {"dataset": "voc2007", "limit": 30}
    both_ways("One model, 30 images", **few, min_precision=0.95)
    both_ways("With --report", **few, report=True, out=folder)
    both_ways("Two models compared", **few, model=["voc-compact"] * 2)
    both_ways("With --tile, 5 images", dataset="voc2007", limit=5, tile=True)


def main():
    test = open_source("voc2007").load("test")
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1:]:
            boxes(test, sys.argv[1], Path(folder))
        else:
            features(test, Path(folder))


if __name__ == "__main__":
    main()
