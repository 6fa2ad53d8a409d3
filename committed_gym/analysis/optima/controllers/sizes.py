"""The searches of all sizes on one POMDP, which share what they find."""

import contextlib
import math
import sys
from collections.abc import Container, Iterator

import numpy as np

from committed_gym.analysis.optima.controllers.finite_horizon import FiniteHorizon, tail_after
from committed_gym.analysis.optima.controllers.incumbent import Incumbent, better, keeping_memory
from committed_gym.analysis.optima.controllers.infinite_horizon import InfiniteHorizon
from committed_gym.analysis.optima.controllers.pomdp import TURN, work_of_pass
from committed_gym.analysis.optima.controllers.portfolio import Portfolio, Relaxation
from committed_gym.analysis.optima.controllers.shrinking import MAX_NODES, shrink
from committed_gym.analysis.optima.history import search_histories
from committed_gym.analysis.optima.history.pomdp import reduced_pomdp
from committed_gym.analysis.optima.optimum import Optimum, number
from committed_gym.analysis.solvers.clock import Clock, OutOfTimeError, check_time, now
from committed_gym.analysis.solvers.induction import TooLongError, best_within
from committed_gym.analysis.solvers.phases import edges_of
from committed_gym.analysis.solvers.process import is_deterministic, mdp_process
from committed_gym.analysis.solvers.values import evaluate
from committed_gym.formats.legal import stand_ins
from committed_gym.model import Model
from committed_gym.policies import Controller
from committed_gym.utils.checks import Ints
from committed_gym.utils.progress import Progress

# A size is searched only if its variables have no more choices than this in all, and a pass over
# its afterstates is no more work than this. It then takes well under a gigabyte.
_CHOICES, _PASS = 4 * 10**6, 10**7
# The most memory states of a shrunken policy graph.
_SHRUNK = 1000
# Up to this many edges, a value comes from `evaluate` itself, and so equals it to the last bit.
_QUICK = 100_000
# The history optimum is first asked for after this much work, and again each time that has grown.
_FIRST_HISTORY, _GROWTH = 200 * TURN, 6
# It is asked for at once on a deterministic model of so few states, whose beliefs are mostly few.
_SIMPLE = 200
# After this much work the MDP is solved within the horizon. With no clock, that gets so much more.
_FIRST_MDP, _MDP = 200 * TURN, 1000 * TURN


