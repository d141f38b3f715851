"""The VGG Image Annotator: projects and exports of versions 1 and 2, and projects of version 3."""

import csv
import io
import json
import math
import re
from pathlib import Path
from typing import Any

from frcnn_cli.data.formats.mentions import splits_of_files
from frcnn_cli.data.formats.tools import shapes
from frcnn_cli.data.formats.tools.sheet import (
    Drawn,
    Sheet,
    find_listings,
    read_sheets,
    well_formed,
)
from frcnn_cli.data.labels import RawImage, Reading
from frcnn_cli.data.text import read_json, read_text
from frcnn_cli.data.tree import Tree, split_name
from frcnn_cli.errors import FrcnnError

Json = dict[str, Any]
Regions = list[tuple[Json, Json]]
"""Each one's shape and attributes."""

LOOP_GAP = 0.1
_MARKS = re.compile(
    rb'"(_via_settings|_via_img_metadata|file_attributes|shape_attributes|vid_list)"\s*:'
    rb"|region_shape_attributes"
)
_CLASS_KEYS = "class classes classname label labels category type object objects species name names"
_SHAPES_OF_3 = {
    1: ("point",),
    2: ("rect", "x", "y", "width", "height"),
    3: ("circle", "cx", "cy", "r"),
    4: ("ellipse", "cx", "cy", "rx", "ry"),
    5: ("polyline",),
    6: ("polyline",),
    7: ("polygon",),
}


def read(tree: Tree, named: Path | None = None) -> Reading | None:
    files = find_listings(tree, named, _MARKS.search, ".json", ".csv")
    splits = splits_of_files(tree, files)
    return read_sheets(tree, zip(splits, map(_sheet, files), [()] * len(files), strict=True))


def _sheet(path: str) -> Sheet:
    with well_formed(path, "VIA"):
        is_table = split_name(path)[1] != ".json"
        images = _read_table(Path(path)) if is_table else _read_project(read_json(Path(path)))
        keys = {key for _, own in images for _, each in own for key in each if _chosen(each[key])}
    sheet, key = Sheet(), _class_key(keys, path)
    if len(keys) > 1:
        sheet.notes[f"classes taken from the attribute '{key}'"].append(path)
    for name, regions in images:
        image = RawImage("", name, path, None, f" ({name})")
        with well_formed(image.origin, "VIA"):
            drawn = [
                Drawn(_name(attributes.get(key)), _shape(each)) for each, attributes in regions
            ]
            sheet.add(image, drawn)
    return sheet


def _read_project(file: Json) -> list[tuple[str, Regions]]:
    if "metadata" in file and "view" in file:
        return _read_version_3(file)
    declared = file.get("_via_attributes", {}).get("region", {})
    images = []
    for image in file.get("_via_img_metadata", file).values():
        regions = (
            image["regions"].values() if isinstance(image["regions"], dict) else image["regions"]
        )
        own = [
            (each["shape_attributes"], _described(each.get("region_attributes") or {}, declared))
            for each in filter(None, regions)
        ]
        images.append((str(image["filename"]), own))
    return images


def _read_version_3(file: Json) -> list[tuple[str, Regions]]:
    regions: dict[str, Regions] = {str(id): [] for id in file["file"]}
    declared = file["attribute"]
    for each in file["metadata"].values():
        if each.get("z"):
            raise ValueError("it labels times in a video, and only images are read")
        if each["xy"]:
            kind, *values = each["xy"]
            name, *fields = _SHAPES_OF_3.get(kind, (str(kind),))
            shape = {"name": name, "all_points_x": values[::2], "all_points_y": values[1::2]}
            attributes = _described(each["av"], declared)
            regions[str(file["view"][str(each["vid"])]["fid_list"][0])].append(
                (
                    shape | dict(zip(fields, values, strict=False)),
                    {declared[id]["aname"]: value for id, value in attributes.items()},
                )
            )
    return [(str(file["file"][id]["fname"]), own) for id, own in regions.items()]


def _read_table(path: Path) -> list[tuple[str, Regions]]:
    text, images = read_text(path), dict[str, Regions]()
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        headings = [heading.strip("# ") for heading in next(rows)]
        for cells in rows:
            if "".join(cells).strip():
                row = dict(zip(headings, cells, strict=False))
                own = images.setdefault(row["filename"], [])
                if shape := json.loads(row["region_shape_attributes"]):
                    own.append((shape, json.loads(row["region_attributes"])))
    except (csv.Error, json.JSONDecodeError) as error:
        raise FrcnnError(f"{path}, line {rows.line_num}: {error}") from None
    return list(images.items())


def _described(attributes: Json, declared: Json) -> Json:
    """An option that is only a number goes by the description that the project gives it."""

    def describe(key: str, option: str) -> str:
        options = declared.get(key, {}).get("options", {})
        return options.get(option) or option if option.isdecimal() else option

    return {
        key: {describe(key, option): True for option in _chosen(value)}
        for key, value in attributes.items()
    }


def _chosen(value: Any) -> list[str]:
    """A text or an option, or the boxes that are ticked."""
    texts = [key for key in value if value[key]] if isinstance(value, dict) else [value]
    return [str(text).strip() for text in texts if text is not None and str(text).strip()]


def _class_key(keys: set[str], path: str) -> str:
    plain = {re.sub(r"[\W_]", "", key.casefold()): key for key in sorted(keys)}
    known = [plain[word] for word in _CLASS_KEYS.split() if word in plain]
    if len(keys) > 1 and not known:
        raise FrcnnError(
            f"{path}: cannot tell which of the attributes {', '.join(sorted(keys))} is the class. "
            "Name that one 'class'."
        )
    return known[0] if known else min(keys, default="")


def _name(value: Any) -> str:
    if len(names := _chosen(value)) > 1:
        raise ValueError(f"a region has several classes: {', '.join(names)}")
    return "".join(names)


def _shape(shape: Json) -> shapes.Shape | str:
    match kind := shape["name"]:
        case "rect":
            x, y, width, height = (float(shape[key]) for key in ("x", "y", "width", "height"))
            return shapes.rectangle([(x, y), (x + width, y + height)])
        case "polygon" | "polyline":
            points = list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
            return shapes.polygon(points) if kind == "polygon" or _is_loop(points) else "lines"
        case "circle" | "ellipse":
            radii = [shape["r"]] * 2 if kind == "circle" else [shape["rx"], shape["ry"]]
            return shapes.ellipse((shape["cx"], shape["cy"]), radii, float(shape.get("theta", 0)))
    return "points" if kind == "point" else f"shapes of the kind '{kind}'"


def _is_loop(points: list[tuple[float, float]]) -> bool:
    """People trace outlines with the polyline tool too, and end near where they began."""
    reach = max((math.dist(points[0], point) for point in points), default=0)
    return len(points) > 3 and math.dist(points[0], points[-1]) <= LOOP_GAP * reach
