"""`frcnn selective-search`: proposing boxes in many files, and saving them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from frcnn_cli.console import track
from frcnn_cli.data.media.images import MAX_MEGAPIXELS, load_picture
from frcnn_cli.files import new_run_folder
from frcnn_cli.machine import usable_cores
from frcnn_cli.output.result_folder import Place, Record, ResultFolder
from frcnn_cli.output.stamps import picture_suffix, settings_digest, write_picture
from frcnn_cli.parallel import ordered_map
from frcnn_cli.proposals.pictures import draw_hierarchy, draw_proposals
from frcnn_cli.proposals.search import load_reduced, selective_search
from frcnn_cli.workflows.file_jobs import Tally, attempt

RECORD_KEYS = ("mode", "proposals")


def search_files(
    sources: Sequence[str],
    show: Callable[[Record], None],
    *,
    out: Path | None = None,
    mode: str = "fast",
    seed: int = 0,
    drawn: int = 50,
    hierarchy: bool = False,
    max_megapixels: float | None = None,
) -> Tally:
    """`show` gets each record once it is saved. The picture has the `drawn` best boxes, if any."""
    tally, limit = Tally(), max_megapixels or MAX_MEGAPIXELS
    if not (paths := tally.find_files(sources, videos=False)):
        return tally
    workers = min(usable_cores(), len(paths))

    def search(place: Place) -> Record:
        picture = load_reduced(place.source, limit)
        boxes = selective_search(picture, mode, seed=seed, threads=usable_cores() // workers)
        if drawn:
            canvas = load_picture(place.source, max_megapixels=limit).image
            write_picture(place.picture, draw_proposals(canvas, boxes[:drawn]), place.stamp)
        if hierarchy:
            sheet = draw_hierarchy(picture.image)
            write_picture(place.hierarchy(picture_suffix(sheet.size)), sheet, place.stamp)
        (width, height), proposals = picture.size, boxes.astype(float).round(2).tolist()
        record = place.stamped(mode=mode, width=width, height=height, proposals=proposals)
        place.write_records([record])
        place.remove_stale()
        return record

    out = out or new_run_folder("selective-search")
    folder = ResultFolder(out, paths, RECORD_KEYS, settings_digest(mode, seed))
    outcomes = ordered_map(partial(attempt, search), folder.places(workers), workers)
    for record in tally.successes(track(outcomes, len(paths), "Searching")):
        show(record)
        tally.saved += 1
    tally.report(folder)
    return tally
