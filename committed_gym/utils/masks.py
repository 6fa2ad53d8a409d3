"""Action masks, which say what is legal now, in the two forms that other libraries look for.

Gymnasium's Taxi has `info["action_mask"]`, of 0s and 1s. sb3-contrib calls `env.action_masks()`.
"""

import reprlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from committed_gym.utils.checks import Bools
from committed_gym.utils.layers import Env, layers

KEY = "action_mask"


class MaskReader:
    """Called with the `info` of an env's latest reset or step, gives the mask of the next action.

    It asks `action_masks()` if the env has that, and otherwise looks in the `info`. It gives None,
    which allows everything, unless it finds a 0 or a 1 for each `Discrete` action, and at least
    one 1. A mask from within an `ActionWrapper` speaks of other actions, and does not count.
    """

    def __init__(self, env: Env) -> None:
        self._actions, self._asked = 0, None
        for layer in layers(env):
            if not isinstance(getattr(layer, "action_space", None), Discrete):
                return
            if callable(getattr(layer, "action_masks", None)):
                self._asked = layer
                break
            if isinstance(layer, gym.ActionWrapper):
                return
        self._actions = int(env.action_space.n)  # type: ignore[attr-defined]

    @property
    def asks(self) -> bool:
        """Whether the env has `action_masks()`. If not, an `info` without `KEY` has no mask."""
        return self._asked is not None

    def __call__(self, info: dict[str, Any]) -> Bools | None:
        """A boolean for each action, or None."""
        if self._asked is not None:
            return _usable(self._asked.action_masks(), self._actions)  # type: ignore[attr-defined]
        return _usable(info[KEY], self._actions) if info and KEY in info else None


def checked(mask: ArrayLike, actions: int) -> Bools:
    """The `mask=` that a policy was given, as booleans."""
    if (legal := _usable(mask, actions)) is None:
        raise ValueError(
            f"mask must have a 0 or a 1 for each of the {actions} actions, and at least one "
            f"1, got {reprlib.repr(mask)}"
        )
    return legal


def _usable(mask: Any, actions: int) -> Bools | None:
    try:
        given = np.asarray(mask)
    except ValueError:  # it is ragged
        return None
    if given.shape != (actions,) or given.dtype.kind not in "biuf":
        return None
    values = set(given.tolist())
    return given.astype(bool) if 1 in values and values <= {0, 1} else None


def stacked(masks: Sequence[Bools | None]) -> Bools | None:
    """The masks of some envs as rows, or None if none of them has one."""
    if (shown := next((mask for mask in masks if mask is not None), None)) is None:
        return None
    return np.array([np.ones_like(shown) if mask is None else mask for mask in masks])


def info_with(mask: Bools) -> dict[str, Any]:
    """A step's `info` with a mask, in the type that `Discrete.sample` takes."""
    return {KEY: mask.astype(np.int8)}


def method_if(masked: bool, method: Callable[[], Bools]) -> Callable[[], Bools]:
    """The value of an `action_masks` property, which only an env with illegal actions has."""
    if not masked:
        raise AttributeError("this env has no action_masks, as all its actions are legal")
    return method


def warn_illegal(action: str, observation: str) -> None:
    """Say that an illegal action was replaced. Each env does so once."""
    warnings.warn(
        f"action {action} is illegal on observation {observation}, so the first legal action was "
        'taken in its place. info["action_mask"] and env.action_masks() say what is legal',
        stacklevel=4,
    )
