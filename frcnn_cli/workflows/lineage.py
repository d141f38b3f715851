"""What a model says of itself, and of the images that it and its ancestors trained on."""

from contextlib import redirect_stderr, suppress
from dataclasses import replace
from io import StringIO
from pathlib import Path

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.collection import Collection, open_collection
from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.named import NAMED_SETS
from frcnn_cli.data.sources import is_at_hand
from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.io.info import ModelInfo, read_weights_info
from frcnn_cli.models.io.zoo import BUNDLED, PUBLISHED, ModelFiles, locate
from frcnn_cli.serving.engines import open_backend
from frcnn_cli.training.run_folder import RunConfig, RunFolder

UNKNOWN = ImageRecord(complete=False)


def info_of(model: ModelFiles) -> ModelInfo:
    """Without torch where possible."""
    if model.is_checkpoint:
        from frcnn_cli.models.io.model_file import load_any

        return load_any(model)[1]
    return read_weights_info(model.weights) if model.weights else open_backend(model, "cpu", 1).info


def run_of(model: ModelFiles) -> RunConfig | None:
    run = RunFolder(model.file.parent)
    return run.read_config() if run.is_run() else None


def record_of(model: ModelFiles, in_hand: Collection | None = None) -> ImageRecord:
    """A file with no record of its own gets what can be worked out, marked as incomplete.

    Where its run's dataset has moved, the set `in_hand` may be that one.
    """
    training = None if model.is_checkpoint else info_of(model).training
    if training is None:
        return UNKNOWN
    if training.seen is not None:
        return training.seen
    # The bundled model's record is of VOC 2007 trainval.
    knows_voc = training.dataset in ("voc2007", "voc0712") and model.name != BUNDLED
    record = replace(record_of_start(BUNDLED if knows_voc else training.init), complete=False)
    run = run_of(model)
    if run and not knows_voc:
        with suppress(FrcnnError), redirect_stderr(StringIO()):
            if collection := _dataset_of(run, in_hand):
                train, validation = run.split.restore(collection, run.classes, False)
                record = record.extended(train, [validation])
    return record


def _dataset_of(run: RunConfig, in_hand: Collection | None) -> Collection | None:
    """Where it was; or else a set that has the run's classes and all its held-out names."""
    if all(map(is_at_hand, run.datasets)):
        return open_collection(run.datasets, run.images)
    for source in in_hand.sources if in_hand and run.held_out else ():
        ids = {image.id for raw in source.reading.splits.values() for image in raw.images}
        if ids.issuperset(run.held_out) and -1 not in match_classes(run.classes, source.classes):
            return Collection((source,))
    return None


def record_of_start(init: str | None) -> ImageRecord:
    """Of the detector that a run started from, as far as its name tells."""
    return (
        ImageRecord()
        if init is None
        else record_of(locate(BUNDLED))
        if init == BUNDLED
        else UNKNOWN
    )


def training_sets_of(model: ModelFiles) -> tuple[tuple[str, ...], Path | None]:
    """What opens the datasets that `model` learnt from, and their `--images`, where known."""
    if model.is_checkpoint:
        return ("coco2017",) if model.name in PUBLISHED else (), None
    if run := run_of(model):
        return run.datasets, Path(run.images) if run.images else None
    training = info_of(model).training
    names = tuple(training.dataset.split(" + ")) if training else ()
    return names if NAMED_SETS.keys() >= set(names) else (), None
