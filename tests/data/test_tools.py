"""What LabelMe, CVAT, Label Studio and VIA save, and KITTI."""

import base64
import io
import json
import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from frcnn_cli.data.formats.tools.label_studio import PREDICTED, SEVERAL, UNSUBMITTED
from frcnn_cli.data.formats.tools.sheet import CLASSLESS
from frcnn_cli.data.mask_repairs import ROTATED
from frcnn_cli.errors import FrcnnError
from tests.data.writers import (
    boxes_by_path,
    cvat_file,
    kitti_file,
    labelme_file,
    opened,
    photo,
    studio_box,
    studio_file,
    studio_result,
    via_file,
    whole_masks,
    write,
)
from tests.helpers import save_json

CAT, DOG = ("cat", (10, 8, 50, 40)), ("dog", (20, 16, 60, 48))
TRIANGLE = [(10, 8), (70, 8), (10, 48)]
PAINTED = np.zeros((80, 100), bool)
PAINTED[10:12, 20:30] = PAINTED[12, 25] = True
BRUSH = [
    0, 0, 125, 0, 57, 27, 255, 15, 239, 0, 196, 255, 252, 5, 156, 3, 19, 255, 240, 23, 176, 8,
    255, 251, 78, 184, 0,
]  # fmt: skip
"""`PAINTED`, as Label Studio's own converter packs it."""


def labelme_shapes():
    Image.fromarray(PAINTED[10:13, 20:30]).save(png := io.BytesIO(), "PNG")
    shapes = [
        {"points": TRIANGLE},
        {"shape_type": "circle", "points": [(50, 40), (62, 56)]},
        {"shape_type": "oriented_rectangle", "points": [(50, 20), (66, 32), (60, 40), (44, 28)]},
        {"shape_type": "point", "points": [(5, 5)]},
        {"shape_type": "mask", "points": [(20, 10), (29, 12)]},
    ]
    shapes[-1]["mask"] = base64.b64encode(png.getvalue()).decode()
    return labelme_file("set/a.json", [{"label": "cat", **each} for each in shapes])


def cvat_shapes():
    shapes = """
        <polygon label="cat" points="10,8;70,8;10,48"/>
        <ellipse label="cat" cx="50" cy="40" rx="20" ry="20"/>
        <box label="cat" xtl="45" ytl="25" xbr="65" ybr="35" rotation="36.8699"/>
        <points label="nose" points="5,5"/>
        <mask label="cat" rle="0, 20, 5, 1, 4" left="20" top="10" width="10" height="3"/>"""
    meta = "<labels><label><name>nose</name></label><label><name>cat</name></label></labels>"
    return cvat_file("set/annotations.xml", {"a.jpg": shapes}, meta)


def studio_shapes():
    results = [
        studio_result("polygonlabels", "cat", points=[(x, y / 0.8) for x, y in TRIANGLE]),
        studio_result("ellipselabels", "cat", x=50, y=50, radiusX=20, radiusY=25),
        studio_box("cat", (50, 20, 70, 30), rotation=36.8699),
        studio_result("keypointlabels", "cat", x=5, y=5, width=0.3),
        studio_result("brushlabels", "cat", format="rle", rle=BRUSH),
    ]
    task = {
        "annotations": [{"result": results}],
        "data": {"image": "/data/upload/3/0a1b2c3d-a.jpg"},
    }
    return save_json(Path("set/export.json"), [task])


SHAPES = [labelme_shapes, cvat_shapes, studio_shapes]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("save", SHAPES)
def test_each_tool_s_shapes_become_the_same_boxes_and_masks(save, named):
    photo("set/a.jpg")
    file = save()
    dataset, said = opened(str(file) if named else "set")
    boxes = [(10, 8, 70, 48), (30, 20, 70, 60), (44, 20, 66, 40), (20, 10, 30, 13)]
    np.testing.assert_allclose(dataset.objects["box"], boxes, atol=1e-3)
    triangle, circle, rotated, painted = whole_masks(dataset)
    assert triangle.sum() == pytest.approx(1200, 0.02) and rotated is None
    assert circle.sum() == pytest.approx(400 * math.pi, 0.02) and np.array_equal(painted, PAINTED)
    assert dataset.classes == ("cat",)
    assert said.keys() == {ROTATED, "points left out, as they are no objects"}


