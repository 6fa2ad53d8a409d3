"""A trained network as plain arrays: quick to step, safe to store, and usable without torch."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committed_agents.deep.actions import LONGEST_HOLD
from committed_agents.deep.inputs import Inputs, Vector
from committed_agents.deep.layers import check_fit, forward
from committed_agents.deep.memories import LearnedMemory, NoMemory
from committed_agents.deep.memories.kernel import KernelFilter  # noqa: F401  (files name it)
from committed_agents.deep.memories.lstm import LSTMMemory
from committed_agents.deep.memories.memory import KINDS
from committed_agents.deep.recurrent_policy import RecurrentPolicy  # noqa: F401  (files name it)
from committed_agents.deep.sb3_storage import StorablePredictor  # noqa: F401  (files name it)
from committed_gym.policies.storage import Arrays, Storable, from_json, storable, to_json
from committed_gym.utils import masks, numbering
from committed_gym.utils.checks import Bools, Floats
from committed_gym.utils.numbering import Numbering, Whole


@storable("network")
class NetworkPolicy(Storable):
    """Greedy in the output of some layers, which see the state of a memory.

    With n actions, *choices* 0 to n - 1 are single steps. A policy that may hold has n more:
    choice n + u repeats action u until the observation changes, and the memory skips those steps.
    It is open only after steps of u that left the observation as it was, and ends where u is
    illegal.

    Args:
        inputs: Makes a vector of each observation.
        memory: Makes a state of those vectors.
        layers: As `committed_agents.deep.layers` describes them, with an output for each choice.
        actions: The numbering of the env's actions.
        hold_after: The number of such steps that open a hold. 0 for a policy that never holds.

    Attributes:
        last_action: The choice that the next step takes to have been played, or -1.
        open_hold: The choice to hold that is open now, or -1.
        legal: The mask at the latest choice, if there was one.
    """

    def __init__(
        self,
        inputs: Inputs,
        memory: LearnedMemory,
        layers: Sequence[Vector],
        actions: Numbering,
        hold_after: int = 0,
    ) -> None:
        self.inputs, self.memory, self.layers = inputs, memory, list(layers)
        self.actions, self.n_actions, self.hold_after = actions, int(actions.size), hold_after
        self.logs: dict[str, Any] = {}
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far."""
        self.whole_state: Vector = np.empty(0, np.float32)
        self.last_action = self.open_hold = self._repeated = -1
        self._seen, self._repeats, self._held = b"", 0, 0
        self.legal: Bools | None = None

    def __call__(self, observation: Any, /, mask: ArrayLike | None = None) -> Any:
        """Take in an observation, and return the best of the actions that `mask` allows."""
        raw = self.inputs.raw(observation)
        legal = None if mask is None else masks.checked(mask, self.n_actions)
        if not self.keeps_holding(raw, legal):
            self.observe(raw, legal)
            self.last_action = self.best()
        return self.action()

    @property
    def state(self) -> Vector:
        """What the layers saw at the latest choice: the paper's Sₙ."""
        return self.memory.shown(self.whole_state)

    def action(self) -> Any:
        """The env's action for the latest choice."""
        return self.actions.value(self.last_action % self.n_actions)

    def keeps_holding(self, raw: Floats, legal: Bools | None = None) -> bool:
        """Count one more step of the latest choice, and say whether it goes on."""
        self._held += 1
        holding = self.last_action >= self.n_actions and self._held < LONGEST_HOLD
        return holding and raw.tobytes() == self._seen and self._may_repeat(legal)

    def observe(self, raw: Floats, legal: Bools | None = None) -> None:
        """Compute Sₙ from Sₙ₋₁, Uₙ₋₁ and Oₙ, and note whether a hold is open."""
        seen, self.legal = self.inputs(raw), legal
        if self.last_action < 0:
            state = self.memory.start(seen)
        else:
            state = self.memory.step(self.whole_state, self.last_action, seen)
        self.whole_state = np.ascontiguousarray(state, dtype=np.float32)
        if self.hold_after:
            action, unchanged = self.last_action % self.n_actions, raw.tobytes() == self._seen
            self._repeats = (self._repeats * (action == self._repeated) + 1) * unchanged
            self._seen, self._repeated, self._held = raw.tobytes(), action, 0
            is_open = self._repeats >= self.hold_after and self._may_repeat(legal)
            self.open_hold = self.n_actions + action if is_open else -1

    def _may_repeat(self, legal: Bools | None) -> bool:
        return legal is None or bool(legal[self.last_action % self.n_actions])

    def values(self) -> Vector:
        """The network's output in the present state, one for each choice."""
        state = self.state
        if state.ndim != 1 or len(self.layers[0]) - len(state) not in (1, 3):
            raise ValueError(
                f"{type(self.memory).__name__} gave a state of shape {state.shape}, which the "
                "network does not take. A memory's states must be vectors of one length"
            )
        return forward(self.layers, state)

    def best(self) -> int:
        """The legal step or open hold with the highest output."""
        values, hold = self.values(), self.open_hold
        steps = values[: self.n_actions]
        step = int((steps if self.legal is None else np.where(self.legal, steps, -np.inf)).argmax())
        return hold if hold >= 0 and values[hold] >= values[step] else step

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that a file needs."""
        facts = {"actions": numbering.to_data(self.actions), "hold_after": self.hold_after}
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
            return cls(inputs, lstm, layers, Whole(int(arrays["first_action"]), outputs))
        facts = to_json(arrays["details"])
        if facts["memory"] not in KINDS:
            raise ImportError(
                f"this policy has a memory of the class {facts['memory']!r}: define or import "
                "that class before you load it"
            )
        own = {n.removeprefix("memory."): a for n, a in arrays.items() if n.startswith("memory.")}
        memory, actions = KINDS[facts["memory"]].from_arrays(own), facts["actions"]
        return cls(inputs, memory, layers, numbering.from_data(actions), facts["hold_after"])
