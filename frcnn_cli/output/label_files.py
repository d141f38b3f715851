"""Detections as a dataset that `train` and labelling tools open: labels and clean images."""

import csv
import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO
from xml.etree import ElementTree

import yaml

from frcnn_cli.console import printable
from frcnn_cli.data.formats.csv import FORMULA_STARTS
from frcnn_cli.detections import Detections
from frcnn_cli.files import replacing, write_file
from frcnn_cli.geometry import to_xywh


class LabelWriter(ExitStack, ABC):
    """Writes as it goes. Files that cover all images take their names when it closes."""

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        super().__init__()
        self.folder, self.classes = folder, classes
        self._start()

    def add(self, image: Path, name: Path, found: Detections) -> None:
        """`name` is the image's place below `images/`."""
        with replacing(self.folder / "images" / name, durable=False) as scratch:
            shutil.copyfile(image, scratch)
        self._write(name, found)

    def _open(self, name: str) -> TextIO:
        scratch = self.enter_context(replacing(self.folder / name))
        return self.enter_context(scratch.open("w", encoding="utf-8", errors="replace", newline=""))

    def _start(self) -> None:
        """Write what comes before the first image."""

    @abstractmethod
    def _write(self, name: Path, found: Detections) -> None: ...


class VocWriter(LabelWriter):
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
        description = {"train": "images", "val": "images", "names": dict(enumerate(self.classes))}
        yaml.safe_dump(description, self._open("data.yaml"), allow_unicode=True, sort_keys=False)
        self._open("labels/classes.txt").writelines(f"{printable(n)}\n" for n in self.classes)

    def _write(self, name: Path, found: Detections) -> None:
        boxes = to_xywh(found.boxes) / ([found.width, found.height] * 2)
        boxes[:, :2] += boxes[:, 2:] / 2
        rows = (
            f"{class_id} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
            for class_id, (x, y, width, height) in zip(found.class_ids, boxes, strict=True)
        )
        path = self.folder / "labels" / name.with_suffix(".txt")
        write_file(path, "".join(rows).encode(), durable=False)


class CsvWriter(LabelWriter):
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
        categories = [{"id": id, "name": name} for id, name in enumerate(self.classes, start=1)]
        self._file.write(
            f'{{"info": {{}}, "categories": {json.dumps(categories)}, "annotations": ['
        )
        self.callback(lambda: self._file.write(f'], "images": {json.dumps(self._images)}}}\n'))

    def _write(self, name: Path, found: Detections) -> None:
        image_id, size = len(self._images) + 1, {"width": found.width, "height": found.height}
        self._images.append({"id": image_id, "file_name": f"images/{name.as_posix()}", **size})
        for each, box in zip(
            found, to_xywh(found.boxes).astype(float).round(2).tolist(), strict=True
        ):
            self._boxes += 1
            annotation = {
                "id": self._boxes,
                "image_id": image_id,
                "category_id": each.class_id + 1,
                "bbox": box,
                "area": round(box[2] * box[3], 2),
                "iscrowd": 0,
                "score": round(each.score, 4),
            }
            self._file.write(",\n" * (self._boxes > 1) + json.dumps(annotation))


WRITERS: dict[str, type[LabelWriter]] = {
    "coco": CocoWriter,
    "voc": VocWriter,
    "yolo": YoloWriter,
    "csv": CsvWriter,
}
