"""What the wrappers share."""

from typing import Any, SupportsFloat, TypeAlias

import gymnasium as gym
from gymnasium.spaces import Discrete

from committed_gym._support import checks
from committed_gym.model import MAX_STATES
from committed_gym.task import Env, terminal_of

Step: TypeAlias = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
Wrapper: TypeAlias = gym.Wrapper[Any, Any, Any, Any]


def indices_of(wrapper: Wrapper, kind: str, space: gym.Space[Any]) -> range:
    if not isinstance(space, Discrete):
        advice = ". Map them to features with Aggregate first" if kind == "observations" else ""
        raise ValueError(f"{type(wrapper).__name__} needs Discrete {kind}, got {space}{advice}")
    checks.whole(f"the number of {kind}", space.n, 1, MAX_STATES + 1)
    return range(int(space.start), int(space.start + space.n))


def observations_of(wrapper: Wrapper) -> range:
    """What the wrapped env can show, without its terminal observation."""
    observations = indices_of(wrapper, "observations", wrapper.env.observation_space)
    return observations if terminal_of(wrapper.env) is None else observations[:-1]


def feature_space(env: Env, size: int) -> tuple[Discrete[Any], int | None]:
    """A space of `size` features, and one more index if `env` has a terminal observation."""
    return (Discrete(size), None) if terminal_of(env) is None else (Discrete(size + 1), size)