@pytest.mark.parametrize("save", [labelme_shapes, studio_shapes, lambda: via_versions()[1]])
def test_any_spoilt_field_gives_labels_or_a_message(save):
    photo("set/a.jpg")
    file = save()

    def spoilt(value):
        yield from (None, "x", [], {}, -1, 1e300)
        keys = (
            value
            if isinstance(value, dict)
            else range(len(value[:5]))
            if isinstance(value, list)
            else ()
        )
        for key in keys:
            for other in spoilt(value[key]):
                (copy := value.copy())[key] = other
                yield copy

    refused = 0
    for content in spoilt(json.loads(file.read_text())):
        save_json(file, content)
        try:
            whole_masks(opened()[0])
        except FrcnnError as error:
            refused += 1
            assert "set" in str(error)
    assert refused > 20


def test_labelme_s_groups_ignored_regions_and_embedded_images():
    content = photo("elsewhere.jpg").read_bytes()
    parts = [TRIANGLE, [(80, 60), (90, 60), (90, 70)]]
    shapes = [{"label": "cat", "points": each, "group_id": 0} for each in parts]
    shapes += [{"label": name, "points": TRIANGLE, "group_id": 0} for name in ("dog", "__ignore__")]
    labelme_file(
        "set/a.json", shapes, "..\\gone\\a.jpg", imageData=base64.b64encode(content).decode()
    )
    dataset, said = opened()
    assert dataset.path(0).read_bytes() == content and len(said) == 3
    assert dataset.objects["box"].tolist() == [[10, 8, 90, 70], [10, 8, 70, 48]]


def test_labelme_s_stated_path_may_lead_out_but_yields_to_a_namesake():
    for path in ("set/a.jpg", "set/b.jpg", "photos/c.jpg"):
        photo(path)
    labelme_file("set/a.json", [CAT], "b.jpg")
    labelme_file("set/c.json", [DOG], "..\\photos\\c.jpg")
    assert boxes_by_path(opened()[0]) == {"set/a.jpg": [CAT], "photos/c.jpg": [DOG]}
    write("set/b.json", "")
    with pytest.raises(FrcnnError, match=r"b\.json: broken JSON"):
        opened()


def test_a_cvat_project_keeps_its_subsets_and_a_video_is_refused():
    images = {'a.jpg" subset="Train': [CAT], 'a.jpg" subset="Validation': [DOG]}
    cvat_file("set/annotations.xml", images)
    photo("set/images/Train/a.jpg")
    photo("set/images/Validation/a.jpg")
    assert boxes_by_path(opened(split="val")[0]) == {"set/images/Validation/a.jpg": [DOG]}
    write("set/annotations.xml", "<annotations><track/></annotations>")
    with pytest.raises(FrcnnError, match="CVAT for images"):
        opened()


def test_label_studio_s_reviewed_work_comes_before_all_else():
    def task(name, *annotations):
        photo(f"set/{name}")
        predictions = [{"result": [studio_box(*DOG)]}]
        address = f"/data/upload/1/0a1b2c3d-{name.replace(' (2)', '_2')}"
        return {"data": {"image": address}, "annotations": annotations, "predictions": predictions}

    save_json(Path("set/tasks.json"), [task("a (2).jpg")])
    dataset, said = opened()
    assert boxes_by_path(dataset) == {"set/a (2).jpg": [DOG]} and PREDICTED in said
    old, new = (
        {"result": [studio_box(*each)], "updated_at": day} for each, day in ((DOG, "1"), (CAT, "2"))
    )
    skipped = {"result": [], "was_cancelled": True}
    tasks = [task("a (2).jpg", new, old), task("b.jpg", skipped), task("c.jpg", {"result": []})]
    save_json(Path("set/export.json"), [*tasks, task("d.jpg")])
    dataset, said = opened()
    assert boxes_by_path(dataset) == {"set/a (2).jpg": [CAT], "set/c.jpg": []}
    assert (len(said[UNSUBMITTED]), len(said[SEVERAL])) == (2, 1) and PREDICTED not in said


def test_label_studio_s_short_export_and_separate_classes():
    photo("set/a.jpg")
    value = studio_box(*CAT)["value"]
    save_json(Path("set/min.json"), [{"image": "a.jpg", "label": [value], "annotation_id": 1}])
    assert boxes_by_path(opened()[0]) == {"set/a.jpg": [CAT]}
    box = {key: value[key] for key in ("x", "y", "width", "height")}
    results = [{"id": "r", "value": each} for each in (box, box | {"labels": ["cat"]})]
    save_json(
        Path("set/min.json"), [{"annotations": [{"result": results}], "data": {"i": "a.jpg"}}]
    )
    assert boxes_by_path(opened()[0]) == {"set/a.jpg": [CAT]}


