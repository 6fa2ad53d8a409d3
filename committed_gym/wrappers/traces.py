"""The memory traces of Eberhard, Muehlebach and Vernade (2025).

"Partially Observable Reinforcement Learning with Memory Traces": z ← λz + (1 − λ)y, where y is the
one-hot observation and z is 0 before an episode. Here an observation with several parts has a
one-hot vector for each, so that z grows with the sum of their sizes and not with the product.
"""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from committed_gym.model import MAX_STATES
from committed_gym.task import Env, understood
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.numbering import digits_of, numbering_of
from committed_gym.wrappers.common import Layer, Step, observations_of

# The entries of so many observations, or parts of them, are kept at hand.
_KEPT = 10_000


@understood
class Traces(Layer):
    """Shows moving averages of the one-hot observations, in which older ones count for less.

    The observation is a flat `Box`: for each decay in turn, an entry for each value of the env's
    observation. A `Tuple`, a `Dict` or an array has entries for each of its parts.

    Args:
        env: An env with finite observations.
        decays: One or more λ, from 0 to below 1. A trace lasts about 1 / (1 − λ) steps, and with
            λ = 0 it is the present observation.

    >>> import gymnasium as gym
    >>> env = Traces(gym.make("committed_gym/Corridor-v0"), [0, 0.5])
    >>> env.reset(seed=0)[0].tolist(), env.step(1)[0].tolist()
    ([1.0, 0.0, 0.0, 0.5, 0.0, 0.0], [0.0, 1.0, 0.0, 0.25, 0.5, 0.0])
    """

    remembers = True

    def __init__(self, env: Env, decays: float | Sequence[float]) -> None:
        given = np.atleast_1d(checks.floats("decays", decays))
        if given.ndim != 1 or given.size == 0 or not ((given >= 0) & (given < 1)).all():
            raise ValueError(
                f"decays must be one or more numbers from 0 to below 1, got {reprlib.repr(decays)}"
            )
        super().__init__(env, decays=given.tolist())
        observations_of(env, "Traces")
        numbering = numbering_of(env.observation_space)  # with the terminal observation
        assert numbering is not None
        if (size := len(given) * sum(numbering.counts)) > MAX_STATES:
            raise ValueError(
                f"these traces have {size:,} entries, past the limit of {MAX_STATES:,}. "
                "Map the observations to fewer features with Aggregate"
            )
        self._numbering, self._counts = numbering, numbering.counts
        self._firsts = np.cumsum([0, *self._counts[:-1]])
        self._decays, self._z = np.repeat(given, size // len(given)), np.zeros(size)
        self._ones: dict[int, tuple[Ints, Floats]] = {}
        self.observation_space = Box(0.0, 1.0, (size,), np.float64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start an episode, and show the traces of its first observation."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._z = np.zeros_like(self._z)
        return self._update(observation), info

    def step(self, action: Any) -> Step:
        """Take a step, and show the traces after it."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._update(observation), reward, terminated, truncated, info

    def _update(self, observation: Any) -> Floats:
        if (index := self._numbering.index(observation)) not in self._ones:
            if len(self._ones) * len(self._counts) >= _KEPT:
                self._ones.clear()
            self._ones[index] = self._ones_of(index)
        places, weights = self._ones[index]
        self._z *= self._decays
        self._z[places] += weights
        return self._z.copy()

    def _ones_of(self, index: int) -> tuple[Ints, Floats]:
        """The entries at which an observation's one-hot y is 1, and (1 - λ) y at each."""
        traces = np.arange(0, len(self._z), sum(self._counts))
        places = np.add.outer(traces, self._firsts + digits_of(index, self._counts)).ravel()
        return places, 1 - self._decays[places]
