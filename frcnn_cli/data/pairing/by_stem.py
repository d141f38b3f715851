"""Pairing for the formats that have a label file for each image, under the image's stem."""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import product

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.folder_names import are_rivals, holds_images, holds_labels, signature
from frcnn_cli.data.media.marks import is_our_picture
from frcnn_cli.data.pairing.index import LOOSE_FOLDER, LOOSE_NAME, Index, stem_key
from frcnn_cli.data.pairing.moves import IN_PLACE, Move, Moves, move_between
from frcnn_cli.data.pairing.stand_ins import Pairing, stand_ins
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError

MOST_NAMESAKES = 16
"""As many are weighed for one label. More could not be told apart, and would take long."""


@dataclass
class Pairs:
    images: dict[str, str] = field(default_factory=dict)
    """By label file. An orphan is absent."""
    repeats: list[str] = field(default_factory=list)
    """Label files that are copies of another for the same image."""
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def unused(self) -> dict[str, str]:
        return dict.fromkeys(self.repeats, "copies of other label files")


def pair_by_stem(tree: Tree, labels: Mapping[str, str]) -> Pairs:
    """`labels` gives each label file with the image name that it states, which only breaks ties."""
    index = Index(tree, tree.images)
    fits = {label: found for label in labels if (found := _in_twin_folder(index, label))}
    loose = _elsewhere(index, labels, fits)
    chosen = {
        label: found[0] if len(found) == 1 else _choose(index, label, labels[label], found)
        for label in labels
        if (found := loose.get(label) or fits.get(label, []))
    }
    homes = zip(map(folder_of, chosen), chosen.values(), strict=True)
    false = stand_ins(index, [Pairing(home, path, home == folder_of(path)) for home, path in homes])
    pairs, owners = Pairs(), dict[str, str]()
    for at, (label, image) in enumerate(chosen.items()):
        if at in false:
            continue
        if (owner := owners.setdefault(image, label)) != label:
            if not filecmp.cmp(owner, label, shallow=False):
                raise FrcnnError(
                    f"Cannot tell whether {owner} or {label} labels {image}. Remove one, or give "
                    "the folder of one as --dataset, with --images."
                )
            pairs.repeats.append(label)
            continue
        pairs.images[label] = image
        if label in loose:
            pairs.notes[LOOSE_FOLDER].append(f"{folder_of(label)} = {folder_of(image)}")
        if split_name(label)[0] != split_name(image)[0]:
            pairs.notes[LOOSE_NAME].append(f"{label} = {image}")
    return pairs


def _in_twin_folder(index: Index, label: str) -> list[str]:
    """The namesakes beside `label`, or where `labels/` turns into `images/`."""
    tree, folders = index.tree, index.tree.folders(label)
    found = index.at(stem_key(label), signature(folders))
    among_images = any(map(holds_images, folders)) and not any(map(holds_labels, folders))
    if among_images and not tree.image_root:
        return [path for path in found if folder_of(path) == folder_of(label)]
    return found


def _elsewhere(
    index: Index, labels: Collection[str], fits: dict[str, list[str]]
) -> dict[str, list[str]]:
    """For labels with no photo in their twin folder: the namesakes that the commonest move fits."""
    settled = {label for label, found in fits.items() if not all(map(index.may_be_mask, found))}
    if len(settled) == len(labels):
        return {}
    taken = {path for label in settled for path in fits[label]}
    options = {label: _options(index, label, taken) for label in labels if label not in settled}
    moves = Moves(
        [IN_PLACE] * bool(settled)
        + [move for own in options.values() for move in set(own.values())]
    )
    # One folder of labels may serve several of images, if it labels most of each.
    sizes = Counter(map(folder_of, index.files))
    offered = Counter(folder_of(path) for own in options.values() for path in own)
    homes = {folder_of(label) for label in labels if label in settled or options[label]}
    is_flat = len(homes) == 1 and homes.isdisjoint(sizes)
    found = {}
    for label, own in options.items():
        most = max((moves.votes[move] for move in own.values()), default=0)
        found[label] = [
            path
            for path, move in own.items()
            if moves.votes[move] == most
            and (
                not moves.is_outvoted(index.signature(label), move)
                or (is_flat and 2 * offered[folder_of(path)] > sizes[folder_of(path)])
            )
        ]
    return {label: paths for label, paths in found.items() if paths}


def _options(index: Index, label: str, taken: set[str]) -> dict[str, Move]:
    """The free namesakes whose folders do not contradict `label`'s, each with its move."""
    own = index.signature(label)
    found = index.nearest(stem_key(label), own)
    if len(found) > MOST_NAMESAKES:  # As in `day1/boxes` and `day1/shots`, which differ at the end.
        found = index.beside(stem_key(label), own) or found[:MOST_NAMESAKES]
    moves = {
        path: move_between(own, index.signature(path))
        for path in found
        if not (path in taken or index.may_be_mask(path))
    }
    return {
        path: move
        for path, move in moves.items()
        if not any(are_rivals(*pair) for pair in product(*move))
    }


def _choose(index: Index, label: str, stated: str, found: list[str]) -> str:
    stem = split_name(label)[0]
    names = {class_key(stem), class_key(stated)}

    def merit(path: str) -> tuple[int, ...]:
        return (
            not is_our_picture(path),
            class_key(path[len(folder_of(path)) + 1 :]) in names,
            not index.may_be_mask(path),
            folder_of(path) == folder_of(label),
            len({*index.tree.folders(path)} & {*index.tree.folders(label)}),
            split_name(path)[0] == stem,
        )

    (top, best), (next_top, second) = sorted(((merit(p), p) for p in found), reverse=True)[:2]
    if top == next_top:
        raise FrcnnError(
            f"{label}: cannot tell whether it labels {second} or {best}. "
            "Remove one, or name the images' folder with --images."
        )
    return best
