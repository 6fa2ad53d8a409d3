"""What the solvers of this package may spend."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from committed_gym.analysis.solvers.clock import Clock

# This much work is done whatever the clock says, so that a small model always gets useful bounds.
_GRACE = 1.5e7
# Until then, a step that has no partial result may take this many seconds.
_GRACE_SECONDS = 0.5


@dataclass
class SolverBudget:
    """Limits on the time, on the beliefs expanded or updated (`nodes`), and on the work.

    Work is counted, not timed, so that it repeats. Its unit is roughly a nanosecond.
    """

    most_bytes: ClassVar[int] = 10**9  # for HSVI's storage, and again for the belief MDP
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
    def limited(self) -> bool:
        """Whether any of the limits is finite."""
        return min(self._seconds, self.most_nodes, self.most_work) < math.inf

    @property
    def affordable(self) -> float:
        """About how much work is left."""
        return max(_GRACE, min(self.most_work - self.work, self.clock.left * 1e9))

    @property
    def deadline(self) -> Clock:
        """The clock by which work that has no partial result must stop."""
        lenient = self.work <= _GRACE and self.clock.left < _GRACE_SECONDS
        return Clock(_GRACE_SECONDS) if lenient else self.clock

    @contextmanager
    def part(self, share: float, most_work: float = math.inf) -> Iterator["SolverBudget"]:
        """A share of the time and the work that are left. What it spends counts here too."""
        most_work = min(most_work, share * (self.most_work - self.work))
        part = SolverBudget(Clock(self.clock.share(share)), most_work=max(most_work, _GRACE))
        try:
            yield part
        finally:
            self.nodes, self.work = self.nodes + part.nodes, self.work + part.work
