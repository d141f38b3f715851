"""COCO's, YOLO's and VOC's masks, and how masks follow their objects."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as reference

from frcnn_cli.data.collection import join
from frcnn_cli.data.mask_repairs import ROTATED
from frcnn_cli.data.sources import open_source
from tests.data.writers import opened, photo, voc_file, whole_masks, write
from tests.helpers import save_image, save_json

TRIANGLE = [10, 10, 60, 15, 20, 50]


def coco(segmentations, folder="set", size=(100, 80), names=("cat",), **fields):
    rows = [
        {"image_id": 1, "category_id": at % len(names), "bbox": [10, 10, 50, 40], **fields}
        | {"segmentation": each}
        for at, each in enumerate(segmentations)
    ]
    image = {"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}
    categories = [{"id": at, "name": name} for at, name in enumerate(names)]
    save_json(
        Path(folder, "a.json"), {"images": [image], "annotations": rows, "categories": categories}
    )
    if not Path(folder, "a.jpg").exists():
        photo(Path(folder, "a.jpg"))
    return opened(folder)


def rasterised(parts, size=(100, 80)):
    return reference.merge(reference.frPyObjects(parts, size[1], size[0]))


def as_pixels(parts, size=(100, 80)):
    return reference.decode(rasterised(parts, size)).astype(bool)


def as_runs(parts, size=(100, 80)):
    return {"size": size[::-1], "counts": rasterised(parts, size)["counts"].decode()}


def test_polygons_rasterise_as_pycocotools_has_them():
    rng = np.random.default_rng(0)
    shapes = [
        [
            rng.uniform(-20, 120, 2 * rng.integers(3, 12)).round(rng.integers(4)).tolist()
            for _ in range(rng.integers(1, 4))
        ]
        for _ in range(1500)
    ]
    assert coco(shapes)[0].run_lengths_in(0) == [as_runs(each)["counts"] for each in shapes]


def test_yolo_s_polygons_rasterise_as_pycocotools_has_them():
    rng = np.random.default_rng(0)
    shapes = [rng.random((rng.integers(3, 9), 2)).round(3) for _ in range(300)]
    rows = [f"0 {' '.join(map(str, each.ravel()))}" for each in shapes]
    photo("set/a.jpg")
    write("set/a.txt", "\n".join(["0 .5 .5 .2 .2", *rows]))
    expected = [as_runs([(each * (100, 80)).ravel().tolist()])["counts"] for each in shapes]
    assert opened()[0].run_lengths_in(0) == [None, *expected]


def test_every_form_of_segmentation_gives_the_same_mask():
    pixels = as_pixels([TRIANGLE])
    edges = np.flatnonzero(np.diff(pixels.T.ravel())) + 1
    plain = {"size": [80, 100], "counts": np.diff(edges, prepend=0, append=8000).tolist()}
    pairs = [np.reshape(TRIANGLE, (3, 2)).tolist()]
    forms = [[TRIANGLE], TRIANGLE, pairs, plain, as_runs([TRIANGLE]), [as_runs([TRIANGLE])]]
    dataset, said = coco(forms, bbox=[])
    assert not said and all(np.array_equal(each, pixels) for each in whole_masks(dataset))
    np.testing.assert_allclose(dataset.objects["box"], [[10, 10, 60, 50]] * 6, atol=2)


def test_a_broken_mask_is_counted_and_its_box_kept():
    broken = [[[1, 2, 3]], "x", {"size": [80, 100], "counts": "é"}, as_runs([TRIANGLE], (90, 30))]
    dataset, said = coco([[TRIANGLE], [], None, *broken])
    assert dataset.masked.tolist() == [True] + [False] * 6
    assert sorted(map(len, said.values())) == [1, 3]
    assert dataset.truth(0).run_lengths() == dataset.run_lengths_in(0)


def test_rectangles_and_crowds_are_no_reason_to_train_masks():
    box = [10, 10, 60, 10, 60, 50, 10, 50]
    dataset, _ = coco([[box], [box + box[:2]]])
    assert dataset.masked.all() and not dataset.has_outlines
    assert not coco([as_runs([TRIANGLE])], iscrowd=1)[0].has_outlines
    assert not coco([[]])[0].has_outlines
    assert coco([[box], [[10, 10, 60, 10, 50, 50, 10, 50]]])[0].has_outlines


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_masks_turn_with_a_rotated_photo(orientation):
    save_image(Path("set/a.jpg"), orientation=orientation)
    stored = Image.fromarray(as_pixels([TRIANGLE]))
    stored.getexif()[274] = orientation
    upright = ImageOps.exif_transpose(stored)
    dataset, _ = coco([[TRIANGLE], as_runs([TRIANGLE])])
    assert all(np.array_equal(each, upright) for each in whole_masks(dataset))
    np.testing.assert_allclose(dataset.objects["box"][0], upright.getbbox(), atol=2)


def test_masks_grow_with_a_photo_that_was_resized():
    photo("set/a.jpg", (200, 160))
    outline, runs = whole_masks(coco([[TRIANGLE], as_runs([TRIANGLE])])[0])
    assert np.array_equal(outline, as_pixels([[2 * each for each in TRIANGLE]], (200, 160)))
    assert np.array_equal(runs, np.kron(as_pixels([TRIANGLE]), np.ones((2, 2))))


def test_masks_follow_joins_subsets_and_relabelling():
    shapes = [[[at, *TRIANGLE[1:]]] for at in range(0, 12, 3)]
    first, _ = coco(shapes[:2], "one", names=("cat", "dog"))
    second, _ = coco([as_runs(shapes[2]), shapes[3]], "two", names=("dog", "cat"))
    both = join([first, second]).reordered(np.array([1, 0])).relabelled(("dog",))
    found = [both.run_lengths_in(image) for image in (0, 1)]
    assert found == [[as_runs(shapes[at])["counts"]] for at in (2, 1)]


def test_a_polygon_takes_little_more_than_four_bytes_a_number():
    coco([[list(range(50))]] * 5000)
    tracemalloc.start()
    dataset = open_source("set").load("all")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert dataset.masked.sum() == 5000 and held < 5000 * 50 * 10


@pytest.mark.parametrize("task", ["", "obb", "segment"])
def test_yolo_s_rotated_boxes_become_their_bounds(task):
    photo("set/a.jpg")
    write("set/a.txt", "0 .2 .125 .6 .625 .5 .75 .1 .25")
    write("set/data.yaml", f"names: [cat]\ntask: {task}")
    dataset, said = opened()
    np.testing.assert_allclose(dataset.objects["box"], [[10, 10, 60, 60]])
    assert dataset.masked.any() == (task == "segment") == (ROTATED not in said)


def test_voc_s_values_number_the_objects_of_the_xml_file():
    boxes = [("cat", (10, 10, 30, 30)), ("dog", (50, 40, 90, 70)), ("dog", (0, 0, 5, 5))]
    values = np.zeros((80, 100), np.uint8)
    values[9:31, 9:31], values[12:28, 12:28], values[45:60, 50:90] = 255, 1, 2
    Path("set/SegmentationObject").mkdir(parents=True)
    for name, own in (("a", boxes), ("b", boxes), ("c", boxes[1::-1])):
        photo(f"set/JPEGImages/{name}.jpg")
        voc_file(f"set/Annotations/{name}.xml", own)
        if name != "b":
            Image.fromarray(values).convert("P").save(f"set/SegmentationObject/{name}.png")
    write("set/ImageSets/Main/trainval.txt", "a\nb\nc\n")
    write("set/ImageSets/Segmentation/trainval.txt", "a\nc\n")
    dataset, said = opened(split="trainval")
    cat, dog, unmarked = whole_masks(dataset)
    assert np.array_equal(cat, values == 1) and np.array_equal(dog, values == 2)
    assert unmarked is None and dataset.masked.sum() == 2
    ((kind, places),) = said.items()
    assert "do not fit" in kind and {Path(each).name for each in places} == {"c.xml"}
    assert opened(split="segmentation-trainval")[0].ids.tolist() == ["a", "c"]
