"""The first bounds: blind policies below, and the fast informed bound above (Hauskrecht 2000).

    α_a(s) = R(s, a) + γ Σ_{o, s'} Pr(s', o | s, a) α_a(s')                always take a
    C_a(s) = R(s, a) + γ Σ_o max_a' Σ_s' Pr(s', o | s, a) C_a'(s')         learn s one step late

Each is iterated from a valid bound, so it holds after any number of steps. C starts from the Q
values of the MDP in which the state is seen, which cost far less.
"""

import bisect
import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.mdps import mixing_work, state_bounds
from committed_gym.analysis.optima.history.pomdp import ReducedPomdp
from committed_gym.analysis.optima.history.simd import larger
from committed_gym.analysis.optima.history.stages import StagedPomdp, transitions_after
from committed_gym.analysis.solvers.chains import chain_of, state_values
from committed_gym.analysis.solvers.clock import OutOfTimeError
from committed_gym.analysis.solvers.policy_iteration import Solver, action_values
from committed_gym.analysis.solvers.process import Process
from committed_gym.analysis.solvers.tolerance import EPSILON
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.compiled import inline, jit
from committed_gym.utils.indexing import expand

# Linear solves give the first bounds if the states are few, or if iterating would be slow.
_FEW_STATES, _SLOW = 5000, 0.999
# Value iteration stops at this relative error, or after this much work.
_NEAR, _MOST_WORK = 1e-4, 5e9


class InitialBounds(NamedTuple):
    """Each array has a row for each state of each stage."""

    corners: Floats  # C_a(s)
    alphas: Floats  # α_a(s), and perhaps in a last column the value of random actions
    infinite: float | None = None  # V_U(b_0), if it is ±inf. `corners` then only guides the trials
    mdp: float = -math.inf  # a lower bound on the MDP's value with no horizon


def initial_bounds(
    pomdp: ReducedPomdp, staged: StagedPomdp, order: Ints, beyond: float, budget: SolverBudget
) -> InitialBounds:
    """The first bounds, for a horizon that lies `beyond` steps after the last stages, or inf."""
    if beyond < math.inf:
        return _backward(pomdp, staged, beyond, budget)
    if not pomdp.stopping:
        return _solved(pomdp, order, budget)
    if len(order) <= _FEW_STATES or pomdp.survival > _SLOW:
        if len(order) > _FEW_STATES and (found := _iterated(pomdp, order, budget)) is not None:
            return found
        with contextlib.suppress(OutOfTimeError), budget.part(0.5) as part:
            return _solved(pomdp, order, part)
    return _swept(pomdp, order, budget)


def rule_out_illegal(
    pomdp: ReducedPomdp, staged: StagedPomdp, order: Ints, corners: Floats, alphas: Floats
) -> None:
    """Lower C_a(s) for each illegal a, so that no trial takes it.

    V_U still holds, as the states of a belief share their mask, and a legal action is as good as a.
    """
    legal = np.ones((len(order), pomdp.n_actions), dtype=bool)
    legal[pomdp.process.target] = pomdp.legal[pomdp.sensor.seen[pomdp.sensor.offsets[pomdp.seen]]]
    first = staged.stages.row // pomdp.n_actions
    illegal = ~legal[order[expand(first, first + staged.stages.states)[1]]]
    corners[illegal] = corners[illegal].clip(max=alphas.min(initial=0, where=np.isfinite(alphas)))


def _backward(
    pomdp: ReducedPomdp, staged: StagedPomdp, beyond: float, budget: SolverBudget
) -> InitialBounds:
    """A pass from the last stages, where the bounds are crude, back to the first."""
    stages, (low, high) = staged.stages, pomdp.range_within(beyond)
    shape = (int(stages.states.sum()), pomdp.n_actions)
    corners, alphas = np.full(shape, np.inf), np.full(shape, low)
    corners[np.repeat(stages.last > 0, stages.states)] = high
    # With T and O apart the first pass gives the MDP's bound, and a second costs their product.
    product = (3 + pomdp.n_actions) * pomdp.joint_offsets[-1] * (len(corners) / pomdp.root)
    twice = pomdp.apart and product < min(budget.affordable, 2e9) / 4
    for blind in [alphas, np.zeros((0, 0))][: 1 + twice]:
        end = len(corners)
        while end:
            budget.deadline.check()
            end, _, work = fast_informed_bound(staged, corners, blind, end, 2 * 10**7)
            budget.work += work
    return InitialBounds(corners, alphas)


