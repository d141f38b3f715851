"""COCO AP of saved detections on VOC 2007 test, beside pycocotools; both as whole processes.

Usage: python -m benchmarks.coco_scoring RESULTS.json   (from frcnn eval --save-results)
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.large_inputs import measure
from frcnn_cli.data.sources import open_source
from frcnn_cli.evaluation.coco_ap import as_coco

PEER = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[1])
evaluation = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
"""


def main():
    test = open_source("voc2007").load("test")
    labels = as_coco(test)
    for image in labels["images"]:
        image.update(id=str(test.ids[image["id"]]), file_name=str(test.path(image["id"])))
    for each in labels["annotations"]:
        each.update(image_id=str(test.ids[each["image_id"]]), category_id=each["category_id"] + 1)
    for category in labels["categories"]:
        category.update(id=category["id"] + 1, name=test.classes[category["id"]])
    with tempfile.TemporaryDirectory() as folder:
        (truth := Path(folder, "labels.json")).write_text(json.dumps(labels | {"info": {}}))
        measure("frcnn", "-m", "frcnn_cli", "eval", "--dataset", truth, "--detections", sys.argv[1])
        measure("pycocotools", "-c", PEER, truth, sys.argv[1])


if __name__ == "__main__":
    main()
