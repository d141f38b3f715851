"""Add model-labelled masks to part of VOC 2007 trainval, by prompting SAM with its true boxes.

Usage: python tools/label_masks.py OUT.json [--images 1200] [--check]; it needs `transformers`.

The result is a COCO file of trainval's own masked images and as many further ones. `--check`
instead prints how well SAM's masks match VOC's own.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from transformers import SamModel

from frcnn_cli.data.media.images import load_picture
from frcnn_cli.data.sources import open_source
from frcnn_cli.geometry import to_xywh
from frcnn_cli.machine import reuse_freed_memory
from frcnn_cli.masks import MaskPatch, encode

SAM = "facebook/sam-vit-base"
CELLS = 28
"""Of SAM's 64 a side, only this corner is computed: two of its attention windows, or 448 pixels."""
MEAN, STD = torch.tensor([123.675, 116.28, 103.53]), torch.tensor([58.395, 57.12, 57.375])


def load_sam():
    sam = SamModel.from_pretrained(SAM, use_kernels=False).eval().requires_grad_(False)
    encoder = sam.vision_encoder
    encoder.patch_embed.image_size = (16 * CELLS, 16 * CELLS)
    encoder.pos_embed.data = encoder.pos_embed[:, :CELLS, :CELLS]
    for block in encoder.layers:
        for offsets in () if block.window_size else (block.attn.rel_pos_h, block.attn.rel_pos_w):
            offsets.data = offsets[64 - CELLS : 63 + CELLS]
    encoder.bfloat16()
    return sam


def outline(sam, path, boxes):
    """`[K, H, W]` masks for `[K, 4]` boxes."""
    pixels = torch.tensor(np.asarray(load_picture(path).image))
    height, width = pixels.shape[:2]
    side = max(height, width)
    square = F.pad(((pixels - MEAN) / STD).permute(2, 0, 1), (0, side - width, 0, side - height))
    square = F.interpolate(square[None], 16 * CELLS, mode="bilinear", antialias=True)
    corners = torch.tensor(boxes * 16 * CELLS / side, dtype=torch.float32)
    prompts, no_mask = sam.prompt_encoder(None, None, corners[None], None)
    logits, _ = sam.mask_decoder(
        sam.get_image_embeddings(square.bfloat16()).float(),
        sam.get_image_wide_positional_embeddings()[..., :CELLS, :CELLS],
        prompts,
        no_mask[..., :CELLS, :CELLS],
        multimask_output=False,
    )
    return (F.interpolate(logits[0], side, mode="bilinear")[:, 0, :height, :width] > 0).numpy()


def check(sam, dataset):
    overlaps = []
    for image in range(len(dataset)):
        masks = outline(sam, dataset.path(image), dataset.objects_in(image)["box"])
        truth = dataset.truth(image).masks
        overlaps += list((masks & truth).sum((1, 2)) / (masks | truth).sum((1, 2)).clip(1))
    print(f"Mean IoU {np.mean(overlaps):.3f} over {len(overlaps)} objects")


def annotations(sam, dataset, image):
    objects, size = dataset.objects_in(image), dataset.sizes[image].tolist()
    run_lengths = dataset.run_lengths_in(image)
    if not any(run_lengths):
        masks = outline(sam, dataset.path(image), objects["box"])
        run_lengths = [encode(MaskPatch(0, 0, mask), size) for mask in masks]
    for each, counts in zip(objects, run_lengths, strict=True):
        yield {
            "image_id": image,
            "category_id": int(each["label"]),
            "bbox": to_xywh(each["box"]).tolist(),
            "segmentation": {"size": size[::-1], "counts": counts} if counts else [],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--images", type=int, default=1200)
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    reuse_freed_memory()
    source, sam = open_source("voc2007"), load_sam()
    masked = source.load("segmentation-trainval")
    if options.check:
        return check(sam, masked.sample(options.images, 0))
    trainval = source.load("trainval")
    further = trainval.having_ids(masked.ids, invert=True).sample(options.images, 0)
    dataset = trainval.having_ids([*masked.ids, *further.ids])
    rows = [row for image in range(len(dataset)) for row in annotations(sam, dataset, image)]
    labels = {
        "images": [
            {"id": image, "file_name": dataset.path(image).name, "width": width, "height": height}
            for image, (width, height) in enumerate(dataset.sizes.tolist())
        ],
        "annotations": [{"id": number, **row} for number, row in enumerate(rows)],
        "categories": [{"id": label, "name": name} for label, name in enumerate(dataset.classes)],
    }
    options.out.write_text(json.dumps(labels))


if __name__ == "__main__":
    main()