class Sizes:
    """The incumbent and the upper bound of each size.

    An incumbent also serves all larger sizes, and a bound all smaller ones. If the steps after the
    horizon are worth next to nothing, the search drops the horizon and adds `tail` to its bounds.
    Values, cutoffs and bounds are in the unit of the `ReducedPomdp`.

    Args:
        clock: Limits the work before and after the searches: first bounds, and exact values.
        history: The optimum over all histories, if it is at hand. No size can beat it.
    """

    def __init__(
        self, model: Model, horizon: int | None, clock: Clock, history: Optimum | None = None
    ) -> None:
        self.model, self.horizon, self.history = model, horizon, history
        self._reduced = reduced = reduced_pomdp(model)
        self.unit, self._clock, self._quick = reduced.unit, clock, _QUICK
        self._mdp_due, self._mdp = history is None, math.inf
        self._searches: dict[int, Portfolio] = {}
        self._incumbents: dict[int, Incumbent] = {}
        self._upper = math.inf if history is None else history.upper_bound / self.unit
        self._shrunk: Optimum | None = None
        self._longest = 0.0  # of the recent turns, in seconds
        self.tail = 0.0 if self.horizon is None else tail_after(reduced, self.horizon, clock)
        self._relaxation: Relaxation
        if self.horizon is not None and self.tail == math.inf:
            self._relaxation, self.tail = FiniteHorizon(reduced, self.horizon), 0.0
        else:
            self._relaxation = InfiniteHorizon(reduced, self._clock)
            self._upper = min(self._upper, self._relaxation.upper_bound(self._clock))
        self._upper = min(self._upper, self._range()[1])
        simple = reduced.root <= _SIMPLE and is_deterministic(self._relaxation.pomdp.offsets)
        self._history_due = math.inf if history is not None else 0 if simple else _FIRST_HISTORY
        self._start_from(np.zeros((model.n_features, 1), dtype=np.int64))

    def work_on(self, size: int, clock: Clock, nodes: float | None = None) -> None:
        """Go on with one size until it is solved, the time is up, or it has had `nodes`."""
        most, seconds = math.inf if nodes is None else nodes, clock.left
        if size > 1:
            self._upper = min(self._upper, self._relaxation.upper_bound(clock))
        with Progress(f"best controller of size {size}", 1) as progress:
            while size <= self.largest and not self.settled(size):
                spent = max(self.nodes(size) / most, self.spent(clock, seconds))
                if spent >= 1 and (size > 1 or self.nodes(size)):  # size 1 gets a first node
                    break
                self.take_turn(size, -math.inf, most - self.nodes(size), clock)
                if size > 1 and not self.settled(size):
                    self._ask_history(clock)
                if self.work(size) > _FIRST_MDP:
                    self._solve_mdp(clock, 0.3)
                progress.show(spent, number(self.incumbent(size).value * self.unit))
        run = self._searches[size].annealing if size in self._searches else None
        if run is not None and self.spent(clock, seconds) >= 1 and not self.settled(size):
            self._offer(run.table, clock)  # as the clock cut it short

    def take_turn(self, size: int, cutoff: float, nodes: float, clock: Clock) -> None:
        """Look for one turn for controllers above `cutoff`, at a size that is not settled."""
        if self.bound(size) <= self.incumbent(size).threshold:  # so only the tail is in doubt
            self._restore_horizon()
            return
        if size > 1 and self.history is not self._shrunk:
            self._shrink_history(clock)
            return
        search = self._searches.setdefault(size, Portfolio(self._relaxation))
        best, began, first = self.incumbent(size).padded(size), now(), not search.nodes
        try:
            with clock.at_least_a_moment().enforced():
                found = search.take_turn(best, cutoff, 1 if clock.expired else nodes, clock)
        except OutOfTimeError:
            search.release()  # as the interrupted tree may have skipped a controller
            search.nodes, self._longest = search.nodes + 1, max(self._longest, clock.left)
            return
        # A first turn also sets things up, so it says less about the next.
        self._longest = max(0.99 * self._longest, (now() - began) / (8 if first else 1))
        if found is not best:
            self._incumbents[size] = found

    def _offer(self, table: Ints, clock: Clock | None = None) -> None:
        """Keep a controller if it is the best of its size, and if there is time to evaluate it."""
        size, pomdp, horizon = table.shape[1], self._relaxation.pomdp, self._relaxation.horizon
        with _within(clock or self._clock):
            self._incumbents[size] = better(pomdp, horizon, table, self._incumbents.get(size))

    def focus(self, sizes: Container[int]) -> None:
        """Free the arrays of all other sizes. What they have found and proved stays."""
        for size, search in self._searches.items():
            if size not in sizes:
                search.release()

    def spent(self, clock: Clock, seconds: float) -> float:
        """The share of a clock's `seconds` that is gone. It is 1 if too little is left."""
        left = clock.left
        return 1.0 if left <= 2 * self._longest else 0.0 if left == math.inf else 1 - left / seconds

    @property
    def largest(self) -> int:
        """The largest size that fits in memory."""
        choices = self.model.n_features * self.model.n_actions
        passes = _PASS // work_of_pass(self._relaxation.pomdp, 1)
        return max(1, min(math.isqrt(_CHOICES // choices), passes))

    @property
    def incumbents(self) -> list[Incumbent]:
        """The controllers that searches have found, smallest first."""
        return [self._incumbents[size] for size in sorted(self._incumbents)]

    def incumbent(self, size: int) -> Incumbent:
        """The best controller that has at most this size."""
        return max((c for c in self.incumbents if c.size <= size), key=lambda c: c.value)

    def bound(self, size: int) -> float:
        """No controller of this size is worth more, but for the tail."""
        proved = (search.bound for k, search in self._searches.items() if k >= size)
        return min(self._upper, min(proved, default=math.inf))

    def settled(self, size: int) -> bool:
        """Whether the best controller of this size is known."""
        best = self.incumbent(size)
        return self.bound(size) <= best.threshold and not self._tail_matters(best)

    def nodes(self, size: int | None = None) -> int:
        """The nodes that one size has had, or all."""
        return sum(search.nodes for k, search in self._searches.items() if size in (None, k))

    def work(self, size: int) -> int:
        """The work that one size has had."""
        return self._searches[size].work if size in self._searches else 0

    def optimum(self, size: int) -> Optimum:
        """What is known of one size."""
        best, certified = self.incumbent(size), bool(self.settled(size))
        value = (best.value - self.tail * self._tail_matters(best)) * self.unit
        if best.size * edges_of(self.model) <= self._quick or self._tail_matters(best):
            self._quick = 0  # if the time runs out, no other size tries again
            with _within(self._clock):
                value = evaluate(self.model, _controller(self.model, best), self.horizon)
                self._quick = _QUICK
        if not certified:
            self._solve_mdp(self._clock, 0.1)
        bound = min((self.bound(size) + self.tail) * self.unit, self._mdp)
        certified |= bound <= value
        bound = value if certified else bound
        best = keeping_memory(self._relaxation.pomdp, best) if best.size > 1 else best
        policy = _controller(self.model, best.padded(size)).named(self.model)
        return Optimum(value, policy, certified, float(bound), self.nodes(size), size)

    def _start_from(self, table: Ints) -> None:
        """Offer a first controller. With no time to evaluate it, it gets the lowest value."""
        self._offer(table)
        self._incumbents.setdefault(table.shape[1], Incumbent(table, self._range()[0], 0.0))

    def _range(self) -> tuple[float, float]:
        return self._reduced.range_within(self._relaxation.horizon or math.inf)

    def _solve_mdp(self, clock: Clock, share: float) -> None:
        """Once, look for the exact `mdp_value`. The relaxation is coarser on long horizons."""
        if self._mdp_due and self.horizon is not None:
            self._mdp_due, most = False, _MDP if clock.left == math.inf else sys.maxsize
            with contextlib.suppress(TooLongError), _within(Clock(clock.share(share))):
                check_time(len(self.model.underlying.transitions.state))
                self._mdp = best_within(mdp_process(self.model), self.horizon, Clock(None), most)
                self._upper = min(self._upper, self._mdp / self.unit + self.tail)

    def _shrink_history(self, clock: Clock) -> None:
        """Offer the smallest controller that is found to act like the policy over histories."""
        assert self.history is not None
        self._shrunk, graph = self.history, self.history.policy.stationary().controller(MAX_NODES)
        if graph is not None:
            largest, clock = min(self.largest, _SHRUNK), Clock(clock.share(0.3))
            if (table := shrink(self._relaxation.pomdp, graph, largest, clock)) is not None:
                self._offer(table)

    def _ask_history(self, clock: Clock) -> None:
        """Now and then, work on the optimum over all histories, whose bound holds for all sizes."""
        work = sum(search.work for search in self._searches.values())
        if work < self._history_due or clock.expired:
            return
        best = self.incumbent(self.largest)
        gap = (best.threshold - best.value) / 4 * self.unit if math.isfinite(best.value) else 0
        allowed = max(work, _FIRST_HISTORY // 4)
        beliefs = 1 + allowed // (50_000 + 10 * work_of_pass(self._relaxation.pomdp, 1))
        history = search_histories(
            self.model, gap, clock.share(0.25), horizon=self.horizon, nodes=beliefs
        )
        self._history_due = math.inf if history.certified else _GROWTH * allowed
        self.history = history
        self._upper = min(self._upper, history.upper_bound / self.unit)

    def _tail_matters(self, best: Incumbent) -> bool:
        return self.tail > 0 and self.tail > best.threshold - best.value

    def _restore_horizon(self) -> None:
        """Start again with the horizon, because returns are so small that the tail matters."""
        assert self.horizon is not None
        self._upper += self.tail
        self._relaxation, self.tail = FiniteHorizon(self._reduced, self.horizon), 0.0
        incumbents, self._incumbents = self.incumbents, {}
        for best in incumbents:
            self._start_from(best.table)
        for size, search in self._searches.items():
            self._searches[size] = Portfolio(self._relaxation, search.nodes)


@contextlib.contextmanager
def _within(clock: Clock) -> Iterator[None]:
    """Give up on a block when the time is up, though not before it has had a moment."""
    with contextlib.suppress(OutOfTimeError), clock.at_least_a_moment().enforced():
        yield


def _controller(model: Model, best: Incumbent) -> Controller:
    """A heuristic may propose an illegal action, which amounts to the first legal one."""
    actions, memories = np.divmod(best.table.T, best.size)
    return Controller(stand_ins(model.legal)[np.arange(model.n_features), actions], memories)
