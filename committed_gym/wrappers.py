"""Memory, aggregation, options and commitment, for this package's envs and for foreign ones.

Where a wrapper takes a function, it also takes its name as "module:function". A spec or a sweep
file can hold that.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable
from typing import Any, SupportsFloat, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from committed_gym import checks, memory
from committed_gym.env import action_index
from committed_gym.model import MAX_STATES, Model
from committed_gym.stack import Env, discount_of, episode_limit, model_of, terminal_of, understood
from committed_gym.transforms import aggregated, with_options

__all__ = [
    "Aggregate",
    "ChangeMemory",
    "Commit",
    "FirstObservationMemory",
    "Memory",
    "Options",
    "WindowMemory",
]

_Step: TypeAlias = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
_Wrapper: TypeAlias = gym.Wrapper[Any, Any, Any, Any]


@understood
class Memory(_Wrapper, RecordConstructorArgs):
    """Shows the index of a memory in place of the observation.

    Both functions must be pure, and may return anything hashable. Only memories that can occur get
    an index, judged by the model if there is one and by the spaces otherwise.

    Args:
        env: An env with `Discrete` observations and actions.
        start: `start(observation)` gives an episode's first memory.
        update: `update(memory, action, observation)` gives the next one.

    Attributes:
        memories: The memory that each index stands for.
    """

    def __init__(self, env: Env, start: memory.Start | str, update: memory.Update | str) -> None:
        RecordConstructorArgs.__init__(self, start=start, update=update, _disable_deepcopy=True)
        super().__init__(env)
        observations, actions = _observations(self), _indices(self, "actions", env.action_space)
        functions = checks.function("start", start), checks.function("update", update)
        if (model := model_of(env)) is None:
            table = memory.tabulate_spaces(*functions, observations, actions, terminal_of(env))
        else:
            table = memory.tabulate_model(*functions, model)
        self.model = table.model
        self.observation_space, self.terminal = _space(env, len(table.values))
        self._table, self._first_action, self._index = table, actions.start, 0

    @property
    def memories(self) -> tuple[Hashable, ...]:
        """The memory that each index stands for."""
        return tuple(self._table.values)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start an episode, and its memory."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._index = self._look_up(self._table.first, observation)
        return self._index, info

    def step(self, action: Any) -> _Step:
        """Step the env and update the memory."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        moves = self._table.moves[self._index][action - self._first_action]
        try:
            self._index = index = moves[observation]
        except (KeyError, TypeError):
            self._index = index = self._look_up(moves, observation)
        return index, reward, terminated, truncated, info

    def _look_up(self, moves: dict[int, int], observation: Any) -> int:
        if int(observation) not in moves:
            raise ValueError(
                f"{self.env} showed {observation!r}, which its space or model rules out"
            )
        return moves[int(observation)]


@understood
class FirstObservationMemory(Memory):
    """Remembers the episode's first observation and the current one: EVM's (y₀, yₜ)."""

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env, memory.first_observation, memory.keep_first_observation)


@understood
class WindowMemory(Memory):
    """Remembers the last `n` observations, and with `actions=True` the actions between them."""

    def __init__(self, env: Env, n: int, actions: bool = False) -> None:
        n, actions = checks.whole("n", n), checks.flag("actions", actions)
        RecordConstructorArgs.__init__(self, n=n, actions=actions)

        def update(window: tuple[int, ...], action: int, seen: int) -> tuple[int, ...]:
            return (*window, action, seen)[1 - 2 * n :] if actions else (*window, seen)[-n:]

        super().__init__(env, lambda seen: (seen,), update)


@understood
class ChangeMemory(Memory):
    """Remembers the last `n` observations, once consecutive repeats are collapsed."""

    def __init__(self, env: Env, n: int) -> None:
        n = checks.whole("n", n)
        RecordConstructorArgs.__init__(self, n=n)

        def update(changes: tuple[int, ...], _: int, seen: int) -> tuple[int, ...]:
            return changes if seen == changes[-1] else (*changes, seen)[-n:]

        super().__init__(env, lambda seen: (seen,), update)


