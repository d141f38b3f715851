"""`frcnn detect`, and `detect` in Python."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Unpack

from frcnn_cli import arguments
from frcnn_cli.arguments import Numbers
from frcnn_cli.distributed import run_distributed
from frcnn_cli.errors import UsageError
from frcnn_cli.inference.counting import parse_line
from frcnn_cli.models.io.checkpoint_options import CheckpointOptions, checkpoint_hints
from frcnn_cli.precision import Precision
from frcnn_cli.workflows.detect_files import Show, detect_files
from frcnn_cli.workflows.detect_options import DetectorSettings, SaveOptions, VideoOptions
from frcnn_cli.workflows.detect_results import DetectResult
from frcnn_cli.workflows.keywords import MOST_DEVICES, NameOrPath, as_list, as_typed, require_count


def detect(
    sources: int | NameOrPath | Iterable[NameOrPath],
    model: NameOrPath | None = None,
    *,
    score: float = 0.5,
    classes: str | Iterable[str] | None = None,
    out: NameOrPath | None = None,
    masks: bool = False,
    track: bool = False,
    line: Numbers | None = None,
    stride: int = 1,
    live: bool | None = None,
    reconnect: float | None = None,
    format: str | None = None,
    crops: bool = False,
    rank: bool = False,
    skip_done: bool = False,
    images: bool = True,
    labels: bool = True,
    line_width: int | None = None,
    tile: bool | None = None,
    iou: float | None = None,
    across_classes: bool | None = None,
    max_megapixels: float | None = None,
    device: str = "auto",
    devices: int = 1,
    engine: str = "auto",
    precision: Precision = "auto",
    svd: bool = False,
    svd_ranks: Numbers | None = None,
    proposal_count: int | None = None,
    show: Show | None = None,
    **checkpoint: Unpack[CheckpointOptions],
) -> DetectResult | None:
    """Detect in files, folders, patterns or one stream, and save the results in a folder.

    The keywords are the options of `frcnn detect`. An input that cannot be read is named on stderr
    and counted in `failed`, and the rest are done.
    """
    sources = f"camera:{sources}" if isinstance(sources, int) else sources
    if not (typed := as_list("sources", sources)):
        raise UsageError("Give at least one source.")
    require_count("--devices", devices, MOST_DEVICES)
    sides = tuple(filter(None, arguments.parse_size(checkpoint.pop("size", None))))
    names = arguments.comma_list(classes) if isinstance(classes, str) else classes
    settings = DetectorSettings(
        score=float(score),
        classes=None if names is None else sorted(names),
        masks=masks,
        tile=tile,
        size=sides or None,
        iou=iou,
        across_classes=across_classes,
        device=device,
        engine=engine,
        precision=precision,
        svd=arguments.svd_ranks(svd, svd_ranks) or svd,
        proposal_count=proposal_count,
        hints=checkpoint_hints(**checkpoint),
    )
    saving = SaveOptions(
        out=None if out is None else Path(out).expanduser(),
        pictures=images,
        crops=crops,
        label_format=format,
        rank=rank,
        skip_done=skip_done,
        labels=labels,
        line_width=line_width,
    )
    ends = None if line is None else parse_line(line)
    video = VideoOptions(track or bool(ends), ends, stride, live, reconnect)
    name = None if model is None else as_typed(model)
    job = partial(detect_files, typed, name, settings, saving, video, max_megapixels, show)
    return run_distributed(job, device, devices)
