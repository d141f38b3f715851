"""The pieces of a self-contained page. Users' text stays text in each."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

from frcnn_cli.console import printable
from frcnn_cli.evaluation.out_folder import MARK

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; margin: 1.5em 2vw; color: #222; background: white;
  overflow-wrap: break-word }
p { margin: .3em 0 } h2 { margin-top: 1.4em; border-bottom: 1px solid #ddd }
img { max-width: 100%; display: block } figure { margin: 0 } figcaption { font-size: 14px }
section { display: flex; flex-wrap: wrap; gap: 1.5em; align-items: flex-start }
section > * { flex: 1 1 360px; min-width: 0 } section > img { max-width: min(100%, 700px) }
section > .table { flex: 0 1 auto } .table { overflow: auto; max-height: 90vh; max-width: 100% }
.gallery { display: grid; gap: 1em; margin: 1em 0; --least: 460px;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, var(--least)), 1fr)) }
.gallery img { width: 100%; aspect-ratio: 4 / 3; object-fit: contain; background: #eee }
.gallery.small { --least: 260px } .gallery.small img { aspect-ratio: 1 }
.key { display: inline-block; margin-right: 2em }
.key i { display: inline-block; width: 1.2em; height: .6em; margin-right: .5em; background: #444;
  outline: 2px solid #444 }
table { border-collapse: collapse; font-size: 15px } td, th { padding: .1em .5em; text-align: left }
th { position: sticky; top: 0; background: white; white-space: nowrap }
tr:nth-child(even) { background: #f4f4f4 }
"""


def text(value: object) -> str:
    return escape(printable(value))


def paragraph(value: object) -> str:
    return f"<p>{text(value)}</p>"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(f"<td>{text(cell)}</td>" for cell in row) for row in rows]
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{line}</tr>" for line in (head, *lines))
    return f'<div class="table"><table>{body}</table></div>'


def image(content: bytes, kind: str, description: str) -> str:
    data = base64.b64encode(content).decode()
    return f'<img alt="{text(description)}" src="data:image/{kind};base64,{data}">'


def picture(jpeg: bytes, caption: str) -> str:
    return (
        f"<figure>{image(jpeg, 'jpeg', caption)}<figcaption>{text(caption)}</figcaption></figure>"
    )


def gallery(pictures: Iterable[str], small: bool = False) -> str:
    return f'<div class="gallery{" small" * small}">{"".join(pictures)}</div>'


def key(entries: Iterable[tuple[str, tuple[int, int, int], bool]]) -> str:
    """Each entry is a meaning, a colour, and whether its line is dashed."""
    return "".join(
        f'<span class="key"><i style="border: 3px {"dashed" if dashed else "solid"} rgb{colour}">'
        f"</i>{text(meaning)}</span>"
        for meaning, colour, dashed in entries
    )


def heading(title: str) -> str:
    return f"<h2>{text(title)}</h2>"


def section(title: str, *parts: str) -> str:
    return f"{heading(title)}<section>{''.join(parts)}</section>"


def page(title: str, *parts: str) -> bytes:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta name="generator" content="{MARK}">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>{''.join(parts)}</html>"
    ).encode()
