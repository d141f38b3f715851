"""Running a model over a dataset, and scoring detections by a named metric."""

from collections.abc import Iterator
from itertools import chain, takewhile, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted, notice, track
from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.detections import Detections
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.evaluation.coco_ap import coco_score
from frcnn_cli.evaluation.localisation import localisation_score
from frcnn_cli.evaluation.results import Predictions, Score
from frcnn_cli.evaluation.voc_ap import voc_score
from frcnn_cli.geometry import Array
from frcnn_cli.inference.backends.base import Backend, aspect_ratio
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.io.zoo import ModelFiles
from frcnn_cli.parallel import ordered_map, sorted_map
from frcnn_cli.precision import Precision
from frcnn_cli.proposals.sources import CachedSearch, ProposalSource
from frcnn_cli.serving.engines import open_backend, open_proposer


def score_table(dataset: Dataset, results: NDArray[np.void], metric: str) -> Score:
    if metric == "coco-ap":
        return coco_score(dataset, results)
    if metric == "imagenet-loc":
        return localisation_score(dataset, results)
    return voc_score(dataset, results, metric)


def proposals_for(config: ModelConfig, listed: dict[Path, Array] | None) -> ProposalSource | None:
    """Where a model that takes proposals gets a dataset's: from a file's, or else by search."""
    if not config.proposals:
        return None
    return listed.__getitem__ if listed else CachedSearch(config.proposals.mode)


def detect_share(
    backend: Backend, dataset: Dataset, group: ProcessGroup, proposals: ProposalSource | None = None
) -> Iterator[Detections]:
    """Detect in this process's images: every nth, from its rank on."""
    paths = [dataset.path(image) for image in range(group.rank, len(dataset), group.size)]
    boxes = ordered_map(proposals, paths, usable_cores()) if proposals else [None] * len(paths)
    return sorted_map(
        lambda each: backend.detect(each[0], proposals=each[1]),
        zip(paths, boxes, strict=True),
        backend.workers,
        (lambda each: aspect_ratio(each[0])) if backend.prefers_equal_shapes else None,
    )


def join_shares(share: list[Detections], group: ProcessGroup) -> list[Detections]:
    """All processes' detections in the dataset's order, up to the first image left undone."""
    in_order = chain.from_iterable(zip_longest(*group.gather(share)))
    return list(takewhile(lambda found: found is not None, in_order))


def run_model(
    files: ModelFiles,
    engine: str,
    dataset: Dataset,
    listed: dict[Path, Array] | None,
    group: ProcessGroup,
    precision: Precision = "float32",
) -> Predictions:
    """A model's detections, made from the `listed` proposals if there are any."""
    # A group does without an export, which each of its members would make.
    images = len(dataset) if group.size == 1 else None
    backend = open_backend(files, group.device, images, engine, precision)
    _explain_limits(backend, dataset)
    if (rule := backend.info.config.proposals) and not listed:
        notice(f"Proposals: the best {rule.count:,} of selective search ({rule.mode})")
    elif listed and not rule:
        raise UsageError(f"The graph {files.name} takes no proposals.")
    proposals = proposals_for(backend.info.config, listed)
    return Predictions.of(_detect_all(backend, dataset, group, proposals))


def run_proposer(
    files: ModelFiles, dataset: Dataset, group: ProcessGroup, precision: Precision
) -> list[Array]:
    """The regions that a model finds for itself in each image."""
    backend = open_proposer(files, group.device, precision)
    return [each.boxes for each in _detect_all(backend, dataset, group)]


def _detect_all(
    backend: Backend, dataset: Dataset, group: ProcessGroup, proposals: ProposalSource | None = None
) -> list[Detections]:
    share = detect_share(backend, dataset, group, proposals)
    return join_shares(list(track(share, -(-len(dataset) // group.size), "Evaluating")), group)


def _explain_limits(backend: Backend, dataset: Dataset) -> None:
    """Say what would otherwise lower the score unseen."""
    known = set(match_classes(backend.info.classes, dataset.classes))
    if dataset.classes and known == {-1}:
        raise FrcnnError(
            f"The model's classes ({', '.join(backend.info.classes)}) and the dataset's "
            f"({', '.join(dataset.classes)}) have none in common."
        )
    labelled = np.unique(dataset.objects["label"]).tolist()
    if unknown := [dataset.classes[label] for label in labelled if label not in known]:
        notice(f"The model lacks {counted(len(unknown), 'class')}, scored 0: {', '.join(unknown)}")
    limit = backend.info.config.output.max_detections
    if crowded := int((np.bincount(dataset.objects["image"]) > limit).sum()):
        notice(f"{counted(crowded, 'image')} with more objects than the model's limit of {limit}")
