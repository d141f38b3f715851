"""A dataset's proposals, image by image."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from frcnn_cli import __version__
from frcnn_cli.data.image_cache import cached
from frcnn_cli.geometry import Array

ProposalSource = Callable[[Path], Array]
"""From an image's path to its ranked `[R, 4]` boxes."""


@dataclass(frozen=True)
class CachedSearch:
    mode: str

    def __call__(self, image: Path) -> Array:
        return cached(f"proposals/{self.mode}-{__version__}", image, self._search)

    def _search(self, image: Path) -> Array:
        from frcnn_cli.proposals.search import selective_search

        return selective_search(image, self.mode, threads=1)
