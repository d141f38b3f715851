"""PASCAL VOC XML: a devkit, or labelImg's files beside or near the images."""

from collections import defaultdict
from functools import lru_cache, partial
from pathlib import Path
from xml.etree import ElementTree

from frcnn_cli.data.labels import RawImage, RawLabels, RawObject
from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.data.text import parse_number, read_lines
from frcnn_cli.data.tree import WHOLE, Splits, Tree, split_named
from frcnn_cli.errors import FrcnnError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find_splits(tree: Tree) -> Splits:
    files = tree.files(".xml")
    if not any(
        b"<annotation" in path.read_bytes()[:4096].replace(b"\0", b"").lower() for path in files
    ):
        return {}
    lists = [
        path
        for path in tree.files(".txt")
        if split_named(path.stem) and path.parent.name.lower() in ("main", "imagesets")
    ]
    if len(kits := {path.parent for path in lists}) > 1:
        names = ", ".join(sorted(map(str, kits)))
        raise FrcnnError(f"{tree.root} holds several datasets ({names}); name one of them.")
    if lists:
        return {
            str(split_named(path.stem)): partial(_read_listed, tree, path, files) for path in lists
        }
    groups = defaultdict(list)
    for path in files:
        groups[tree.split_of(path) or WHOLE].append(path)
    return {split: partial(_read_files, tree, paths) for split, paths in groups.items()}


def _read_listed(tree: Tree, listing: Path, files: list[Path]) -> RawLabels:
    by_stem = {path.stem: path for path in files}
    listed = []
    for number, line in read_lines(listing):
        path = by_stem.get(line) or by_stem.get(Path(line).stem)
        if path is None:
            raise FrcnnError(f"{listing}, line {number}: there is no {line}.xml")
        listed.append(path)
    return _read_files(tree, list(dict.fromkeys(listed)))


def _read_files(tree: Tree, files: list[Path]) -> RawLabels:
    images: list[RawImage] = []
    objects = []
    for image_id, path in zip(tree.image_ids(files), files, strict=True):
        root = _parse(path)
        if root.tag != "annotation":
            continue
        objects += [_object(each, len(images), str(path)) for each in root.findall("object")]
        # `filename` goes stale when files are renamed, so it only breaks ties.
        suffix = Path(root.findtext("filename", "").strip()).suffix
        name = path.stem + (suffix if suffix.lower() in SUFFIXES else ".jpg")
        image = tree.find_image(name, path, tree.split_of(path))
        images.append(RawImage(image_id, image, _stated_size(root, path), str(path)))
    return RawLabels.gather(images, objects, inclusive=True)


def _parse(path: Path) -> ElementTree.Element:
    """With tags in lower case and free of any namespace."""
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise FrcnnError(f"{path}: broken XML: {error}") from None
    for element in root.iter():
        element.tag = _plain_tag(element.tag)
    return root


@lru_cache(maxsize=256)
def _plain_tag(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def _stated_size(root: ElementTree.Element, path: Path) -> tuple[int, int] | None:
    width, height = (
        round(parse_number(root.findtext(f"size/{side}", "").strip() or "0", f"{path}: <{side}>"))
        for side in ("width", "height")
    )
    return (width, height) if width > 0 and height > 0 else None


def _object(element: ElementTree.Element, image: int, path: str) -> RawObject:
    name, box = element.findtext("name", ""), element.find("bndbox")
    if not name.strip() or box is None:
        raise FrcnnError(f"{path}: an <object> lacks its <name> or its <bndbox>")
    x1, y1, x2, y2 = [parse_number(box.findtext(tag, ""), f"{path}: <{tag}>") for tag in _CORNERS]
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return RawObject(image, name, (x1, y1, x2, y2), difficult)
