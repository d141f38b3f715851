"""A JPEG that ends early: whether viewers still show all of it."""

import io
import random
import re

import numpy as np
from PIL import Image

END = b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_SCAN, _COEFFICIENTS = b"\xda", 64

# What may be lost: a sliver of any picture, or a few blocks of a small one.
_SLIVER, _FEW_PIXELS, _MOST_LOST = 0.005, 4096, 0.25


def looks_whole(content: bytes) -> bool:
    """`content` lacks its end marker, and perhaps more."""
    with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
        if _coefficients_begun(content) < _COEFFICIENTS * len(image.getbands()):
            return False
        allowed = max(_SLIVER, min(_MOST_LOST, _FEW_PIXELS / (image.width * image.height)))
        # The last scan of a progressive file only refines what the others show.
        return "progressive" in image.info or _share_lost(content) <= allowed


def _coefficients_begun(content: bytes) -> int:
    """How many coefficients, over all channels, have reached the scan with their last bit."""
    count = place = 0
    while segment := _SEGMENT.search(content, place):
        place = segment.start(2) + int.from_bytes(segment[2])
        if segment[1] == _SCAN and segment.end() < place <= len(content):
            first, last, bits = content[place - 3 : place]
            count += content[segment.end()] * (last - first + 1) * (bits % 16 == 0)
    return count


def _share_lost(content: bytes) -> float:
    """The data ends at the first block that changes when noise is put after it."""
    noise = random.Random(0).randbytes(1024).replace(b"\xff", b"")
    restarts = b"".join(noise + bytes([0xFF, 0xD0 + number]) for number in range(8))
    content = content.rstrip(b"\xff")  # It would turn the noise into a marker.
    blocks = _blocks(content + END)
    changed = np.argwhere(blocks != _blocks(content + restarts + END))
    if not len(changed):
        return 0
    (top, left), (rows, columns) = changed[0], blocks.shape
    return float(1 - (top * columns + left * min(2, rows - top)) / (rows * columns))


def _blocks(content: bytes) -> np.ndarray:
    """The mean of each block of 8 by 8 pixels."""
    with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
        image.draft("L", (1, 1))
        return np.asarray(image.convert("L"))
