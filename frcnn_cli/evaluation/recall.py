"""How many objects a ranked list of proposals covers, whatever their class."""

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.results import Score
from frcnn_cli.geometry import box_iou

IOUS = np.arange(50, 100, 5) / 100
COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


def recall_score(dataset: Dataset, proposals: NDArray[np.void]) -> Score:
    """`map` is the recall of all proposals at IoU 0.5, over all objects."""
    proposals = proposals[np.lexsort((-proposals["score"], proposals["image"]))]
    starts = np.searchsorted(proposals["image"], np.arange(len(dataset) + 1))
    most = max(1, int(np.diff(starts).max()))
    counts = np.array([*(count for count in COUNTS if count < most), most])
    objects = dataset.objects[~(dataset.objects["difficult"] | dataset.objects["crowd"])]
    if not len(objects):
        return Score("recall", None, {})
    best = np.zeros((len(objects), len(counts)))
    for row, (image, box) in enumerate(zip(objects["image"], objects["box"], strict=True)):
        overlaps = box_iou(proposals["box"][starts[image] : starts[image + 1]], box)
        so_far = np.maximum.accumulate(np.append(0, overlaps))
        best[row] = so_far[np.minimum(counts, len(overlaps))]

    by_iou = (best[:, -1:] >= IOUS).mean(axis=0)
    by_class = {
        dataset.classes[c]: best[objects["label"] == c, -1] for c in np.unique(objects["label"])
    }
    stats: dict[str, float | None] = {
        "AR": float(by_iou.mean()),
        "MABO": float(np.mean([overlaps.mean() for overlaps in by_class.values()])),
        **{f"IoU {iou:.2f}": float(recall) for iou, recall in zip(IOUS, by_iou, strict=True)},
        **{
            f"top {n}": float(recall)
            for n, recall in zip(counts, (best >= 0.5).mean(0), strict=True)
        },
    }
    per_class = {name: float((overlaps >= 0.5).mean()) for name, overlaps in by_class.items()}
    return Score("recall", float(by_iou[0]), per_class, stats)
