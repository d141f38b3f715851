"""What training runs decide for `eval` and `export`: which model, and which images to test on."""

from typing import NamedTuple

from frcnn_cli.console import counted, notice
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.named import NAMED_SETS
from frcnn_cli.data.sources import Source, open_source
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.models.io.info import ModelInfo, read_weights_info
from frcnn_cli.models.io.zoo import PUBLISHED, CheckpointHints, ModelFiles, locate
from frcnn_cli.serving.engines import open_backend
from frcnn_cli.training.run_folder import RunConfig, RunFolder

HELD_OUT = "held-out"


class TestSet(NamedTuple):
    source: Source
    split: str
    dataset: Dataset

    def first(self, limit: int | None) -> Dataset:
        """The images to evaluate, which it announces."""
        part = self.dataset.subset(range(len(self.dataset))[:limit])
        where = f"{self.source.locator} ({self.source.format}), {self.split}"
        notice(f"Dataset: {where}: {counted(len(part), 'image')}")
        return part


def chosen_or_newest(model: str | None, hints: CheckpointHints) -> ModelFiles:
    newest = None if model else RunFolder.newest_finished()
    files = locate(newest.path if newest else model, hints)
    notice(f"Model: {files.name}{' (the newest finished run)' if newest else ''}")
    return files


def load_test_set(dataset: str | None, split: str | None, model: ModelFiles | None) -> TestSet:
    """The images to evaluate on: by default, ones that `model` was not trained on."""
    dataset = dataset or (training_set_of(model) if model else None)
    if not dataset:
        raise UsageError("Give --dataset: the labels to score against.")
    source, run = open_source(dataset), _run_of(model) if model else None
    own = run if run and run.dataset == source.locator else None
    if split is None:
        split = HELD_OUT if own and source.test_split == own.train_split else source.test_split
    if split != HELD_OUT:
        return TestSet(source, split, source.load(split, need_images=model is not None))
    if not (own and own.held_out):
        raise UsageError(f"--split {HELD_OUT} needs a run that held images out of this dataset.")
    held_out = source.load(own.train_split).having_ids(own.held_out)
    if not len(held_out):
        raise FrcnnError(f"The images that the run held out are no longer in {source.locator}.")
    return TestSet(source, split, held_out)


def _run_of(model: ModelFiles) -> RunConfig | None:
    run = RunFolder(model.file.parent)
    return run.read_config() if run.is_run() else None


def info_of(model: ModelFiles) -> ModelInfo:
    """Without torch where possible."""
    if model.is_checkpoint:
        from frcnn_cli.models.io.model_file import load_any

        return load_any(model)[1]
    return read_weights_info(model.weights) if model.weights else open_backend(model, "cpu", 1).info


def training_set_of(model: ModelFiles) -> str | None:
    """What opens the dataset that `model` learnt from, where that is known."""
    if model.is_checkpoint:
        return "coco2017" if model.name in PUBLISHED else None
    if run := _run_of(model):
        return run.dataset
    info = info_of(model)
    return info.training.dataset if info.training and info.training.dataset in NAMED_SETS else None
