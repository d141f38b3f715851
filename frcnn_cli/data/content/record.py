"""What a model file remembers of the images that it and its ancestors met."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.errors import FrcnnError

if TYPE_CHECKING:
    from frcnn_cli.data.dataset import Dataset

ENTRY = np.dtype([("digest", "<u8"), ("signature", np.int8, 40)])
"""48 bytes an image, and 64 as base64. The comparing is imported only by those who compare."""


@dataclass(frozen=True, repr=False)
class ImageRecord:
    trained: bytes = b""
    """An `ENTRY` for each image that was trained on, in order of digest."""
    held_out: bytes = b""
    """The same for those known to have been kept out of training."""
    complete: bool = True
    """False where some ancestor left no record."""

    def __post_init__(self) -> None:
        if len(self.trained) % ENTRY.itemsize or len(self.held_out) % ENTRY.itemsize:
            raise FrcnnError("The model's record of the images that it trained on is damaged.")

    def __repr__(self) -> str:
        trained, held_out = (len(each) // ENTRY.itemsize for each in (self.trained, self.held_out))
        return f"ImageRecord({trained} trained, {held_out} held out, complete={self.complete})"

    def extended(self, trained: "Dataset", kept_out: Sequence["Dataset"]) -> "ImageRecord":
        held_out = b"".join(_entries(each).tobytes() for each in kept_out)
        return self.joined(ImageRecord(_entries(trained).tobytes(), held_out))

    def joined(self, other: "ImageRecord") -> "ImageRecord":
        """Each image once. What either trained on no longer counts as kept out."""
        trained = _distinct(other.trained + self.trained)
        held_out = _distinct(other._unseen_by(self) + self._unseen_by(other))
        held_out = held_out[~np.isin(held_out["digest"], trained["digest"])]
        return ImageRecord(trained.tobytes(), held_out.tobytes(), self.complete and other.complete)

    def trained_on(self, dataset: "Dataset", near: bool = True) -> NDArray[np.bool_]:
        """Which images were trained on: the very files, or with `near` copies of them too."""
        return self._recognise(dataset, near)[0]

    def kept_out(self, dataset: "Dataset") -> NDArray[np.bool_]:
        """Which images, or copies of them, were kept out of all training."""
        return self._recognise(dataset, near=True)[1]

    def _unseen_by(self, other: "ImageRecord") -> bytes:
        """The kept-out entries, less those of which only `other` trained on a copy."""
        if not self.held_out or not other.trained:
            return self.held_out
        from frcnn_cli.data.content.signature import find_originals

        held_out, ours = np.frombuffer(self.held_out, ENTRY), np.frombuffer(self.trained, ENTRY)
        theirs = np.frombuffer(other.trained + other.held_out, ENTRY)
        is_new = ~np.isin(theirs["digest"], ours["digest"])
        is_new[len(other.trained) // ENTRY.itemsize :] = False
        originals = find_originals(held_out["signature"], theirs["signature"])
        return held_out[(originals < 0) | ~is_new[originals]].tobytes()

    def _recognise(self, dataset: "Dataset", near: bool) -> NDArray[np.bool_]:
        """`[2, N]`: whether each image is a trained one, and whether a kept-out one."""
        sides = [np.frombuffer(each, ENTRY) for each in (self.trained, self.held_out)]
        known = np.array([np.isin(dataset.fingerprints["digest"], s["digest"]) for s in sides])
        unknown = np.flatnonzero(~known.any(axis=0))
        if near and len(unknown) and (self.trained or self.held_out):
            from frcnn_cli.data.content.signature import find_originals, signatures

            recorded = np.concatenate(sides)["signature"]
            originals = find_originals(signatures(dataset)[unknown], recorded)
            was_kept_out = originals >= len(sides[0])
            known[:, unknown] = (originals >= 0) & ~was_kept_out, was_kept_out
        return known


def _entries(dataset: "Dataset") -> NDArray[np.void]:
    from frcnn_cli.data.content.signature import signatures

    entries = np.zeros(len(dataset), ENTRY)
    entries["digest"], entries["signature"] = dataset.fingerprints["digest"], signatures(dataset)
    return entries[entries["digest"] != 0]


def _distinct(packed: bytes) -> NDArray[np.void]:
    entries = np.frombuffer(packed, ENTRY)
    return entries[np.unique(entries["digest"], return_index=True)[1]]
