"""From links between pictures to groups, of which none is too large to be held out."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph


def connected(pairs: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def cut_chains(
    pairs: NDArray[np.int64],
    lengths: NDArray[np.floating],
    weights: NDArray[np.int64],
    longest: float,
    piece: float,
) -> NDArray[np.int64]:
    """A group for each node. Those that weigh over `longest` are cut into parts up to `piece`.

    Links of length 0 are never cut. `pairs` must be distinct.
    """
    count = len(weights)
    groups = connected(pairs, count)
    too_long = np.flatnonzero(np.bincount(groups, weights) > longest)
    if not len(too_long):
        return groups
    # One more node, linked to each chain, lets one walk cover them all.
    roots = np.unique(groups, return_index=True)[1][too_long]
    ends = np.concatenate([pairs, np.stack([roots, np.full(len(roots), count)], axis=1)])
    costs = np.append(lengths.astype(float), np.zeros(len(roots))) + 1  # 0 would mean no link.
    graph = coo_array((costs, tuple(ends.T.astype(np.int32))), (count + 1, count + 1))
    tree = csgraph.minimum_spanning_tree(graph)
    tree = (tree + tree.T).tocsr()
    order, parents = csgraph.depth_first_order(tree, count)
    order, spans = order[1:], np.ones(count + 1, np.int64)
    for node in order[::-1].tolist():
        spans[parents[node]] += spans[node]
    # In this order the nodes below each one follow it, so a cut takes out one slice.
    stops, above = np.arange(len(order)) + spans[order], tree[order, parents[order]] - 1
    pending = [np.arange(at, stops[at]) for at in np.flatnonzero(parents[order] == count)]
    number = groups.max() + 1
    while pending:
        part = pending.pop()
        totals = np.append(0, np.cumsum(weights[order[part]]))
        ends = np.searchsorted(part, stops[part])
        below = (totals[ends] - totals[:-1]) / totals[-1]
        balance = np.minimum(below, 1 - below) * (above[part] > 0)
        if totals[-1] <= piece or balance.max() * totals[-1] < min(piece / 4, totals[-1] / 20):
            groups[order[part]], number = number, number + 1
            continue
        cut = np.argmax(above[part] * (balance >= 0.6 * balance.max()))
        pending += [part[cut : ends[cut]], np.delete(part, slice(cut, ends[cut]))]
    return groups
