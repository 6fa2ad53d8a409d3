"""Shares a budget between the belief MDP, HSVI and simpler problems, and keeps the best bounds."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from committed_gym.analysis.optima.history.belief_mdp import Enumeration
from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.evaluation import BoundedPolicy, evaluated
from committed_gym.analysis.optima.history.exact import solve_belief_mdp
from committed_gym.analysis.optima.history.hsvi import Hsvi
from committed_gym.analysis.optima.history.mdps import estimate
from committed_gym.analysis.optima.history.pomdp import geometric, reduced_pomdp, weight_after
from committed_gym.analysis.optima.history.stages import may_stop_short, within
from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.analysis.solvers.clock import Clock, OutOfTimeError
from committed_gym.analysis.solvers.induction import TooLongError, best_within
from committed_gym.analysis.solvers.process import mdp_process
from committed_gym.analysis.solvers.tolerance import ROUNDING
from committed_gym.model import Model
from committed_gym.policies.history import Graph
from committed_gym.utils.checks import Ints

#: The default gap, as a share of the expected discounted sum of |reward|.
GAP = 1e-6
#: Finds a good deterministic reactive policy within a clock.
Reactive = Callable[[Clock], Optimum]

# The enumeration's head start, in units of work: for any model, and for one that looks promising.
_FIRST_TRY, _HEAD_START = 8e6, 3e9
# Steps past the horizon are first allowed for, rather than cut off, if they weigh less than the
# first. If they weigh less than the second, that is usually enough.
_MINOR, _LIGHT = 0.25, 1e-4
# A backup looks one step further. So where episodes last over this many steps, α-vectors stay far
# below what their policies earn, and good ones are found sooner with a discount.
_MANY_STEPS, _DISCOUNT = 300, 0.99
# The most work for the MDP's bound and for a policy's value, whatever the budget.
_MOST_WORK = 3e9
# The search for a reactive policy is left out past this many edges, for the memory that it takes.
_MOST_EDGES = 2_000_000


class Scheduler:
    """Narrows the bounds on one model. All numbers are in the reduced POMDP's unit."""

    def __init__(
        self,
        model: Model,
        horizon: int | None,
        gap: float | None,
        budget: SolverBudget,
        best_reactive: Reactive | None,
    ) -> None:
        self.model, self.horizon, self.budget = model, horizon, budget
        self.pomdp = pomdp = reduced_pomdp(model)
        self._best_reactive = best_reactive
        self.gap = None if gap is None else gap / pomdp.unit
        self._tail = weight_after(pomdp.stopping, horizon or math.inf)
        self._light_tail = self._tail <= _LIGHT
        self._long = geometric(pomdp.stopping, horizon or math.inf) > _MANY_STEPS
        # The best policy and bounds, apart from those of a run of HSVI that is under way.
        always_0 = Graph(*(np.array(x, np.int64) for x in ([0, 1], [0], [0], [0, 0], [], [])))
        self.best = BoundedPolicy(always_0, *pomdp.range_within(horizon or math.inf))
        self._tried_simpler, self._mdp_at_least = False, -math.inf
        self._evaluated: Graph | None = None
        budget.work += 150 * pomdp.size
        self._enumeration = Enumeration(pomdp, horizon) if budget.spent < 1 else None

    def run(self, show: Callable[[float, float], None]) -> BoundedPolicy:
        """Work until the gap is met or the budget is spent. `show` is told the bounds."""
        while self._enumeration_is_due(0):
            self._enumerate()
            show(self.best.lower, self.best.upper)
        if self._starts_without_horizon():
            self._run_hsvi(None, show)
        self._run_hsvi(self.horizon, show)
        while self._enumeration_is_due(math.inf) and not self._light_tail:
            self._enumerate()
            show(self.best.lower, self.best.upper)
        self._try_simpler_problems()
        self._evaluate(self.best.graph)
        return self.best

    def goal(self, found: BoundedPolicy) -> float:
        """The gap that is small enough."""
        sizes = found.value_scale, abs(found.upper)
        value_scale = max((size for size in sizes if math.isfinite(size)), default=0.0)
        return GAP * value_scale if self.gap is None else max(self.gap, ROUNDING * value_scale)

    def met(self, found: BoundedPolicy) -> bool:
        """Whether the bounds are within the gap."""
        return found.lower >= found.upper or found.upper - found.lower <= self.goal(found)

    def _over(self, found: BoundedPolicy) -> bool:
        # Some time is kept back to work out what the last policy earns.
        kept = (0.1 if self._long else 0.03) if self.budget.clock.share() is not None else 0
        return self.met(found) or self.budget.spent >= 1 - kept

    def _starts_without_horizon(self) -> bool:
        """Whether late steps weigh little, or a stage for each step may cost too much."""
        if self.horizon is None or self._tail == 1:
            return False
        costly = not self._long and may_stop_short(self.pomdp, self.horizon, self.budget)
        return self._tail <= _MINOR or costly

    def _enumeration_is_due(self, searched: float) -> bool:
        enumeration, budget = self._enumeration, self.budget
        if enumeration is None or self._over(self.best) or budget.nodes + 1 >= budget.most_nodes:
            return False
        # HSVI is at its best where late steps weigh little, so there the beliefs must be few.
        likely = enumeration.promising and (enumeration.short or not self._light_tail)
        if likely and enumeration.work < _HEAD_START and budget.spent < 0.5:
            return True
        if enumeration.expanded > budget.most_nodes * (0.75 if likely else 0.1):
            return False
        share = 1 if likely else 1 / 30 if self._light_tail or self.horizon is None else 1 / 3
        hopeless = self._light_tail and not (enumeration.promising or enumeration.short)
        return enumeration.work < _FIRST_TRY / (4 if hopeless else 1) + share * searched

    def _enumerate(self) -> None:
        enumeration = self._enumeration
        assert enumeration is not None
        enumeration.advance(self.budget)
        hopeless = self._light_tail and not enumeration.promising
        if enumeration.complete or enumeration.bytes > self.budget.most_bytes / (1 + 19 * hopeless):
            self._enumeration = None
        if enumeration.complete:
            with self.budget.part(0.9) as part:
                found = solve_belief_mdp(self.pomdp, enumeration.mdp(), self.horizon, part)
            self.best = self.best.joined(found)

    def _run_hsvi(self, horizon: int | None, show: Callable[[float, float], None]) -> None:
        if self._over(self.best):
            return
        try:
            hsvi = Hsvi(self.pomdp, horizon, self.budget)
        except OutOfTimeError:
            return
        # A horizon H changes V*(b_0) by at most γ^H times the extremes of V*.
        below = above = least = 0.0
        if horizon != self.horizon:
            below, above = self._tail * max(hsvi.highest, 0), self._tail * max(-hsvi.lowest, 0)
            least = (below + above) / (2 if self._stages_will_do(hsvi) else 20)
        unmeasured = horizon != self.horizon and not self._light_tail
        checked, self._mdp_at_least = math.inf, max(self._mdp_at_least, hsvi.mdp - below)
        while True:
            bounds = hsvi.lower - below, hsvi.upper + above
            found = self.best.joined(BoundedPolicy(self.best.graph, *bounds))
            show(found.lower, found.upper)
            # HSVI only estimates the value scale. A certificate rests on that of the policy.
            estimated = found._replace(value_scale=hsvi.value_scale)
            if abs(hsvi.gap) < checked and self.met(estimated) and not self.met(found):
                self._keep(found, hsvi)
                self._evaluate(self.best.graph)
                checked = abs(hsvi.gap) / 2
                continue
            goal = self.goal(estimated if checked == math.inf else found)
            goal = 0.999 * max(goal - below - above, least)
            if unmeasured and hsvi.gap <= goal and not self._over(found):
                # The horizon may cost its policy far less than `below`. Then it is worth going on.
                self._evaluate(hsvi.graph())
                lost = max(hsvi.lower - self.best.lower, 0)
                least, unmeasured = min(least, 4 * (lost + above)), False
                continue
            if hsvi.finished or hsvi.gap <= goal or self._over(found):
                break
            if self.budget.spent > (0.4 if self._long else 0.6) and not self._tried_simpler:
                self._tighten(found.upper)
                self._try_simpler_problems()
            elif self._enumeration_is_due(hsvi.work):
                self._enumerate()
            else:
                hsvi.advance(self.budget, goal)
        self._keep(found, hsvi)
        # Over many steps, or within a horizon, its policy may earn far more than its lower bound.
        beaten = found.lower > bounds[0] and not self.met(self.best)
        graph = hsvi.graph() if beaten and (self._long or below) else self.best.graph
        del hsvi  # for its memory
        self._evaluate(graph)

    def _stages_will_do(self, hsvi: Hsvi) -> bool:
        """Whether to hurry from a search with no horizon to one with a stage for each step."""
        if self._light_tail or self._long or self.horizon is None:
            return not self._light_tail
        return within(hsvi.pomdp, self.horizon, self.budget)[1] == self.horizon

    def _keep(self, found: BoundedPolicy, hsvi: Hsvi) -> None:
        if found.lower > self.best.lower:
            self.best = found._replace(graph=hsvi.graph())
        else:
            self._tighten(found.upper)

    def _evaluate(self, graph: Graph) -> None:
        """Raise the lower bound to what a policy earns, if the gap is still open."""
        if not self.met(self.best) and graph is not self._evaluated:
            self._evaluated, least = graph, 1000 * self.pomdp.size * self._long
            with self.budget.part(0.8, min(max(self.budget.work / 4, least), _MOST_WORK)) as part:
                found = evaluated(self.pomdp, graph.stationary(), self.horizon, part)
            if found.graph is self.best.graph:
                self.best = self.best._replace(value_scale=found.value_scale)
            self.best = self.best.joined(found)

    def _try_simpler_problems(self) -> None:
        """Once, take what simpler problems give: the state in view, a discount, and no memory."""
        if not self._tried_simpler:
            self._tried_simpler = True
            for method in self._mdp_bound, self._discounted_policy, self._reactive_policy:
                with contextlib.suppress(OutOfTimeError, TooLongError):
                    if not self.met(self.best):
                        method()

    def _mdp_bound(self) -> None:
        if self.best.upper <= self._mdp_at_least:
            return
        self._require_passes(1)
        with self.budget.part(0.3, _MOST_WORK) as part:
            found = estimate(self.pomdp.process, self.horizon, part)
        self._tighten(found.upper)
        if not found.exact and self.horizon is not None and found.lower < self.best.upper:
            self._require_passes(3)
            clock, work = Clock(self.budget.clock.share(0.3)), int(part.most_work)
            value = best_within(mdp_process(self.model), self.horizon, clock, work)
            self._tighten(value / self.pomdp.unit)

    def _discounted_policy(self) -> None:
        if not self._long or self._over(self.best):
            return
        with self.budget.part(0.4, self.budget.work / 3) as part:
            part.most_nodes = math.ceil(min(self.budget.most_nodes - self.budget.nodes, 2**62) / 2)
            hsvi = Hsvi(self.pomdp.discounted(_DISCOUNT), None, part)
            goal = GAP * (hsvi.highest - hsvi.lowest)
            while not hsvi.finished and hsvi.gap > goal and part.spent < 1:
                hsvi.advance(part, goal)
        self._evaluate(hsvi.graph())

    def _reactive_policy(self) -> None:
        if self._best_reactive is not None and self.pomdp.joint_offsets[-1] <= _MOST_EDGES:
            self._require_passes(10)
            found = self._best_reactive(Clock(self.budget.clock.share(0.3)).at_least_a_moment())
            graph, lower = _reactive_graph(found.policy), found.value / self.pomdp.unit
            self.best = self.best.joined(BoundedPolicy(graph, lower, math.inf))

    def _require_passes(self, passes: int) -> None:
        """Raise `OutOfTimeError` rather than begin work that cannot be interrupted in time."""
        self.budget.clock.at_least_a_moment().check(passes * self.pomdp.seconds_per_pass)

    def _tighten(self, upper: float) -> None:
        self.best = self.best._replace(upper=min(self.best.upper, upper))


def _reactive_graph(actions: Ints) -> Graph:
    """The policy that takes `actions[observation]`. After the first node, each action has one."""
    used, node = np.unique(actions, return_inverse=True)
    first, seen = np.arange(len(used) + 2), np.tile(np.arange(len(actions)), len(used) + 1)
    links = first * len(actions), seen, node[seen] + 1
    return Graph(first, np.zeros_like(first[1:]), np.append(0, used), *links)
