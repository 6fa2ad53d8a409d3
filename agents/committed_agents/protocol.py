"""All that an agent and the runner know of each other."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike, NDArray

from committed_gym import discount_of
from committed_gym._support import checks
from committed_gym._support.checks import action_index
from committed_gym.task import Env

#: An env that has no discount of its own is learned at this one, and scored undiscounted.
FOREIGN_DISCOUNT = 0.99


class Policy(Protocol):
    """Acts in a Gymnasium loop: `reset()` before each episode, then one call per observation.

    The policy that `learn` returns may have `logs`, a dict of `(step, value)` rows by name, which
    the run keeps as `run.logs`.
    """

    def reset(self) -> None:
        """Forget the episode so far."""

    def __call__(self, observation: Any, /) -> Any:
        """The action to take."""


#: `report(step, get_policy)`. The runner calls `get_policy` only where `step` is a checkpoint.
Report: TypeAlias = Callable[[int, Callable[[], Policy]], None]


class Agent(Protocol):
    """A learner's settings and its training loop.

    Two members are optional. `check(env, steps)` raises before any seed starts if the agent cannot
    take the job. `has_memory = True` says that its policies are not tables, so that they are
    scored by episodes and at fewer checkpoints.
    """

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Take `steps` steps, call `report` after each, and return the greedy policy."""


class TablePolicy:
    """Greedy in a copy of a table of action values. Tied actions are equally likely.

    Args:
        q: A row for each observation, with or without the terminal one.
        first_observation: The `start` of the env's observation space.
        first_action: The `start` of the env's action space.
        seed: Seeds the choice among tied actions.
    """

    def __init__(
        self, q: ArrayLike, first_observation: int = 0, first_action: int = 0, seed: int = 0
    ) -> None:
        self.q = checks.floats("q", q)
        if self.q.ndim != 2 or self.q.size == 0:
            raise ValueError(f"q must have shape (observations, actions), got {self.q.shape}")
        if not np.isfinite(self.q.max(axis=1)).all():
            raise FloatingPointError("Q has diverged to inf or NaN")
        self.q.flags.writeable = False
        self.first_observation = int(first_observation)
        self.first_action = int(first_action)
        self._seed = seed
        self._random: np.random.Generator | None = None
        self._best: dict[int, list[int]] = {}

    @classmethod
    def from_function(cls, act: Callable[[int], Any], env: Env) -> Self:
        """The table of a function from observation to action, such as another library's policy."""
        first_observation, first_action, (rows, actions) = discrete_spaces(env)
        q = np.zeros((rows, actions))
        for row in range(rows):
            q[row, action_index(act(row + first_observation) - first_action, actions)] = 1
        return cls(q, first_observation, first_action)

    def reset(self) -> None:
        """A table has no memory to forget."""

    def __call__(self, observation: Any, /) -> int:
        """One of the best actions for this observation."""
        row = int(observation) - self.first_observation
        best = self._best.get(row)
        if best is None:
            checks.whole("the table's row for this observation", row, 0, len(self.q))
            values = self.q[row] if row < len(self.q) else np.zeros(self.q.shape[1])  # terminal
            best = (np.flatnonzero(values == values.max()) + self.first_action).tolist()
            self._best[row] = best
        if len(best) == 1:
            return best[0]
        self._random = self._random or np.random.default_rng(self._seed)
        return best[int(self._random.random() * len(best))]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The table, and where the spaces start."""
        return {"q": self.q, "first": np.array([self.first_observation, self.first_action])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """The inverse of `to_arrays`."""
        return cls(arrays["q"], *arrays["first"])


def action_space(env: Env, agent: str) -> tuple[int, int]:
    """The first action and the number of actions."""
    if not isinstance(env.action_space, Discrete):
        raise ValueError(f"{agent} needs Discrete actions, got {env.action_space}")
    return int(env.action_space.start), int(env.action_space.n)


def learning_discount(env: Env, setting: float | None) -> float:
    """An agent's own discount if it has one, else the env's, else `FOREIGN_DISCOUNT`."""
    discount = discount_of(env) if setting is None else setting
    return FOREIGN_DISCOUNT if discount is None else discount


def check_table(name: str, shape: tuple[int, ...], env: Env) -> None:
    """Raise unless a table has a row for each observation, with or without a terminal one."""
    rows, actions = discrete_spaces(env)[2]
    features = rows - (discount_of(env) is not None)
    if shape not in ((features, actions), (rows, actions)):
        raise ValueError(f"{name} must have shape {(features, actions)}, got {shape}")


def discrete_spaces(env: Env) -> tuple[int, int, tuple[int, int]]:
    """The first observation, the first action, and the shape of a table that covers an env."""
    observations = env.observation_space
    if not isinstance(observations, Discrete):
        raise ValueError(
            f"a tabular agent needs Discrete observations, got {observations}. "
            "Map them to features with committed_gym.wrappers.Aggregate"
        )
    first_action, actions = action_space(env, "a tabular agent")
    shape = int(observations.n), actions
    checks.whole("the size of the table, observations × actions,", shape[0] * shape[1], 1, 10**8)
    return int(observations.start), first_action, shape
