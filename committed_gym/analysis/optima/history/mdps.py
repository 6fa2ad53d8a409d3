"""Bounds on the value of an MDP in which every state has the same number of choices.

It may be the belief MDP, the MDP of the hidden states, or the Markov chain of one policy.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.pomdp import geometric, weight_after
from committed_gym.analysis.solvers.chains import chain_of
from committed_gym.analysis.solvers.clock import OutOfTimeError
from committed_gym.analysis.solvers.horizons import UNDERFLOW, visits_within
from committed_gym.analysis.solvers.policy_iteration import Solution, Solver, shares_of
from committed_gym.analysis.solvers.process import Process
from committed_gym.analysis.solvers.tolerance import EPSILON, ROUNDING, TAIL, TIE, below
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import groups_of, sums_by

# Value iteration that takes less work than the first needs no short cut. More than the second is
# not spent on the last digits.
_QUICK, _LONG = 5e7, 1e9
# The steps of value iteration between two looks at its bounds.
_STRIDE = 4
# Policy iteration does this many edges in less time than scipy takes to load.
_FEW_EDGES = 3000
# Only a process of up to so many edges may be solved once the budget is spent.
_SMALL = 10_000


class MdpBounds(NamedTuple):
    """Bounds on the value from the start, and a policy that earns the lower one.

    The policy takes each of `choices` from the step beside it in `since` on.
    """

    lower: float
    upper: float
    choices: Ints
    since: Ints

    @property
    def exact(self) -> bool:
        """Whether the bounds tie."""
        return not below(self.lower, self.upper, 0.0)

    def joined(self, other: "MdpBounds") -> "MdpBounds":
        """The better policy of the two, with the better bound."""
        better = other if other.lower >= self.lower else self
        return better._replace(upper=min(self.upper, other.upper))


def solve(
    process: Process, horizon: int | None, budget: SolverBudget, closed: bool = True
) -> MdpBounds:
    """The best policy, or bounds if the budget ends first.

    A process that is not `closed` has been cut off at the horizon, and means nothing without it.
    """
    if horizon is None and _stopping_range(process)[0] == 0:
        return _stationary(process, None, budget)
    if horizon is None:
        with budget.part(0.8) as part:
            found = _stationary(process, None, part)
        if not found.exact:
            with budget.part(1, _LONG) as part:
                found = _value_iteration(process, math.inf, part)
        return found
    if horizon * _step_work(process) < _QUICK or not closed:
        return _backward_induction(process, horizon, budget)
    with budget.part(0.3) as part:
        found = _stationary(process, horizon, part)
    if not found.exact:
        with budget.part(0.7) as part:
            found = found.joined(_backward_induction(process, horizon, part))
    if not found.exact and part.spent >= 1:
        with budget.part(1, _LONG) as part:
            found = found.joined(_value_iteration(process, horizon, part))
    return found


def estimate(process: Process, horizon: int | None, budget: SolverBudget) -> MdpBounds:
    """Like `solve`, for a process that may be too large and well mixed for a linear solver."""
    if horizon is not None or len(process.first) < 500 or _stopping_range(process)[0] == 0:
        return solve(process, horizon, budget)
    with budget.part(1, mixing_work(process)) as part:
        found = _value_iteration(process, math.inf, part)
    if found.exact or (budget.spent >= 1 and len(process.target) > _SMALL):
        return found
    return found.joined(solve(process, None, budget))


def mixing_work(process: Process) -> float:
    """The work within which value iteration closes MacQueen's bounds, if the states mix well."""
    return 400.0 * _step_work(process)


def state_optima(process: Process, budget: SolverBudget) -> tuple[Floats, Ints]:
    """Each state's best value with no horizon, and its choice. The values are NaN if not found."""
    budget.work += 20 * _step_work(process)
    if (solution := _shortest_paths(process)) is None:
        solver, solution = Solver(process), None
        clock = budget.deadline if len(process.target) <= _SMALL else budget.clock
        with contextlib.suppress(OutOfTimeError):
            solution = solver.solve(solver.everything, clock=clock)
    if solution is None:
        return np.full(len(process.first) - 1, np.nan), process.first[:-1]
    return solution.values, np.where(solution.choices < 0, process.first[:-1], solution.choices)


