"""A last look over all the pairings, for namesakes that fill in for a missing file."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from frcnn_cli.data.pairing.index import Index, stem_key
from frcnn_cli.data.tree import folder_of


class Pairing(NamedTuple):
    origin: Hashable
    """Equal for the labels whose files should lie together."""
    path: str
    exact: bool
    """The file is just where its label puts it."""


def stand_ins(index: Index, pairings: Sequence[Pairing]) -> set[int]:
    """Which pairings lead away from the folder of their fellows, to one of other pictures."""
    targets: dict[Hashable, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, (origin, path, _) in enumerate(pairings):
        targets[origin][folder_of(path)].append(at)
    divided = [folders for folders in targets.values() if len(folders) > 1]
    if not divided:
        return set()
    paired = {pairing.path for pairing in pairings}
    mains = [
        max(folders, key=lambda each: (pairings[folders[each][0]].exact, len(folders[each])))
        for folders in divided
    ]
    strays = Counter[str]()
    for folders, main in zip(divided, mains, strict=True):
        strays.update({folder: len(own) for folder, own in folders.items() if folder != main})
    in_place = {folder_of(pairing.path) for pairing in pairings if pairing.exact}
    spare_stems = defaultdict(set)
    for path in index.files:
        if path not in paired:
            spare_stems[folder_of(path)].add(stem_key(path))

    found = set[int]()
    for folders, main in zip(divided, mains, strict=True):
        fellows = [pairings[at].path for at in folders[main]]
        stems = set(map(stem_key, fellows))
        for folder, own in folders.items():
            is_twin = index.signature(pairings[own[0]].path) == index.signature(fellows[0])
            is_apart = folder in in_place or strays[folder] < min(2, len(fellows))
            holds_versions = not stems.isdisjoint(spare_stems[folder])  # Such as thumbnails.
            if folder != main and (holds_versions or (is_twin and is_apart)):
                found.update(at for at in own if not pairings[at].exact)
    return found