def _swept(pomdp: ReducedPomdp, order: Ints, budget: SolverBudget) -> InitialBounds:
    """Value iteration from below, for the blind policies and then for the MDP.

    A sweep is a contraction, so it leaves no value further than change / (1 - γ) from its limit.
    From above it would be slower, as each loop of states would hold its values up.
    """
    process, actions, (low, high) = pomdp.process, pomdp.n_actions, pomdp.range_within(math.inf)

    def iterated(values: Floats, first: int, last: int, share: float) -> tuple[Floats, float]:
        error, backward = math.inf, True
        with budget.part(share, share * _MOST_WORK) as part:
            while part.spent < 1 and not budget.deadline.expired:
                change, backward = _sweep(process, values, first, last, backward), not backward
                error = (change + 4 * EPSILON * np.abs(values).max()) / pomdp.stopping
                part.work += 8000 + 4 * len(process.target) * math.sqrt((last - first) / actions)
                if not error > _NEAR * max(abs(values[-1]), 0.01):
                    break
        return values, error

    blind = [iterated(np.full(len(order), low), a, a + 1, 0.3 / actions)[0] for a in range(actions)]
    values, error = iterated(np.max(blind, axis=0), 0, actions, 0.5)
    corners = action_values(process, np.fmin(values + error, high)).reshape(-1, actions)
    return InitialBounds(corners[order], np.stack(blind, 1)[order], None, values[-1])


@jit
def _sweep(process: Process, values: Floats, first: int, last: int, backward: bool) -> float:
    """A Gauss-Seidel sweep for the actions from `first` up to `last`. Returns the largest change.

    A step that may stay in s is repeated until it leaves, as in the Jacobi form of value iteration:
    V(s) = max_a [R(s, a) + γ Σ_{s' ≠ s} T(s' | s, a) V(s')] / [1 - γ T(s | s, a)]
    """
    change, root = 0.0, len(values) - 1
    for i in range(root + 1):
        s, best = root - 1 - i if backward and i < root else i, -np.inf
        for row in range(np.uint64(process.first[s] + first), np.uint64(process.first[s] + last)):
            value, leaving = process.reward[row], process.stopping[row]
            for edge in range(np.uint64(process.offsets[row]), np.uint64(process.offsets[row + 1])):
                if process.target[edge] != s:
                    value += process.weight[edge] * values[np.uint64(process.target[edge])]
                    leaving += process.weight[edge]
            best = max(best, value / leaving)
        change, values[s] = max(change, abs(values[s] - best)), best
    return change


def _iterated(pomdp: ReducedPomdp, order: Ints, budget: SolverBudget) -> InitialBounds | None:
    """MacQueen's bounds for the MDP and the blind policies, or None if the states mix slowly."""
    process, actions = pomdp.process, pomdp.n_actions
    with budget.part(0.3, mixing_work(process)) as part:
        lower, upper, _ = state_bounds(process, math.inf, part)
    if part.work >= part.most_work and upper[-1] - lower[-1] > 1e-3 * abs(upper[-1]):
        return None
    alphas = np.empty((len(order), actions))
    for action, policy in enumerate(np.eye(actions)):
        chain = chain_of(process, np.tile(policy, len(order)))
        with budget.part(0.4 / actions, mixing_work(chain)) as part:
            alphas[:, action] = state_bounds(chain, math.inf, part)[0][order]
    return InitialBounds(action_values(process, upper).reshape(-1, actions)[order], alphas)


