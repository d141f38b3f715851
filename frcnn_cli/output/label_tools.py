"""Pre-labels in the labelling tools' own formats, to be corrected there and read back."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np

from frcnn_cli.console import printable
from frcnn_cli.data.formats.tools.label_studio import CONFIG_FILE
from frcnn_cli.detections import Detection, Detections
from frcnn_cli.files import write_file
from frcnn_cli.geometry import Array
from frcnn_cli.output.label_writers import LabelWriter
from frcnn_cli.output.outlines import joined, outlines

TOLERANCE = 1.0
"""Pixels. Nobody would correct an outline that had a corner at every step of its mask."""


def _outlined(found: Detections) -> Iterator[tuple[Detection, list[Array]]]:
    return zip(found, (outlines(each, TOLERANCE) for each in found.mask_patches()), strict=True)


class LabelMeWriter(LabelWriter):
    def _write(self, name: Path, found: Detections) -> None:
        shapes, groups = [], 0
        for each, parts in _outlined(found):
            groups += len(parts) > 1
            shapes += [
                {
                    "label": each.label,
                    "points": points.round(2).tolist(),
                    "group_id": groups if len(parts) > 1 else None,
                    "description": f"score {each.score:.2f}",
                    "shape_type": "polygon" if parts else "rectangle",
                    "flags": {},
                }
                for points in parts or [np.reshape(each.box, (2, 2))]
            ]
        file: dict[str, Any] = {
            "version": "5.0.0",
            "flags": {},
            "shapes": shapes,
            "imagePath": name.name,
            "imageData": None,
            "imageHeight": found.height,
            "imageWidth": found.width,
        }
        path = self.folder / "images" / name.with_suffix(".json")
        write_file(path, json.dumps(file).encode(), durable=False)


class LabelStudioWriter(LabelWriter):
    """Tasks with predictions, and the labelling interface that their results name."""

    advice = (
        "Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={folder}. In a project, paste "
        f"{CONFIG_FILE} as the interface, add images/ as local storage without a sync, and import "
        "tasks.json."
    )

    def _start(self) -> None:
        self._file = self._open("tasks.json")
        self._file.write("[")
        self.callback(self._file.write, "]\n")
        self.callback(self._write_interface)

    def _write_interface(self) -> None:
        view = ElementTree.Element("View")
        ElementTree.SubElement(view, "Image", name="image", value="$image", zoomControl="true")
        for tag, name in [("RectangleLabels", "label"), ("PolygonLabels", "mask")][
            : 1 + self.masked
        ]:
            control = ElementTree.SubElement(view, tag, name=name, toName="image")
            for label in self.classes:
                ElementTree.SubElement(control, "Label", value=printable(label))
        ElementTree.indent(view)
        self._open(CONFIG_FILE).write(ElementTree.tostring(view, "unicode") + "\n")

    def _write(self, name: Path, found: Detections) -> None:
        results, percent = list[dict[str, Any]](), 100 / np.array([found.width, found.height])
        for each, parts in _outlined(found):
            value: dict[str, Any]
            if parts:
                kind, control = "polygonlabels", "mask"
                value = {"points": (joined(parts) * percent).round(4).tolist(), "closed": True}
            else:
                kind, control = "rectanglelabels", "label"
                low, high = np.reshape(each.box, (2, 2)) * percent
                numbers = np.round([*low, *(high - low), 0], 4).tolist()
                value = dict(zip(("x", "y", "width", "height", "rotation"), numbers, strict=True))
            results.append(
                {
                    "id": f"r{self.images}-{len(results) + 1}",
                    "from_name": control,
                    "to_name": "image",
                    "type": kind,
                    "original_width": found.width,
                    "original_height": found.height,
                    "image_rotation": 0,
                    "value": value | {kind: [printable(each.label)]},
                    "score": round(each.score, 4),
                }
            )
        score = round(float(found.scores.mean()), 4) if len(found) else 0
        address = quote(f"images/{name.as_posix()}", errors="surrogateescape")
        task = {
            "data": {"image": f"/data/local-files/?d={address}"},
            "predictions": [{"model_version": "frcnn", "score": score, "result": results}],
        }
        self._file.write(",\n" * (self.images > 1) + json.dumps(task))
