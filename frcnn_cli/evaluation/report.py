"""One self-contained HTML page that explains a score."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.console import counted
from frcnn_cli.data.dataset import Dataset
from frcnn_cli.detections import Detections
from frcnn_cli.evaluation import markup
from frcnn_cli.evaluation.analysis import CAUSES, Errors, find_errors
from frcnn_cli.evaluation.coco_ap import coco_score
from frcnn_cli.evaluation.out_folder import OutFolder
from frcnn_cli.evaluation.results import Score
from frcnn_cli.evaluation.thresholds import F1Curve, OperatingPoint, precision_recall
from frcnn_cli.evaluation.voc_ap import Ranked, ranked_hits
from frcnn_cli.files import write_file
from frcnn_cli.output.drawing import contact_sheet, thumbnail
from frcnn_cli.output.plots import bar_chart, line_chart, matrix_chart

WORST_IMAGES = 10
MOST_CONFUSED_CLASSES = 60
FALLBACK_THRESHOLD = 0.5
"""Where errors are counted if no threshold finds an object."""
_FRACTION = (0, 1.02)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


@dataclass(frozen=True)
class Report:
    folder: OutFolder
    dataset: Dataset
    score: Score
    preamble: Sequence[str]
    """Paragraphs on what was scored, and on what was left out."""

    def of_proposals(self) -> Path:
        def chart(prefix: str, axis: str, scale: str) -> str:
            points = {
                float(k.split()[1]): v for k, v in self.score.stats.items() if k.startswith(prefix)
            }
            line = {"recall": (list(points), list(points.values()))}
            png = line_chart(f"Recall against {axis}", axis, line, ylim=_FRACTION, xscale=scale)
            return self._chart(f"recall-{axis.lower()}", png)

        charts = chart("IoU", "IoU", "linear"), chart("top", "proposals", "log")
        return self._write(markup.section("Recall", *charts, self._per_class()))

    def of_detections(self, results: NDArray[np.void]) -> Path:
        ranked = ranked_hits(self.dataset, results)
        curve = F1Curve.of(ranked.values())
        best = curve.best_threshold
        threshold = FALLBACK_THRESHOLD if best is None else best
        points = {name: OperatingPoint.of(each, threshold) for name, each in ranked.items()}
        kept = results[results["score"] >= threshold]
        errors = find_errors(self.dataset, kept)
        return self._write(
            _recommendation(curve, points),
            self._precision_and_recall(ranked),
            self._threshold(curve, ranked, points),
            self._causes(errors),
            self._confusion(errors),
            self._sizes(results),
            self._worst_images(errors, kept),
        )

    def _write(self, *parts: str) -> Path:
        headline = f"{self.score.title}: {self.score.required_map:.3f}"
        page = markup.page(headline, *map(markup.paragraph, self.preamble), *parts)
        write_file(path := self.folder.place("report.html"), page)
        return path

    def _chart(self, name: str, png: bytes) -> str:
        write_file(self.folder.place(f"{name}.png"), png)
        return markup.image(png, "png", name)

    def _per_class(self) -> str:
        rows = sorted(self.score.per_class.items(), key=lambda row: row[1])
        headings = ("class, worst first", self.score.class_figure)
        return markup.table(headings, ((name, _figure(value)) for name, value in rows))

    def _precision_and_recall(self, ranked: dict[str, Ranked]) -> str:
        lines = {name: precision_recall(each) for name, each in ranked.items() if each.wanted}
        png = line_chart("Precision at IoU 0.5", "recall", lines, xlim=_FRACTION, ylim=_FRACTION)
        chart = self._chart("precision-recall", png)
        return markup.section("Precision and recall", chart, self._per_class())

    def _threshold(
        self, curve: F1Curve, ranked: dict[str, Ranked], points: dict[str, OperatingPoint]
    ) -> str:
        png = line_chart("F1", "score threshold", {"F1": curve}, xlim=_FRACTION, ylim=_FRACTION)
        rows = []
        for name, point in sorted(points.items(), key=lambda row: row[1].recall or 0):
            own = F1Curve.of([ranked[name]]).best_threshold
            figures = _figure(point.precision), _figure(point.recall)
            rows.append((name, *point, *figures, "-" if own is None else own))
        headings = ("class", *OperatingPoint._fields, "precision", "recall", "its own best --score")
        return markup.section(
            "Score threshold", self._chart("f1", png), markup.table(headings, rows)
        )

    def _causes(self, errors: Errors) -> str:
        chart = self._chart("errors", bar_chart("Errors by cause", errors.by_cause))
        rows = [(cause, errors.by_cause[cause], meaning) for cause, meaning in CAUSES.items()]
        return markup.section("Errors", chart, markup.table(("cause", "count", "meaning"), rows))

    def _confusion(self, errors: Errors) -> str:
        counts, background = errors.confusion, len(self.dataset.classes)
        involved = (counts.sum(axis=0) + counts.sum(axis=1))[:background]
        worst = np.argsort(2 * counts.diagonal()[:background] - involved, kind="stable")
        shown = [*sorted(worst[involved[worst] > 0][:MOST_CONFUSED_CLASSES].tolist()), background]
        names = [(*self.dataset.classes, "background")[at] for at in shown]
        png = matrix_chart("Confusion", names, counts[np.ix_(shown, shown)])
        return markup.section("Confusion", self._chart("confusion", png))

    def _sizes(self, results: NDArray[np.void]) -> str:
        stats = coco_score(self.dataset, results, self.score.metric == "coco-mask-ap").stats
        sizes = {size: stats[f"AP_{size}"] for size in ("small", "medium", "large")}
        measured = {size: value for size, value in sizes.items() if value is not None}
        png = bar_chart("COCO AP by size: under 32, to 96, over 96 pixels", measured, "%.3f")
        return markup.section("Object size", self._chart("ap-by-size", png))

    def _worst_images(self, errors: Errors, kept: NDArray[np.void]) -> str:
        worst = np.argsort(-errors.by_image, kind="stable")[:WORST_IMAGES]
        pictures = [
            self._picture(image, kept[kept["image"] == image], errors.by_image[image])
            for image in worst[errors.by_image[worst] > 0]
            if self.dataset.path(image).is_file()
        ]
        return markup.section("Worst images: truth on the left, prediction on the right", *pictures)

    def _picture(self, image: int, rows: NDArray[np.void], mistakes: int) -> str:
        path, truth = self.dataset.path(image), self.dataset.truth(image)
        found = Detections(
            rows["box"], rows["score"], rows["label"], truth.classes, truth.width, truth.height
        )
        pair = [thumbnail(path, truth, scores=False), thumbnail(path, found)]
        contact_sheet(pair).save(buffer := io.BytesIO(), "JPEG", quality=85)
        caption = f"<figcaption>{markup.text(path.name)}: {counted(mistakes, 'error')}</figcaption>"
        return f"<figure>{markup.image(buffer.getvalue(), 'jpeg', path.name)}{caption}</figure>"


def _recommendation(curve: F1Curve, points: dict[str, OperatingPoint]) -> str:
    if curve.best_threshold is None:
        return markup.paragraph(
            f"No threshold finds an object. Errors are counted at --score {FALLBACK_THRESHOLD}."
        )
    poor = [
        f"{point.found or 'none'} of the {counted(point.objects, 'object')} of {name}"
        for name, point in points.items()
        if point.finds_few
    ]
    remark = f" <strong>But it finds {markup.text('; '.join(poor))}.</strong>" if poor else ""
    return (
        f"<p>The best F1, {curve.best_f1:.3f}, comes with <code>--score {curve.best_threshold}"
        f"</code>.{remark} Errors are counted at that threshold.</p>"
    )
