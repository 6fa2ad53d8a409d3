"""An agent or an env in words, as a run records them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from committed_gym.task import arguments_of, horizon_of


def describe(thing: object) -> str:
    """An agent's settings, or an env's id, arguments and wrappers, as text that always repeats."""
    if isinstance(thing, gym.Wrapper):
        inner = describe(thing.env)
        if isinstance(thing, gym.wrappers.OrderEnforcing | gym.wrappers.PassiveEnvChecker):
            return inner
        if type(thing) is gym.wrappers.TimeLimit and horizon_of(thing) == horizon_of(thing.env):
            return inner
        return _call(type(thing).__name__, arguments_of(thing), inner)
    if isinstance(thing, gym.Env) and thing.spec is not None:
        return _call(thing.spec.id, thing.spec.kwargs)
    return repr(thing) if dataclasses.is_dataclass(thing) else type(thing).__name__


def _call(name: str, arguments: Mapping[str, Any], *first: str) -> str:
    given = [
        f"{key}={getattr(value, '__name__', None) or repr(value)}"
        for key, value in arguments.items()
        if key != "builder"
    ]
    return f"{name}({', '.join([*first, *given])})" if first or given else name
