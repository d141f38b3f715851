import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.counting import Counting
from frcnn_cli.evaluation.summary import ThresholdOptions, summarise
from frcnn_cli.workflows.evaluate import evaluate
from tests.evaluation.simulation import random_detections, random_labels
from tests.evaluation.test_metrics import coco_labels, thing
from tests.helpers import SHARED, needs_shared, save_json

VOC = SHARED / "voc2007-sample"


@pytest.mark.parametrize("metric", ["voc07", "coco-ap"])
@pytest.mark.parametrize("seed", range(3))
def test_each_threshold_is_the_best_of_all_and_gives_what_it_says(seed, metric):
    rng = np.random.default_rng(seed)
    found = random_detections(rng, labels := random_labels(rng, 12))
    scores = found.table["score"] = found.table["score"].round(2) / 7
    assessment = Assessment(labels, found, metric)
    result = summarise(assessment, Counting.of(assessment), 0, ThresholdOptions(None, 0.9))

    def rates(threshold):
        kept = Assessment(labels, found.where(scores >= threshold), metric).matches.hits
        return kept.mean(), kept.sum() / len(labels.objects)

    precision, recall = np.array([rates(each) for each in np.unique(scores)]).T
    assert rates(result.threshold) == (result.overall["precision"], result.overall["recall"])
    assert result.overall["precision"] >= 0.9
    assert result.overall["recall"] == recall[precision >= 0.9].max()
    best = rates(result.best_threshold)
    assert result.best_f1 == pytest.approx(2 * np.prod(best) / sum(best))
    assert result.best_f1 == pytest.approx((2 * precision * recall / (precision + recall)).max())


def test_rates_follow_detect_across_classes_and_ap_does_not():
    """Each detection has a weaker double of another class, which `detect` drops from 0.1 up."""
    rng = np.random.default_rng(0)
    single = random_detections(rng, labels := random_labels(rng, 12))
    doubles = single.table.copy()
    doubles["label"], doubles["score"] = (doubles["label"] + 1) % 3, doubles["score"] * 0.9
    both = replace(single, table=np.concatenate([single.table, doubles]))

    def measured(found, score):
        assessment = Assessment(labels, found, "coco-ap")
        result = summarise(assessment, Counting.of(assessment), 0, ThresholdOptions(score))
        return [
            each["precision"] for each in (result.overall, *result.classes.values())
        ], result.map

    for score, like in (0.5, single), (0.1, single), (0.0999, both), (0, both):
        rates, mean = measured(replace(both, exclusive_classes=True), score)
        assert rates == measured(like, score)[0] and mean == measured(both, score)[1]


def options_for(truth, found):
    labels = save_json(Path("truth.json"), coco_labels(truth))
    return "eval", "--dataset", labels, "--detections", save_json(Path("found.json"), found)


def test_the_table_and_the_json_show_each_class(frcnn):
    truth = [thing(0), thing(50), thing(100, category_id=4)]
    found = [thing(1, score=0.9), thing(200, score=0.8), thing(51, score=0.3)]
    words = options_for(truth, [*found, thing(300, category_id=9, score=0.85)])
    shown = " ".join(frcnn(*words, "--score", 0.5).out.split())
    assert "class 1 2 0.500 0.500 0.835 0.584 0.3 class 4 1 - 0.000 0.000 0.000 - " in shown
    assert "class 9 0 0.000 - - - - (all) 3 0.333 0.333 " in shown
    assert "The best F1, 0.571, comes with --score 0.3: precision 0.500, recall 0.667" in shown
    (record,) = frcnn(*words, "--score", 0, "--json").records
    assert (record["threshold"], record["best_threshold"]) == (0, 0.3)
    assert record["classes"]["class 1"]["ap50_95"] == record["per_class"]["class 1"]
    assert record["overall"]["ap50"] == pytest.approx(record["stats"]["AP50"])


def test_it_says_when_no_threshold_is_precise_enough(frcnn):
    words = options_for([thing(0)], [thing(50, score=0.9), thing(0, score=0.8)])
    outcome = frcnn(*words, "--min-precision", 0.95)
    assert "No threshold reaches a precision of 0.95; the nearest is --score 0.8" in outcome.out
    (record,) = frcnn(*words, "--min-precision", 0.95, "--json").records
    assert (record["min_precision_threshold"], record["threshold"]) == (None, 0.8)


@pytest.mark.parametrize(("metric", "precision"), [("coco-ap", 1), ("voc07", 0.5)])
def test_a_detection_within_a_crowd_counts_as_the_metric_has_it(frcnn, metric, precision):
    truth = [thing(0), thing(0, bbox=[100, 0, 90, 90], iscrowd=1)]
    words = options_for(truth, [thing(120, score=0.9), thing(0, score=0.8)])
    (record,) = frcnn(*words, "--metric", metric, "--json").records
    assert record["overall"]["precision"] == precision


@needs_shared
def test_a_printed_threshold_gives_detect_the_printed_rates(frcnn):
    names = (VOC / "VOC2007/ImageSets/Main/test.txt").read_text().split()[:20]
    photos = [VOC / f"VOC2007/JPEGImages/{name}.jpg" for name in names]
    shown = frcnn("eval", "--dataset", VOC, "--limit", 20, "--min-precision", 0.3).out
    offers = re.findall(r"--score (\S+): precision (\S+), recall (\S+)", shown)
    assert len(offers) == 2
    for score, *rates in offers:
        assert frcnn("detect", *photos, "--score", score, "--no-images", "--out", score).code == 0
        overall = evaluate(detections=score, dataset=VOC, score=0).overall
        assert [f"{overall[name]:.3f}" for name in ("precision", "recall")] == rates
