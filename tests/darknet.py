"""Two small Darknet designs that between them have every layer we read, with seeded weights."""

import struct

import numpy as np

from frcnn_cli.models.io.darknet_cfg import read_cfg
from frcnn_cli.models.io.darknet_import import stored_shapes


def conv(filters, size, more=""):
    lines = f"batch_normalize=1 filters={filters} size={size} pad=1 {more} activation=leaky"
    return f"[convolutional] {lines}"


def predictions(filters):
    return f"[convolutional] filters={filters} size=1 stride=1 pad=1 activation=linear"


NET = "[net] width=128 height=96 channels=3 momentum=0.9"
POOL = "[maxpool] size=2 stride=2"
YOLO = "anchors=6,9,14,12,20,31,48,40 classes=2 num=4 ignore_thresh=.7 jitter=.3"

V2 = [
    NET, conv(8, 3), POOL, conv(16, 3), POOL, conv(16, 3), POOL, conv(24, 3),
    "[maxpool] size=2 stride=1", conv(24, 3), "[route] layers=-5", conv(8, 1), "[reorg] stride=2",
    "[route] layers=-1,-4", conv(32, 3), predictions(14),
    "[region] anchors=1.5,2.25,5,3.5 classes=2 coords=4 num=2 softmax=1 rescore=1 thresh=.6",
]  # fmt: skip
V3 = [
    NET, conv(8, 3, "stride=2"), conv(16, 3, "stride=2"), conv(16, 5, "groups=16"), conv(16, 1),
    "[dropout] probability=.2", "[shortcut] from=-4 activation=linear",
    conv(24, 3, "stride=2 groups=2"), "[route] layers=-1 groups=2 group_id=1", conv(16, 3),
    "[shortcut] from=6 activation=leaky", POOL, "[maxpool] stride=1 size=5",
    "[route] layers=-1,-2", conv(24, 1), predictions(14), f"[yolo] mask=2,3 {YOLO} scale_x_y=1.1",
    "[route] layers=-3", "[upsample] stride=2", "[shortcut] from=8 activation=linear",
    "[route] layers=-1,6", conv(16, 3), predictions(14), f"[yolo] mask=0,1 {YOLO}",
]  # fmt: skip


def write_model(path, sections, version=(0, 2, 0)):
    """Writes `path` and its .cfg."""
    cfg = path.with_suffix(".cfg")
    cfg.write_text("\n\n".join("\n".join(section.split()) for section in sections))
    rng = np.random.RandomState(0)  # Its numbers never change.
    parts = [struct.pack("<3iq" if version >= (0, 2) else "<4i", *version, 0)]
    for key, shape in stored_shapes(read_cfg(cfg)):
        if len(shape) > 1:
            values = rng.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        elif key.endswith(("weight", "var")):
            values = rng.uniform(0.7, 1.3, shape)
        else:
            values = rng.normal(0, 0.2, shape)
        parts.append(values.astype("<f4").tobytes())
    path.write_bytes(b"".join(parts))
    return path


def picture():
    """At the designs' size, so that nothing is resized."""
    rows, columns = np.mgrid[:96, :128]
    waves = [np.sin(rows / (5 + n) + (columns / (19 - 4 * n)) ** 1.5) for n in range(3)]
    return (127.5 + 127 * np.stack(waves, axis=2)).astype(np.uint8)
