"""Exporting a model, with its own data at hand to calibrate and to measure the cost."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import notice
from frcnn_cli.data.media.images import load_picture
from frcnn_cli.data.named import NAMED_SETS, is_downloaded
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import UsageError
from frcnn_cli.evaluation.scoring import run_model, score_table
from frcnn_cli.files import new_run_folder
from frcnn_cli.inference.agreement import Agreement
from frcnn_cli.inference.graph_cache import CachedGraph, favours_onnx
from frcnn_cli.models.zoo import ModelFiles
from frcnn_cli.workflows.lookup import TestSet, load_test_set, training_set_of

CALIBRATION_IMAGES = 32


class Cost(NamedTuple):
    metric: str
    before: float
    after: float


def ship(
    files: ModelFiles,
    out: Path | None,
    half: bool,
    int8: bool,
    dataset: str | None,
    limit: int,
    device: str,
) -> tuple[Path, Agreement, Cost | None]:
    from frcnn_cli.inference.export import export_onnx
    from frcnn_cli.models.model_file import load_any

    model, info = load_any(files)
    dataset = (dataset or _own_set_at_hand(files)) if half or int8 else None
    if int8 and not dataset:
        raise UsageError("--int8 needs --dataset, to calibrate on and to measure its cost.")
    test = load_test_set(dataset, None, files) if dataset else None
    before = _score(files, test, limit, "cpu") if test else None

    notice("Exporting, which takes about half a minute")
    path = out or new_run_folder("export") / "model.onnx"
    agreement = export_onnx(model, info, path, half, _samples(test) if test and int8 else None)
    if not (half or int8 or files.graph) and favours_onnx(info.config):
        with suppress(OSError):  # A copy lets `detect` do without torch from now on.
            CachedGraph(files).store(path, info.config)
    if test is None or before is None:
        return path, agreement, None
    after = _score(ModelFiles(str(path), None, path), test, limit, device)
    return path, agreement, Cost(test.source.metric, before, after)


def _own_set_at_hand(files: ModelFiles) -> str | None:
    """An export never starts a dataset's download unasked."""
    own = training_set_of(files)
    return (
        own if own and (is_downloaded(own) if own in NAMED_SETS else Path(own).exists()) else None
    )


def _samples(test: TestSet) -> Iterator[NDArray[np.uint8]]:
    source = test.source
    part = source.load(source.train_split or test.split).sample(CALIBRATION_IMAGES, 0)
    return (np.asarray(load_picture(part.path(image)).image) for image in range(len(part)))


def _score(files: ModelFiles, test: TestSet, limit: int, device: str) -> float:
    part = test.first(limit)
    results = run_model(files, "auto", part, None, ProcessGroup(device))
    return score_table(part, results, test.source.metric).required_map
