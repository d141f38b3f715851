"""What a model file remembers of the images that it and its ancestors met."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.errors import FrcnnError

if TYPE_CHECKING:
    from frcnn_cli.data.dataset import Dataset


@dataclass(frozen=True)
class ImageRecord:
    trained: bytes = b""
    held_out: bytes = b""
    complete: bool = True

    def __post_init__(self) -> None:
        if len(self.trained) % 8 or len(self.held_out) % 8:
            raise FrcnnError("The model's record of its training images is damaged.")

    def extended(self, trained: "Dataset", kept_out: Sequence["Dataset"]) -> "ImageRecord":
        held = b"".join(each.fingerprints["digest"].tobytes() for each in kept_out)
        return self.joined(ImageRecord(trained.fingerprints["digest"].tobytes(), held))

    def joined(self, other: "ImageRecord") -> "ImageRecord":
        trained = np.unique(np.frombuffer(self.trained + other.trained, "<u8"))
        held = np.setdiff1d(np.frombuffer(self.held_out + other.held_out, "<u8"), trained)
        return ImageRecord(trained.tobytes(), held.tobytes(), self.complete and other.complete)

    def trained_on(self, dataset: "Dataset", near: bool = True) -> NDArray[np.bool_]:
        return np.isin(dataset.fingerprints["digest"], np.frombuffer(self.trained, "<u8"))

    def kept_out(self, dataset: "Dataset") -> NDArray[np.bool_]:
        return np.isin(dataset.fingerprints["digest"], np.frombuffer(self.held_out, "<u8"))
