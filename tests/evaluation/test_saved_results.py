"""Saved detections and proposals: which images they land on, and which files are kept."""

import json
import shutil
from pathlib import Path

import pytest
from pycocotools.coco import COCO

from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.errors import FrcnnError
from frcnn_cli.workflows.evaluate import evaluate
from tests.helpers import save_image, save_json

BOX = [10, 10, 50, 50]


def make_set(*names, first_id=1):
    """COCO labels of one cat in each image. No two images have the same content."""
    for number, name in enumerate(names):
        save_image(Path("set", name), (100 + number, 80))
    images = [{"id": id, "file_name": name} for id, name in enumerate(names, first_id)]
    cats = [
        {"id": each["id"], "image_id": each["id"], "category_id": 7, "bbox": [10, 10, 40, 40]}
        for each in images
    ]
    labels = {"images": images, "annotations": cats, "categories": [{"id": 7, "name": "cat"}]}
    return save_json(Path("set/labels.json"), {"info": {}, **labels})


def record(name, box=BOX, **fields):
    found = [{"label": "cat", "box": box, "score": 0.1}] if box else []
    return {"image": name, "detections": found, "proposals": [box] if box else [], **fields}


def save_lines(*records, path="found.jsonl"):
    Path(path).write_text("".join(f"{json.dumps(each)}\n" for each in records))
    return path


def score(*records, **keywords):
    return evaluate(detections=save_lines(*records), dataset="set", metric="voc12", **keywords)


def test_images_that_detect_never_saw_are_not_misses(capsys):
    make_set("a.jpg", "b.jpg", "c.jpg", "d.jpg")
    result = score(record("set/b.jpg"), record("set/d.jpg", None))
    assert (result.map, result.images, result.seen_in_training) == (0.5, 2, None)
    assert "Left out 2 images of the split" in capsys.readouterr().err


def test_foreign_coco_results_cover_the_whole_split():
    make_set("a.jpg", "b.jpg")
    result = score({"image_id": 1, "category_id": 7, "bbox": [10, 10, 40, 40], "score": 1})
    assert (result.map, result.images) == (0.5, 2)


def test_an_id_that_the_labels_lack_is_not_taken_for_a_file_name():
    make_set("1.jpg", "2.jpg", first_id=5)
    with pytest.raises(FrcnnError, match="none of its images"):
        score({"image_id": 1, "category_id": 7, "bbox": [10, 10, 40, 40], "score": 1})


@pytest.mark.parametrize(("box", "wanted"), [(BOX, 0.5), (None, 0)])
def test_saved_results_keep_their_images_and_load_in_pycocotools(box, wanted):
    names = ("a.jpg", "b.jpg", "c.jpg")
    labels = make_set(*names)
    first = score(record("set/b.jpg", box), record("set/c.jpg", None), save_results=True)
    assert len(COCO(labels).loadRes(str(first.results_path)).anns) == 1
    make_set(*names, first_id=0)
    again = evaluate(detections=first.results_path, dataset="set", metric="voc12")
    assert again.to_dict() == first.to_dict() and (again.map, again.images) == (wanted, 2)


def test_content_finds_renamed_images_and_rules_out_namesakes(capsys):
    make_set("a.jpg", "b.jpg", "c.jpg")
    a, b = map(content_digest, ("set/a.jpg", "set/b.jpg"))
    swapped = record("set/b.jpg", digest=a), record("old name.jpg", None, digest=b)
    result = score(*swapped, record("set/c.jpg", digest="0" * 32))
    assert (result.map, result.images) == (0.5, 2)
    assert "1 saved image whose namesake in the split has other content" in capsys.readouterr().err
    with pytest.raises(FrcnnError, match=r"no proposals for 1 image, such as .*c\.jpg"):
        listed = save_lines(*swapped, record("set/c.jpg", digest="0" * 32))
        evaluate(proposals=listed, dataset="set", metric="recall")
    assert evaluate(proposals=listed, dataset="set", metric="recall", limit=1).map == 1


def test_copies_keep_their_own_records():
    make_set("a.jpg", "b.jpg", "c.jpg")
    for copy in ("set/b.jpg", "set/c.jpg"):
        shutil.copy("set/a.jpg", copy)
    digest = content_digest("set/a.jpg")
    result = score(record("x.jpg", None, digest=digest), record("set/a.jpg", digest=digest))
    assert (result.map, result.images) == (0.5, 2)


