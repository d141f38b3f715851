"""Looking at each image file once: its size, whether it decodes, and its fingerprints."""

import hashlib
import os
import stat
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from threadpoolctl import threadpool_limits

from frcnn_cli.console import track
from frcnn_cli.data.content.cache import RowCache
from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.data.content.keypoints import KEYPOINTS, SIDE, find_keypoints
from frcnn_cli.data.content.sketch import SKETCH_LENGTH, picture_sketch
from frcnn_cli.data.media.images import load_picture, plain_jpeg_size, read_header
from frcnn_cli.errors import FrcnnError
from frcnn_cli.machine import usable_cores
from frcnn_cli.parallel import ordered_map

SURVEY = np.dtype(
    [
        ("size", np.int64, 2),
        ("digest", np.uint64),
        ("descriptors", np.uint64, KEYPOINTS),
        ("keypoints", np.uint8, (KEYPOINTS, 2)),
        ("sketch", np.int8, SKETCH_LENGTH),
        ("orientation", np.uint8),
        ("readable", np.bool_),
    ],
    align=True,
)
CACHE_NAME = "survey-1"
"""To be numbered anew whenever a field, or the decoding behind it, changes."""
ROWS_PER_FILE = 8192


def survey(paths: Sequence[str], decode: bool = True) -> tuple[NDArray[np.void], dict[str, str]]:
    """A `SURVEY` row for each path, and what is wrong with each file that cannot be used.

    Without `decode`, only `size` and `orientation` can be relied on.
    """
    cache, keys = RowCache(CACHE_NAME, SURVEY), _file_keys(paths)
    rows, found = cache.lookup(keys)
    new, problems = np.flatnonzero(~found), {}

    def look(at: int) -> None:
        try:
            _require_file(paths[at])
            (_decode if decode else _measure)(paths[at], rows[at])
        except FrcnnError as error:
            problems[at] = str(error)
        except (OSError, ValueError) as error:
            problems[at] = f"{paths[at]}: {getattr(error, 'strerror', None) or error}"

    looks = ordered_map(look, new.tolist(), usable_cores() if decode else 1)
    # BLAS's own threads would fight ours over these tiny products, and take 20 times as long.
    with threadpool_limits(1, "blas"):
        for done, _ in enumerate(track(looks, len(new), "Reading images"), 1):
            if decode and (done % ROWS_PER_FILE == 0 or done == len(new)):
                batch = new[(done - 1) // ROWS_PER_FILE * ROWS_PER_FILE : done]
                batch = batch[rows["readable"][batch] & (keys[batch] != 0)]
                cache.store(keys[batch], rows[batch])
    return rows, {paths[at]: problems[at] for at in sorted(problems)}


def _file_keys(paths: Sequence[str]) -> NDArray[np.uint64]:
    """What changes whenever a file does; 0 where that is not certain."""
    now, keys = time.time_ns(), bytearray()
    for path in paths:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            keys += bytes(8)
            continue
        changed = status.st_ctime_ns
        # A second write within one tick of the file system's clock would leave the same times.
        tick = 20_000_000 if changed % 10_000_000 else 2_000_000_000
        # The name is there for file systems that make up their inodes and times.
        state = f"{status.st_size} {status.st_mtime_ns} {changed} {status.st_ino} {path}"
        key = hashlib.blake2s(state.encode(errors="surrogatepass"), digest_size=8).digest()
        keys += key if abs(now - changed) > tick else bytes(8)
    return np.frombuffer(keys, np.uint64)


def _require_file(path: str) -> None:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise FrcnnError(f"{path}: not a file")


def _measure(path: str, row: np.void) -> None:
    size = plain_jpeg_size(path)
    row["size"], row["orientation"] = (size, 1) if size else _size_and_orientation(path)
    row["readable"] = True


def _size_and_orientation(path: str) -> tuple[tuple[int, int], int]:
    header = read_header(Path(path))
    return header.size, header.orientation if header.orientation in range(1, 9) else 1


def _decode(path: str, row: np.void) -> None:
    picture = load_picture(path, lambda size: 1.5 * SIDE / min(size))
    _measure(path, row)
    image, (width, height) = picture.image, picture.size
    # A JPEG decoded at a fraction is rounded up to whole pixels, which would shift the picture.
    shrink = round(width / image.width)
    extent = (0, 0, min(width / shrink, image.width), min(height / shrink, image.height))
    square = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, extent)
    row["size"] = picture.size
    row["digest"] = int(content_digest(path)[:16], 16)
    row["sketch"] = picture_sketch(square)
    row["keypoints"], row["descriptors"] = find_keypoints(square)
