"""No image that is scored was trained on, however the set is moved, renamed, copied or grown."""

import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from frcnn_cli import FrcnnError, check_dataset, evaluate, train
from frcnn_cli.data.content.digest import content_digest
from frcnn_cli.training import batches
from frcnn_cli.training.run_folder import RunFolder
from frcnn_cli.workflows import train as workflow
from tests.data.writers import coco_file, photo, voc_file, write, yolo_file
from tests.helpers import CAT, SHARED, TINY_BACKBONE, needs_shared

TINY = {"backbone": TINY_BACKBONE, "pretrained": False, "size": 64, "device": "cpu", "epochs": 1}


def objects_of(seed):
    return [(("cat", "dog")[seed % 2], (5 + seed % 30, 5 + seed % 17, 60 + seed % 23, 70))]


def add_photos(folder, seeds):
    for seed in seeds:
        voc_file(photo(f"{folder}/{seed}.jpg", seed=seed).with_suffix(".xml"), objects_of(seed))


def digests(paths):
    return set(map(content_digest, paths))


def scored_images(**options):
    """What `eval` scored, by the paths that it gave the model."""
    from frcnn_cli.inference.backends.base import Backend

    paths, detect = [], Backend.detect
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Backend, "detect", lambda it, path, **k: paths.append(path) or detect(it, path, **k)
        )
        result = evaluate(device="cpu", **options)
    assert result.images == len(paths)
    return result, digests(paths)


@pytest.fixture
def shown(monkeypatch):
    """The content of every image that a training batch has shown."""
    found, view = set(), batches.random_view
    monkeypatch.setattr(
        batches,
        "random_view",
        lambda path, *rest, **k: found.add(content_digest(path)) or view(path, *rest, **k),
    )
    return found


@pytest.fixture
def plan(monkeypatch):
    """Runs `train` up to its first step, and gives the configuration and the data."""

    def stop(run, config, data, *_):
        raise StopIteration(config, data)

    def planned(*datasets, **options):
        with monkeypatch.context() as patch, pytest.raises(StopIteration) as stopped:
            patch.setattr(workflow, "_train", stop)
            train(datasets, **options)
        return stopped.value.args

    return planned


def test_train_grow_train_again_rename_and_evaluate(shown):
    add_photos("set", range(30))
    first = train("set", **TINY)
    held_out = digests(check_dataset("set").held_out)
    assert scored_images()[1] == held_out and len(shown) == 30 - len(held_out)

    add_photos("set", range(30, 60))
    second = train("set", init=first, epochs=1, device="cpu")
    # Another folder, names, format and ids; and the weights alone, far from their run.
    stated = {f"IMG_{99 - seed}.jpg": objects_of(seed) for seed in range(60)}
    labels = coco_file("moved/labels.json", stated, first_id=1)
    for seed, name in enumerate(stated):
        Path(f"set/{seed}.jpg").rename(f"moved/{name}")
    weights = shutil.copy(second.path / "best.safetensors", "mine.safetensors")
    for dataset in ("moved", labels):
        result, scored = scored_images(model=weights, dataset=dataset, metric="voc07")
        assert not scored & shown and len(scored | shown) == 60 and held_out <= scored
        assert result.seen_in_training == 0 and result.map == pytest.approx(second.validation_map)
    everything = evaluate(weights, dataset="moved", split="all")
    assert (everything.images, everything.seen_in_training) == (60, len(shown))

    saved = evaluate(weights, dataset="moved", save_results=True)
    again = evaluate(detections=saved.results_path, dataset="moved")
    assert again.images == saved.images and again.map == pytest.approx(saved.map, abs=1e-6)

    for path in Path("moved").glob("*.jpg"):
        Image.open(path).save(path, quality=60)
    assert evaluate(weights, dataset="moved").images == len(scored)


def test_copies_stay_on_one_side_and_every_class_is_on_both(plan):
    for seed in range(8):
        image = Image.open(photo(f"set/{seed}-a.png", seed=seed))
        image.save(f"set/{seed}-b.jpg", quality=70)
        ImageOps.mirror(image).save(f"set/{seed}-c.png")
        for copy in "abc":
            voc_file(f"set/{seed}-{copy}.xml", [(("cat", "dog")[seed % 2], (20, 10, 80, 70))])
    _, data = plan("set", **TINY)
    sides = [{name[0] for name in side.ids.tolist()} for side in (data.train, data.validation)]
    assert not sides[0] & sides[1] and len(data.train) + len(data.validation) == 24
    assert data.train.box_counts().all() and data.validation.box_counts().all()
    assert sorted(check_dataset("set").held_out) == sorted(data.validation.paths.tolist())


