"""A table given by entries with wildcards, in which a later entry overrides an earlier one."""

import math
from array import array
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import grid

#: In the place of an index: every index.
ANY = -1


class Entries:
    """Stores entries as they were written, so that a wildcard costs nothing until it is read."""

    def __init__(self, *shape: int) -> None:
        self.shape, self.size = shape, math.prod(shape)
        self._indices, self._values, self._lines = array("q"), array("d"), array("q")

    def __len__(self) -> int:
        return len(self._values)

    def add(self, index: Sequence[int], value: float, line: int) -> None:
        """Add one entry. A short index ends in wildcards."""
        self._indices.extend([*index, *[ANY] * (len(self.shape) - len(index))])
        self._values.append(value)
        self._lines.append(line)

    def extend(self, index: Sequence[Any], values: Floats, lines: Any) -> None:
        """Add an entry for each of `values`. The other arguments broadcast."""
        *columns, lines, _ = np.broadcast_arrays(*index, lines, values)
        self._indices.frombytes(np.column_stack(columns).astype(np.int64).tobytes())
        self._values.frombytes(values.tobytes())
        self._lines.frombytes(lines.astype(np.int64).tobytes())

    def place(self, *index: Ints) -> Ints:
        """The number of each place in the table, whose last axis changes fastest."""
        return np.asarray(np.ravel_multi_index(index, self.shape), dtype=np.int64)

    def values_at(self, places: Ints) -> Floats:
        """The value at each of some places, which is 0 where no entry gives one."""
        return np.append(self._values, 0.0)[self._latest(places)]

    def lines_at(self, places: Ints) -> Ints:
        """The line that set each of some places, or 0 if none did."""
        return np.append(self._lines, 0).astype(int)[self._latest(places)]

    def spread(self) -> tuple[float, int]:
        """How many places the entries other than 0 cover, with repeats, and the widest's line."""
        widths = np.where(self._table == ANY, self.shape, 1.0).prod(axis=1) * self._nonzero
        return float(widths.sum()), self._lines[widths.argmax()] if len(self) else 0

    def depends_on(self, axis: int) -> bool:
        """Whether any entry names an index of this axis."""
        return any(given[axis] for given in self._patterns)

    def nonzero(self) -> tuple[Ints, Floats]:
        """The places that do not hold 0, in order, and their values."""
        if self.size <= 2 * self.spread()[0]:
            places = np.arange(self.size)
        else:
            parts = [np.empty(0, dtype=np.int64)]
            for given, (corners, entries) in self._patterns.items():
                if len(corners := corners[self._nonzero[entries]]):
                    parts.append(self._covered(given, corners).ravel())
            places = np.sort(np.concatenate(parts))
            places = places[np.diff(places, prepend=-1) > 0]
        values = self.values_at(places)
        return places[values != 0], values[values != 0]

    def _latest(self, places: Ints) -> Ints:
        """The last entry that covers each place, or -1."""
        if self.size <= 2 * len(places):  # then filling the table is quicker than searching it
            latest = np.full(self.size, -1)
            for given, (corners, entries) in self._patterns.items():
                covered = self._covered(given, corners)
                latest[covered] = np.maximum(latest[covered], entries[:, None])
            return latest[places]
        latest, index = np.full(len(places), -1), np.unravel_index(places, self.shape)
        for given, (corners, entries) in self._patterns.items():
            wanted = self.place(*(axis * known for axis, known in zip(index, given, strict=True)))
            found = np.searchsorted(corners, wanted, side="right") - 1
            latest = np.maximum(latest, np.where(corners[found] == wanted, entries[found], -1))
        return latest

    def _covered(self, given: tuple[bool, ...], corners: Ints) -> Ints:
        """A row of places for each entry of a pattern."""
        free = [1 if known else size for size, known in zip(self.shape, given, strict=True)]
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(free))]
        return corners[:, None] + grid(free, strides)

    @cached_property
    def _table(self) -> Ints:
        return np.array(self._indices, dtype=np.int64).reshape(-1, len(self.shape))

    @cached_property
    def _nonzero(self) -> Any:
        return np.array(self._values) != 0

    @cached_property
    def _patterns(self) -> dict[tuple[bool, ...], tuple[Ints, Ints]]:
        """For each choice of axes that are given: the sorted first places, and their last entry."""
        patterns, given = {}, self._table != ANY
        codes = given @ (1 << np.arange(len(self.shape)))
        for code in np.unique(codes):
            entries = np.flatnonzero(codes == code)[::-1]
            corners = self.place(*np.maximum(self._table[entries], 0).T)
            corners, last = np.unique(corners, return_index=True)
            patterns[tuple(given[entries[0]].tolist())] = corners, entries[last]
        return patterns
