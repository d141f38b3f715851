"""How an image is resized and normalised."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from frcnn_cli.models.config.record import Record

MOST_TINY_MAP_CELLS = 256


class InputConfig(Record, frozen=True):
    """`mean` and `std` are for pixels from 0 to 1."""

    short_side: int = 800
    long_side: int = 1333
    antialias: bool = True
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    pad_to_multiple: int = 32
    scale_first: bool = False
    """Round the scale to a double before applying it, which can cost a side one pixel."""
    scales: tuple[int, ...] = ()
    """Short sides of an image pyramid. A region is read where it is nearest 224 pixels square."""
    stretch_to: tuple[int, int] | None = None
    """The width and height that every image is warped to, which are then the two sides."""

    def stretched(self, width: int, height: int) -> "InputConfig":
        short_side, long_side = sorted((width, height))
        return replace(self, short_side=short_side, long_side=long_side, stretch_to=(width, height))

    def with_sides(self, short_side: int | None, long_side: int | None = None) -> "InputConfig":
        """Other limits. By default the long side keeps its proportion to the short one."""
        short_side = short_side or self.short_side
        long_side = long_side or round(short_side * self.long_side / self.short_side)
        if self.stretch_to:
            is_tall = self.stretch_to[0] < self.stretch_to[1]
            return self.stretched(*sorted((short_side, long_side), reverse=not is_tall))
        return replace(self, short_side=short_side, long_side=long_side)

    def axis_scales(self, size: tuple[int, int]) -> tuple[float, float]:
        """The factors on an image's width and height."""
        if self.stretch_to:
            return self.stretch_to[0] / size[0], self.stretch_to[1] / size[1]
        return self.scale_for(size), self.scale_for(size)

    def scale_for(self, size: tuple[int, int]) -> float:
        """Of a stretched image, the larger of the two."""
        if self.stretch_to:
            return max(self.axis_scales(size))
        return min(self.short_side / min(size), self.long_side / max(size))

    def resized(self, width: int, height: int) -> tuple[int, int]:
        """`exporting.sizing` computes the same inside a graph."""
        if self.stretch_to:
            return self.stretch_to
        limits = ((self.short_side, min(width, height)), (self.long_side, max(width, height)))

        def scaled(side: int) -> int:
            if self.scale_first:
                return int(side * self.scale_for((width, height)))
            return min(side * limit // actual for limit, actual in limits)

        return max(1, scaled(width)), max(1, scaled(height))

    @property
    def longest_padded_side(self) -> int:
        """No batch is wider or higher than this, at any of the `scales`."""
        zoom = max(self.scales, default=self.short_side) / self.short_side
        return math.ceil((self.long_side + self.pad_to_multiple) * zoom)

    def gives_tiny_map(self, strides: Sequence[int]) -> bool:
        """Whether `strides` are those of a single map with only a few cells."""
        cells = self.short_side * self.long_side / strides[0] ** 2
        return len(strides) == 1 and cells <= MOST_TINY_MAP_CELLS