def yolo_photos(folder, seeds):
    for seed in seeds:
        photo(f"set/images/{folder}/{seed}.jpg", seed=seed)
        yolo_file(f"set/labels/{folder}/{seed}.txt", objects_of(seed))


def test_the_scored_side_wins_where_splits_overlap(plan):
    yolo_photos("", range(10)), yolo_photos("val", range(10, 14))
    shutil.copy("set/images/val/10.jpg", "set/images/9.jpg")
    write("set/data.yaml", "train: images\nval: images/val\nnames: [cat, dog]")
    _, data = plan("set", **TINY)
    assert sorted(data.train.ids.tolist()) == list("012345678") and len(data.validation) == 4
    report = check_dataset("set")
    assert report.images == {"train": 9, "val": 4}
    assert [Path(path).name for paths in report.unused.values() for path in paths] == [
        "9.jpg",
        "9.txt",
    ]


def test_trainval_loses_the_images_of_val(plan):
    add_photos("set/data", range(10))
    write("set/ImageSets/Main/trainval.txt", "\n".join(map(str, range(10))))
    write("set/ImageSets/Main/val.txt", "7\n8\n9")
    _, data = plan("set", **TINY)
    assert (len(data.train), sorted(data.validation.ids.tolist())) == (7, ["7", "8", "9"])


@pytest.mark.parametrize(
    "places", ["train: ../train/images\nval: ../valid/images", "train: images\nval: images"]
)
def test_splits_that_are_the_same_are_no_split(places, shown):
    yolo_photos("", range(20))
    write("set/data.yaml", f"{places}\nnames: [cat, dog]")
    train("set", **TINY)
    _, scored = scored_images()
    assert scored and not scored & shown and len(scored | shown) == 20


def test_the_set_s_own_classes_and_numbers_reach_the_pre_labels(frcnn, plan, capsys):
    for seed in range(8):
        photo(f"set/{seed}.jpg"), write(f"set/{seed}.txt", f"{2 * (seed % 2)} .5 .5 .5 .5")
    write("set/classes.txt", "car\ntruck\nbus")
    run = train("set", **TINY)
    assert "no box anywhere, so never found: truck" in capsys.readouterr().err
    (record,) = frcnn(
        "detect",
        "set/0.jpg",
        "--model",
        run.path,
        "--score",
        0,
        "--format",
        "yolo",
        "--out",
        "o",
        "--json",
    ).records
    assert Path("o/model-labelled-1/labels/classes.txt").read_text().split() == [
        "car",
        "truck",
        "bus",
    ]
    numbers = [row[0] for row in Path("o/model-labelled-1/labels/0.txt").read_text().splitlines()]
    assert numbers == [
        {"car": "0", "truck": "1", "bus": "2"}[each["label"]] for each in record["detections"]
    ]

    for seed in range(4):
        voc_file(
            photo(f"other/{seed}.jpg").with_suffix(".xml"),
            [("Bus", (1, 1, 50, 50)), ("emu", (9, 9, 70, 70))],
        )
    plan("other", init=run)
    assert "keeps Bus; adds emu; drops car, truck" in capsys.readouterr().err
    photo("coco/a.jpg"), coco_file("coco/a.json", {"a.jpg": objects_of(1)})
    assert plan("coco", **TINY)[0].label_ids == {"coco": (1, 2)}


