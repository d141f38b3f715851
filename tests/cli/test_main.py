import re
from unittest import mock

import pytest
import typer

from frcnn_cli.cli.main import app


def commands(group, words=()):
    yield words
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*words, name))


@pytest.mark.parametrize("words", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_every_help_has_an_example_and_fits(frcnn, words, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = frcnn(*words, "--help").out
    assert " ".join(("Example: frcnn", *words)) in text
    assert max(map(len, text.splitlines())) <= 80 and not re.search("<(bool|str|int|float)", text)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("se", "selective-search"),
        ("detect --no-i", "--no-images"),
        ("detect --model v", "voc-compact"),
        ("detect --model runs/", ""),
        ("train --preset di", "distilled"),
        ("train --arch sp", "sppnet"),
        ("eval --dataset voc20", "voc2007 voc2012"),
        ("bench --engine o", "onnx openvino"),
    ],
)
def test_the_shell_completes(frcnn, monkeypatch, typed, offered):
    monkeypatch.setenv("_FRCNN_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"frcnn {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert frcnn().out.split() == offered.split()


@pytest.mark.parametrize(
    ("words", "job", "advice"),
    [
        ("detect a.jpg", "detect.detect", "programs, or try --device cpu."),
        ("train --dataset a", "train.train", "or try a smaller --batch"),
    ],
)
def test_lack_of_memory_names_only_the_command_s_own_options(frcnn, words, job, advice):
    error = RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    with mock.patch(f"frcnn_cli.workflows.{job}", side_effect=error):
        outcome = frcnn(*words.split())
    assert outcome.code == 1 and advice in outcome.err