@pytest.mark.parametrize(
    "name", ["/old/place/cam1/1.jpg", "C:\\x\\CAM1\\1.JPG", "cam1/1.png", "1.jpg"]
)
def test_a_name_may_differ_in_root_case_or_suffix(name, capsys):
    make_set("cam1/1.jpg", "cam3/2.jpg")
    assert score(record(name)).map == 1
    assert "Matched 1 image by name alone" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("own", "stated"),
    [("cam1/1.jpg", "set/cam2/1.jpg"), ("val/images/1.jpg", "train/images/1.jpg")],
)
def test_boxes_never_land_on_a_namesake_in_another_folder(own, stated):
    make_set(own)
    with pytest.raises(FrcnnError, match="lies in another folder"):
        score(record(stated))


def test_a_record_with_no_digest_is_checked_against_what_else_is_known():
    make_set("1.jpg", "2.jpg")
    assert score(record("/old/set/1.jpg"), record("/old/other/2.jpg", None)).images == 1
    with pytest.raises(FrcnnError, match="has other content"):
        score(record(str(save_image(Path("day2/1.jpg"), (64, 64)))))
    with pytest.raises(FrcnnError, match=r"\(64, 64\) pixels there"):
        score(record("1.jpg", width=64, height=64))


def test_a_name_that_fits_two_images_is_refused():
    make_set("cam1/1.jpg", "cam2/1.jpg")
    with pytest.raises(FrcnnError, match=r"cannot tell whether 1\.jpg is"):
        score(record("1.jpg"))
    assert score(record("x/cam1/1.jpg"), record("x/cam2/1.jpg")).map == 1


def test_an_image_listed_twice_counts_once():
    make_set("a.jpg", "b.jpg")
    twice = record("set/a.jpg"), record("./set/a.jpg")
    assert score(*twice, record("set/b.jpg")).map == 1
    with pytest.raises(FrcnnError, match="twice, with different boxes"):
        score(record("set/a.jpg"), record("set/a.jpg", [0, 0, 5, 5]))


def test_a_folder_s_videos_and_other_files_are_passed_over_and_counted(capsys):
    make_set("a.jpg", "clip.jpg")
    save_json(Path("found/a.json"), record("set/a.jpg"))
    save_json(Path("found/settings.json"), {"colour": "red"})
    frames = [record("clip.mp4", [0, 0, 5, 5], frame=number) for number in range(3)]
    save_lines(*frames, path="found/clip.jsonl")
    result = evaluate(detections="found", dataset="set")
    assert (result.map, result.images) == (pytest.approx(1), 1)
    assert (
        "Left out 3 video frames" in (said := capsys.readouterr().err) and "settings.json" in said
    )
    with pytest.raises(FrcnnError, match="only video frames"):
        score(*frames)


@pytest.mark.parametrize("option", ["detections", "proposals"])
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[" * 5000 + "]" * 5000, "JSON"),
        ('[{"image_id": 1, "category_id": 7, "bbox": [1, 1, NaN, 5], "score": 1}]', "finite"),
        ('[{"image_id": 1, "category_id": 7, "bbox": [1, 1, 5, 5], "score": NaN}]', "finite"),
        ('[{"image_id": 1, "category_id": 7, "bbox": [1, 1, 5, 5], "score": "NaN"}]', "finite"),
        ("[null]", "not a list of"),
    ],
    ids=["nested", "box", "score", "text", "null"],
)
def test_unusable_files_say_why(option, text, complaint):
    make_set("a.jpg")
    Path("bad.json").write_text(text)
    with pytest.raises(FrcnnError, match=complaint):
        evaluate(**{option: "bad.json"}, dataset="set", metric="recall")


def test_only_our_own_earlier_output_is_replaced_and_never_an_input():
    make_set("a.jpg", "b.jpg")
    both = record("set/a.jpg"), record("set/b.jpg")
    for _ in range(2):
        assert score(*both, save_results=True, out=".").results_path == Path("results.json")
    recall = {"dataset": "set", "metric": "recall", "save_results": True, "out": "."}
    evaluate(proposals="found.jsonl", **recall)
    Path("report.html").write_text("the user's")
    save_image(Path("f1.png"))
    names = ("results.json", "proposals.jsonl", "report.html", "f1.png")
    before = [Path(name).read_bytes() for name in names]

    keywords = {"dataset": "set", "limit": 1, "save_results": True, "report": True, "out": "."}
    result = evaluate(detections="results.json", **keywords)
    assert (result.results_path.name, result.report_path.name) == (
        "results-2.json",
        "report-2.html",
    )
    assert evaluate(proposals="proposals.jsonl", limit=1, **recall).map == 1
    assert [Path(name).read_bytes() for name in names] == before
    assert Path("f1-2.png").exists() and not Path("recall-iou-2.png").exists()
