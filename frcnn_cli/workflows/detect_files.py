"""One process's part in `detect`: finding the inputs, opening the model, and saving the results."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from frcnn_cli.console import notice, track
from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.data.media import addresses
from frcnn_cli.data.media.containers import is_named_as_video, is_video
from frcnn_cli.data.media.images import MAX_MEGAPIXELS, lift_pillow_limit
from frcnn_cli.data.media.video import read_facts
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.files import new_run_folder
from frcnn_cli.models.io.zoo import BUNDLED, locate
from frcnn_cli.output.result_folder import Place, ResultFolder
from frcnn_cli.output.stamps import settings_digest
from frcnn_cli.serving.detector import Detector
from frcnn_cli.workflows.detect_job import RECORD_KEYS, DetectJob, Saved
from frcnn_cli.workflows.detect_options import DetectorSettings, SaveOptions, VideoOptions
from frcnn_cli.workflows.detect_results import Collector, DetectResult
from frcnn_cli.workflows.detect_stream import open_stream, stream_place

Show = Callable[[Saved, int | None], None]
"""Gets each new result, and about how many images and frames there are, if that is known."""


def detect_files(
    sources: Sequence[str],
    model: str | None,
    settings: DetectorSettings,
    saving: SaveOptions,
    video: VideoOptions,
    max_megapixels: float | None,
    show: Show | None,
    group: ProcessGroup,
) -> DetectResult:
    """Each process of `group` takes every nth file. The main one names, counts and shows all."""
    if model and addresses.is_address(model):
        raise UsageError("--model takes a name, a folder or a file, and no address.")
    notice(f"Model: {model or BUNDLED}")
    result, paths, total = DetectResult(), [], None
    if is_stream := any(map(addresses.is_stream, sources)):
        if len(sources) > 1 or group.size > 1:
            raise UsageError("A camera, an address or `-` must be the only source, on one device.")
    else:
        paths = group.on_main(partial(result.find_files, sources, videos=True))
        total = group.on_main(partial(_count_pictures, paths, video.stride))
    _refuse_idle_options(paths, is_stream, video, saving)
    detector = _open_detector(model, settings, max_megapixels, total, group)
    if not (paths or is_stream):
        return result

    # What `auto` came to, since that depends on the machine and on the size of the job.
    used = replace(settings, precision=detector.backend.precision, tile=detector.tile)
    looks = (video.track, video.line, video.stride, saving.labels, saving.line_width)
    with ExitStack() as stack:
        stream = collector = None
        if is_stream:
            stream = stack.enter_context(open_stream(sources[0], video, saving.pictures))
        folder = group.on_main(partial(_open_folder, saving.out, paths, model, used, looks))
        if group.is_main:
            info, has_line = detector.backend.info, bool(video.line)
            collector = Collector(result, folder, info, saving, has_line, is_stream)
            stack.enter_context(collector)
        labels = collector.labels if collector else None
        scratch = group.on_main(lambda: labels.folder.parent if labels else None)
        places = (
            stream_place(folder, sources[0]) if stream else _share(folder, detector.workers, group)
        )
        job = DetectJob(detector, saving, video, scratch, stream)
        share = stack.enter_context(closing(job.run(places)))
        for saved in result.successes(track(group.merge(share), total, "Detecting")):
            assert collector
            collector.add(saved)
            if show and not saved.skipped:
                show(saved, total)
        result.dropped = stream.dropped if stream else 0
        if collector:
            collector.finish()
    return result


def _open_detector(
    model: str | None,
    settings: DetectorSettings,
    max_megapixels: float | None,
    total: int | None,
    group: ProcessGroup,
) -> Detector:
    if group.size > 1:  # A process that was started for this job has not had the command's call.
        lift_pillow_limit()
    own = vars(replace(settings, device=group.device))
    limit = max_megapixels or MAX_MEGAPIXELS
    detector = group.main_first(
        partial(Detector, model, **own, max_megapixels=limit, expected_images=total)
    )
    if settings.score < (floor := detector.backend.info.config.output.score_threshold):
        notice(f"This model reports no score below {floor:g}.")
    if detector.tile and settings.tile is None:
        notice("Detecting on tiles, as this model was trained to; --no-tile takes whole images.")
    return detector


def _refuse_idle_options(
    paths: Sequence[Path], is_stream: bool, video: VideoOptions, saving: SaveOptions
) -> None:
    if (video.live is not None or video.reconnect is not None) and not is_stream:
        raise UsageError("--live and --reconnect are for a camera, an address or `-`.")
    if (video.track or video.stride > 1) and paths and not any(map(is_video, paths)):
        raise UsageError("--track, --line and --stride are for video, and these sources hold none.")
    if saving.rank and (is_stream or (paths and all(map(is_video, paths)))):
        raise UsageError(
            "--rank is for photos. To rank a video's frames, first save them with --format."
        )


def _open_folder(
    out: Path | None,
    paths: Sequence[Path],
    model: str | None,
    settings: DetectorSettings,
    looks: object,
) -> ResultFolder:
    out = out or new_run_folder("detect")
    out.mkdir(parents=True, exist_ok=True)
    digest = settings_digest(_model_identity(model), asdict(settings), looks)
    return ResultFolder(out, paths, RECORD_KEYS, digest)


def _share(
    folder: ResultFolder, workers: int, group: ProcessGroup
) -> Iterable[tuple[int, Place | str]]:
    """This process's places, by number. A name depends on all before it, so one process names."""
    places = enumerate(folder.places(workers))
    if group.size == 1:
        return places
    return group.on_main(lambda: list(places))[group.rank :: group.size]


def _count_pictures(paths: Sequence[Path], stride: int) -> int:
    count = len(paths)
    for video in filter(is_named_as_video, paths):
        with suppress(FrcnnError):  # It is named when its turn comes.
            count += max(0, read_facts(video).frames - 1) // stride
    return count


def _model_identity(model: str | None) -> tuple[str, ...]:
    files = locate(model)
    if files.name == BUNDLED:  # The version stands for it, which spares one photo the hashing.
        return (BUNDLED,)
    # A checkpoint's name can decide its settings.
    return content_digest(files.file), files.file.name if files.is_checkpoint else ""
