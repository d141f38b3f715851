import hashlib
import io
import random
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from frcnn_cli.data import named, transfer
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


BLOCK = transfer.BLOCK_BYTES
CONTENT = random.Random(0).randbytes(5 * BLOCK + 7)


def visible(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def leave_partial(remote, folder, content):
    path = folder / f"{remote.name}.{remote.digest[:8]}.partial"
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("cause", ["wrong checksum", "cut off", "HTTP 404"])
def test_a_failed_download_is_not_used_and_says_what_to_do(cause, server, tmp_path):
    remote = remote_for(server, "set.tar", b"x" * 1000)
    server.files = {"wrong checksum": {"set.tar": b"y"}, "HTTP 404": {}}.get(cause, server.files)
    server.cut_after = 0 if cause == "cut off" else None
    with pytest.raises(FrcnnError, match=cause) as raised:
        fetch(remote, tmp_path)
    assert remote.url in str(raised.value) and f"as {tmp_path / 'set.tar'}" in str(raised.value)
    assert not any(path.stat().st_size for path in tmp_path.iterdir())
    assert "set.tar" not in visible(tmp_path)
    assert len(server.requests) == (3 if cause == "cut off" else 1)


@pytest.mark.parametrize("stalls", [False, True])
def test_a_download_goes_on_while_each_try_brings_more(stalls, server, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "STALL_SECONDS", 0.3)
    server.cut_after, server.stalls = BLOCK, stalls
    assert fetch(remote_for(server, "set.tar", CONTENT), tmp_path).read_bytes() == CONTENT
    assert sorted(set(server.starts)) == list(range(0, len(CONTENT), BLOCK))
    assert visible(tmp_path) == ["set.tar"]


def test_a_busy_host_is_asked_again(server, tmp_path):
    server.statuses = [503, 429]
    assert fetch(remote_for(server, "set.tar", CONTENT), tmp_path).read_bytes() == CONTENT


def test_the_next_call_goes_on_where_one_gave_up(server, tmp_path):
    remote = remote_for(server, "set.tar", CONTENT)
    server.cut_after, server.honours_ranges = 2 * BLOCK, False
    with pytest.raises(FrcnnError, match="The next try goes on from"):
        fetch(remote, tmp_path)
    assert "set.tar" not in visible(tmp_path)
    server.cut_after, server.honours_ranges, server.starts = None, True, []
    assert fetch(remote, tmp_path).read_bytes() == CONTENT and server.starts == [2 * BLOCK]


@pytest.mark.parametrize("honours_ranges", [False, True])
@pytest.mark.parametrize(
    ("held", "requests"),
    [(CONTENT[:99], 1), (CONTENT, 1), (b"junk", 2)],
    ids=["part", "all", "junk"],
)
def test_whatever_was_left_ends_as_the_right_file(held, requests, honours_ranges, server, tmp_path):
    remote, server.honours_ranges = remote_for(server, "set.tar", CONTENT), honours_ranges
    leave_partial(remote, tmp_path, held)
    assert fetch(remote, tmp_path).read_bytes() == CONTENT and len(server.requests) == requests


def test_a_sign_in_page_does_not_cost_the_partial_file(server, tmp_path):
    remote = remote_for(server, "set.tar", CONTENT)
    part = leave_partial(remote, tmp_path, CONTENT[:BLOCK])
    server.files["set.tar"], server.honours_ranges = b"<html>", False
    with pytest.raises(FrcnnError, match="something shorter"):
        fetch(remote, tmp_path)
    assert part.read_bytes() == CONTENT[:BLOCK]


@pytest.mark.parametrize("first", [{}, {"set.tar": b"altered"}])
def test_a_mirror_has_its_own_checksum(first, server, tmp_path):
    mirror = Remote(f"{server.url}/mirror/set.tar", "sha256", hashlib.sha256(b"twin").hexdigest())
    remote = remote_for(server, "set.tar", CONTENT)._replace(mirrors=(mirror,))
    server.files = first | {"mirror/set.tar": CONTENT}
    with pytest.raises(FrcnnError, match=f"{remote.url}: .*{mirror.url}: it has the wrong"):
        fetch(remote, tmp_path)
    server.files["mirror/set.tar"] = b"twin"
    for _ in range(2):
        assert fetch(remote, tmp_path).read_bytes() == b"twin"
    assert len(server.requests) == 4 and visible(tmp_path) == ["set.tar"]


def test_a_mirror_of_the_same_bytes_goes_on_from_the_first_host_s(server, tmp_path):
    mirror = remote_for(server, "mirror/set.tar", CONTENT)
    remote = mirror._replace(url=f"{server.url}/set.tar", mirrors=(mirror,))
    leave_partial(remote, tmp_path, CONTENT[:99])
    assert fetch(remote, tmp_path).read_bytes() == CONTENT and server.starts == [99, 99]


def test_callers_at_one_time_share_one_download(server, tmp_path):
    remote = remote_for(server, "set.tar", CONTENT)
    with ThreadPoolExecutor(3) as pool:
        assert {path.read_bytes() for path in pool.map(fetch, [remote] * 3, [tmp_path] * 3)} == {
            CONTENT
        }
    assert len(server.requests) == 1


def test_archives_may_not_escape(tmp_path):
    (tmp_path / "bad.tar").write_bytes(tar_of({"../../escaped": b"x"}))
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as zipped:
        zipped.writestr("../../escaped", "x")
    (tmp_path / "data").mkdir()
    for name in ("bad.tar", "bad.zip"):
        with pytest.raises(FrcnnError, match="Refusing"):
            unpack(tmp_path / name, tmp_path / "data", "proof")
    assert not list(tmp_path.rglob("escaped"))
