"""Searching many files and saving the results. One bad file does not stop the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frcnn_cli.data.media.images import load_picture
from frcnn_cli.errors import FrcnnError
from frcnn_cli.machine import usable_cores
from frcnn_cli.output.result_folder import (
    Place,
    describe_failure,
    find_places,
    write_picture,
    write_record,
)
from frcnn_cli.parallel import ordered_map
from frcnn_cli.proposals.pictures import draw_hierarchy, draw_proposals
from frcnn_cli.proposals.search import load_reduced, selective_search

RECORD_KEYS = {"mode", "proposals"}


@dataclass(frozen=True)
class SearchJob:
    folder: Path
    mode: str
    seed: int
    drawn: int
    """How many of the best boxes the picture shows. With none, there is no picture."""
    hierarchy: bool
    max_megapixels: float

    def run(self, paths: Sequence[Path]) -> Iterator[dict[str, Any] | str]:
        """For each image in turn, its record or else what went wrong."""
        workers = min(usable_cores(), len(paths))

        def attempt(place: Place) -> dict[str, Any] | str:
            try:
                return self._search(place, usable_cores() // workers)
            except (FrcnnError, OSError) as error:
                return describe_failure(error, place)

        return ordered_map(attempt, find_places(paths, self.folder, RECORD_KEYS), workers)

    def _search(self, place: Place, threads: int) -> dict[str, Any]:
        picture = load_reduced(place.source, self.max_megapixels)
        boxes = selective_search(picture, self.mode, seed=self.seed, threads=threads)
        if self.drawn:
            canvas = load_picture(place.source, max_megapixels=self.max_megapixels).image
            write_picture(place.picture, draw_proposals(canvas, boxes[: self.drawn]))
        if self.hierarchy:
            path = self.folder / "hierarchy" / place.name.with_suffix(".jpg")
            write_picture(path, draw_hierarchy(picture.image))
        record = {
            "image": str(place.source),
            "mode": self.mode,
            "width": picture.size[0],
            "height": picture.size[1],
            "proposals": boxes.astype(float).round(2).tolist(),
        }
        write_record(place.record, record)
        return record
