"""What `frcnn detect` prints: a table for one photo, a line each for a few, and then totals."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

from frcnn_cli.console import printable
from frcnn_cli.workflows.detect_job import Saved
from frcnn_cli.workflows.detect_results import DetectResult

MOST_LINES = 10
"""With more photos than this, only the progress bar and the totals show."""
MOST_RANKED = 10


def show_result(saved: Saved, total: int | None, as_json: bool) -> None:
    if as_json:
        print(json.dumps(saved.record), flush=True)
    elif total is None:
        for each in saved.crossings:
            words = f"{each.time:.1f} s: {each.label} #{each.track_id} went {each.direction}"
            print(printable(words), flush=True)
    elif total <= MOST_LINES and not saved.place.is_video:
        found = saved.found
        tally = ", ".join(f"{count} {name}" for name, count in Counter(found.labels).most_common())
        print(printable(f"{saved.place.title}: {tally or 'nothing found'}"))
        if total == 1 and found:
            rows = [(each.label, f"{each.score:.2f}", *map(round, each.box)) for each in found]
            _table(("label", "score", "x1", "y1", "x2", "y2"), rows)


def show_summary(result: DetectResult) -> None:
    totals, done = result.totals, result.saved + result.skipped
    if done > 1 and totals.objects:
        _class_table({"objects": totals.objects, "photos": totals.photos})
    if totals.frames:
        columns = {"frames": totals.frames, "most at once": totals.most_at_once}
        columns |= {"tracks": totals.tracks} if totals.tracks else {}
        crossed = {f"crossed {way}": totals.crossings[way] for way in sorted(totals.crossings)}
        _class_table(columns | crossed)
    if done > 1 and not (totals.objects or totals.frames):
        print("Nothing found")
    elif result.crossings_path and not totals.crossings:
        print("Nothing crossed the line")
    if result.ranking:
        print()
        rows = [
            (each.image, f"{each.doubt:.1f}", each.note) for each in result.ranking[:MOST_RANKED]
        ]
        _table(("label these first", "doubt", ""), rows)
    tables = [result.counts_path if done > 1 else None, result.crossings_path, result.ranking_path]
    if any(tables):
        print(printable(f"Tables: {', '.join(str(path) for path in tables if path)}"))


def _class_table(columns: dict[str, Counter[str]]) -> None:
    """The classes in order of the first column."""
    names = [name for name, _ in next(iter(columns.values())).most_common()]
    _table(
        ("class", *columns),
        [(name, *(f"{each[name]:,}" for each in columns.values())) for name in names],
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from frcnn_cli.output.tables import print_table

    print_table(headings, rows)
