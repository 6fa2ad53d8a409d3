"""Shares a budget between the list of beliefs and the search, and keeps the best of both."""

import contextlib
import math
from collections.abc import Callable

from committed_gym.analysis.optima.history.exact import solve
from committed_gym.analysis.optima.history.findings import Budget, Finding, blind
from committed_gym.analysis.optima.history.listing import Listing
from committed_gym.analysis.optima.history.problem import geometric, problem_of
from committed_gym.analysis.optima.history.search import Search
from committed_gym.analysis.solvers.clock import OutOfTimeError
from committed_gym.analysis.solvers.tolerance import ROUNDING
from committed_gym.analysis.solvers.values import evaluate
from committed_gym.model import Model
from committed_gym.policies.history import HistoryPolicy

#: The default gap, as a share of the expected discounted sum of |reward|.
GAP = 1e-6
# The listing's head start, in units of work: for any model, and for one that looks promising.
_GLANCE, _HEAD_START = 8e6, 3e9
# Steps past the horizon that weigh less than this are first allowed for, rather than cut off.
_LIGHT = 1e-4
# The most pairs of a node and a state on which a policy is evaluated.
_JOINT = 2_000_000


class Methods:
    """Narrows the bounds on one model. All numbers are in the problem's unit.

    Attributes:
        best: The best policy and bounds, apart from those of a search that is under way.
    """

    def __init__(
        self, model: Model, horizon: int | None, gap: float | None, budget: Budget
    ) -> None:
        problem = problem_of(model)
        self.model, self.problem, self.horizon, self.budget = model, problem, horizon, budget
        self.gap = None if gap is None else gap / problem.unit
        self._lowest, self._highest = problem.range_within(horizon or math.inf)
        self._fades = problem.survival ** (horizon or math.inf) <= _LIGHT
        self.best = Finding(blind(), self._lowest, self._highest)
        budget.work += 150 * len(problem.seen)
        self._listing = Listing(problem, horizon) if budget.spent < 1 else None

    def run(self, show: Callable[[float, float], None]) -> Finding:
        """Work until the gap is met or the budget is spent. `show` is told the bounds."""
        while self._listing_is_due(0):
            self._list()
            show(self.best.lower, self.best.upper)
        if self.horizon is not None and self._fades:
            self._search(None, show)
        self._search(self.horizon, show)
        while self._listing_is_due(math.inf) and not self._fades:
            self._list()
            show(self.best.lower, self.best.upper)
        return self.best

    def goal(self, found: Finding) -> float:
        """The gap that is small enough."""
        sizes = found.stakes, abs(found.upper)
        stakes = max((size for size in sizes if math.isfinite(size)), default=0.0)
        return GAP * stakes if self.gap is None else max(self.gap, ROUNDING * stakes)

    def met(self, found: Finding) -> bool:
        """Whether the bounds are within the gap."""
        return found.lower >= found.upper or found.upper - found.lower <= self.goal(found)

    def _over(self, found: Finding) -> bool:
        return self.met(found) or self.budget.spent >= 1

    def _listing_is_due(self, searched: float) -> bool:
        listing, budget = self._listing, self.budget
        if listing is None or self._over(self.best) or budget.nodes + 1 >= budget.most_nodes:
            return False
        # The search is at its best where later steps fade, so there the list must prove short.
        likely = listing.promising and (listing.short or not self._fades)
        if likely and listing.work < _HEAD_START and budget.spent < 0.5:
            return True
        if listing.expanded > budget.most_nodes * (0.75 if likely else 0.1):
            return False
        share = 1 if likely else 1 / 30 if self._fades or self.horizon is None else 1 / 3
        return listing.work < _GLANCE + share * searched

    def _list(self) -> None:
        assert self._listing is not None
        listing = self._listing
        listing.advance(self.budget)
        if listing.complete or listing.failed:
            self._listing = None
        if listing.complete:
            with contextlib.suppress(OutOfTimeError):
                found = solve(listing.mdp(), self.horizon, self.budget)
                self.best = self.best.joined(self._vouched_for(found, listing.dropped))

    def _vouched_for(self, found: Finding, dropped: float) -> Finding:
        """What is true of the model, given what is true of the list of beliefs."""
        problem, steps = self.problem, self.horizon or math.inf
        if self.horizon is not None or problem.survival < 1:
            span = self._highest - self._lowest
            error = dropped * geometric(problem.survival, steps) * span
            return found._replace(lower=found.lower - error, upper=found.upper + error)
        # With no end, the faintest chance of losing for ever is worth -inf. And a loop of beliefs
        # that gains on average may hide such a loop of states.
        if not dropped and (found.lower < math.inf or self._lowest == 0):
            return found
        controller = HistoryPolicy(self.model, found.graph).controller(_JOINT // (problem.root + 1))
        earned = -math.inf if controller is None else evaluate(self.model, controller)
        return found._replace(lower=earned / problem.unit, upper=math.inf)

    def _search(self, horizon: int | None, show: Callable[[float, float], None]) -> None:
        if self._over(self.best):
            return
        try:
            search = Search(self.problem, horizon, self.budget)
        except OutOfTimeError:
            return
        # A horizon gains only by cutting off losses, and loses only by cutting off gains.
        below = above = 0.0
        if horizon is None and self.horizon is not None:
            tail = self.problem.survival**self.horizon
            below, above = tail * max(search.highest, 0), tail * max(-search.lowest, 0)
        while True:
            bounds = search.lower - below, search.upper + above
            found = self.best.joined(Finding(self.best.graph, *bounds, search.stakes))
            show(found.lower, found.upper)
            goal = 0.999 * max(self.goal(found) - below - above, (below + above) / 20)
            if search.finished or search.gap <= goal or self._over(found):
                break
            if self._listing_is_due(search.work):
                self._list()
            else:
                search.advance(self.budget, goal)
        if found.lower > self.best.lower:
            found = found._replace(graph=search.graph())
        self.best = found
