"""The search at one size, in which a proof and a heuristic take turns."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from committed_gym._support.checks import Ints
from committed_gym.analysis.optima.controllers import tree
from committed_gym.analysis.optima.controllers.arena import score
from committed_gym.analysis.optima.controllers.endless import Endless
from committed_gym.analysis.optima.controllers.timed import Timed
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.tolerance import lowest_tie
from committed_gym.analysis.solvers.values import representable

# So few tables are scored sooner than the walk is compiled.
_FEW = 32
#: The work of one turn, in edges: a few milliseconds. It is never timed, so that results repeat.
TURN = 2 * 10**6


class Entry(NamedTuple):
    """A whole table, of shape (features, size), with its return and its stakes."""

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
        table = np.zeros((len(self.table), size), dtype=np.int64)
        table[:, : self.size] = self.table // self.size * size + self.table % self.size
        return self._replace(table=table)


def entry_of(bounds: Endless | Timed, table: Ints, rival: Entry | None = None) -> Entry:
    """The entry for a table, or `rival` if the table does not beat that."""
    arguments = bounds.arena, table.shape[1], table.ravel(), bounds.horizon
    value = representable(score(*arguments))
    if rival is not None and value <= rival.threshold:
        return rival
    return Entry(table.copy(), value, score(*arguments, gross=True))


class Search:
    """Looks for tables that beat both `best` and `floor`. It can pause after any turn.

    Attributes:
        best: The best table so far. Callers may put a better one in its place.
        finished: Whether there is no such table.
        work: The edges that it has followed, roughly.
    """

    def __init__(self, bounds: Endless | Timed, best: Entry, clock: Clock, floor: float) -> None:
        self.best, self.floor, self.finished = best, floor, False
        self._bounds, (features, size) = bounds, best.table.shape
        self._edges = size * (len(bounds.arena.sight) + 4 * len(bounds.arena.leak))
        self._tree = tree.plant(bounds.arena, features, size)
        self._prepare = functools.partial(bounds.work, size, features * size, clock)

    @property
    def nodes(self) -> int:
        """How many tables, whole or partial, it has looked at."""
        return int(self._tree.counts[tree.NODES])

    @property
    def work(self) -> int:
        return int(self._tree.counts[tree.EFFORT]) * self._edges

    @property
    def bound(self) -> float:
        """No table of this size is worth more."""
        rest = -math.inf if self.finished else tree.highest_bound(self._tree)
        return max(self.best.value, self.floor, rest if self.nodes else math.inf)

    def take_turn(self, nodes: float) -> None:
        """Work for a moment, but not past `nodes` in all."""
        features, size = self.best.table.shape
        actions, counts = self._bounds.arena.actions, self._tree.counts
        few = actions == 1 or (features <= _FEW and actions**features <= min(_FEW, nodes))
        if size == 1 and few and not self.nodes:
            for table in itertools.product(range(actions), repeat=features):
                self._offer(np.array(table))
            self.finished, counts[tree.NODES] = True, actions**features
            return
        limits = int(min(nodes, 2**62)), int(counts[tree.EFFORT]) + 1 + TURN // self._edges
        while True:
            threshold = max(self.best.threshold, self.floor)
            outcome = self._bounds.walk(
                self._bounds.arena, self._tree, self._work, threshold, *limits
            )
            if outcome != tree.PROPOSED:
                break
            self._offer(self._tree.proposal)
            counts[tree.EFFORT] += 30 + TURN // 20 // self._edges
        self.finished = outcome == tree.FINISHED

    @functools.cached_property
    def _work(self) -> Any:
        return self._prepare()

    def _offer(self, table: Ints) -> None:
        self.best = entry_of(self._bounds, table.reshape(self.best.table.shape), self.best)
