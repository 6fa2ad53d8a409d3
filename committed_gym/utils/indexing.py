"""Ragged arrays, stored flat beside the offsets at which their groups begin."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.limits import MAX_TRANSITIONS

#: Work on so many entries at a time needs little memory, and stays in the cache.
PIECE = 200_000


def offsets_of(groups: Ints, count: int) -> Ints:
    """Where each of `count` groups begins in a sorted array, and where the last one ends."""
    return np.append(0, np.bincount(groups, minlength=count).cumsum())


def sums_by(groups: Ints, values: Any, count: int = 0) -> Floats:
    """The sum of `values` in each group, for at least `count` groups."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def groups_of(offsets: Ints) -> Ints:
    """The inverse of `offsets_of`."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def listable(count: int) -> int:
    """`count`, if so many transitions may be listed."""
    if count > MAX_TRANSITIONS:
        raise ValueError(f"this needs {count:,} transitions, past the limit of {MAX_TRANSITIONS:,}")
    return count


def pieces(counts: Any) -> Iterator[Ints]:
    """The indices of groups with these counts, in runs that each hold about `PIECE` entries."""
    ends = np.cumsum(counts)
    if ends[-1] <= PIECE:
        return iter([np.arange(len(ends))])
    cuts = ends.searchsorted(np.arange(PIECE, ends[-1], PIECE)) + 1
    return filter(len, np.split(np.arange(len(ends)), cuts))


def expand(low: Ints, high: Ints) -> tuple[Ints, Ints]:
    """Each index from `low[i]` up to `high[i]`, for every i: returns the i and the index."""
    counts = high - low
    total = listable(int(counts.sum()))
    source = np.repeat(np.arange(len(low)), counts)
    return source, np.arange(total) + (low + counts - counts.cumsum())[source]


def ranked(keys: Ints, count: int) -> tuple[Ints, Ints]:
    """The distinct keys, which are below `count`, in order, and the place of each key in those."""
    if count > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.zeros(count, dtype=bool)  # a table needs no sorting
    occurs[keys] = True
    return np.flatnonzero(occurs), (occurs.cumsum() - 1)[keys]


def first_met(keys: Ints, count: int) -> tuple[Ints, Ints]:
    """As `ranked`, but the distinct keys come in the order in which they first occur."""
    distinct, ranks = ranked(keys, count)
    first = np.full(len(distinct), len(keys))
    np.minimum.at(first, ranks, np.arange(len(keys)))
    places = ranked(first, len(keys))[1]
    distinct[places] = distinct.copy()
    return distinct, places[ranks]


def grid(sizes: Sequence[int], weights: Sequence[int]) -> Ints:
    """The weighted sum of each index of an array of this shape. The last axis changes fastest."""
    sums = np.zeros(1, dtype=np.int64)
    for size, weight in zip(sizes[::-1], weights[::-1], strict=True):
        sums = (weight * np.arange(size)[:, None] + sums).ravel()
    return sums


def fewest_steps(starts: Ints, sources: Ints, targets: Ints, count: int) -> Floats:
    """The fewest moves from a start to each node, which is inf where none leads."""
    from scipy.sparse import csgraph, csr_array

    ends = sources.astype(np.int32), targets.astype(np.int32)
    graph = csr_array((np.ones(len(sources)), ends), shape=(count, count))
    steps: Floats = csgraph.dijkstra(graph, indices=starts, unweighted=True, min_only=True)
    return steps
