import hashlib
import io
import tarfile
import zipfile

import pytest

from frcnn_cli.data import named
from frcnn_cli.data.download import Remote, fetch, unpack
from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from tests.helpers import CAT, voc_object


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def remote_for(server, name, content):
    server.files[name] = content
    return Remote(f"{server.url}/{name}", "md5", hashlib.md5(content).hexdigest())


def test_a_named_set_downloads_once_and_its_halves_merge(server):
    kit, label = "VOCdevkit/VOC2007", f"<annotation>{voc_object('cat', (1, 1, 9, 9))}</annotation>"
    for split in ("trainval", "test"):
        listing = f"{kit}/ImageSets/Main/{split}.txt"
        files = {
            listing: f"{split}1\n".encode(),
            f"{kit}/Annotations/{split}1.xml": label.encode(),
            f"{kit}/JPEGImages/{split}1.jpg": CAT.read_bytes(),
        }
        remote = remote_for(server, f"{split}.tar", tar_of(files))
        named.ARCHIVES[f"voc2007-{split}"] = named.Archive(remote, listing)
    for split in ("trainval", "test") * 2:
        assert open_source("voc2007").load(split).ids.tolist() == [f"{split}1"]
    assert server.requests == ["/trainval.tar", "/test.tar"]


@pytest.mark.parametrize("fault", ["altered", "cut", "missing"])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(fault, server, tmp_path):
    remote = remote_for(server, "set.tar", b"x" * 1000)
    server.files = {"altered": {"set.tar": b"y"}, "cut": server.files, "missing": {}}[fault]
    server.cut_after = 10 if fault == "cut" else None
    with pytest.raises(FrcnnError) as raised:
        fetch(remote, tmp_path)
    assert remote.url in str(raised.value) and str(tmp_path / "set.tar") in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_archives_may_not_escape(tmp_path):
    (tmp_path / "bad.tar").write_bytes(tar_of({"../../escaped": b"x"}))
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as zipped:
        zipped.writestr("../../escaped", "x")
    (tmp_path / "data").mkdir()
    for name in ("bad.tar", "bad.zip"):
        with pytest.raises(FrcnnError, match="Refusing"):
            unpack(tmp_path / name, tmp_path / "data", "proof")
    assert not list(tmp_path.rglob("escaped"))
