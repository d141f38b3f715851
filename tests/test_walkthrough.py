import re
import shlex
import shutil
from pathlib import Path

from tests.helpers import ROOT


def test_the_walk_through_runs_as_written(frcnn, shapes):
    page = (ROOT / "docs/walkthrough.md").read_text(encoding="utf-8")
    commands = re.findall(r"^frcnn (.*)$", page, re.MULTILINE)
    shutil.copytree(shapes, "labelled")
    shutil.copytree(shapes, "rest", ignore=shutil.ignore_patterns("*.xml"))
    assert len(commands) == 5
    for command in commands:
        outcome = frcnn(*shlex.split(command.replace("--minutes 5", "--epochs 3 --size 128")))
        assert outcome.code == 0, outcome.err
    for path in re.findall(r"`((?:runs/|detector\.)[^`]+)`", page):
        assert Path(path).exists(), path
    assert '"init": "voc-compact"' in Path("runs/train-1/config.json").read_text()
