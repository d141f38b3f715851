from dataclasses import replace

import numpy as np

from frcnn_cli.data.sources import open_source
from frcnn_cli.evaluation.detection_files import SavedDetections
from frcnn_cli.evaluation.suspect_labels import PROBLEMS, suspect_labels
from frcnn_cli.geometry import box_iou, box_sides
from frcnn_cli.workflows.evaluate import evaluate
from tests.evaluation.test_metrics import coco_labels, thing
from tests.helpers import SHARED, needs_shared, save_json


def planted(dataset, rng, each):
    """The set with `each` errors of each problem, and the rows that those stood in."""
    objects, classes = dataset.objects.copy(), len(dataset.classes)
    rows = rng.choice(np.flatnonzero(~objects["difficult"]), (3, each), replace=False)
    missing, renamed, moved = rows
    objects["label"][renamed] = (
        objects["label"][renamed] + rng.integers(1, classes, each)
    ) % classes
    shift = box_sides(objects["box"][moved]) * rng.uniform(0.2, 0.35, (each, 2))
    objects["box"][moved] += np.tile(shift * rng.choice([-1, 1], (each, 2)), 2)
    return replace(dataset, objects=np.delete(objects, missing)), rows


def caught(dataset, rows, suspects):
    """For each problem, how many of its planted errors are listed, and under that name."""
    return [
        sum(
            any(
                (each["image"], each["problem"]) == (dataset.paths[truth["image"]], problem)
                and box_iou(np.array(each["detected_box"]), truth["box"]) >= 0.5
                for each in suspects
            )
            for truth in dataset.objects[own]
        )
        for problem, own in zip(PROBLEMS, rows, strict=True)
    ]


@needs_shared
def test_planted_errors_come_on_top():
    folder = SHARED / "voc2007-sample"
    saved = SavedDetections.read(folder / "detections")
    dataset, found, _ = saved.match(open_source(str(folder)).load("test", need_images=False))
    results, rng, counts = found.within(dataset.classes), np.random.default_rng(0), []
    for _ in range(10):
        spoilt, rows = planted(dataset, rng, 5)
        counts.append(caught(dataset, rows, suspect_labels(spoilt, results, 0.25)[:15]))
    assert np.mean(counts, axis=0).min() >= 2


def test_each_problem_is_named_once_and_sound_labels_are_not(tmp_path):
    crowd = thing(0, bbox=[500, 0, 90, 90], iscrowd=1)
    truth = [thing(0), thing(50, category_id=4), thing(104), thing(150), thing(200), crowd]
    scores = {520: 0.99, 0: 0.95, 50: 0.9, 100: 0.8, 300: 0.7, 301: 0.65, 200: 0.6, 400: 0.1}
    found = [thing(x, score=score) for x, score in scores.items()]
    result = evaluate(
        detections=save_json(tmp_path / "found.json", found),
        dataset=save_json(tmp_path / "truth.json", coco_labels(truth)),
        report=True,
    )
    assert [(e["problem"], e["label"], e["detected_box"][0]) for e in result.suspect_labels] == [
        ("wrong class", "class 4", 50),
        ("badly placed", "class 1", 100),
        ("missing", None, 300),
    ]
    assert "badly placed" in result.report_path.read_text(encoding="utf-8")
