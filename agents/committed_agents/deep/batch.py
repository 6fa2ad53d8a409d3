"""Many episodes of one policy, side by side. This needs no torch."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committed_agents.deep.actions import Actions, FiniteActions
from committed_agents.deep.inputs import Inputs
from committed_gym.utils.checks import Bools, Floats, Ints


class HoldingBatch(ABC):
    """Episodes that all started together. One that is holding does not consult the network.

    Attributes:
        previous: The latest choice in each.
    """

    def __init__(self, inputs: Inputs, actions: Actions, size: int) -> None:
        self.inputs, self.actions = inputs, actions
        self.previous: NDArray[Any] = actions.none(size)
        self.seen = np.full((size, inputs.raw_size), np.nan)
        self.repeats, self.held = np.zeros(size, np.int64), np.zeros(size, np.int64)

    @abstractmethod
    def choose(self, seen: Floats, rows: Ints, allowed: Bools) -> NDArray[Any]:
        """Step the memory in some of the episodes, and make one of the allowed choices in each."""

    def __call__(self, observations: Any, mask: Bools | None = None) -> Any:
        """The action in each episode, for observations that are stacked as a vector env's are."""
        return self.act(self.inputs.stacked(observations, len(self.seen)), mask)

    def act(self, seen: Floats, legal: Bools | None) -> Any:
        """The same for raw observations."""
        actions, previous, rows = self.actions, self.previous, np.arange(len(seen))
        holds = actions if actions.hold_after and isinstance(actions, FiniteActions) else None
        if holds:
            stalled = holds.stalled(previous, self.seen, seen, legal)
            self.held += 1
            rows = rows[~(holds.holds(previous) & stalled & (self.held < holds.longest))]
            self.repeats[rows] = (self.repeats[rows] + 1) * stalled[rows]
            self.held[rows] = 0
        self.seen = seen
        if len(rows):
            legal = None if legal is None else legal[rows]
            allowed = actions.allowed(legal, previous[rows], self.repeats[rows])
            choices = self.choose(seen, rows, allowed)
            if holds:
                self.repeats[rows] *= holds.same(previous[rows], choices)
            previous[rows] = choices
        return actions.for_env(previous)

    def keep(self, rows: Ints) -> None:
        """Drop all other episodes."""
        self.previous, self.seen = self.previous[rows], self.seen[rows]
        self.repeats, self.held = self.repeats[rows], self.held[rows]
