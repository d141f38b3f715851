import contextlib
import http.server
import io
import json
import os
import sys
import threading
from typing import NamedTuple
from unittest import mock

import pytest
import torch

from frcnn_cli.cli.main import main
from tests.helpers import TINY_TRAINING, make_shapes


def pytest_configure():
    # Test processes share the cores, which OpenMP's idle threads would otherwise spin on.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run_frcnn(*words):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.object(sys, "argv", ["frcnn", *map(str, words)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    return Outcome(stop.value.code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


@pytest.fixture(scope="session")
def frcnn():
    """Runs the CLI in this process."""
    return run_frcnn


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """A folder of its own for each test, fixed seeds, and no way to reach a real host."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FRCNN_DATA", str(tmp_path / "frcnn-data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / ".torch"))
    monkeypatch.setattr("frcnn_cli.models.io.zoo.TORCHVISION_HOST", tmp_path.as_uri())
    monkeypatch.setattr("frcnn_cli.data.named.ARCHIVES", {})
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return make_shapes(tmp_path_factory.mktemp("shapes"), 40)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, shapes):
    """A finished run, `runs/train-1`, in a working folder of its own."""
    home = tmp_path_factory.mktemp("home")
    with contextlib.chdir(home):
        outcome = run_frcnn("train", "--dataset", shapes, "--epochs", 12, *TINY_TRAINING)
    assert outcome.code == 0, outcome.err
    return home / "runs/train-1"


class FileHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        server.starts.append(int(self.headers.get("Range", "bytes=0-")[len("bytes=") : -1]))
        start = server.starts[-1] if server.honours_ranges else 0
        content = server.files.get(self.path[1:])
        if server.statuses:
            self.send_error(server.statuses.pop(0))
        elif content is None:
            self.send_error(404)
        elif start and start >= len(content):
            self.send_error(416)
        else:
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content) - start))
            self.end_headers()
            self.wfile.write(content[start:][: server.cut_after])
            if server.stalls:
                self.rfile.read()  # Until the client hangs up.

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback server for `files`, which stops each reply after `cut_after` bytes.

    It then hangs up, unless it `stalls`. The first requests get the error `statuses`.
    """
    monkeypatch.setattr("frcnn_cli.data.transfer.PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.files, server.requests, server.cut_after = {}, [], None
        server.starts, server.statuses, server.stalls, server.honours_ranges = [], [], False, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
