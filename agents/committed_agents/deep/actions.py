"""What a recurrent agent chooses from, and what each choice does in the env.

A *choice* is a row of numbers, so that it can be embedded as an observation is.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from committed_agents.deep.inputs import Inputs
from committed_gym.utils import numbering
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.numbering import Numbering, Whole

#: No hold takes more steps than this.
LONGEST_HOLD = 1000
# Gymnasium's own envs write a missing bound as the largest number of single precision.
_NO_BOUND = 1e38


@dataclass(frozen=True)
class FiniteActions:
    """With n actions, the choices 0 to n - 1 are single steps, and -1 stands before the first.

    An agent that may hold has n more: choice n + u repeats action u until the observation changes
    or u is illegal. The memory and the returns treat that as one step.

    Attributes:
        values: The numbering of the env's actions.
        hold_after: A hold of u is open once this many choices of u have each left the observation
            as it was. 0 is never.
        longest: The steps after which a hold gives up.
    """

    values: Numbering
    hold_after: int = 0
    longest: int = LONGEST_HOLD

    @cached_property
    def n(self) -> int:
        """The number of the env's actions."""
        return int(self.values.size)

    @cached_property
    def outputs(self) -> int:
        """The number of choices."""
        return self.n * (2 if self.hold_after else 1)

    @cached_property
    def inputs(self) -> Inputs:
        """How a choice is shown to a network."""
        return Inputs.of(spaces.Discrete(self.outputs + 1, start=-1))

    def none(self, rows: int) -> NDArray[Any]:
        """What stands for the last choice at the start of episodes."""
        return np.full((rows, 1), -1)

    def for_env(self, choices: Ints) -> Any:
        """The env's action for each choice."""
        actions = choices[:, 0] % self.n
        if isinstance(self.values, Whole):
            return actions + self.values.first
        return [self.values.value(action) for action in actions.tolist()]

    def stalled(self, choices: Ints, before: Floats, after: Floats, legal: Bools | None) -> Bools:
        """Where a step has left the observation as it was, and its action is still legal."""
        same: Bools = (before == after).all(axis=1)
        return same if legal is None else same & legal[np.arange(len(same)), choices[:, 0] % self.n]

    def holds(self, choices: Ints) -> Bools:
        """Which choices are holds."""
        return choices[:, 0] >= self.n

    def same(self, previous: Ints, choices: Ints) -> Bools:
        """Where two choices take the same action."""
        same: Bools = (previous - choices)[:, 0] % self.n == 0
        return same

    def allowed(self, legal: Bools | None, choices: Ints, repeats: Ints) -> Bools:
        """(rows, outputs) What may be chosen after these choices."""
        allowed = np.zeros((len(choices), self.outputs), bool)
        allowed[:, : self.n] = True if legal is None else legal
        if self.hold_after:
            rows = (repeats >= self.hold_after).nonzero()[0]
            allowed[rows, self.n + choices[rows, 0] % self.n] = True
        return allowed

    def to_data(self) -> dict[str, Any]:
        """All that a file needs."""
        values = numbering.to_data(self.values)
        return {"values": values, "hold_after": self.hold_after, "longest": self.longest}


@dataclass(frozen=True, eq=False)
class BoxActions:
    """Real actions. The choices -1 and 1 are the bounds, and a choice beyond them is clipped.

    An entry that lacks a bound keeps its own units. There are no holds and no masks.
    """

    low: Floats
    high: Floats
    dtype: str
    hold_after = 0

    @cached_property
    def n(self) -> int:
        """The numbers in an action."""
        return self.low.size

    @property
    def outputs(self) -> int:
        """Those in a choice, which are as many."""
        return self.n

    @cached_property
    def inputs(self) -> Inputs:
        """How a choice is shown to a network."""
        return Inputs.of(spaces.Box(-np.inf, np.inf, (self.outputs,)))

    def none(self, rows: int) -> NDArray[Any]:
        """What stands for the last choice at the start of episodes."""
        return np.zeros((rows, self.outputs))

    def for_env(self, choices: Floats) -> Any:
        """The env's action for each choice."""
        bounded = np.maximum(-self.low, self.high) < _NO_BOUND
        low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
        actions = low + (choices.reshape(-1, *low.shape) + 1) / 2 * (high - low)
        return actions.clip(self.low, self.high).astype(self.dtype)

    def allowed(self, legal: Bools | None, choices: Floats, repeats: Ints) -> Bools:
        """No columns, as nothing is ruled out."""
        return np.zeros((len(choices), 0), bool)

    def to_data(self) -> dict[str, Any]:
        """All that a file needs."""
        return {"low": self.low.tolist(), "high": self.high.tolist(), "dtype": self.dtype}


Actions: TypeAlias = FiniteActions | BoxActions


def box_actions(space: spaces.Space[Any]) -> BoxActions | None:
    """The actions of a `Box` of real numbers, or None for any other space."""
    if not isinstance(space, spaces.Box) or space.low.dtype.kind != "f":
        return None
    return BoxActions(space.low.astype(float), space.high.astype(float), space.low.dtype.name)


def actions_from(data: dict[str, Any]) -> Actions:
    """The inverse of `to_data`."""
    if "values" in data:
        values = numbering.from_data(data["values"])
        return FiniteActions(values, data["hold_after"], data["longest"])
    return BoxActions(np.array(data["low"]), np.array(data["high"]), data["dtype"])
