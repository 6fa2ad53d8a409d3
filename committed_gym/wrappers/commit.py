"""Commitment for any learner."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.utils import RecordConstructorArgs

from committed_gym.task import Env, discount_of, episode_limit, terminal_of, understood
from committed_gym.wrappers.common import Step, Wrapper


@understood
class Commit(Wrapper, RecordConstructorArgs):
    """One step repeats its action until the observation changes or the episode ends.

    The reward is the sum over the repeats. `info["duration"]` counts them, and
    `info["discounted_reward"]` is their sum at the env's discount. Where the env has no horizon,
    a step gives up after 1,000 repeats.
    """

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.model = None
        self.terminal = terminal_of(env)
        self._limit = episode_limit(env)
        self._discount = 1.0 if (discount := discount_of(env)) is None else discount
        self._discrete = isinstance(env.observation_space, Discrete)
        self._held: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._hold(observation)
        return observation, info

    def step(self, action: Any) -> Step:
        """Hold `action` for as long as nothing new is seen."""
        total, discounted, weight, duration = 0.0, 0.0, 1.0, 0
        while True:
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            discounted += weight * float(reward)
            weight *= self._discount
            duration += 1
            if terminated or truncated or duration >= self._limit or self._changed(observation):
                self._hold(observation)
                info = info | {"duration": duration, "discounted_reward": discounted}
                return observation, total, terminated, truncated, info

    def _hold(self, observation: Any) -> None:
        self._held = self._flat(observation)

    def _changed(self, observation: Any) -> bool:
        return bool(self._flat(observation) != self._held)

    def _flat(self, observation: Any) -> Any:
        """A copy that compares by value, since an env may reuse its buffer."""
        if self._discrete:
            return int(observation)
        return np.asarray(gym.spaces.flatten(self.observation_space, observation)).tolist()
