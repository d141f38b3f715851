"""`--help` in two plain columns, which leave the words room at 80, and in sections."""

import re
from typing import Any

from typer.core import TyperCommand

from frcnn_cli.cli.options import EXPERIMENTS, HARDWARE

_WIDEST_NAME = 22
_TYPE = re.compile(r"<(?:list\[)?(.*?)(?: range)?\]?>")
_PLACEHOLDERS = {"int": "N", "float": "X", "str": "TEXT"}
_RANGE = re.compile(r"(?:; )?(?:[\d.e+-]+<=?)?x[<>]=?[\d.e+-]+")


def _argument_name(parameter: Any) -> str:
    return parameter.metavar or parameter.name.upper()


def _row(parameter: Any, names: str, text: str) -> tuple[str, str]:
    if parameter.param_type_name == "argument":
        return _argument_name(parameter), parameter.help or ""
    text = re.sub(r"\[default: \((.*)\)\]", r"[default: \1]", _RANGE.sub("", text))
    words, _, notes = text.removesuffix("  []").partition("  [")
    if kind := _TYPE.search(names):
        placeholder = kind[1] if "|" in kind[1] else _PLACEHOLDERS.get(kind[1], kind[1].upper())
        if len(placeholder) > _WIDEST_NAME:
            placeholder, words = "NAME", f"{words} One of {kind[1].replace('|', ', ')}."
        names = names.replace(kind[0], placeholder)
    return names, f"{words} [{notes}" if notes else words


class SectionedCommand(TyperCommand):
    """Options with no `rich_help_panel` come first, and the sections that few need, last."""

    def get_short_help_str(self, limit: int = 0) -> str:
        """The whole first paragraph, which the list of commands wraps and does not cut."""
        return " ".join((self.help or "").partition("\n\n")[0].split())

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return ["[OPTIONS]", *map(_argument_name, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                plain = "Arguments" if parameter.param_type_name == "argument" else "Options"
                title = getattr(parameter, "rich_help_panel", None) or plain
                sections.setdefault(title, []).append(_row(parameter, *record))
        for title in sorted(sections, key=_rarity):
            if sections[title]:
                with formatter.section(title):
                    formatter.write_dl(sections[title], col_max=_WIDEST_NAME)


def _rarity(title: str) -> int:
    return {HARDWARE: 1, EXPERIMENTS: 2}.get(title, 3 if "cannot tell" in title else 0)
