"""Getting the boxes that `eval` scores: from a model, from selective search, or from a file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.arguments import Numbers
from frcnn_cli.console import notice, track
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.folder_names import WHOLE
from frcnn_cli.distributed import ProcessGroup, run_distributed
from frcnn_cli.errors import UsageError
from frcnn_cli.evaluation.detection_files import SavedDetections
from frcnn_cli.evaluation.proposal_files import read_proposals
from frcnn_cli.evaluation.recall import ranked_boxes
from frcnn_cli.evaluation.results import Predictions
from frcnn_cli.evaluation.scoring import run_model, run_proposer
from frcnn_cli.evaluation.segmentations import MaskedImages
from frcnn_cli.geometry import Array
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.zoo import ModelFiles
from frcnn_cli.parallel import ordered_map
from frcnn_cli.precision import Precision
from frcnn_cli.proposals.sources import CachedSearch
from frcnn_cli.serving.model_settings import configured
from frcnn_cli.workflows.lineage import info_of
from frcnn_cli.workflows.lookup import HELD_OUT, TestSet, load_test_set


class DatasetOptions(NamedTuple):
    datasets: Sequence[str]
    images: Path | None
    split: str | None
    limit: int | None
    masks: bool = False
    """Masks are to be scored."""

    def load(self, *models: ModelFiles) -> TestSet:
        return load_test_set(self.datasets, self.images, self.split, *models)


def _roots(test: TestSet) -> list[Path]:
    """The folders that the labels' own paths start from."""
    sets = test.source
    listings = {
        Path(file).parent
        for source in sets.sources
        for file in (*source.reading.label_files(), *source.reading.support)
        # LabelMe has a file for each image, whose folder is one within the set.
        if Path(file).suffix in (".json", ".csv") and source.format != "labelme"
    }
    own = [source.tree.root for source in sets.sources if source.tree]
    return [*own, *listings, *filter(None, [sets.images])]


class Outputs(NamedTuple):
    origin: str
    """The name of the model, method or file that the boxes came from."""
    test: TestSet
    dataset: Dataset
    """The images to score."""
    boxes: Predictions | list[Array]
    """Detections, or each image's ranked proposals."""
    seen_in_training: int | None
    notes: Sequence[str] = ()


def saved_outputs(path: Path, data: DatasetOptions, as_proposals: bool) -> Outputs:
    """A file's detections, on those images of the split that it covers."""
    saved = SavedDetections.read(path)
    header = saved.header
    test = _load_as_saved(data, header.split) if header and not data.split else data.load()
    covered, found, notes = saved.match(test.dataset, _roots(test), data.masks)
    for note in notes:
        notice(note)
    test = test._replace(dataset=covered)
    if data.masks:
        test, found = test.with_masks(), found.of_images(MaskedImages.of(covered).chosen)
    part = test.first(data.limit)
    found = found.where(found.table["image"] < len(part))
    # Of a count above 0, it is not known how much falls on a part of the images.
    is_known = header and (len(part) == len(header.images) or not header.seen_in_training)
    seen = header.seen_in_training if header and is_known else None
    boxes = ranked_boxes(found.table, len(part)) if as_proposals else found
    return Outputs(path.name, test, part, boxes, seen, notes)


def _load_as_saved(data: DatasetOptions, split: str) -> TestSet:
    """The split that results were saved from, or else what is likeliest to hold their images."""
    # A model's held-out part is no split of the labels; opened another way, they may lack any.
    for name in (WHOLE,) if HELD_OUT in split else (split, WHOLE):
        with suppress(UsageError):
            return data._replace(split=name).load()
    return data.load()


@dataclass(frozen=True)
class Predictor:
    """Its methods give None under `torchrun`, in processes other than the first."""

    models: Sequence[ModelFiles]
    overrides: Overrides
    proposals: Path | None
    engine: str
    precision: Precision
    device: str
    devices: int
    tile: bool | None
    size: Numbers | None

    def detect(self, data: DatasetOptions) -> list[Outputs] | None:
        """Each model's, on the same images."""
        models, test = [self._overridden(each) for each in self.models], data.load(*self.models)
        test = test.with_masks() if data.masks else test
        part, listed = test.first(data.limit), None
        if self.proposals:
            listed = read_proposals(self.proposals, part, roots=_roots(test))
        job = partial(self._run_all, models, part, listed, data.masks)
        if (found := run_distributed(job, self.device, self.devices)) is None:
            return None
        return [
            Outputs(model.name, test, part, found[at], test.seen_in(part, at))
            for at, model in enumerate(models)
        ]

    def _run_all(
        self,
        models: list[ModelFiles],
        part: Dataset,
        listed: dict[Path, Array] | None,
        masks: bool,
        group: ProcessGroup,
    ) -> list[Predictions]:
        settings = self.engine, part, listed, group, self.precision, masks, self.tile
        return [run_model(model, *settings) for model in models]

    def propose(self, data: DatasetOptions) -> list[Outputs] | None:
        test, count = data.load(*self.models), self.overrides.proposal_count
        files = self.models[0] if self.models else None
        part, seen, own = test.first(data.limit), None, None
        paths = [part.path(image) for image in range(len(part))]
        if files and not (self.overrides.outside_proposals or files.is_checkpoint):
            own = self.overrides.apply(info_of(files).config).proposals
        if self.proposals:
            listed = read_proposals(self.proposals, part, roots=_roots(test))
            name, boxes = self.proposals.name, [listed[path] for path in paths]
        elif own or self.overrides.outside_proposals:
            mode, count = (own.mode, own.count) if own else (self.overrides.mode or "fast", count)
            notice(f"Proposals: {(name := f'selective search ({mode})')}")
            searched = ordered_map(CachedSearch(mode), paths, usable_cores())
            boxes = list(track(searched, len(paths), "Searching"))
        else:
            job = partial(
                run_proposer,
                model := self._overridden(self.models[0]),
                part,
                precision=self.precision,
            )
            if (found := run_distributed(job, self.device, self.devices)) is None:
                return None
            name, boxes = model.name, found
        if files and not self.proposals:
            seen = test.seen_in(part)
        return [Outputs(name, test, part, [each[:count] for each in boxes], seen)]

    def _overridden(self, files: ModelFiles) -> ModelFiles:
        if self.overrides == Overrides(outside_proposals=True) and not (files.weights or self.size):
            return files  # A graph that takes proposals needs no change.
        return configured(files, self.overrides, self.size, None)
