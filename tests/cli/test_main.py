import pytest
import typer

from frcnn_cli.cli.main import app


def commands(group, words=()):
    yield words
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*words, name))


@pytest.mark.parametrize("words", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_every_help_has_an_example(frcnn, words):
    assert " ".join(("Example: frcnn", *words)) in frcnn(*words, "--help").out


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
        ("bench --engine o", "onnx"),
    ],
)
def test_the_shell_completes(frcnn, monkeypatch, typed, offered):
    monkeypatch.setenv("_FRCNN_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"frcnn {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert frcnn().out.split() == offered.split()
