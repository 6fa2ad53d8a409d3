"""A trained LSTM, stepped without torch: `RecurrentPPO`'s, or that of an older NMQ's file."""

import numpy as np

from committed_agents.deep.inputs import Vector
from committed_agents.deep.layers import accumulate
from committed_agents.deep.memories.memory import History, LearnedMemory
from committed_gym.utils.checks import Ints
from committed_gym.utils.compiled import jit


class LSTMMemory(LearnedMemory, kind="committed-gym lstm"):
    """The state is an LSTM's output, which the layers see, followed by its cell.

    Args:
        weights: Rows for the observation, optionally for the last action, and for the LSTM's own
            output, and then the bias. The columns are torch's four gates.
    """

    def __init__(self, weights: Vector) -> None:
        self.weights = weights

    def start(self, observation: Vector) -> Vector:
        """The state after an episode's first observation."""
        return self.step(np.zeros(self.weights.shape[1] // 2, np.float32), -1, observation)

    def step(self, state: Vector, action: int, observation: Vector) -> Vector:
        """The state after one more action and observation."""
        return _step(self.weights, state, action, observation)

    def shown(self, states: Vector) -> Vector:
        """The output, without the cell."""
        return states[..., : self.weights.shape[1] // 4]

    def states(self, history: History) -> Vector:
        """The state at each row of a history."""
        return _states(self.weights, history.actions, history.observations)


@jit
def _step(weights: Vector, state: Vector, action: int, seen: Vector) -> Vector:
    units, gates = len(state) // 2, weights[-1].copy()
    actions = len(weights) - 1 - units - len(seen)
    if actions < 0 or 0 < actions <= action or len(gates) != 4 * units:
        raise ValueError("the weights of an LSTM do not fit its inputs")
    accumulate(gates, weights, seen)
    accumulate(gates, weights[len(seen) + actions :], state[:units])
    if action >= 0 and actions > 0:
        accumulate(gates, weights[len(seen) + action :], np.full(1, 1.0, np.float32))
    next_state = state.copy()
    for j in range(units):
        admit, keep = 1 / (1 + np.exp(-gates[j])), 1 / (1 + np.exp(-gates[units + j]))
        next_state[units + j] = keep * state[units + j] + admit * np.tanh(gates[2 * units + j])
        next_state[j] = np.tanh(next_state[units + j]) / (1 + np.exp(-gates[3 * units + j]))
    return next_state


@jit
def _states(weights: Vector, actions: Ints, seen: Vector) -> Vector:
    states = np.zeros((len(seen), weights.shape[1] // 2), np.float32)
    for i in range(len(seen)):
        state = _step(weights, states[i if actions[i] < 0 else i - 1], actions[i], seen[i])
        for j in range(len(state)):
            states[i, j] = state[j]
    return states
