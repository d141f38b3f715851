"""Running a model over a dataset, and scoring detections by a named metric."""

from collections.abc import Iterator
from itertools import chain, takewhile, zip_longest

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted, notice, track
from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.detections import Detections
from frcnn_cli.distributed import Team
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.coco_ap import coco_score
from frcnn_cli.evaluation.recall import recall_score
from frcnn_cli.evaluation.results import Score, tabulate
from frcnn_cli.evaluation.voc_ap import voc_score
from frcnn_cli.inference.backend import Backend
from frcnn_cli.inference.engines import open_backend, open_proposer
from frcnn_cli.models.catalog import ModelFiles
from frcnn_cli.parallel import ordered_map


def score_table(dataset: Dataset, results: NDArray[np.void], metric: str) -> Score:
    if metric == "coco-ap":
        return coco_score(dataset, results)
    if metric == "recall":
        return recall_score(dataset, results)
    return voc_score(dataset, results, metric)


def detect_share(backend: Backend, dataset: Dataset, team: Team) -> Iterator[Detections]:
    """Detect in this process's images: every nth, from its rank on."""
    paths = map(dataset.path, range(team.rank, len(dataset), team.size))
    return ordered_map(backend.detect, paths, backend.workers)


def join_shares(share: list[Detections], team: Team) -> list[Detections]:
    """All processes' detections in the dataset's order, up to the first image left undone."""
    in_order = chain.from_iterable(zip_longest(*team.gather(share)))
    return list(takewhile(lambda found: found is not None, in_order))


def run_model(
    files: ModelFiles, engine: str, dataset: Dataset, metric: str, team: Team
) -> NDArray[np.void]:
    """The table of a model's detections or, for the metric `recall`, of its proposals."""
    if metric == "recall":
        backend = open_proposer(files, team.device)
    else:
        # A team does without an export, which each of its members would make.
        backend = open_backend(files, team.device, len(dataset) if team.size == 1 else None, engine)
        _explain_limits(backend, dataset)
    share = track(detect_share(backend, dataset, team), -(-len(dataset) // team.size), "Evaluating")
    found = join_shares(list(share), team)
    return tabulate(found, backend.info.classes if metric == "recall" else dataset.classes)


def _explain_limits(backend: Backend, dataset: Dataset) -> None:
    """Say what would otherwise lower the score unseen."""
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
        notice(f"{counted(crowded, 'image')} with more objects than the model's limit of {limit}")
