"""Timing a model on this machine, stage by stage."""

import io
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from frcnn_cli.data.media.images import load_picture
from frcnn_cli.inference.backends.base import Backend
from frcnn_cli.models.io.zoo import ModelFiles
from frcnn_cli.output.drawing import annotate
from frcnn_cli.precision import Precision
from frcnn_cli.serving.engines import open_backend

WARM_UP_RUNS = 4


class Timing(NamedTuple):
    engine: str
    stages_ms: dict[str, float]
    """Medians, in pipeline order, taken in runs of their own."""
    detect_ms: float
    draw_ms: float
    precision: Precision


class _Stopwatch:
    """Charges time to the innermost timed call."""

    def __init__(self, settle: Callable[[], None]) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._settle, self._nested = settle, 0.0

    def watch(self, stage: str, method: Any) -> None:
        """Put a timed form of a bound method on its object."""
        self.seconds[stage] = 0

        def timed(*arguments: Any) -> Any:
            outer, self._nested = self._nested, 0.0
            self._settle()
            start = time.perf_counter()
            result = method(*arguments)
            self._settle()
            spent = time.perf_counter() - start
            self.seconds[stage] += spent - self._nested
            self._nested = outer + spent
            return result

        setattr(method.__self__, method.__name__, timed)


def time_model(
    files: ModelFiles,
    device: str,
    engine: str,
    precision: Precision,
    images: Sequence[Path],
    runs: int,
    masks: bool = False,
) -> Iterator[Timing]:
    """The engine of a long job; then torch, if the first cannot show its stages."""
    opened = partial(open_backend, files, device, None, precision=precision, masks=masks)
    yield time_backend(backend := opened(engine, patient=True), images, runs)
    if engine == "auto" and files.weights and len(backend.stages()) == 1:
        yield time_backend(opened("torch"), images, runs)


def time_backend(backend: Backend, images: Sequence[Path], runs: int) -> Timing:
    """Leaves `backend` instrumented, and so a little slower."""
    for image in islice(cycle(images), max(WARM_UP_RUNS, min(runs, len(images)))):
        backend.detect(image)
    totals, drawings = [], []
    for image in islice(cycle(images), runs):
        start = time.perf_counter()
        found = backend.detect(image)
        middle = time.perf_counter()
        annotate(load_picture(image).image, found[found.scores >= 0.5]).save(io.BytesIO(), "JPEG")
        totals.append(middle - start)
        drawings.append(time.perf_counter() - middle)

    watch = _Stopwatch(backend.settle)
    watch.watch("read the image", backend.detect)
    for stage in backend.stages():
        watch.watch(*stage)
    rounds = []
    for image in islice(cycle(images), runs):
        watch.seconds = dict.fromkeys(watch.seconds, 0.0)
        backend.detect(image)
        rounds.append(watch.seconds)
    stages = {stage: 1000 * median(each[stage] for each in rounds) for stage in watch.seconds}
    detect_ms, draw_ms = 1000 * median(totals), 1000 * median(drawings)
    return Timing(backend.description, stages, detect_ms, draw_ms, backend.precision)
