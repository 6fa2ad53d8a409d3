"""A trained network as plain arrays: quick to step, safe to store, and usable without torch."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from committed_agents.deep.inputs import Inputs, Vector, raw_observation
from committed_gym._support.checks import Floats, Ints
from committed_gym._support.compiled import jit


class NetworkPolicy:
    """Greedy in the output of an optional LSTM, followed by layers with ReLUs between them.

    Args:
        inputs: Makes a vector of each observation.
        lstm: Weights for that vector, optionally for the last action, and for the LSTM's own
            output, and then the bias, as rows. The columns are torch's four gates. May be empty.
        layers: Each layer's weights and then its bias, as rows. A layer with layer normalisation
            has that gain and bias as two more rows.
        first_action: The `start` of the env's action space.

    Attributes:
        state: What the layers saw at the latest step. For NMQ it is the paper's Sₙ.
        cell: The LSTM's cell.
        last_action: The action that the next step takes to have been played, or -1.
    """

    def __init__(
        self, inputs: Inputs, lstm: Vector, layers: Sequence[Vector], first_action: int
    ) -> None:
        self.inputs, self.lstm, self.layers = inputs, lstm, list(layers)
        self.first_action = int(first_action)
        self.logs: dict[str, Any] = {}
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far."""
        self.state = self.cell = np.zeros(self.lstm.shape[1] // 4, dtype=np.float32)
        self.last_action = -1

    def __call__(self, observation: Any, /) -> int:
        """Take in an observation, and return the best action."""
        raw, size = raw_observation(observation), len(self.inputs.places) or len(self.inputs)
        if len(raw) != size:
            raise ValueError(f"this policy takes observations of {size} numbers, got {len(raw)}")
        self.observe(raw)
        self.last_action = self.best()
        return self.last_action + self.first_action

    def observe(self, raw: Floats) -> None:
        """Compute Sₙ from Sₙ₋₁, Uₙ₋₁ and Oₙ."""
        if self.lstm.size:
            step = self.inputs(raw), self.last_action, self.state, self.cell
            self.state, self.cell = _lstm(self.lstm, *step)
        else:
            self.state = self.inputs(raw)

    def values(self) -> Vector:
        """The network's output in the present state."""
        signal = self.state
        for layer in self.layers:
            signal = _layer(layer, signal, layer is not self.layers[-1])
        return signal

    def best(self) -> int:
        """The index of the highest output."""
        return int(self.values().argmax())

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The weights and scales."""
        own = vars(self.inputs) | {"lstm": self.lstm, "first_action": self.first_action}
        layers = {f"layer{i}": layer for i, layer in enumerate(self.layers)}
        return {name: np.asarray(value) for name, value in (own | layers).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """The inverse of `to_arrays`. It checks the shapes, which compiled code does not."""
        inputs = Inputs(arrays["shift"], arrays["scale"], arrays["places"], float(arrays["limit"]))
        count = sum(name.startswith("layer") for name in arrays)
        lstm, layers = arrays["lstm"], [arrays[f"layer{i}"] for i in range(count)]
        units, actions = lstm.shape[1] // 4, layers[-1].shape[1]
        widths = [units or len(inputs), *(layer.shape[1] for layer in layers[:-1])]
        fits = [len(layer) - width in (1, 3) for layer, width in zip(layers, widths, strict=True)]
        if not all(fits) or (lstm.size and len(lstm) - len(inputs) - units - 1 not in (0, actions)):
            raise ValueError("the layers of a stored network do not fit together")
        return cls(inputs, lstm, layers, int(arrays["first_action"]))


@jit
def _accumulate(total: Vector, weights: Vector, signal: Vector) -> None:
    for i in range(len(signal)):
        strength = signal[i]
        if strength != 0:
            for j in range(len(total)):
                total[j] += strength * weights[i, j]


@jit
def _layer(layer: Vector, signal: Vector, rectify: bool) -> Vector:
    size = len(signal)
    total: Vector = layer[size].copy()
    _accumulate(total, layer, signal)
    if len(layer) > size + 1:
        mean = square = 0.0
        for value in total:
            mean, square = mean + value / len(total), square + value * (value / len(total))
        factor = 1 / np.sqrt(max(square - mean * mean, 0.0) + 1e-5)
        for j in range(len(total)):
            total[j] = (total[j] - mean) * factor * layer[size + 1, j] + layer[size + 2, j]
    if rectify:
        for j in range(len(total)):
            total[j] = max(total[j], 0)
    return total


@jit
def _lstm(
    weights: Vector, seen: Vector, action: int, state: Vector, cell: Vector
) -> tuple[Vector, Vector]:
    units, gates = len(state), weights[-1].copy()
    own = len(weights) - 1 - units
    _accumulate(gates, weights, seen)
    _accumulate(gates, weights[own:], state)
    if action >= 0 and own > len(seen):
        _accumulate(gates, weights[len(seen) + action :], np.full(1, 1.0, np.float32))
    new_state, new_cell = state.copy(), cell.copy()
    for j in range(units):
        admit, keep = 1 / (1 + np.exp(-gates[j])), 1 / (1 + np.exp(-gates[units + j]))
        new_cell[j] = keep * cell[j] + admit * np.tanh(gates[2 * units + j])
        new_state[j] = np.tanh(new_cell[j]) / (1 + np.exp(-gates[3 * units + j]))
    return new_state, new_cell


@jit
def replay_lstm(
    weights: Vector,
    slots: Ints,
    seen: Vector,
    next_seen: Vector,
    last_action: Ints,
    action: Ints,
    states: Vector,
    next_states: Vector,
    memory: Vector,
) -> tuple[Vector, Vector]:
    """Step an LSTM through stored steps in the order of `slots`, and return where it ends.

    For each slot this writes Sₙ, Sₙ₊₁ and, to `memory`, the state and cell before Oₙ.
    """
    blank = np.zeros(states.shape[1], np.float32)
    before = now = (blank, blank)
    for i in range(len(slots)):
        slot = slots[i]
        if i == 0 or last_action[slot] < 0:
            before, now = (blank, blank), _lstm(weights, seen[i], last_action[slot], blank, blank)
        after = _lstm(weights, next_seen[i], action[slot], now[0], now[1])
        for j in range(len(blank)):
            memory[0, slot, j], memory[1, slot, j] = before[0][j], before[1][j]
            states[slot, j], next_states[slot, j] = now[0][j], after[0][j]
        before, now = now, after
    for j in range(len(blank)):  # for the step under way
        slot = (slots[-1] + 1) % len(states)
        memory[0, slot, j], memory[1, slot, j] = before[0][j], before[1][j]
    return now
