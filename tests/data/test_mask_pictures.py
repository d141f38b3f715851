"""Sets whose only labels are pictures of masks."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from frcnn_cli import check_dataset
from frcnn_cli.data.formats.png_masks import BORDERS, SPLIT_UP
from frcnn_cli.errors import FrcnnError
from tests.data.writers import boxes_by_path, opened, photo, whole_masks, write, yolo_file
from tests.helpers import save_image

VALUES = np.zeros((80, 100), np.uint8)
VALUES[10:30, 20:50], VALUES[15:20, 25:30], VALUES[50:, 60:] = 1, 0, 2
BOXES = [("object", (20, 10, 50, 30)), ("object", (60, 50, 100, 80))]
COLOURS = np.array([(0, 0, 0), (0, 128, 0), (128, 0, 0)], np.uint8)


def mask(path, values=VALUES):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(path)


def with_palette(values):
    image = Image.fromarray(values)
    image.putpalette(bytes(768))
    return image


@pytest.mark.parametrize(
    "picture",
    [
        VALUES,
        VALUES * 100,
        with_palette(VALUES),
        VALUES.astype(np.uint16) * 256,
        COLOURS[VALUES],
        np.dstack([COLOURS[VALUES] | 7, (VALUES > 0) * np.uint8(255)]),
        np.dstack([VALUES] * 3),
        VALUES > 0,
        (VALUES > 0) * np.uint8(255),
    ],
)
def test_each_kind_of_picture_gives_the_same_objects(picture):
    photo("set/images/a.png")
    mask("set/masks/a.png", picture)
    dataset, said = opened()
    assert boxes_by_path(dataset) == {"set/images/a.png": BOXES}
    assert np.array_equal(whole_masks(dataset), [VALUES == 1, VALUES == 2])
    assert (SPLIT_UP in said) == (np.ndim(picture) == 2 == len(np.unique(picture)))


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("{}/a.png", ["{}/a_mask.png"]),
        ("{}/a.jpg", ["{}/a.png"]),
        ("images/{}/a.jpg", ["masks/{}/A.png"]),
        ("{}/PNGImages/a.png", ["{}/PedMasks/a_mask.png"]),
        ("{}/img/a.jpg", ["{}/labels/a.tif"]),
        ("{}/a.jpg", ["{}/a_mask.png", "{}/a_mask_1.png"]),
        ("{}/a/images/a.png", ["{}/a/masks/x.png", "{}/a/masks/y.png"]),
        ("images/{}/a.png", ["masks/{}/a/0.png", "masks/{}/a/1.png"]),
    ],
)
def test_masks_find_their_photos_and_are_never_taken_for_any(image, masks):
    write("set/classes.txt", "background\nobject\n")
    for split in ("train", "val"):
        photo(Path("set", image.format(split)))
        for value, path in enumerate(masks, 1):
            mask(Path("set", path.format(split)), value == VALUES if len(masks) > 1 else VALUES)
    dataset, said = opened(split="val")
    assert boxes_by_path(dataset) == {f"set/{image.format('val')}": BOXES} and not said


def test_a_border_is_no_object_and_a_blank_mask_is_background():
    for name, values in (
        ("a", np.where(np.eye(80, 100), np.uint8(255), VALUES)),
        ("b", VALUES * 0),
    ):
        photo(f"set/{name}.jpg")
        mask(f"set/{name}_mask.png", values)
    photo("set/c.jpg")
    dataset, said = opened()
    assert boxes_by_path(dataset) == {"set/a.jpg": BOXES, "set/b.jpg": []}
    assert BORDERS in said and len(said["images with no labels"]) == 1


def test_a_mask_may_be_smaller_than_its_photo_and_lie_as_that_is_stored():
    save_image(Path("set/a.jpg"), (200, 160), orientation=6)
    mask("set/a_mask.png")
    dataset, _ = opened()
    upright = np.rot90(np.kron(VALUES == 1, np.ones((2, 2), bool)), -1)
    assert np.array_equal(whole_masks(dataset)[0], upright)
    assert tuple(dataset.objects["box"][0]) == Image.fromarray(upright).getbbox()


@pytest.mark.parametrize(
    ("classes", "file", "names"),
    [
        (np.array([0, 2, 1], np.uint8), "class_names.txt", "_background_\ncat\ndog"),
        (COLOURS, "labelmap.txt", "# label\nbackground:0,0,0::\ncat:128,0,0::\ndog:0,128,0::"),
    ],
)
def test_a_mask_of_classes_names_the_objects(classes, file, names):
    photo("set/JPEGImages/a.jpg")
    mask("set/SegmentationObject/a.png")
    mask("set/SegmentationClass/a.png", classes[VALUES])
    write(f"set/{file}", names)
    dataset, said = opened()
    assert dataset.truth(0).labels == ["dog", "cat"] and not said


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: mask("set/masks/a.png", VALUES[:40]), "100x40"),
        (lambda: mask("set/masks/a.png", 255 - VALUES), "background"),
        (lambda: photo("set/masks/a.png"), "it is a photo"),
        (lambda: write("set/masks/a.png", "x"), "not an image"),
        (lambda: write("set/classes.txt", "cat\ndog"), "several classes"),
        (lambda: photo("set/images/a.png"), "cannot tell"),
        (lambda: mask("set/gt/a.png"), "both masks"),
        (lambda: mask("set/masks/b.png"), "is missing"),
        (lambda: Path("set/masks/a.png").rename("set/masks/a.jpg"), "lossy"),
        (lambda: Path("set/masks").rename("set/SegmentationClass"), "masks of classes"),
    ],
)
def test_what_is_ambiguous_is_refused(spoil, cause):
    photo("set/images/a.jpg")
    mask("set/masks/a.png")
    spoil()
    with pytest.raises(FrcnnError, match=cause):
        opened()


def test_beside_other_labels_a_mask_is_no_background_photo():
    photo("set/a.jpg")
    mask("set/a_mask.png")
    yolo_file("set/a.txt", [("cat", (1, 1, 9, 9))])
    dataset, said = opened()
    assert len(dataset) == 1 and list(said) == ["masks"]


def test_data_check_counts_and_draws_masks():
    save_image(Path("set/a.jpg"))
    mask("set/a_mask.png")
    report = check_dataset("set")
    assert (report.format, report.masks) == ("masks", {"all": 2})
    sheet = np.asarray(Image.open(report.contact_sheet), int)
    tinted = np.ptp(sheet, axis=2) > 20
    assert tinted.sum() > 0.25 * (abs(sheet - 128).max(axis=2) < 9).sum()
