"""The reactive optimum as a baseline: the one meaning of "optimal", and its one search budget.

A return is optimal if it reaches that of the best deterministic reactive policy within the same
horizon. Training, the report and the verdicts all ask here, so they cannot disagree.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from committed_gym.analysis.optima.ascent import Ascent
from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.analysis.optima.reactive import search_reactive
from committed_gym.analysis.solvers.chains import chain_of
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.induction import bounds_at_any_horizon
from committed_gym.analysis.solvers.phases import edges_of
from committed_gym.analysis.solvers.policy_iteration import action_values
from committed_gym.analysis.solvers.process import mdp_process
from committed_gym.analysis.solvers.tolerance import CANCELS, below, lowest_tie
from committed_gym.analysis.solvers.values import Evaluator, uniform_policy
from committed_gym.model import Model
from committed_gym.utils.checks import Floats

# The search may look at this many nodes, and at fewer where each costs many edges.
_MOST_NODES, _FEWEST_NODES, _SEARCH = 30_000, 10, 5 * 10**7
# The most gradients, and edges times steps, that may go into a better stochastic policy.
_GRADIENTS, _ASCENT_WORK = 100, 3 * 10**7

_BEST: dict[tuple[str, int | None], Optimum] = {}
_BASELINES: dict[tuple[str, int | None], "Baseline"] = {}


@dataclass(frozen=True)
class Baseline:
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


def baseline(model: Model, horizon: int) -> Baseline:
    """The baseline of a model. It is worked out once, and never depends on the clock."""
    if (found := _BASELINES.get(key := (model.cache_key, horizon))) is None:
        found = baseline_in_time(model, horizon, Clock(None), _GRADIENTS)
        remember(_BASELINES, key, found)
    return found


def baseline_in_time(model: Model, horizon: int | None, clock: Clock, gradients: int) -> Baseline:
    """A baseline, or `OutOfTimeError`. `gradients` may go into a better stochastic policy."""
    aliased = len(np.unique(model.features)) < model.n_states
    if aliased and edges_of(model) * _FEWEST_NODES > _SEARCH:
        return Baseline(None, None, None)  # a few nodes would take long, and certify nothing
    optimum = best_reactive(model, horizon, clock)
    if not optimum.certified or (horizon is None and not optimum.known):
        return Baseline(None, None, None)
    evaluator, uniform = Evaluator(model), uniform_policy(model)
    policy, best = np.eye(model.n_actions)[optimum.policy], optimum.value
    value_scale = evaluator.value_scale(policy, horizon)
    threshold = lowest_tie(best, value_scale)
    # What ties with a policy that collects nothing may still have rounding errors.
    if value_scale == 0:
        threshold -= CANCELS * evaluator.value_scale(uniform, horizon)
    bounds = bounds_at_any_horizon(mdp_process(model))
    at_random = -math.inf
    if horizon is None or _bound_on(evaluator, uniform, horizon, bounds) >= threshold:
        at_random = evaluator.in_time(uniform, horizon, clock)
    ascent = Ascent(evaluator, horizon, policy, best, clock)
    if at_random - best > best - threshold:
        ascent.policy, ascent.value = uniform, at_random
    if horizon is not None and aliased and below(best, bounds[-1], value_scale):
        steps = min(horizon, 300) if evaluator.fades(horizon) else horizon
        ascent.run(min(gradients, _ASCENT_WORK // (steps * edges_of(model))))
    better = ascent.value if ascent.value > best else None
    return Baseline(best, None if at_random >= threshold else threshold, better)


def best_reactive(model: Model, horizon: int | None, clock: Clock) -> Optimum:
    """The best deterministic reactive policy, within the one budget and the clock."""
    if (found := _BEST.get(key := (model.cache_key, horizon))) is None:
        nodes = search_budget(model, horizon)
        found = search_reactive(model, horizon, nodes, clock.share())
        # A search may stop just before its time is up. That result must not outlive the call.
        if found.certified or found.nodes >= nodes or clock.share() is None:
            remember(_BEST, key, found)
    return replace(found, policy=found.policy.copy())


def search_budget(model: Model, horizon: int | None) -> int:
    """How many nodes the search for the optimum may visit. It never depends on the clock."""
    cost = edges_of(model)
    if horizon is not None and model.underlying.n_expanded > model.n_states * model.n_actions:
        # Where steps are random, a node follows each of them.
        cost *= 4 if Evaluator(model).fades(horizon) else 1 + horizon // 10
    return min(_MOST_NODES, max(_FEWEST_NODES, _SEARCH // cost))


def _bound_on(evaluator: Evaluator, policy: Floats, horizon: int, bounds: Floats) -> float:
    """A policy's first few steps, and then the best that could follow: a quick upper bound."""
    chain = chain_of(evaluator.process, evaluator.shares(policy))
    values, state_of = np.zeros(len(chain.stopping)), evaluator.model.underlying.state_of
    values[: len(state_of)] = bounds[state_of]
    for _ in range(1 + evaluator.phases * min(horizon, 8)):
        values = action_values(chain, values)
    return float(values[-1])


def remember(cache: dict[Any, Any], key: object, value: object, most: int = 256) -> None:
    """Keep a result. A full cache starts afresh."""
    if len(cache) >= most:
        cache.clear()
    cache[key] = value
