"""The network with which a recurrent agent acts, and the episodes that it plays."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray
from torch import Tensor, nn

from committed_agents.deep.actions import Actions, FiniteActions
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

    Attributes:
        sizes: The last four arguments, by name.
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
    ) -> None:
        super().__init__()
        self.sizes: dict[str, Any] = {"embedding": embedding, "width": width, "layers": layers}
        self.sizes["layer_norm"] = layer_norm
        self.actions, self.encoder = (
            actions,
            Encoder(inputs, actions.inputs, core, embedding, width),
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


class Batch:
    """An actor in the middle of some episodes, which all started together.

    Attributes:
        previous: The latest choice in each. A copy that is holding does not consult the network.
    """

    def __init__(
        self, actor: Actor, size: int, temperature: float, random: np.random.Generator
    ) -> None:
        self.actor, self.temperature, self.random = actor, temperature, random
        self.inputs = actor.encoder.observation.inputs
        self.previous: NDArray[Any] = actor.actions.none(size)
        self.seen = np.full((size, self.inputs.raw_size), np.nan)
        self.repeats, self.held = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self.state: State = None

    def __call__(self, observations: Any, mask: Bools | None = None) -> Any:
        """The action in each episode, for observations that are stacked as a vector env's are."""
        if (space := self.inputs.composite) is not None:
            observations = list(iterate(batch_space(space, len(self.seen)), observations))
        return self.act(self.inputs.rows(observations), mask)

    def act(self, seen: Floats, legal: Bools | None) -> Any:
        """The same for raw observations."""
        actions, previous, rows = self.actor.actions, self.previous, np.arange(len(seen))
        if actions.hold_after and isinstance(actions, FiniteActions):
            stalled = actions.stalled(previous, self.seen, seen, legal)
            self.held += 1
            rows = rows[~(actions.holds(previous) & stalled & (self.held < actions.longest))]
            self.repeats[rows] = (self.repeats[rows] + 1) * stalled[rows]
            self.held[rows] = 0
        self.seen = seen
        if len(rows):
            with one_thread(), stepping():
                outputs = self.actor.forward(self.observe(seen, rows))
            if not isinstance(actions, FiniteActions):
                return actions.for_env(self._chosen(rows, outputs.numpy()))
            legal = None if legal is None else legal[rows]
            allowed = actions.allowed(legal, previous[rows], self.repeats[rows])
            choices = drawn(outputs, allowed, self.temperature, self.random)
            self.repeats[rows] *= actions.same(previous[rows], choices)
            self._chosen(rows, choices)
        return actions.for_env(self.previous)

    def _chosen(self, rows: Ints, choices: NDArray[Any]) -> NDArray[Any]:
        self.previous[rows] = choices
        return self.previous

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
        self.previous, self.seen = self.previous[rows], self.seen[rows]
        self.repeats, self.held = self.repeats[rows], self.held[rows]
        self.state = take(self.state, rows)
