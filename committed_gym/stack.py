"""What a stack of wrappers amounts to: its model, horizon and discount."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from committed_gym.env import ModelEnv
from committed_gym.model import Model

# Gymnasium's wrappers that leave observations, actions and rewards alone.
_NEUTRAL = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker, gym.wrappers.TimeLimit)


def layers(env: gym.Env[Any, Any]) -> Iterator[gym.Env[Any, Any]]:
    """Each wrapper from the outside in, and last the env itself."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def model_of(env: gym.Env[Any, Any]) -> Model | None:
    """The model of a whole wrapper stack, or None if any layer is not understood.

    Layers are matched by exact type, because a subclass may change anything.
    """
    *wrappers, base = layers(env)
    if type(base) is not ModelEnv or any(type(wrapper) not in _NEUTRAL for wrapper in wrappers):
        return None
    return base.model


def horizon_of(env: gym.Env[Any, Any]) -> int | None:
    """The tightest limit on an episode's steps in the stack, or None if there is none."""
    limits = [
        layer.horizon if isinstance(layer, ModelEnv) else layer._max_episode_steps
        for layer in layers(env)
        if isinstance(layer, ModelEnv | gym.wrappers.TimeLimit)
    ]
    return min(limits, default=None)


def discount_of(env: gym.Env[Any, Any]) -> float | None:
    """The discount of the model under any wrappers, or None for a foreign env."""
    base = env.unwrapped
    return base.model.discount if isinstance(base, ModelEnv) else None
