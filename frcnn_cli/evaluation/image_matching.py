"""Which image of a dataset each saved record is about: by content, else by what its name states."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from frcnn_cli.console import counted
from frcnn_cli.data.repairs import UNKNOWN_SIDE
from frcnn_cli.errors import FrcnnError
from frcnn_cli.evaluation.image_index import ImageIndex, digest_if_present, tail_of
from frcnn_cli.evaluation.saved_records import left_out

NOWHERE = -1
_ABSENT = "not in the split"
_OTHER_CONTENT = "whose namesake in the split has other content"
_OTHER_FOLDER = "whose namesake in the split lies in another folder"
_REPEATED = "that another record covers too"


class SavedImage(NamedTuple):
    """What a record says about its image."""

    name: str
    """An id or a path."""
    digest: str | None = None
    width: int | None = None
    height: int | None = None
    is_id: bool = False


class _Evidence(NamedTuple):
    """Why a record is an image's. Of two records, the one that sorts last has the better claim."""

    exact: bool = False
    content: bool = False
    shared_folders: int = 0
    file_name: bool = False

    @property
    def is_loose(self) -> bool:
        return not (self.exact or self.content)


class _Claim(NamedTuple):
    image: int
    evidence: _Evidence


class Matches(NamedTuple):
    images: list[int]
    """For each record its image, or `NOWHERE`. No image has two records."""
    notes: list[str]


def match_images(
    source: Path, saved: Sequence[SavedImage], index: ImageIndex, agree: Callable[[int, int], bool]
) -> Matches:
    """`agree` tells whether two records hold the same boxes, so that either would do."""
    outcomes = [_claim(source, each, index) for each in saved]
    _find_renamed(saved, outcomes, index)
    _drop_other_folders(saved, outcomes, index)
    claims = [(at, each) for at, each in enumerate(outcomes) if isinstance(each, _Claim)]
    owners: dict[int, tuple[int, _Evidence]] = {}
    for at, (image, evidence) in sorted(claims, key=lambda each: each[1].evidence, reverse=True):
        owner, best = owners.setdefault(image, (at, evidence))
        if owner == at:
            _check_size(source, saved[at], index.sizes[image])
        elif evidence == best and not agree(owner, at):
            raise FrcnnError(
                f"{source} lists {index.paths[image]} twice, with different boxes (as "
                f"{saved[owner].name} and {saved[at].name}). Keep one of the two."
            )
        else:
            outcomes[at] = _REPEATED
    notes = []
    for reason in (_ABSENT, _OTHER_CONTENT, _OTHER_FOLDER, _REPEATED):
        names = [each.name for each, why in zip(saved, outcomes, strict=True) if why == reason]
        notes += left_out(names, "saved image", reason)
    if loose := [(at, image) for image, (at, evidence) in owners.items() if evidence.is_loose]:
        example = f"{saved[loose[0][0]].name} to {index.paths[loose[0][1]]}"
        notes.append(f"Matched {counted(len(loose), 'image')} by name alone, such as {example}")
    return Matches([e.image if isinstance(e, _Claim) else NOWHERE for e in outcomes], notes)


def _claim(source: Path, saved: SavedImage, index: ImageIndex) -> _Claim | str:
    """The image that the record's name leads to, or the reason why it leads to none."""
    name, evidence = saved.name, _Evidence(exact=True)
    images: Sequence[int] = [] if saved.is_id else index.at_path(name)
    digest = saved.digest if images else _stated_digest(saved)
    if not (images := images or index.with_id(name)):
        if name.isdigit():
            return _ABSENT
        images, shared_folders = index.namesakes(name)
        evidence = _Evidence(shared_folders=shared_folders)
    if not images:
        return _ABSENT
    if len(images) > 1:
        if digest and index.digest(images[0]):
            return _OTHER_CONTENT
        if evidence.is_loose and index.contradicts(name, images[0], evidence.shared_folders):
            return _OTHER_FOLDER
        images = [each for each in images if _same_file_name(name, index.paths[each])] or images
    if len(images) > 1:
        first, second = (index.paths[image] for image in images[:2])
        raise FrcnnError(f"{source}: cannot tell whether {name} is {first} or {second}.")
    (image,) = images
    evidence = evidence._replace(file_name=_same_file_name(name, index.paths[image]))
    if digest and (actual := index.digest(image)):
        return (
            _Claim(image, evidence._replace(content=True)) if actual == digest else _OTHER_CONTENT
        )
    if evidence.is_loose and index.contradicts(name, image, evidence.shared_folders):
        return _OTHER_FOLDER
    return _Claim(image, evidence)


def _same_file_name(name: str, path: str) -> bool:
    return name.replace("\\", "/").rpartition("/")[2] == os.path.basename(path)


def _stated_digest(saved: SavedImage) -> str | None:
    """A record with no digest may still name a file that is there to be compared."""
    return saved.digest or (None if saved.is_id else digest_if_present(saved.name))


def _find_renamed(
    saved: Sequence[SavedImage], outcomes: list[_Claim | str], index: ImageIndex
) -> None:
    """Give each record that its name did not place an image of the same content, if any."""
    taken = {e.image for e in outcomes if isinstance(e, _Claim) and not e.evidence.is_loose}
    free: dict[str, list[int]] = {}
    for at, each in enumerate(saved):
        digest = _stated_digest(each) if isinstance(outcomes[at], str) else None
        if digest and (copies := index.by_digest.get(digest)):
            if digest not in free:
                free[digest] = [image for image in reversed(copies) if image not in taken]
            image = free[digest].pop() if free[digest] else copies[0]
            outcomes[at] = _Claim(image, _Evidence(content=True))


def _drop_other_folders(
    saved: Sequence[SavedImage], outcomes: list[_Claim | str], index: ImageIndex
) -> None:
    """Where some records name an image folder better than others, the others mean another one."""
    claims = [
        (at, os.path.dirname(index.paths[each.image]), each.evidence)
        for at, each in enumerate(outcomes)
        if isinstance(each, _Claim) and len(tail_of(saved[at].name)) > 1
    ]
    best: dict[str, tuple[bool, int]] = defaultdict(lambda: (False, 0))
    for _, folder, evidence in claims:
        best[folder] = max(best[folder], (evidence.exact, evidence.shared_folders))
    for at, folder, evidence in claims:
        diverges = evidence.shared_folders < len(tail_of(saved[at].name)) - 1
        if evidence.is_loose and diverges and (False, evidence.shared_folders) < best[folder]:
            outcomes[at] = _OTHER_FOLDER


def _check_size(source: Path, saved: SavedImage, size: tuple[int, ...]) -> None:
    is_known = UNKNOWN_SIDE not in size
    if all(stated := (saved.width, saved.height)) and is_known and stated != size:
        raise FrcnnError(
            f"{source}: {saved.name} is {stated} pixels there, and {size} in the dataset."
        )
