"""Committed Q-learning (EVM Algorithm 1), and ordinary Q-learning as its special case.

`QLearning.learn` is the specification. The kernel is tested against it.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from committed_agents._support import streams
from committed_agents.protocol import (
    Report,
    TablePolicy,
    check_table,
    discrete_spaces,
    learning_discount,
)
from committed_agents.tabular import escape
from committed_agents.tabular.schedules import Decay, check_schedule, coefficients, decayed
from committed_gym._support import checks
from committed_gym._support.checks import Floats, Ints
from committed_gym.task import Env, episode_limit


@dataclass(frozen=True)
class QLearning:
    """The settings and the loop that `CommittedQ` and `RegularQ` share."""

    step_size: float | Decay = Decay(0.1, 0.01)
    """The step size α."""
    epsilon: float | Decay = Decay(0.2, 0.02)
    """The chance of a uniform action. The paper's ε, the chance of the other action, is half."""
    behavior: Sequence[Sequence[float]] | None = None
    """A fixed distribution over actions for each feature, in place of ε-greedy."""
    initial_noise: float = 0.1
    """Q starts at this times a standard normal number."""
    discount: float | None = None
    """By default the env's own discount, or 0.99 if it has none."""
    escape: bool = True
    """Let go of a committed action that seems to be walking into a wall."""

    committed: ClassVar[bool]

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> TablePolicy:
        """Run Algorithm 1 through the Gymnasium API."""
        first_z, first_u, shape = discrete_spaces(env)
        q = self.initial_tables([seed], shape)[0].tolist()
        behavior = None if self.behavior is None else self.cumulative_behavior(env).tolist()
        discount = learning_discount(env, self.discount)
        walls = escape.Walls(shape, episode_limit(env)) if self.escape and self.committed else None

        def choose(z: int, explore: bool, pick: float) -> int:
            if behavior is not None:
                return bisect_right(behavior[z], pick)
            best = max(q[z])
            candidates = [u for u, value in enumerate(q[z]) if explore or not value < best]
            return candidates[int(pick * len(candidates))]

        def policy() -> TablePolicy:
            return TablePolicy(q, first_z, first_u)

        draws = self._draws(steps, seed)
        z = int(env.reset(seed=streams.derived_seed(seed, streams.TRAINING_ENV))[0]) - first_z
        u, held, weight = choose(z, True, next(draws)[-1]), 0, 1.0
        for t, step_size, explore, pick in draws:
            observation, reward, terminated, truncated, _ = env.step(u + first_u)
            next_z, held = int(observation) - first_z, held + 1
            future = 0.0 if terminated else discount * max(q[next_z])
            q[z][u] += step_size * weight * (float(reward) + future - q[z][u])

            left = terminated or next_z != z
            escapes = walls is not None and walls.release(z, u, held, left, truncated)
            z = int(env.reset()[0]) - first_z if terminated or truncated else next_z
            if left or truncated or escapes or not self.committed:  # line 9
                u, held, weight = choose(z, explore, pick), 0, 1.0
            else:
                weight *= discount
            report(t, policy)
        return policy()

    def __post_init__(self) -> None:
        check_schedule("step_size", self.step_size)
        check_schedule("epsilon", self.epsilon)
        checks.real("initial_noise", self.initial_noise, 0)
        checks.flag("escape", self.escape)
        if self.discount is not None:
            checks.real("discount", self.discount, 0, 1)
        if self.behavior is not None:
            if checks.distributions("behavior", self.behavior).ndim != 2:
                raise ValueError(f"behavior must have a row for each feature, got {self.behavior}")
            rows = tuple(tuple(row) for row in checks.floats("behavior", self.behavior).tolist())
            object.__setattr__(self, "behavior", rows)

    def check(self, env: Env, steps: int) -> None:
        """Raise unless the spaces are discrete and `behavior` fits them."""
        discrete_spaces(env)
        if self.behavior is not None:
            self.cumulative_behavior(env)

    def initial_tables(self, seeds: Sequence[int] | Ints, shape: tuple[int, int]) -> Floats:
        """Q before the first step, for each seed."""
        noise = streams.normals(streams.keys_of(seeds), shape[0] * shape[1])
        return self.initial_noise * noise.reshape(len(seeds), *shape) + 0.0

    def cumulative_behavior(self, env: Env) -> Floats:
        """The running sums of each row of `behavior`."""
        table = checks.floats("behavior", self.behavior or ())
        check_table("behavior", table.shape, env)
        sums: Floats = table.cumsum(axis=1)
        return sums / sums[:, -1:]

    def _draws(self, steps: int, seed: int) -> Iterator[tuple[int, float, bool, float]]:
        """For t = 0 to `steps`: t, the step size, whether to explore, and a uniform number."""
        key = streams.keys_of([seed])
        for first in range(0, steps + 1, 4096):
            t = np.arange(first, min(first + 4096, steps + 1))
            bits = streams.word(key, streams.ACTION, t)
            step_size = decayed(*coefficients(self.step_size, steps), t)
            explore = streams.high(bits) < decayed(*coefficients(self.epsilon, steps), t)
            columns = t, step_size, explore, streams.low(bits)
            yield from zip(*(column.tolist() for column in columns), strict=True)


@dataclass(frozen=True)
class CommittedQ(QLearning):
    """Q-learning that keeps its action until the feature changes."""

    committed: ClassVar[bool] = True


@dataclass(frozen=True)
class RegularQ(QLearning):
    """Ordinary Q-learning, which draws a new action at every step."""

    committed: ClassVar[bool] = False
