"""Us and torchvision, each set up at its best for one piece of work.

Every function takes a `Case` and returns a step: a call that handles one batch, numbered by its
argument, and gives back its detections, if it has any.
"""

import io
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision.ops import FrozenBatchNorm2d

from benchmarks import seeded
from frcnn_cli import CheckpointHints
from frcnn_cli.exporting.onnx_file import export_onnx
from frcnn_cli.inference.backends.onnx_backend import open_session
from frcnn_cli.inference.openvino_runtime import import_openvino
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.io.torchvision_import import load_checkpoint
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.ops.matching import Targets
from frcnn_cli.serving.engines import open_backend
from frcnn_cli.training.collate import Batch
from frcnn_cli.training.ema import ModelEma
from frcnn_cli.training.optimiser import OptimiserStep
from frcnn_cli.training.recipe import Recipe

OBJECTS_PER_IMAGE = 5


class Case(NamedTuple):
    model: str
    checkpoint: Path
    photos: list[Path]
    device: str
    batch: int = 1
    size: tuple[int, int] | None = None
    """Photos are stretched to this first, where a batch or a stated shape needs it."""
    precision: str = "auto"

    @property
    def half(self):
        return self.precision == "half" or (self.precision == "auto" and self.device == "cuda")

    @property
    def hints(self):
        if "ssd" in self.model:
            return CheckpointHints()
        return CheckpointHints(short_side=320 if "320" in self.model else 800)

    def batches(self):
        images = [Image.open(path).convert("RGB") for path in self.photos]
        arrays = [np.array(image.resize(self.size or image.size)) for image in images]
        count = len(arrays)
        return [
            np.stack([arrays[(i + j) % count] for j in range(self.batch)]) for i in range(count)
        ]

    def torchvision_model(self, channels_last):
        model = seeded.build(self.model)
        model.load_state_dict(torch.load(self.checkpoint))
        layout = torch.channels_last if channels_last else torch.contiguous_format
        return model.to(self.device, memory_format=layout)

    def as_floats(self, batch):
        return list(torch.from_numpy(batch).to(self.device).permute(0, 3, 1, 2) / 255)

    def boxes(self):
        generator = torch.Generator().manual_seed(0)
        corner, sides = torch.rand(2, self.batch, OBJECTS_PER_IMAGE, 2, generator=generator)
        half = torch.tensor(self.size) / 2
        return torch.cat([corner * half, (corner + 0.1 + 0.9 * sides) * half], dim=2)


def frcnn(case, engine="auto"):
    """The engine that a long job gets, or any job once its graph is cached."""
    files = locate(case.checkpoint, case.hints)
    backend = open_backend(files, case.device, None, engine, case.precision, patient=True)
    batches = case.batches()
    return lambda number: backend.run(batches[number])


def frcnn_with_masks(case):
    """Each mask ends as booleans of the whole image's size, where torchvision's are floats."""
    files, batches = locate(case.checkpoint, case.hints), case.batches()
    backend = open_backend(files, case.device, None, "auto", case.precision, True, masks=True)

    def step(number):
        found = backend.detect(batches[number][0])
        assert len(found.masks) == len(found)
        columns = {"boxes": found.boxes, "scores": found.scores, "labels": found.class_ids}
        return {name: [values] for name, values in columns.items()} | {"counts": [len(found)]}

    return step


def plain_openvino(case):
    """Our exported graph as anyone would run it: in float32, compiled for each photo's shape."""
    core, batches = import_openvino().Core(), case.batches()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": usable_cores()}
    export_onnx(
        *load_checkpoint(case.checkpoint, case.hints), path := case.checkpoint.with_suffix(".onnx")
    )
    compiled = {}
    for shape in {batch.shape for batch in batches}:
        (model := core.read_model(path)).reshape(list(shape))
        compiled[shape] = core.compile_model(model, "CPU", settings)

    def step(number):
        found = compiled[batches[number].shape](batches[number])
        return {port.any_name: values for port, values in found.items()}

    return step


def torchvision(case, channels_last=False):
    model, batches = case.torchvision_model(channels_last), case.batches()

    @torch.inference_mode()
    def step(number):
        with torch.autocast(case.device, enabled=case.half):
            return seeded.as_outputs(model(case.as_floats(batches[number])))

    return step


def torchvision_onnx(case):
    model, batches, graph = case.torchvision_model(False), case.batches(), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (case.as_floats(batches[0]),),
            graph,
            dynamo=False,
            opset_version=17,
            input_names=["image"],
            dynamic_axes={"image": [1, 2]},
        )
    session = open_session(graph.getvalue())

    def step(number):
        image = batches[number][0].transpose(2, 0, 1) / np.float32(255)
        boxes, labels, scores = session.run(None, {"image": image})
        return {
            "boxes": [boxes],
            "scores": [scores],
            "labels": [labels - 1],
            "counts": [len(scores)],
        }

    return step


def frcnn_training(case):
    model, _ = load_checkpoint(case.checkpoint, case.hints)
    recipe = Recipe(learning_rate=1e-6, precision=case.precision)
    ema = ModelEma(model.train().to(case.device), recipe.average_over)
    optimiser = OptimiserStep(model, recipe, torch.device(case.device))
    slots = torch.ones(case.batch, OBJECTS_PER_IMAGE, dtype=torch.bool)
    targets = Targets(case.boxes(), slots.long(), slots, ~slots, torch.arange(case.batch))
    sizes = torch.tensor([case.size] * case.batch).float()
    padding = (0, 0, 0, -case.size[0] % 32, 0, -case.size[1] % 32)
    batches = [torch.nn.functional.pad(torch.from_numpy(each), padding) for each in case.batches()]

    def step(number):
        optimiser.step(Batch(batches[number], sizes, targets), number, 0.5)
        ema.update(number)

    return step


def torchvision_training(case, channels_last=False):
    model, batches = case.torchvision_model(channels_last).train(), case.batches()
    prepare_for_fine_tuning(model.backbone.body, "layer2" if "resnet" in case.model else "7")
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.SGD(weights, 1e-6, momentum=0.9, fused=True)
    labels = torch.ones(OBJECTS_PER_IMAGE, dtype=torch.long, device=case.device)
    targets = [{"boxes": boxes, "labels": labels} for boxes in case.boxes().to(case.device)]

    def step(number):
        with torch.autocast("cuda", torch.bfloat16, enabled=case.device == "cuda"):
            losses = model(case.as_floats(batches[number]), targets)
        sum(losses.values()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def prepare_for_fine_tuning(body, first_trained):
    """As torchvision does when it loads weights: frozen norms, and three stages trained."""
    _freeze_norms(body)
    for name, stage in body.named_children():
        if name == first_trained:
            break
        stage.requires_grad_(False)


def _freeze_norms(module):
    for name, layer in module.named_children():
        if isinstance(layer, torch.nn.BatchNorm2d):
            frozen = FrozenBatchNorm2d(layer.num_features, layer.eps).to(layer.weight.device)
            frozen.load_state_dict(layer.state_dict())
            setattr(module, name, frozen)
        _freeze_norms(layer)
