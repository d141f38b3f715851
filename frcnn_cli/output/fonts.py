"""A font that can show a label, in whatever script it is."""

import math
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow looks for these in the system's font folders: Linux's, then macOS's, then Windows's.
_WIDE_FONTS = (
    "DejaVuSans.ttf", "NotoSans-Regular.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc",
    "DroidSansFallbackFull.ttf", "Arial Unicode.ttf", "Hiragino Sans GB.ttc",
    "arial.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf",
)  # fmt: skip
_NO_GLYPH = "\U0010ffff"


@lru_cache(maxsize=256)
def _load(name: str | None, size: int) -> Font | None:
    try:
        return ImageFont.truetype(name, size) if name else ImageFont.load_default(size)
    except OSError:
        return None


def _covers(font: Font, text: str) -> bool:
    missing = bytes(font.getmask(_NO_GLYPH))
    return all(letter.isascii() or bytes(font.getmask(letter)) != missing for letter in text)


@lru_cache(maxsize=4096)
def legible(text: str, size: int) -> tuple[str, Font]:
    """`text` with a font that has its letters or, where none is installed, in Latin letters."""
    for name in (None, *_WIDE_FONTS):
        if (font := _load(name, size)) and _covers(font, text):
            return text, font
    from anyascii import anyascii

    return legible(anyascii(text), size)


@lru_cache(maxsize=512)
def lettering(text: str, size: int, height: int) -> Image.Image:
    """`text` as a mask. Setting type is most of the cost of drawing a crowd."""
    text, font = legible(text, size)
    mask = Image.new("L", (math.ceil(font.getlength(text)), height))
    ImageDraw.Draw(mask).text((0, height / 2), text, 255, font, "lm")
    return mask


def for_default_font(text: str) -> str:
    """For the charts' font, which has Latin, Greek and Cyrillic letters."""
    from anyascii import anyascii

    return "".join(letter if ord(letter) < 0x530 else anyascii(letter) for letter in text)
