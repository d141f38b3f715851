"""`frcnn eval`: scoring a model or saved results, and writing what explains the score."""

import os
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Unpack, get_args

from frcnn_cli import arguments
from frcnn_cli.arguments import require_choice
from frcnn_cli.console import notice
from frcnn_cli.devices import require_device
from frcnn_cli.errors import UsageError
from frcnn_cli.evaluation.comparison import Comparison, compare
from frcnn_cli.evaluation.out_folder import OutFolder
from frcnn_cli.evaluation.results import MASK_AP, METRICS
from frcnn_cli.evaluation.summary import Evaluation, ThresholdOptions
from frcnn_cli.files import new_run_folder
from frcnn_cli.models.config import WITH_RPN, SearchMode
from frcnn_cli.models.config.overrides import Overrides
from frcnn_cli.models.io.checkpoint_options import CheckpointOptions, checkpoint_hints
from frcnn_cli.precision import PRECISIONS, Precision
from frcnn_cli.serving.engines import ENGINES
from frcnn_cli.workflows.eval_results import Scored
from frcnn_cli.workflows.keywords import (
    MOST_DEVICES,
    NameOrPath,
    as_list,
    as_typed,
    existing_path,
    require_count,
)
from frcnn_cli.workflows.lineage import info_of
from frcnn_cli.workflows.lookup import chosen_models
from frcnn_cli.workflows.predict import (
    DatasetOptions,
    Outputs,
    Predictor,
    saved_outputs,
)


def evaluate(
    model: NameOrPath | Iterable[NameOrPath] | None = None,
    *,
    detections: NameOrPath | None = None,
    dataset: NameOrPath | Iterable[NameOrPath] | None = None,
    images: NameOrPath | None = None,
    split: str | None = None,
    metric: str | None = None,
    score: float | None = None,
    min_precision: float | None = None,
    limit: int | None = None,
    tile: bool | None = None,
    report: bool = False,
    save_results: bool = False,
    out: NameOrPath | None = None,
    device: str = "auto",
    devices: int = 1,
    engine: str = "auto",
    precision: Precision = "auto",
    proposals: NameOrPath | None = None,
    mode: SearchMode | None = None,
    proposal_count: int | None = None,
    rpn_scores: bool = True,
    rpn_regression: bool = True,
    box_regression: bool = True,
    svd: bool = False,
    svd_ranks: arguments.Numbers | None = None,
    **checkpoint: Unpack[CheckpointOptions],
) -> Evaluation | Comparison | None:
    """Score a model, or saved detections or proposals, against a dataset's labels.

    The keywords are the options of `frcnn eval`. Several models give a `Comparison`. Notices go
    to stderr. The result is None only under `torchrun`, in processes other than the first.
    """
    require_choice("--metric", metric, METRICS)
    require_choice("--mode", mode, get_args(SearchMode))
    require_choice("--engine", engine, ENGINES)
    require_choice("--precision", precision, PRECISIONS)
    require_count("--limit", limit)
    require_count("--devices", devices, MOST_DEVICES)
    _require_fraction("--score", score)
    _require_fraction("--min-precision", min_precision)
    require_device(device)
    names, thresholds = as_list("--model", model or None), ThresholdOptions(score, min_precision)
    arguments.parse_size(size := checkpoint.pop("size", None))  # It is for any kind of model.
    hints = checkpoint_hints(**checkpoint)
    folder = None if out is None else Path(out).expanduser()
    if folder and folder.exists() and not folder.is_dir():
        raise UsageError(f"--out takes a folder, and {folder} is a file.")
    if detections and (names or proposals):
        raise UsageError(f"Give {'--model' if names else '--proposals'} or --detections, not both.")
    saved = existing_path("--detections", detections)
    proposals = None if proposals is None else as_typed(proposals)
    listed = arguments.proposals_file(proposals, arguments.SELECTIVE_SEARCH, "rpn")
    overrides = Overrides(
        svd=arguments.svd_ranks(svd, svd_ranks),
        proposal_count=proposal_count,
        outside_proposals=proposals not in (None, "rpn"),
        mode=mode,
        rpn_scores=rpn_scores,
        rpn_regression=rpn_regression,
        box_regression=box_regression,
    )
    data = DatasetOptions(
        as_list("--dataset", dataset),
        existing_path("--images", images),
        split,
        limit,
        metric == MASK_AP,
    )
    is_recall = metric == "recall"

    if is_recall and (tile or names[1:] or thresholds != ThresholdOptions()):
        raise UsageError(
            "--metric recall scores the proposals of one model, and takes no --tile, --score or "
            "--min-precision."
        )

    outputs: list[Outputs] | None
    if saved:
        if tile or size or overrides != Overrides() or hints != checkpoint_hints():
            raise UsageError("Saved detections are scored as they are; those options need a model.")
        outputs = [saved_outputs(saved, data, as_proposals=is_recall)]
    else:
        needs_model = names or not (is_recall and overrides.outside_proposals and data.datasets)
        models = chosen_models(names, hints) if needs_model else []
        for files in models if proposals == "rpn" else ():
            if (arch := info_of(files).config.arch) not in WITH_RPN:
                raise UsageError(f"{files.name} is a {arch}, which has no RPN.")
        predictor = Predictor(
            models, overrides, listed, engine, precision, device, devices, tile, size
        )
        outputs = predictor.propose(data) if is_recall else predictor.detect(data)
    if outputs is None:
        return None
    test, images_scored = outputs[0].test, outputs[0].dataset
    scored = [Scored(each, metric or test.source.metric, thresholds) for each in outputs]
    if save_results or report or is_recall:
        inputs = [*filter(None, (saved, listed)), *test.source.label_files, *images_scored.paths]
        _write(
            scored,
            OutFolder(folder or new_run_folder("eval"), inputs),
            save_results,
            report or is_recall,
        )
    elif folder:
        notice(f"Nothing is written to {folder} without --report or --save-results.")
    if len(scored) == 1:
        return scored[0].result
    results = dict(
        zip(
            _distinct([each.origin for each in outputs]),
            (each.result for each in scored),
            strict=True,
        )
    )
    return compare(results, [each.assessment for each in scored], test.seen_in(images_scored))


def _require_fraction(option: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise UsageError(f"{option} takes a number from 0 to 1, not {value!r}.")


def _distinct(origins: list[str]) -> list[str]:
    """Names as the user gave them, numbered where one is repeated."""
    names = [each.removeprefix(os.curdir + os.sep) for each in origins]
    return [f"{name} ({n})" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]


def _write(scored: list[Scored], folder: OutFolder, results: bool, report: bool) -> None:
    """Of several models, each gets a folder of its own."""
    for number, each in enumerate(scored, 1):
        name = f"{number}-{Path(each.outputs.origin).stem}" if scored[1:] else ""
        own = OutFolder(folder.folder / name, folder.inputs)
        if results:
            each.save_results(own)
        if report:
            each.write_report(own)
