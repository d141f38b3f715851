"""What `frcnn eval` prints: one model's figures, or several side by side."""

from frcnn_cli.console import counted, printable
from frcnn_cli.evaluation.comparison import Comparison, Gap
from frcnn_cli.evaluation.summary import Evaluation, Figures, describe_images, figure
from frcnn_cli.output.tables import print_table

_HEADINGS = ("objects", "precision", "recall", "AP50", "AP50-95")


def _cells(each: Figures) -> list[str]:
    rates = each["precision"], each["recall"], each["ap50"], each["ap50_95"]
    return [f"{each['objects']:,}", *map(figure, rates)]


def _say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n")


def show(result: Evaluation | Comparison) -> None:
    if isinstance(result, Comparison):
        _show_comparison(result)
    else:
        _show_evaluation(result)


def _show_evaluation(result: Evaluation) -> None:
    _show_classes(result)
    if len(result.stats) > 1:
        print()
        print_table(("statistic", "value"), ((k, figure(v)) for k, v in result.stats.items()))
    _say("", *result.advice, describe_images(result.images, result.seen_in_training))
    _say(f"{result.title}: {result.map:.4f}")


def _show_classes(result: Evaluation) -> None:
    if not result.overall:
        print_table(
            ("class", result.class_figure), ((k, figure(v)) for k, v in result.per_class.items())
        )
        return
    headings, rows = ["class", *_HEADINGS, "own --score"], []
    for name, each in (*result.classes.items(), ("(all)", result.overall)):
        rows.append(
            [name, *_cells(each), "-" if (own := each["own_threshold"]) is None else str(own)]
        )
    if result.class_figure != "AP":
        headings.append(result.class_figure)
        for row, value in zip(
            rows, [*map(result.per_class.get, result.classes), result.map], strict=True
        ):
            row.append(figure(value))
    print_table(headings, rows)
    _say(f"Precision and recall are at --score {result.threshold} and an IoU of 0.5")


def _show_comparison(result: Comparison) -> None:
    for name, each in result.models.items():
        _say(name)
        _show_classes(each)
        _say(*each.advice, "")
    first = next(iter(result.models.values()))
    rows = [
        (name, *(figure(each.per_class.get(name)) for each in result.models.values()))
        for name in first.per_class
    ]
    rows.append(("(all)", *(figure(each.map) for each in result.models.values())))
    print_table((f"{first.class_figure} ({result.metric})", *map(printable, result.models)), rows)
    _say("", describe_images(result.images, result.seen_in_training))
    if result.groups < result.images:
        _say(f"Near-copies count as one towards the noise, which leaves {result.groups:,}")
    differ, scope = len(result.shared_classes) < len(first.per_class), None
    for gap in result.gaps:
        if differ and scope != (scope := gap["classes"]):
            shared = counted(len(result.shared_classes), "class")
            everything = "On all classes, with 0 for those that a model lacks:"
            _say(everything if scope == "all" else f"On the {shared} that every model has:")
        _say("  " * differ + _verdict(gap))


def _verdict(gap: Gap) -> str:
    (low, worse), (high, better) = sorted(
        [(gap["first_map"], gap["first"]), (gap["second_map"], gap["second"])]
    )
    if low == high:
        return f"{gap['first']} and {gap['second']} score the same, {low:.3f}: within the noise"
    lead = f"{better} leads {worse} by {high - low:.3f} ({high:.3f} to {low:.3f})"
    if gap["noise"] is None:
        return f"{lead}: too few images to tell that from noise"
    verdict = "larger than" if gap["larger_than_noise"] else "within"
    return f"{lead}: {verdict} the noise of {gap['noise']:.3f}"
