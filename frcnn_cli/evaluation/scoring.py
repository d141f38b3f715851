"""Running a model over a dataset, and scoring detections by a named metric."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted, notice, track
from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.coco_ap import coco_score
from frcnn_cli.evaluation.results import Score, tabulate
from frcnn_cli.evaluation.voc_ap import voc_score
from frcnn_cli.inference.backend import Backend
from frcnn_cli.parallel import ordered_map


def detect_dataset(backend: Backend, dataset: Dataset) -> Iterator[Detections]:
    return ordered_map(backend.detect, map(dataset.path, range(len(dataset))), backend.workers)


def score_table(dataset: Dataset, results: NDArray[np.void], metric: str) -> Score:
    if metric == "coco-ap":
        return coco_score(dataset, results)
    return voc_score(dataset, results, metric)


def score_results(dataset: Dataset, found: Sequence[Detections], metric: str) -> Score:
    return score_table(dataset, tabulate(found, dataset.classes), metric)


def score_model(backend: Backend, dataset: Dataset, metric: str) -> Score:
    """Evaluate with progress, and say what would otherwise lower the score unseen."""
    known = set(match_classes(backend.info.classes, dataset.classes))
    unknown = [name for label, name in enumerate(dataset.classes) if label not in known]
    if unknown and len(unknown) == len(dataset.classes):
        raise FrcnnError(
            f"The model's classes ({', '.join(backend.info.classes)}) and the dataset's "
            f"({', '.join(unknown)}) have none in common."
        )
    if unknown:
        notice(f"The model lacks {counted(len(unknown), 'class')}, scored 0: {', '.join(unknown)}")
    limit = backend.info.config.output.max_detections
    if crowded := int((np.bincount(dataset.objects["image"]) > limit).sum()):
        notice(
            f"The model finds at most {limit} objects, fewer than {counted(crowded, 'image')} hold."
        )
    found = list(track(detect_dataset(backend, dataset), len(dataset), "Evaluating"))
    return score_results(dataset, found, metric)
