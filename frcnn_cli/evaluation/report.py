"""One self-contained HTML page that explains a score."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from frcnn_cli.data.dataset import Dataset
from frcnn_cli.evaluation import markup, pictures
from frcnn_cli.evaluation.analysis import CAUSES, Errors, find_errors
from frcnn_cli.evaluation.assessment import Assessment
from frcnn_cli.evaluation.counting import Counting
from frcnn_cli.evaluation.matches import Matches
from frcnn_cli.evaluation.out_folder import OutFolder
from frcnn_cli.evaluation.results import MASK_AP
from frcnn_cli.evaluation.summary import Evaluation, Figures, figure
from frcnn_cli.evaluation.suspect_labels import SuspectLabel
from frcnn_cli.evaluation.thresholds import precision_recall
from frcnn_cli.files import write_file
from frcnn_cli.output.plots import bar_chart, line_chart, matrix_chart

WORST_IMAGES = 12
SUSPECTS_SHOWN = 24
MOST_CONFUSED_CLASSES = 60
_FRACTION = (0, 1.02)


@dataclass(frozen=True)
class Report:
    folder: OutFolder
    dataset: Dataset
    result: Evaluation
    preamble: Sequence[str]
    """Paragraphs on what was scored, and on what was left out."""

    def of_proposals(self) -> Path:
        def chart(prefix: str, axis: str, scale: str) -> str:
            stats = self.result.stats.items()
            points = {float(k.split()[1]): v for k, v in stats if k.startswith(prefix)}
            line = {"recall": (list(points), list(points.values()))}
            png = line_chart(f"Recall against {axis}", axis, line, ylim=_FRACTION, xscale=scale)
            return self._chart(f"recall-{axis.lower()}", png)

        rows = sorted(self.result.per_class.items(), key=lambda row: row[1])
        table = markup.table(("class, worst first", "recall"), ((n, figure(v)) for n, v in rows))
        charts = chart("IoU", "IoU", "linear"), chart("top", "proposals", "log")
        return self._write(markup.section("Recall", *charts, table))

    def of_detections(self, assessment: Assessment, counting: Counting) -> Path:
        threshold = self.result.threshold
        assert threshold is not None
        kept = counting.above(threshold)
        errors, at = find_errors(kept), f"at --score {threshold}"
        return self._write(
            *(markup.paragraph(f"{line}.") for line in self.result.advice),
            markup.section(f"Classes, {at}", self._classes(), *self._curves(counting)),
            markup.section(
                f"Errors, {at}",
                self._causes(errors),
                self._confusion(errors),
                self._sizes(assessment),
            ),
            self._worst_images(errors, kept),
            self._suspects(self.result.suspect_labels or []),
        )

    def _write(self, *parts: str) -> Path:
        headline = f"{self.result.title}: {self.result.map:.3f}"
        page = markup.page(headline, *map(markup.paragraph, self.preamble), *parts)
        write_file(path := self.folder.place("report.html"), page)
        return path

    def _chart(self, name: str, png: bytes) -> str:
        write_file(self.folder.place(f"{name}.png"), png)
        return markup.image(png, "png", name)

    def _classes(self) -> str:
        def row(name: str, each: Figures) -> tuple[object, ...]:
            own = "-" if each["own_threshold"] is None else each["own_threshold"]
            rates = figure(each["precision"]), figure(each["recall"])
            aps = figure(each["ap50"]), figure(each["ap50_95"])
            return name, each["objects"], each["detections"], each["found"], *rates, own, *aps

        worst_first = sorted(self.result.classes.items(), key=lambda each: each[1]["ap50"] or 0)
        counts = ("class", "objects", "detections", "found", "precision", "recall")
        headings = (*counts, "own --score", "AP50", "AP50-95")
        return markup.table(headings, (row(*each) for each in worst_first))

    def _curves(self, counting: Counting) -> tuple[str, str]:
        ranked, (curve, _) = counting.whole.by_class(), counting.curves()
        lines = {name: precision_recall(each) for name, each in ranked.items() if each.wanted}
        by_recall = line_chart(
            "Precision at IoU 0.5", "recall", lines, xlim=_FRACTION, ylim=_FRACTION
        )
        rates = {"F1": curve.f1, "precision": curve.precision, "recall": curve.recall}
        lines = {name: (curve.thresholds, values) for name, values in rates.items()}
        by_score = line_chart(
            "All classes", "score threshold", lines, xlim=_FRACTION, ylim=_FRACTION
        )
        return self._chart("precision-recall", by_recall), self._chart("f1", by_score)

    def _causes(self, errors: Errors) -> str:
        chart = self._chart("errors", bar_chart("Errors by cause", errors.by_cause))
        rows = [(cause, errors.by_cause[cause], meaning) for cause, meaning in CAUSES.items()]
        return f"<div>{chart}{markup.table(('cause', 'count', 'meaning'), rows)}</div>"

    def _confusion(self, errors: Errors) -> str:
        counts, background = errors.confusion, len(self.dataset.classes)
        involved = (counts.sum(axis=0) + counts.sum(axis=1))[:background]
        worst = np.argsort(2 * counts.diagonal()[:background] - involved, kind="stable")
        shown = [*sorted(worst[involved[worst] > 0][:MOST_CONFUSED_CLASSES].tolist()), background]
        names = [(*self.dataset.classes, "background")[at] for at in shown]
        return self._chart(
            "confusion", matrix_chart("Confusion", names, counts[np.ix_(shown, shown)])
        )

    def _sizes(self, assessment: Assessment) -> str:
        stats = assessment.coco.score.stats
        sizes = {size: stats[f"AP_{size}"] for size in ("small", "medium", "large")}
        measured = {size: value for size, value in sizes.items() if value is not None}
        png = bar_chart("COCO AP by size: under 32, to 96, over 96 pixels", measured, "%.3f")
        return self._chart("ap-by-size", png)

    @cached_property
    def _root(self) -> str:
        paths = self.dataset.paths.tolist()
        return os.path.commonpath([os.path.dirname(os.path.abspath(each)) for each in paths])

    def _name(self, path: str) -> str:
        """With as many folders as tell the set's images apart."""
        return os.path.relpath(path, self._root)

    def _worst_images(self, errors: Errors, kept: Matches) -> str:
        def picture(image: int) -> str:
            false = (kept.results["image"][kept.false] == image).sum()
            name = self._name(self.dataset.paths[image])
            caption = f"{name}: {errors.by_image[image] - false} missed, {false} false"
            jpeg = pictures.verdicts(kept, image, masks=self.result.metric == MASK_AP)
            return markup.picture(jpeg, caption)

        worst = np.argsort(-errors.by_image, kind="stable")[:WORST_IMAGES].tolist()
        shown = [picture(image) for image in worst if self.dataset.path(image).is_file()]
        styles = pictures.MISSED, pictures.FALSE, pictures.FOUND, pictures.IGNORED
        absent = markup.paragraph("The image files are not here.")
        return markup.heading("Worst images") + (
            _key(styles) + markup.gallery(shown) if shown else absent
        )

    def _suspects(self, suspects: Sequence[SuspectLabel]) -> str:
        heading = markup.heading("Labels most likely to be wrong")
        if not suspects:
            return heading + markup.paragraph("No confident detection contradicts a label.")
        sizes = dict(zip(self.dataset.paths.tolist(), self.dataset.sizes.tolist(), strict=True))
        rows, shown = [], []
        for rank, each in enumerate(suspects, 1):
            name, detected = (
                self._name(each["image"]),
                f"{each['detected_label']} {each['score']:.2f}",
            )
            place = ", ".join(f"{value:.0f}" for value in each["box"] or each["detected_box"])
            rows.append((rank, name, each["problem"], each["label"] or "-", detected, place))
            if rank <= SUSPECTS_SHOWN and os.path.isfile(each["image"]):
                said = f"Labelled {each['label']}; detected" if each["label"] else "Detected"
                caption = f"{rank}. {each['problem'].capitalize()}? {said} {detected}. {name}"
                shown.append(markup.picture(pictures.close_up(each, sizes[each["image"]]), caption))
        return "".join(
            [
                heading,
                markup.paragraph(
                    "The model disagrees most firmly with these. Either may be wrong."
                ),
                _key([pictures.LABEL, pictures.MODEL]) + markup.gallery(shown, small=True)
                if shown
                else "",
                markup.table(("", "image", "problem", "labelled", "detected", "box"), rows),
            ]
        )


def _key(styles: Sequence[pictures.Style]) -> str:
    return markup.key((each.meaning, each.colour, each.dashed) for each in styles)
