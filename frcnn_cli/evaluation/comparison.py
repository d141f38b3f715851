"""Several models on the same images, and which gaps between them are more than chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any, TypedDict

from frcnn_cli.data.class_names import match_classes
from frcnn_cli.data.content.twins import group_twins
from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.summary import Evaluation

if TYPE_CHECKING:
    from frcnn_cli.evaluation.bootstrap import Bootstrap

FALSE_ALARMS = 0.05
"""How often equally good models are told apart, in any of their pairs."""


class Gap(TypedDict):
    first: str
    second: str
    classes: str
    """`all`, or `shared` for only those that every model has."""
    first_map: float
    second_map: float
    gap: float
    """The second's score less the first's."""
    noise: float | None
    """Half the width of the gap's confidence interval. None where the images are too few."""
    larger_than_noise: bool


@dataclass(frozen=True)
class Comparison:
    """What `evaluate` measured of several models: the fields of `frcnn eval --json`."""

    metric: str
    images: int
    seen_in_training: int | None
    """How many of the images any of the models trained on."""
    groups: int
    """How many independent ones they make, with near-copies counted as one."""
    models: dict[str, Evaluation]
    """By name, in the order given."""
    shared_classes: list[str]
    """Those with objects here that every model has."""
    gaps: list[Gap]

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"models": {name: each.to_dict() for name, each in self.models.items()}}


def compare(
    models: dict[str, Evaluation], assessments: Sequence[Assessment], seen_in_training: int | None
) -> Comparison:
    """`assessments` are those of `models`, all on one dataset."""
    from frcnn_cli.evaluation.bootstrap import Bootstrap  # Only now is SciPy worth its import.

    dataset, metric, scored = (
        assessments[0].dataset,
        assessments[0].metric,
        assessments[0].score.per_class,
    )
    known = [set(match_classes(each.found.classes, dataset.classes)) for each in assessments]
    labels = sorted(set.intersection(*known) - {-1})
    shared = [dataset.classes[label] for label in labels if dataset.classes[label] in scored]
    bootstrap = Bootstrap(group_twins(dataset))
    gaps = measure_gaps(dict(zip(models, assessments, strict=True)), bootstrap)
    if 0 < len(shared) < len(scored):
        common = dataset.relabelled(tuple(shared))
        narrowed = [Assessment(common, each.found, metric) for each in assessments]
        gaps += measure_gaps(dict(zip(models, narrowed, strict=True)), bootstrap, "shared")
    return Comparison(
        metric, len(dataset), seen_in_training, len(bootstrap.draws), models, shared, gaps
    )


def measure_gaps(
    models: dict[str, Assessment], bootstrap: "Bootstrap", classes: str = "all"
) -> list[Gap]:
    """Of every pair. The pairs share the allowance of false alarms (Bonferroni)."""
    resampled = {name: bootstrap.scores(each) for name, each in models.items()}
    pairs, gaps = list(combinations(models, 2)), []
    for first, second in pairs:
        before, after = models[first].score.required_map, models[second].score.required_map
        noise = bootstrap.noise(
            models[first], resampled[second] - resampled[first], FALSE_ALARMS / len(pairs)
        )
        gaps.append(
            Gap(
                first=first,
                second=second,
                classes=classes,
                first_map=before,
                second_map=after,
                gap=after - before,
                noise=noise,
                # Rounding alone must not part two models that differ in no resample.
                larger_than_noise=noise is not None and abs(after - before) > noise + 1e-9,
            )
        )
    return gaps
