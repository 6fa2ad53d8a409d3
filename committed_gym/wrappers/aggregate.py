"""Coarser features."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.utils import RecordConstructorArgs

from committed_gym._support import checks
from committed_gym.model import MAX_STATES, Model
from committed_gym.task import Env, model_of, terminal_of, understood
from committed_gym.wrappers.common import feature_space, observations_of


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
            self._features = {seen: self._feature(seen) for seen in observations_of(self)}
            self._size = size or max(self._features.values()) + 1
            if (model := model_of(env)) is not None:
                self.model = aggregated(model, list(self._features.values()), self._size)
        elif size is None:
            raise ValueError(
                f"Aggregate needs size, the number of features, on {env.observation_space}"
            )
        self.observation_space, self.terminal = feature_space(env, self._size)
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


def aggregated(model: Model, mapping: Sequence[int], size: int) -> Model:
    """The model that shows `mapping[feature]`, one of `size` features."""
    return model.replace(features=np.array(mapping)[model.features], n_features=size)
