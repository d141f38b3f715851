import numpy as np
import pytest

from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.bootstrap import Bootstrap
from frcnn_cli.evaluation.comparison import measure_gaps
from tests.evaluation.simulation import copied, random_detections, random_labels


def alarms(trials, images, skills=(0.75, 0.75), metric="voc07", copies=1, grouped=True):
    """The share of simulated comparisons that call some gap larger than the noise."""
    rng, sources, raised = np.random.default_rng(1), np.arange(images).repeat(copies), 0
    bootstrap = Bootstrap(sources if grouped else np.arange(len(sources)))
    for _ in range(trials):
        labels = random_labels(rng, images)
        labels, *found = copied(
            labels, sources, *(random_detections(rng, labels, s) for s in skills)
        )
        models = {str(at): Assessment(labels, each, metric) for at, each in enumerate(found)}
        raised += any(gap["larger_than_noise"] for gap in measure_gaps(models, bootstrap))
    return raised / trials


@pytest.mark.parametrize("metric", ["voc07", "voc12", "coco-ap", "imagenet-loc"])
def test_a_resample_scores_as_the_set_of_its_images_would(metric, monkeypatch):
    monkeypatch.setattr("frcnn_cli.evaluation.bootstrap._MOST_CELLS", 3000)
    rng = np.random.default_rng(0)
    found = random_detections(rng, labels := random_labels(rng, 24))
    bootstrap = Bootstrap(groups := np.arange(24) // 2)
    scores = bootstrap.scores(Assessment(labels, found, metric))
    for at in (0, 1, 2, 250, 499):
        drawn = np.arange(24).repeat(bootstrap.draws[groups, at].astype(int))
        wanted = Assessment(*copied(labels, drawn, found), metric).score.map
        # COCO's recall points are rounded, so that a recall of just 0.35 falls short of 0.35.
        assert -1e-6 < scores[at] - wanted < (5e-3 if metric == "coco-ap" else 1e-6)


@pytest.mark.parametrize(
    "case", [{"images": 10}, {"images": 40}, {"images": 20, "skills": (0.75,) * 4}]
)
def test_equal_models_are_told_apart_about_once_in_twenty(case):
    assert 0.01 <= alarms(150, **case) <= 0.09


def test_copies_of_an_image_are_no_further_evidence():
    assert alarms(60, 15, copies=6) <= 0.1 and alarms(60, 15, copies=6, grouped=False) > 0.25


def test_a_real_gap_is_found_but_never_on_a_few_images():
    assert alarms(20, 100, (0.6, 0.85)) >= 0.9 and alarms(20, 5, (0.05, 0.95)) == 0
