"""Label Studio's JSON and JSON-MIN: tasks, each an image with annotations or predictions."""

import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from frcnn_cli.data.formats.mentions import splits_of_files
from frcnn_cli.data.formats.tools.label_studio_regions import Json, read_regions
from frcnn_cli.data.formats.tools.sheet import Sheet, find_listings, read_sheets, well_formed
from frcnn_cli.data.labels import RawImage, Reading
from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.data.pairing.by_name import as_path
from frcnn_cli.data.text import read_json
from frcnn_cli.data.tree import Tree, split_name

CONFIG_FILE = "label-config.xml"
"""The labelling interface that goes with the tasks that we write."""
PREDICTED = "model-labelled tasks, whose predictions nobody has reviewed"
UNSUBMITTED = "tasks left out, as they were skipped or not submitted"
SEVERAL = "tasks with several annotations, of which the ground truth or else the newest is taken"
_UPLOADED = re.compile(r"/upload/(?:\d+/)?[0-9a-f]{8}-([^/]+)$")


class _Task(NamedTuple):
    image: str
    annotations: list[Json]
    predictions: list[Json]


def is_tasks(start: bytes) -> bool:
    """By a file's start."""
    in_full = rb'"(annotations|completions|predictions)"\s*:\s*\[.*"(result|data)"\s*:\s*[\[{]'
    is_list = re.match(rb"\W*?\[\s*\{", start) and not re.match(rb"[^\[]*\{", start)
    if re.search(rb'"(from_name|annotation_id|completed_by|inner_id)"\s*:', start):
        return bool(is_list) or b'"from_name"' in start
    return bool(is_list and re.search(in_full, start[:4096], re.DOTALL))


def read(tree: Tree, named: Path | None = None) -> Reading | None:
    files = {path: _read_tasks(path) for path in find_listings(tree, named, is_tasks, ".json")}
    reviewed = [path for path, tasks in files.items() if any(task.annotations for task in tasks)]
    chosen, names = reviewed or list(files), _Names(tree)
    sheets = [_sheet(path, files[path], names, bool(reviewed)) for path in chosen]
    splits = splits_of_files(tree, chosen)
    if reading := read_sheets(tree, zip(splits, sheets, [()] * len(sheets), strict=True)):
        unreviewed = files.keys() - chosen
        reading.unused |= dict.fromkeys(unreviewed, "predictions, beside reviewed annotations")
        reading.support += [path for path in tree.files(".xml") if Path(path).name == CONFIG_FILE]
    return reading


def _read_tasks(path: str) -> list[_Task]:
    """Tasks for one image count as one. JSON-MIN has an entry for each annotation."""
    entries, tasks = read_json(Path(path)), dict[str, _Task]()
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        with well_formed(f"{path}, task {number}", "Label Studio"):
            image, annotations, predictions = _task(entry)
            task = tasks.setdefault(image, _Task(image, [], []))
            task.annotations.extend(each for each in annotations if not each.get("was_cancelled"))
            task.predictions.extend(each for each in predictions if isinstance(each, dict))
    return list(tasks.values())


def _task(entry: Json) -> _Task:
    if "result" in entry:  # One annotation, as cloud storage gets it.
        return _Task(_image_of(entry["task"]["data"]), [entry], [])
    if isinstance(entry.get("data"), dict):
        annotations = entry.get("annotations") or entry.get("completions") or []
        return _Task(_image_of(entry["data"]), annotations, entry.get("predictions") or [])
    lists = (value for value in entry.values() if isinstance(value, list))
    results = [each for own in lists for each in own if isinstance(each, dict)]
    is_submitted = entry.get("annotation_id") or results
    return _Task(_image_of(entry), [entry | {"result": results}] if is_submitted else [], [])


def _image_of(data: dict[str, Any]) -> str:
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    found = {key: text for key, text in texts.items() if split_name(as_path(text))[1] in SUFFIXES}
    if len(found) == 1:
        return found.popitem()[1]
    if "image" not in texts:
        raise ValueError("cannot tell which of its data is the image")
    return texts["image"]


def _sheet(path: str, tasks: list[_Task], names: "_Names", is_reviewed: bool) -> Sheet:
    sheet = Sheet(relative=True)
    for task in tasks:
        name = names.on_disk(task.image)
        image = RawImage("", name, path, None, f" ({name.rpartition('/')[2]})")
        if not (versions := task.annotations if is_reviewed else task.predictions):
            sheet.notes[UNSUBMITTED].append(image.origin)
            continue
        if len(versions) > 1:
            sheet.notes[SEVERAL].append(image.origin)
        with well_formed(image.origin, "Label Studio"):
            size, drawn = read_regions(max(reversed(versions), key=_standing)["result"])
            sheet.add(image._replace(stated_size=size), drawn)
    if sheet.images and not is_reviewed:
        sheet.notes[PREDICTED].append(path)
    return sheet


def _standing(annotation: Json) -> tuple[bool, str]:
    changed = annotation.get("updated_at") or annotation.get("created_at") or ""
    return bool(annotation.get("ground_truth")), str(changed)


class _Names:
    """An upload gets a random prefix, and loses its spaces and punctuation."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    @cached_property
    def _by_upload_name(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for name in (Path(path).name for path in self.tree.images):
            found[re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_"))].add(name)
        return found

    def on_disk(self, address: str) -> str:
        path = as_path(address)
        if "?d=" in address:  # From the folder that Label Studio serves.
            return path.lstrip("/")
        if not (uploaded := _UPLOADED.search(path := unquote(path))):
            return address
        if (own := path.rpartition("/")[2]) in self._by_upload_name:
            return own
        originals = self._by_upload_name.get(uploaded[1], ())
        return next(iter(originals)) if len(originals) == 1 else uploaded[1]
