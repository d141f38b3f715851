"""Detections as a dataset that `train` and labelling tools open: labels and clean images."""

import csv
import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO
from xml.etree import ElementTree

import yaml

from frcnn_cli.console import counted, notice, printable
from frcnn_cli.data.formats.csv import FORMULA_STARTS
from frcnn_cli.data.media.marks import LABELS_FOLDER
from frcnn_cli.detections import Detections
from frcnn_cli.files import new_run_folder, replacing, write_file
from frcnn_cli.geometry import to_xywh

LabelIds = Sequence[int | str]


class LabelWriter(ExitStack, ABC):
    """Writes as it goes. Files that cover all images take their names when it closes.

    `ids` are the classes' numbers, for the formats that have any.
    """

    def __init__(self, folder: Path, classes: Sequence[str], ids: LabelIds = ()) -> None:
        super().__init__()
        self.folder, self.classes, self.ids = folder, classes, ids
        self.images = 0
        self._start()

    def add(self, image: Path, name: Path, found: Detections) -> None:
        """`name` is the image's place below `images/`."""
        with replacing(self.folder / "images" / name, durable=False) as scratch:
            shutil.copyfile(image, scratch)
        self.images += 1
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
        self._numbers = [int(each) for each in self.ids or range(len(self.classes))]
        named = dict(zip(self._numbers, self.classes, strict=True))
        names = {number: named.get(number, str(number)) for number in range(max(named) + 1)}
        description = {"train": "images", "val": "images", "names": names}
        yaml.safe_dump(description, self._open("data.yaml"), allow_unicode=True, sort_keys=False)
        self._open("labels/classes.txt").writelines(f"{printable(n)}\n" for n in names.values())

    def _write(self, name: Path, found: Detections) -> None:
        boxes = to_xywh(found.boxes) / ([found.width, found.height] * 2)
        boxes[:, :2] += boxes[:, 2:] / 2
        rows = (
            f"{self._numbers[class_id]} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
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
        for each, box in zip(
            found, to_xywh(found.boxes).astype(float).round(2).tolist(), strict=True
        ):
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
            self._file.write(",\n" * (self._boxes > 1) + json.dumps(annotation))


WRITERS: dict[str, type[LabelWriter]] = {
    "coco": CocoWriter,
    "voc": VocWriter,
    "yolo": YoloWriter,
    "csv": CsvWriter,
}


@contextmanager
def new_label_folder(
    parent: Path, label_format: str, classes: Sequence[str], label_ids: Mapping[str, LabelIds]
) -> Iterator[LabelWriter]:
    """Write `model-labelled-N`, which gets that name only once it is whole.

    It is always new, since the user may have corrected the labels in an earlier one.
    """
    with TemporaryDirectory(".partial", f".{LABELS_FOLDER}-", parent) as scratch:
        # Hidden within a hidden one, so that what a kill leaves is no dataset even when named.
        draft = Path(scratch, ".unfinished")
        with WRITERS[label_format](draft, classes, label_ids.get(label_format, ())) as writer:
            yield writer
        if writer.images:
            (folder := new_run_folder(LABELS_FOLDER, parent)).rmdir()
            draft.rename(folder)
            images = counted(writer.images, "image")
            notice(f"Saved {images}, with {label_format} labels, in {folder}")
