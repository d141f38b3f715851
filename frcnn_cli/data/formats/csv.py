"""CSV with a row for each box."""

import csv
import io
import math
import re
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.data.folder_names import split_named
from frcnn_cli.data.formats.mentions import locate_images, name_by_files, splits_of_files
from frcnn_cli.data.labels import LARGEST_FRACTION, RawImage, RawLabels, RawObject, Reading
from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.data.text import FORMULA_STARTS, parse_number, parse_size, read_text
from frcnn_cli.data.tree import Tree
from frcnn_cli.errors import FrcnnError

MOST_TITLE_ROWS = 20

# Each column's usual headings, best first, with case, spaces and punctuation taken out.
_HEADINGS = {
    "image": "filename file imagename imagepath image path filepath img imageid frame",
    "name": "class classname label labelname category categoryname name type species classid",
    "x1": "xmin x1 left xtl bboxleft",
    "y1": "ymin y1 top ytl bboxtop",
    "x2": "xmax x2 right xbr",
    "y2": "ymax y2 bottom ybr",
    "x": "bboxx x",
    "y": "bboxy y",
    "cx": "xcenter centerx cx xc xcentre",
    "cy": "ycenter centery cy yc ycentre",
    "w": "bboxwidth bboxw boxwidth w width",
    "h": "bboxheight bboxh boxheight h height",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
    "split": "split set subset",
    "difficult": "difficult",
}
_BOX_FORMS = (
    ("x1", "y1", "x2", "y2"),
    ("x1", "y1", "w", "h"),
    ("x", "y", "w", "h"),
    ("cx", "cy", "w", "h"),
)
_WITHOUT_HEADER = {"image": 0, "x1": 1, "y1": 2, "x2": 3, "y2": 4, "name": 5}


class _Layout(NamedTuple):
    delimiter: str
    skipped_rows: int
    columns: dict[str, int]
    form: tuple[str, ...]


class _Row(NamedTuple):
    file: str
    line: int
    layout: _Layout
    cells: dict[str, str]

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"


def read(tree: Tree, named: Path | None = None) -> Reading | None:
    """The `named` file, or else all of the tree's."""
    files = [str(named)] if named else list(filter(_may_hold_boxes, tree.files(".csv", ".tsv")))
    parts = []
    for file, whole_file in zip(files, splits_of_files(tree, files), strict=True):
        groups = defaultdict(list)
        for row in _rows(Path(file)):
            word = row.cells.get("split", "")
            groups[split_named(word) or word or whole_file].append(row)
        parts += [(split, _gather(rows)) for split, rows in groups.items()]
    if not parts:
        return None
    if len({part.relative for _, part in parts if len(part.objects)}) > 1:
        raise FrcnnError(f"{', '.join(files)}: some boxes are in pixels, and others in fractions.")
    return name_by_files(tree, locate_images(tree, parts))


def _may_hold_boxes(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(1 << 14).replace(b"\0", b"").decode(errors="replace")
    return _find_layout(start, Path(path)) is not None


def _find_layout(text: str, path: Path) -> _Layout | None:
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text[: 1 << 14], newline=""), delimiter=delimiter)
        for number, cells in enumerate(islice(rows, MOST_TITLE_ROWS)):
            if layout := _layout_of(cells, delimiter, number, path):
                return layout
    return None


def _layout_of(cells: list[str], delimiter: str, number: int, path: Path) -> _Layout | None:
    keys = [re.sub(r"\(.*\)|[\W_]", "", cell.casefold()) for cell in cells]
    columns = {}
    for column, headings in _HEADINGS.items():
        if found := next((heading for heading in headings.split() if heading in keys), None):
            if keys.count(found) > 1:
                raise FrcnnError(f"{path}: two columns are headed '{found}'")
            columns[column] = keys.index(found)
    if form := next((form for form in _BOX_FORMS if set(form) <= columns.keys()), None):
        if "w" in form and columns["w"] == columns.get("width"):
            del columns["width"]
        if "name" not in columns:  # Under a heading of the user's own, such as cell_type.
            others = [at for at, key in enumerate(keys) if key and at not in columns.values()]
            likely = [at for at in others if re.search("class|label|type|name|categ", keys[at])]
            if len(likely or others) == 1:
                columns["name"] = (likely or others)[0]
        return _Layout(delimiter, number + 1, columns, form)
    is_box = len(cells) == 6 and all(re.fullmatch(r"[\d\s.,-]*", cell) for cell in cells[1:5])
    if is_box and Path(cells[0].strip()).suffix.lower() in SUFFIXES:
        return _Layout(delimiter, number, _WITHOUT_HEADER, _BOX_FORMS[0])
    return None