def test_a_run_resumes_on_its_moved_dataset_if_the_content_is_the_same(plan, frcnn):
    add_photos("set", range(12))
    _, data = plan("set", out="run", **TINY)
    wanted = [digests(side.paths) for side in (data.train, data.validation)]
    Path("set").rename("moved")
    for suffix in ("jpg", "xml"):
        Path(f"moved/0.{suffix}").rename(f"moved/z.{suffix}")
    assert "--resume run --dataset NEW" in frcnn("train", "--resume", "run").err
    voc_file("moved/1.xml", objects_of(2))
    with pytest.raises(FrcnnError, match=r"labels of 1 image differ.*1\.jpg"):
        train("moved", resume="run")
    photo("moved/1.jpg", seed=100)
    with pytest.raises(FrcnnError, match="lacks 1 of the 12 images"):
        train("moved", resume="run")
    add_photos("moved", [1, 50])
    _, data = plan("moved", resume="run")
    assert [digests(side.paths) for side in (data.train, data.validation)] == wanted
    assert frcnn("train", "--resume", "run", "--device", "cpu").code == 0


@pytest.mark.parametrize("stores_its_time", [True, False])
def test_the_newest_run_is_the_one_that_finished_last(trained, stores_its_time):
    for name, finished in (("train-9", 1_700_000_000), ("train-10", 1_700_009_000)):
        run = shutil.copytree(trained, Path("runs", name), ignore=shutil.ignore_patterns("events*"))
        result = json.loads((run / "result.json").read_text()) | {"finished_at": finished}
        if not stores_its_time:
            del result["finished_at"]
            result["format_version"] = 3
            write(run / f"tensorboard/events.out.tfevents.{finished}.host", "")
        (run / "result.json").write_text(json.dumps(result))
    for name in ("train-9", "train-10"):
        copy = shutil.copytree(f"runs/{name}", f"runs/z-{name}", copy_function=shutil.copy)
        os.utime(Path(copy, "result.json"))
    assert RunFolder.newest_finished().path == Path("runs/train-10")


def test_an_unreadable_image_stops_training_before_its_first_step(frcnn):
    add_photos("set", range(4))
    Path("set/0.jpg").write_bytes(CAT.read_bytes()[:-20])
    assert not check_dataset("set").unreadable
    Path("set/0.jpg").write_bytes(CAT.read_bytes()[:3000])
    outcome = frcnn("train", "--dataset", "set", "--out", "run")
    assert outcome.code == 1 and "0.jpg" in outcome.err and not Path("run").exists()


def test_flips_stop_where_classes_mirror_each_other(plan, monkeypatch):
    add_photos("set", range(6))

    def flips(**options):
        augmentation = plan("set", **TINY, **options)[0].recipe.augmentation
        return augmentation.flip, augmentation.vertical_flip

    assert (flips(), flips(flip="both"), flips(flip="none")) == ((0.5, 0), (0.5, 0.5), (0, 0))
    monkeypatch.setattr(
        "frcnn_cli.training.setup.plan.mirrored_classes", lambda _: [("cat", "dog")]
    )
    assert (flips(), flips(flip="horizontal")) == ((0, 0), (0.5, 0))


def test_a_paper_s_preset_keeps_its_settings_on_a_crowded_set(plan):
    from frcnn_cli.models.config.preset_names import PAPER_PRESETS

    for seed in range(4):
        voc_file(
            photo(f"set/{seed}.jpg").with_suffix(".xml"),
            [("cell", (x, 1, x + 4, 40)) for x in range(1, 90, 3)],
        )
    assert plan("set", preset="faster-rcnn-vgg16")[0].model == PAPER_PRESETS["faster-rcnn-vgg16"]


def test_advice_names_rare_missing_and_tiny_classes():
    add_photos("set/train", range(0, 50, 2)), add_photos("set/test", [100, 101])
    voc_file(
        photo("set/train/far.jpg", (3000, 2000)).with_suffix(".xml"),
        [("ant", (x, 9, x + 5, 14)) for x in range(9, 99, 9)],
    )
    advice = "\n".join(check_dataset("set").advice)
    assert "Too few boxes to learn well: ant (10)" in advice
    assert "Missing from the training images, so never found: dog" in advice
    assert "Missing from the `test` images, so not scored there: ant" in advice
    assert "for a steady score: cat (1), dog (1)" in advice and "too small" in advice


@needs_shared
def test_the_bundled_model_knows_voc_trainval(plan, capsys):
    kit = SHARED / "voc2007-sample"
    assert len(plan(kit)[1].validation) == 0
    assert "Nothing is left to validate on: the starting model" in capsys.readouterr().err
    assert evaluate(dataset=kit, split="trainval", limit=2).seen_in_training == 2
    assert evaluate(dataset=kit, limit=2).seen_in_training == 0
