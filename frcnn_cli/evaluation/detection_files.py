"""Saved detections: COCO results, VOC `comp4` files, or the JSON of `frcnn detect`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.data.formats.coco import id_text
from frcnn_cli.data.sources import no_collection
from frcnn_cli.data.text import parse_number, read_lines
from frcnn_cli.data.tree import walk_files
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.coco_results import HEADER_KEY, CocoResult, Header, category_names
from frcnn_cli.evaluation.image_index import ImageIndex
from frcnn_cli.evaluation.image_matching import NOWHERE, SavedImage, match_images
from frcnn_cli.evaluation.results import RESULT, Predictions
from frcnn_cli.evaluation.saved_masks import SavedMasks
from frcnn_cli.evaluation.saved_records import Box, checked, json_records, left_out, starts_with
from frcnn_cli.evaluation.segmentations import (
    MaskedImages,
)

_COMP4_NAME = re.compile(r"comp\d.*?_det_[a-z]+_(.+)\.txt", re.IGNORECASE)
_HIGH_THRESHOLD = 0.25


class _Detection(msgspec.Struct, gc=False):
    label: str
    box: Box
    score: float
    mask: Any = None


class _DetectRecord(msgspec.Struct):
    image: str
    detections: list[_Detection]
    digest: str | None = None
    width: int | None = None
    height: int | None = None
    frame: int | None = None


class MatchedDetections(NamedTuple):
    dataset: Dataset
    """The images that the file speaks for."""
    found: Predictions
    notes: list[str]
    """What was left out or assumed."""


@dataclass
class SavedDetections:
    """A file's detections, under the file's own names for images and classes."""

    path: Path
    images: list[SavedImage] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)
    """Each class's label; in COCO results, each category id's."""
    rows: list[tuple[int, int, Box, float]] = field(default_factory=list)
    """As `RESULT`, indexing `images` and `classes`."""
    masks: SavedMasks = field(default_factory=SavedMasks)
    is_coco: bool = False
    lists_images: bool = False
    """It names every image that was looked at, and not only those with a detection."""
    header: Header | None = None
    notes: list[str] = field(default_factory=list)
    _by_id: dict[str, int] = field(default_factory=dict)

    @staticmethod
    @no_collection()
    def read(path: Path) -> "SavedDetections":
        saved = SavedDetections(path)
        files = walk_files(path) if path.is_dir() else [path]
        if comp4 := [each for each in files if _COMP4_NAME.fullmatch(each.name)]:
            for each in comp4:
                saved._add_comp4(each)
        else:
            saved._add_json()
        return saved

    def _add(self, image: int, name: str, box: Box, score: float, mask: Any = None) -> None:
        if mask:
            self.masks.written[len(self.rows)] = mask
        self.rows.append((image, self.classes.setdefault(name, len(self.classes)), box, score))

    def _image_with_id(self, id: str, digest: str | None = None) -> int:
        if id not in self._by_id:
            self._by_id[id] = len(self.images)
            self.images.append(SavedImage(id, digest, is_id=True))
        return self._by_id[id]

    def _add_comp4(self, path: Path) -> None:
        name = _COMP4_NAME.sub(r"\1", path.name)
        if name in self.classes:
            raise FrcnnError(f"{self.path} holds two comp4 files of {name}; one is {path}.")
        self.classes[name] = len(self.classes)
        for number, line in read_lines(path):
            place = f"{path}, line {number}"
            image, *fields = line.rsplit(maxsplit=5)
            if len(fields) != 5:
                raise FrcnnError(f"{place}: expected 'image score xmin ymin xmax ymax'")
            score, x1, y1, x2, y2 = (parse_number(each, place) for each in fields)
            self._add(self._image_with_id(image), name, (x1 - 1, y1 - 1, x2, y2), score)

    def _add_json(self) -> None:
        frames = []
        for records, place in json_records(self.path, self.notes, "detections"):
            if not records or starts_with(records, "bbox") or starts_with(records, "image_id"):
                self._add_coco(records, place)
                continue
            self.lists_images = True
            for each in checked(records, list[_DetectRecord], place):
                if each.frame is not None:
                    frames.append(f"frame {each.frame} of {each.image}")
                    continue
                for found in each.detections:
                    self._add(len(self.images), found.label, found.box, found.score, found.mask)
                self.images.append(SavedImage(each.image, each.digest, each.width, each.height))
        self.notes += left_out(frames, "video frame", "(only images are scored)")
        if not (self.is_coco or self.images):
            held = "only video frames" if frames else "no detections"
            raise FrcnnError(f"{self.path} holds {held}; scoring needs those of images.")

    def _add_coco(self, records: list[Any], place: object) -> None:
        self.is_coco = True
        if starts_with(records, HEADER_KEY):
            self.header = checked(records[0][HEADER_KEY], Header, place)
            self.lists_images, records = True, records[self.header.empty :]
            for id, digest in self.header.images.items():
                self._image_with_id(id, digest)
        for each in checked(records, list[CocoResult], place):
            if not each.bbox and each.segmentation:
                self.masks.boxless.append(len(self.rows))
            elif len(each.bbox) != 4:
                raise FrcnnError(
                    f"{place}: not a list of detections: one of image {each.image_id} has "
                    "neither a `bbox` of four numbers nor a `segmentation`."
                )
            x, y, width, height = each.bbox or (0, 0, 0, 0)
            image, box = self._image_with_id(id_text(each.image_id)), (x, y, x + width, y + height)
            self._add(image, id_text(each.category_id), box, each.score, each.segmentation)

    def match(
        self, dataset: Dataset, roots: Sequence[Path] = (), masks: bool = False
    ) -> MatchedDetections:
        """Find each image in `dataset`. `roots` are as for `ImageIndex`.

        With `masks`, every detection must have one.
        """
        table = np.array(self.rows, dtype=RESULT)
        if not (np.isfinite(table["box"]).all() and np.isfinite(table["score"]).all()):
            raise FrcnnError(f"{self.path}: a box or a score is not a finite number.")
        classes = self._class_names(dataset)
        if classes and max(match_classes(classes, dataset.classes)) < 0 and not self.header:
            raise FrcnnError(
                f"{self.path}: none of its classes ({', '.join(classes)}) is in the dataset."
            )
        order = np.argsort(table["image"], kind="stable")
        starts = np.searchsorted(table["image"][order], np.arange(len(self.images) + 1))

        def agree(*pair: int) -> bool:
            first, second = (order[starts[image] : starts[image + 1]] for image in pair)
            return [self.rows[at][1:] for at in first] == [self.rows[at][1:] for at in second]

        images, notes = match_images(
            self.path, self.images, ImageIndex(dataset, roots=roots), agree
        )
        if images and max(images) == NOWHERE:
            raise FrcnnError(f"{self.path}: none of its images is in the split. {notes[0]}.")
        if _HIGH_THRESHOLD <= table["score"].min(initial=1) < 1:
            notes.append(
                "No detection has a low score; AP is higher from a list cut at 0.01 (--score 0.01)."
            )
        table["image"] = np.array(images, dtype=np.int64)[table["image"]]
        if masks or self.masks.boxless:
            table = self.masks.added_to(table, dataset, self.path)
        table = table[table["image"] != NOWHERE]
        if self.lists_images:
            covered = np.setdiff1d(images, [NOWHERE])
            wanted = MaskedImages.of(dataset).chosen if masks else np.ones(len(dataset), bool)
            unseen = np.delete(dataset.paths, covered)[np.delete(wanted, covered)].tolist()
            notes += left_out(unseen, "image", f"of the split that {self.path} does not cover")
            dataset, table["image"] = dataset.subset(covered), covered.searchsorted(table["image"])
        exclusive = bool(self.header and self.header.exclusive_classes)
        return MatchedDetections(
            dataset, Predictions(table, classes, exclusive), self.notes + notes
        )

    def _class_names(self, dataset: Dataset) -> tuple[str, ...]:
        if not (self.is_coco and self.classes):
            return tuple(self.classes)
        names = self.header.categories if self.header else category_names(dataset)
        for id in (id for id in self.classes if id not in names):
            raise FrcnnError(f"{self.path}: the dataset has no category_id {id}.")
        return tuple(names[id] for id in self.classes)
