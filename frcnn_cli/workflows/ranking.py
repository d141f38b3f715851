"""`detect --rank`: the order in which to label photos, so that each teaches the model the most."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from frcnn_cli.data.content.survey import survey
from frcnn_cli.data.content.twins import group_twins
from frcnn_cli.data.dataset import OBJECT, Dataset
from frcnn_cli.models.io.info import ModelInfo


class Ranked(NamedTuple):
    image: str
    rank: int
    """From 1, for the one to label first."""
    doubt: float
    """The mistakes that the model expects to make in it."""
    note: str


def rank_photos(doubts: Mapping[str, float], info: ModelInfo) -> list[Ranked]:
    """By doubt. Near-copies of an earlier photo come after, and last what the model trained on."""
    paths = sorted(doubts, key=lambda path: -doubts[path])
    rows, names = survey([str(Path(path).absolute()) for path in paths])[0], np.array(paths)
    photos = Dataset(
        info.classes, names, names, rows["size"], np.zeros(0, OBJECT), fingerprints=rows
    )
    seen = info.training and info.training.seen
    is_trained = seen.trained_on(photos) if seen else np.zeros(len(paths), bool)
    firsts: dict[int, str] = {}
    turns = []
    for path, group, trained in zip(paths, group_twins(photos).tolist(), is_trained, strict=True):
        if trained:
            turns.append((2, path, "trained on already"))
        elif (first := firsts.setdefault(group, path)) != path:
            turns.append((1, path, f"like {first}"))
        else:
            turns.append((0, path, ""))
    turns.sort(key=lambda turn: turn[0])
    return [Ranked(path, at, doubts[path], note) for at, (_, path, note) in enumerate(turns, 1)]
