"""What a model file says about itself. Imports no torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.errors import FrcnnError
from frcnn_cli.models.config import ModelConfig
from frcnn_cli.models.io.migrations import FORMAT_VERSION, Json, migrate_config

T = TypeVar("T")

METADATA_KEY = "frcnn"


@dataclass(frozen=True)
class ObjectSizes:
    """How a model saw its training images. A side is the root of an area, in the model's pixels."""

    scale: float
    """The model's pixels to one of the image's, for the largest images."""
    small_side: float
    """One object in ten is smaller."""
    class_sides: tuple[float, ...]
    """Each class's median; 0 for one with no object."""


@dataclass(frozen=True)
class Provenance:
    """How a model was trained. Names no path, since model files get shared."""

    dataset: str
    split: str
    images: int
    epochs: float
    recipe: dict[str, Any]
    validation_metric: str | None = None
    validation_map: float | None = None
    init: str | None = None
    """The name of the detector that training started from."""
    seen: ImageRecord | None = None
    """The images that this model and its ancestors trained on, by their content."""
    validation_mask_map: float | None = None
    object_sizes: ObjectSizes | None = None
    """What tiled detection needs of a model that learnt from whole images."""
    exclusive_classes: bool = False
    """The labels are known to give an object one class only."""


@dataclass(frozen=True)
class Tiling:
    """What a model that learnt from tiles needs in order to detect on them."""

    sides: tuple[int, int]
    """A tile's long and short side, in the image's own pixels."""
    overlap: float = 0.5
    """The least share of a tile's side that its neighbour sees too."""


@dataclass(frozen=True)
class ModelInfo:
    config: ModelConfig
    classes: tuple[str, ...]
    training: Provenance | None = None
    label_ids: dict[str, tuple[int | str, ...]] = field(default_factory=dict)
    """Each class's id in the training set's own label files, under `coco` or `yolo`."""
    format_version: int = FORMAT_VERSION
    only_size: tuple[int, int] | None = None
    """The width and height that a graph exported with `--shape` takes."""
    tile: Tiling | None = None
    """Set where the model learnt from tiles, and so should detect on them by default."""

    @property
    def has_exclusive_classes(self) -> bool:
        """torchvision's and Darknet's models have no record, and are taken to, as COCO's do."""
        return self.training is None or self.training.exclusive_classes

    def to_metadata(self) -> dict[str, str]:
        return {
            METADATA_KEY: msgspec.json.encode(self).decode(),
            "classes": msgspec.json.encode(self.classes).decode(),
        }

    @staticmethod
    def from_metadata(metadata: dict[str, str] | None, path: Path) -> "ModelInfo":
        if not metadata or METADATA_KEY not in metadata:
            raise FrcnnError(f"{path} was not written by frcnn.")
        return decode_versioned(metadata[METADATA_KEY], ModelInfo, FORMAT_VERSION, path, _migrate)


def _migrate(info: Json) -> Json:
    return info | {"config": migrate_config(info["config"], info["format_version"])}


def read_weights_info(path: Path) -> ModelInfo:
    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            return ModelInfo.from_metadata(file.metadata(), path)
    except safetensors.SafetensorError as error:
        raise FrcnnError(f"{path} is damaged: {error}") from None


class _Versioned(msgspec.Struct):
    format_version: int


def stored_version(text: str | bytes) -> int:
    return msgspec.json.decode(text, type=_Versioned).format_version


def decode_versioned(
    text: str | bytes,
    kind: type[T],
    newest: int,
    path: Path,
    migrate: Callable[[dict[str, Any]], dict[str, Any]] | None = None,
) -> T:
    try:
        version = stored_version(text)
        if version > newest:
            raise FrcnnError(f"{path} comes from a newer frcnn; upgrade to open it.")
        if migrate and version < newest:
            text = msgspec.json.encode(
                migrate(msgspec.json.decode(text)) | {"format_version": newest}
            )
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise FrcnnError(f"{path} is damaged: {error}") from None
