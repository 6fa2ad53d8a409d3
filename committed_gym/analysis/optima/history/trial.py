"""HSVI's `explore`: a trial updates the beliefs on one path from b_0, going down and coming back.

    a* = argmax_a Q_U(b, a)
    o* is drawn in proportion to Pr(o | b, a*) excess(τ(b, a*, o), t + 1), where that is positive
    excess(b, t) = width(b) - ε γ^-t

It turns back where no observation has an excess. The path is an array and not a recursion, so that
a trial can pause after any update. Nothing here affects whether the bounds hold.
"""

from typing import Any

import numpy as np

from committed_gym.analysis.optima.history.beliefs import (
    condition,
    point_for,
    predict,
    stands_for,
    width,
)
from committed_gym.analysis.optima.history.stages import StagedPomdp
from committed_gym.analysis.optima.history.storage import POINTS, SparseBelief, Storage, int64
from committed_gym.analysis.optima.history.update import action_of_policy, update
from committed_gym.analysis.solvers.tolerance import ROUNDING
from committed_gym.utils.by_reference import by_reference
from committed_gym.utils.checks import Ints
from committed_gym.utils.compiled import inline, jit, lean

# No one kind of trial suits all models. Shallow trials lower V_U near b_0, and deep ones find
# distant rewards. Some take the actions of V_L's policy, to improve it where it is used. Some start
# from a corner, on which every sawtooth rests. A sweep updates the points in turn, newest first,
# which carries values around loops.
_SHALLOW, _DEEP, _ON_POLICY, _FROM_CORNER, _SWEEP = range(5)
_SHARE_OF_WORK = (0.22, 0.26, 0.22, 0.15, 0.15)
# ε is the expected width after a trial's first step, times this to a random power from 0 to 2.
_EPSILON = (0.93, 0.1, 0.1, 0.7)


@jit
def explore(
    pomdp: StagedPomdp, store: Storage, b: SparseBelief, sizes: Ints, work: int, updates: int
) -> None:
    """Run trials until b_0 meets the goal, a counter reaches its limit, or a pool is full."""
    pomdp, store, b = by_reference(pomdp), by_reference(store), by_reference(b)
    run, path = store.run[0], store.path
    while run.work < work and run.updates < updates:
        for pool in range(len(sizes)):
            if store.used[pool] + store.needed[pool] > sizes[pool]:
                return
        before = run.work
        if run.depth:
            run.depth -= 1
            i = path[run.depth, 0]
            a = update(pomdp, store, b, i, path[run.depth, 1])
            if run.descending:
                _descend(pomdp, store, b, i, a)
        elif run.updates and store.points[0].upper - store.points[0].lower <= run.goal:
            return
        else:
            _start_trial(store, b)
        store.work_by_kind[run.kind] += (run.work - before) / _SHARE_OF_WORK[run.kind]


@lean
def _descend(pomdp: StagedPomdp, store: Storage, b: SparseBelief, i: int, a: int) -> None:
    """Go on from point i to τ(b_i, a*, o*), or turn back. `a` has the highest upper bound."""
    run, path, point = store.run[0], store.path, store.points[i]
    if path[run.depth, 1] >= 0:
        a = path[run.depth, 1]
    elif run.kind == _ON_POLICY:
        own = action_of_policy(store, point)
        a = own if own >= 0 and b.updated[own] else a
    path[run.depth, 1], run.length, point.trial = a, run.depth + 1, run.trials
    taus = store.successors[store.first_tau[i, a] : store.last_tau[i, a]]
    o = _choose_observation(pomdp.stages, taus, run)
    run.absolute_return += run.path_weight * predict(pomdp, store, b, point, a)[1]
    if o < 0 or run.length == len(path):
        run.descending = False
        if run.kind != _FROM_CORNER:
            run.value_scale += (run.absolute_return - run.value_scale) / 8
        if run.kind == _DEEP:
            run.mean_length += (run.length - run.mean_length) / 4
        return
    tau = taus[o]
    run.path_weight, run.steps = run.path_weight * tau.weight, run.steps + 1
    if tau.point < 0 or not stands_for(store, int64(tau.point), tau.ratio, width(tau)):
        support = condition(pomdp, b, int64(tau.branch))[1]
        small = run.tolerance * min(1.0, width(tau) / run.value_range) / support
        tau.point, tau.ratio = point_for(store, b, support, int64(tau.stage), width(tau), small)
    path[run.depth + 1, 0], path[run.depth + 1, 1] = tau.point, -1
    if run.undiscounted and store.points[tau.point].trial == run.trials:
        # Going round a loop that costs nothing never lowers V_U, so a* alone would not leave it.
        path[run.depth + 1, 1] = int(_uniform(run) * pomdp.n_actions)
    run.depth += 2


@inline
def _choose_observation(stages: Any, taus: Any, run: Any) -> int:
    """Draw o* by its weighted excess, as an index into `taus`. It is -1 if none has an excess."""
    gamma = expected_width = 0.0  # this γ includes the probability that the episode goes on
    for tau in taus:
        gamma, expected_width = gamma + tau.weight, expected_width + tau.weight * width(tau)
    if run.depth == 0:
        run.threshold = expected_width * _EPSILON[run.kind] ** (2 * _uniform(run))
    run.threshold /= max(gamma, ROUNDING)  # ε γ^-t
    chosen, total = -1, 0.0
    for o in range(len(taus)):
        excess = taus[o].weight * (width(taus[o]) - run.threshold)
        if excess > 0 and not stages[taus[o].stage].last:
            total += excess
            if _uniform(run) * total <= excess:
                chosen = o
    return chosen


@lean
def _start_trial(store: Storage, b: SparseBelief) -> None:
    """Start the kind of trial that has had least of its share of the work."""
    run, path = store.run[0], store.path
    for kind in range(len(_SHARE_OF_WORK)):
        if store.work_by_kind[kind] < store.work_by_kind[run.kind] and run.updates:
            run.kind = kind
    start, a, stage = 0, -1, 0
    b.state[0], b.probability[0] = 0, 1.0  # b_0, which becomes point 0
    if run.kind == _SWEEP:
        start = run.swept = (run.swept or store.used[POINTS]) - 1
    elif run.kind == _FROM_CORNER:  # a state drawn from a belief on the last trial's path
        step = int(_uniform(run) * run.length)
        point, a, drawn = store.points[path[step, 0]], path[step, 1], _uniform(run)
        stage = int64(point.stage)
        for k in range(point.begin, point.begin + point.support):
            if drawn >= 0:
                b.state[0], drawn = store.point_state[k], drawn - store.point_probability[k]
    if run.kind == _FROM_CORNER or run.updates == 0:
        start = point_for(store, b, int64(1), stage, np.inf, 0.0)[0]
    path[0, 0], path[0, 1], run.depth, run.descending = start, a, 1, run.kind != _SWEEP
    run.trials, run.path_weight, run.absolute_return = run.trials + 1, 1.0, 0.0


@inline
def _uniform(run: Any) -> float:
    """The minimal standard generator (Park and Miller 1988), so that a search repeats exactly."""
    run.random = run.random * 48271 % 2147483647
    return run.random / 2147483647  # type: ignore[no-any-return]
