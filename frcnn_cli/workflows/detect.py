"""`frcnn detect`: finding the inputs, opening the model, and saving what it finds."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from frcnn_cli.console import notice, track
from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.data.media.containers import is_named_as_video
from frcnn_cli.data.media.images import MAX_MEGAPIXELS
from frcnn_cli.data.media.video import read_facts
from frcnn_cli.distributed import ProcessGroup
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.files import new_run_folder
from frcnn_cli.models.io.checkpoint_options import CheckpointHints
from frcnn_cli.models.io.zoo import BUNDLED, locate
from frcnn_cli.output.crops import frame_name
from frcnn_cli.output.result_folder import Place, ResultFolder
from frcnn_cli.output.stamps import settings_digest
from frcnn_cli.precision import Precision
from frcnn_cli.serving.detector import Detector
from frcnn_cli.workflows.detect_job import RECORD_KEYS, DetectJob, Saved
from frcnn_cli.workflows.file_jobs import Tally

if TYPE_CHECKING:
    from frcnn_cli.output.label_files import LabelWriter


@dataclass(frozen=True)
class DetectorSettings:
    """The arguments of `Detector` that can change what it finds."""

    score: float = 0.5
    classes: Sequence[str] | None = None
    tile: bool = False
    device: str = "auto"
    engine: str = "auto"
    precision: Precision = "auto"
    svd: bool | Sequence[int] = False
    proposal_count: int | None = None
    hints: CheckpointHints | None = None


@dataclass(frozen=True)
class SaveOptions:
    """Where the results go, and which files are written."""

    out: Path | None = None
    pictures: bool = True
    crops: bool = False
    label_format: str | None = None
    skip_done: bool = False

    def __post_init__(self) -> None:
        if self.skip_done and not self.out:
            raise UsageError("--skip-done needs --out: the folder that holds the earlier results.")


def detect_files(
    sources: Sequence[str],
    model: str | None,
    settings: DetectorSettings,
    saving: SaveOptions,
    max_megapixels: float | None,
    show: Callable[[Saved, int], None],
    group: ProcessGroup,
) -> Tally:
    """Each process of `group` takes every nth file. The main one names, counts and shows them all.

    `show` gets each new result, and about how many images and frames there are in all.
    """
    notice(f"Model: {model or BUNDLED}")
    tally = Tally()
    paths = group.on_main(partial(tally.find_files, sources, videos=True))
    total = group.on_main(partial(_count_pictures, paths))
    own = vars(replace(settings, device=group.device))
    limit = max_megapixels or MAX_MEGAPIXELS
    detector = group.main_first(
        partial(Detector, model, **own, max_megapixels=limit, expected_images=total)
    )
    if settings.score < (floor := detector.backend.info.config.output.score_threshold):
        notice(f"This model reports no score below {floor:g}.")
    if not paths:
        return tally

    # What `auto` came to, since that depends on the machine and on the size of the job.
    used = replace(settings, precision=detector.backend.precision)
    folder = group.on_main(partial(_open_folder, saving.out, paths, model, used))
    with ExitStack() as stack:
        labels = None
        if saving.label_format and group.is_main:
            labels = stack.enter_context(_label_folder(folder, saving.label_format, detector))
        scratch = group.on_main(lambda: labels.folder.parent if labels else None)
        job = DetectJob(detector, saving.pictures, saving.crops, saving.skip_done, scratch)
        share = stack.enter_context(closing(job.run(_share(folder, detector.workers, group))))
        for saved in tally.successes(track(group.merge(share), total, "Detecting")):
            if labels:
                _add_to(labels, saved)
            if saved.skipped:
                tally.skipped += 1
            else:
                show(saved, total)
                tally.saved += 1
    tally.report(folder)
    return tally


def _open_folder(
    out: Path | None, paths: Sequence[Path], model: str | None, settings: DetectorSettings
) -> ResultFolder:
    out = out or new_run_folder("detect")
    out.mkdir(parents=True, exist_ok=True)
    digest = settings_digest(_model_identity(model), asdict(settings))
    return ResultFolder(out, paths, RECORD_KEYS, digest)


def _share(
    folder: ResultFolder, workers: int, group: ProcessGroup
) -> Iterable[tuple[int, Place | str]]:
    """This process's places, by number. A name depends on all before it, so one process names."""
    places = enumerate(folder.places(workers))
    if group.size == 1:
        return places
    return group.on_main(lambda: list(places))[group.rank :: group.size]


def _label_folder(
    folder: ResultFolder, label_format: str, detector: Detector
) -> AbstractContextManager["LabelWriter"]:
    from frcnn_cli.output.label_files import new_label_folder

    info = detector.backend.info
    return new_label_folder(folder.path, label_format, info.classes, info.label_ids)


def _add_to(labels: "LabelWriter", saved: Saved) -> None:
    place, record, found, _, frame = saved
    if frame:
        labels.add(frame, frame_name(place.name, record["frame"]), found)
        frame.unlink()
    else:
        labels.add(place.source, place.name, found)


def _count_pictures(paths: Sequence[Path]) -> int:
    count = len(paths)
    for video in filter(is_named_as_video, paths):
        with suppress(FrcnnError):  # It is named when its turn comes.
            count += max(0, read_facts(video).frames - 1)
    return count


def _model_identity(model: str | None) -> tuple[str, ...]:
    files = locate(model)
    if files.name == BUNDLED:  # The version stands for it, which spares one photo the hashing.
        return (BUNDLED,)
    # A checkpoint's name can decide its settings.
    return content_digest(files.file), files.file.name if files.is_checkpoint else ""
