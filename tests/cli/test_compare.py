import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from frcnn_cli.data.content.record import ImageRecord
from frcnn_cli.data.sources import open_source
from frcnn_cli.models.io.info import Tiling
from frcnn_cli.models.io.model_file import load_any, save_model
from frcnn_cli.models.io.zoo import locate
from frcnn_cli.workflows.evaluate import evaluate


@pytest.fixture
def variant(trained, shapes):
    """Saves the trained weights under another record: of other classes, or other images."""
    model, info = load_any(locate(trained))
    images = open_source(str(shapes)).load("all")

    def save(name, saw=(), **changes):
        training = replace(info.training, seen=ImageRecord().extended(images.subset(saw), []))
        save_model(model, replace(info, training=training, **changes), Path(f"{name}.safetensors"))
        return f"{name}.safetensors"

    return save


def test_only_images_that_no_model_trained_on_count_whatever_their_names(frcnn, variant, shapes):
    first, second = variant("first", range(20)), variant("second", range(10, 30))
    Path("renamed").mkdir()
    for file in shapes.iterdir():
        shutil.copy(file, f"renamed/new-{file.name}")
    words = ("eval", "--model", first, "--model", second, "--dataset", "renamed", "--json")
    (record,) = frcnn(*words).records
    assert 8 <= (unseen := record["images"]) <= 10  # Two squares may pass for near-copies.
    assert record["seen_in_training"] == 0
    assert record["models"][first] == record["models"][second]
    assert [(gap["gap"], gap["larger_than_noise"]) for gap in record["gaps"]] == [(0, False)]
    assert evaluate([first, Path(second)], dataset="renamed").to_dict() == record
    (record,) = frcnn(*words, "--split", "all").records
    assert record["seen_in_training"] == 40 - unseen
    assert 20 <= record["models"][first]["seen_in_training"] < 30


def test_a_class_that_one_model_lacks_is_kept_apart(frcnn, variant, trained, shapes):
    classes = tuple(
        name.replace("red", "pink").upper() for name in load_any(locate(trained))[1].classes
    )
    old, new = variant("old", classes=classes), variant("new")
    result = evaluate([old, new], dataset=shapes, report=True, save_results=True, out="out")
    everything, shared = result.gaps
    assert result.shared_classes == ["blue"] and result.models[old].per_class["red"] == 0
    assert everything["gap"] > 0.25 and everything["larger_than_noise"]
    assert (shared["classes"], shared["gap"], shared["larger_than_noise"]) == ("shared", 0, False)
    assert result.models[new].report_path == Path("out/2-new/report.html")
    again = evaluate(detections="out/1-old/results.json", dataset=shapes)
    assert again.map == everything["first_map"]
    words = ("eval", "--model", old, "--model", new, "--dataset", shapes)
    shown = frcnn(*words).out
    assert f"{new} leads {old} by {everything['gap']:.3f}" in shown
    assert "larger than the noise" in shown and "On the 1 class that every model has" in shown
    assert "too few images" in frcnn(*words, "--limit", 4).out


def test_runs_bring_their_dataset_and_may_be_given_twice(trained):
    result = evaluate([trained, trained])
    assert [each.map for each in result.models.values()] == [evaluate(trained).map] * 2


def test_a_model_that_learnt_from_tiles_is_scored_on_tiles(frcnn, variant, shapes):
    plain, tiled = variant("plain"), variant("tiled", tile=Tiling((64, 48)))

    def saved(model, *words):
        options = ("--dataset", shapes, "--limit", 2, "--save-results", "--out", "out")
        assert frcnn("eval", "--model", model, *options, *words).code == 0
        return Path("out/results.json").read_text()

    assert saved(tiled) == saved(tiled, "--tile") != saved(tiled, "--no-tile") == saved(plain)
    assert saved(plain, "--size", 64) != saved(plain)
