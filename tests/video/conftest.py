import pytest

from tests.video.scenes import SquareFinder


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr("frcnn_cli.serving.detector.open_backend", SquareFinder)
