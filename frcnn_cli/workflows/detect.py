"""`frcnn detect`: finding the inputs, opening the model, and saving what it finds."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from frcnn_cli.console import notice, track
from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.data.media.containers import is_named_as_video
from frcnn_cli.data.media.images import MAX_MEGAPIXELS
from frcnn_cli.data.media.video import read_facts
from frcnn_cli.errors import FrcnnError, UsageError
from frcnn_cli.files import new_run_folder
from frcnn_cli.models.io.checkpoint_options import CheckpointHints
from frcnn_cli.models.io.zoo import BUNDLED, locate
from frcnn_cli.output.result_folder import ResultFolder
from frcnn_cli.output.stamps import settings_digest
from frcnn_cli.serving.detector import Detector
from frcnn_cli.workflows.detect_job import RECORD_KEYS, DetectJob, Saved
from frcnn_cli.workflows.file_jobs import Tally


@dataclass(frozen=True)
class DetectorSettings:
    """The arguments of `Detector` that can change what it finds."""

    score: float = 0.5
    classes: Sequence[str] | None = None
    tile: bool = False
    device: str = "auto"
    engine: str = "auto"
    svd: bool | Sequence[int] = False
    proposal_count: int | None = None
    hints: CheckpointHints | None = None


def detect_files(
    sources: Sequence[str],
    model: str | None,
    settings: DetectorSettings,
    show: Callable[[Saved, int], None],
    *,
    out: Path | None = None,
    pictures: bool = True,
    crops: bool = False,
    label_format: str | None = None,
    skip_done: bool = False,
    max_megapixels: float | None = None,
) -> Tally:
    """`show` gets each new result, and about how many images and frames there are in all."""
    if skip_done and not out:
        raise UsageError("--skip-done needs --out: the folder that holds the earlier results.")
    notice(f"Model: {model or BUNDLED}")
    tally = Tally()
    paths = tally.find_files(sources, videos=True)
    total = _count_pictures(paths)
    limit = max_megapixels or MAX_MEGAPIXELS
    detector = Detector(model, **vars(settings), max_megapixels=limit, expected_images=total)
    info = detector.backend.info
    if settings.score < (floor := info.config.output.score_threshold):
        notice(f"This model reports no score below {floor:g}.")
    if not paths:
        return tally

    out = out or new_run_folder("detect")
    out.mkdir(parents=True, exist_ok=True)
    digest = settings_digest(_model_identity(model), asdict(settings))
    folder = ResultFolder(out, paths, RECORD_KEYS, digest)
    with ExitStack() as stack:
        labels = None
        if label_format:
            from frcnn_cli.output.label_files import new_label_folder

            labels = stack.enter_context(
                new_label_folder(out, label_format, info.classes, info.label_ids)
            )
        job = DetectJob(detector, pictures, crops, skip_done, labels)
        outcomes = stack.enter_context(closing(job.run(folder.places(detector.workers))))
        for saved in tally.successes(track(outcomes, total, "Detecting")):
            if saved.skipped:
                tally.skipped += 1
            else:
                show(saved, total)
                tally.saved += 1
    tally.report(folder)
    return tally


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
