"""The ways to name an env, reduced to one: a maker of independent copies."""

import copy
import functools
import os
from collections.abc import Callable
from typing import TypeAlias

import gymnasium as gym

from committed_gym import horizon_of, model_of
from committed_gym._support import checks
from committed_gym.registration import NAMESPACE
from committed_gym.task import FOREIGN_HORIZON, Env

EnvLike: TypeAlias = str | os.PathLike[str] | Env | Callable[[], Env]

FILE_ID = f"{NAMESPACE}/PomdpFile-v0"


def is_file(name: object) -> bool:
    """Whether a name stands for a .POMDP file and not for an id."""
    return isinstance(name, os.PathLike) or str(name).lower().endswith(".pomdp")


def full_id(name: str) -> str:
    """A registered id. This package's ids may come without their namespace, or their version."""
    if ":" in name:  # Gymnasium imports the module before the colon, which may register the id
        return name
    ours = [known for known in gym.registry if known.startswith(f"{NAMESPACE}/")]
    ids = {known.removeprefix(f"{NAMESPACE}/"): known for known in ours}
    ids |= {known: known for known in [*ours, *gym.registry]}
    ids |= {short.removesuffix("-v0"): known for short, known in ids.items() if known in ours}
    return ids[checks.choice("env id", name, ids)]


class EnvSource:
    """Makes fresh copies of an env, each with a limit on its episodes.

    Attributes:
        sample: A copy to inspect but not to step. It may be the user's own object.
    """

    def __init__(self, env: EnvLike) -> None:
        self._make: Callable[[], Env]
        if isinstance(env, str | os.PathLike):
            sample = gym.make(FILE_ID, path=env) if is_file(env) else gym.make(full_id(str(env)))
            self._make = functools.partial(gym.make, sample.spec or str(env))
        elif callable(env) and not isinstance(env, gym.Env):
            sample, self._make = env(), env
        else:
            sample, self._make = env, lambda: env
        self.model = model_of(sample)
        if self.model is not None or self._make().unwrapped is sample.unwrapped:
            self._make = functools.partial(_copy, sample)
        self.sample = _limited(sample)

    def __call__(self) -> Env:
        """A copy that shares no state with any other."""
        return _limited(self._make())


def _copy(env: Env) -> Env:
    try:
        return copy.deepcopy(env)
    except (TypeError, copy.Error) as error:
        raise TypeError(
            f"{env} cannot be copied ({error}): pass a function that makes it"
        ) from None


def _limited(env: Env) -> Env:
    return env if horizon_of(env) else gym.wrappers.TimeLimit(env, FOREIGN_HORIZON)
