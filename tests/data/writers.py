"""Small datasets in each label format, from one description."""

import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from frcnn_cli.data.accounting import liberties, unused_files
from frcnn_cli.data.collection import open_collection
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


def labelme_file(path, objects, stated="stale.jpg", **fields):
    """An object is a class and a box, or a whole shape."""
    shapes = [
        each
        if isinstance(each, dict)
        else {"label": each[0], "points": [each[1][2:], each[1][:2]], "shape_type": "rectangle"}
        for each in objects
    ]
    size = {"imageWidth": SIZE[0], "imageHeight": SIZE[1]}
    return save_json(Path(path), {"shapes": shapes, "imagePath": stated, **size, **fields})


def kitti_file(path, objects):
    row = "{} 0.00 0 -1.57 {} {} {} {} 1.5 1.6 3.9 -1 2 9 0.1\n"
    return write(path, "".join(row.format(name, *box) for name, box in objects))


def cvat_file(path, images, meta=""):
    """An image's objects are classes with boxes, or its XML."""
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    rows = (
        f'<image name="{file}" width="100" height="80">'
        + (own if isinstance(own, str) else "".join(box.format(n, *b) for n, b in own))
        + "</image>"
        for file, own in images.items()
    )
    return write(path, f"<annotations><meta>{meta}</meta>{''.join(rows)}</annotations>")


def studio_result(kind, name, **value):
    size = {"original_width": SIZE[0], "original_height": SIZE[1]}
    return {"from_name": "label", "type": kind, **size, "value": {**value, kind: [name]}}


def studio_box(name, box, **value):
    x1, y1, x2, y2 = box
    sides = {"width": x2 - x1, "height": (y2 - y1) / 0.8}
    return studio_result("rectanglelabels", name, x=x1, y=y1 / 0.8, **sides, **value)


def studio_file(path, images):
    tasks = [
        {"annotations": [{"result": [studio_box(*each) for each in own]}], "data": {"image": file}}
        for file, own in images.items()
    ]
    return save_json(Path(path), tasks)


def via_file(path, images):
    """An object is a class and a box, or attributes and a shape."""

    def region(name, box):
        if not isinstance(box, dict):
            x1, y1, x2, y2 = box
            name = {"kind": name}
            box = {"name": "rect", "x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1}
        return {"shape_attributes": box, "region_attributes": name}

    entries = {
        f"{file}9": {"filename": file, "regions": [region(*each) for each in own]}
        for file, own in images.items()
    }
    return save_json(Path(path), entries)


def opened(path="set", split="all"):
    """The dataset, and all that is said of it."""
    collection = open_collection([path])
    dataset = collection.sources[0].load(split, quiet=True)
    return dataset, dataset.repairs | liberties(collection) | unused_files(collection, {})


def whole_masks(dataset, image=0):
    size = dataset.sizes[image]
    return [patch and patch.whole(size) for patch in dataset.mask_patches_in(image)]
