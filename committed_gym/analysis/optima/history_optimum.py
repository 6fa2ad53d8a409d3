"""The history optimum: the search over histories, with the best reactive policy as a floor.

It stands above both searches, because the search for controllers uses the one over histories.
"""

import dataclasses
import functools
from typing import Any

from committed_gym.analysis.arguments import Horizon, model_and_horizon
from committed_gym.analysis.optima.baseline import best_reactive, remember
from committed_gym.analysis.optima.history import search_histories
from committed_gym.analysis.optima.optimum import Optimum, bounded
from committed_gym.analysis.solvers.phases import edges_of
from committed_gym.model import Model
from committed_gym.policies.history import HistoryPolicy
from committed_gym.task import Env

# A fifth of a second, and up to a second for a model that took longer than that to build.
_CEILING_WORK, _PER_TRANSITION, _MOST_WORK = 2e8, 4000, 1.2e9
_AT_LEAST = 400  # for each edge, or setting up would leave a vast model no work for the search
_CEILINGS: dict[tuple[str, int | None], Optimum] = {}


def optimal_history(
    model: Env | Model,
    gap: float | None = None,
    *,
    seconds: float | None = 10,
    horizon: Horizon = "env",
    nodes: int | None = None,
    start: Any = None,
) -> Optimum:
    """The best policy that remembers all its observations and actions. It does not see rewards.

    Where the reachable beliefs are few, the answer is exact. Elsewhere a floor and an upper bound
    close in on each other until they are within `gap`, or a budget is spent. Its tables stay
    within 1 GB, and with no budget it stops when they are full. The bounds hold whenever it stops.
    A gap that stays open is narrowed by `mdp_value`, by a short search for a reactive policy, and
    by the return of the policy itself.

    Args:
        model: An env that has a model, or a `Model`.
        gap: How near the bounds must come, in units of return. By default a millionth of the
            expected discounted sum of absolute rewards.
        seconds: The most time to take, compiling aside, or None for no limit.
        horizon: The steps that count, or None for all. By default an env's, or all for a `Model`.
            Within a horizon, the policy may count time.
        nodes: The most beliefs to expand or back up. With `seconds=None` the result repeats.
        start: A belief to start from, as `{state: probability}` or a vector over `model.states`. It
            is all that the agent knows, so the policy ignores the first observation.

    Returns:
        An `Optimum`. Its `policy` is a `HistoryPolicy` that earns at least `value`.

    >>> from committed_gym.envs.tmaze import tmaze
    >>> best = optimal_history(tmaze())
    >>> round(best.value, 9), best.certified
    (3.0, True)
    """
    model, horizon = model_and_horizon(model, horizon)
    if start is not None:
        from scipy import sparse

        belief = model.underlying.vector("start", start)
        model.underlying.require_one_mask("start", belief)
        begun = model.starting_from(sparse.csr_array(belief[None]))
        best = optimal_history(begun, gap, seconds=seconds, horizon=horizon, nodes=nodes)
        graph = best.policy.graph.from_any_observation(model.n_features)
        return dataclasses.replace(best, policy=HistoryPolicy(model, graph, belief))
    reactive = functools.partial(best_reactive, model, horizon)
    return bounded(
        search_histories(model, gap, seconds, horizon=horizon, nodes=nodes, best_reactive=reactive)
    )


def history_ceiling(model: Model, horizon: int | None) -> Optimum:
    """`optimal_history` on a small budget that is not the clock, for the scores of a run."""
    if (found := _CEILINGS.get(key := (model.cache_key, horizon))) is None:
        edges = edges_of(model)
        work = min(_CEILING_WORK + _PER_TRANSITION * edges, max(_MOST_WORK, _AT_LEAST * edges))
        reactive = functools.partial(best_reactive, model, horizon)
        found = search_histories(
            model, seconds=None, horizon=horizon, work=work, best_reactive=reactive
        )
        remember(_CEILINGS, key, found, most=8)
    return found
