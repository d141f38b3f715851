"""torchvision's tutorial recipe on a dataset, for as long as `frcnn train --minutes` gets.

Usage: python -m benchmarks.torchvision_fine_tuning DATASET MINUTES [--coco]

It starts from timm's ImageNet weights or, with --coco, downloads torchvision's COCO ones.
"""

import argparse
import itertools
import random
import time

import timm
import torch
from PIL import Image
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn as build
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.transforms.functional import to_tensor

from benchmarks.contenders import prepare_for_fine_tuning
from frcnn_cli import Detections
from frcnn_cli.data.sources import open_source
from frcnn_cli.evaluation.results import tabulate
from frcnn_cli.evaluation.scoring import score_table
from frcnn_cli.machine import reuse_freed_memory

RATE, BATCH, WARM_UP_STEPS = 0.005, 2, 30


def starting_model(coco, classes):
    model = build(weights="COCO_V1") if coco else build(weights_backbone=None)
    if not coco:
        body = model.backbone.body
        weights = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True).state_dict()
        # The same layers in the same order, under other names; then timm's classifier.
        body.load_state_dict(dict(zip(body.state_dict(), weights.values(), strict=False)))
        prepare_for_fine_tuning(body, "7")
    model.roi_heads.box_predictor = FastRCNNPredictor(1024, classes + 1)
    model.roi_heads.score_thresh = 0.01
    return model


def example(dataset, image):
    pixels, objects = (
        to_tensor(Image.open(dataset.path(image)).convert("RGB")),
        dataset.objects_in(image),
    )
    boxes = torch.tensor(objects["box"].tolist()).reshape(-1, 4)
    if random.random() < 0.5:
        pixels, boxes[:, [0, 2]] = pixels.flip(2), pixels.shape[2] - boxes[:, [2, 0]]
    return pixels, {"boxes": boxes, "labels": torch.tensor(objects["label"] + 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("minutes", type=float)
    parser.add_argument("--coco", action="store_true")
    options = parser.parse_args()
    reuse_freed_memory()
    torch.set_flush_denormal(True)
    random.seed(0), torch.manual_seed(0)
    source = open_source(options.dataset)
    train, test = source.load(source.train_split), source.load(source.test_split)
    model = starting_model(options.coco, len(train.classes)).train()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.SGD(weights, RATE, momentum=0.9, weight_decay=5e-4)
    start = time.monotonic()
    for step in itertools.count(1):
        if (progress := (time.monotonic() - start) / 60 / options.minutes) >= 1:
            break
        decay = 0.1 if progress > 0.8 else 1
        optimizer.param_groups[0]["lr"] = RATE * min(1, step / WARM_UP_STEPS) * decay
        batch = [example(train, image) for image in random.sample(range(len(train)), BATCH)]
        sum(model(*map(list, zip(*batch, strict=True))).values()).backward()
        optimizer.step()
        optimizer.zero_grad()

    found = []
    with torch.inference_mode():
        for image in range(len(test)):
            photo = Image.open(test.path(image)).convert("RGB")
            (out,) = model.eval()([to_tensor(photo)])
            arrays = out["boxes"].numpy(), out["scores"].numpy(), out["labels"].numpy() - 1
            found.append(Detections(*arrays, train.classes, *photo.size))
    score = score_table(test, tabulate(found, test.classes), "voc07").map
    print(f"{step * BATCH / len(train):.1f} epochs; mAP (voc07) {score:.3f}")


if __name__ == "__main__":
    main()
