"""What a stack of wrappers amounts to: its model, horizon and discount."""

from collections.abc import Iterator
from typing import Any, TypeAlias, TypeVar

import gymnasium as gym

from committed_gym._support import checks
from committed_gym.model import MAX_HORIZON, Model

Env: TypeAlias = gym.Env[Any, Any]
_Layer = TypeVar("_Layer", bound=type)

#: The limit that an env gets where it needs one and has none.
FOREIGN_HORIZON = 1000

# Gymnasium's wrappers that leave observations, actions and rewards alone.
_NEUTRAL = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.TimeLimit,
)
_UNDERSTOOD: set[type] = set()


class LimitedEnv(gym.Env[Any, Any]):
    """An env that truncates its own episodes after `horizon` steps, and checks its arguments."""

    def __init__(self, horizon: int, render_mode: str | None) -> None:
        if render_mode is not None:
            checks.choice("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self.horizon = checks.whole("horizon", horizon, 1, MAX_HORIZON)
        self._elapsed = 0


def understood(cls: _Layer) -> _Layer:
    """Declare that the `model` and `terminal` of exactly this class describe the whole stack.

    A subclass is not covered, because it may change anything.
    """
    _UNDERSTOOD.add(cls)
    return cls


def model_of(env: Env) -> Model | None:
    """The model of a whole wrapper stack, or None if any layer is not understood."""
    return getattr(_summary(env), "model", None)


def terminal_of(env: Env) -> int | None:
    """The observation that the stack shows on termination and at no other time, if it has one."""
    return getattr(_summary(env), "terminal", None)


def horizon_of(env: Env) -> int | None:
    """The tightest limit on an episode's steps in the stack, or None if there is none."""
    *wrappers, base = layers(env)
    limits = [w._max_episode_steps for w in wrappers if isinstance(w, gym.wrappers.TimeLimit)]
    if isinstance(base, LimitedEnv):
        limits.append(base.horizon)
    return min(limits, default=None)


def episode_limit(env: Env) -> int:
    """The stack's horizon, or `FOREIGN_HORIZON` if it has none."""
    return horizon_of(env) or FOREIGN_HORIZON


def discount_of(env: Env) -> float | None:
    """The discount of the model under any wrappers, or None for a foreign env."""
    model = getattr(env.unwrapped, "model", None)
    return model.discount if isinstance(model, Model) else None


def layers(env: Env) -> Iterator[Env]:
    """Each wrapper from the outside in, and last the env itself."""
    if not isinstance(env, gym.Env):
        raise TypeError(f"env must be a single Gymnasium env, got {env!r}")
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


def _summary(env: Env) -> Env | None:
    outermost = next(layer for layer in layers(env) if type(layer) not in _NEUTRAL)
    return outermost if type(outermost) in _UNDERSTOOD else None
