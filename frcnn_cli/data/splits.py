"""Choosing the images to validate on, by their content alone."""

import numpy as np
from numpy.typing import NDArray

from frcnn_cli.data.content.twins import group_twins
from frcnn_cli.data.dataset import Dataset

HELD_OUT_SHARE = 0.15
LEAST_SHARE, MOST_SHARE = 0.05, 0.35
"""What a few large groups, or chance in a small set, may make of that share."""
SHORTEST_CUT_CHAIN = 200
"""No shorter chain of frames is cut merely to fit under `most`."""


def hold_out(
    pool: Dataset, most: int, trained: NDArray[np.bool_], kept_out: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Which images of `pool` to validate on: whole groups of twins, about 15% and up to `most`.

    A group with a `trained` image never validates; any other with a `kept_out` image always
    does. Only those, or the need for one group and for each class, can exceed `most`.
    """
    if not len(pool):
        return np.zeros(0, bool)
    groups, draws = _in_order_of_draw(pool, group_twins(pool, max(most, SHORTEST_CUT_CHAIN)))
    sizes = np.bincount(groups)
    barred = np.bincount(groups, trained) > 0
    pinned = (np.bincount(groups, kept_out) > 0) & ~barred
    free = ~barred & ~pinned
    room = min(most, max(1, int(MOST_SHARE * len(pool))))
    spare = room - sizes[pinned].sum()
    fitting = free & (sizes <= spare)
    filled = np.cumsum(sizes * fitting)
    # In a pool that is mostly barred, the few new images must not all be taken to fill the floor.
    lacking = min(LEAST_SHARE * sizes[~barred].sum(), room / 2) - sizes[pinned].sum()
    wanted = (draws < HELD_OUT_SHARE) | (filled - sizes < lacking)
    held = pinned | (fitting & wanted & (filled <= spare))
    if held.all() and free.any():
        held[np.flatnonzero(free)[-1]] = False

    sides = _Sides(pool, groups, held, free)
    sides.train_every_class()
    sides.validate_every_class(oversized=sizes > room)
    if not held.any() and len(sizes) > 1:
        sides.validate_something(oversized=sizes > room)
    sides.release_down_to(most)
    return held[groups]


def _in_order_of_draw(
    pool: Dataset, groups: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The groups numbered anew by a draw from 0 to 1 that their content fixes, and the draws."""
    least = np.full(groups.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, groups, pool.fingerprints["digest"])
    # The least digest leans low in a large group, but its last bits do not.
    swapped = least << np.uint64(32) | least >> np.uint64(32)
    keys, groups = np.unique(swapped[groups], return_inverse=True)
    return groups, keys / 2.0**64


class _Sides:
    """Moves as few groups as it can across `held`, in place, to put each class on both sides."""

    def __init__(
        self,
        pool: Dataset,
        groups: NDArray[np.int64],
        held: NDArray[np.bool_],
        free: NDArray[np.bool_],
    ) -> None:
        self.held, self.free, self.sizes = held, free, np.bincount(groups)
        objects, count = pool.objects, max(1, len(pool.classes))
        usable = ~objects["difficult"] & ~objects["crowd"]
        pairs = np.unique(groups[objects["image"][usable]] * count + objects["label"][usable])
        owners, self.labels = np.divmod(pairs, count)
        self.starts = np.searchsorted(owners, np.arange(len(held) + 1))
        self.total = np.bincount(self.labels, minlength=count)
        self.validating = np.bincount(self.labels[held[owners]], minlength=count)
        by_class = owners[np.argsort(self.labels, kind="stable")]
        self.groups_of = np.split(by_class, np.cumsum(self.total)[:-1])
        self.rarest_first = sorted(
            np.flatnonzero(self.total).tolist(),
            key=lambda label: (self.total[label], self.groups_of[label].tolist()),
        )

    def train_every_class(self) -> None:
        for label in self.rarest_first:
            if self.validating[label] == self.total[label]:
                movable = self._movable(label, held=True)[::-1]
                if movable:
                    self._move(next(filter(self._is_spare, movable), movable[0]))

    def validate_every_class(self, oversized: NDArray[np.bool_]) -> None:
        for label in self.rarest_first:
            if not self.validating[label] and self.total[label] > 1:
                self._hold_one(self._movable(label, held=False), oversized)

    def validate_something(self, oversized: NDArray[np.bool_]) -> None:
        movable = np.flatnonzero(self.free).tolist()
        if movable and not self._hold_one(movable, oversized):
            # Each group has a class to itself. The smallest costs training least.
            self._move(min(movable, key=lambda group: self.sizes[group]))

    def release_down_to(self, most: int) -> None:
        count = self.sizes[self.held].sum()
        for group in np.flatnonzero(self.held & self.free)[::-1].tolist():
            if count > most and count > self.sizes[group] and self._is_spare(group):
                self._move(group)
                count -= self.sizes[group]

    def _hold_one(self, groups: list[int], oversized: NDArray[np.bool_]) -> bool:
        """Hold out the first group that training can do without, if need be in an exchange."""
        most_of_pool = self.sizes.sum() / 2
        groups = [group for group in groups if self.sizes[group] <= most_of_pool]
        groups.sort(key=lambda group: oversized[group] * self.sizes[group])
        return any(self._hold(group, swap) for swap in (False, True) for group in groups)

    def _hold(self, group: int, swap: bool) -> bool:
        moved = [group]
        self._move(group)
        for label in self._classes(group).tolist():
            if self.validating[label] == self.total[label]:
                others = self._movable(label, held=True)[::-1] if swap else []
                spare = next((o for o in others if o != group and self._is_spare(o)), None)
                if spare is None:
                    for each in moved:
                        self._move(each)
                    return False
                moved.append(spare)
                self._move(spare)
        return True

    def _classes(self, group: int) -> NDArray[np.int64]:
        return self.labels[self.starts[group] : self.starts[group + 1]]

    def _movable(self, label: int, held: bool) -> list[int]:
        groups = self.groups_of[label]
        return groups[self.free[groups] & (self.held[groups] == held)].tolist()

    def _is_spare(self, group: int) -> bool:
        """Whether each class of a held-out group would still validate without it."""
        return bool((self.validating[self._classes(group)] > 1).all())

    def _move(self, group: int) -> None:
        self.held[group] ^= True
        self.validating[self._classes(group)] += 1 if self.held[group] else -1
