"""When two spellings name the same class."""

import unicodedata
from collections.abc import Sequence

_SYNONYMS = {
    "airplane": "aeroplane",
    "motorcycle": "motorbike",
    "couch": "sofa",
    "dining table": "diningtable",
    "potted plant": "pottedplant",
    "tv": "tvmonitor",
    "tv monitor": "tvmonitor",
}


def class_key(name: str) -> str:
    """Equal for names that differ only by case, outer spaces or how accents are encoded."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def match_classes(names: Sequence[str], known: Sequence[str]) -> list[int]:
    """Where each name stands in `known`, by spelling or else as a VOC/COCO synonym; else -1."""

    def meaning(name: str) -> str:
        return _SYNONYMS.get(class_key(name).replace("_", " "), class_key(name))

    spelled = {class_key(name): index for index, name in enumerate(known)}
    meant = {meaning(name): index for index, name in enumerate(known)}
    return [spelled.get(class_key(name), meant.get(meaning(name), -1)) for name in names]
