import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation import scoring
from frcnn_cli.workflows.evaluate import evaluate
from tests.evaluation.test_metrics import coco_labels
from tests.helpers import ASTRONAUT, CAT, save_json

METRIC = "coco-mask-ap"
WIDTH, HEIGHT = 400, 300
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def run_lengths(polygon):
    (rle,) = mask.frPyObjects([polygon], HEIGHT, WIDTH)
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def uncompressed(rle):
    pixels = mask.decode(rle).ravel("F")
    changes = np.flatnonzero(np.diff(pixels, prepend=0))
    return rle | {"counts": np.diff(changes, prepend=0, append=len(pixels)).tolist()}


def labels_of(truth, images):
    labels = coco_labels(truth, images)
    for image in labels["images"]:
        image.update(width=WIDTH, height=HEIGHT)
    return save_json(Path("truth.json"), labels)


def pycocotools_stats(truth, results, kind="segm"):
    labels = COCO(truth)
    reference = COCOeval(labels, labels.loadRes(str(results)), kind)
    reference.evaluate(), reference.accumulate(), reference.summarize()
    return pytest.approx([None if each < 0 else each for each in reference.stats], abs=1e-9)


def random_scene(seed):
    """Objects of every size, some of them crowds, and detections whose scores tie."""
    rng, truth, results = np.random.default_rng(seed), [], []
    turns = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    for _ in range(90):
        radii = rng.uniform(6, 75) * rng.uniform(0.7, 1, (8, 1))
        points = rng.uniform(90, 210, 2) + radii * np.stack([np.cos(turns), np.sin(turns)], axis=1)
        owner = {"image_id": int(rng.integers(1, 9)), "category_id": int(rng.choice([1, 4, 9]))}
        rle, crowd = run_lengths(polygon := points.ravel().tolist()), int(rng.random() < 0.1)
        shape = {"bbox": mask.toBbox(rle).tolist(), "area": float(mask.area(rle))}
        form = uncompressed(rle) if crowd else [polygon]
        truth.append(owner | shape | {"segmentation": form, "iscrowd": crowd})
        for _ in range(rng.integers(4)):
            near = run_lengths((points + rng.uniform(-5, 5, (8, 2))).ravel().tolist())
            results.append(owner | {"segmentation": near, "score": round(rng.random(), 1)})
    return labels_of(truth, 10), results


