"""The Python API."""

import difflib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.media.images import MAX_MEGAPIXELS, ImageSource, load_picture
from frcnn_cli.detections import Detections
from frcnn_cli.errors import UsageError
from frcnn_cli.geometry import Array
from frcnn_cli.inference.tiling import detect_tiled
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.zoo import CheckpointHints, locate
from frcnn_cli.parallel import ordered_map
from frcnn_cli.precision import Precision
from frcnn_cli.serving.engines import open_backend

TILES_PER_IMAGE = 100
"""A guess, for choosing the engine."""


class Detector:
    """Finds objects in images.

    Args:
        model: A model's name, a run folder or a model file. By default, the bundled model.
        score: Keep detections with this score or more.
        classes: Keep these classes only.
        tile: Look for small objects in large images, tile by tile.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        engine: `auto`, `torch`, `onnx`, `openvino` or `cuda-graphs`.
        precision: `float32`, `half` (float16 on a GPU, bfloat16 on the CPU) or `auto`.
        svd: Compress the fc layers: True for the default ranks, or a rank for each.
        proposal_count: Score this many proposals, in place of the model's own number.
        hints: What a torchvision checkpoint cannot tell about itself.
        max_megapixels: Refuse larger image files before decoding them.
        expected_images: About how many images will come. A few favour start-up time, and many
            the throughput of `stream`. By default, the time of each single call.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        score: float = 0.5,
        classes: Iterable[str] | None = None,
        tile: bool = False,
        device: str = "auto",
        engine: str = "auto",
        precision: Precision = "auto",
        svd: bool | Sequence[int] = False,
        proposal_count: int | None = None,
        hints: CheckpointHints | None = None,
        max_megapixels: float = MAX_MEGAPIXELS,
        expected_images: int | None = None,
    ) -> None:
        if not 0 <= score <= 1:
            raise UsageError(f"The score must be from 0 to 1, not {score}.")
        ranks = None if svd is False else () if svd is True else tuple(svd)
        files = locate(model, hints).overridden(Overrides(ranks, proposal_count))
        self.name, self.score, self.max_megapixels = files.name, score, max_megapixels
        runs = TILES_PER_IMAGE * (expected_images or 1) if tile else expected_images
        self.tile, self.backend = tile, open_backend(files, device, runs, engine, precision)
        self.workers = 1 if tile else self.backend.workers
        self.classes = self.backend.info.classes
        self._wanted = np.full(len(self.classes), classes is None)
        for name in [classes] if isinstance(classes, str) else classes or []:
            self._wanted[self._class_id(name)] = True

    def _class_id(self, name: str) -> int:
        (class_id,) = match_classes([name], self.classes)
        if class_id < 0:
            near = difflib.get_close_matches(name, self.classes, n=1)
            hint = f"Did you mean '{near[0]}'?" if near else f"It has: {', '.join(self.classes)}."
            raise UsageError(f"The model has no class '{name}'. {hint}")
        return class_id

    def _checked(self, proposals: ArrayLike) -> Array:
        if self.tile or not self.backend.info.config.proposals:
            raise UsageError("Only R-CNN, SPP-net and Fast R-CNN take proposals, and not in tiles.")
        boxes = np.asarray(proposals, dtype=np.float32)
        if boxes.size and (boxes.shape[1:] != (4,) or not np.isfinite(boxes).all()):
            raise UsageError("Proposals are finite numbers shaped [R, 4].")
        return boxes

    def __call__(self, image: ImageSource, proposals: ArrayLike | None = None) -> Detections:
        """Detect in a path, a Pillow image, or an RGB or grey array shaped `[H, W, ...]`.

        For a model that takes them, ranked `[R, 4]` `proposals` replace selective search's.
        """
        if proposals is not None:
            found = self.backend.detect(image, self.max_megapixels, self._checked(proposals))
        elif self.tile:
            found = detect_tiled(self.backend, load_picture(image, None, self.max_megapixels).image)
        else:
            found = self.backend.detect(image, self.max_megapixels)
        confident = found.scores >= self.score
        # A full list whose tail falls below the threshold has lost nothing above it.
        found = replace(found, capped=found.capped and bool(confident.all()))
        return found[confident & self._wanted[found.class_ids]]

    def stream(self, images: Iterable[ImageSource]) -> Iterator[Detections]:
        """Detect in each image, in order, overlapping the work on several."""
        return ordered_map(self, images, self.workers)
