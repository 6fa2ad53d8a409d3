"""What a stack of wrappers amounts to: its model, horizon, discount and identity."""

from __future__ import annotations

import contextlib
import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import gymnasium as gym
from gymnasium.spaces import Discrete

from committed_gym.model import MAX_HORIZON, Model
from committed_gym.utils import checks, sources
from committed_gym.utils.copies import copy_of
from committed_gym.utils.identity import digest
from committed_gym.utils.layers import Env, Truncating, declared_horizon, layers, limit_of
from committed_gym.utils.meter import Meter, meter_of, tally_for
from committed_gym.utils.seeding import is_generator, reseeded, seeded_globals

__all__ = ["Env", "TaskInfo", "discount_of", "horizon_of", "layers", "model_of", "task_of"]

_Class = TypeVar("_Class", bound=type)

# Gymnasium's wrappers that leave observations, actions and rewards alone.
_NEUTRAL = (
    gym.wrappers.HumanRendering,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.RenderCollection,
    gym.wrappers.TimeLimit,
)
_OBSERVING = (gym.ObservationWrapper, gym.wrappers.FrameStackObservation)
# Gymnasium's wrappers that show a function of the observations so far, and run no user's code.
_RESHAPING = (
    gym.wrappers.DelayObservation,
    gym.wrappers.DtypeObservation,
    gym.wrappers.FlattenObservation,
    gym.wrappers.FrameStackObservation,
    gym.wrappers.NormalizeObservation,
    gym.wrappers.RescaleObservation,
    gym.wrappers.ReshapeObservation,
    gym.wrappers.TimeAwareObservation,
)
_NORMALISERS_STATE = ("obs_rms", "return_rms", "update_running_mean")
_UNDERSTOOD: set[type] = set()


