"""Each object as a picture of its own: `crops/CLASS/NAME-N.jpg`, or a cut-out `.png`."""

import hashlib
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from frcnn_cli.detections import Detections
from frcnn_cli.output.stamps import Stamp, picture_suffix, write_picture

CROPS = "crops"
_LONGEST_FOLDER = 60
_CROP = re.compile(r"(.*)-\d+\.(?:jpg|png)", re.DOTALL)
_FRAME = re.compile(r"(.*)-frame\d+", re.DOTALL)


def frame_name(video: Path, number: int) -> Path:
    return video.with_name(f"{video.stem}-frame{number}.jpg")


def video_stem_in(stem: str) -> str | None:
    """The stem of the video whose frame could have this one."""
    return found[1] if (found := _FRAME.fullmatch(stem)) else None


@lru_cache(maxsize=8)
def class_folders(classes: Sequence[str]) -> list[str]:
    """A folder for each class: its name, with a hash where a file system could not hold that."""
    spellings = Counter(name.casefold() for name in classes)

    def folder(name: str) -> str:
        safe = re.sub(r"[^\w +-]", "_", name)[:_LONGEST_FOLDER].strip() or "_"
        if safe == name and spellings[name.casefold()] == 1:
            return name
        return f"{safe}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}"

    return list(map(folder, classes))


def write_crops(
    folder: Path, name: Path, image: Image.Image, found: Detections, stamp: Stamp
) -> None:
    folders = class_folders(tuple(found.classes))
    for number, (each, mask) in enumerate(zip(found, found.mask_patches(), strict=True), start=1):
        left, top = map(math.floor, each.box[:2])
        right, bottom = map(math.ceil, each.box[2:])
        crop = image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
        if mask:
            alpha = Image.new("L", crop.size)
            alpha.paste(Image.fromarray(mask.pixels * np.uint8(255)), (mask.x - left, mask.y - top))
            # Tools that ignore transparency see the object on white.
            crop = Image.composite(crop, Image.new("RGB", crop.size, "white"), alpha)
            crop.putalpha(alpha)
        suffix = ".png" if mask else picture_suffix(crop.size)
        file = name.with_name(f"{name.stem}-{number}{suffix}")
        write_picture(folder / CROPS / folders[each.class_id] / file, crop, stamp)


class EarlierCrops:
    """The files under `crops/` that are named as crops, from one walk."""

    def __init__(self, folder: Path) -> None:
        self._paths: dict[tuple[tuple[str, ...], str, bool], list[Path]] = defaultdict(list)
        for parent, _, files in os.walk(root := folder / CROPS):
            if not (parts := Path(parent).relative_to(root).parts):
                continue
            for crop in filter(None, map(_CROP.fullmatch, files)):
                path = Path(parent, crop[0])
                self._paths[parts[1:], crop[1].casefold(), False].append(path)
                if video := video_stem_in(crop[1]):
                    self._paths[parts[1:], video.casefold(), True].append(path)

    def of(self, name: Path, is_video: bool) -> list[Path]:
        return self._paths.get((name.parent.parts, name.stem.casefold(), is_video), [])
