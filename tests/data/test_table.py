import numpy as np
import pytest

from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from tests.helpers import SHARED, needs_shared, save_image

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


def load(folder, text):
    save_image(folder / "images/a.jpg")
    (folder / "labels.csv").write_bytes(text.encode())
    return open_source(str(folder)).load("all")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.jpg,café,10.5,20,30,40",
        "\ufeffMy labels;;\r\n\r\nYMax;X Min;Label;y_min;XMAX;File\r\n"
        "40;10,5; café ;20;30;A.JPG\r\n;;;;;\r\n",
        "sep=,\n" + HEADER + 'images\\a.jpg,café,"10,5",20,30,40,\n',
        "image\tx\ty\twidth\theight\tspecies\ra\t10.5\t20\t19.5\t20\tcafé\r",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,80,café,.105,.25,.3,.5",
        "a.jpg,10.5,20,30,40,café\n",
    ],
)
def test_tables_as_people_save_them(text, tmp_path):
    dataset = load(tmp_path, text)
    assert dataset.classes == ("café",) and not dataset.repairs
    np.testing.assert_allclose(dataset.objects["box"], [[10.5, 20, 30, 40]])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('a.jpg,cat,1,2,"1,234",40', "decimal or thousands"),
        ("a.jpg,cat,10,5,20,30,40", "more cells than headings"),
        ("a.jpg,cat,1,2,,40", "expected a number"),
        ("b.jpg,cat,1,2,30,40", "is missing"),
    ],
)
def test_doubtful_rows_name_their_line(row, message, tmp_path):
    with pytest.raises(FrcnnError, match=f"line 2: .*{message}"):
        load(tmp_path, HEADER + row)


@needs_shared
def test_bccd_s_table_agrees_with_its_xml():
    table = open_source(str(SHARED / "bccd/boxes.csv")).load("all")
    xml = open_source(str(SHARED / "bccd")).load("test")
    table = table.having_ids(xml.ids)
    assert table.classes == xml.classes
    np.testing.assert_allclose(table.objects["box"], xml.objects["box"], atol=1)