class LimitedEnv(Truncating):
    """An env that truncates its own episodes after `horizon` steps, and checks its arguments."""

    def __init__(self, horizon: int, render_mode: str | None) -> None:
        if render_mode is not None:
            checks.choice("render_mode", render_mode, self.metadata["render_modes"])
        self.render_mode = render_mode
        self.horizon = checks.whole("horizon", horizon, 1, MAX_HORIZON)
        self._elapsed = 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy counts against the budget of the agent that is learning now, as a new env does."""
        getattr(super(), "__setstate__", vars(self).update)(state)
        meter = meter_of(self)
        if meter is not None and hasattr(meter, "tally") and meter.tally.over:
            meter.remove(self)
        model = getattr(self, "model", None)
        if isinstance(model, Model) and meter_of(self) is None and (tally := tally_for(model)):
            Meter(self, tally)


def understood(cls: _Class) -> _Class:
    """Declare that the `model` and `terminal` of exactly this class describe the whole stack.

    A subclass is not covered, because it may change anything. The class may also set `holds` if it
    only repeats actions, and `remembers` if it only shows a function of the history.
    """
    _UNDERSTOOD.add(cls)
    return cls


@dataclass(frozen=True, eq=False)
class TaskInfo:
    """The one description of an env and its wrappers, which training, scores and analysis share.

    Attributes:
        model: The model of the whole stack, or None if any layer is not understood.
        horizon: The tightest limit on an episode's steps, or None if no layer declares one.
        discount: The discount of returns, or None if the env has none.
        terminal: The observation that is shown on termination and at no other time, if any.
        beneath_commit: Where the stack is `Commit` around a model, that model.
        beneath_memory: Where the stack is memories or `Commit` around a model, that model.
        remembers: Whether there is a memory among those outer layers.
        beneath_observations: The same model, where any wrapper of observations may be among them.
    """

    model: Model | None
    horizon: int | None
    discount: float | None
    terminal: int | None
    beneath_commit: Model | None = None
    beneath_memory: Model | None = None
    remembers: bool = False
    beneath_observations: Model | None = None
    _env: Env | None = field(default=None, repr=False)

    @cached_property
    def identity(self) -> str:
        """A hash of every layer with its arguments. Different stacks never share one."""
        if self._env is None:
            return digest([self.model and self.model.fingerprint, self.horizon])
        return _identity(list(layers(self._env)))

    @cached_property
    def base_identity(self) -> str:
        """The same without the memories and `Commit` around the env, which change no return."""
        stack = [] if self._env is None else list(layers(self._env))
        kept: list[Env] = []
        for place, layer in enumerate(stack):
            if is_neutral(layer):
                kept.append(layer)
            elif not _is_agents_own(layer, limited=any(map(limit_of, kept))):
                if len(kept) < place:
                    return _identity([*kept, *stack[place:]])
                break
        return self.identity


def task_of(env: Env | Model) -> TaskInfo:
    """Work out what an env and its wrappers, or a model, amount to.

    Args:
        env: A single Gymnasium env, or a `Model`, which stands for `ModelEnv(model)`.

    Returns:
        Its `TaskInfo`.

    >>> task = task_of(gym.make("committed_gym/Corridor-v0", discount=0.9, horizon=50))
    >>> task.model, task.horizon, task.discount
    (Model(states=11, features=2, actions=2, discount=0.9), 50, 0.9)
    """
    if isinstance(env, Model):
        facts = env.default_horizon, env.discount, env.n_features
        return TaskInfo(env, *facts, beneath_memory=env, beneath_observations=env)
    model, (plain, peeled) = model_of(env), _peel(env, "holds", "remembers")
    return TaskInfo(
        model=model,
        horizon=horizon_of(env),
        discount=discount_of(env),
        terminal=terminal_of(env),
        beneath_commit=_peel(env, "holds")[0] if model is None else None,
        beneath_memory=plain,
        remembers=any(getattr(layer, "remembers", False) for layer in peeled),
        beneath_observations=_peel(env, "holds", "remembers", observing=True)[0],
        _env=env,
    )


def model_of(env: Env) -> Model | None:
    """The model of a whole wrapper stack.

    Args:
        env: A single Gymnasium env.

    Returns:
        The `Model`, or None if any layer is not understood.
    """
    outermost = next(layer for layer in layers(env) if not is_neutral(layer))
    return outermost.model if is_understood(outermost) else None  # type: ignore[attr-defined]


def horizon_of(env: Env) -> int | None:
    """The tightest limit on an episode's steps in a wrapper stack.

    Args:
        env: A single Gymnasium env.

    Returns:
        The number of steps, or None if no layer declares a limit.
    """
    return declared_horizon(env)


def discount_of(env: Env) -> float | None:
    """The discount of the model under any wrappers, or else the one that `Commit` was given.

    Args:
        env: A single Gymnasium env.

    Returns:
        The discount, or None for a foreign env that has none.
    """
    *wrappers, base = layers(env)
    if isinstance(base, LimitedEnv) and isinstance(model := getattr(base, "model", None), Model):
        return model.discount
    return next((vars(w)["discount"] for w in wrappers if getattr(w, "holds", False)), None)


def terminal_of(env: Env) -> int | None:
    """The observation that the stack shows on termination and at no other time, if it has one."""
    for layer in layers(env):
        if isinstance(layer, tuple(_UNDERSTOOD)):
            terminal: int | None = getattr(layer, "terminal", None)
            if terminal is None or is_understood(layer):
                return terminal
            return terminal if layer.observation_space == Discrete(terminal + 1) else None
        if not passes_observations(layer):
            break
    return None


def hides_state(env: Env) -> bool:
    """Whether a stack is known to pay a model's rewards, and to show no more than its features."""
    *wrappers, base = layers(env)
    known = (type(layer) in _RESHAPING or not is_foreign(layer) for layer in wrappers)
    return model_of(base) is not None and all(known)


def is_neutral(layer: Env) -> bool:
    """Whether a layer leaves observations, actions and rewards alone."""
    return type(layer) in _NEUTRAL


