"""Decoding any common image into upright 8-bit RGB."""

import io
import logging
import math
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from frcnn_cli.data.media import cut_jpeg
from frcnn_cli.data.media.marks import file_start
from frcnn_cli.data.media.pixels import from_array, to_rgb
from frcnn_cli.data.media.tiff import TIFF_STARTS, BandTiff, is_beyond_pillow
from frcnn_cli.errors import FrcnnError

pillow_heif.register_heif_opener()
# Both log what they also raise.
for _library in ("PIL", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())

MAX_MEGAPIXELS = 150.0
"""Under Pillow's own refusal, and above any ordinary camera."""

SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".avif",
    ".heic", ".heif", ".ppm", ".pgm",
})  # fmt: skip
# Named, because some of Pillow's other decoders start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "HEIF")
_JPEG_FRAMES, _JPEG_EXIF = (0xFFC0, 0xFFC2), 0xFFE1

ImageSource = str | os.PathLike[str] | Image.Image | NDArray[Any]
Size = tuple[int, int]


class Picture(NamedTuple):
    image: Image.Image
    """Upright RGB, which may have been decoded at a fraction of `size`."""
    size: Size


class Header(NamedTuple):
    size: Size
    """Width and height as a viewer shows them."""
    orientation: int
    """The EXIF orientation; 5 to 8 swap the stored width and height."""
    is_jpeg: bool


def _open(path: Path) -> ImageFile.ImageFile:
    try:
        image = Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError:
        if not file_start(path).startswith(TIFF_STARTS):
            raise
        return BandTiff(path)
    if not is_beyond_pillow(image):
        return image
    image.close()
    return BandTiff(path)


@contextmanager
def opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with _open(path) as image:
            yield image
    except UnidentifiedImageError:
        cause = "the file is empty" if path.stat().st_size == 0 else "not an image that can be read"
        raise FrcnnError(f"{path}: {cause}") from None
    except (
        OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error,
        Image.DecompressionBombError,
    ) as error:  # fmt: skip
        raise FrcnnError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _header(image: Image.Image) -> Header:
    # The base method: PNG's own decodes all pixels in search of a late EXIF chunk.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    # Pillow reports a TIFF's size upright already.
    swapped = orientation in (5, 6, 7, 8) and image.format != "TIFF"
    size = (image.height, image.width) if swapped else image.size
    return Header(size, orientation, image.format in ("JPEG", "MPO"))


def read_header(path: Path) -> Header:
    with opened(path) as image:
        return _header(image)


def plain_jpeg_size(path: str | Path) -> Size | None:
    """The size of a JPEG with no EXIF, five times as fast as `read_header`, which has the rest."""
    with suppress(OSError, ValueError, struct.error), open(path, "rb", buffering=0) as file:
        start, place = file.read(4096), 2
        while start.startswith(b"\xff\xd8"):
            marker, length, _, height, width = struct.unpack_from(">HHBHH", start, place)
            if marker in _JPEG_FRAMES and width and height:
                return width, height
            if marker == _JPEG_EXIF or marker < min(_JPEG_FRAMES):
                break
            place += 2 + length
    return None


def load_picture(
    source: ImageSource,
    least_scale: Callable[[Size], float] | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
) -> Picture:
    """Decode `source`. A JPEG may come smaller, down to `least_scale(size)` of its size.

    A Pillow image that is upright RGB already comes back as it is, not as a copy.
    """
    if isinstance(source, np.ndarray):
        source = from_array(source)
    if isinstance(source, Image.Image):
        source.load()
        is_turned = source.getexif().get(ExifTags.Base.Orientation, 1) != 1
        image = to_rgb(ImageOps.exif_transpose(source) if is_turned else source)
        return Picture(image, image.size)
    if not isinstance(source, str | os.PathLike):
        raise FrcnnError(f"Expected a path, a Pillow image or an array, not {type(source)}.")
    path = Path(source)
    with opened(path) as file:
        if file.width * file.height > max_megapixels * 1e6:
            raise FrcnnError(
                f"{path}: {file.width}x{file.height} is above the limit of {max_megapixels:g} "
                "megapixels, which --max-megapixels raises"
            )
        header = _header(file)
        scale = least_scale(header.size) if least_scale else 1
        try:
            return _decode(path, file, header.size, scale)
        except OSError:
            if not header.is_jpeg:
                raise
        content = path.read_bytes()
        if not cut_jpeg.looks_whole(content):
            raise FrcnnError(f"{path}: the image file is truncated")
        with Image.open(io.BytesIO(content + cut_jpeg.END), formats=["JPEG"]) as closed:
            return _decode(path, closed, header.size, scale)


def _decode(path: Path, file: ImageFile.ImageFile, size: Size, scale: float) -> Picture:
    least_size = (math.ceil(file.width * scale), math.ceil(file.height * scale))
    drafted = scale < 1 and file.draft("RGB", least_size)
    image = _with_low_bytes(path, file) if _is_deep_colour(file) else _upright(file)
    return Picture(to_rgb(image), size if drafted else image.size)


def _upright(file: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(file, in_place=True)
    return file


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)


def _is_deep_colour(file: ImageFile.ImageFile) -> bool:
    deep = ("RGB;16", "RGBA;16")
    return any(_raw_mode(tile).startswith(deep) for tile in file.tile)


def _with_low_bytes(path: Path, file: ImageFile.ImageFile) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data near black.

    Decoding again with the byte order reversed gives the low byte.
    """
    with opened(path) as again:
        mode = _raw_mode(again.tile[0])
        mode = mode[:-1] + ("L" if mode.endswith("B") else "B")
        again.tile = [
            tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
            for tile in again.tile
        ]
        values = np.asarray(_upright(file), np.uint16) << 8 | np.asarray(_upright(again))
    return from_array(values)


def lift_pillow_limit() -> None:
    """Leave the pixel limit to `load_picture`. This affects the whole process: the CLI's call."""
    Image.MAX_IMAGE_PIXELS = None
