"""From the files, folders and patterns that a user typed to a list of images."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from frcnn_cli.console import counted, notice
from frcnn_cli.data.media.addresses import is_address, public_name
from frcnn_cli.data.media.containers import is_named_as_video
from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.data.media.marks import MARK, is_labels_folder, is_our_picture
from frcnn_cli.data.media.video import read_facts
from frcnn_cli.data.tree import walk_files
from frcnn_cli.errors import FrcnnError
from frcnn_cli.files import RUNS

_MOST_SUFFIXES_NAMED = 6


def find_files(sources: Sequence[str], videos: bool = False) -> tuple[list[Path], list[str]]:
    """The images and perhaps videos, each once, and a complaint for each source that gave none.

    A file named outright is always taken. Folders and patterns pass over our own output and
    files of other kinds, and a notice counts those.
    """
    taken: dict[str, Path] = {}
    ours: set[str] = set()
    others: set[str] = set()
    complaints = []
    for source in sources:
        if is_address(source):
            complaints.append(f"{public_name(source)}: an address cannot be read here")
            continue
        path, found = Path(os.path.expanduser(source)), []
        try:
            for each, inner in () if path.is_file() else _expand(path):
                is_media = each.suffix.lower() in SUFFIXES or (videos and is_named_as_video(each))
                if not (is_media and each.is_file()):
                    others.add(os.path.abspath(each))
                elif any(map(is_labels_folder, inner.parent.parts)) or _is_annotated(each):
                    ours.add(os.path.abspath(each))
                else:
                    found.append(each)
            if path.is_file():
                found = [path]
            elif not found:
                cause = "holds no images" if path.is_dir() else "no such file, folder or match"
                complaints.append(f"{source}: {cause}")
        except (FrcnnError, OSError) as error:
            complaints.append(str(error))
        for image in found:
            taken.setdefault(os.path.abspath(image), image)
    _report_passed_over(ours - taken.keys(), others - taken.keys())
    return list(taken.values()), complaints


def _is_annotated(path: Path) -> bool:
    if path.suffix.lower() == ".mp4":
        with suppress(FrcnnError):  # It is named when its turn comes.
            return read_facts(path).comment.startswith(MARK)
    return is_our_picture(path)


def _report_passed_over(ours: set[str], others: set[str]) -> None:
    if ours:
        notice(f"Passed over {counted(len(ours), 'file')} that frcnn wrote; name one to use it.")
    if others:
        kinds = Counter(os.path.splitext(path)[1].lower() or "no suffix" for path in sorted(others))
        named = [f"{count:,} {kind}" for kind, count in kinds.most_common(_MOST_SUFFIXES_NAMED)]
        named += ["..."] * (len(kinds) > len(named))
        notice(f"Passed over {counted(len(others), 'file')} of other kinds: {', '.join(named)}")


def _expand(source: Path) -> Iterator[tuple[Path, Path]]:
    """Each file, and the part of its path that the user did not spell out."""
    if source.exists():  # First, since a real name may hold brackets.
        files = walk_files(source) if source.is_dir() else ()
        yield from ((file, file.relative_to(source)) for file in files)
        return
    # So may the folder that a pattern starts in.
    start = next(parent for parent in source.parents if parent.is_dir())
    runs = RUNS.resolve()
    for name in sorted(glob.glob(str(source.relative_to(start)), root_dir=start, recursive=True)):
        match = start / name
        if start.resolve().is_relative_to(runs) or not match.resolve().is_relative_to(runs):
            files = walk_files(match) if match.is_dir() else iter([match])
            yield from ((file, file.relative_to(start)) for file in files)
