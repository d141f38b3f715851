"""What every back end offers, and the host-side work that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from frcnn_cli.data.media.images import (
    MAX_MEGAPIXELS,
    ImageSource,
    Picture,
    Size,
    load_picture,
    plain_jpeg_size,
    read_header,
)
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError
from frcnn_cli.geometry import Array
from frcnn_cli.machine import usable_cores
from frcnn_cli.models.config import InputConfig
from frcnn_cli.models.io.info import ModelInfo
from frcnn_cli.precision import Precision

Outputs = dict[str, NDArray[Any]]
"""A model's `Prediction` in NumPy, under the names that an exported graph has."""

MOST_WORKERS = 8
OVERSAMPLING = 2
"""A rough shrink to this many times a model's resolution all but keeps its input the same."""


def load_input(
    source: ImageSource, config: InputConfig, max_megapixels: float = MAX_MEGAPIXELS
) -> Picture:
    """Large photos come shrunk with the model's own filter, but on bytes and never as floats."""

    def least_scale(size: Size) -> float:
        return OVERSAMPLING * config.scale_for(size) if config.antialias else 1.0

    image, size = load_picture(source, least_scale, max_megapixels)
    if least_scale(size) < 1:
        resized = config.resized(*size)
        image = image.resize(resized, Image.Resampling.BILINEAR, reducing_gap=OVERSAMPLING)
    return Picture(image, size)


def _load_exactly(source: ImageSource, size: Size, max_megapixels: float) -> Picture:
    picture = load_picture(source, None, max_megapixels)
    if picture.size != size:
        name = source if isinstance(source, str | PathLike) else "The image"
        raise FrcnnError(
            f"{name} is {picture.size[0]}x{picture.size[1]}, but this graph takes only "
            f"{size[0]}x{size[1]}. Export it without --shape for any size."
        )
    return picture


def aspect_ratio(path: Path) -> float:
    """It decides the shape that a model resizes to. 0 for a file that is no image."""
    try:
        width, height = plain_jpeg_size(path) or read_header(path).size
    except FrcnnError:
        return 0
    return width / height


def cpu_workers(images: int) -> int:
    """A core for each image beats all cores on one, given enough images to keep them busy."""
    return max(1, min(usable_cores(), MOST_WORKERS, images // 2))


def graph_inputs(images: Array, proposals: Array | None) -> dict[str, Array]:
    return {"images": images} | ({} if proposals is None else {"proposals": proposals})


class Backend(ABC):
    info: ModelInfo
    description: str
    half = False
    """Whether the layers compute in 16 bits."""
    workers = 1
    """How many threads should call `detect` at once for the most images a second."""

    prefers_equal_shapes = False
    """Whether an image is quicker after one of its own shape, as when sorted by `aspect_ratio`."""

    @property
    def precision(self) -> Precision:
        return "half" if self.half else "float32"

    @abstractmethod
    def run(self, images: NDArray[np.uint8], proposals: Array | None = None) -> Outputs:
        """Detect in `[N, H, W, 3]`, among `[N, R, 4]` proposals if the model takes them."""

    def stages(self) -> list[tuple[str, Callable[..., object]]]:
        """The methods that a timer can watch, each with its stage's name."""
        return [("network", self.run)]

    def settle(self) -> None:  # noqa: B027
        """Wait for work that a device still has in hand."""

    def find_proposals(self, source: ImageSource, max_megapixels: float) -> Array:
        from frcnn_cli.proposals.search import selective_search

        assert self.info.config.proposals
        mode = self.info.config.proposals.mode
        return selective_search(source, mode, max_megapixels=max_megapixels)

    def detect(
        self,
        source: ImageSource,
        max_megapixels: float = MAX_MEGAPIXELS,
        proposals: Array | None = None,
    ) -> Detections:
        if self.info.only_size:
            image, size = _load_exactly(source, self.info.only_size, max_megapixels)
        else:
            image, size = load_input(source, self.info.config.input, max_megapixels)
        corner = np.array([*size, *size], dtype=np.float32)
        growth = corner / np.array([*image.size, *image.size], dtype=np.float32)
        if outside := self.info.config.proposals:
            if proposals is None:
                proposals = self.find_proposals(source, max_megapixels)
            ranked = proposals[: outside.count] if len(proposals) else np.zeros((1, 4))
            proposals = (ranked / growth).astype(np.float32)[None]
        outputs = self.run(np.asarray(image)[None], proposals)
        mask_head = self.info.config.masks
        count, slots = int(outputs.pop("counts")[0]), outputs["scores"].shape[1]
        found = {name: values[0, :count] for name, values in outputs.items()}
        return Detections(
            np.minimum(found.pop("boxes") * growth, corner),
            found.pop("scores"),
            found.pop("labels"),
            self.info.classes,
            *size,
            capped=count == slots,
            extras=found,
            snaps_masks=bool(mask_head and mask_head.snapped),
        )
