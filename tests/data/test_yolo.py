import numpy as np
import pytest

from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from tests.helpers import save_image


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


@pytest.mark.parametrize("names", ["[no, café]", "{1: café, 0: no}"])
def test_a_roboflow_export(names, tmp_path):
    root = tmp_path / "set"
    write(root / "data.yaml", f"train: ../train/images\nval: ../valid/images\nnames: {names}\n")
    for name in ("train/images/a", "train/images/empty", "train/images/missing", "valid/images/b"):
        save_image(root / f"{name}.jpg")
    save_image(root / "test/images/c.jpg")
    write(root / "test/labels/c.txt", "")
    save_image(tmp_path / "train/images/of-another-set.jpg")
    write(root / "train/labels/a.txt", "\ufeff0 0.5 0.5 0.2 0.5\r\n\r\n1\t.1 .1 .3 .1 .2 .5\r\n")
    write(root / "train/labels/empty.txt", "")
    assert open_source(str(root)).test_split == "test"
    dataset = open_source(str(root)).load("train")
    assert dataset.classes == ("no", "café") and dataset.ids.tolist() == ["a", "empty", "missing"]
    np.testing.assert_allclose(dataset.objects["box"], [[40, 20, 60, 60], [10, 8, 30, 40]])


def test_bare_folders_with_a_list_of_names(tmp_path):
    save_image(tmp_path / "a.png")
    write(tmp_path / "a.txt", "1 0,5 0,5 1 1")
    write(tmp_path / "classes.txt", "cat\ndog\n")
    dataset = open_source(str(tmp_path)).load("all")
    assert dataset.classes == ("cat", "dog") and dataset.objects["label"].tolist() == [1]
    assert dataset.objects["box"].tolist() == [[0, 0, 100, 80]]


@pytest.mark.parametrize(
    ("row", "message"),
    [("2 .5 .5 .1 .1", "no class 2"), ("0 50 40 10 10", "fractions"), ("0 .5 .5", "expected")],
)
def test_bad_rows_name_their_line(row, message, tmp_path):
    save_image(tmp_path / "a.png")
    write(tmp_path / "a.txt", f"0 .5 .5 .1 .1\n{row}")
    write(tmp_path / "classes.txt", "cat\ndog\n")
    with pytest.raises(FrcnnError, match=rf"a\.txt, line 2: .*{message}"):
        open_source(str(tmp_path)).load("all")