def is_understood(layer: Env) -> bool:
    """Whether a layer's class was declared with `understood`."""
    return type(layer) in _UNDERSTOOD


def is_foreign(layer: Env) -> bool:
    """Whether a layer may do anything: it is a user's or another library's, and not neutral."""
    return not (is_neutral(layer) or sources.is_ours(type(layer).__module__))


def passes_observations(layer: Env) -> bool:
    """Whether a layer is a wrapper that shows the observations of the env within."""
    return (
        isinstance(layer, gym.Wrapper)
        and not isinstance(layer, gym.ObservationWrapper | gym.wrappers.Autoreset)
        and layer.observation_space is layer.env.observation_space
    )


def _peel(env: Env, *roles: str, observing: bool = False) -> tuple[Model | None, list[Env]]:
    """The model under the outer layers that have one of these roles, and those layers."""
    peeled, limited = [], False
    for layer in layers(env):
        if is_understood(layer) and any(getattr(layer, role, False) for role in roles):
            if limited and getattr(layer, "holds", False):
                return None, []  # that limit counts holds, which no model does
            peeled.append(layer)
        elif is_neutral(layer) or (observing and isinstance(layer, _OBSERVING)):
            limited |= limit_of(layer) is not None
        else:
            break
    return model_of(layer), peeled


def _is_agents_own(layer: Env, limited: bool) -> bool:
    """Whether a layer only remembers, or only holds actions under no limit that counts holds."""
    if is_foreign(layer):
        return type(layer) is gym.wrappers.FrameStackObservation
    return getattr(layer, "remembers", False) or (getattr(layer, "holds", False) and not limited)


def _identity(stack: list[Env]) -> str:
    traits: list[Any] = []
    for layer in reversed(stack):
        if not is_neutral(layer):
            traits += [_traits(layer), None]
        # Limits that follow one another amount to the tightest.
        traits[-1] = min(filter(None, (traits[-1], limit_of(layer))), default=None)
    return digest(traits)


def _traits(layer: Any) -> Any:
    """What tells a layer from others of its kind, without the episode that it is in."""
    if isinstance(layer, gym.Wrapper):
        known = is_understood(layer) or type(layer).__module__.startswith("gymnasium.")
        recorded = known and isinstance(layer, gym.utils.RecordConstructorArgs)
        if not recorded:
            return [type(layer), _attributes(layer)]
        learned = [getattr(layer, name, None) for name in _NORMALISERS_STATE]
        return [type(layer), arguments_of(layer), learned]
    if is_understood(layer):
        return layer.model.fingerprint
    # What differs between two copies that were reset alike, such as the time, is no setting.
    settings = dict(_after_reset(layer).items() & _after_reset(layer).items())
    spec = layer.spec
    made = spec and [spec.id, spec.entry_point, spec.kwargs | {"render_mode": None}]
    return [type(layer), made, settings]


def _after_reset(env: Env) -> dict[str, str]:
    """A hash of each attribute of an innermost env, in a copy that has begun a fixed episode."""
    with seeded_globals(0), contextlib.suppress(TypeError, copy.Error):
        env = copy_of(env)
        env.render_mode = None
        with reseeded(filter(is_generator, _attributes(env).values()), 0):
            env.reset(seed=0)
    return {name: digest(value) for name, value in _attributes(env).items() if name != "spec"}


def _attributes(layer: Env) -> dict[str, Any]:
    around = ("env", "render_mode", "_cached_spec", "_np_random", "_np_random_seed")
    counting = () if isinstance(layer, gym.Wrapper) else ("step", "reset")  # a `Meter` sets these
    return {key: value for key, value in vars(layer).items() if key not in (*around, *counting)}


def arguments_of(wrapper: Env) -> dict[str, Any]:
    """The arguments that a wrapper recorded. Its spec has them only around a registered env."""
    return dict(getattr(wrapper, "_saved_kwargs", {}))
