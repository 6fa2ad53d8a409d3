"""What DQN's loop needs of a memory, and a `LearnedMemory` in that form."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from committed_agents.deep.actions import FiniteActions
from committed_agents.deep.encoder import Encoder, State, parts
from committed_agents.deep.inputs import Inputs, Vector, flags
from committed_agents.deep.memories.memory import (
    History,
    LearnedMemory,
    Problem,
    check_copy,
    stepped,
)
from committed_agents.deep.policy import NetworkPolicy
from committed_agents.deep.recurrent_policy import RecurrentPolicy
from committed_agents.deep.replay import Experience
from committed_agents.deep.torch_tools import layer_rows
from committed_gym.utils.checks import Floats, Ints


class StateNetwork(Protocol):
    """Computes the state Sₙ of CSBD, which is all that DQN sees.

    Attributes:
        encoder: Steps it in many episodes at once.
        size: Its length.
        noise: What DQN may add to each of its entries while it learns.
    """

    encoder: Encoder
    size: int
    noise: float

    def fit(self, episodes: Experience, progress: float) -> float | None:
        """Take a turn when this share of the run has passed. It may return a loss to log."""

    def encode(self, episodes: Experience, going_on: Ints) -> tuple[Vector, State]:
        """Sₙ at each row, and the encoder's own state just before some of the rows."""

    def policy(self, q: nn.Sequential) -> NetworkPolicy | RecurrentPolicy:
        """The policy that is greedy in a Q-network, as both are now."""


class _ArrayEncoder(Encoder):
    """Steps a `LearnedMemory` in the place of a core. Its states only travel as tensors."""

    def __init__(self, memory: LearnedMemory, observations: Inputs, actions: Inputs) -> None:
        super().__init__(observations, actions, nn.Identity, 0, 0)
        self.memory = memory

    def step(self, seen: Floats, previous: Floats, state: State) -> tuple[Tensor, State]:
        before: Vector | list[Vector] = [] if state is None else parts(state)[0][0].numpy()
        states = stepped(self.memory, before, previous[:, 0], self.observation.inputs(seen))
        shown = np.ascontiguousarray(self.memory.shown(states), np.float32)
        return torch.from_numpy(shown), torch.from_numpy(states[None])


class ArrayNetwork:
    """A `LearnedMemory` as a `StateNetwork`.

    Args:
        make: Makes the memory.
        space, actions: What the agent sees, and what it chooses from.
        random: The memory's generator.
    """

    def __init__(
        self,
        make: Callable[[Problem], LearnedMemory],
        space: spaces.Space[object],
        actions: FiniteActions,
        random: np.random.Generator,
    ) -> None:
        inputs = Inputs.of(space)
        memory = make(Problem(len(inputs), actions.outputs, flags(space), random))
        if not isinstance(memory, LearnedMemory):
            raise TypeError(f"the agent's `memory` gave {memory!r}, not a LearnedMemory")
        self.memory, self.actions, self.noise = memory, actions, memory.noise
        self.encoder: Encoder = _ArrayEncoder(memory, inputs, actions.inputs)
        self.size = memory.shown(np.asarray(memory.start(np.zeros(len(inputs), np.float32)))).size

    def fit(self, episodes: Experience, progress: float) -> float | None:
        """The memory's own `fit`."""
        return self.memory.fit(self._history(episodes, progress))

    def encode(self, episodes: Experience, going_on: Ints) -> tuple[Vector, State]:
        """What it shows at each row, and its whole state just before some of the rows."""
        states = self.memory.states(history := self._history(episodes))
        if not np.isfinite(states).all():
            raise FloatingPointError(f"a state of {type(self.memory).__name__} is not finite")
        check_copy(self.memory, history)
        before = torch.tensor(states[None, going_on - 1], dtype=torch.float32)
        return self.memory.shown(states), before if len(going_on) else None

    def policy(self, q: nn.Sequential) -> NetworkPolicy:
        """The greedy policy, on a copy of the memory."""
        memory = self.memory.from_arrays(self.memory.to_arrays())
        return NetworkPolicy(self.encoder.observation.inputs, memory, layer_rows(q), self.actions)

    def _history(self, episodes: Experience, progress: float = 0) -> History:
        seen = self.encoder.observation.inputs(episodes.seen)
        return History(seen, episodes.choice.copy(), episodes.reward.copy(), progress)
