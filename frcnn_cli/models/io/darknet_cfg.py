"""Reading a Darknet `.cfg` into a YOLO's record. Imports no torch.

Whatever would change the detections and is not computed here is refused by name.
"""

from pathlib import Path
from typing import NamedTuple, get_args

from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.config import (
    BackboneConfig,
    InputConfig,
    OutputConfig,
    YoloV2Config,
    YoloV3Config,
)
from frcnn_cli.models.config import darknet as records
from frcnn_cli.models.config.darknet import DARKNET, DarknetLayer, channels_and_strides
from frcnn_cli.models.io.darknet_sections import Section, read_sections

STRIDES = (1, 2, 4, 8, 16, 32, 64, 128)
NMS_IOU = 0.45
MOST_KERNEL = 255
_OUTPUTS = ("yolo", "region")


class DarknetDesign(NamedTuple):
    config: YoloV2Config | YoloV3Config
    class_count: int


def read_cfg(path: Path) -> DarknetDesign:
    net, *sections = read_sections(path)
    outputs = [each for each in sections if each.name in _OUTPUTS]
    if not outputs:
        raise FrcnnError(f"{path} has no [yolo] or [region] layer, so it is no YOLOv2 or v3.")
    if any(each.name != "yolo" for each in outputs) and len(outputs) > 1:
        raise outputs[1].lacks("a second output beside a [region]")
    class_count = outputs[0].whole("classes", 20)
    layers = _layers(sections, class_count)
    strides = [stride for _, stride in channels_and_strides(layers)]
    places = [at for at, layer in enumerate(layers) if isinstance(layer, records.Output)]
    levels = sorted(zip(places, outputs, strict=True), key=lambda level: strides[level[0]])
    for level, (place, _) in enumerate(levels):
        layers[place] = records.Output(level)
    outputs, level_strides = [each for _, each in levels], [int(strides[at]) for at, _ in levels]
    backbone = BackboneConfig(
        DARKNET, tuple(level_strides), 0, frozen_norms=False, darknet_layers=tuple(layers)
    )
    design = {
        "backbone": backbone,
        "input": _input(net, int(max(strides))),
        "output": OutputConfig(nms_iou=NMS_IOU),
        "hidden": None,
        "shapes": tuple(map(_shapes, outputs, level_strides)),
    }
    return DarknetDesign(_method(outputs, design), class_count)


def _input(net: Section, multiple: int) -> InputConfig:
    width, height = (net.whole(side, most=8192) for side in ("width", "height"))
    if width % multiple or height % multiple:
        raise net.error(f"its width and height must be multiples of {multiple}")
    plain = InputConfig(antialias=False, mean=(0, 0, 0), std=(1, 1, 1), pad_to_multiple=multiple)
    return plain.stretched(width, height)


def _method(outputs: list[Section], design: dict) -> YoloV2Config | YoloV3Config:
    if (first := outputs[0]).name == "yolo":
        scales = tuple(each.number("scale_x_y", 1.0, 0.5) for each in outputs)
        ignore_iou = first.number("ignore_thresh", 0.5)
        return YoloV3Config(**design, ignore_iou=ignore_iou, centre_scales=scales)
    if not first.whole("softmax", 0, 0):
        raise first.lacks("softmax=0")
    return YoloV2Config(
        **design,
        ignore_iou=first.number("thresh", 0.5),
        object_weight=first.number("object_scale", 1.0),
        rescore=bool(first.whole("rescore", 0, 0)),
    )


def _shapes(output: Section, stride: int) -> tuple[tuple[float, float], ...]:
    """A [region]'s anchors are in cells, and a [yolo]'s in pixels."""
    count, numbers = output.whole("num", 1), output.numbers("anchors")
    if len(numbers) != 2 * count or min(numbers) <= 0:
        raise output.error(f"num={count} needs {2 * count} numbers above 0 as its anchors")
    chosen = output.wholes("mask") if "mask" in output.settings else range(count)
    if not all(0 <= each < count for each in chosen):
        raise output.error(f"its mask must choose from anchors 0 to {count - 1}")
    unit = stride if output.name == "region" else 1
    return tuple((unit * numbers[2 * each], unit * numbers[2 * each + 1]) for each in chosen)


