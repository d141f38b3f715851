"""The public datasets' classes, and when two spellings name the same class."""

import unicodedata
from collections.abc import Iterable, Sequence

VOC_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip

# By category id. Ten ids have no objects in the dataset, but models keep a slot for each.
COCO_SLOTS = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "unused 12", "stop sign", "parking meter", "bench", "bird",
    "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "unused 26",
    "backpack", "umbrella", "unused 29", "unused 30", "handbag", "tie", "suitcase", "frisbee",
    "skis", "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard",
    "surfboard", "tennis racket", "bottle", "unused 45", "wine glass", "cup", "fork", "knife",
    "spoon", "bowl", "banana", "apple", "sandwich", "orange", "broccoli", "carrot", "hot dog",
    "pizza", "donut", "cake", "chair", "couch", "potted plant", "bed", "unused 66",
    "dining table", "unused 68", "unused 69", "toilet", "unused 71", "tv", "laptop", "mouse",
    "remote", "keyboard", "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator",
    "unused 83", "book", "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip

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


def merge_class_lists(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Every class once, in order of first mention. Synonyms within one list stay apart."""
    known: list[str] = []
    for names in lists:
        spelled = {class_key(name): name for name in names}
        matches = match_classes(list(spelled), known)
        known += [
            name
            for (key, name), at in zip(spelled.items(), matches, strict=True)
            if at < 0 or (class_key(known[at]) != key and class_key(known[at]) in spelled)
        ]
    return tuple(known)
