"""The searches of all sizes on one problem, which share what they find."""

import math

import numpy as np

from committed_gym._support.progress import Progress
from committed_gym.analysis.optima.controllers.endless import Endless
from committed_gym.analysis.optima.controllers.search import Entry, Search, entry_of
from committed_gym.analysis.optima.controllers.timed import Timed
from committed_gym.analysis.optima.history.problem import problem_of
from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.tolerance import ROUNDING
from committed_gym.analysis.solvers.values import checked_horizon, checked_model, evaluate
from committed_gym.model import Model
from committed_gym.policies import Controller


class Sizes:
    """The best controller known of each size, and what has been proved about it.

    Values within are in the problem's unit.

    Args:
        model: The environment.
        horizon: Count only this many steps.
        history: The optimum over all histories, if it is at hand. No size can beat it.
    """

    def __init__(self, model: Model, horizon: int | None, history: Optimum | None = None) -> None:
        self.model, self.history = checked_model(model), history
        self.horizon = None if horizon is None else checked_horizon(horizon)
        self.problem = problem = problem_of(model)
        self._searches: dict[tuple[int, float], Search] = {}
        self._entries: dict[int, Entry] = {}
        self._bounds: Endless | Timed
        # Where the discount leaves next to nothing for the steps after the horizon, the search
        # does without the horizon, and allows for that `_tail`.
        self._tail, weight = 0.0, problem.survival ** (self.horizon or math.inf)
        if self.horizon is not None and weight > ROUNDING:
            self._bounds = Timed(problem, self.horizon)
        else:
            self._bounds = Endless(problem)
            if self.horizon is not None:
                self._tail = weight * max(map(abs, problem.range_within(math.inf)))
        self._entries[1] = entry_of(self._bounds, np.zeros((model.n_features, 1), dtype=np.int64))

    def best(self, size: int, clock: Clock, nodes: float | None = None) -> Optimum:
        """Go on with the search at one size, until it has a proof or a budget is spent."""
        most, seconds = math.inf if nodes is None else nodes, clock.left
        with Progress(f"best controller of size {size}", 1) as progress:
            while not self.settled(size):
                search = self.take_turn(size, clock, 1 if clock.expired else most)
                spent = max(search.nodes / most, clock.expired)
                if spent >= 1:
                    break
                if seconds < math.inf:
                    spent = max(spent, 1 - clock.left / seconds)
                progress.show(spent, f"{search.best.value * self.problem.unit:.6g}")
        return self.optimum(size)

    def take_turn(self, size: int, clock: Clock, nodes: float, floor: float = -math.inf) -> Search:
        """Let the search for tables of this size that beat `floor` work for a moment."""
        best = self.entry(size)
        if (search := self._searches.get((size, floor))) is None:
            search = self._searches[size, floor] = Search(self._bounds, best, clock, floor)
        search.best = best
        search.take_turn(nodes)
        self._entries[size] = best = search.best
        if self._tail > best.threshold - best.value and self.settled(size):
            self._count_time()
        return search

    def entry(self, size: int) -> Entry:
        """The best table of this size, which may be a smaller one's."""
        known = (entry for k, entry in sorted(self._entries.items()) if k <= size)
        best = max(known, key=lambda entry: entry.value)
        return best if best.size == size else best.padded(size)

    def bound(self, size: int) -> float:
        """No controller of this size is worth more, but for the tail."""
        bounds = [search.bound for (k, _), search in self._searches.items() if k >= size]
        if self.history is not None:
            bounds.append(self.history.upper_bound / self.problem.unit)
        return min([self._bounds.ceiling, *bounds])

    def settled(self, size: int) -> bool:
        """Whether the best table of this size is known."""
        return self.bound(size) <= self.entry(size).threshold

    def optimum(self, size: int) -> Optimum:
        """What is known of one size."""
        entry = self.entry(size)
        policy = Controller(*np.divmod(entry.table.T, size)).named(self.model)
        value = evaluate(self.model, policy, self.horizon)
        certified = self.settled(size) and self._tail <= max(0, entry.threshold - entry.value)
        bound = value if certified else (self.bound(size) + self._tail) * self.problem.unit
        nodes = sum(search.nodes for (k, _), search in self._searches.items() if k == size)
        return Optimum(value, policy, bool(certified), float(max(value, bound)), nodes, size)

    def _count_time(self) -> None:
        """Start again with the horizon, because returns are so small that the tail matters."""
        assert self.horizon is not None
        self._bounds, self._tail, self._searches = Timed(self.problem, self.horizon), 0.0, {}
        self._entries = {k: entry_of(self._bounds, e.table) for k, e in self._entries.items()}
