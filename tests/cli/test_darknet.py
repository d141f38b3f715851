"""Darknet's `.cfg` and `.weights`."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from frcnn_cli import Detector, FrcnnError
from frcnn_cli.exporting.agreement import compare
from frcnn_cli.models.io.model_file import load_any, load_model
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.serving.graph_cache import CachedGraph
from tests.darknet import V2, V3, picture, write_model
from tests.helpers import CAT, pixels_of
from tests.runtimes import assert_portable, onnx_runtime

# The class, score and box of the best detections that OpenCV 4.14 gives for the same files.
IN_OPENCV = {
    "v2": [
        [1, 0.8619, 18.053, 8.795, 23.556, 27.523], [1, 0.8613, 47.966, 42.404, 55.463, 55.698],
        [1, 0.8551, 36.323, 51.067, 52.513, 62.159], [1, 0.8524, 29.775, 15.411, 42.553, 34.446],
    ],
    "v3": [
        [1, 0.9733, 0, 4.482, 128, 14.845], [1, 0.952, 0, 4.105, 128, 40.135],
        [1, 0.948, 0, 21.987, 128, 96], [1, 0.947, 0, 37.465, 128, 69.025],
    ],
}  # fmt: skip
DESIGNS = {"v2": V2, "v3": V3}


@pytest.mark.parametrize("version", [(0, 1, 0), (0, 2, 5)])
@pytest.mark.parametrize("name", DESIGNS)
def test_detections_are_opencvs(name, version):
    weights, wanted = (
        write_model(Path("m.weights"), DESIGNS[name], version),
        np.array(IN_OPENCV[name]),
    )
    found = Detector(weights, device="cpu", score=0.25, expected_images=1)(picture())[: len(wanted)]
    assert found.class_ids.tolist() == wanted[:, 0].tolist()
    np.testing.assert_allclose(found.scores, wanted[:, 1], atol=2e-4)
    np.testing.assert_allclose(found.boxes, wanted[:, 2:], atol=0.01)


@pytest.mark.parametrize("name", DESIGNS)
def test_an_export_gives_the_same_in_every_runtime(frcnn, name):
    weights = write_model(Path("m.weights"), DESIGNS[name])
    assert frcnn("export", "--model", weights, "--out", "m.onnx").code == 0
    batch = np.stack([pixels_of(CAT, (200, 260))] * 3)
    with_cpu_layers = Detector(weights, device="cpu", engine="torch").backend
    agreement = compare(with_cpu_layers.run(batch), onnx_runtime("m.onnx")(batch))
    assert agreement.total > 30 and agreement.share >= 0.95
    assert_portable("m.onnx", picture()[None])


def test_fine_tuning_gives_one_file_that_needs_no_other(frcnn, shapes):
    weights = write_model(Path("m.weights"), V3)
    Path("m.names").write_text("green\nred\n")
    before, info = load_any(locate(weights))
    weights.with_suffix(".cfg").rename(cfg := Path("other.cfg"))
    options = ("--init", weights, "--cfg", cfg, "--epochs", 1, "--lr", 1e-9, "--out", "run")
    outcome = frcnn("train", "--dataset", shapes, *options)
    assert outcome.code == 0, outcome.err
    weights.unlink(), cfg.unlink()
    after, tuned = load_model(Path("run/last.safetensors"))
    assert tuned.classes == ("blue", "red") and tuned.config.layers() == info.config.layers()
    rows = [each.head.rows[0].logits.weight.unflatten(0, (2, 7)) for each in (before, after)]
    torch.testing.assert_close(*(each[:, [0, 1, 2, 3, 4, 6]] for each in rows))
    assert frcnn("detect", CAT, "--model", "run").code == 0


def test_class_names_are_taken_only_where_there_is_no_doubt(frcnn):
    Path("cfg").mkdir(), Path("data").mkdir()
    weights = write_model(Path("cfg/m.weights"), V2).rename("cfg/m_final.weights")
    Image.fromarray(picture()).save("p.png")

    def classes():
        return load_any(locate(weights))[1].classes

    Path("cfg/three.names").write_text("a\nb\nc\n")
    assert classes() == ("0", "1")
    assert "--class-names" in frcnn("detect", "p.png", "--model", weights).err
    Path("data/list.txt").write_text("\ufeffbee\r\nwasp\r\n\r\n", "utf-8")
    Path("cfg/obj.data").write_text("classes= 2\nnames = data\\list.txt\n")
    assert classes() == ("bee", "wasp")
    Path("cfg/rival.names").write_text("cat\ndog\n")
    assert classes() == ("0", "1")
    Path("cfg/m.names").write_text("ant\nfly\n")
    assert classes() == ("ant", "fly")
    assert frcnn("detect", "p.png", "--model", weights, "--class-names", "a,b,c").code == 2


def test_a_cached_graph_follows_the_cfg_and_the_names():
    weights, cfg = write_model(Path("m.weights"), V2), Path("m.cfg")
    config = load_any(locate(weights))[1].config
    for change in (
        lambda: cfg.write_text(cfg.read_text().replace("1.5,", "1.6,")),
        lambda: Path("m.names").write_text("a\nb"),
    ):
        CachedGraph(locate(weights)).store(cfg, config)
        assert CachedGraph(locate(weights)).find(True)
        change()
        assert not CachedGraph(locate(weights)).find(True)


def test_a_cfg_as_people_save_it_reads_the_same():
    weights, cfg = write_model(Path("m.weights"), V3), Path("m.cfg")
    clean = locate(weights).hints.digest
    text = cfg.read_text().replace("=", " = ").replace(",", ",  ").replace("96", "96 # was 416")
    cfg.write_bytes(f"\ufeff# Mine\n; too\n{text}\n".replace("\n", "\r\n").encode())
    assert locate(weights).hints.digest == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[dropout]", "[sam]", "lacks Darknet's [sam] layer"),
        ("activation=leaky", "activation=mish", "m.cfg:7: frcnn lacks activation=mish"),
        ("groups=16", "dilation=2", "lacks dilation=2"),
        ("groups=16", "share_index=2", "lacks share_index=2"),
        ("momentum=0.9", "letter_box=1", "lacks letter_box=1"),
        ("jitter=.3", "new_coords=1", "lacks new_coords=1"),
        ("pad=1", "pad=0", "size=3 with a padding of 0"),
        ("classes=2", "classes=3", "filters=16"),
        ("mask=2,3", "mask=2,4", "anchors 0 to 3"),
        ("from=-4", "from=-5", "different sizes"),
        ("from=-4", "from=40", "no earlier layer"),
        ("layers=-3", "layers=-2", "names an output"),
        ("groups=16", "groups=5", "into 5 groups"),
        ("width=128", "width=100", "multiples of 16"),
        ("width=128", "width=wide", "expected a number"),
        ("filters=8", "filters=9", "does not fit m.cfg"),
        ("filters=8", "filters=999999", "does not fit m.cfg"),
        ("[net]", "", "expected a [section]"),
    ],
)
def test_what_we_lack_or_does_not_fit_is_refused_by_name(old, new, message):
    weights, cfg = write_model(Path("m.weights"), V3), Path("m.cfg")
    cfg.write_text(cfg.read_text().replace(old, new, 1))
    with pytest.raises(FrcnnError, match=re.escape(message)):
        load_any(locate(weights))


def test_damaged_weights_and_stray_options_are_refused(frcnn):
    whole = (weights := write_model(Path("m.weights"), V2)).read_bytes()
    for content, options, message in (
        (whole[:-4], (), "does not fit"),
        (whole + bytes(4), (), "does not fit"),
        (b"", (), "does not fit"),
        (b"<!DOCTYPE html>", (), "does not start as"),
        (whole[:-4] + b"\xff" * 4, (), "not finite"),
        (whole, ("--mean", 0.5), "--mean does not apply"),
        (whole, ("--cfg", "absent.cfg"), "is no file"),
        (whole, ("--cfg", weights), "text"),
    ):
        weights.write_bytes(content)
        outcome = frcnn("detect", CAT, "--model", weights, *options)
        assert outcome.code and message in " ".join(outcome.err.split()), outcome.err
    Path("m.cfg").unlink()
    assert "--cfg" in frcnn("detect", CAT, "--model", weights).err
