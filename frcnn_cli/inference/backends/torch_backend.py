"""PyTorch, on the CPU or a GPU."""

import copy
import threading
import weakref

import numpy as np
import torch
from numpy.typing import NDArray

from frcnn_cli.console import warn
from frcnn_cli.errors import UsageError, first_line, is_out_of_memory
from frcnn_cli.geometry import Array
from frcnn_cli.inference.backends.base import Backend, Outputs
from frcnn_cli.inference.backends.cpu_layers import speed_up
from frcnn_cli.inference.backends.device_runner import DeviceRunner, usual_batch_size
from frcnn_cli.inference.fusing import fuse_norms, halve
from frcnn_cli.models.detectors.base import DetectionModel
from frcnn_cli.models.detectors.two_stage import TwoStageDetector
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.models.preprocess import Inputs
from frcnn_cli.models.structures import Prediction, Stages
from frcnn_cli.ops.nms import Kernel, nms_kernel


class TorchBackend(Backend):
    """Runs a fused copy of `model`, in batches on a GPU.

    `half` is float16 on a GPU and bfloat16 on the CPU. `long_job` spends some start-up time on
    faster CPU layers. `graphs` replays CUDA graphs. With a `batch_size`, even the CPU is driven as
    a GPU is, float16 included.

    A job outlives its GPU's troubles: after an overflow it goes on in float32, and after a failed
    kernel on the CPU.
    """

    def __init__(
        self,
        model: DetectionModel,
        info: ModelInfo,
        device: torch.device,
        long_job: bool = False,
        graphs: bool = False,
        batch_size: int | None = None,
        half: bool = False,
    ) -> None:
        if graphs and info.config.proposals:
            raise UsageError("--engine cuda-graphs is for models that find their own regions.")
        self.info, self._long_job, self._graphs = info, long_job, graphs
        self._fused = fuse_norms(copy.deepcopy(model).cpu())
        self._turn = threading.Lock()
        self.runner: DeviceRunner | None = None
        if device.type == "cpu" and not batch_size:
            self._use_cpu(half)
            return
        batch_size = batch_size or usual_batch_size(device)
        self._use_device(device, half, batch_size)
        # While one batch computes, the threads of the next ones decode, stage and draw.
        self.workers = 3 * batch_size

    def _use_cpu(self, half: bool) -> None:
        self.device, self.model, self.runner = torch.device("cpu"), self._fused, None
        self.description, self.half = "PyTorch on cpu", half
        self._nms: Kernel = "numba" if self._long_job else "torchvision"
        if half:
            halve(self.model, torch.bfloat16)
        if self._long_job:
            speed_up(self.model)

    def _use_device(self, device: torch.device, half: bool, batch_size: int) -> None:
        backend = weakref.proxy(self)  # With no cycle, the device's memory is freed at once.

        def predict(model: DetectionModel, inputs: Inputs) -> Prediction:
            return backend.predict(model, inputs, True)

        self.runner = DeviceRunner(self._fused, predict, device, half, batch_size, self._graphs)
        self.device, self.model = device, self.runner.model
        self.description, self.half = f"PyTorch on {device}", half

    def run(self, images: NDArray[np.uint8], proposals: Array | None = None) -> Outputs:
        while runner := self.runner:
            try:
                return runner(images, proposals)
            except OverflowError:
                self._leave(runner, "This model overflows float16; going on in float32.", True)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                why = f"Going on with the CPU, since {runner.device} failed: {first_line(error)}"
                self._leave(runner, why, False)
        return self._run_on_cpu(images, proposals)

    def _leave(self, runner: DeviceRunner, why: str, keeps_device: bool) -> None:
        """Of the callers who met the same trouble, only the first acts on it."""
        with self._turn:
            if runner is self.runner:
                warn(why)
                if keeps_device:
                    self._use_device(runner.device, False, runner.batcher.most)
                else:
                    self._use_cpu(False)

    @torch.inference_mode()
    def _run_on_cpu(self, images: NDArray[np.uint8], proposals: Array | None) -> Outputs:
        boxes = None if proposals is None else torch.tensor(proposals)
        with self._turn, nms_kernel(self._nms):
            inputs = self.model.preprocess(torch.tensor(images), None, boxes)
            found = inputs.restore(self.predict(self.model, inputs, False))
        return {name: each.numpy() for name, each in found.items()}

    def predict(self, model: DetectionModel, inputs: Inputs, fixed_shapes: bool) -> Prediction:
        return model.predict(inputs.batch, inputs.sizes, inputs.proposals, None, fixed_shapes)

    def stages(self) -> Stages:
        if self._graphs:
            return super().stages()
        searches = self.info.config.proposals
        search: Stages = [("selective search", self.find_proposals)] if searches else []
        return [
            *search,
            ("resize and transfer", self.run),
            *self.model.stages(),
            ("decoding and NMS", self.predict),
        ]

    def settle(self) -> None:
        if self.runner:
            self.runner.settle()


class ProposalBackend(TorchBackend):
    """Stops after the first stage: its detections are of class 0, and scored by their rank."""

    def predict(self, model: DetectionModel, inputs: Inputs, fixed_shapes: bool) -> Prediction:
        assert isinstance(model, TwoStageDetector)
        boxes, valid, _ = model.propose(inputs.batch, inputs.sizes)
        return {
            "boxes": boxes,
            "scores": valid / valid.cumsum(dim=1).clamp(min=1),
            "labels": torch.zeros_like(valid, dtype=torch.long),
            "counts": valid.sum(dim=1),
        }
