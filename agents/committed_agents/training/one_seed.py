"""Runs one seed of any agent through the Gymnasium API."""

import copy
import math
from array import array
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from committed_agents._support import streams
from committed_agents.protocol import Policy
from committed_agents.training.job import Job
from committed_agents.training.scoring import exact_table, mean_return
from committed_gym._support.checks import Floats
from committed_gym.task import Env, model_of, terminal_of, understood

_TICK = 500


@dataclass
class SeedResult:
    """For each checkpoint a sampled score, or the greedy actions from which to get an exact one."""

    scores: list[float | np.ndarray]
    policy: Policy
    episodes: Floats


def run_seed(job: Job, seed: int, tick: Callable[[int], Any] = int) -> SeedResult:
    """Train a fresh copy of the agent on a fresh env. `tick(step)` is called now and then."""
    scores: list[float | np.ndarray] = []
    # The last step is scored on the policy that `learn` returns.
    pending = [math.inf, *(step for step in job.checkpoints[::-1].tolist() if step < job.steps)]
    due = min(pending[-1], _TICK)

    def assess(policy: Policy, episodes: int) -> None:
        table = exact_table(policy, job.source)
        if table is None:
            scores.append(mean_return(policy, job.source, episodes, seed))
        else:
            scores.append(table == table.max(axis=1, keepdims=True))

    def report(step: int, get_policy: Callable[[], Policy]) -> None:
        nonlocal due
        if step >= due:
            if step > pending[-1]:
                raise _unreported(job, pending[-1])
            if step == pending[-1]:
                pending.pop()
                assess(get_policy(), math.ceil(job.episodes / 10))
            tick(step)
            due = min(pending[-1], step + _TICK)

    with closing(Recorder(job.source())) as env:
        env.reset(seed=streams.derived_seed(seed, streams.TRAINING_ENV))
        env.action_space.seed(streams.derived_seed(seed, streams.TRAINING_ENV, 1))
        try:
            policy = copy.deepcopy(job.agent).learn(env, steps=job.steps, seed=seed, report=report)
        except FloatingPointError as error:
            where = f"seed {seed}, step {env.log.steps}"
            raise FloatingPointError(f"{error} ({where})") from error
    if len(pending) > 1:
        raise _unreported(job, pending[-1])
    if job.checkpoints[-1] == job.steps:
        assess(policy, job.episodes)
    return SeedResult(scores, policy, np.array(env.log.episodes).reshape(-1, 2))


def _unreported(job: Job, step: float) -> ValueError:
    return ValueError(
        f"{type(job.agent).__name__}.learn did not report step {step}, a checkpoint. It must call "
        f"report(step, get_policy) after each of the steps from 1 to {job.steps}"
    )


class _Log:
    """Shared by deep copies of a `Recorder`, so that an agent may step several envs."""

    __slots__ = ("episodes", "steps")

    def __init__(self) -> None:
        self.steps, self.episodes = 0, array("d")

    def __deepcopy__(self, memo: object) -> "_Log":
        return self


@understood
class Recorder(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Notes the last step and the sum of rewards of each episode, and refuses NaN rewards."""

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.model, self.terminal = model_of(env), terminal_of(env)
        self.log, self._total = _Log(), 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. One that was cut short by a reset is not noted."""
        self._total = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the env."""
        result = _, reward, terminated, truncated, _ = self.env.step(action)
        self.log.steps += 1
        if not math.isfinite(reward):
            raise ValueError(f"the env paid a reward of {reward} at step {self.log.steps}")
        self._total += float(reward)
        if terminated or truncated:
            self.log.episodes.extend((self.log.steps, self._total))
        return result