def _layers(sections: list[Section], class_count: int) -> list[DarknetLayer]:
    """An output and the convolution before it, which is the detector's, become one `Output`."""
    layers: list[DarknetLayer] = []
    places = {-1: -1}  # From Darknet's number of a layer to ours. The image is -1.
    for number, section in enumerate(sections):
        if section.name != "route" and number - 1 not in places:
            raise section.lacks("reading an output layer")
        if section.name in _OUTPUTS:
            rows = len(_shapes(section, 1)) * (5 + class_count)
            if section.whole("classes", 20) != class_count:
                raise section.error(f"an earlier output has {class_count} classes")
            wanted = records.Convolutional(rows, 1, batch_norm=False, activation="linear")
            if layers[-1:] != [wanted]:
                raise section.error(
                    f"the layer before it must be a linear 1x1 convolution with filters={rows}"
                )
            layers[-1] = records.Output(0)
            del places[number - 1]
            continue
        layer = _layer(section, number, places)
        _check_fit(section, layer, layers)
        places[number] = len(layers)
        layers.append(layer)
    return layers


def _layer(section: Section, number: int, places: dict[int, int]) -> DarknetLayer:
    def earlier(key: str) -> tuple[int, ...]:
        numbers = [each + number if each < 0 else each for each in section.wholes(key)]
        if not all(each >= 0 and each in places for each in numbers):
            raise section.error(f"{key}= names an output, or no earlier layer")
        return tuple(places[each] for each in numbers)

    def activation(default: str) -> records.Activation:
        if (name := section.settings.get("activation", default)) not in get_args(
            records.Activation
        ):
            raise section.lacks(f"activation={name}")
        return name  # type: ignore[return-value]

    match section.name:
        case "convolutional":
            size = section.whole("size", 1, most=MOST_KERNEL)
            padding = size // 2 if section.whole("pad", 0, 0) else section.whole("padding", 0, 0)
            if 2 * padding != size - 1:
                raise section.lacks(f"size={size} with a padding of {padding}")
            stride, groups = section.whole("stride", 1), section.whole("groups", 1)
            has_norm = bool(section.whole("batch_normalize", 0, 0))
            return records.Convolutional(
                section.whole("filters", 1), size, stride, groups, has_norm, activation("logistic")
            )
        case "maxpool":
            size = section.whole("size", stride := section.whole("stride", 1), most=MOST_KERNEL)
            if (padding := section.whole("padding", size - 1, 0)) != size - 1:
                raise section.lacks(f"padding={padding}")
            return records.MaxPool(size, stride)
        case "route":
            groups = section.whole("groups", 1)
            return records.Route(
                earlier("layers"), groups, section.whole("group_id", 0, 0, groups - 1)
            )
        case "shortcut":
            if len(sources := earlier("from")) > 1:
                raise section.lacks("from= with several layers")
            return records.Shortcut(sources[0], activation("linear"))
        case "upsample":
            return records.Upsample(section.whole("stride", 2))
        case "reorg":
            return records.Reorg(section.whole("stride", 1))
    return records.Dropout(section.number("probability", 0.5, most=1))


def _check_fit(section: Section, layer: DarknetLayer, before: list[DarknetLayer]) -> None:
    *maps, (_, stride) = channels_and_strides([*before, layer])
    inputs = maps[-1][0] if maps else 3
    if stride not in STRIDES:
        raise section.lacks(f"a map of stride {stride:g}")
    if any(maps[each][1] != stride for each in records.sources(layer)):
        raise section.error("it joins maps of different sizes")
    match layer:
        case records.Convolutional(filters=filters, groups=groups):
            divided = [inputs, filters]
        case records.Route(sources, groups):
            divided = [maps[each][0] for each in sources]
        case records.Reorg(step):
            divided, groups = [inputs], step**2
        case _:
            return
    if any(channels % groups for channels in divided):
        raise section.error(f"its channels do not divide into {groups} groups")