def _shortest_paths(process: Process) -> Solution | None:
    """The solution by Dijkstra's algorithm, or None if that does not apply or does not pay.

    It applies if each choice but the root's either ends, or moves to one state at a cost, with no
    discount, and if each state can reach an end.
    """
    root, count = len(process.first) - 2, process.first[-2]
    moves, reward = np.diff(process.offsets)[:count], process.reward[:count]
    fits = (moves == 0) | ((moves == 1) & (process.stopping[:count] == 0) & (reward < 0))
    if len(process.target) < _FEW_EDGES or not fits.all() or moves.all():
        return None
    from scipy.sparse import csgraph, csr_array

    # The root's number stands for the end. Each ending costs what it lacks of the best one.
    source, target = groups_of(process.first)[:count], np.full(count, root)
    target[moves == 1] = process.target[: process.offsets[count]]
    top = reward[moves == 0].max()
    cost = np.where(moves == 0, top, 0) - reward
    order = np.argsort(cost, kind="stable")
    pairs, cheapest = np.unique((source * (root + 1) + target)[order], return_index=True)
    edge = order[cheapest]
    backward = csr_array((cost[edge], (target[edge], source[edge])), (root + 1, root + 1))
    distance, next_state = csgraph.dijkstra(backward, indices=root, return_predecessors=True)
    if not np.isfinite(distance).all():
        return None
    choices = edge[np.searchsorted(pairs, np.arange(root) * (root + 1) + next_state[:root])]
    values, start = top - distance, slice(process.offsets[-2], None)
    values[root] = process.reward[-1] + process.weight[start] @ values[process.target[start]]
    # A reward that is vast and seldom won would have rounded the costs of the steps away.
    if top > 100 * (process.weight[start] @ np.abs(values[process.target[start]])):
        return None
    return Solution(values, np.append(choices, count))


def _stationary(process: Process, horizon: int | None, budget: SolverBudget) -> MdpBounds:
    """The policy that is best with no horizon. A distant horizon may leave it the best."""
    values, choices = state_optima(process, budget)
    value, found = (
        float(values[-1]),
        MdpBounds(-math.inf, math.inf, choices, np.zeros_like(choices)),
    )
    if horizon is None and not math.isnan(value):
        return found._replace(lower=value, upper=value)
    if horizon is None or not np.isfinite(values).all():
        return found
    # A horizon H changes the value by at most γ^H times the extremes of the values.
    tail = weight_after(_stopping_range(process)[0], horizon)
    lower, upper = value - tail * max(0, values.max()), value - tail * min(0, values.min())
    if below(lower, value, 0.0):
        chain = chain_of(process, shares_of(process, choices))
        negligible = max(1e-20 * abs(value) / np.abs(chain.reward).max(initial=1), UNDERFLOW)
        visits = visits_within(chain, horizon, negligible, 1e7)
        if not np.isnan(visits[0]):
            lower = float(visits @ chain.reward)
            value_scale = float(visits @ np.abs(chain.reward))
            upper = upper if below(lower, upper, value_scale * ROUNDING / TIE) else lower
    return found._replace(lower=lower, upper=upper)


class _Bellman:
    """Bellman's operator. Its tables have a row for each action, so that a maximum is quick."""

    def __init__(self, process: Process) -> None:
        self.process, self.size = process, len(process.first) - 1
        self.actions, self.states = int(process.first[1]), np.arange(self.size)
        self._source, action = np.divmod(groups_of(process.offsets), self.actions)
        self._slot = action * self.size + self._source
        self._reward, self._stopping = (
            column.reshape(self.size, self.actions).T.copy()
            for column in (process.reward, process.stopping)
        )

    def q(self, values: Floats) -> Floats:
        """The value of each action in each state."""
        return self._reward + self._expected(values[self.process.target])

    def residuals(self, values: Floats) -> Floats:
        """`q(values) - values`, from differences, so that large values cannot hide a small gain."""
        moves = self._expected(values[self.process.target] - values[self._source])
        return self._reward + moves - self._stopping * values

    def at_start(self, values: Floats) -> float:
        """The root's value, given `values` of the first states."""
        process, start = self.process, slice(self.process.offsets[-2], None)
        return float(process.reward[-1] + process.weight[start] @ values[process.target[start]])

    def _expected(self, next_values: Floats) -> Floats:
        sums = sums_by(self._slot, self.process.weight * next_values, self._reward.size)
        return sums.reshape(self.actions, self.size)


