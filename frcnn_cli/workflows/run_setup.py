"""From the options to a run folder and its data, and from a run folder back to its data."""

from dataclasses import replace
from pathlib import Path

from frcnn_cli.console import counted, notice
from frcnn_cli.data.accounting import liberties, unused_files
from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.collection import Collection, open_collection
from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.division import Division, divide
from frcnn_cli.data.repairs import describe, some_of
from frcnn_cli.data.sources import is_at_hand, locator_of, require_none
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import new_run_folder
from frcnn_cli.models.io.info import Tiling
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.training.run_folder import RunConfig, RunFolder, write_json
from frcnn_cli.training.setup.advice import advise
from frcnn_cli.training.setup.masks import for_masks_only, with_masks_as_due
from frcnn_cli.training.setup.options import TrainingOptions
from frcnn_cli.training.setup.plan import TrainingData, plan_run, training_data
from frcnn_cli.training.setup.tiles import tiles_to_cover
from frcnn_cli.workflows.lineage import info_of, record_of, record_of_start
from frcnn_cli.workflows.train_config import command

MOST_CLASSES_NAMED = 8


def create_run(
    datasets: list[str],
    images: Path | None,
    options: TrainingOptions,
    out: Path | None,
    cuda: bool,
    processes: int,
) -> tuple[RunFolder, RunConfig, TrainingData]:
    if out:
        RunFolder.require_free(out)
    collection = open_collection(datasets, images)
    notice(f"Dataset: {collection.description}")
    options = options.starting_from(collection)
    start = locate(options.init, options.hints).with_weights() if options.init else None
    initial = info_of(start) if start else None
    design = options.design(initial.config if initial else None)
    ancestors = record_of(start, collection) if start else ImageRecord()
    division = divide(collection, ancestors)
    _account(collection, division)
    design = with_masks_as_due(
        design, initial.config if initial else None, options, division.train, collection.is_own
    )
    if initial and options.masks_only:
        division = for_masks_only(division, Path(str(options.init)).name, initial.classes)
    config, data = plan_run(
        collection,
        division,
        options,
        design,
        ancestors,
        cuda,
        processes,
        initial.tile if initial else None,
    )
    if config.tile:
        notice(_describe_tiles(config.tile, data.train))
    if initial and options.masks_only:  # It stays the same detector.
        sizes = initial.training.object_sizes if initial.training else None
        config = replace(
            config,
            label_ids=initial.label_ids,
            object_sizes=sizes,
            exclusive_classes=initial.has_exclusive_classes,
        )
    elif collection.is_own or not len(division.validation):
        for line in advise(division, config.model, bool(config.tile)):
            notice(f"Advice: {line}")
    if initial and not options.masks_only:
        notice(_compare_classes(str(config.init_name), initial.classes, config.classes))
    if not ancestors.complete:
        notice(
            f"{config.init_name} does not record all that it trained on. If it met these "
            "images, the validation score is too high."
        )
    run = RunFolder(out or new_run_folder("train"))
    write_json(run.config_file, config)
    return run, config, data


def _account(collection: Collection, division: Division) -> None:
    """Say what was repaired and what is left out, and stop if there is nothing sound to train."""
    require_none(division.problems)
    lines = describe("Labels", liberties(collection) | division.repairs)
    for line in lines + describe("Not used", unused_files(collection, division.dropped)):
        notice(line)
    if not any(source.train_split for source in collection.sources):
        splits = dict.fromkeys(split for source in collection.sources for split in source.splits)
        raise FrcnnError(
            f"{collection.description} has no training split, only {', '.join(splits)}."
        )
    if not len(division.train.objects):
        raise FrcnnError(f"The training images of {collection.description} have no boxes.")


def _describe_tiles(tiling: Tiling, train: Dataset) -> str:
    return (
        f"Tiles: {tiling.sides[0]}x{tiling.sides[1]} of the images' own pixels, and coarser ones "
        f"for large objects; {tiles_to_cover(train, tiling).sum():,} to an epoch."
    )


def _compare_classes(name: str, known: tuple[str, ...], classes: tuple[str, ...]) -> str:
    matches = match_classes(classes, known)
    changes = {
        "keeps": [each for each, at in zip(classes, matches, strict=True) if at >= 0],
        "adds": [each for each, at in zip(classes, matches, strict=True) if at < 0],
        "drops": [each for at, each in enumerate(known) if at not in matches],
    }
    parts = (
        f"{verb} {some_of(names, MOST_CLASSES_NAMED) or 'none'}" for verb, names in changes.items()
    )
    hint = " To keep those, add their set as another --dataset." if changes["drops"] else ""
    return f"Of the classes of {name}, this run {'; '.join(parts)}.{hint}"


def way_to_train_on(
    run: RunFolder, config: RunConfig, epochs: int | None, minutes: float | None
) -> str:
    """A run's rate falls to almost nothing by its end, so more training is a new run from it."""
    start: list[object] = ["--config", run.options_file]
    if not run.options_file.exists():
        start = [word for each in config.datasets for word in ("--dataset", each)]
        start += ["--images", config.images] if config.images else []
    planned, length = config.recipe.epochs or 0, list[object]()
    if minutes:
        purpose, length = f"for {minutes:g} more minutes", ["--minutes", f"{minutes:g}"]
    elif epochs and 0 < planned < epochs:
        purpose, length = f"to {epochs} epochs in all", ["--epochs", epochs - planned]
    elif epochs:
        purpose, length = f"for {counted(epochs, 'more epoch')}", ["--epochs", epochs]
    else:
        purpose = "for longer"
    way = f"train on {purpose}, start a new run from its weights: "
    way += command(*start, "--init", run.path, *length)
    if run.result_file.exists():
        return f"To {way}"
    return f"Finish it with `{command('--resume', run.path)}`. Then, to {way}"


def restore_data(config: RunConfig, is_new_place: bool = False) -> TrainingData:
    collection = open_collection(config.datasets, config.images)
    train, validation = config.split.restore(collection, config.classes, is_new_place)
    return training_data(config, train, validation, collection.metric)


def reopen_run(
    run: RunFolder,
    config: RunConfig,
    datasets: list[str],
    images: Path | None,
    writes: bool,
) -> tuple[RunConfig, TrainingData]:
    """`datasets` and `images` are the new places of what has moved. The run remembers them."""
    is_new_place = bool(datasets or images)
    if is_new_place:
        kept = config.images if config.images and Path(config.images).is_dir() else None
        folder = str(images.resolve()) if images else kept
        config = replace(
            config, datasets=tuple(map(locator_of, datasets)) or config.datasets, images=folder
        )
    elif gone := [each for each in config.datasets if not is_at_hand(each, or_downloadable=True)]:
        raise FrcnnError(
            f"{gone[0]} is no longer there. Name its new place: frcnn train --resume "
            f"{run.path} --dataset NEW"
        )
    data = restore_data(config, is_new_place)
    if config.seen is None:
        config = replace(
            config, seen=record_of_start(config.init).extended(data.train, [data.validation])
        )
    if is_new_place and writes:
        write_json(run.config_file, config)
    return config, data
