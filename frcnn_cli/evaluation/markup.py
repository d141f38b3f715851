"""The pieces of a self-contained page. Users' text stays text in each."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

from frcnn_cli.console import printable
from frcnn_cli.evaluation.out_folder import MARK

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em;
  color: #222; background: white; overflow-wrap: anywhere }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ddd }
img { max-width: 100% } figure { margin: 1em 0 }
section { display: flex; flex-wrap: wrap; gap: 2em; align-items: flex-start }
table { border-collapse: collapse } td, th { padding: .1em .8em; text-align: left }
tr:nth-child(even) { background: #f4f4f4 }
"""


def text(value: object) -> str:
    return escape(printable(value))


def paragraph(value: object) -> str:
    return f"<p>{text(value)}</p>"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(f"<td>{text(cell)}</td>" for cell in row) for row in rows]
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in (head, *lines))}</table>"


def image(content: bytes, kind: str, description: str) -> str:
    data = base64.b64encode(content).decode()
    return f'<img alt="{text(description)}" src="data:image/{kind};base64,{data}">'


def section(title: str, *parts: str) -> str:
    return f"<h2>{title}</h2><section>{''.join(parts)}</section>"


def page(title: str, *parts: str) -> bytes:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta name="generator" content="{MARK}">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>{''.join(parts)}</html>"
    ).encode()
