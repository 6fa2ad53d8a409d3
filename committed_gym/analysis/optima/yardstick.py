"""The one meaning of "optimal", and the one search budget behind it.

A return is optimal if it reaches that of the best deterministic reactive policy within the same
horizon. Training, the report and the verdicts all ask here, so they cannot disagree.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from committed_gym._support.checks import Floats
from committed_gym.analysis.optima.ascent import Ascent
from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.analysis.optima.reactive import optimal_reactive
from committed_gym.analysis.solvers.chains import chain_of
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.control import action_values
from committed_gym.analysis.solvers.induction import bounds_at_any_horizon
from committed_gym.analysis.solvers.tolerance import CANCELS, below, lowest_tie
from committed_gym.analysis.solvers.values import Evaluator, representable, uniform_policy
from committed_gym.model import Model

# So few policies are scored sooner than the search is compiled.
_FEW = 32
# The edges times steps that may go into looking for a better stochastic policy.
_SCREENING = 3 * 10**7
_REMEMBERED = 256

_BEST: dict[tuple[str, int | None], Optimum] = {}
_YARDSTICKS: dict[tuple[str, int | None], "Yardstick"] = {}


@dataclass(frozen=True)
class Yardstick:
    """What returns within one horizon are measured against.

    Attributes:
        best: The best return of a deterministic reactive policy, or None if it is not certified.
        threshold: A return is optimal if it is at least this. It is None without `best`, and also
            if uniform play reaches `best`, where "optimal" would mean nothing.
        stochastic_best: The return of a stochastic reactive policy that beats `best`, or None if
            none is known.
    """

    best: float | None
    threshold: float | None
    stochastic_best: float | None


def yardstick(model: Model, horizon: int, clock: Clock | None = None) -> Yardstick:
    """The yardstick of a model. A clock never changes it, but may raise `OutOfTimeError`."""
    if (found := _YARDSTICKS.get(key := (model.fingerprint, horizon))) is None:
        found = _measure(model, horizon, clock or Clock(None))
        _remember(_YARDSTICKS, key, found)
    return found


def best_reactive(model: Model, horizon: int | None, clock: Clock) -> Optimum:
    """The best deterministic reactive policy, within the one budget and the clock."""
    if (found := _BEST.get(key := (model.fingerprint, horizon))) is None:
        found = search(model, horizon, node_budget(len(model.row)), clock)
        if found.certified or not clock.expired:
            _remember(_BEST, key, found)
    return Optimum(**vars(found) | {"policy": found.policy.copy()})


def search(model: Model, horizon: int | None, nodes: int, clock: Clock) -> Optimum:
    """Like `optimal_reactive`, but it just scores all policies if they are few."""
    features, actions = model.n_features, model.n_actions
    few = features <= _FEW and actions**features <= _FEW
    deterministic = len(model.row) == model.n_states * actions
    if not few or not (deterministic or (horizon or 1) * len(model.row) <= _SCREENING):
        return optimal_reactive(
            model, nodes, clock.share(), **({"horizon": horizon} if horizon else {})
        )
    policies = np.array(list(itertools.product(range(actions), repeat=features)))
    values = Evaluator(model).tables(np.eye(actions)[policies], horizon)
    best = representable(values.max())
    return Optimum(best, policies[values.argmax()], True, best, len(policies), 1)


def node_budget(transitions: int) -> int:
    """How many nodes a search that nobody asked for may visit. It never depends on the clock."""
    return min(20_000, max(50, 10**7 // transitions))


def _measure(model: Model, horizon: int, clock: Clock) -> Yardstick:
    optimum = best_reactive(model, horizon, clock)
    if not optimum.certified:
        clock.check()
        return Yardstick(None, None, None)
    evaluator, uniform = Evaluator(model), uniform_policy(model)
    policy = np.eye(model.n_actions)[optimum.policy]
    best, stakes = (
        float(evaluator.tables(policy[None], horizon)[0]),
        evaluator.stakes(policy, horizon),
    )
    # A policy that ties with one that collects nothing may still have rounding errors.
    threshold = (
        lowest_tie(best, stakes) if stakes else -CANCELS * evaluator.stakes(uniform, horizon)
    )
    bounds = bounds_at_any_horizon(evaluator.process)
    trivial = _bound_on(evaluator, uniform, horizon, bounds) >= threshold and (
        evaluator.in_time(uniform, horizon, clock) >= threshold
    )
    better = None
    if below(best, bounds[-1], stakes):
        better = _better_by_chance(evaluator, policy, horizon, best + (best - threshold))
    return Yardstick(best, None if trivial else threshold, better)


def _bound_on(evaluator: Evaluator, policy: Floats, horizon: int, bounds: Floats) -> float:
    """A policy's first few steps, and then the best that could follow: a quick upper bound."""
    chain = chain_of(evaluator.process, evaluator.shares(policy))
    for _ in range(1 + min(horizon, 8)):
        bounds = action_values(chain, bounds)
    return float(bounds[-1])


def _better_by_chance(
    evaluator: Evaluator, policy: Floats, horizon: int, tie: float
) -> float | None:
    """The highest return above `tie` that a small search among stochastic policies finds."""
    budget = _SCREENING // (horizon * len(evaluator.process.target))
    if evaluator.fades(horizon):
        budget = max(budget, _SCREENING // (300 * len(evaluator.process.target)))
    features, actions = policy.shape
    tries = [(1 - share) * policy + share / actions for share in (1, 0.1, 0.5, 0.01)]
    for feature in range(min(features, _FEW - len(tries), _SCREENING // (100 * policy.size))):
        tries.append(policy.copy())
        tries[-1][feature] = tries[1][feature]
    if not (tries := tries[:budget]):
        return None
    returns = evaluator.tables(np.array(tries), horizon)
    if returns.max() <= tie:
        return None
    ascent = Ascent(evaluator, horizon, tries[returns.argmax()], returns.max(), Clock(None))
    ascent.run(min(budget, 100))
    return float(ascent.value)


def _remember(cache: dict[Any, Any], key: object, value: object) -> None:
    if len(cache) >= _REMEMBERED:
        cache.clear()
    cache[key] = value