@understood
class Aggregate(gym.ObservationWrapper[Any, Any, Any], RecordConstructorArgs):
    """Shows `function(observation)`, a feature from 0 to `size - 1`.

    The terminal observation of a finite env stays terminal, and `function` never sees it.

    Args:
        env: An env with observations of any kind.
        function: A pure function.
        size: The number of features. It can be left out for `Discrete` observations.
    """

    def __init__(
        self, env: Env, function: Callable[[Any], int] | str, size: int | None = None
    ) -> None:
        size = None if size is None else checks.whole("size", size, 1, MAX_STATES)
        RecordConstructorArgs.__init__(self, function=function, size=size, _disable_deepcopy=True)
        super().__init__(env)
        self._function = checks.function("function", function)
        self._size = size or MAX_STATES
        self._features: dict[int, int] = {}
        self.model: Model | None = None
        if isinstance(env.observation_space, Discrete):
            self._features = {seen: self._feature(seen) for seen in _observations(self)}
            self._size = size or max(self._features.values()) + 1
            if (model := model_of(env)) is not None:
                self.model = aggregated(model, list(self._features.values()), self._size)
        elif size is None:
            raise ValueError(
                f"Aggregate needs size, the number of features, on {env.observation_space}"
            )
        self.observation_space, self.terminal = _space(env, self._size)
        if (terminal := terminal_of(env)) is not None:
            self._features[terminal] = self._size

    def observation(self, observation: Any) -> int:
        """The feature of an observation."""
        return self._features[int(observation)] if self._features else self._feature(observation)

    def _feature(self, observation: Any) -> int:
        feature = self._function(observation)
        if type(feature) is int and 0 <= feature < self._size:
            return feature
        feature = int(feature) if isinstance(feature, bool | np.bool_) else feature
        return checks.whole(f"the aggregate of {observation!r}", feature, 0, self._size - 1)


@understood
class Options(gym.ActionWrapper[Any, Any, Any], RecordConstructorArgs):
    """Action i draws one of the env's actions from `distributions[i]`, afresh at every step.

    These are EVM's options. With them a deterministic policy can act at random.
    """

    def __init__(self, env: Env, distributions: ArrayLike) -> None:
        given = checks.floats("distributions", distributions)
        RecordConstructorArgs.__init__(self, distributions=given.tolist())
        super().__init__(env)
        self._actions = _indices(self, "actions", env.action_space)
        shape = (len(np.atleast_2d(given)), len(self._actions))
        options = checks.distributions("distributions", given, shape)
        cumulative = options.cumsum(axis=1)
        self._cumulative = (cumulative / cumulative[:, -1:]).tolist()
        self.action_space = Discrete(len(options))
        model = model_of(env)
        self.model = None if model is None else with_options(model, options)
        self.terminal = terminal_of(env)

    def action(self, action: Any) -> int:
        """Draw from an option, with the env's own generator."""
        cumulative = self._cumulative[action_index(action, len(self._cumulative))]
        return self._actions[bisect_right(cumulative, self.np_random.random())]


@understood
class Commit(_Wrapper, RecordConstructorArgs):
    """One step repeats its action until the observation changes or the episode ends.

    The reward is the sum over the repeats. `info["duration"]` counts them, and
    `info["discounted_reward"]` is their sum at the env's discount. Where the env has no horizon,
    a step gives up after 1,000 repeats.
    """

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self.model = None
        self.terminal = terminal_of(env)
        self._limit = episode_limit(env)
        self._discount = 1.0 if (discount := discount_of(env)) is None else discount
        self._discrete = isinstance(env.observation_space, Discrete)
        self._held: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._hold(observation)
        return observation, info

    def step(self, action: Any) -> _Step:
        """Hold `action` for as long as nothing new is seen."""
        total, discounted, weight, duration = 0.0, 0.0, 1.0, 0
        while True:
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            discounted += weight * float(reward)
            weight *= self._discount
            duration += 1
            if terminated or truncated or duration >= self._limit or self._changed(observation):
                self._hold(observation)
                info = info | {"duration": duration, "discounted_reward": discounted}
                return observation, total, terminated, truncated, info

    def _hold(self, observation: Any) -> None:
        self._held = self._flat(observation)

    def _changed(self, observation: Any) -> bool:
        return bool(self._flat(observation) != self._held)

    def _flat(self, observation: Any) -> Any:
        """A copy that compares by value, since an env may reuse its buffer."""
        if self._discrete:
            return int(observation)
        return np.asarray(gym.spaces.flatten(self.observation_space, observation)).tolist()


def _indices(wrapper: _Wrapper, kind: str, space: gym.Space[Any]) -> range:
    if not isinstance(space, Discrete):
        advice = ". Map them to features with Aggregate first" if kind == "observations" else ""
        raise ValueError(f"{type(wrapper).__name__} needs Discrete {kind}, got {space}{advice}")
    checks.whole(f"the number of {kind}", space.n, 1, MAX_STATES + 1)
    return range(int(space.start), int(space.start + space.n))


def _observations(wrapper: _Wrapper) -> range:
    """What the wrapped env can show, without its terminal observation."""
    observations = _indices(wrapper, "observations", wrapper.env.observation_space)
    return observations if terminal_of(wrapper.env) is None else observations[:-1]


def _space(env: Env, size: int) -> tuple[Discrete[Any], int | None]:
    """A space of `size` features, and one more index if `env` has a terminal observation."""
    return (Discrete(size), None) if terminal_of(env) is None else (Discrete(size + 1), size)
