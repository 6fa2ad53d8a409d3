"""What the methods hand back, and what they may spend."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from committed_gym.analysis.solvers.clock import Clock
from committed_gym.policies.history import Graph

#: The most bytes for the search's tables, and again for the list of beliefs.
MEMORY = 10**9
# This much work is done whatever the clock says, so that a small model always gets useful bounds.
_GRACE = 1.5e7


class Finding(NamedTuple):
    """A policy, a floor under its return, a bound on every policy's, and the scale of their gap."""

    graph: Graph
    lower: float
    upper: float
    stakes: float = 0.0

    def joined(self, other: "Finding") -> "Finding":
        """The better policy of the two, with the better bound."""
        better = other if other.lower >= self.lower else self
        return better._replace(upper=min(self.upper, other.upper))


@dataclass
class Budget:
    """Limits on the time, on the beliefs looked at, and on the work.

    Work is counted, not timed, so that it repeats. Its unit is roughly a nanosecond.
    """

    clock: Clock
    most_nodes: float = math.inf
    most_work: float = math.inf
    nodes: int = 0
    work: float = 0.0
    reserved: float = 0.0  # seconds, for putting the policy together

    def __post_init__(self) -> None:
        self._seconds = self.clock.left

    @property
    def spent(self) -> float:
        """The share that is gone, of whichever limit is nearest."""
        time = 0.0
        if self.work > _GRACE and self._seconds < math.inf:
            left = self.clock.left - self.reserved - 0.01 * self._seconds
            time = 1 - left / self._seconds if self._seconds else 1.0
        return max(time, self.nodes / self.most_nodes, self.work / self.most_work)

    @property
    def affordable(self) -> float:
        """About how much work is left."""
        return max(_GRACE, min(self.most_work - self.work, self.clock.left * 1e9))

    @property
    def deadline(self) -> Clock:
        """The clock by which work that has no partial result must stop."""
        return self.clock if self.work > _GRACE else Clock(None)


def blind(action: int = 0) -> Graph:
    """The policy that always takes one action."""
    return Graph(*(np.array(x, dtype=np.int64) for x in ([0, 1], [0], [action], [0, 0], [], [])))
