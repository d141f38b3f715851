"""Pairing for labels and lists that state each file's name."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, cached_property
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from frcnn_cli.data.class_names import class_key
from frcnn_cli.data.folder_names import Folders, are_rivals, signature
from frcnn_cli.data.media.images import SUFFIXES
from frcnn_cli.data.media.marks import is_our_picture
from frcnn_cli.data.pairing.index import LOOSE_FOLDER, LOOSE_NAME, Index, stem_key
from frcnn_cli.data.pairing.moves import IN_PLACE, Move, Moves, move_between
from frcnn_cli.data.pairing.stand_ins import Pairing, stand_ins
from frcnn_cli.data.tree import Tree, folder_of, split_name
from frcnn_cli.errors import FrcnnError

_SAME_NAME, _OTHER_CASE, _OTHER_SUFFIX = range(3)
_EXACT_PATH, _TWIN_FOLDER, _SUBFOLDER, _OTHER_FOLDER = range(4)
_ABSOLUTE = re.compile(r"/|~|[A-Za-z]:/")


class Mention(NamedTuple):
    name: str
    label_file: str
    split: str | None = None


class _Match(NamedTuple):
    name_gap: int
    folder_gap: int
    path: str
    move: Move = IN_PLACE


def as_path(name: str) -> str:
    """A stated name with forward slashes; of an address such as Label Studio's, the file's part."""
    name = name.strip().replace("\\", "/")
    if "?d=" in name or "://" in name:
        address = urlsplit(re.sub("//[^/]*", "", name, count=1))
        return "/" + parse_qs(address.query).get("d", [unquote(address.path)])[0].lstrip("/")
    return name


def find_mentioned(
    tree: Tree, files: list[str], mentions: Sequence[Mention]
) -> tuple[list[str | None], dict[str, list[str]]]:
    """The one of `files` that each mention means, or None; and the loose pairings, by kind."""
    mentions = [mention._replace(name=as_path(mention.name)) for mention in mentions]
    finder = _Finder(tree, files, mentions)
    options = [finder.options(mention) for mention in mentions]
    moves = Moves(move for own in options for move in {match.move for match in own})
    with_folders = {mention.label_file for mention in mentions if "/" in mention.name}
    matches = [
        _choose(mention, own, moves, mention.label_file in with_folders)
        for mention, own in zip(mentions, options, strict=True)
    ]
    matched = [(at, match) for at, match in enumerate(matches) if match]
    origins = [(mention.label_file, mention.name.rpartition("/")[0]) for mention in mentions]
    pairings = [Pairing(origins[at], m.path, m.folder_gap == _EXACT_PATH) for at, m in matched]
    for false in stand_ins(finder.index, pairings):
        matches[matched[false][0]] = None
    claims: dict[str, tuple[_Match, Mention]] = {}
    for match, mention in zip(matches, mentions, strict=True):
        if match and (match.path not in claims or match < claims[match.path][0]):
            claims[match.path] = match, mention

    found: list[str | None] = []
    notes = defaultdict(list)
    for match, mention in zip(matches, mentions, strict=True):
        if match and (match.name_gap or match.folder_gap > _TWIN_FOLDER):
            best, owner = claims[match.path]
            same_name = class_key(owner.name) == class_key(mention.name)
            if best == match and not same_name:
                raise FrcnnError(
                    f"{mention.label_file}: cannot tell whether {match.path} is {owner.name} or "
                    f"{mention.name}. Put the files in the folders that the labels name."
                )
            if not (same_name and best.folder_gap == match.folder_gap):
                match = None  # The file is that of a label that fits it better.
            elif match.name_gap and split_name(mention.name)[1] in SUFFIXES:
                notes[LOOSE_NAME].append(f"{mention.name} = {match.path}")
            elif match.folder_gap > _TWIN_FOLDER and (
                "/" in mention.name or moves.is_outvoted((), match.move)
            ):
                notes[LOOSE_FOLDER].append(
                    f"{mention.name.rpartition('/')[0] or mention.label_file} = "
                    f"{folder_of(match.path)}"
                )
        found.append(match.path if match else None)
    return found, notes


def _choose(
    mention: Mention, options: list[_Match], moves: Moves, states_folders: bool
) -> _Match | None:
    if len(options) == 1 and options[0].move == IN_PLACE:
        return options[0]
    if states_folders:
        stated, is_foreign = (
            signature(_stated_folders(mention.name)),
            bool(_ABSOLUTE.match(mention.name)),
        )
        # Labels from several machines have several roots, each of which leads to the set's own.
        options = [
            m
            for m in options
            if (is_foreign and not m.move[1]) or not moves.is_outvoted(stated, m.move, is_foreign)
        ]

    def rank(match: _Match) -> tuple[float, ...]:
        return match.name_gap, match.folder_gap, -moves.votes[match.move]

    best = min(map(rank, options), default=None)
    tied = [match for match in options if rank(match) == best]
    if len(tied) > 1:
        tied = [match for match in tied if not is_our_picture(match.path)] or tied
    if len(tied) > 1:
        raise FrcnnError(
            f"{mention.label_file}: cannot tell whether {mention.name} is {tied[0].path} or "
            f"{tied[1].path}. Remove one, or name the images' folder with --images."
        )
    return tied[0] if tied else None


def _stated_folders(name: str) -> Folders:
    return tuple(part for part in name.split("/")[:-1] if part not in ("", ".", ".."))


class _Finder:
    def __init__(self, tree: Tree, files: list[str], mentions: Sequence[Mention]) -> None:
        self.tree, self.index, self.files, self.mentions = (
            tree,
            Index(tree, files),
            set(files),
            mentions,
        )
        self._exact_folders = cache(self._folders_to_try)
        self._twin_folders = cache(self._folders_alike)

    def _folders_alike(self, label_folder: str, stated: str) -> list[str]:
        folders = self.tree.folders(label_folder + os.sep) + _stated_folders(stated)
        return self._signatures.get(signature(folders), [])

    def _folders_to_try(self, label_folder: str, stated: str) -> list[str]:
        tree = self.tree
        bases = [label_folder, str(tree.root)] if tree.has_own_images else []
        bases += [str(tree.image_root)] if tree.image_root else []
        return [tree.as_walked(os.path.join(base, stated)) for base in dict.fromkeys(bases)]

    def options(self, mention: Mention) -> list[_Match]:
        return self._as_spelled(mention) or self._as_spelled(
            mention._replace(name=unquote(mention.name))
        )

    def _as_spelled(self, mention: Mention) -> list[_Match]:
        stated, slash, last = mention.name.rpartition("/")
        may_lie_outside = (
            self.tree.has_own_images and mention.name.startswith(("/", ".."))
        ) or ":" in stated
        exact = self._exact_folders(folder_of(mention.label_file), stated + slash)
        for folder in exact:
            path = f"{folder}{os.sep}{last}"
            if path in self.files or (may_lie_outside and self._is_outside(path)):
                return [_Match(_SAME_NAME, _EXACT_PATH, path)]
        if stated.strip("./") and not self._folders.isdisjoint(exact):
            # The stated folder is there, so its twins hold other pictures.
            found = self._loosely(mention, last)
            return [m for m in found if m.folder_gap > _TWIN_FOLDER or folder_of(m.path) in exact]
        # Most files lie in the one twin folder, which is far quicker to try than the index.
        twins = self._twin_folders(folder_of(mention.label_file), stated + slash)
        if len(twins) == 1 and (path := f"{twins[0]}{os.sep}{last}") in self.files:
            return [_Match(_SAME_NAME, _TWIN_FOLDER, path)]
        return self._loosely(mention, last)

    def _is_outside(self, path: str) -> bool:
        """A stated path may lead out of the dataset's folder, to a file of the kind sought."""
        return split_name(path)[1] in self._suffixes and os.path.isfile(path)

    @cached_property
    def _suffixes(self) -> Collection[str]:
        return SUFFIXES if self.index.files is self.tree.images else ()

    def _loosely(self, mention: Mention, name: str) -> list[_Match]:
        has_suffix = split_name(name)[1] in (*SUFFIXES, ".xml")
        stem = stem_key(name if has_suffix else f"{name}.")
        stated = signature(_stated_folders(mention.name))
        home = signature(self.tree.folders(mention.label_file))
        twins = self.index.at(stem, home + stated)
        matches = [self._match(name, path, _TWIN_FOLDER, IN_PLACE) for path in twins]
        if not any(match and match.name_gap == _SAME_NAME for match in matches):
            for path in self.index.nearest(stem, stated):
                actual = self.index.signature(path)
                move = move_between(
                    stated, actual[len(home) :] if actual[: len(home)] == home else actual
                )
                if path not in twins and (gap := self._folder_gap(mention, home, stated, path)):
                    matches.append(
                        self._match(name, path, gap, IN_PLACE if gap == _TWIN_FOLDER else move)
                    )
        return list(filter(None, matches))

    def _match(self, name: str, path: str, folder_gap: int, move: Move) -> _Match | None:
        actual = class_key(path[len(folder_of(path)) + 1 :])
        if actual == class_key(name) and not (
            folder_gap > _TWIN_FOLDER and self.index.may_be_mask(path)
        ):
            return _Match(
                _SAME_NAME if path.endswith(name) else _OTHER_CASE, folder_gap, path, move
            )
        is_photo = not (self.index.may_be_mask(path) or is_our_picture(path))
        return _Match(_OTHER_SUFFIX, folder_gap, path, move) if is_photo else None

    def _folder_gap(
        self, mention: Mention, home: Folders, stated: Folders, path: str
    ) -> int | None:
        """How far `path` lies from where the labels put it; None if that contradicts them."""
        actual, split = self.index.signature(path), self.tree.split_of(path)
        if actual[: len(home)] == home:
            actual = actual[len(home) :]
        elif home in self._places and not stated:
            return None  # The label file's folder has images of its own.
        if not stated:
            if split and split != mention.split and mention.split in self._splits:
                return None
            is_its_own = actual[-1:] == signature((split_name(mention.label_file)[0],)) != ()
            return _TWIN_FOLDER if is_its_own or (split and split == mention.split) else _SUBFOLDER
        while stated and actual and stated[-1] == actual[-1]:
            stated, actual = stated[:-1], actual[:-1]
        if stated and stated[-1] in self._actual_names and stated[-1] not in home:
            return None  # The folder that the labels name is there, and lacks this file.
        if not (stated and actual):
            return _SUBFOLDER
        # Only a path from another machine may have had its folder renamed on the way.
        renamed = _ABSOLUTE.match(mention.name) and not are_rivals(stated[-1], actual[-1])
        is_free = actual[-1] not in self._stated_names
        fits_split = split in (None, mention.split) or mention.split not in self._splits
        return _OTHER_FOLDER if renamed and is_free and fits_split else None

    @cached_property
    def _folders(self) -> set[str]:
        return set(map(folder_of, self.files))

    @cached_property
    def _signatures(self) -> dict[Folders, list[str]]:
        """The folders that hold files, by their signature."""
        found = defaultdict(list)
        for folder in self._folders:
            found[self.index.signature(folder + os.sep)].append(folder)
        return found

    @cached_property
    def _places(self) -> set[Folders]:
        return {each[:depth] for each in self._signatures for depth in range(1, len(each) + 1)}

    @cached_property
    def _actual_names(self) -> set[str]:
        return {name for each in self._signatures for name in each}

    @cached_property
    def _stated_names(self) -> set[str]:
        return {name for each in self.mentions for name in signature(_stated_folders(each.name))}

    @cached_property
    def _splits(self) -> set[str]:
        return set(filter(None, map(self.tree.split_of, self.files)))
