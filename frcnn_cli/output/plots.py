"""Charts as PNG bytes, with no window and no global state."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from frcnn_cli.console import printable
from frcnn_cli.data.media.marks import MARK
from frcnn_cli.output.fonts import for_default_font

MOST_LEGEND_ROWS = 25
MOST_CELLS_NUMBERED = 25


def _label(text: str) -> str:
    """A dollar sign would start mathematics."""
    return for_default_font(printable(text)[:30]).replace("$", r"\$")


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        figure.savefig(buffer, format="png", dpi=100, metadata={"Comment": MARK})
    return buffer.getvalue()


def _axes(title: str, size: tuple[float, float] = (7, 4.5)) -> tuple[Figure, Any]:
    figure = Figure(size, layout="constrained")
    axes = figure.subplots()
    axes.set_title(title)
    return figure, axes


def _line_style(number: int) -> dict[str, str]:
    """Ten colours that show on white, and then the same with other dashes."""
    return {"color": f"C{number % 10}", "linestyle": ("-", "--", ":")[number // 10 % 3]}


def line_chart(
    title: str, x_name: str, lines: Mapping[str, tuple[Any, Any]], **limits: Any
) -> bytes:
    figure, axes = _axes(title)
    drawn = [
        axes.plot(x, y, **_line_style(number), marker="." * (len(x) < 30))[0]
        for number, (x, y) in enumerate(lines.values())
    ]
    axes.set(xlabel=x_name, **limits)
    axes.grid(alpha=0.3)
    if 0 < len(lines) <= MOST_LEGEND_ROWS:
        figure.legend(drawn, list(map(_label, lines)), loc="outside right center", fontsize=8)
    return _png(figure)


def bar_chart(title: str, bars: Mapping[str, float], number_format: str = "%g") -> bytes:
    figure, axes = _axes(title)
    axes.bar_label(axes.bar(list(bars), list(bars.values())), fmt=number_format)
    return _png(figure)


def matrix_chart(title: str, names: Sequence[str], counts: Any) -> bytes:
    """Rows are the truth and columns the prediction. Shades are shares of a row."""
    side = min(14, max(4.5, 2.5 + 0.28 * len(names)))
    figure, axes = _axes(title, (max(7, side), side))
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    labels = list(map(_label, names))
    axes.set_xticks(range(len(names)), labels, rotation=60, ha="right", fontsize=8)
    axes.set_yticks(range(len(names)), labels, fontsize=8)
    axes.set(xlabel="predicted", ylabel="true")
    for row, column in np.argwhere(counts) if len(names) <= MOST_CELLS_NUMBERED else ():
        ink = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=7)
    return _png(figure)