def _rows(path: Path) -> list[_Row]:
    text = read_text(path)
    layout = _find_layout(text, path)
    if layout is None or not {"image", "name"} <= layout.columns.keys():
        raise FrcnnError(f"{path} needs columns such as filename, class, xmin, ymin, xmax, ymax.")
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=layout.delimiter,
        skipinitialspace=True,
        strict=True,
    )
    rows, width, file = [], 0, str(path)
    try:
        for number, cells in enumerate(reader, start=1):
            width = len(cells) if number <= layout.skipped_rows else width or len(cells)
            if number <= layout.skipped_rows or not "".join(cells).strip():
                continue
            if "".join(cells[width:]).strip():
                raise csv.Error("more cells than headings; quote any value that holds a separator")
            cells += [""] * width
            named = {column: _plain(cells[at]) for column, at in layout.columns.items()}
            rows.append(_Row(file, reader.line_num, layout, named))
    except csv.Error as error:
        raise FrcnnError(f"{path}, line {reader.line_num}: {error}") from None
    return rows


def _plain(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the cell as a formula."""
    return cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell.strip()


def _number(row: _Row, column: str) -> float:
    text = row.cells[column]
    # Files with semicolons group thousands by points, and the others by commas.
    grouping = "." if row.layout.delimiter == ";" else ","
    if text[1:2] == grouping and re.fullmatch(rf"[1-9][{grouping}]\d{{3}}", text):
        raise FrcnnError(
            f"{row.place}: '{text}' may be a decimal or thousands; drop the mark or add a 0"
        )
    return parse_number(text.replace(",", "."), row.place)


def _numbers(row: _Row) -> list[float]:
    """The box's cells. Plain ones skip `_number`, which would double the time for a large file."""
    try:
        values = [float(row.cells[column]) for column in row.layout.form]
        if row.layout.delimiter != ";" and math.isfinite(sum(values)):
            return values
    except ValueError:
        pass
    return [_number(row, column) for column in row.layout.form]


def _box(row: _Row) -> tuple[float, float, float, float]:
    x, y, third, fourth = _numbers(row)
    if "x2" in row.layout.form:
        return x, y, third, fourth
    if "cx" in row.layout.form:
        x, y = x - third / 2, y - fourth / 2
    return x, y, x + third, y + fourth


def _gather(rows: list[_Row]) -> RawLabels:
    firsts: dict[str, tuple[int, _Row]] = {}
    objects = []
    for row in rows:
        if not row.cells["image"]:
            raise FrcnnError(f"{row.place}: the row names no image")
        image, _ = firsts.setdefault(row.cells["image"], (len(firsts), row))
        if any(row.cells[column] for column in row.layout.form):  # Else, an image with no object.
            if not row.cells["name"]:
                raise FrcnnError(f"{row.place}: the box has no class")
            difficult = row.cells.get("difficult", "").lower() in ("1", "true")
            objects.append(RawObject(image, row.cells["name"], _box(row), difficult))
    images = [
        RawImage(name, name, row.file, _stated_size(row), f", line {row.line}")
        for name, (_, row) in firsts.items()
    ]
    relative = bool(objects) and max(max(each.box) for each in objects) <= LARGEST_FRACTION
    return RawLabels.gather(images, objects, relative=relative)


def _stated_size(row: _Row) -> tuple[int, int] | None:
    if not (row.cells.get("width") and row.cells.get("height")):
        return None
    return parse_size(_number(row, "width"), _number(row, "height"), row.place)
