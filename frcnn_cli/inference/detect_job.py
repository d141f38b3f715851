"""Detecting in many files and saving the results. One bad file does not stop the rest."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from frcnn_cli.data.images import load_picture
from frcnn_cli.data.inputs import find_images
from frcnn_cli.detections import Detections
from frcnn_cli.errors import FrcnnError
from frcnn_cli.inference.detector import Detector
from frcnn_cli.output.drawing import annotate
from frcnn_cli.output.result_folder import is_annotated, record_paths, write_picture, write_record
from frcnn_cli.parallel import ordered_map


class Saved(NamedTuple):
    record: dict[str, Any]
    found: Detections


def list_inputs(sources: Sequence[str], out: Path | None) -> tuple[list[Path], list[str]]:
    """Like `find_images`, without the pictures that an earlier call drew into `out`."""
    inside = os.path.join(os.path.realpath(out), "") if out else None
    return find_images(
        sources,
        lambda path: bool(
            inside and os.path.realpath(path).startswith(inside) and is_annotated(path)
        ),
    )


def detect_files(
    detector: Detector, images: Sequence[Path], folder: Path, pictures: bool
) -> Iterator[Saved | str]:
    """For each image in turn, what was saved or else what went wrong."""

    def work(job: tuple[Path, Path]) -> Saved | str:
        image, record_path = job
        try:
            found = detector(image)
            record = {"image": str(image), "model": detector.name, **found.to_dict()}
            write_record(record_path, record)
            if pictures:
                canvas = load_picture(image, max_megapixels=detector.max_megapixels).image
                write_picture(record_path.with_suffix(".jpg"), annotate(canvas, found))
        except FrcnnError as error:
            return str(error)
        except OSError as error:
            return f"{image}: cannot save its result: {error}"
        return Saved(record, found)

    jobs = zip(images, record_paths(images, folder), strict=True)
    return ordered_map(work, jobs, detector.backend.workers)
