"""The ways to name an env, reduced to one: a maker of independent copies."""

import copy
import functools
import os
from collections.abc import Callable
from typing import TypeAlias

import gymnasium as gym

from committed_gym import Model, ModelEnv
from committed_gym._support import checks
from committed_gym._support.copies import copy_of, lost_settings
from committed_gym._support.limits import DEFAULT_HORIZON
from committed_gym._support.meter import Meter, Tally
from committed_gym.formats.pomdp import is_file
from committed_gym.registration import NAMESPACE
from committed_gym.task import Env, layers, task_of
from committed_gym.wrappers.common import Layer

EnvLike: TypeAlias = str | os.PathLike[str] | Model | Env | Callable[[], Env]

FILE_ID = f"{NAMESPACE}/PomdpFile-v0"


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
    """Makes fresh copies of an env.

    Attributes:
        sample: A copy to inspect but not to step. It may be the user's own object.
        task: What it amounts to.
    """

    def __init__(self, env: EnvLike) -> None:
        make: Callable[[], Env] | None = None
        if isinstance(env, str | os.PathLike):
            sample = gym.make(FILE_ID, path=env) if is_file(env) else gym.make(full_id(str(env)))
            make = functools.partial(gym.make, sample.spec or str(env))
        elif callable(env) and not isinstance(env, gym.Env):
            sample, make = env(), env
        else:
            sample = ModelEnv(env) if isinstance(env, Model) else env
        self.sample, self.task = sample, task_of(sample)
        # A copy shares the model, which would be slow to build again.
        self._settings = lost_settings(sample) if make is None else {}  # for other processes
        if make is None or self.task.beneath_memory or make().unwrapped is sample.unwrapped:
            make = functools.partial(_copy, sample)
        self._make = make

    @property
    def model(self) -> Model | None:
        """The model of the whole stack, if it has one."""
        return self.task.model

    def __call__(self) -> Env:
        """A copy that shares no state with any other."""
        env = self._make()
        vars(env.unwrapped).update(copy.deepcopy(self._settings))
        for layer in layers(env):
            if isinstance(layer, Layer) and layer.register is not None:
                layer.renumber(list(layer.register.numbers))
        return env

    def metered(self, tally: Tally) -> Env:
        """A copy that counts its innermost steps, and cuts its episodes if it proves endless."""
        env = self()
        if self.task.model is None:  # otherwise each step is one of the innermost env
            Meter(env, tally, DEFAULT_HORIZON if self.task.horizon is None else None)
        return env


def _copy(env: Env) -> Env:
    try:
        return copy_of(env)
    except (TypeError, copy.Error) as error:
        raise TypeError(
            f"{env} cannot be copied ({error}): pass a function that makes it"
        ) from None
