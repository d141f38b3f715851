"""`train --config`: options from a YAML file, and the file that repeats a run."""

import difflib
import functools
import inspect
import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, get_args

import yaml

from frcnn_cli.arguments import SELECTIVE_SEARCH
from frcnn_cli.data.named import NAMED_SETS
from frcnn_cli.data.sources import format_and_path, locator_of
from frcnn_cli.errors import UsageError
from frcnn_cli.models.io.checkpoint_options import CHECKPOINT_SUFFIXES, CheckpointOptions
from frcnn_cli.models.io.zoo import BUNDLED, PUBLISHED
from frcnn_cli.workflows.keywords import as_list, as_typed, existing_path

P = ParamSpec("P")
R = TypeVar("R")
Options = dict[str, Any]

MOST_BYTES = 1 << 20
_NAMES: dict[str, Iterable[str]] = {
    "dataset": NAMED_SETS, "init": (BUNDLED, *PUBLISHED), "proposals": (SELECTIVE_SEARCH,),
    "images": (), "out": (), "resume": (), "class_names": (), "cfg": (),
}  # fmt: skip
"""The options that take paths, each with the names that are none."""
_LAYERS = {"backbone", "pretrained", "anchor_sizes", "anchor_ratios"}
_OF_CHECKPOINT = CheckpointOptions.__annotations__.keys() - {"size"}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WANTED = {bool: "true or false", int: "a whole number", float: "a number"}


def with_config_file(train: Callable[P, R]) -> Callable[P, R]:
    """Fill in the keywords that a call leaves out from the file that its `config` names."""
    kinds = CheckpointOptions.__annotations__ | {
        name: each.annotation
        for name, each in inspect.signature(train).parameters.items()
        if each.kind != each.VAR_KEYWORD and name != "config"
    }

    @functools.wraps(train)
    def run(*arguments: P.args, **typed: P.kwargs) -> R:
        given: Options = dict(typed)
        if path := existing_path("--config", given.get("config")):
            winning = given | ({"dataset": arguments[0]} if arguments else {})
            given = _yielding_to(winning, _read(path, kinds)) | given
        return train(*arguments, **given)  # type: ignore[call-arg]

    return run


def _yielding_to(typed: Options, options: Options) -> Options:
    """A typed option also displaces those of the file that could not stand beside it."""
    lost = set(typed)
    if typed.get("epochs") or typed.get("minutes"):
        lost |= {"epochs", "minutes"}
    if init := typed.get("init"):
        if not os.fspath(init).lower().endswith(CHECKPOINT_SUFFIXES):
            lost |= _LAYERS | _OF_CHECKPOINT
            lost |= {"preset"} if options.keys() & _LAYERS and "init" not in options else set()
    elif typed.get("backbone") or typed.get("pretrained") is False:
        lost |= {"init", *_OF_CHECKPOINT} if "init" in options else set()
    return {name: value for name, value in options.items() if name not in lost}


def _read(path: Path, kinds: Mapping[str, Any]) -> Options:
    options: Options = {}
    for key, node in _entries(path):
        place, word = f"{path}, line {key.start_mark.line + 1}", str(key.value)
        name = word.lower().lstrip("-").replace("-", "_")
        name = "lambda_" if name == "lambda" else name
        if name not in kinds:
            close = difflib.get_close_matches(name, kinds, 1)
            hint = (
                f"Did you mean '{_key(close[0])}'?" if close else "frcnn train --help lists them."
            )
            raise UsageError(f"{place}: there is no option '{word}'. {hint}")
        if name in options:
            raise UsageError(f"{place}: '{word}' is given twice.")
        options[name] = _value(node, name, kinds[name], path.parent, f"{place}: '{word}'")
    return {name: value for name, value in options.items() if value is not None}


def _entries(path: Path) -> list[tuple[yaml.Node, yaml.Node]]:
    """Every value stays text until its option's type is known: YAML reads `1e-3` as no number."""
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise UsageError(f"--config takes a YAML file of options, and {path} is none.")
    try:
        root = yaml.compose(path.read_bytes(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path}: broken YAML: {' '.join(str(error).split())}") from None
    entries = root.value if root else []
    if root and not (
        isinstance(root, yaml.MappingNode) and all(isinstance(k.value, str) for k, _ in entries)
    ):
        raise UsageError(f"{path} must hold lines such as 'epochs: 20'.")
    if any(key.value == "names" for key, _ in entries):
        raise UsageError(f"{path} describes a dataset. Give it as --dataset.")
    return entries


def _value(node: yaml.Node, name: str, kind: Any, folder: Path, place: str) -> Any:
    is_list, members = isinstance(node, yaml.SequenceNode), get_args(kind) or (kind,)
    texts = [each.value for each in (node.value if is_list else [node])]
    takes_list = any(getattr(each, "__origin__", None) is Iterable for each in members)
    if not all(isinstance(text, str) for text in texts) or (is_list and not takes_list):
        raise UsageError(
            f"{place} takes {'a value or a plain list' if takes_list else 'one value'}."
        )
    if not is_list and texts[0] in ("", "~", "null"):
        return None
    if name in _NAMES and not (is_list and name == "class_names"):
        texts = [_located(name, text, folder) for text in texts]
    if is_list or str in members or not (plain := [each for each in members if each in _WANTED]):
        return texts if is_list else texts[0]
    try:
        return _TRUTH[texts[0].lower()] if plain[0] is bool else plain[0](texts[0])
    except (KeyError, ValueError):
        raise UsageError(f"{place} takes {_WANTED[plain[0]]}, not '{texts[0]}'.") from None


def _located(name: str, text: str, folder: Path) -> str:
    """A relative path starts at the file's folder; an input that is not there, at the current."""
    if text in _NAMES[name]:
        return text
    only = format_and_path(text)[0] if name == "dataset" else None
    prefix = f"{only}:" if only else ""
    path = os.path.expanduser(text.removeprefix(prefix).replace("\\", "/"))
    if name == "out" or os.path.exists(folder / path):
        return prefix + as_typed(folder / path)
    return prefix + path if os.path.exists(path) else text


def _key(name: str) -> str:
    return name.strip("_").replace("_", "-")


def repeating(train: Callable[..., object], keywords: Options) -> bytes:
    """The file that gives `train` these keywords from any folder, less its defaults and `out`."""
    parameters = inspect.signature(train).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.kind != each.VAR_KEYWORD}
    settings = {
        _key(name): _plain(name, keywords[name])
        for name, default in (defaults | dict.fromkeys(CheckpointOptions.__annotations__)).items()
        if name not in ("config", "out")
        and keywords.get(name) is not None
        and (default is None or keywords[name] != default)
    }
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, default_flow_style=False)
    return f"# Repeat this run with: frcnn train --config THIS_FILE\n{text}".encode()


def _plain(name: str, value: Any) -> Any:
    if name == "dataset":
        locators = [locator_of(each) for each in as_list("--dataset", value)]
        return locators if locators[1:] else locators[0]
    if isinstance(value, str | os.PathLike):
        text = os.path.expanduser(as_typed(value))
        is_path = name in _NAMES and text not in _NAMES[name] and os.path.exists(text)
        return str(Path(text).resolve()) if is_path else text
    if isinstance(value, Iterable):
        return [_plain("", each) for each in value]
    if isinstance(value, Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, Integral) else float(value)
    return bool(value)


def command(*words: object) -> str:
    return shlex.join(["frcnn", "train", *map(str, words)])
