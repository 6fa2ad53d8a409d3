"""A core on the embedding of each observation and of the action before it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from committed_agents.deep.core_names import Maker
from committed_agents.deep.inputs import Inputs
from committed_gym.utils.checks import Floats, Ints

#: A core's state, with the batch on axis 1. It is None at the start of episodes.
State: TypeAlias = Tensor | tuple[Tensor, ...] | None

# A call of the core costs about as much as this many steps of padding.
_CALL = 300


class Embedding(nn.Module):
    """A linear map of the vector of a raw row. For a one-hot vector that is a lookup."""

    def __init__(self, inputs: Inputs, width: int) -> None:
        super().__init__()
        self.inputs = inputs
        active = len(inputs.places) or len(inputs)
        self.weight = nn.Parameter(torch.randn(len(inputs), width) / active**0.5)

    def forward(self, raw: Floats) -> Tensor:
        """(rows, width), from raw rows."""
        places, weight = self.inputs.places, self.weight
        if len(places) == 0:
            return torch.as_tensor(self.inputs(raw), device=weight.device) @ weight
        rows = pick(weight, (raw.astype(np.int64) + places).ravel())
        return rows if len(places) == 1 else rows.view(len(raw), len(places), -1).sum(dim=1)


class Encoder(nn.Module):
    """Turns the history into *features*: the core's output, and beside it the core's input.

    Episodes that start get the state None. So each method takes those that go on first, with
    their state, and then any that start.

    Args:
        observations, actions: What the raw rows of each stand for.
        core: Makes the core.
        inputs, width: The core's sizes.
        core_only: Make the embedding linear, and leave it out of the features.
    """

    def __init__(
        self,
        observations: Inputs,
        actions: Inputs,
        core: Maker,
        inputs: int,
        width: int,
        core_only: bool = False,
    ) -> None:
        super().__init__()
        self.observation, self.action = Embedding(observations, inputs), Embedding(actions, inputs)
        self.core: nn.Module = core(inputs, width)
        self.core_only, self.features = core_only, width if core_only else width + inputs

    def embed(self, seen: Floats, previous: NDArray[Any]) -> Tensor:
        """The core's input for each row."""
        x = self.observation.forward(seen).add(self.action.forward(previous), alpha=0.5)
        return x if self.core_only else x.relu_()

    def step(self, seen: Floats, previous: NDArray[Any], state: State) -> tuple[Tensor, State]:
        """One step of each episode: its features, and the next state."""
        x, going_on = self.embed(seen, previous), size_of(state)
        if 0 < going_on < len(x):
            y, state = self.core(x[None, :going_on], state)
            new, start = self.core(x[None, going_on:], None)
            y, state = torch.cat([y, new], dim=1), mapped(lambda *p: torch.cat(p, 1), state, start)
        else:
            y, state = self.core(x[None], state)
        return self._features(y[0], x), state

    def along(
        self,
        seen: Floats,
        previous: NDArray[Any],
        firsts: Ints,
        lengths: Ints,
        state: State,
        longest: int = 10**9,
    ) -> tuple[Tensor, Ints]:
        """The features along sequences of consecutive rows, and the row of each.

        Sequences are padded to one length, so that a fused core takes them in one call. Where
        that would waste much, the longer half goes on in another call. No call takes more than
        `longest` steps.
        """
        features, rows, going_on = [], [], size_of(state)
        for group, start in (np.arange(going_on), state), (np.arange(going_on, len(firsts)), None):
            order = np.argsort(-lengths[group], kind="stable")
            first, left, now = firsts[group][order], lengths[group][order], take(start, order)
            while len(left):
                steps = left[len(left) // 2] if (left[0] - left).sum() > 2 * _CALL else left[0]
                time = np.arange(steps := min(steps, longest))[:, None]
                padded = (first + np.minimum(time, left - 1)).ravel()
                x = self.embed(seen[padded], previous[padded])
                y, now = self.core(x.view(steps, len(left), -1), now)
                both, real = self._features(y.flatten(0, 1), x), np.flatnonzero(time < left)
                features.append(both if len(real) == len(both) else pick(both, real))
                rows.append(padded[real])
                longer = np.flatnonzero(left > steps)
                first, left, now = first[longer] + steps, left[longer] - steps, take(now, longer)
        return features[0] if len(features) == 1 else torch.cat(features), np.concatenate(rows)

    def _features(self, y: Tensor, x: Tensor) -> Tensor:
        return y if self.core_only else torch.cat([y, x], dim=1)


def parts(state: State) -> tuple[Tensor, ...]:
    """The tensors of a state."""
    return () if state is None else state if isinstance(state, tuple) else (state,)


def size_of(state: State) -> int:
    """The number of episodes in a state."""
    return 0 if state is None else parts(state)[0].shape[1]


def mapped(function: Callable[..., Tensor], state: State, *others: State) -> State:
    """A state like `state`, with a function of each of its tensors and of the others'."""
    made = [function(*each) for each in zip(parts(state), *map(parts, others), strict=True)]
    if isinstance(state, tuple):
        return getattr(state, "_make", tuple)(made)  # a named tuple keeps its names
    return made[0] if made else None


def take(state: State, episodes: Ints) -> State:
    """The state of some of its episodes. That of none is None."""
    return mapped(lambda part: pick(part, episodes, 1), state) if len(episodes) else None


def pick(tensor: Tensor, indices: Ints, axis: int = 0) -> Tensor:
    """Some slices of a tensor. This has a quicker gradient than indexing."""
    return tensor.index_select(axis, torch.from_numpy(indices).to(tensor.device))