def _solved(pomdp: ReducedPomdp, order: Ints, budget: SolverBudget) -> InitialBounds:
    """The exact values of the MDP and of the blind policies."""
    process, actions = pomdp.process, pomdp.n_actions
    solver = Solver(process)
    corners = action_values(
        solver.process, solver.solve(solver.everything, clock=budget.deadline).values
    )
    # With no discount, random actions may be the only blind way to end every episode.
    policies = [*np.eye(actions), *[np.full(actions, 1 / actions)] * (pomdp.survival == 1)]
    alphas = np.empty((len(order), len(policies)))
    for column, policy in enumerate(policies):
        budget.deadline.check()
        with budget.deadline.enforced():
            chain = chain_of(process, np.tile(policy, len(order)))
            alphas[:, column] = state_values(chain, 0)[0][order]
    budget.work += 100 * (pomdp.size + corners.size)
    alphas[np.isnan(alphas)] = -np.inf
    size = 1 + np.abs(corners[np.isfinite(corners)]).max(initial=0)
    finite = np.nan_to_num(corners, nan=size, posinf=2 * size, neginf=-1e6 * size)
    infinite = -np.inf if corners[-1] == -np.inf else None if (corners < np.inf).all() else np.inf
    return InitialBounds(finite.reshape(-1, actions)[order], alphas, infinite)


def fast_informed_bound(
    pomdp: StagedPomdp, corners: Floats, alphas: Floats, end: int, work: int
) -> tuple[int, float, int]:
    """Back up C, and `alphas` unless that is empty, at the corners before `end`, last first.

    It costs T times O, even where those are apart. There a pass with `alphas`, which comes before
    all else and so must be quick, takes the MDP's backup instead.

    Returns the corner at which `work` ran out or else 0, the largest change, and the work done.
    """
    stage = bisect.bisect_left(pomdp.stages.corner, end) - 1
    return _informed(pomdp, corners, alphas, stage, end, work)


@jit
def _informed(
    pomdp: StagedPomdp, corners: Floats, alphas: Floats, index: int, end: int, work: int
) -> tuple[int, float, int]:
    actions, change, done = np.uint64(pomdp.n_actions), 0.0, 0
    sums = np.empty((pomdp.widest, pomdp.n_actions))  # Σ_s' for each o and a'
    possible, listed = np.zeros(len(sums), np.int64), np.zeros(len(sums), np.int64)  # a set of o
    as_mdp, cost = pomdp.apart and len(alphas) > 0, 3 + pomdp.n_actions
    while end and done < work:
        end -= 1
        index -= end < pomdp.stages[index].corner
        stage, s = pomdp.stages[index], np.uint64(end)
        link, first_row = stage.link, stage.row + (end - stage.corner) * pomdp.n_actions
        for a in range(0 if stage.last else pomdp.n_actions):
            row, first_branch, count = first_row + a, pomdp.branches[stage.choice + a], 0
            upper = lower = pomdp.reward[row]
            for t in range(pomdp.transitions[row], pomdp.transitions[row + 1]):
                weight, first, last = pomdp.weight[t], np.uint64(t), np.uint64(t + 1)
                if pomdp.apart:
                    first, last = transitions_after(pomdp, pomdp.outcome[t])
                outcome = pomdp.outcome[first]
                later = np.uint64(pomdp.next_stage[np.uint64(link + pomdp.branch[outcome])])
                next_s = np.uint64(pomdp.stages[later].corner + pomdp.next_state[outcome])
                if len(alphas):
                    lower += weight * alphas[next_s, a]
                if as_mdp:
                    upper, done = upper + weight * _highest(corners, next_s), done + cost
                    continue
                for u in range(first, last):
                    o = np.uint64(pomdp.branch[pomdp.outcome[u]] - first_branch)
                    joint, done = weight * pomdp.weight[u] if pomdp.apart else weight, done + cost
                    if listed[o]:
                        for next_a in range(actions):
                            sums[o, next_a] += joint * corners[next_s, next_a]
                    else:
                        listed[o], possible[np.uint64(count)], count = 1, o, count + 1
                        for next_a in range(actions):
                            sums[o, next_a] = joint * corners[next_s, next_a]
            for k in range(count):
                o = np.uint64(possible[k])
                upper, listed[o] = upper + _highest(sums, o), 0
            if len(alphas):
                alphas[s, a] = lower
            change = max(change, corners[s, a] - upper)
            corners[s, a], done = min(corners[s, a], upper), done + 5
    return end, change, done


@inline
def _highest(table: Floats, row: Any) -> float:
    best = -np.inf
    for column in range(table.shape[1]):
        best = larger(best, table[row, column])
    return best
