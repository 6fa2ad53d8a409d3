"""The Gymnasium view of a `Model`."""

from bisect import bisect_right
from typing import Any

import gymnasium as gym
from gymnasium.spaces import Discrete

from committed_gym._support import checks
from committed_gym._support.checks import action_index
from committed_gym.drawing.frames import render
from committed_gym.model import Model
from committed_gym.task import LimitedEnv, understood

NO_EPISODE = "no episode is running: call reset() before step()"


@understood
class ModelEnv(LimitedEnv):
    """Steps a `Model` and shows only its features.

    Observations are `Discrete(n_features + 1)`; the last one is shown on termination. The episode
    is truncated after `horizon` steps, by default the model's `default_horizon`. `info` is empty.

    Attributes:
        state: The hidden state, for probes. It is None before the first reset, and
            `model.terminal` after termination.
        terminal: The terminal observation.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self, model: Model, horizon: int | None = None, render_mode: str | None = None
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model, got {model!r}")
        super().__init__(model.default_horizon if horizon is None else horizon, render_mode)
        self.model = model
        self.observation_space = Discrete(model.n_features + 1)
        self.action_space = Discrete(model.n_actions)
        self.terminal = model.n_features
        self.state: int | None = None
        self._n_actions = model.n_actions
        self._end = model.terminal

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start an episode."""
        if seed is not None:
            super().reset(seed=checks.whole("seed", seed, 0))
        outcome = self.model.sampler.rows[-1]
        self.state, observation, _ = self._draw(outcome) if outcome[0] is None else outcome
        self._elapsed = 0
        return observation, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Take one transition of the model."""
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = action_index(action, self._n_actions)
        state = self.state
        if state is None or state == self._end:
            raise gym.error.ResetNeeded(NO_EPISODE)
        outcome = self.model.sampler.rows[state * self._n_actions + action]
        state, observation, reward = self._draw(outcome) if outcome[0] is None else outcome
        self.state = state
        self._elapsed += 1
        if state == self._end:
            return observation, reward, True, False, {}
        return observation, reward, False, self._elapsed >= self.horizon, {}

    def render(self) -> Any:
        """The hidden states, coloured by feature, and the agent's place among them."""
        return self.render_mode and render(self.model, self.render_mode, self.state)

    def _draw(self, row: tuple[Any, ...]) -> Any:
        _, cumulative, outcomes = row
        return outcomes[bisect_right(cumulative, self.np_random.random())]
