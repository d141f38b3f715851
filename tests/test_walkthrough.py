import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.helpers import ROOT

PAGE = (ROOT / "docs/walkthrough.md").read_text(encoding="utf-8")
_, FIRST, SECOND = re.split("^## ", PAGE, flags=re.MULTILINE)
COLOURS = ("red", "blue", "lime")


def commands_of(text, length):
    lines = re.findall(r"^frcnn (.*)$", text, re.MULTILINE)
    return [shlex.split(line.replace("--minutes 5", length)) for line in lines]


def require_paths(text):
    for path in re.findall(r"`((?:runs/|round-2/|comparison/|detector\.)[^`]+)`", text):
        assert Path(path).exists(), path


def test_the_walk_through_runs_as_written(frcnn, shapes):
    commands = commands_of(FIRST, "--epochs 3 --size 128")
    shutil.copytree(shapes, "labelled")
    shutil.copytree(shapes, "rest", ignore=shutil.ignore_patterns("*.xml"))
    assert len(commands) == 5
    for command in commands:
        outcome = frcnn(*command)
        assert outcome.code == 0, outcome.err
    require_paths(FIRST)
    assert '"init": "voc-compact"' in Path("runs/train-1/config.json").read_text()


@pytest.fixture
def correct(trained, shapes):
    """Sets the scene of the second round, and gives what a person would do in LabelMe."""
    shutil.copytree(shapes, "labelled")
    shutil.copytree(trained, "runs/train-1")
    Path("rest").mkdir()
    rng, truth = np.random.default_rng(1), {}
    for number in range(30):
        image, boxes = Image.fromarray(rng.integers(100, 156, (96, 128, 3), dtype=np.uint8)), []
        for colour, left in (COLOURS[number % 2], 0), (COLOURS[2], 64):
            (x, y), side = (
                rng.integers((left, 0), (left + 18, 46)).tolist(),
                int(rng.integers(28, 46)),
            )
            ImageDraw.Draw(image).rectangle((x, y, x + side - 1, y + side - 1), fill=colour)
            boxes.append({"label": colour, "points": [[x, y], [x + side, y + side]]})
        image.save(f"rest/new-{number}.png")
        truth[f"new-{number}"] = [each | {"shape_type": "rectangle"} for each in boxes]

    def redraw():
        files, offered = list(Path("round-2/model-labelled-1/images").glob("*.json")), set()
        for file in files:
            record = json.loads(file.read_text())
            offered |= {each["label"] for each in record["shapes"]}
            file.write_text(json.dumps(record | {"shapes": truth[file.stem]}))
        assert len(files) == len(truth) and offered == {"red", "blue"}

    return redraw


def test_the_next_round_as_commands(frcnn, correct):
    pre_label, *others = commands_of(SECOND, "--epochs 2")
    assert frcnn(*pre_label).code == 0
    correct()
    outcomes = [frcnn(*command) for command in others]
    assert [each.code for each in outcomes] == [0, 0, 0], [each.err for each in outcomes]
    check, _, comparison = (each.out for each in outcomes)
    assert "lime" in check and ", 0 of them seen in training" in comparison
    assert "runs/train-1 lacks 1 class, scored 0: lime" in outcomes[-1].err
    assert "On the 2 classes that every model has" in comparison
    require_paths(SECOND)


def test_the_next_round_in_python(correct):
    before, after = re.findall(r"```python\n(.*?)```", SECOND, re.DOTALL)
    exec(before, names := {})
    correct()
    exec(after.replace("minutes=5", "epochs=1"), names)
    comparison = names["comparison"]
    first, second = comparison.models.values()
    assert first.per_class["lime"] == 0 and set(second.per_class) == set(COLOURS)
    assert [gap["classes"] for gap in comparison.gaps] == ["all", "shared"]
    assert comparison.seen_in_training == 0
