"""Copies of an env that has a model, stepped in one compiled call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from committed_agents.vector.copies import Steps
from committed_gym.model import Model
from committed_gym.task import Env, horizon_of
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.meter import meter_of
from committed_gym.vector import ModelVectorEnv


class CompiledCopies(ModelVectorEnv):
    """A model's vector env, whose steps and episodes go into the budget and the log of `env`."""

    def __init__(self, env: Env, model: Model, n: int, mode: AutoresetMode) -> None:
        super().__init__(model, n, horizon_of(env), mode)
        self.np_random = np.random.default_rng(env.np_random.integers(2**63))
        if (meter := meter_of(env)) is not None:
            self._tally = meter.tally
        logged = env.has_wrapper_attr("note_episodes")
        self._note = env.get_wrapper_attr("note_episodes") if logged else None
        self._totals, self._all = np.zeros(n), np.arange(n)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Ints, dict[str, Any]]:
        """Start new episodes: in every copy, or where `options["reset_mask"]` is true."""
        result = super().reset(seed=seed, options=options)
        self._totals[(options or {}).get("reset_mask", self._all)] = 0
        return result

    def step(self, actions: Any) -> tuple[Ints, Floats, Bools, Bools, dict[str, Any]]:
        """Take one step in every copy."""
        result = super().step(actions)
        self._add_up(self._all, Steps(*result[:4]))
        return result

    def reset_some(self, copies: Ints) -> Any:
        """Start new episodes in these copies, and return their observations."""
        if not self._started:
            return self.reset()[0][copies]
        mask = np.zeros(self.num_envs, bool)
        mask[copies] = True
        return self.reset(options={"reset_mask": mask})[0][copies]

    def step_some(self, copies: Ints, actions: Any) -> Steps:
        """Take one step in these copies, while the others wait. None of them is reset."""
        steps = Steps(*super().step_some(copies, actions))
        self._add_up(copies, steps)
        return steps

    def legal(self, copies: Ints) -> Bools | None:
        """The masks of these copies, or None if every action is legal."""
        return self.action_masks()[copies] if self._masked else None

    def _add_up(self, copies: Ints, steps: Steps) -> None:
        self._totals[copies] += steps.rewards
        if len(ended := copies[steps.terminated | steps.truncated]):
            if self._note is not None:
                self._note(self._totals[ended].tolist())
            self._totals[ended] = 0
