"""How a set's images lie apart from where its labels put them, judged from all of them."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from frcnn_cli.data.folder_names import Folders

Move = tuple[Folders, Folders]
"""The folders that differ: `boxes/cam1` becomes `shots/cam1` by the move (`boxes`, `shots`)."""
IN_PLACE: Move = ((), ())


@lru_cache(maxsize=1 << 16)
def move_between(stated: Folders, actual: Folders) -> Move:
    while stated and actual and stated[-1] == actual[-1]:
        stated, actual = stated[:-1], actual[:-1]
    while stated and actual and stated[0] == actual[0]:
        stated, actual = stated[1:], actual[1:]
    return stated, actual


class Moves:
    """Each possible pairing votes for its move. Any file that lies in place outweighs them all."""

    def __init__(self, moves: Iterable[Move]) -> None:
        self.votes: dict[Move, float] = dict(Counter(moves))
        if IN_PLACE in self.votes:
            self.votes[IN_PLACE] = math.inf
        self._most: dict[Folders, float] = {}
        for (start, _), votes in self.votes.items():
            self._most[start] = max(votes, self._most.get(start, 0))

    def is_outvoted(self, stated: Folders, move: Move, foreign: bool = False) -> bool:
        """Whether a commoner move applies to `stated`: then its file is missing from there.

        A `foreign` path, from another machine, cannot be expected to lie in place.
        """
        spans = (
            stated[start:end]
            for end in range(len(stated) + 1)
            for start in range(end + 1 - foreign)
        )
        return any(self._most.get(span, 0) > self.votes[move] for span in spans)
