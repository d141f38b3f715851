"""Running a model over a dataset, and scoring detections by a named metric."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, takewhile, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted, notice, track
from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.media.images import load_picture
from frcnn_cli.detections import MASKS, RUN_LENGTHS, Detections
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.results import MASK_AP, Predictions, Score
from frcnn_cli.evaluation.segmentations import MaskedImages
from frcnn_cli.geometry import Array
from frcnn_cli.inference.backends.base import Backend, aspect_ratio
from frcnn_cli.inference.tiling import detect_tiled
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.io.zoo import ModelFiles
from frcnn_cli.parallel import ordered_map, sorted_map
from frcnn_cli.precision import Precision
from frcnn_cli.proposals.sources import CachedSearch, ProposalSource
from frcnn_cli.serving.detector import TILES_PER_IMAGE
from frcnn_cli.serving.engines import open_backend, open_proposer
from frcnn_cli.serving.model_settings import was_trained_on_tiles


def score_table(dataset: Dataset, results: NDArray[np.void], metric: str) -> Score:
    found = Predictions(results, dataset.classes)
    if metric == MASK_AP:
        chosen = MaskedImages.of(dataset).chosen
        dataset, found = dataset.where(chosen), found.of_images(chosen)
    return Assessment(dataset, found, metric).score


def proposals_for(config: ModelConfig, listed: dict[Path, Array] | None) -> ProposalSource | None:
    """Where a model that takes proposals gets a dataset's: from a file's, or else by search."""
    if not config.proposals:
        return None
    return listed.__getitem__ if listed else CachedSearch(config.proposals.mode)


def detect_share(
    backend: Backend,
    dataset: Dataset,
    group: ProcessGroup,
    proposals: ProposalSource | None = None,
    tile: bool | None = None,
) -> Iterator[Detections]:
    """Detect in this process's images: every nth, from its rank on.

    By default, tiles are for a model that learnt from tiles.
    """
    paths = [dataset.path(image) for image in range(group.rank, len(dataset), group.size)]
    if _tiles(backend, tile):
        return (_compact(detect_tiled(backend, load_picture(path).image)) for path in paths)
    boxes = ordered_map(proposals, paths, usable_cores()) if proposals else [None] * len(paths)
    return sorted_map(
        lambda each: _compact(backend.detect(each[0], proposals=each[1])),
        zip(paths, boxes, strict=True),
        backend.workers,
        (lambda each: aspect_ratio(each[0])) if backend.prefers_equal_shapes else None,
    )


def _tiles(backend: Backend, asked: bool | None) -> bool:
    return bool(backend.info.tile and not backend.info.only_size) if asked is None else asked


def _compact(found: Detections) -> Detections:
    """With masks as run lengths, a tenth of the size of a model's probabilities."""
    if MASKS not in found.extras:
        return found
    return replace(found, extras={RUN_LENGTHS: np.array(found.run_lengths(), dtype=object)})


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
    masks: bool = False,
    tile: bool | None = None,
) -> Predictions:
    """A model's detections, made from the `listed` proposals if there are any."""
    # A group does without an export, which each of its members would make.
    tiled = was_trained_on_tiles(files) if tile is None else tile
    runs = len(dataset) * (TILES_PER_IMAGE if tiled else 1) if group.size == 1 else None
    backend = open_backend(files, group.device, runs, engine, precision, masks=masks)
    if tile is None and _tiles(backend, tile):
        notice("Detecting in tiles, as this model learnt; --no-tile takes each image whole.")
    tile = _tiles(backend, tile)
    if tile and listed:
        raise UsageError("A file's proposals are for whole images. Give --no-tile with them.")
    _explain_limits(files.name, backend, dataset, tile)
    if (rule := backend.info.config.proposals) and not listed:
        notice(f"Proposals: the best {rule.count:,} of selective search ({rule.mode})")
    elif listed and not rule:
        raise UsageError(f"The graph {files.name} takes no proposals.")
    proposals = proposals_for(backend.info.config, listed)
    found = Predictions.of(_detect_all(backend, dataset, group, proposals, tile))
    return replace(found, exclusive_classes=backend.info.has_exclusive_classes)


def run_proposer(
    files: ModelFiles, dataset: Dataset, group: ProcessGroup, precision: Precision
) -> list[Array]:
    """The regions that a model finds for itself in each image."""
    backend = open_proposer(files, group.device, precision)
    return [each.boxes for each in _detect_all(backend, dataset, group, None, False)]


def _detect_all(
    backend: Backend,
    dataset: Dataset,
    group: ProcessGroup,
    proposals: ProposalSource | None,
    tile: bool,
) -> list[Detections]:
    share = detect_share(backend, dataset, group, proposals, tile)
    return join_shares(list(track(share, -(-len(dataset) // group.size), "Evaluating")), group)


def _explain_limits(name: str, backend: Backend, dataset: Dataset, tile: bool) -> None:
    """Say what would otherwise lower the score unseen."""
    known = set(match_classes(backend.info.classes, dataset.classes))
    if dataset.classes and known == {-1}:
        raise FrcnnError(
            f"The classes of {name} ({', '.join(backend.info.classes)}) and the dataset's "
            f"({', '.join(dataset.classes)}) have none in common."
        )
    labelled = np.unique(dataset.objects["label"]).tolist()
    if unknown := [dataset.classes[label] for label in labelled if label not in known]:
        notice(f"{name} lacks {counted(len(unknown), 'class')}, scored 0: {', '.join(unknown)}")
    limit = backend.info.config.output.max_detections
    if not tile and (crowded := int((np.bincount(dataset.objects["image"]) > limit).sum())):
        notice(f"{counted(crowded, 'image')} with more objects than the model's limit of {limit}")
