from PIL import Image

from tests.helpers import ASTRONAUT, CAT, save_voc, voc_object


def test_check_counts_and_finds_repairs_duplicates_and_bad_files(frcnn, tmp_path):
    save_voc(tmp_path / "train/a.xml", voc_object("cat", (1, 1, 900, 200)))
    save_voc(tmp_path / "train/b.xml")
    save_voc(tmp_path / "test/c.xml", voc_object("Cat", (1, 1, 90, 90)))
    save_voc(tmp_path / "test/d.xml")
    Image.open(CAT).save("train/a.png")
    Image.open(ASTRONAUT).save("train/b.jpg")
    Image.open(CAT).resize((902, 600)).save("test/c.jpg")
    (tmp_path / "test/d.jpg").write_bytes(CAT.read_bytes()[:3000])
    outcome = frcnn("data", "check", ".", "--json")
    (findings,) = outcome.records
    assert outcome.code == 1 and "d.jpg" in outcome.err
    assert findings["boxes"] == {"cat": {"train": 0, "test": 1}}
    assert findings["images_without_objects"] == {"train": 1, "test": 0}
    unused = [path[-5:] for paths in findings["unused"].values() for path in paths]
    assert sorted(unused) == ["a.png", "a.xml", "d.jpg", "d.xml"]
    assert "clipped" in findings["repairs"][0] and findings["box_sizes"]["share_fitting"] == 1
    assert [[name[-5:] for name in copies] for copies in findings["duplicates"]] == [
        ["a.png", "c.jpg"]
    ]
    assert Image.open("runs/check-1/contact-sheet.jpg").width > 500
    assert "In more than one split: 1 picture" in frcnn("data", "check", ".").out
