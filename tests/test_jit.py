import numba

from frcnn_cli.jit import kernel


def double(number):
    return 2 * number


def test_a_kernel_is_cached_where_it_can_be_and_runs_where_it_cannot(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    (tmp_path / "file").touch()
    for folder in ("file/unwritable", "writable"):
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / folder))
        assert kernel(nogil=True)(double)(21) == 42
    assert [path.parts[-3] for path in tmp_path.rglob("*.nbi")] == ["writable"]
