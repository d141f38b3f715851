import numpy as np
import pytest
from PIL import Image, ImageOps

from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from tests.helpers import SHARED, needs_shared, save_image, save_voc, voc_object


def load_one(folder, *objects, size=None, orientation=None):
    save_image(folder / "a.jpg", orientation=orientation)
    save_voc(folder / "a.xml", *objects, size=size)
    return open_source(str(folder)).load("all")


def test_sparse_xml_is_read_and_parts_are_not_objects(tmp_path):
    head = voc_object("head", (1, 1, 5, 5)).replace("object>", "part>")
    dataset = load_one(tmp_path, voc_object("YanHuo", (0, 11, 45.7, 60), head), size=(0, 0))
    assert dataset.classes == ("YanHuo",)
    assert dataset.objects["box"].tolist() == [[0, 10, 45.7, 60]]
    assert dataset.sizes.tolist() == [[100, 80]]
    assert not dataset.repairs


def test_repairs_are_made_and_name_their_files(tmp_path, capsys):
    boxes = [(51, 41, 500, 70), (30, 30, 11, 11), (5, 5, 5, 5), (200, 200, 300, 300)]
    names = ["Dog", "dog ", "Dog", "Dog"]
    dataset = load_one(tmp_path, *map(voc_object, names, boxes), size=(640, 480))
    assert dataset.classes == ("Dog",)
    assert dataset.objects["box"].tolist() == [[50, 40, 100, 70], [10, 10, 30, 30]]
    summary = capsys.readouterr().err
    for words in ("clipped to the image (1)", "dropped (2)", "in order (1)", "'dog '", "a.xml"):
        assert words in summary


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_in_the_stored_frame_turn_with_the_photo(orientation, tmp_path):
    mask = Image.new("L", (100, 80))
    mask.paste(255, (10, 20, 30, 70))
    mask.getexif()[274] = orientation
    thing = voc_object("x", (11, 21, 30, 70))
    stored = load_one(tmp_path, thing, size=(100, 80), orientation=orientation)
    assert tuple(stored.objects["box"][0]) == ImageOps.exif_transpose(mask).getbbox()
    upright = load_one(tmp_path, thing, size=(80, 100), orientation=orientation)
    assert upright.objects["box"].tolist() == [[10, 20, 30, 70]]


def test_split_folders_keep_namesakes_apart(tmp_path):
    for split, size in (("train", (100, 80)), ("valid", (50, 40))):
        save_image(tmp_path / split / "images/1.png", size)
        save_voc(tmp_path / split / "labels/1.xml")
    source = open_source(str(tmp_path))
    assert (source.train_split, source.validation_split) == ("train", "val")
    assert source.load("valid").sizes.tolist() == [[50, 40]]
    assert len(source.load("train").objects) == 0


def test_faults_name_file_and_line(tmp_path):
    save_voc(tmp_path / "a.xml")
    with pytest.raises(FrcnnError, match=r"a\.xml: its image .* is missing"):
        open_source(str(tmp_path)).load("all")
    (tmp_path / "a.xml").write_text("<annotation>\n<object>\n</annotation>")
    with pytest.raises(FrcnnError, match=r"a\.xml: broken XML.*line 3"):
        open_source(str(tmp_path)).load("all")
    with pytest.raises(FrcnnError, match=r"a\.xml: <xmax>.*'nan'"):
        load_one(tmp_path, voc_object("x", (1, 1, "nan", 5)))


@needs_shared
def test_a_real_devkit():
    source = open_source(str(SHARED / "voc2007-sample"))
    assert (source.train_split, source.test_split) == ("trainval", "test")
    first = source.load("test").objects_in(0)
    assert np.array_equal(first["box"], [[47, 239, 195, 371], [7, 11, 352, 498]])
