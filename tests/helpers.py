"""Small files and models that tests make for themselves."""

import json
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image, ImageDraw

from frcnn_cli.models.config.preset_names import PRESETS
from frcnn_cli.ops.mask_targets import HAS_MASK, MASK_WINDOWS, MASKS
from frcnn_cli.ops.matching import Targets

ROOT = Path(__file__).parents[1]
CAT, ASTRONAUT = ROOT / "examples/cat.jpg", ROOT / "examples/astronaut.jpg"
SHARED = ROOT.parent / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is absent")

TINY_BACKBONE = "test_efficientnet"


def tiny(preset):
    config = PRESETS[preset]
    backbone = replace(config.backbone, name=TINY_BACKBONE)
    return replace(config, backbone=backbone, input=config.input.with_sides(96, 144))


TINY = tiny("compact")
TINY_TRAINING = ("--backbone", TINY_BACKBONE, "--no-pretrained", "--size", 96, "--device", "cpu")


def random_boxes(*shape, extent=100.0):
    corner = torch.rand(*shape, 2) * extent * 0.8
    return torch.cat([corner, corner + 1 + torch.rand(*shape, 2) * extent * 0.5], dim=-1)


def make_targets(boxes, valid=None, ignored=None, labels=None):
    shape = boxes.shape[:2]
    return Targets(
        boxes,
        torch.zeros(shape, dtype=torch.long) if labels is None else labels,
        torch.ones(shape, dtype=torch.bool) if valid is None else valid,
        torch.zeros(shape, dtype=torch.bool) if ignored is None else ignored,
        torch.arange(shape[0]),
        {
            MASKS: torch.nn.functional.pad(torch.full((*shape, 2, 2), 255).byte(), (1, 1, 1, 1)),
            MASK_WINDOWS: boxes,
            HAS_MASK: torch.ones(shape, dtype=torch.bool),
        },
    )


def save_image(path, size=(100, 80), orientation=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if orientation:
        exif[274] = orientation
    Image.new("RGB", size, "grey").save(path, exif=exif)
    return path


def voc_object(name, box, extra=""):
    tags = ("xmin", "ymin", "xmax", "ymax")
    corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box, strict=True))
    return f"<object><name>{name}</name>{extra}<bndbox>{corners}</bndbox></object>"


def save_voc(path, *objects, size=None):
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else ""
    path.parent.mkdir(parents=True, exist_ok=True)
    body = f"<filename>stale.jpg</filename>{stated}{''.join(objects)}"
    path.write_text(f"<annotation>{body}</annotation>", encoding="utf-8")


def save_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def make_shapes(folder, count):
    """Images of one red or blue square each, with labelImg's XML beside them."""
    rng = np.random.default_rng(0)
    for number in range(count):
        colour, side = ("red", "blue")[number % 2], int(rng.integers(28, 48))
        x, y = rng.integers(1, 46, 2).tolist()
        image = Image.fromarray(rng.integers(100, 156, (96, 128, 3), dtype=np.uint8))
        ImageDraw.Draw(image).rectangle((x, y, x + side - 1, y + side - 1), fill=colour)
        save_voc(folder / f"{number}.xml", voc_object(colour, (x + 1, y + 1, x + side, y + side)))
        image.save(folder / f"{number}.png")
    return folder


def torchrun(processes):
    """The words that start `processes` of a module, which meet on the loopback address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    loopback = ["env", "GLOO_SOCKET_IFNAME=lo"] if sys.platform == "linux" else []
    options = [f"--nproc-per-node={processes}", "--master-addr=127.0.0.1", f"--master-port={port}"]
    return [*loopback, sys.executable, "-m", "torch.distributed.run", *options]


def pixels_of(path, size):
    return np.asarray(Image.open(path).convert("RGB").resize(size))
