import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from frcnn_cli.evaluation.voc_ap import area_ap, eleven_point_ap
from frcnn_cli.workflows.evaluate import evaluate
from tests.helpers import save_json


def coco_labels(annotations, images=1):
    return {
        "info": {},
        "images": [{"id": i, "width": 999, "height": 999} for i in range(images, 0, -1)],
        "categories": [{"id": i, "name": f"class {i}"} for i in (1, 4, 9)],
        "annotations": [{"id": i + 1, **each} for i, each in enumerate(annotations)],
    }


def score(folder, labels, results, metric):
    truth, found = (
        save_json(folder / "truth.json", labels),
        save_json(folder / "found.json", results),
    )
    return evaluate(detections=found, dataset=truth, metric=metric)


def thing(x, y=0, **fields):
    return {"image_id": 1, "category_id": 1, "bbox": [x, y, 10, 10], **fields}


@pytest.mark.parametrize("seed", range(4))
def test_coco_ap_matches_pycocotools(seed, tmp_path):
    rng, truth, results = np.random.default_rng(seed), [], []
    for _ in range(150):
        box = np.concatenate([rng.uniform(20, 300, 2), rng.uniform(10, 160, 2)])
        owner = {"image_id": int(rng.integers(1, 13)), "category_id": int(rng.choice([1, 4, 9]))}
        area, crowd = box[2] * box[3] * 0.7, int(rng.random() < 0.1)
        truth.append({**owner, "bbox": box.tolist(), "area": area, "iscrowd": crowd})
        for _ in range(rng.integers(4)):
            near = (box + rng.uniform(-8, 8, 4)).tolist()
            results.append({**owner, "bbox": near, "score": round(rng.random(), 1)})
    ours = score(tmp_path, coco_labels(truth, 14), results, "coco-ap")
    labels = COCO(tmp_path / "truth.json")
    reference = COCOeval(labels, labels.loadRes(results), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    assert list(ours.stats.values()) == pytest.approx(reference.stats.tolist(), abs=1e-9)


@pytest.mark.parametrize("metric", ["coco-ap", "voc07", "voc12"])
def test_dense_images_are_not_capped_and_no_results_score_zero(metric, tmp_path):
    truth = [thing(20 * (i % 20), 20 * (i // 20)) for i in range(250)]
    perfect = [{**each, "score": 1} for each in truth]
    assert score(tmp_path, coco_labels(truth), perfect, metric).map == pytest.approx(1)
    assert score(tmp_path, coco_labels(truth), [], metric).map == 0


def test_voc_counts_duplicates_as_false_and_skips_ignored_objects(tmp_path):
    truth = [thing(0), thing(50), thing(100, iscrowd=1)]
    found = [thing(x, score=1 - rank / 10) for rank, x in enumerate([100, 0, 1, 50])]
    assert score(tmp_path, coco_labels(truth), found, "voc12").map == pytest.approx((1 + 2 / 3) / 2)


def test_recall_thresholds_are_exact_tenths():
    three_of_ten = np.array([1, 2, 3])
    assert eleven_point_ap(three_of_ten, 10) == pytest.approx(4 / 11)
    assert area_ap(three_of_ten, 10) == pytest.approx(0.3)


@pytest.mark.parametrize("metric", ["coco-ap", "voc07", "voc12"])
def test_an_image_without_objects_counts(metric, tmp_path):
    found = [thing(0, image_id=2, score=0.9), thing(0, score=0.8)]
    assert score(tmp_path, coco_labels([thing(0)], images=2), found, metric).map == pytest.approx(
        0.5
    )


@pytest.mark.parametrize("seed", range(4))
def test_localisation_follows_its_definition(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def draw(categories):
        owner = {"image_id": int(rng.integers(1, 9)), "category_id": int(rng.choice(categories))}
        return thing(int(rng.integers(12)), **owner)

    truth = [draw([1, 4]) for _ in range(12)]
    results = [draw([1, 4, 9]) | {"score": rng.random()} for _ in range(70)]
    shares = []
    for image in {each["image_id"] for each in truth}:
        own = [each for each in results if each["image_id"] == image]
        guesses = sorted(own, key=lambda each: -each["score"])[:5]
        found = {}
        for each in (each for each in truth if each["image_id"] == image):
            found[each["category_id"]] = found.get(each["category_id"]) or any(
                guess["category_id"] == each["category_id"]
                and abs(guess["bbox"][0] - each["bbox"][0]) <= 3  # An IoU of 7 / 13 or more.
                for guess in guesses
            )
        shares.append(np.mean(list(found.values())))
    ours = score(tmp_path, coco_labels(truth, 9), results, "imagenet-loc")
    assert 0 < ours.map < 1 and ours.map == pytest.approx(np.mean(shares))
