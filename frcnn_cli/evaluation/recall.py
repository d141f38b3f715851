"""How many objects a ranked list of proposals covers, whatever their class."""

from collections.abc import Iterable

import numpy as np

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation.results import Score
from frcnn_cli.geometry import Array, box_iou

IOUS = np.arange(50, 100, 5) / 100
COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


def ranked_boxes(results: Array, images: int) -> list[Array]:
    """A table of detections as each image's proposals."""
    results = results[np.lexsort((-results["score"], results["image"]))]
    return np.split(results["box"], np.searchsorted(results["image"], np.arange(1, images)))


def recall_score(dataset: Dataset, proposals: Iterable[Array]) -> Score:
    """From each image's ranked boxes. `map` is the recall of all of them at IoU 0.5."""
    rows, labels, lengths = [], [], []
    for image, boxes in enumerate(proposals):
        lengths.append(len(boxes))
        own = dataset.objects_in(image)
        for each in own[~(own["difficult"] | own["crowd"])]:
            so_far = np.maximum.accumulate(np.append(0, box_iou(boxes, each["box"])))
            rows.append(so_far[np.minimum([*COUNTS, len(boxes)], len(boxes))])
            labels.append(each["label"])
    if not rows:
        return Score("recall", None, {})
    counts = [*(count for count in COUNTS if count < max(lengths)), max(1, *lengths)]
    best = np.array(rows)[:, [*range(len(counts) - 1), -1]]
    by_iou = (best[:, -1:] >= IOUS).mean(axis=0)
    by_class = {dataset.classes[c]: best[np.equal(labels, c), -1] for c in np.unique(labels)}
    stats: dict[str, float | None] = {
        "AR": float(by_iou.mean()),
        "MABO": float(np.mean([overlaps.mean() for overlaps in by_class.values()])),
        "boxes an image": float(np.mean(lengths)),
        **{f"IoU {iou:.2f}": float(recall) for iou, recall in zip(IOUS, by_iou, strict=True)},
        **{
            f"top {n}": float(recall)
            for n, recall in zip(counts, (best >= 0.5).mean(0), strict=True)
        },
    }
    per_class = {name: float((overlaps >= 0.5).mean()) for name, overlaps in by_class.items()}
    return Score("recall", float(by_iou[0]), per_class, stats)