def _backward_induction(process: Process, horizon: int, budget: SolverBudget) -> MdpBounds:
    """Values for 1, 2, ... steps to go. The last change bounds all later ones (MacQueen 1966)."""
    bellman, stopping, work = _Bellman(process), _stopping_range(process), _step_work(process)
    actions, states = bellman.actions, bellman.states
    taken, values, grace = np.zeros(bellman.size, dtype=np.int64), np.zeros(bellman.size), _QUICK
    choices: list[Ints] = []
    since: list[Ints] = []
    room = budget.most_bytes // 200 // (1 + len(process.target) // len(process.stopping))
    for left in range(1, horizon + 1):
        q = bellman.q(values)
        best, kept = q.max(axis=0), q[taken, states]
        better = np.flatnonzero(best - kept > ROUNDING / 100 * (np.abs(best) + np.abs(kept)))
        if left > 1 and len(better):
            choices.append(better * actions + taken[better])
            since.append(np.full(len(better), horizon - left + 1))
            room -= len(better) + 2
        taken[better] = q[:, better].argmax(axis=0)
        before, values, later = values, best, horizon - left
        budget.work, grace = budget.work + work, grace - work
        stopped = room < 0 or (grace < 0 and budget.spent >= 1)
        if later and left % _STRIDE and not stopped:
            continue
        change, value = bellman.residuals(before)[:, :-1], bellman.at_start(values)
        least, most = change[taken[:-1], states[:-1]].min(), change.max()
        lower = value - _sum_at_most(-least, stopping, 1, later)
        upper = value + _sum_at_most(most, stopping, 1, later)
        if stopped or upper - lower <= ROUNDING * abs(value):
            break
        near = upper - lower <= TAIL * abs(value) or later * work > _LONG
        if near and _settled(least, most, values):
            break
    if upper - lower <= TAIL * abs(value):  # so that exact sums stay exact
        lower = upper = min(max(value, lower), upper)
    choices.append(states * actions + taken)
    since.append(np.zeros_like(taken))
    return MdpBounds(lower, upper, np.concatenate(choices), np.concatenate(since))


def _value_iteration(process: Process, horizon: float, budget: SolverBudget) -> MdpBounds:
    lower, upper, choices = state_bounds(process, horizon, budget)
    return MdpBounds(float(lower[-1]), float(upper[-1]), choices, np.zeros_like(choices))


def state_bounds(
    process: Process, horizon: float, budget: SolverBudget
) -> tuple[Floats, Floats, Ints]:
    """MacQueen's bounds on each state's value, and choices that earn the lower ones.

    For any `values`, a return is `values` at the start, plus the residuals of all its steps, less
    `values` at the horizon. So the bounds meet as fast as the states mix, whatever the discount.
    The steps of value iteration are damped, so that they settle on a periodic chain too.
    """
    bellman, stopping, work = _Bellman(process), _stopping_range(process), _step_work(process)
    values = np.zeros(bellman.size)
    while True:
        residuals = bellman.residuals(values)
        change = residuals.max(axis=0)
        least, most = change[:-1].min(), change[:-1].max()
        low, high = (
            -_sum_at_most(-least, stopping, 0, horizon),
            _sum_at_most(most, stopping, 0, horizon),
        )
        values[-1] = bellman.at_start(values)
        budget.work += 1.5 * work
        near = high - low <= TAIL * abs(values[-1] + low)
        if near or _settled(least, most, values) or budget.spent >= 1:
            break
        values += 0.8 * change
    ends = [weight_after(each, horizon) for each in stopping]
    low -= max(end * values[:-1].max() for end in ends)
    high -= min(end * values[:-1].min() for end in ends)
    rounding = 4 * EPSILON * np.abs(values)  # these terms may be far larger than their sum
    choices = process.first[:-1] + residuals.argmax(axis=0)
    return values + low - rounding, values + high + rounding, choices


def _sum_at_most(each: float, stopping: tuple[float, float], first: int, steps: float) -> float:
    """The most that `steps` steps from step `first` on can add, if none adds more than `each`."""
    p = stopping[0] if each > 0 else stopping[1]
    return float(each and each * weight_after(p, first) * geometric(p, steps))


def _settled(least: float, most: float, values: Floats) -> bool:
    """Whether the residuals are as near each other as the rounding of the values lets them be."""
    return bool(most - least <= 4 * math.ulp(np.abs(values).max()) and values.any())


def _stopping_range(process: Process) -> tuple[float, float]:
    """The least and the greatest stopping probability of a step."""
    stopping = np.minimum(process.stopping[: process.first[-2]], 1)
    return float(stopping.min()), float(stopping.max())


def _step_work(process: Process) -> int:
    return 30_000 + 4 * (len(process.target) + len(process.stopping))
