"""One self-contained HTML page that explains a score."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted, printable
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.detections import Detections
from frcnn_cli.evaluation.analysis import CAUSES, find_errors, trace_curves
from frcnn_cli.evaluation.coco_ap import coco_score
from frcnn_cli.evaluation.results import Score
from frcnn_cli.files import write_file
from frcnn_cli.output.drawing import contact_sheet, thumbnail
from frcnn_cli.output.plots import bar_chart, line_chart, matrix_chart

WORST_IMAGES = 10
MOST_CONFUSED_CLASSES = 60
_FRACTION = (0, 1.02)
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em;
  color: #222; background: white; overflow-wrap: anywhere }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ddd }
img { max-width: 100% } figure { margin: 1em 0 }
section { display: flex; flex-wrap: wrap; gap: 2em; align-items: flex-start }
table { border-collapse: collapse } td, th { padding: .1em .8em; text-align: left }
tr:nth-child(even) { background: #f4f4f4 }
"""


def _text(value: object) -> str:
    return escape(printable(value))


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(f"<td>{_text(cell)}</td>" for cell in row) for row in rows]
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in (head, *lines))}</table>"


def _image(content: bytes, kind: str, description: str) -> str:
    data = base64.b64encode(content).decode()
    return f'<img alt="{_text(description)}" src="data:image/{kind};base64,{data}">'


def _section(title: str, *parts: str) -> str:
    return f"<h2>{title}</h2><section>{''.join(parts)}</section>"


class Report:
    def __init__(
        self, folder: Path, dataset: Dataset, results: NDArray[np.void], score: Score
    ) -> None:
        self.folder, self.dataset, self.results, self.score = folder, dataset, results, score

    def write(self, subject: str) -> Path:
        score = self.score
        headline = f"{score.title}: {score.required_map:.3f}"
        body = self._recall() if score.metric == "recall" else self._precision()
        page = (
            '<!doctype html><html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width">'
            f"<title>{headline}</title><style>{_STYLE}</style><h1>{headline}</h1>"
            f"<p>{_text(subject)}, on {counted(len(self.dataset), 'image')}.</p>{body}</html>"
        )
        write_file(path := self.folder / "report.html", page.encode())
        return path

    def _chart(self, name: str, png: bytes) -> str:
        write_file(self.folder / f"{name}.png", png)
        return _image(png, "png", name)

    def _per_class(self, heading: str) -> str:
        rows = sorted(self.score.per_class.items(), key=lambda row: row[1])
        return _table(("class, worst first", heading), ((n, f"{value:.3f}") for n, value in rows))

    def _recall(self) -> str:
        def chart(prefix: str, axis: str, scale: str) -> str:
            points = {
                float(k.split()[1]): v for k, v in self.score.stats.items() if k.startswith(prefix)
            }
            line = {"recall": (list(points), list(points.values()))}
            png = line_chart(f"Recall against {axis}", axis, line, ylim=_FRACTION, xscale=scale)
            return self._chart(f"recall-{axis.lower()}", png)

        charts = chart("IoU", "IoU", "linear"), chart("top", "proposals", "log")
        return _section("Recall", *charts, self._per_class("recall"))

    def _precision(self) -> str:
        dataset = self.dataset
        curves = trace_curves(dataset, self.results)
        threshold, f1 = curves.best
        kept = self.results[self.results["score"] >= threshold]
        errors = find_errors(dataset, kept)
        stats = coco_score(dataset, self.results).stats
        sizes = {size: stats[f"AP_{size}"] for size in ("small", "medium", "large")}
        measured = {size: value for size, value in sizes.items() if value is not None}
        confused = np.argsort(
            errors.confusion.diagonal() - errors.confusion.sum(axis=1), kind="stable"
        )
        shown = sorted({*confused[:MOST_CONFUSED_CLASSES].tolist(), len(dataset.classes)})
        names = [(*dataset.classes, "background")[at] for at in shown]
        square = {"xlim": _FRACTION, "ylim": _FRACTION}
        charts = {
            "precision-recall": line_chart(
                "Precision at IoU 0.5", "recall", curves.precision_recall, **square
            ),
            "f1": line_chart(
                "F1", "score threshold", {"F1": (curves.thresholds, curves.f1)}, **square
            ),
            "errors": bar_chart("Errors by cause", errors.by_cause),
            "confusion": matrix_chart("Confusion", names, errors.confusion[np.ix_(shown, shown)]),
            "ap-by-size": bar_chart(
                "COCO AP by size: under 32, to 96, over 96 pixels", measured, "%.3f"
            ),
        }
        html = {name: self._chart(name, png) for name, png in charts.items()}
        causes = [(cause, errors.by_cause[cause], meaning) for cause, meaning in CAUSES.items()]
        worst = np.argsort(-errors.by_image, kind="stable")[:WORST_IMAGES]
        pictures = [
            self._picture(image, kept[kept["image"] == image], errors.by_image[image])
            for image in worst[errors.by_image[worst] > 0]
            if dataset.path(image).is_file()
        ]
        return "".join(
            [
                f"<p>The best F1, {f1:.3f}, comes with "
                f"<code>--score {np.floor(threshold * 1000) / 1000}</code>. "
                "Errors are counted at that threshold.</p>",
                _section("Precision and recall", html["precision-recall"], self._per_class("AP")),
                _section("Score threshold", html["f1"]),
                _section("Errors", html["errors"], _table(("cause", "count", "meaning"), causes)),
                _section("Confusion", html["confusion"]),
                _section("Object size", html["ap-by-size"]),
                _section("Worst images: truth on the left, prediction on the right", *pictures),
            ]
        )

    def _picture(self, image: int, rows: NDArray[np.void], mistakes: int) -> str:
        path, truth = self.dataset.path(image), self.dataset.truth(image)
        found = Detections(
            rows["box"], rows["score"], rows["label"], truth.classes, truth.width, truth.height
        )
        pair = [thumbnail(path, truth, scores=False), thumbnail(path, found)]
        contact_sheet(pair).save(buffer := io.BytesIO(), "JPEG", quality=85)
        caption = f"<figcaption>{_text(path.name)}: {counted(mistakes, 'error')}</figcaption>"
        return f"<figure>{_image(buffer.getvalue(), 'jpeg', path.name)}{caption}</figure>"
