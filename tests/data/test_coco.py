import pytest

from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from tests.helpers import save_image, save_json


def labels(**changes):
    return {
        "images": [{"id": "7", "file_name": "C:\\shots\\a.jpg"}, {"id": 9, "file_name": "b.jpg"}],
        "categories": [
            {"id": 0, "name": "parent"},
            {"id": 5, "name": "cat", "supercategory": "parent"},
        ],
        "annotations": [{"id": 0, "image_id": 7, "category_id": "5", "bbox": [10, 20, 30, 40]}],
    } | changes


def test_the_official_layout_with_loose_ids(tmp_path):
    for split, size in (("train", (100, 80)), ("val", (90, 70))):
        save_json(tmp_path / f"annotations/instances_{split}2017.json", labels())
        save_json(tmp_path / f"annotations/captions_{split}2017.json", labels())
        for name in "ab":
            save_image(tmp_path / f"{split}2017/{name}.jpg", size)
    dataset = open_source(str(tmp_path)).load("val")
    assert dataset.classes == ("cat",)
    assert dataset.sizes.tolist() == [[90, 70]] * 2
    assert dataset.objects_in(0)["box"].tolist() == [[10, 20, 40, 60]]
    assert dataset.objects["area"].tolist() == [1200]
    assert len(dataset.objects_in(1)) == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"categories": []}, "undeclared category_id 5"),
        ({"images": []}, "undeclared image_id 7"),
        ({"images": [{"id": 7}, {"id": "7"}]}, "share an id"),
        ({"annotations": [{"image_id": 7, "category_id": 5, "bbox": [1]}]}, r"annotations\[0\]"),
    ],
)
def test_inconsistent_labels_are_refused(changes, message, tmp_path):
    path = save_json(tmp_path / "labels.json", labels(**changes))
    with pytest.raises(FrcnnError, match=message):
        open_source(str(path)).load("all", need_images=False)


def test_broken_json_names_its_line(tmp_path):
    (tmp_path / "labels.json").write_text('{"images": [],\n"annotations": [}')
    with pytest.raises(FrcnnError, match=r"labels\.json: broken JSON.*line 2"):
        open_source(str(tmp_path)).load("all")
