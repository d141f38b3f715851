"""Small datasets in each label format, from one description."""

import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from frcnn_cli.data.media.synthetic import clouds
from tests.helpers import save_json, save_voc, voc_object

SIZE = (100, 80)
NAMES = ["cat", "dog"]


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def photo(path, size=SIZE, seed=None):
    """A picture like no other, unless it is given another's `seed`."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(zlib.crc32(path.as_posix().encode()) if seed is None else seed)
    Image.fromarray(clouds(*size, rng)).save(path)
    return path


def voc_file(path, objects, size=None):
    things = (voc_object(name, (x1 + 1, y1 + 1, x2, y2)) for name, (x1, y1, x2, y2) in objects)
    save_voc(Path(path), *things, size=size)


def yolo_file(path, objects):
    rows = (
        [NAMES.index(name), (x1 + x2) / 200, (y1 + y2) / 160, (x2 - x1) / 100, (y2 - y1) / 80]
        for name, (x1, y1, x2, y2) in objects
    )
    write(path, "".join(" ".join(map(str, row)) + "\n" for row in rows))


def coco_file(path, images, first_id=0, size=None):
    """`images` gives each stated file name its objects."""
    stated = {"width": size[0], "height": size[1]} if size else {}
    rows = [
        {"image_id": id, "category_id": NAMES.index(name) + 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for id, objects in enumerate(images.values(), first_id)
        for name, (x1, y1, x2, y2) in objects
    ]
    listed = [{"id": id, "file_name": name, **stated} for id, name in enumerate(images, first_id)]
    categories = [{"id": id, "name": name} for id, name in enumerate(NAMES, 1)]
    return save_json(Path(path), {"images": listed, "annotations": rows, "categories": categories})


def csv_file(path, images):
    rows = [
        ",".join(map(str, [file, name, *box]))
        for file, objects in images.items()
        for name, box in objects or [("", [""] * 4)]
    ]
    return write(path, "\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))


def boxes_by_path(dataset):
    return {
        Path(path).relative_to(Path.cwd()).as_posix(): sorted(
            (each.label, tuple(round(value) for value in each.box)) for each in dataset.truth(image)
        )
        for image, path in enumerate(dataset.paths.tolist())
    }
