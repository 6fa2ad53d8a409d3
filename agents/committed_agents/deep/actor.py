"""The network with which a recurrent agent acts, and the episodes that it plays."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from committed_agents.deep.actions import Actions, FiniteActions
from committed_agents.deep.batch import HoldingBatch
from committed_agents.deep.core_names import Maker
from committed_agents.deep.encoder import Encoder, State, mapped, take
from committed_agents.deep.inputs import Inputs
from committed_agents.deep.torch_tools import one_thread, stepping
from committed_gym.utils.checks import Bools, Floats, Ints


class Actor(nn.Module):
    """An encoder, hidden layers on its features, and an output for each choice.

    Args:
        inputs, actions: What it sees, and what it chooses from.
        core: Makes its core.
        embedding, width: The core's inputs and outputs.
        layers: The units of each hidden layer.
        layer_norm: Whether to normalise those.
        core_only: As in `Encoder`.

    Attributes:
        sizes: The last five arguments, by name.
        units: Those of the last hidden layer.
    """

    def __init__(
        self,
        inputs: Inputs,
        actions: Actions,
        core: Maker,
        *,
        embedding: int,
        width: int,
        layers: list[int],
        layer_norm: bool,
        core_only: bool = False,
    ) -> None:
        super().__init__()
        self.sizes: dict[str, Any] = {"embedding": embedding, "width": width, "layers": layers}
        self.sizes |= {"layer_norm": layer_norm, "core_only": core_only}
        self.actions, self.encoder = (
            actions,
            Encoder(inputs, actions.inputs, core, embedding, width, core_only),
        )
        self.hidden, self.units = nn.Sequential(), self.encoder.features
        for units in layers:
            norm = [nn.LayerNorm(units)] if layer_norm else []
            self.hidden += nn.Sequential(nn.Linear(self.units, units), *norm, nn.ReLU())
            self.units = units
        self.output = nn.Linear(self.units, actions.outputs)

    def forward(self, features: Tensor) -> Tensor:
        """An output for each choice."""
        for layer in (*self.hidden, self.output):
            features = layer.forward(features)  # a module's hooks cost as much as a small layer
        return features


def drawn(outputs: Tensor, allowed: Bools, temperature: float, random: np.random.Generator) -> Ints:
    """A choice from each row's softmax over what is allowed, by the Gumbel-max trick."""
    logits = outputs.cpu().numpy()
    if temperature:
        logits = logits - temperature * np.log(random.standard_exponential(logits.shape))
    choices: Ints = np.where(allowed, logits, -np.inf).argmax(axis=1, keepdims=True)
    return choices


class Batch(HoldingBatch):
    """An actor in the middle of some episodes."""

    def __init__(
        self, actor: Actor, size: int, temperature: float, random: np.random.Generator
    ) -> None:
        super().__init__(actor.encoder.observation.inputs, actor.actions, size)
        self.actor, self.temperature, self.random = actor, temperature, random
        self.state: State = None

    def choose(self, seen: Floats, rows: Ints, allowed: Bools) -> NDArray[Any]:
        """Step the core in some of the episodes, and draw a choice in each."""
        with one_thread(), stepping():
            outputs = self.actor.forward(self.observe(seen, rows))
        if isinstance(self.actions, FiniteActions):
            return drawn(outputs, allowed, self.temperature, self.random)
        return outputs.numpy()

    def observe(self, seen: Floats, rows: Ints) -> Tensor:
        """Step the core in some of the episodes, and return their features."""
        step = self.actor.encoder.step
        if len(rows) == len(seen):
            features, self.state = step(seen, self.previous, self.state)
        else:
            features, new = step(seen[rows], self.previous[rows], take(self.state, rows))
            at = torch.as_tensor(rows)
            self.state = mapped(lambda old, part: old.index_copy(1, at, part), self.state, new)
        return features

    def keep(self, rows: Ints) -> None:
        """Drop all other episodes."""
        super().keep(rows)
        self.state = take(self.state, rows)
