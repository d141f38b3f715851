"""The text of a Darknet `.cfg`, and which of its settings we know. Imports no torch."""

from pathlib import Path
from typing import NamedTuple

from frcnn_cli.data.text import parse_number, read_lines
from frcnn_cli.errors import FrcnnError

MOST_LAYERS = 2000
_ALIASES = {"network": "net", "conv": "convolutional", "max": "maxpool"}
_READ = {
    "convolutional": "filters size stride pad padding groups batch_normalize activation",
    "maxpool": "size stride padding",
    "route": "layers groups group_id",
    "shortcut": "from activation",
    "upsample": "stride",
    "reorg": "stride",
    "dropout": "probability",
    "yolo": "mask anchors classes num ignore_thresh scale_x_y",
    "region": "anchors classes num softmax thresh rescore object_scale",
}
_TRAINING_ONLY = (
    "absolute beta_nms bias_match burnin_update class_scale cls_normalizer coord_scale "
    "counters_per_class delta_normalizer dont_update dropblock dropblock_size_abs "
    "dropblock_size_rel focal_loss iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter "
    "label_smooth_eps learning_rate max max_delta noobject_scale obj_normalizer objectness_smooth "
    "onlyforward random resize stopbackward train_only_bn truth_thresh"
)
_NEUTRAL = {
    **dict.fromkeys(("antialiasing", "binary", "flipped", "new_coords", "reverse", "xnor"), ("0",)),
    "channels": ("3",),
    "coords": ("4",),
    "dilation": ("1",),
    "letter_box": ("0",),
    "nms_kind": ("default", "greedynms"),
    "scale": ("1",),
}
"""Settings that we lack, each with the values at which it does nothing."""


class Section(NamedTuple):
    name: str
    place: str
    settings: dict[str, str]

    def error(self, cause: str) -> FrcnnError:
        return FrcnnError(f"{self.place}: in this [{self.name}], {cause}.")

    def lacks(self, what: str) -> FrcnnError:
        return FrcnnError(f"{self.place}: frcnn lacks {what} in a [{self.name}] layer.")

    def numbers(self, key: str) -> list[float]:
        if not (text := self.settings.get(key, "").strip(",")):
            raise self.error(f"{key}= is missing")
        return [parse_number(each, f"{self.place}, {key}") for each in text.split(",")]

    def wholes(self, key: str) -> list[int]:
        if not all(each.is_integer() for each in self.numbers(key)):
            raise self.error(f"{key}= takes whole numbers")
        return list(map(int, self.numbers(key)))

    def number(self, key: str, default: float | None, least: float = 0, most: float = 1e6) -> float:
        if key not in self.settings and default is not None:
            return default
        value, *others = self.numbers(key)
        if others or not least <= value <= most:
            raise self.error(f"{key}= takes one number from {least:g} to {most:,.0f}")
        return value

    def whole(self, key: str, default: int | None = None, least: int = 1, most: int = 10**6) -> int:
        value = self.number(key, default, least, most)
        return self.wholes(key)[0] if key in self.settings else int(value)


def read_sections(path: Path) -> list[Section]:
    """[net], and then the layers. As in Darknet, spaces mean nothing and a first value holds."""
    sections: list[Section] = []
    for number, line in read_lines(path):
        text, place = "".join(line.partition("#")[0].split()), f"{path}:{number}"
        if text.startswith("["):
            name = text.strip("[]")
            sections.append(Section(_ALIASES.get(name, name), place, {}))
        elif text and not text.startswith(";"):
            key, equals, value = text.partition("=")
            if not (equals and sections):
                raise FrcnnError(f"{place}: expected a [section] or a key=value of Darknet's.")
            sections[-1].settings.setdefault(key, value)
    if not sections or sections[0].name != "net":
        raise FrcnnError(f"{path} does not start with [net], as a Darknet .cfg does.")
    if len(sections) > MOST_LAYERS:
        raise FrcnnError(f"{path} has more than {MOST_LAYERS:,} layers.")
    for section in sections[1:]:
        if section.name not in _READ:
            raise FrcnnError(f"{section.place}: frcnn lacks Darknet's [{section.name}] layer.")
    for section in sections:
        _refuse_unknown_settings(section)
    return sections


def _refuse_unknown_settings(section: Section) -> None:
    for key, value in section.settings.items():
        if key in _NEUTRAL:
            is_known = value in _NEUTRAL[key]
        else:  # The rest of [net] is about training.
            known = f"{_READ.get(section.name, key)} {_TRAINING_ONLY}"
            is_known = key in known.split()
        if not is_known:
            raise section.lacks(f"{key}={value}")
