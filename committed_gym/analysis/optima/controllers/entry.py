"""A whole controller with its score."""

import math
from typing import NamedTuple

import numpy as np

from committed_gym._support.checks import Ints
from committed_gym.analysis.optima.controllers.arena import Arena, score
from committed_gym.analysis.solvers.tolerance import lowest_tie
from committed_gym.analysis.solvers.values import representable


class Entry(NamedTuple):
    """A table of shape (features, size) with no open slot, its return and its stakes."""

    table: Ints
    value: float
    stakes: float

    @property
    def size(self) -> int:
        """The number of memory states."""
        return int(self.table.shape[1])

    @property
    def threshold(self) -> float:
        """The highest value that ties with this one."""
        return -lowest_tie(-self.value, self.stakes if math.isfinite(self.stakes) else 0.0)

    def padded(self, size: int) -> "Entry":
        """The same controller, with more memory states that it never enters."""
        if size == self.size:
            return self
        table = np.zeros((len(self.table), size), dtype=np.int64)
        table[:, : self.size] = self.table // self.size * size + self.table % self.size
        return self._replace(table=table)


def entry_of(arena: Arena, horizon: int | None, table: Ints, rival: Entry | None = None) -> Entry:
    """The entry for a table, or `rival` if the table does not beat that."""
    arguments = arena, table.shape[1], table.ravel(), horizon
    value = representable(score(*arguments))
    if rival is not None and value <= rival.threshold:
        return rival
    return Entry(table.copy(), value, score(*arguments, gross=True))
