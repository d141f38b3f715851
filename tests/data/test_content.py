import os
import subprocess
import sys
import time
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from PIL import Image, ImageDraw

from benchmarks.near_copies import KINDS
from frcnn_cli.data.content import cache, twins
from frcnn_cli.data.content import survey as surveying
from frcnn_cli.data.content.chains import cut_chains
from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.data.content.neighbours import nearest
from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.content.signature import signatures
from frcnn_cli.data.content.survey import survey
from frcnn_cli.data.content.twins import group_twins, twins_between
from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.data.sources import open_source
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import cache_folder
from tests.helpers import save_image

COPIES = ["recompressed", "halved", "stretched", "flipped", "turned", "recoloured", "grey"]


def photo(seed, size=(240, 180)):
    rng = np.random.default_rng(seed)
    grids = (rng.integers(256, size=(n * 3, n * size[0] // 60, 1)) for n in (1, 3, 8))
    grids = ((grid + rng.integers(-30, 30, (*grid.shape[:2], 3))).clip(0, 255) for grid in grids)
    layers = [Image.fromarray(grid.astype(np.uint8)).resize(size) for grid in grids]
    return Image.fromarray(np.mean(layers, axis=0).astype(np.uint8))


def squares(rng, count, side=30):
    corners = rng.integers(0, (240 - side, 180 - side), (count, 2))
    return np.hstack([corners, corners + side]).astype(float)


def staged(background, boxes):
    image = background.copy()
    for box in boxes:
        ImageDraw.Draw(image).ellipse(list(box), fill="red", outline="white")
    return image, np.array(boxes, float).reshape(-1, 4)


def saved(folder, pictures, quality=90, names=None):
    """A surveyed dataset of `(image, boxes)` pairs."""
    os.makedirs(folder, exist_ok=True)
    paths, objects = [], []
    for number, (image, boxes) in enumerate(pictures):
        paths.append(f"{folder}/{names[number] if names else number}.jpg")
        image.save(paths[-1], quality=quality)
        objects += [(number, 0, box, 0, 0, 0, 0) for box in boxes if min(box[2:] - box[:2]) > 1]
    rows, problems = survey(paths)
    assert not problems
    names, objects = np.array(paths), np.array(objects, OBJECT)
    return Dataset(("thing",), names, names, rows["size"], objects, fingerprints=rows)


def changed(pictures, kind):
    rng = np.random.default_rng(1)
    return [KINDS[kind](image, boxes, rng) for image, boxes in pictures]


def photos(count, first=0):
    rng = np.random.default_rng(first)
    return [staged(photo(first + n), squares(rng, 2, 50)) for n in range(count)]


def one_camera(seed, count, objects=2, side=30, size=(240, 180)):
    rng, background = np.random.default_rng(seed), photo(0, size)
    return [staged(background, squares(rng, objects, side)) for _ in range(count)]


def same_partition(one, other):
    return len(set(zip(one, other, strict=True))) == len(set(one)) == len(set(other))


@pytest.fixture
def decoded(monkeypatch):
    """The paths that get decoded from here on."""
    paths, load = [], surveying.load_picture
    monkeypatch.setattr(surveying, "load_picture", lambda p, *a: paths.append(p) or load(p, *a))
    return paths


def settled(*paths):
    """Files that are old enough to be cached."""
    time.sleep(0.05 if os.stat(paths[-1]).st_ctime_ns % 10**7 else 2.1)
    return list(map(str, paths))


@pytest.mark.parametrize("decode", [True, False])
def test_survey_gives_upright_sizes_and_names_each_bad_file(tmp_path, decode):
    good = [save_image(tmp_path / "a.jpg", orientation=6), save_image(tmp_path / "b.png", (1, 1))]
    (tmp_path / "text.jpg").write_text("no picture")
    bad = [str(tmp_path / "text.jpg"), str(tmp_path / "gone.jpg"), str(tmp_path), "nul\0.jpg"]
    rows, problems = survey([*map(str, good), *bad], decode)
    assert rows["size"][:2].tolist() == [[80, 100], [1, 1]]
    assert rows["orientation"][:2].tolist() == [6, 1]
    assert rows["readable"].tolist() == [True] * 2 + [False] * 4
    assert list(problems) == bad and all(path in problems[path] for path in bad)


def test_survey_decodes_and_hashes_each_file():
    photo(0).save("whole.png")
    with open("whole.png", "rb") as whole, open("half.png", "wb") as half:
        half.write(whole.read()[:5000])
    rows, problems = survey(["whole.png", "half.png"])
    assert list(problems) == ["half.png"]
    assert f"{rows['digest'][0]:016x}" == content_digest("whole.png")[:16]


def test_a_seen_file_is_not_decoded_again_but_a_swapped_one_is(decoded):
    for name in (0, 1):
        photo(name).save(f"{name}.bmp")
    first, _ = survey(paths := settled("0.bmp", "1.bmp"))
    assert (survey(paths)[0] == first).all() and len(decoded) == 2
    before = os.stat("0.bmp")
    photo(1).save("0.bmp")
    os.utime("0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert survey(paths)[0]["digest"].tolist() == [first["digest"][1]] * 2
    assert decoded[2:] == ["0.bmp"]


@pytest.mark.parametrize("damage", ["flipped bit", "cut", "no folder"])
def test_a_broken_cache_costs_only_time(damage, decoded):
    photo(0).save("0.png")
    first, _ = survey(paths := settled("0.png"))
    (file,) = (cache_folder() / surveying.CACHE_NAME).iterdir()
    content = bytearray(file.read_bytes())
    content[content.index(first["digest"].tobytes())] ^= 1
    file.write_bytes(content[:100] if damage == "cut" else content)
    if damage == "no folder":
        file.parent.rename("elsewhere")
        file.parent.write_text("in the way")
    assert (survey(paths)[0] == first).all() and len(decoded) == 2


def test_the_cache_drops_what_was_used_least_recently(monkeypatch):
    monkeypatch.setattr(cache, "MOST_FILES", 3)
    rows = cache.RowCache("test", np.dtype([("value", np.int64)]))
    keys = np.arange(6, dtype=np.uint64)
    for key in range(6):
        rows.store(keys[key : key + 1], np.array([(10 * key,)], rows.dtype))
        time.sleep(0.015)
        rows.lookup(keys[:1])
    values, found = rows.lookup(keys)
    assert values["value"][found].tolist() == [0, 40, 50]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_near_copy_is_paired_with_its_original_alone(kind):
    pictures = photos(12)
    pairs = twins_between(saved("a", pictures), saved("b", changed(pictures, kind), quality=60))
    assert (pairs[:, 0] == pairs[:, 1]).all()
    assert len(pairs) >= (12 if kind in COPIES else 11)


@pytest.mark.parametrize("seed", range(3))
def test_groups_follow_the_originals_whatever_the_order(seed):
    pictures, rng = photos(8, 10 * seed), np.random.default_rng(seed)
    kinds = ["recompressed", *rng.choice(COPIES[1:], 2, replace=False), "cropped"]
    dataset = saved("a", [each for kind in kinds for each in changed(pictures, kind)])
    assert same_partition(group_twins(dataset), np.tile(np.arange(8), 4))
    order = rng.permutation(len(dataset))
    assert (group_twins(dataset.reordered(order)) == group_twins(dataset)[order]).all()


def test_many_copies_of_each_photo_are_still_one_group():
    rng = np.random.default_rng(0)
    copies = [KINDS["recoloured"](*picture, rng) for picture in photos(3) for _ in range(16)]
    assert same_partition(group_twins(saved("a", copies)), np.arange(48) // 16)


def test_a_copy_is_known_under_other_labels():
    pictures = photos(10)
    relabelled = [(image, np.array([[5.0, 5, 20, 20]])) for image, _ in pictures]
    pairs = twins_between(saved("a", pictures), saved("b", relabelled, quality=70))
    assert pairs.tolist() == [[n, n] for n in range(10)]


@pytest.mark.parametrize(("objects", "side"), [(1, 30), (2, 4), (3, 30), (25, 10)])
def test_a_fixed_camera_makes_no_twins(objects, side):
    train = saved("a", one_camera(1, 30, objects, side))
    test = saved("b", one_camera(2, 10, objects, side))
    assert len(set(group_twins(train))) >= 29
    assert len(twins_between(train, test)) <= 1
    assert not ImageRecord().extended(train, []).trained_on(test).any()


def test_other_goods_at_the_same_place_on_a_belt_are_no_twins():
    pictures = [(photo(0), np.array([[90.0, 60, 150, 120]])) for _ in range(30)]
    for number, (image, _) in enumerate(pictures):
        image.paste(photo(number + 1).resize((60, 60)), (90, 60))
    assert len(set(group_twins(saved("a", pictures)))) == 30


def test_the_next_move_in_a_game_is_no_twin():
    rng, board = np.random.default_rng(0), photo(0)
    places = [(x, y, x + 24, y + 24) for x in range(0, 240, 30) for y in range(0, 180, 30)]
    order = rng.permutation(len(places))
    game = [staged(board, [places[n] for n in order[move : move + 12]]) for move in range(30)]
    assert len(set(group_twins(saved("a", game)))) == 30


def test_shapes_on_noise_are_no_twins(shapes):
    source = open_source(str(shapes))
    assert len(set(group_twins(source.load(source.used_splits[0])))) >= 38


def test_blank_pictures_are_twins_only_as_the_same_file():
    blanks = [(Image.new("L", (40, 30), grey), np.zeros((0, 4))) for grey in (0, 90, 200, 90)]
    assert same_partition(group_twins(saved("a", blanks)), [0, 1, 2, 1])


def test_images_that_were_not_decoded_are_no_twins():
    dataset = repeated(saved("a", photos(1)), 3)
    dataset.fingerprints[:] = np.zeros(1, dataset.fingerprints.dtype)
    assert len(set(group_twins(dataset))) == 3 and not len(twins_between(dataset, dataset))
    assert not ImageRecord().extended(dataset, []).trained_on(dataset).any()


def walk(seed, frames, step):
    boxes = np.array([[10, 60, 50, 100]]) + step * np.arange(frames)[:, None] * [1, 0, 1, 0]
    return [staged(photo(seed), [box]) for box in boxes]


def pan(seed, frames, step):
    wide, box = staged(photo(seed, (240 + frames * step, 180)), [[150, 60, 200, 110]])
    shifts = range(0, frames * step, step)
    return [(wide.crop((x, 0, x + 240, 180)), box - [x, 0, x, 0]) for x in shifts]


@pytest.mark.parametrize("film", [walk, pan])
def test_neighbouring_frames_share_a_group(film):
    clips = [frame for clip in range(5) for frame in film(clip, 6, 2 + 2 * clip)]
    assert same_partition(group_twins(saved("a", clips)), np.arange(30) // 6)


def test_a_set_that_is_one_video_is_cut_into_a_few_stretches():
    groups = group_twins(saved("a", walk(0, 60, 3)))
    assert 5 <= len(set(groups)) <= 10
    assert np.count_nonzero(np.diff(groups)) == len(set(groups)) - 1


def test_a_chain_is_cut_at_its_weakest_links_and_never_between_copies():
    pairs, lengths = np.c_[:29, 1:30], np.full(29, 0.1)
    lengths[[11, 19]], lengths[:11] = 0.5, 0
    groups = cut_chains(pairs, lengths, np.ones(30, int), longest=20, piece=10)
    assert np.flatnonzero(np.diff(groups)).tolist() == [11, 19]


def test_an_exporters_names_group_versions_but_cost_no_split_an_image():
    names = [f"{stem}_jpg.rf.{number:032x}" for number, stem in enumerate("aabc")]
    dataset = saved("a", photos(4), names=names)
    assert same_partition(group_twins(dataset), [0, 0, 1, 2])
    assert not len(twins_between(dataset.subset([0]), dataset.subset([1])))


def repeated(dataset, times):
    rows, objects = dataset.fingerprints.repeat(times), dataset.objects[:0]
    names = np.arange(len(rows)).astype(str)
    return replace(
        dataset, ids=names, paths=names, sizes=rows["size"], objects=objects, fingerprints=rows
    )


@pytest.mark.parametrize("same_file", [True, False])
def test_thousands_of_like_images_give_few_pairs_that_cover_them_all(same_file):
    first, second = (repeated(saved("a", photos(1)), 4000) for _ in range(2))
    if not same_file:
        first.fingerprints["digest"] = np.arange(1, 4001)
        second.fingerprints["digest"] = np.arange(4001, 8001)
    pairs = twins_between(first, second)
    assert len(set(pairs[:, 0])) == len(set(pairs[:, 1])) == 4000 and len(pairs) < 16 * 4000


def test_a_large_sets_groups_are_kept_until_a_box_changes(monkeypatch):
    dataset, searches, search = saved("a", photos(3)), [], twins._group
    monkeypatch.setattr(twins, "_WORTH_KEEPING", 0)
    monkeypatch.setattr(twins, "_group", lambda *given: searches.append(1) or search(*given))
    assert (group_twins(dataset) == group_twins(dataset)).all() and len(searches) == 1
    dataset.objects["box"][0] += 1
    assert len(set(group_twins(dataset))) == 3 and len(searches) == 2


def test_close_neighbours_are_found_in_a_large_base():
    rng = np.random.default_rng(0)
    base = rng.normal(0, 30, (8000, 32)).clip(-120, 120).astype(np.int8)
    queries = base + rng.integers(-3, 4, base.shape, np.int8)
    assert (nearest(queries, base, 2)[:, 0] == np.arange(8000)).mean() > 0.995


@pytest.mark.parametrize("kind", COPIES[:-1])
@pytest.mark.parametrize("fixed_camera", [False, True])
def test_a_record_knows_each_side_of_a_set_that_was_exported_again(kind, fixed_camera):
    pictures = one_camera(0, 24, side=16) if fixed_camera else photos(24)
    dataset, side = saved("a", pictures), np.arange(24) % 3
    record = ImageRecord().extended(dataset.where(side == 0), [dataset.where(side == 1)])
    again = saved("b", changed(pictures, kind), quality=70)
    assert (record.trained_on(dataset, near=False) == (side == 0)).all()
    assert not record.trained_on(again, near=False).any()
    assert (record.trained_on(again) == (side == 0)).all()
    assert (record.kept_out(again) == (side == 1)).all()


def test_a_copy_that_a_benchmark_keeps_out_stays_out():
    pictures = photos(3)
    train, test = saved("a", pictures), saved("b", changed(pictures[:1], "recoloured"))
    record = ImageRecord().extended(train, [test]).extended(train, [test])
    assert record.kept_out(test).all() and not record.trained_on(test).any()
    again = saved("c", changed(pictures[:1], "recoloured"), quality=89)
    assert not record.trained_on(again).any()


def test_later_training_on_an_image_or_its_copy_ends_its_being_kept_out():
    pictures = photos(4)
    dataset, copy = saved("a", pictures), saved("b", changed(pictures[2:3], "halved"))
    parent = ImageRecord(complete=False).extended(dataset.subset([0]), [dataset.subset([1, 2, 3])])
    child = parent.extended(dataset.subset([0, 1]), []).joined(ImageRecord().extended(copy, []))
    assert child.trained_on(dataset).tolist() == [True, True, True, False]
    assert child.kept_out(dataset).tolist() == [False, False, False, True]
    assert len(child.trained) == 3 * len(child.held_out) and not child.complete


def test_a_record_is_small_json_and_damage_to_it_is_named():
    record = ImageRecord().extended(saved("a", photos(10)), [])
    text = msgspec.json.encode(record)
    assert len(text) < 64 * 10 + 60 and msgspec.json.decode(text, type=ImageRecord) == record
    with pytest.raises(FrcnnError, match=r"record .* is damaged"):
        msgspec.json.decode(b'{"trained": "AAAA"}', type=ImageRecord)


def test_signatures_stay_as_model_files_hold_them():
    pixels = (np.arange(48 * 64 * 3).reshape(48, 64, 3) ** 2 // 40_000 % 256).astype(np.uint8)
    Image.fromarray(pixels).save("a.png")
    rows, _ = survey(["a.png"])
    objects, names = np.array([(0, 0, (4, 8, 30, 40), 0, 0, 0, 0)], OBJECT), np.array(["a.png"])
    dataset = Dataset(("Airplane",), names, names, rows["size"], objects, fingerprints=rows)
    released = [31, -77, 39, 5, -24, -11, 43, -12, 3, 49]
    assert signatures(dataset)[0, ::4].tolist() == pytest.approx(released, abs=1)


def test_importing_the_record_brings_no_image_code():
    script = "import sys, frcnn_cli.data.content.record; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"PIL", "scipy", "frcnn_cli.data.dataset"} & set(modules)
