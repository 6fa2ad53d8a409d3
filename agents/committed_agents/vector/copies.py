"""Copies of any env, stepped one after the other."""

import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from committed_gym.task import Env
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.copies import copy_of
from committed_gym.utils.masks import MaskReader, stacked

#: The most copies of an env that has no model.
MAX_COPIES = 10_000


class Steps(NamedTuple):
    """What a step gave in each of some copies. `observations` is an array or a list."""

    observations: Any
    rewards: Floats
    terminated: Bools
    truncated: Bools


class PythonCopies(SyncVectorEnv):
    """Gymnasium's own vector env, with methods that let some copies wait."""

    def __init__(self, env: Env, n: int, mode: AutoresetMode) -> None:
        checks.whole("the number of copies of an env with no model", n, 1, MAX_COPIES)
        super().__init__([partial(another_copy, env)] * n, autoreset_mode=mode)
        self._mask_of = [MaskReader(each) for each in self.envs]
        self._masks: list[Bools | None] = [None] * n

    @property
    def state(self) -> Ints:
        """The hidden state of each copy, where the innermost env has a model."""
        return np.array([vars(env.unwrapped)["state"] for env in self.envs])

    def reset_some(self, copies: Ints) -> Any:
        """Start new episodes in these copies, and return their observations."""
        return [self._seen(i, *self.envs[i].reset()) for i in copies.tolist()]

    def step_some(self, copies: Ints, actions: Any) -> Steps:
        """Take one step in these copies, while the others wait. None of them is reset."""
        results = []
        for i, action in zip(copies.tolist(), actions, strict=True):
            observation, reward, terminated, truncated, info = self.envs[i].step(action)
            seen = self._seen(i, observation, None if terminated else info)
            results.append((seen, float(reward), bool(terminated), bool(truncated)))
        observations, *others = zip(*results, strict=True)
        return Steps(list(observations), *map(np.array, others))

    def legal(self, copies: Ints) -> Bools | None:
        """The masks of these copies, or None if every action is legal."""
        return stacked([self._masks[i] for i in copies.tolist()])

    def _seen(self, i: int, observation: Any, info: dict[str, Any] | None) -> Any:
        self._masks[i] = None if info is None else self._mask_of[i](info)
        return copy.deepcopy(observation)  # the copies of an env may share a buffer


def another_copy(env: Env) -> Env:
    """A copy of an env with a seed of its own, on the same budget if there is one."""
    if hasattr(env, "fresh_copy"):  # as it has within `train`
        fresh: Env = env.fresh_copy()
        return fresh
    copied = copy_of(env)
    copied.reset(seed=int(env.np_random.integers(2**31)))
    return copied
