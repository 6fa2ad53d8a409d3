"""A trained network as plain arrays: quick to step, safe to store, and usable without torch."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committed_agents.deep.actions import LONGEST_HOLD, FiniteActions
from committed_agents.deep.batch import HoldingBatch
from committed_agents.deep.inputs import Inputs, Vector
from committed_agents.deep.layers import check_fit, forward
from committed_agents.deep.memories import LearnedMemory, NoMemory
from committed_agents.deep.memories.kernel import KernelFilter  # noqa: F401  (files name it)
from committed_agents.deep.memories.lstm import LSTMMemory
from committed_agents.deep.memories.memory import KINDS, stepped
from committed_agents.deep.recurrent_policy import RecurrentPolicy  # noqa: F401  (files name it)
from committed_agents.deep.sb3_storage import StorablePredictor  # noqa: F401  (files name it)
from committed_gym.policies.storage import Arrays, Storable, from_json, storable, to_json
from committed_gym.utils import masks, numbering
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.numbering import Whole


@storable("network")
class NetworkPolicy(Storable):
    """Greedy in the output of some layers, which see the state of a memory.

    Args:
        inputs: Makes a vector of each observation.
        memory: Makes a state of those vectors.
        layers: As `committed_agents.deep.layers` describes them, with an output for each choice.
        actions: What it chooses from.

    Attributes:
        last_action: The choice that the next step takes to have been played, or -1.
    """

    def __init__(
        self,
        inputs: Inputs,
        memory: LearnedMemory,
        layers: Sequence[Vector],
        actions: FiniteActions,
    ) -> None:
        self.inputs, self.memory, self.layers = inputs, memory, list(layers)
        self.actions = actions
        self.logs: dict[str, Any] = {}
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far."""
        self.whole_state: Vector = np.empty(0, np.float32)
        self.last_action, self._repeated = -1, -1
        self._seen, self._repeats, self._held = b"", 0, 0

    def __call__(self, observation: Any, /, mask: ArrayLike | None = None) -> Any:
        """Take in an observation, and return the best of the actions that `mask` allows.

        This is a batch of one without its arrays, which would take five times as long.
        """
        raw, n, last = self.inputs.raw(observation), self.actions.n, self.last_action
        legal = None if mask is None else masks.checked(mask, n)
        stalled = raw.tobytes() == self._seen and (legal is None or bool(legal[last % n]))
        self._seen, self._held = raw.tobytes(), self._held + 1
        if not (last >= n and stalled and self._held < self.actions.longest):
            seen, memory = self.inputs(raw), self.memory
            state = memory.start(seen) if last < 0 else memory.step(self.whole_state, last, seen)
            self.whole_state = np.ascontiguousarray(state, dtype=np.float32)
            self._repeats = (self._repeats * (last % n == self._repeated) + 1) * stalled
            self._repeated, self._held = last % n, 0
            values, hold = self.values(), n + last % n
            step = int(
                (values[:n] if legal is None else np.where(legal, values[:n], -np.inf)).argmax()
            )
            holds = 0 < self.actions.hold_after <= self._repeats and values[hold] >= values[step]
            self.last_action = hold if holds else step
        return self.actions.values.value(self.last_action % n)

    def batch(self, size: int, seed: int = 0) -> "_Batch":
        """An object that plays `size` episodes at once."""
        return _Batch(self, size)

    @property
    def state(self) -> Vector:
        """What the layers saw at the latest choice: the paper's Sₙ."""
        return self.memory.shown(self.whole_state)

    def values(self) -> Vector:
        """The network's output in the present state, one for each choice."""
        return forward(self.layers, self._checked(self.state[None])).ravel()

    def _checked(self, states: Vector) -> Vector:
        if states.ndim != 2 or len(self.layers[0]) - states.shape[1] not in (1, 3):
            raise ValueError(
                f"{type(self.memory).__name__} gave a state of shape {states.shape[1:]}, which the "
                "network does not take. A memory's states must be vectors of one length"
            )
        return np.ascontiguousarray(states, dtype=np.float32)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that a file needs."""
        facts = self.actions.to_data()
        facts["actions"] = facts.pop("values")
        return {
            **self.inputs.to_arrays(),
            **{f"memory.{name}": array for name, array in self.memory.to_arrays().items()},
            **{f"layer{i}": layer for i, layer in enumerate(self.layers)},
            "details": from_json(facts | {"memory": self.memory.kind}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The inverse of `to_arrays`. Format 1 had an LSTM or no memory, and no holds."""
        layers = [arrays[f"layer{i}"] for i in range(sum(n.startswith("layer") for n in arrays))]
        check_fit(layers[1:], layers[0].shape[1])
        inputs, outputs = Inputs.from_arrays(arrays), layers[-1].shape[1]
        if "details" not in arrays:
            lstm = LSTMMemory(arrays["lstm"]) if arrays["lstm"].size else NoMemory()
            values = Whole(int(arrays["first_action"]), outputs)
            return cls(inputs, lstm, layers, FiniteActions(values))
        facts = to_json(arrays["details"])
        if facts["memory"] not in KINDS:
            raise ImportError(
                f"this policy has a memory of the class {facts['memory']!r}: define or import "
                "that class before you load it"
            )
        own = {n.removeprefix("memory."): a for n, a in arrays.items() if n.startswith("memory.")}
        holds = facts["hold_after"], facts.get("longest", LONGEST_HOLD)
        actions = FiniteActions(numbering.from_data(facts["actions"]), *holds)
        return cls(inputs, KINDS[facts["memory"]].from_arrays(own), layers, actions)


class _Batch(HoldingBatch):
    def __init__(self, policy: NetworkPolicy, size: int) -> None:
        super().__init__(policy.inputs, policy.actions, size)
        self.policy, self.states = policy, np.empty((0, 0), np.float32)

    def choose(self, seen: Floats, rows: Ints, allowed: Bools) -> Ints:
        policy, vectors = self.policy, self.inputs(seen[rows])
        if len(self.states):
            states = stepped(policy.memory, self.states[rows], self.previous[rows, 0], vectors)
            self.states[rows] = states
        else:
            self.states = states = stepped(policy.memory, [], rows, vectors)
        values = forward(policy.layers, policy._checked(policy.memory.shown(states)))
        values[~allowed], n = -np.inf, policy.actions.n
        choices: Ints = values[:, :n].argmax(axis=1, keepdims=True)
        if policy.actions.hold_after:  # a hold wins a tie
            holds = values[:, n:].max(axis=1) >= values[:, :n].max(axis=1)
            choices[holds] = n + self.previous[rows[holds]] % n
        return choices

    def keep(self, rows: Ints) -> None:
        super().keep(rows)
        self.states = self.states[rows] if len(self.states) else self.states
