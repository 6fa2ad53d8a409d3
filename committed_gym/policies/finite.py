"""What the three finite policies share: they are one thing at several sizes."""

from __future__ import annotations

import copy
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committed_gym.model import Model
from committed_gym.policies.spaces import Spaces
from committed_gym.policies.storage import Arrays, Storable, from_json, is_built_in, to_json
from committed_gym.task import Env, task_of
from committed_gym.utils import checks, terminal
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, fewest_steps
from committed_gym.utils.numbering import hashable


class ControllerArrays(NamedTuple):
    """Any finite policy as a stochastic finite-state controller (FSC), which starts in memory 0.

    In memory m and on feature z, it acts by `probabilities[m, z]` and goes to `memories[m, z]`.
    """

    probabilities: Floats
    memories: Ints

    def legal_in(self, model: Model) -> ControllerArrays:
        """The controller that chooses only among a model's legal actions."""
        if not model.has_illegal_actions:
            return self
        return self._replace(probabilities=among_legal(self.probabilities, model.legal))

    def reachable(self, model: Model) -> Bools:
        """(memories, states) The pairs that an episode of the model can reach."""
        # No episode leaves the first `size` memory states. Often the others are only padding.
        highest = np.maximum.accumulate(self.memories.max(axis=1))
        size, states = 1 + int(np.argmax(highest <= np.arange(len(highest)))), model.n_states
        own, pairs = model.underlying, size * states
        # A move passes through a node for its next memory, own state and action. The hidden states
        # that differ only in what they show share that node's transitions.
        memory, state, action = np.nonzero((self.probabilities[:size] > 0)[:, model.features])
        rows, row = own.n_states * model.n_actions, own.state_of[state] * model.n_actions + action
        next_memory = self.memories[memory, model.features[state]]
        nodes, node = np.unique(next_memory * rows + row, return_inverse=True)
        source, edge = expand(own.joint_offsets[nodes % rows], own.joint_offsets[nodes % rows + 1])
        goes_on = own.joint.next_state[edge] != model.terminal
        source, target = source[goes_on], own.joint.next_state[edge[goes_on]]
        sources = np.append(memory * states + state, pairs + source)
        targets = np.append(pairs + node, nodes[source] // rows * states + target)
        steps = fewest_steps(np.flatnonzero(model.start), sources, targets, pairs + len(nodes))
        found = np.zeros((len(highest), states), bool)
        found[:size] = np.isfinite(steps[:pairs]).reshape(size, states)
        return found

    def applicable(self, model: Model) -> Bools:
        """(memories, features) The rules that can apply in an episode of the model."""
        memory, state = np.nonzero(self.reachable(model))
        applies = np.zeros(self.memories.shape, bool)
        applies[memory, model.features[state]] = True
        return applies


class Names(NamedTuple):
    """Words for features and actions."""

    features: Sequence[str] | None = None
    actions: Sequence[str] | None = None

    @classmethod
    def of(cls, env: Env | Model) -> Names:
        """Those of an env's model, if it has one."""
        task = task_of(env)
        model = task.model or task.beneath_commit
        return cls() if model is None else cls(model.feature_names, model.action_names)


class FinitePolicy(Storable, terminal.Printable, ABC):
    """A policy with a row for each feature. It prints as a table.

    Attributes:
        spaces: Which observation each row stands for, and which action each column.
        names: The words with which it prints.
    """

    spaces = Spaces()
    names = Names()
    #: Whether it takes values of its own, whatever an env's spaces are.
    lists_values = False
    _seed = 0
    # The rules that can apply, as (memory, row), or the model that tells them when they are needed.
    _applicable: list[list[int]] | Model | None = None
    _random: np.random.Generator | None = None

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The number of observations that have a row."""

    @abstractmethod
    def __call__(self, observation: Any, /, mask: ArrayLike | None = None) -> Any:
        """The action to take, which is one of those that `mask` allows."""

    @abstractmethod
    def as_controller(self, features: int, actions: int) -> ControllerArrays:
        """The policy for a problem of this size. Raises if it does not fit."""

    def on_model(self, model: Model) -> ControllerArrays:
        """The policy as it acts under a model's masks. Raises if it does not fit."""
        return self.as_controller(model.n_features, model.n_actions).legal_in(model)

    @abstractmethod
    def _line(self, memory: int, row: int) -> dict[str, Any]: ...

    @abstractmethod
    def _first_rows(self, count: int) -> None: ...

    def reset(self) -> None:
        """Forget the episode so far. Random choices go on where they were."""

    def named(self, env: Env | Model) -> Self:
        """A copy that prints with an env's names, and only the rules that can apply there.

        Args:
            env: An env, or its model.

        Returns:
            The copy.
        """
        named = copy.copy(self)
        named.names, named._applicable = Names.of(env), task_of(env).model
        return named

    def on(self, env: Env, keys: tuple[int, ...] | None = None) -> Self:
        """A copy that takes an env's own observations, such as tuples, and gives its own actions.

        Args:
            env: An env whose spaces `Discretize` numbers as this policy's rows and columns.
            keys: Where observations were numbered as they occurred, the key of each row.

        Returns:
            The copy.
        """
        fitted, keys = copy.copy(self), self.spaces.keys if keys is None else keys
        fitted.spaces, fitted.names, fitted._applicable = Spaces.of(env, keys), Names.of(env), None
        if keys is not None:
            fitted._first_rows(max(1, len(keys)))
        return fitted

    def without_terminal(self, features: int) -> Self:
        """A copy with rows for this many features, and none for the terminal observation."""
        shorter = copy.copy(self)
        shorter._first_rows(features)
        return shorter

    def seeded(self, seed: int) -> Self:
        """A copy whose random choices start afresh from this seed."""
        fresh = copy.copy(self)
        fresh._seed, fresh._random = checks.whole("seed", seed, 0), None
        return fresh

    def rows(self) -> list[dict[str, Any]]:
        """The table that it prints as.

        Returns:
            A dict for each line.
        """
        return list(self._lines())

    def excerpt(self, most: int, name: str) -> list[terminal.Part]:
        """The first rows for a report, in which the policy has this `name`."""
        lines = list(itertools.islice(self._lines(), most + 1))
        return [lines[:most], f"... and more in {name}.rows()" * (len(lines) > most)]

    def _parts(self) -> list[terminal.Part]:
        return [type(self).__name__, *self.excerpt(60, "policy")]

    def _lines(self) -> Iterator[dict[str, Any]]:
        rules: Iterable[Sequence[int]] | None = self._rules()
        if rules is None:  # all but those for the terminal observation, which has no name
            rows = min(self.n_rows, len(self.names.features or range(self.n_rows)))
            rules = itertools.product(range(getattr(self, "size", 1)), range(rows))
        return itertools.starmap(self._line, rules)

    def _rules(self) -> list[list[int]] | None:
        if isinstance(model := self._applicable, Model):
            applies = self.on_model(model).applicable(model)
            self._applicable = model = np.argwhere(applies).tolist()
        return model

    def _row(self, observation: Any) -> int | None:
        """None for the terminal observation, and for one that training never met."""
        row = self.spaces.row(observation)
        if row is not None and row > self.n_rows:
            raise ValueError(
                f"this policy has rows for {self.n_rows} observations, but not for {observation!r}"
            )
        return None if row == self.n_rows else row

    def _uniform(self) -> float:
        self._random = self._random or np.random.default_rng(self._seed)
        return self._random.random()

    def _feature_name(self, row: int) -> str:
        if self.names.features is not None:
            return self.names.features[row]
        numbered = self.spaces.keys is not None
        return str(row if numbered else hashable(self.spaces.observations.value(row)))

    def _action_name(self, column: int) -> str:
        if self.names.actions is not None and column < len(self.names.actions):
            return self.names.actions[column]
        return str(hashable(self.spaces.actions.value(column)))

    def _by_action(self, values: Floats) -> dict[str, str]:
        """A cell for each action, under headings that all differ."""
        names = [self._action_name(column) for column in range(len(values))]
        if len({"feature", "action", *names}) < len(names) + 2:
            names = [f"{column}: {name}" for column, name in enumerate(names)]
        return {name: f"{value:.4g}" for name, value in zip(names, values, strict=True)}

    def _details(self) -> dict[str, NDArray[Any]]:
        details = {"spaces": self.spaces.to_data(), "names": self.names, "rules": self._rules()}
        return {"details": from_json(details)}

    def _with_details(self, arrays: Arrays) -> Self:
        details = to_json(arrays["details"])
        self.spaces, self.names = Spaces.from_data(details["spaces"]), Names(*details["names"])
        self._applicable = details.get("rules")
        return self


def is_finite(policy: object) -> TypeGuard[FinitePolicy]:
    """Whether a policy acts as its tables say. A user's subclass may not."""
    return isinstance(policy, FinitePolicy) and is_built_in(policy)


def fitted(name: str, table: Floats, features: int, actions: int) -> Floats:
    """A table without its terminal row, if it has the right shape with or without one."""
    if table.shape not in ((features, actions), (features + 1, actions)):
        raise ValueError(f"{name} must have shape {(features, actions)}, got {table.shape}")
    return table[:features]


def among_legal(probabilities: Floats, legal: Bools) -> Floats:
    """The probabilities given that the action is legal, or else all on the first legal action."""
    first = np.arange(legal.shape[-1]) == legal.argmax(axis=-1)[..., None]
    kept = probabilities * legal
    kept = np.where(kept.any(axis=-1, keepdims=True), kept, first)
    given: Floats = kept / kept.sum(axis=-1, keepdims=True)
    return given


def reactive(probabilities: Floats) -> ControllerArrays:
    """A policy with no memory, as a controller with one state."""
    return ControllerArrays(probabilities[None], np.zeros((1, len(probabilities)), dtype=np.int64))