@pytest.mark.parametrize("with_boxes", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_it_matches_pycocotools_and_saves_what_scores_the_same(seed, with_boxes):
    truth, results = random_scene(seed)
    for each in results if with_boxes else ():
        each["bbox"] = mask.toBbox(each["segmentation"]).tolist()
    found = save_json(Path("found.json"), results)
    ours = evaluate(detections=found, dataset=truth, metric=METRIC, save_results=True)
    assert list(ours.stats.values()) == pycocotools_stats(truth, found) and ours.images == 10
    assert list(ours.stats.values()) == pycocotools_stats(truth, ours.results_path)
    assert evaluate(detections=ours.results_path, dataset=truth, metric=METRIC).stats == ours.stats
    boxes = evaluate(detections=found, dataset=truth)
    assert list(boxes.stats.values()) == pycocotools_stats(truth, found, "bbox")


def square(x, image=1, **fields):
    corners = [x, 10, x + 40, 10, x + 40, 50, x, 50]
    owner = {"image_id": image, "category_id": 1}
    return owner | {"bbox": [x, 10, 40, 40], "segmentation": [corners]} | fields


def score(truth, results, images=1, **options):
    found = save_json(Path("found.json"), results)
    return evaluate(detections=found, dataset=labels_of(truth, images), metric=METRIC, **options)


def test_results_may_take_any_of_coco_s_forms():
    results = [square(x, score=0.9) for x in (0, 50, 100)]
    results[1]["segmentation"] = run_lengths(*results[1]["segmentation"])
    results[2]["segmentation"] = uncompressed(run_lengths(*results[2]["segmentation"]))
    assert score([square(x) for x in (0, 50, 100)], results).map == pytest.approx(1)


def test_a_missing_mask_costs_a_detection_nothing(capsys):
    truth = [square(0), square(100, segmentation=[]), square(0, image=2, segmentation=[])]
    results = [square(100, score=0.9), square(200, image=2, score=0.8), square(0, score=0.1)]
    result = score(truth, results, images=3)
    assert (result.map, result.images) == (pytest.approx(1), 2)
    told = capsys.readouterr().err
    assert "Left out 1 of 3 images" in told and "1 object with no mask" in told
    on_background = score(truth, [*results, square(0, image=3, score=0.7)], images=3)
    assert on_background.map == pytest.approx(0.5)


def test_no_detections_score_zero_and_can_be_saved():
    result = score([square(0, area=1600, iscrowd=0)], [], save_results=True)
    assert result.map == 0
    assert list(result.stats.values()) == pycocotools_stats("truth.json", result.results_path)
    assert evaluate(detections=result.results_path, dataset="truth.json", metric=METRIC).map == 0


@pytest.mark.parametrize(
    ("segmentation", "complaint"),
    [
        (None, "no mask in 1 of 1 detection"),
        ({"size": [30, 40], "counts": "11"}, "a mask is 40x30, and its image 400x300"),
        ({"size": [HEIGHT, WIDTH], "counts": "é"}, "neither run lengths nor polygons"),
        ({"size": [HEIGHT, WIDTH], "counts": [5, 10**6]}, "neither run lengths nor polygons"),
        ({"counts": "11"}, "neither run lengths nor polygons"),
        ([["a"] * 6], "neither run lengths nor polygons"),
        (7, "neither run lengths nor polygons"),
    ],
)
def test_bad_masks_are_named(segmentation, complaint):
    with pytest.raises(FrcnnError, match=complaint):
        score([square(0)], [square(0, score=1, segmentation=segmentation)])


def test_masks_in_an_image_of_unknown_size_are_refused():
    labels = coco_labels([square(0)]) | {"images": [{"id": 1}]}
    found = save_json(Path("found.json"), [square(0, score=1)])
    with pytest.raises(FrcnnError, match="size of"):
        evaluate(detections=found, dataset=save_json(Path("truth.json"), labels), metric=METRIC)


def test_labels_without_masks_are_refused():
    with pytest.raises(FrcnnError, match="has no masks to score against"):
        score([square(0, segmentation=[])], [square(0, score=1)])


def test_a_model_its_results_and_detect_s_agree_with_pycocotools(frcnn, monkeypatch):
    outline = [[20, 10, 400, 10, 420, 290, 30, 290]]
    cat = {"image_id": 1, "category_id": 1, "bbox": [20, 10, 400, 280], "area": 108000}
    labels = {
        "info": {},
        "images": [{"id": 1, "file_name": str(CAT), "width": 451, "height": 300}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [cat | {"id": 1, "segmentation": outline, "iscrowd": 0}],
    }
    reference = save_json(Path("reference.json"), labels)
    labels["images"].append({"id": 2, "file_name": str(ASTRONAUT)})
    labels["annotations"].append(cat | {"id": 2, "image_id": 2})
    options = {"dataset": save_json(Path("set.json"), labels), "metric": METRIC}

    looked_at, share = [], scoring.detect_share
    spy = lambda backend, part, *rest: looked_at.extend(part.paths) or share(backend, part, *rest)  # noqa: E731
    monkeypatch.setattr(scoring, "detect_share", spy)
    direct = evaluate(**options, save_results=True)
    assert looked_at == [str(CAT)] and direct.stats["AP50"] == pytest.approx(1)
    assert list(direct.stats.values()) == pycocotools_stats(reference, direct.results_path)
    assert all("segmentation" in row for row in json.loads(direct.results_path.read_text()))

    words = ("--masks", "--score", 0.01, "--no-images", "--out", "found")
    assert frcnn("detect", CAT, ASTRONAUT, *words).code == 0
    for saved in (direct.results_path, "found"):
        assert evaluate(detections=saved, **options).stats == direct.stats
