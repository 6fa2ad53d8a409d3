"""The best that any policy can do with the whole history of an episode: CSBD's history optimum.

`listing` and `exact` solve a model whose reachable beliefs are few. `search` bounds the others.
"""

import math

from committed_gym._support import checks
from committed_gym._support.progress import Progress
from committed_gym.analysis.optima.history.findings import Budget
from committed_gym.analysis.optima.history.methods import Methods
from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.values import checked_horizon, checked_model
from committed_gym.model import Model
from committed_gym.policies.history import HistoryPolicy

__all__ = ["history_ceiling", "optimal_history"]

# A fifth of a second, and up to a second for a model that took longer than that to build.
_CEILING_WORK, _PER_TRANSITION, _MOST_WORK = 2e8, 4000, 1.2e9
_REMEMBERED = 8
_CEILINGS: dict[tuple[str, int | None], Optimum] = {}


def optimal_history(
    model: Model,
    gap: float | None = None,
    seconds: float | None = 10,
    *,
    horizon: int | None = None,
    nodes: int | None = None,
) -> Optimum:
    """The best policy that remembers all its observations and actions. It does not see rewards.

    Where the reachable beliefs are few, the answer is exact. Elsewhere a floor and an upper bound
    close in on each other until they are within `gap`, or a budget is spent, or the search's
    tables reach 1 GB. The bounds hold whenever it stops.

    Args:
        model: The environment.
        gap: How near the bounds must come, in units of return. By default a millionth of the
            expected discounted sum of absolute rewards.
        seconds: The most time to take, compiling aside, or None for no limit.
        horizon: Count only this many steps. The policy may then count time.
        nodes: The most beliefs to expand or back up. With `seconds=None` the result repeats.

    Returns:
        An `Optimum`. Its `policy` is a `HistoryPolicy` that earns at least `value`.

    >>> from committed_gym.envs.tmaze import tmaze
    >>> best = optimal_history(tmaze())
    >>> round(best.value, 9), best.certified
    (3.0, True)
    """
    budget = Budget(Clock(seconds), math.inf if nodes is None else checks.whole("nodes", nodes))
    gap = None if gap is None else checks.real("gap", gap, 0)
    return _optimum(checked_model(model), horizon, gap, budget)


def history_ceiling(model: Model, horizon: int | None) -> Optimum:
    """`optimal_history` on a small budget that is not the clock, for the scores of a run."""
    key = model.fingerprint, horizon
    if (found := _CEILINGS.get(key)) is None:
        if len(_CEILINGS) >= _REMEMBERED:
            _CEILINGS.clear()
        work = min(_CEILING_WORK + _PER_TRANSITION * len(model.row), _MOST_WORK)
        budget = Budget(Clock(None), most_work=work)
        found = _CEILINGS[key] = _optimum(model, horizon, None, budget)
    return found


def _optimum(model: Model, horizon: int | None, gap: float | None, budget: Budget) -> Optimum:
    horizon = None if horizon is None else checked_horizon(horizon)
    methods = Methods(model, horizon, gap, budget)
    unit = methods.problem.unit
    with Progress("best possible score", 1) as progress:
        found = methods.run(
            lambda low, high: progress.show(budget.spent, f"{low * unit:.6g} to {high * unit:.6g}")
        )
    policy = HistoryPolicy(model, found.graph)
    value, bound = float(found.lower * unit), float(max(found.lower, found.upper) * unit)
    return Optimum(value, policy, bool(methods.met(found)), bound, budget.nodes)
