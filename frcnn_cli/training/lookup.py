"""What training runs decide for `eval` and `export`: which model, and which images to test on."""

from typing import NamedTuple

from frcnn_cli.console import notice
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.named import NAMED_SETS
from frcnn_cli.data.sources import Source, open_source
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.inference.engines import read_info
from frcnn_cli.models.catalog import ModelFiles, locate
from frcnn_cli.training.run_folder import RunConfig, RunFolder

HELD_OUT = "held-out"


class TestSet(NamedTuple):
    source: Source
    split: str
    dataset: Dataset


def chosen_or_newest(model: str | None) -> ModelFiles:
    newest = None if model else RunFolder.newest_finished()
    files = locate(newest.path if newest else model)
    notice(f"Model: {files.name}{' (the newest finished run)' if newest else ''}")
    return files


def load_test_set(dataset: str | None, split: str | None, model: ModelFiles | None) -> TestSet:
    """The images to evaluate on: by default, ones that `model` was not trained on."""
    run = _run_of(model) if model else None
    source = open_source(dataset or _training_set_of(model, run))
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


def _training_set_of(model: ModelFiles | None, run: RunConfig | None) -> str:
    if run:
        return run.dataset
    training = read_info(model).training if model else None
    if training and training.dataset in NAMED_SETS:
        return training.dataset
    raise UsageError("Give --dataset: the labels to score against.")
