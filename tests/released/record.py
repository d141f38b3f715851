"""Record what a release writes for each method: `methods-N.json.gz`, which the tests rebuild from.

Run it from a scratch folder with that release's source on PYTHONPATH:
python record.py FORMAT OUT_FOLDER BUNDLED_WEIGHTS_OF_FORMAT_1
"""

import contextlib
import gzip
import json
import runpy
import sys
from pathlib import Path

import safetensors.numpy
import timm
import torch
from frcnn_cli.training.learner import Learner

from frcnn_cli import Detector
from frcnn_cli.cli.main import main
from tests.helpers import CAT, TINY_TRAINING, make_shapes

seeded = runpy.run_path(str(Path(__file__).with_name("seeded.py")))["seeded"]
version, out = int(sys.argv[1]), Path(sys.argv[2])
cases = {"faster-rcnn": TINY_TRAINING, "from-bundled": ("--size", 96, "--device", "cpu")}
if version > 1:
    for arch in ("fast-rcnn", "sppnet", "rcnn", "rfcn", "one-stage"):
        cases[arch] = ("--arch", arch, *TINY_TRAINING)
    cases["unshared"] = ("--preset", "compact-faster-rcnn", "--unshared", *TINY_TRAINING)
    cases["alternating"] = ("--schedule", "alternating", *TINY_TRAINING)
    cases["scales"] = ("--arch", "fast-rcnn", "--scales", "64,96,128", *TINY_TRAINING)
if version > 2:
    from frcnn_cli.training import teacher

    teacher.create_classifier = lambda *_, **more: timm.create_model("test_vit", depth=1, **more)
    cases["from-format-1"] = ("--init", sys.argv[3], "--size", 96, "--device", "cpu")
    cases["distilled"] = ("--preset", "distilled", *TINY_TRAINING)


def shapes_of(state):
    return {name: list(tensor.shape) for name, tensor in state.items()}


def unfinished(learner, checkpoint):
    """The checkpoint's layout, with the name of the weight at each of the optimiser's places."""
    saved = torch.load(checkpoint)
    if not saved["learner"]["optimizer"]["state"]:
        return None
    names = {weight: name for name, weight in learner.model.named_parameters()}
    groups = learner.optimizer.param_groups
    return {
        "state": saved["state"] | {"log": []},
        "shapes": shapes_of(saved["learner"]["model"]),
        "imitation": shapes_of(saved["learner"].get("imitation", {})),
        "param_groups": saved["learner"]["optimizer"]["param_groups"],
        "optimised": [[names.get(w), list(w.shape)] for each in groups for w in each["params"]],
    }


def record(run, options):
    found, real_step = {}, Learner.step

    def step(learner, *arguments):
        if not found.get("checkpoint") and (run / "checkpoint.pt").exists():
            found["checkpoint"] = unfinished(learner, run / "checkpoint.pt")
        return real_step(learner, *arguments)

    Learner.step = step
    words = ("train", "--dataset", "shapes", "--epochs", 2, "--out", run, *options)
    sys.argv = ["frcnn", *map(str, words)]
    with contextlib.suppress(SystemExit):
        main()
    Learner.step = real_step
    with safetensors.safe_open(run / "best.safetensors", "numpy") as file:
        metadata = file.metadata()
    shapes = shapes_of(safetensors.numpy.load_file(run / "best.safetensors"))
    weights = {name: seeded(name, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, "m.safetensors", metadata)
    cat = Detector("m.safetensors", score=0, device="cpu", expected_images=1)(CAT)[:3].to_dict()
    config = json.loads((run / "config.json").read_text()) | {"dataset": None}
    config["init"] = config["init"] and Path(config["init"]).name
    return found | {"metadata": metadata, "shapes": shapes, "cat": cat, "config": config}


make_shapes(Path("shapes"), 40)
text = json.dumps({name: record(Path(name), options) for name, options in cases.items()})
(out / f"methods-{version}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
