import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from frcnn_cli.data.media.images import load_picture, plain_jpeg_size, read_header
from frcnn_cli.errors import FrcnnError
from tests.helpers import CAT, pixels_of, save_image

CLEAN = pixels_of(CAT, (90, 60))


def error_of(source, wanted=CLEAN):
    return np.abs(np.asarray(load_picture(source).image, dtype=float) - wanted).mean()


@pytest.mark.parametrize(
    ("mode", "name", "kind"),
    [
        ("RGBA", "a.png", "PNG"),
        ("P", "a.gif", "GIF"),
        ("CMYK", "a.jpg", "JPEG"),
        ("RGB", "a.webp", "WEBP"),
        ("RGB", "a.tif", "TIFF"),
        ("RGB", "a.avif", "AVIF"),
        ("RGB", "a.heic", "HEIF"),
        ("RGB", "really-jpeg.png", "JPEG"),
    ],
)
def test_formats_and_modes_give_the_clean_picture(mode, name, kind):
    image = Image.fromarray(CLEAN)
    (image.quantize() if mode == "P" else image.convert(mode)).save(name, kind, quality=95)
    assert error_of(name) < 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_undone(suffix, tmp_path):
    path, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(CLEAN)).save(path, exif=exif, quality=95)
    assert read_header(path).size == load_picture(path).size == (90, 60)
    assert error_of(path) < 4
    assert error_of(Image.open(path)) < 4


def save_deep_colour_png(path, values):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


@pytest.mark.parametrize("bits", [12, 16])
def test_deep_images_are_scaled_to_eight_bits(bits, tmp_path):
    deep = (CLEAN / 255 * (2**bits - 1)).round().astype(np.uint16)
    save_deep_colour_png(tmp_path / "colour.png", deep)
    assert error_of("colour.png") == 0
    for name in ("grey.png", "grey.tif"):
        Image.fromarray(deep[..., 0]).save(name)
        assert error_of(name, CLEAN[..., :1]) == 0


def test_arrays_may_be_bytes_or_fractions():
    assert error_of(CLEAN) == error_of(CLEAN / 255) == 0
    with pytest.raises(FrcnnError, match=r"\[3, 60, 90\]"):
        load_picture(CLEAN.transpose(2, 0, 1))


def test_what_hides_under_clear_pixels_is_not_seen():
    assert error_of(np.dstack([CLEAN, np.zeros((60, 90), np.uint8)]), 255) == 0


def test_a_large_jpeg_decodes_small_but_keeps_its_size(tmp_path):
    image, size = load_picture(save_image(tmp_path / "a.jpg", (800, 400), 6), lambda _: 0.2)
    assert (image.size, size) == ((100, 200), (400, 800))


@pytest.mark.parametrize("content", [b"", b"words", CAT.read_bytes()[:3000]], ids=len)
def test_bad_files_are_named(content, tmp_path):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(FrcnnError, match=r"bad\.jpg"):
        load_picture("bad.jpg")


@pytest.mark.parametrize("seed", range(3))
def test_the_quick_size_of_a_jpeg_is_pillow_s_or_none(tmp_path, seed):
    rng, path, answered = np.random.default_rng(seed), tmp_path / "a.jpg", 0
    for _ in range(20):
        exif, size = Image.Exif(), tuple(rng.integers(1, 700, 2).tolist())
        if turned := rng.random() < 0.3:
            exif[274] = 6
        Image.new(rng.choice(["RGB", "L", "CMYK"]), size).save(
            path, progressive=rng.random() < 0.5, comment=rng.bytes(rng.integers(5000)),
            **({"exif": exif} if turned else {}),
        )  # fmt: skip
        answered += (quick := plain_jpeg_size(path)) is not None
        assert quick in (None, read_header(path).size)
        path.write_bytes(path.read_bytes()[:30])
        assert plain_jpeg_size(path) is None
    assert answered > 5


JPEG_KINDS = [{}, {"progressive": True}, {"restart_marker_blocks": 1}, {"subsampling": 0}]


@pytest.mark.parametrize("kind", JPEG_KINDS, ids=str)
@pytest.mark.parametrize("scale", [1, 0.2])
@pytest.mark.parametrize("size", [(128, 96), (900, 600)])
def test_a_jpeg_may_lack_its_last_bytes_but_no_more(tmp_path, kind, scale, size):
    Image.open(CAT).resize(size).save(path := tmp_path / "a.jpg", quality=90, **kind)
    content, whole = path.read_bytes(), load_picture(path, lambda _: scale)
    for lost in (1, 2, 20):
        path.write_bytes(content[:-lost])
        image, found_size = load_picture(path, lambda _: scale)
        assert found_size == size and error_of(image, np.asarray(whole.image)) < 1
    for kept in range(len(content) // 2, len(content) // 2 + 20):
        path.write_bytes(content[:kept])
        with pytest.raises(FrcnnError, match=r"a\.jpg: .*truncated"):
            load_picture(path, lambda _: scale)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    ("dtype", "white", "options"),
    [
        ("float32", 1, {"photometric": "rgb"}),
        ("float32", 255, {"photometric": "rgb", "compression": "lzw", "predictor": True}),
        ("float64", 1, {"photometric": "minisblack", "tile": (32, 32)}),
        ("uint16", 4095, {"photometric": "rgb"}),
        ("uint8", 255, {"photometric": "minisblack"}),
    ],
)
def test_tiffs_of_three_bands_are_rgb(dtype, white, options, planar):
    values = np.rot90(CLEAN * (white / 255) + 0.01 * (white > 1)).astype(dtype)
    tifffile.imwrite(
        "a.tif", np.moveaxis(values, 2, 0) if planar else values, **options,
        planarconfig="separate" if planar else "contig", extratags=[(274, "H", 1, 6)],
    )  # fmt: skip
    assert read_header(Path("a.tif")).size == (90, 60) and error_of("a.tif") == 0


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize(("bands", "kind"), [(2, "minisblack"), (5, "rgb"), (13, "minisblack")])
def test_other_band_counts_are_named(dtype, bands, kind):
    extra = ["unspecified"] * (bands - (3 if kind == "rgb" else 1))
    values = np.zeros((20, 30, bands), dtype)
    tifffile.imwrite("a.tif", values, photometric=kind, planarconfig="contig", extrasamples=extra)
    with pytest.raises(FrcnnError, match=rf"a\.tif: it has {bands} bands"):
        load_picture("a.tif")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kept", [4, 8, 30, 100, 300, 5000])
def test_a_cut_tiff_is_named(kept, tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", CLEAN / 255, photometric="rgb", compression="zlib")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(FrcnnError, match=r"a\.tif: "):
        load_picture(path)
