"""`frcnn export`: a model as one ONNX graph, and what a smaller graph costs in mAP."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from frcnn_cli import arguments
from frcnn_cli.console import notice
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.folder_names import WHOLE
from frcnn_cli.data.media.images import Size, load_picture
from frcnn_cli.data.sources import is_at_hand
from frcnn_cli.devices import require_device
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import UsageError
from frcnn_cli.evaluation.out_folder import is_among
from frcnn_cli.evaluation.scoring import run_model, score_table
from frcnn_cli.files import new_run_folder
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.checkpoint_options import CheckpointOptions, checkpoint_hints
from frcnn_cli.models.io.zoo import ModelFiles
from frcnn_cli.serving.graph_cache import CachedGraph
from frcnn_cli.workflows.keywords import (
    NameOrPath,
    as_list,
    as_typed,
    existing_path,
    require_count,
)
from frcnn_cli.workflows.lineage import training_sets_of
from frcnn_cli.workflows.lookup import NothingToScore, TestSet, chosen_or_newest, load_test_set

CALIBRATION_IMAGES = 32


@dataclass(frozen=True)
class Export:
    """What `export` wrote. The last three are None unless a smaller graph's cost was measured."""

    path: Path
    checked_detections: int
    """How many detections torch gave on the test pictures."""
    matched_detections: int
    """How many of those ONNX Runtime gave too."""
    metric: str | None = None
    float32_map: float | None = None
    exported_map: float | None = None


class _Form(NamedTuple):
    shape: Size | None
    half: bool
    masks: bool


def export(
    model: NameOrPath | None = None,
    *,
    onnx: bool = True,
    out: NameOrPath | None = None,
    shape: arguments.Numbers | None = None,
    masks: bool = True,
    half: bool = False,
    int8: bool = False,
    dataset: NameOrPath | Iterable[NameOrPath] | None = None,
    images: NameOrPath | None = None,
    limit: int = 200,
    device: str = "auto",
    svd: bool = False,
    svd_ranks: arguments.Numbers | None = None,
    proposal_count: int | None = None,
    **checkpoint: Unpack[CheckpointOptions],
) -> Export:
    """Write a model as one ONNX graph, after checking it against torch.

    The keywords are the options of `frcnn export`. Notices go to stderr.
    """
    if not onnx:
        raise UsageError("ONNX is the only format.")
    if half and int8:
        raise UsageError("Give --half or --int8, not both.")
    path = None if out is None else Path(out).expanduser()
    if path and (path.suffix.lower() != ".onnx" or path.is_dir()):
        raise UsageError(f"--out must be a file that ends in .onnx, which {path} is not.")
    form = _Form(arguments.parse_shape(shape), half, masks)
    require_count("--limit", limit)
    require_device(device)
    datasets, image_folder = as_list("--dataset", dataset), existing_path("--images", images)
    overrides = Overrides(arguments.svd_ranks(svd, svd_ranks), proposal_count)
    files = chosen_or_newest(as_typed(model) if model else None, checkpoint_hints(**checkpoint))
    names = checkpoint.get("class_names")
    names_file = names if isinstance(names, str | os.PathLike) else None
    _protect(path, filter(None, (files.weights, files.graph, names_file)))
    files = files.with_weights().overridden(overrides)

    test = _test_set(files, datasets, image_folder) if half or int8 else None
    if int8 and not test:
        raise UsageError("--int8 needs --dataset, to calibrate on and to measure its cost.")
    if form.shape and (half or int8):
        notice("The cost in mAP is measured only without --shape, since test images vary in size.")
    elif half and not test:
        notice("Give --dataset to measure what half precision costs in mAP.")
    if (datasets or image_folder) and not (half or int8):
        notice("The dataset is not read: only --half and --int8 need one.")
    if not test:
        return Export(*_write_graph(files, path, form, None))

    part, metric = test.first(limit), test.source.metric
    calibration = test.source.training_images().sample(CALIBRATION_IMAGES, 0) if int8 else None
    _protect(path, [*test.source.label_files, *part.paths, *(calibration or part).paths])
    if form.shape:
        return Export(*_write_graph(files, path, form, calibration))
    before = _map(files, part, metric, "cpu")
    path, checked, matched = _write_graph(files, path, form, calibration)
    after = _map(ModelFiles(str(path), None, path), part, metric, device)
    return Export(path, checked, matched, metric, before, after)


def _protect(out: Path | None, inputs: Iterable[NameOrPath]) -> None:
    if out and is_among(out, inputs):
        raise UsageError(f"--out {out} is one of this export's inputs; give another name.")


def _test_set(files: ModelFiles, datasets: list[str], images: Path | None) -> TestSet | None:
    """By default the model's own sets, if at hand: an export never starts a download unasked."""
    own = () if datasets else training_sets_of(files)[0]
    if not (datasets or (own and all(map(is_at_hand, own)))):
        return None
    try:
        return load_test_set(datasets, images, None, files)
    except NothingToScore:  # Two graphs can be compared on training images too.
        test = load_test_set(datasets, images, WHOLE, files)
    notice("The model trained on all of these images: trust the change in mAP, but not its level.")
    return test


def _write_graph(
    files: ModelFiles, out: Path | None, form: _Form, calibration: Dataset | None
) -> tuple[Path, int, int]:
    """The file, the detections checked, and those that matched. `calibration` asks for int8."""
    from frcnn_cli.exporting.onnx_file import export_onnx
    from frcnn_cli.models.boxes_only import without_masks
    from frcnn_cli.models.io.model_file import load_any

    shape, half, masks = form
    model, info = load_any(files) if masks else without_masks(*load_any(files))
    notice("Exporting, which takes about half a minute")
    path = out or new_run_folder("export") / "model.onnx"
    samples = _pixels(calibration, shape) if calibration else None
    agreement = export_onnx(model, info, path, half, samples, shape=shape)
    notice(f"ONNX Runtime gave {agreement.matched} of torch's {agreement.total} test detections.")
    if masks and not (shape or half or calibration or files.graph) and info.config.favours_onnx:
        with suppress(OSError):  # A copy lets `detect` do without torch from now on.
            CachedGraph(files).store(path, info.config)
    return path, agreement.total, agreement.matched


def _pixels(dataset: Dataset, shape: Size | None) -> Iterator[NDArray[np.uint8]]:
    for number in range(len(dataset)):
        image = load_picture(dataset.path(number)).image
        yield np.asarray(image.resize(shape) if shape else image)


def _map(files: ModelFiles, dataset: Dataset, metric: str, device: str) -> float:
    found = run_model(files, "auto", dataset, None, ProcessGroup(device))
    return score_table(dataset, found.within(dataset.classes), metric).required_map
