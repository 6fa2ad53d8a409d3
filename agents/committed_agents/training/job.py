"""A checked request to train, which both of the runner's paths take."""

import functools
import itertools
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from committed_agents.protocol import Agent
from committed_agents.results.run import Run
from committed_agents.results.run_labels import describe
from committed_agents.streams import MAX_SEED
from committed_agents.training.env_source import EnvSource
from committed_agents.training.exact import is_exact, is_reactive
from committed_agents.training.scoring import keeps_returns
from committed_gym.model import Model
from committed_gym.policies import Controller
from committed_gym.policies.finite import Names
from committed_gym.task import TaskInfo
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.meter import ENDLESS

MAX_STEPS = 10**12
MAX_SEEDS = 10**8
MAX_CHECKPOINTS = 10**6
#: The most memory that a run's scores and tables may need.
MAX_BYTES = 8 * 10**9

_DECADE = (10, 12, 15, 20, 25, 30, 40, 50, 60, 80)


@dataclass(frozen=True)
class Job:
    """What to train, and where to score it."""

    agent: Agent
    source: EnvSource
    steps: int
    seeds: Ints
    checkpoints: Ints
    episodes: int | None

    @property
    def task(self) -> TaskInfo:
        """What the env amounts to."""
        return self.source.task

    def run(self, returns: Floats, errors: Floats | None = None, **results: Any) -> Run:
        """The record of this job, given its scores and its tables or policies."""
        task, policies = self.task, results.get("policies") or ()
        if policies and task.model is not None:
            rows = task.model.n_features
            kept = (p.without_terminal(rows) if is_exact(p, task) else p for p in policies)
            results["policies"] = [
                p.named(task.model) if type(p) is Controller else p for p in kept
            ]
        has_memory = getattr(self.agent, "has_memory", False) or not all(map(is_reactive, policies))
        judged = {} if errors is not None or has_memory else _against_baseline(returns, task)
        plain = task.beneath_memory if has_memory or task.remembers else None
        if task.beneath_observations and not task.beneath_memory and keeps_returns(self.source):
            plain = task.beneath_observations  # an observation wrapper may be a memory too
        return Run(
            **results,
            **judged,
            exact=errors is None,
            agent=describe(self.agent),
            env=describe(self.source.sample),
            total_steps=self.steps,
            steps=self.checkpoints,
            seeds=self.seeds,
            returns=returns,
            errors=errors,
            cut_at=ENDLESS if results.get("endless") else None,
            task=task.identity,
            base_task=task.base_identity,
            horizon=task.horizon,
            discount=task.discount,
            has_memory=bool(has_memory),
            names=Names.of(self.source.sample),
            history=None
            if plain is None
            else functools.partial(_history_bounds, plain, task.horizon),
        )


def _against_baseline(returns: Floats, task: TaskInfo) -> dict[str, Any]:
    """Reactive policies' exact returns, set against the best."""
    from committed_gym.analysis.optima.baseline import baseline

    model = task.model or task.beneath_commit
    assert model is not None
    assert task.horizon is not None
    best = baseline(model, task.horizon)
    return {
        "best": best.best,
        "optimal": None if best.threshold is None else returns >= best.threshold,
        "stochastic_best": best.stochastic_best if task.model else None,
    }


def _history_bounds(model: Model, horizon: Any) -> tuple[float, float]:
    from committed_gym.analysis.optima.history_optimum import history_ceiling

    ceiling = history_ceiling(model, horizon)
    return ceiling.value, ceiling.upper_bound


def checked_agent(agent: Any) -> Agent:
    """`agent`, if it can learn."""
    if isinstance(agent, type) or not callable(getattr(agent, "learn", None)):
        raise TypeError(
            f"agent must be an object with a learn method, such as CommittedQ(), got {agent!r}"
        )
    return agent  # type: ignore[no-any-return]


def checked_seeds(seeds: int | Iterable[int], bytes_each: int = 8) -> Ints:
    """The seeds as an array, if their results fit in memory."""
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        seeds = range(checks.whole("seeds", seeds, 1, MAX_SEEDS))
    listed = seeds if isinstance(seeds, range) else list(seeds)
    if len(listed) * bytes_each > MAX_BYTES:
        raise ValueError(
            f"{len(listed):,} seeds would need {len(listed) * bytes_each / 1e9:,.0f} GB, past the "
            f"limit of {MAX_BYTES / 1e9:.0f} GB. Use fewer seeds or checkpoints, or several runs"
        )
    return _distinct("seeds", listed, 0, MAX_SEED)


def checked_checkpoints(checkpoints: Iterable[int] | None, steps: int, costly: bool) -> Ints:
    """The given steps in order, or by default round ones that are evenly spaced on a log scale.

    There are ten to a decade over the last three decades, or where scores are `costly`, five to a
    decade over the last two.
    """
    if checkpoints is not None:
        if not isinstance(checkpoints, Iterable):
            raise ValueError(f"checkpoints must be a list of steps, got {checkpoints!r}")
        listed = list(itertools.islice(checkpoints, MAX_CHECKPOINTS + 1))
        checks.whole("the number of checkpoints", len(listed), 1, MAX_CHECKPOINTS)
        return np.sort(_distinct("checkpoints", listed, 1, steps))
    marks, span = (_DECADE[::2], 100) if costly else (_DECADE, 1000)
    grid = {mark * 10**power // 10 for power in range(13) for mark in marks}
    return np.array([*sorted(step for step in grid if steps / span <= step < steps), steps])


def _distinct(name: str, values: range | list[int], low: int, high: int) -> Ints:
    if not values:
        raise ValueError(f"{name} must hold at least one whole number, got {values!r}")
    for value in (values[0], values[-1]) if isinstance(values, range) else values:
        if not (isinstance(value, Integral) and low <= int(value) <= high):
            checks.whole(f"each of {name}", value, low, high)
    if isinstance(values, range):
        return np.arange(len(values)) * values.step + values.start
    if len(set(values)) < len(values):
        raise ValueError(f"{name} must all differ, got {reprlib.repr(values)}")
    return np.array(values, dtype=np.int64)
