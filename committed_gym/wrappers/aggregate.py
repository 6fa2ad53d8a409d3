"""Coarser features."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from committed_gym._support import checks
from committed_gym.model import MAX_STATES
from committed_gym.task import Env, model_of, terminal_of, understood
from committed_gym.wrappers.common import Layer, observations_of


@understood
class Aggregate(Layer, gym.ObservationWrapper[Any, Any, Any]):
    """Shows `function(observation)`, a feature from 0 to `size - 1`.

    The terminal observation of a finite env stays terminal, and `function` never sees it.

    Args:
        env: An env with observations of any kind.
        function: A pure function.
        size: The number of features. It can be left out for `Discrete` observations.

    >>> Aggregate(gym.make("FrozenLake-v1"), lambda cell: cell // 4).observation_space
    Discrete(4)
    """

    def __init__(
        self, env: Env, function: Callable[[Any], int] | str, size: int | None = None
    ) -> None:
        size = None if size is None else checks.whole("size", size, 1, MAX_STATES)
        super().__init__(env, function=function, size=size)
        self._function = checks.function("function", function)
        self._size = size or MAX_STATES
        self._features: dict[int, int] = {}
        if isinstance(env.observation_space, Discrete):
            shown = observations_of(env, "Aggregate")
            count = checks.whole("the number of observations", shown.size, 1, MAX_STATES)
            self._features = {seen: self._feature(seen) for seen in map(shown.value, range(count))}
            self._size = size or max(self._features.values()) + 1
            if (model := model_of(env)) is not None:
                features = np.array(list(self._features.values()))[model.features]
                self.model = model.replace(features=features, n_features=self._size)
        elif size is None:
            raise ValueError(
                f"Aggregate needs size, the number of features, on {env.observation_space}"
            )
        self._show(self._size)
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
