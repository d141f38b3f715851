"""PASCAL VOC XML: a devkit, or labelImg's files beside or near the images."""

from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

from frcnn_cli.data.formats.lists import add_segmentation_splits, split_up
from frcnn_cli.data.formats.voc_masks import FOLDER, mask_files, with_masks
from frcnn_cli.data.labels import RawImage, RawLabels, RawObject, Reading
from frcnn_cli.data.pairing.by_stem import pair_by_stem
from frcnn_cli.data.text import parse_number, parse_size, read_lines
from frcnn_cli.data.tree import Tree, split_name
from frcnn_cli.errors import FrcnnError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(tree: Tree) -> Reading | None:
    if not any(map(_is_voc, tree.files(".xml"))):
        return None
    # A file with an image's name is read whatever its start, so that a broken one is noticed.
    stems = tree.image_stems
    whole = read_files(
        [path for path in tree.files(".xml") if split_name(path)[0] in stems or _is_voc(path)]
    )
    pairs = pair_by_stem(tree, {str(image.label_file): image.path for image in whole.images})
    reading = Reading({}, unused=pairs.unused(), notes=pairs.notes)
    for at, image in enumerate(whole.images):
        file = str(image.label_file)
        path = pairs.images.get(file)
        missing = f"{file[:-4]}{split_name(image.path)[1] or '.jpg'}"
        whole.images[at] = RawImage("", path or missing, file, image.stated_size, "", bool(path))
    whole = whole.select(
        [at for at, image in enumerate(whole.images) if image.label_file not in reading.unused]
    )
    masks = mask_files(whole, tree.images)
    whole = with_masks(whole, masks)
    reading.support += masks.values()
    files = [str(image.label_file) for image in whole.images]
    split_up(tree, whole, files, reading)
    if masks:
        add_segmentation_splits(tree, whole, files, reading)
    return reading


def read_official(listing: Path) -> RawLabels:
    """A split of a devkit that is laid out as it was published."""
    kit, ids = listing.parents[2], [line for _, line in read_lines(listing)]
    labels = read_files([str(kit / "Annotations" / f"{id}.xml") for id in ids])
    labels.images[:] = [
        image._replace(id=id, path=str(kit / "JPEGImages" / f"{id}.jpg"))
        for id, image in zip(ids, labels.images, strict=True)
    ]
    return with_masks(labels, mask_files(labels, map(str, (kit / FOLDER).glob("*.png"))))


def _is_voc(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(4096).replace(b"\0", b"").lower()
    return b"<annotation" in start and b"<annotations" not in start


def read_files(files: list[str]) -> RawLabels:
    """Each image's path is still the `filename` that its file states, which may be stale."""
    images: list[RawImage] = []
    objects = []
    for path in files:
        root = _parse(path)
        if root.tag == "annotation":
            objects += [_object(each, len(images), path) for each in root.findall("object")]
            size = parse_size(
                root.findtext("size/width"), root.findtext("size/height"), f"{path}: <size>"
            )
            images.append(RawImage("", root.findtext("filename", "").strip(), path, size))
    return RawLabels.gather(images, objects, inclusive=True)


def _parse(path: str) -> ElementTree.Element:
    """With tags in lower case and free of any namespace."""
    try:
        with open(path, "rb", buffering=0) as file:
            root = ElementTree.fromstring(file.read())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FrcnnError(f"{path}: broken XML: {error}") from None
    for element in root.iter():
        element.tag = _plain_tag(element.tag)
    return root


@lru_cache(maxsize=256)
def _plain_tag(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def _object(element: ElementTree.Element, image: int, path: str) -> RawObject:
    name, box = element.findtext("name", ""), element.find("bndbox")
    if not name.strip() or box is None:
        raise FrcnnError(f"{path}: an <object> lacks its <name> or its <bndbox>")
    x1, y1, x2, y2 = [parse_number(box.findtext(tag, ""), f"{path}: <{tag}>") for tag in _CORNERS]
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return RawObject(image, name, (x1, y1, x2, y2), difficult)
