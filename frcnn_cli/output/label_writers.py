"""Writing detections as labels in the formats of datasets."""

import csv
import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO
from xml.etree import ElementTree

import numpy as np
import yaml

from frcnn_cli.console import printable
from frcnn_cli.data.text import FORMULA_STARTS
from frcnn_cli.detections import Detections
from frcnn_cli.files import replacing, write_file
from frcnn_cli.geometry import to_xywh
from frcnn_cli.output.outlines import joined, outlines

LabelIds = Sequence[int | str]


class LabelWriter(ExitStack, ABC):
    """Writes as it goes. Files that cover all images take their names when it closes.

    `ids` are the classes' numbers, for the formats that have any.
    """

    holds_masks = True
    advice = ""
    """How to open the `{folder}` in its tool, where that is not plain."""

    def __init__(self, folder: Path, classes: Sequence[str], ids: LabelIds = ()) -> None:
        super().__init__()
        self.folder, self.classes, self.ids = folder, classes, ids
        self.images, self.masked = 0, False
        self._start()

    def add(self, image: Path, name: Path, found: Detections) -> None:
        """`name` is the image's place below `images/`."""
        with replacing(self.folder / "images" / name, durable=False) as scratch:
            shutil.copyfile(image, scratch)
        self.images += 1
        self.masked |= found.has_masks
        self._write(name, found)

    def _open(self, name: str) -> TextIO:
        scratch = self.enter_context(replacing(self.folder / name))
        return self.enter_context(scratch.open("w", encoding="utf-8", errors="replace", newline=""))

    def _start(self) -> None:
        """Write what comes before the first image."""

    @abstractmethod
    def _write(self, name: Path, found: Detections) -> None: ...


class VocWriter(LabelWriter):
    holds_masks = False

    def _write(self, name: Path, found: Detections) -> None:
        def add(parent: ElementTree.Element, **fields: object) -> None:
            for tag, value in fields.items():
                ElementTree.SubElement(parent, tag).text = printable(value)

        root = ElementTree.Element("annotation")
        add(root, folder=(Path("images") / name).parent.name, filename=name.name)
        add(ElementTree.SubElement(root, "size"), width=found.width, height=found.height, depth=3)
        for each in found:
            element = ElementTree.SubElement(root, "object")
            add(element, name=each.label, pose="Unspecified", truncated=0, difficult=0)
            x1, y1, x2, y2 = map(round, each.box)  # Many tools read whole numbers only.
            add(
                ElementTree.SubElement(element, "bndbox"),
                xmin=x1 + 1,
                ymin=y1 + 1,
                xmax=x2,
                ymax=y2,
            )
        ElementTree.indent(root)
        path = self.folder / "images" / name.with_suffix(".xml")
        write_file(path, ElementTree.tostring(root, "utf-8"), durable=False)


class YoloWriter(LabelWriter):
    def _start(self) -> None:
        self._numbers = [int(each) for each in self.ids or range(len(self.classes))]
        named = dict(zip(self._numbers, self.classes, strict=True))
        names = {number: named.get(number, str(number)) for number in range(max(named) + 1)}
        self._open("labels/classes.txt").writelines(f"{printable(n)}\n" for n in names.values())
        self.callback(self._describe, self._open("data.yaml"), names)

    def _describe(self, file: TextIO, names: dict[int, str]) -> None:
        task = {"task": "segment"} if self.masked else {}
        description = {"train": "images", "val": "images", **task, "names": names}
        yaml.safe_dump(description, file, allow_unicode=True, sort_keys=False)

    def _write(self, name: Path, found: Detections) -> None:
        rows = []
        for each, parts in zip(found, map(outlines, found.mask_patches()), strict=True):
            x1, y1, x2, y2 = each.box
            if parts:
                pairs = joined(parts)
            elif found.has_masks:  # Other readers garble a box's row among polygons.
                pairs = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
            else:
                pairs = np.array([((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)])
            values = (pairs / (found.width, found.height)).ravel().tolist()
            rows.append(f"{self._numbers[each.class_id]} {' '.join(f'{v:.6f}' for v in values)}\n")
        path = self.folder / "labels" / name.with_suffix(".txt")
        write_file(path, "".join(rows).encode(), durable=False)


class CsvWriter(LabelWriter):
    holds_masks = False

    def _start(self) -> None:
        self._rows = csv.writer(self._open("labels.csv"))
        self._rows.writerow(
            ["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax", "score"]
        )

    def _write(self, name: Path, found: Detections) -> None:
        image = [f"images/{name.as_posix()}", found.width, found.height]
        for each in found:
            label = "'" * each.label.startswith(FORMULA_STARTS) + each.label
            self._rows.writerow(
                [*image, label, *(f"{v:.2f}" for v in each.box), f"{each.score:.4f}"]
            )
        if not found:
            self._rows.writerow([*image, *[""] * 6])


class CocoWriter(LabelWriter):
    def _start(self) -> None:
        self._images: list[dict[str, object]] = []
        self._file, self._boxes = self._open("annotations.json"), 0
        self.ids = self.ids or range(1, len(self.classes) + 1)
        named = zip(self.ids, self.classes, strict=True)
        categories = [{"id": id, "name": name} for id, name in named]
        self._file.write(
            f'{{"info": {{}}, "categories": {json.dumps(categories)}, "annotations": ['
        )
        self.callback(lambda: self._file.write(f'], "images": {json.dumps(self._images)}}}\n'))

    def _write(self, name: Path, found: Detections) -> None:
        image_id, size = len(self._images) + 1, {"width": found.width, "height": found.height}
        self._images.append({"id": image_id, "file_name": f"images/{name.as_posix()}", **size})
        boxes = to_xywh(found.boxes).astype(float).round(2).tolist()
        for each, box, patch in zip(found, boxes, found.mask_patches(), strict=True):
            self._boxes += 1
            annotation = {
                "id": self._boxes,
                "image_id": image_id,
                "category_id": self.ids[each.class_id],
                "bbox": box,
                "area": round(box[2] * box[3], 2),
                "iscrowd": 0,
                "score": round(each.score, 4),
            }
            if patch:
                annotation["segmentation"] = [part.ravel().tolist() for part in outlines(patch)]
                annotation["area"] = int(patch.pixels.sum()) or annotation["area"]
            self._file.write(",\n" * (self._boxes > 1) + json.dumps(annotation))