def via_versions():
    """One set, as each version and kind of export has it."""
    xs, ys = zip(*TRIANGLE, strict=True)
    shapes = [
        {"name": "polygon", "all_points_x": xs, "all_points_y": ys},
        {"name": "ellipse", "cx": 50, "cy": 40, "rx": 20, "ry": 10},
        {"name": "polyline", "all_points_x": xs, "all_points_y": ys},
    ]
    regions = [{"shape_attributes": each, "region_attributes": {"x": "cat"}} for each in shapes]
    first = {"a": {"filename": "a.jpg", "regions": dict(enumerate(regions))}}
    ticked = [each | {"region_attributes": {"type": {"1": True}, "n": "Tom"}} for each in regions]
    second = {
        "_via_img_metadata": {"a": {"filename": "a.jpg", "regions": ticked}},
        "_via_attributes": {"region": {"type": {"options": {"1": "cat"}}}},
    }
    numbers = [[7, *np.ravel(TRIANGLE).tolist()], [4, 50, 40, 20, 10], [5, 1, 1, 9, 9]]
    third = {
        "project": {"vid_list": ["1"]},
        "attribute": {"1": {"aname": "animal", "options": {"0": "cat"}}},
        "file": {"1": {"fname": "a.jpg"}},
        "view": {"1": {"fid_list": [1]}},
        "metadata": {at: {"vid": "1", "xy": xy, "av": {"1": "0"}} for at, xy in enumerate(numbers)},
    }
    cells = (json.dumps(each).replace('"', '""') for each in shapes)
    table = "#filename,region_shape_attributes,region_attributes\n" + "".join(
        f'a.jpg,"{cell}","{{""x"":""cat""}}"\n' for cell in cells
    )
    files = [save_json(Path("other/1.json"), first), save_json(Path("set/2.json"), second)]
    return [*files, save_json(Path("other/3.json"), third), write("other/4.csv", table)]


def test_every_version_of_via_gives_the_same_objects():
    for file in via_versions():
        photo(file.with_name("a.jpg"))
        dataset, said = opened(str(file))
        assert dataset.objects["box"].tolist() == [[10, 8, 70, 48], [30, 30, 70, 50]]
        assert dataset.classes == ("cat",) and dataset.masked.all()
        assert len(said["lines left out, as they are no objects"]) == 1


def test_via_s_missing_and_doubtful_classes():
    loop = {"name": "polyline", "all_points_x": [9, 50, 50, 10], "all_points_y": [9, 9, 40, 9]}
    turned = {"name": "ellipse", "cx": 50, "cy": 40, "rx": 20, "ry": 10, "theta": math.pi / 2}
    photo("set/a.jpg")
    photo("set/b.jpg")
    via_file("set/via.json", {"a.jpg": [({}, loop), ({}, turned)]})
    expected = [("object", (9, 9, 50, 40)), ("object", (40, 20, 60, 60))]
    assert boxes_by_path(opened()[0]) == {"set/a.jpg": expected}
    via_file("set/via.json", {"a.jpg": [({}, loop), DOG], "b.jpg": [CAT]})
    dataset, said = opened()
    assert boxes_by_path(dataset) == {"set/b.jpg": [CAT]} and CLASSLESS in said
    via_file("set/via.json", {"a.jpg": [({"breed": "pug", "mood": "calm"}, loop)]})
    with pytest.raises(FrcnnError, match="breed, mood"):
        opened()


def test_two_uploads_of_one_name_are_refused():
    photo("set/a.jpg")
    studio_file("set/x.json", {f"/data/upload/1/{n * 8}-a.jpg": [CAT] for n in "01"})
    with pytest.raises(FrcnnError, match="twice"):
        opened()


def test_kitti_s_own_layout():
    for number in range(3):
        for folder in ("training/image_2", "training/image_3", "testing/image_2"):
            photo(f"set/{folder}/00000{number}.png")
        write(f"set/training/calib/00000{number}.txt", "P0: " + "7.2e+02 " * 12)
        rows = [("traffic light", CAT[1]), ("DontCare", DOG[1])]
        kitti_file(f"set/training/label_2/00000{number}.txt", rows)
    for split, numbers in (("train", "01"), ("val", "2"), ("test", "012")):
        write(f"set/ImageSets/{split}.txt", "".join(f"00000{n}\n" for n in numbers))
    dataset, said = opened(split="val")
    assert boxes_by_path(dataset) == {
        "set/training/image_2/000002.png": [("traffic light", CAT[1])]
    }
    assert len(said["regions to ignore left out, as they are no objects"]) == 3
    with pytest.raises(FrcnnError, match="no split 'test'"):
        opened(split="test")
    write("set/training/label_2/000001.txt", "Car 0 0 0 1 1 9")
    with pytest.raises(FrcnnError, match=r"000001\.txt, line 1"):
        opened()
