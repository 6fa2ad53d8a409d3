"""The controller for a log, whose observations and actions are any values."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committed_gym.model import Model
from committed_gym.policies.controller import Controller
from committed_gym.policies.finite import ControllerArrays, Names
from committed_gym.policies.storage import Arrays, from_json, storable, to_json
from committed_gym.task import Env, model_of
from committed_gym.utils import masks
from committed_gym.utils.numbering import hashable
from committed_gym.wrappers import ControllerMemory


@storable("listed controller")
class ListedController(Controller):
    """A controller that lists the observations that it takes and the actions that it gives.

    On a model it goes by the names, if the model has them all, and else by the values.

    Args:
        actions, memories: As in `Controller`, with a last column for any other observation.
        observation_values: The observation of each column before that one.
        action_values: What each number in `actions` stands for.
        names: Text for those values.
    """

    lists_values = True

    def __init__(
        self,
        actions: ArrayLike,
        memories: ArrayLike,
        observation_values: Sequence[Any],
        action_values: Sequence[Any],
        names: Names,
    ) -> None:
        super().__init__(actions, memories)
        self.observation_values = tuple(map(hashable, observation_values))
        self.action_values, self.names = tuple(action_values), names
        self._columns = {value: column for column, value in enumerate(self.observation_values)}

    def __call__(self, observation: Any, /, mask: ArrayLike | None = None) -> Any:
        """The action for this observation. The memory moves on."""
        rule = self.memory, self._columns.get(hashable(observation), -1)
        action, self.memory = self.action_values[self.actions[rule]], self.memories.item(rule)
        if mask is None:
            return action
        # A mask speaks of the listed actions, unless they are numbers and it has more.
        if not isinstance(action, int) or np.size(mask) == len(self.action_values):
            legal = masks.checked(mask, len(self.action_values))
            return action if legal[self.actions[rule]] else self.action_values[legal.argmax()]
        legal = masks.checked(mask, max(np.size(mask), action + 1))
        return action if legal[action] else int(legal.argmax())

    def on_model(self, model: Model) -> ControllerArrays:
        """The policy as it acts under a model's masks. Raises if it does not fit."""
        return self._plain(model.n_features, model.n_actions, Names.of(model)).on_model(model)

    def as_controller(self, features: int, actions: int) -> ControllerArrays:
        """The policy for a problem of this size. Raises if it does not fit."""
        return self._plain(features, actions, Names()).as_controller(features, actions)

    def on(self, env: Env, keys: tuple[int, ...] | None = None) -> Controller:  # type: ignore[override]
        """The policy for an env. If that has a model, it is a plain `Controller`."""
        return self if (model := model_of(env)) is None else self.named(model)

    def named(self, env: Env | Model) -> Controller:  # type: ignore[override]
        """The plain `Controller` for an env's model, with its names."""
        if (model := env if isinstance(env, Model) else model_of(env)) is None:
            return self
        return self._plain(model.n_features, model.n_actions, Names.of(model)).named(model)

    def wrap(self, env: Env) -> ControllerMemory:
        """Give any learner this controller's memory. The env needs a model."""
        if (plain := self.on(env)) is self:
            raise ValueError(
                f"a controller from a log can wrap only an env with a model, got {env}"
            )
        return plain.wrap(env)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that a file needs."""
        values = [list(map(_data, part)) for part in (self.observation_values, self.action_values)]
        return super().to_arrays() | {"values": from_json(values)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The inverse of `to_arrays`."""
        seen, taken = (list(map(_value, part)) for part in to_json(arrays["values"]))
        made = cls(arrays["actions"], arrays["memories"], seen, taken, Names())
        return made._with_details(arrays)

    def _plain(self, features: int, actions: int, theirs: Names) -> Controller:
        seen = _places(self.observation_values, self.names.features, features, theirs.features)
        taken = _places(self.action_values, self.names.actions, actions, theirs.actions)
        for kind, places, values in (
            ("observation", seen, self.observation_values),
            ("action", taken, self.action_values),
        ):
            if None in places:
                value = values[places.index(None)]
                raise ValueError(f"this problem does not have the policy's {kind} {value!r}")
        columns = np.full(features, -1)
        columns[seen] = np.arange(len(seen))
        return Controller(np.array(taken)[self.actions[:, columns]], self.memories[:, columns])


def _places(
    values: Sequence[Any], names: Sequence[str] | None, count: int, theirs: Sequence[str] | None
) -> list[Any]:
    """The number of each value in a problem that has `count`, or None if it has no such value."""
    numbers = {name: number for number, name in enumerate(theirs or ())}
    if names and len(numbers) == count and numbers.keys() >= set(names):
        return [numbers[name] for name in names]
    return [x if isinstance(x, int) and 0 <= x < count else None for x in values]


def _data(value: Any) -> Any:
    """A value as JSON data that keeps its type."""
    if isinstance(value, np.ndarray):
        return {"array": value.tolist(), "dtype": value.dtype.name}
    if isinstance(value, dict):
        return {"items": [_data(item) for item in value.items()]}
    return list(map(_data, value)) if isinstance(value, tuple) else hashable(value)


def _value(data: Any) -> Any:
    if isinstance(data, dict):
        if "array" in data:
            return np.array(data["array"], data["dtype"])
        return dict(map(_value, data["items"]))
    return tuple(map(_value, data)) if isinstance(data, list) else data
