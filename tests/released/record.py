"""Record what a release writes for each method: `methods-N.json.gz`, which the tests rebuild from.

Run it from a scratch folder with that release's source on PYTHONPATH:
python record.py OUT_FOLDER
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

from frcnn_cli import Detector
from frcnn_cli.cli.main import main
from frcnn_cli.training import teacher
from frcnn_cli.training.optimiser import OptimiserStep
from frcnn_cli.training.run_folder import FORMAT_VERSION
from tests.helpers import CAT, TINY_TRAINING, make_shapes

seeded = runpy.run_path(str(Path(__file__).with_name("seeded.py")))["seeded"]
path = Path(sys.argv[1], f"methods-{FORMAT_VERSION}.json.gz")
cases = {"faster-rcnn": TINY_TRAINING, "from-bundled": ("--size", 96, "--device", "cpu")}
for arch in ("fast-rcnn", "sppnet", "rcnn", "rfcn", "one-stage", "cascade-rcnn"):
    cases[arch] = ("--arch", arch, *TINY_TRAINING)
cases["unshared"] = ("--preset", "compact-faster-rcnn", "--unshared", *TINY_TRAINING)
cases["alternating"] = ("--schedule", "alternating", *TINY_TRAINING)
cases["scales"] = ("--arch", "fast-rcnn", "--scales", "64,96,128", *TINY_TRAINING)
cases["distilled"] = ("--preset", "distilled", *TINY_TRAINING)
teacher.create_classifier = lambda *_, **more: timm.create_model("test_vit", depth=1, **more)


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
        "format_version": saved["format_version"],
        "state": saved["state"] | {"log": [], "best_detections": None},
        "shapes": shapes_of(saved["learner"]["model"]),
        "imitation": shapes_of(saved["learner"].get("imitation", {})),
        "param_groups": saved["learner"]["optimizer"]["param_groups"],
        "optimised": [[names.get(w), list(w.shape)] for each in groups for w in each["params"]],
    }


def record(run, options):
    found, real_step = {}, OptimiserStep.step

    def step(learner, *arguments):
        if not found.get("checkpoint") and (run / "checkpoint.pt").exists():
            found["checkpoint"] = unfinished(learner, run / "checkpoint.pt")
        return real_step(learner, *arguments)

    OptimiserStep.step = step
    words = ("train", "--dataset", "shapes", "--epochs", 2, "--out", run, *options)
    sys.argv = ["frcnn", *map(str, words)]
    with contextlib.suppress(SystemExit):
        main()
    OptimiserStep.step = real_step
    with safetensors.safe_open(run / "best.safetensors", "numpy") as file:
        metadata = file.metadata()
    shapes = shapes_of(safetensors.numpy.load_file(run / "best.safetensors"))
    weights = {name: seeded(name, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, "m.safetensors", metadata)
    cat = Detector("m.safetensors", score=0, device="cpu", expected_images=1)(CAT)[:3].to_dict()
    config = json.loads((run / "config.json").read_text()) | {"datasets": None}
    config["init"] = config["init"] and Path(config["init"]).name
    return found | {"metadata": metadata, "shapes": shapes, "cat": cat, "config": config}


make_shapes(Path("shapes"), 40)
text = json.dumps({name: record(Path(name), options) for name, options in cases.items()})
path.write_bytes(gzip.compress(text.encode(), mtime=0))
