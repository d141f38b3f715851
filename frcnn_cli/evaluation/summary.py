"""What `eval` tells of one model: its score, each class's figures, and the thresholds."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, TypedDict

from frcnn_cli.console import counted
from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.counting import Counting
from frcnn_cli.evaluation.results import Score
from frcnn_cli.evaluation.suspect_labels import SuspectLabel
from frcnn_cli.evaluation.thresholds import ThresholdCurve

FALLBACK_THRESHOLD = 0.5
"""Where precision and recall are counted if no threshold finds an object."""
LOW_RECALL = 1 / 3


class ThresholdOptions(NamedTuple):
    score: float | None = None
    min_precision: float | None = None


class Figures(TypedDict):
    """Of one class or of all, with the counts at the evaluation's `threshold`."""

    objects: int
    detections: int
    found: int
    precision: float | None
    recall: float | None
    ap50: float | None
    ap50_95: float | None
    own_threshold: float | None
    """The one that `--min-precision` asks for, or else the one with the best F1."""


@dataclass(frozen=True, kw_only=True)
class Evaluation(Score):
    """What `evaluate` measured: the fields of `frcnn eval --json`, and the files written.

    Proposals have no scores, so under `recall` the fields from `classes` on are empty.
    """

    map: float
    images: int
    """How many were scored."""
    seen_in_training: int | None
    """How many of those the model or an ancestor trained on; None where that is not known."""
    classes: dict[str, Figures] = field(default_factory=dict)
    overall: Figures | None = None
    """Counts are sums over the classes, and APs are means."""
    threshold: float | None = None
    """`--score`, else `min_precision_threshold`, else `best_threshold`."""
    best_threshold: float | None = None
    best_f1: float | None = None
    min_precision: float | None = None
    min_precision_threshold: float | None = None
    """None where no threshold reaches `min_precision`."""
    suspect_labels: list[SuspectLabel] | None = None
    """Those of the report, if one was written."""
    advice: tuple[str, ...] = ()
    """The thresholds and what they give, in sentences."""
    results_path: Path | None = None
    report_path: Path | None = None

    def to_dict(self) -> dict[str, Any]:
        """The JSON that `frcnn eval --json` prints."""
        names = (each.name for each in fields(self))
        unprinted = ("advice", "results_path", "report_path")
        return {name: getattr(self, name) for name in names if name not in unprinted}


def describe_images(images: int, seen_in_training: int | None) -> str:
    seen = "an unknown number" if seen_in_training is None else f"{seen_in_training:,}"
    return f"Scored {counted(images, 'image')}, {seen} of them seen in training"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def of_score(score: Score, images: int, seen_in_training: int | None) -> Evaluation:
    headline: dict[str, Any] = vars(score) | {"map": score.required_map}
    return Evaluation(**headline, images=images, seen_in_training=seen_in_training)


def summarise(
    assessment: Assessment,
    counting: Counting,
    seen_in_training: int | None,
    asked: ThresholdOptions,
) -> Evaluation:
    plain = of_score(assessment.score, len(assessment.dataset), seen_in_training)
    least = asked.min_precision
    curve, by_class = counting.curves()
    best, precise = curve.for_best_f1(), None if least is None else curve.for_precision(least)
    threshold = next(t for t in (asked.score, precise, best, FALLBACK_THRESHOLD) if t is not None)

    def figures(own: ThresholdCurve, ap50: float | None, ap50_95: float | None) -> Figures:
        point = own.at(threshold)
        return Figures(
            objects=point.objects,
            detections=point.detections,
            found=point.found,
            precision=point.precision,
            recall=point.recall,
            ap50=ap50,
            ap50_95=ap50_95,
            own_threshold=own.for_best_f1() if least is None else own.for_precision(least),
        )

    ap50, strict = assessment.ap50_by_class, assessment.coco.score
    classes = {
        name: figures(each, ap50.get(name), strict.per_class.get(name))
        for name, each in by_class.items()
    }
    return replace(
        plain,
        classes=classes,
        overall=figures(curve, fmean(ap50.values()), strict.map),
        threshold=threshold,
        best_threshold=best,
        best_f1=float(curve.f1.max(initial=0)),
        min_precision=least,
        min_precision_threshold=precise,
        advice=(*_on_thresholds(curve, asked), *_on_weak_classes(classes, threshold)),
    )


def _on_thresholds(curve: ThresholdCurve, asked: ThresholdOptions) -> list[str]:
    def outcome(threshold: float) -> str:
        point = curve.at(threshold)
        rates = f"precision {figure(point.precision)}, recall {figure(point.recall)}"
        return f"--score {threshold}: {rates}"

    if (best := curve.for_best_f1()) is None:
        return ["No threshold finds an object"]
    lines = [f"The best F1, {curve.at(best).f1:.3f}, comes with {outcome(best)}"]
    if (least := asked.min_precision) is not None:
        if (precise := curve.for_precision(least)) is not None:
            lines.append(f"A precision of {least:g} is reached with {outcome(precise)}")
        elif (nearest := curve.for_best_precision()) is not None:
            lack = f"No threshold reaches a precision of {least:g}"
            lines.append(f"{lack}; the nearest is {outcome(nearest)}")
    if asked.score is not None:
        lines.append(f"You asked for {outcome(asked.score)}")
    return lines


def _on_weak_classes(classes: dict[str, Figures], threshold: float, most: int = 5) -> list[str]:
    poor = [
        f"{each['found'] or 'none'} of the {counted(each['objects'], 'object')} of {name}"
        for name, each in sorted(classes.items(), key=lambda row: row[1]["recall"] or 0)
        if each["found"] < LOW_RECALL * each["objects"]
    ]
    if len(poor) > most:
        poor[most:] = [f"under a third of {counted(len(poor) - most, 'other class')}"]
    return [f"But --score {threshold} finds {'; '.join(poor)}"] if poor else []
