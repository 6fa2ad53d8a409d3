"""The best return within a horizon, for a policy that sees the state and counts its steps."""

import numpy as np

from committed_gym._support.checks import Floats
from committed_gym.analysis.solvers.chains import chain_of
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.control import Solver, action_values, shares_of
from committed_gym.analysis.solvers.horizons import return_within
from committed_gym.analysis.solvers.process import Process
from committed_gym.analysis.solvers.tiers import by_edges
from committed_gym.analysis.solvers.tolerance import ROUNDING, TAIL

#: The most edges that backward induction may follow. A step costs as much as `_STEP` more of them.
MAX_WORK = 2 * 10**10
_STEP, _QUICK = 3000, 10**7


class TooLongError(ValueError):
    """A horizon is too long for backward induction."""


def best_within(process: Process, horizon: int, clock: Clock) -> float:
    """The best return, by backward induction. Raises `OutOfTimeError` when the clock runs out."""
    cost = int(by_edges(process)) + _STEP
    if horizon * cost > _QUICK and (value := _shortcut(process, horizon, clock)) is not None:
        return value
    values, leak = np.zeros(len(process.first) - 1), process.leak[:-1].min()
    for step in range(min(horizon, MAX_WORK // cost)):
        later, values = values, _backup(process, values)
        if step % 8 == 7:
            # No step changes a value by more than the step before did, less what leaks away.
            rest = min(horizon - step, 1 / leak if leak else np.inf)
            if rest * np.abs(values - later)[:-1].max() <= ROUNDING * abs(values[-1]):
                break
        if step * cost > _QUICK:
            clock.check()
    else:
        if horizon * cost > MAX_WORK:
            raise TooLongError(
                f"the best return still changes after {MAX_WORK // cost:,} steps, the limit for a "
                f"model of this size. Give a shorter horizon than {horizon:,}, or none"
            )
    return float(_backup(process, values)[-1])


def bounds_at_any_horizon(process: Process) -> Floats:
    """Each state's value for a policy that may stop at will. No return at any horizon beats it."""
    solver = Solver(with_stops(process))
    return solver.solve(solver.everything).values


def _shortcut(process: Process, horizon: int, clock: Clock) -> float | None:
    """The best return, if the best policy with no horizon can be shown to earn it."""
    weight_left = (1 - process.leak[:-1].min()) ** horizon
    if weight_left > ROUNDING and np.diff(process.offsets[:-1]).max() > 1:
        return None
    solver = Solver(process)
    values, choices = solver.solve(solver.everything, clock=clock)
    if not np.isfinite(values[-1]):
        return None
    if weight_left <= ROUNDING:
        near = weight_left * np.abs(values).max() <= TAIL * abs(values[-1])
        return float(values[-1]) if near else None
    # A policy's return is quick to find where no step is random, and it may meet the bound.
    chain = chain_of(process, shares_of(process, choices))
    value = return_within(chain, horizon)
    stakes = return_within(chain._replace(reward=np.abs(chain.reward)), horizon)
    return value if value >= bounds_at_any_horizon(process)[-1] - ROUNDING * stakes else None


def _backup(process: Process, values: Floats) -> Floats:
    return np.maximum.reduceat(action_values(process, values), process.first[:-1])


def with_stops(process: Process) -> Process:
    """The process in which each state but the root has one more choice: to end, for nothing."""
    root = len(process.first) - 2
    ends = process.first[1:-1]
    return process._replace(
        first=process.first + np.minimum(np.arange(root + 2), root),
        offsets=np.insert(process.offsets, ends, process.offsets[ends]),
        leak=np.insert(process.leak, ends, 1.0),
        reward=np.insert(process.reward, ends, 0.0),
    )
