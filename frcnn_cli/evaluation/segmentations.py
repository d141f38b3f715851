"""Masks for scoring, always as COCO's run lengths, and which images they allow to be judged."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from hotcoco import mask
from numpy.typing import NDArray

from frcnn_cli.console import counted
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.geometry import to_xywh

Rle = dict[str, Any]


class MaskedImages(NamedTuple):
    chosen: NDArray[np.bool_]
    """The images on which masks can be judged: those with a mask, or with no object at all."""
    notes: list[str]

    @staticmethod
    def of(dataset: Dataset) -> "MaskedImages":
        owners = dataset.objects["image"]
        objects, masks = (
            np.bincount(each, minlength=len(dataset)) for each in (owners, owners[dataset.masked])
        )
        chosen, notes = (masks > 0) | (objects == 0), []
        if without := int((~chosen).sum()):
            notes.append(
                f"Left out {without:,} of {counted(len(dataset), 'image')}, whose objects have "
                f"no masks, such as {dataset.paths[~chosen][0]}"
            )
        if len(boxed := owners[chosen[owners] & ~dataset.masked]):
            notes.append(
                f"Not scored: {counted(len(boxed), 'object')} with no mask, nor the detections "
                f"on them, such as in {dataset.paths[boxed[0]]}"
            )
        return MaskedImages(chosen, notes)


def as_rles(dataset: Dataset, images: NDArray[np.int64], counts: Any) -> list[Rle]:
    """Compressed `counts`, each with the size of its image."""
    sizes = dataset.sizes[images, ::-1].tolist()
    return [{"size": size, "counts": text} for size, text in zip(sizes, counts, strict=True)]


def true_rles(dataset: Dataset) -> list[Rle]:
    """Each object's mask; for one that has none, all the pixels that its box touches."""
    counts = [text for image in range(len(dataset)) for text in dataset.run_lengths_in(image)]
    rles = as_rles(dataset, dataset.objects["image"], counts)
    for at in np.flatnonzero(~dataset.masked).tolist():
        box = dataset.objects["box"][at]
        whole = to_xywh(np.concatenate([np.floor(box[:2]), np.ceil(box[2:])]))
        rles[at] = mask.frBbox(whole.tolist(), *rles[at]["size"])
    return rles


def sized_by_masks(dataset: Dataset) -> Dataset:
    """With each object's area taken from its mask, as COCO's own labels have it."""
    objects = dataset.objects.copy()
    objects["area"] = mask.area(true_rles(dataset))
    return replace(dataset, objects=objects)
