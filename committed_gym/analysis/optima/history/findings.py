"""What the methods hand back, and what they may spend."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from committed_gym._support.checks import Ints
from committed_gym._support.indexing import expand, offsets_of
from committed_gym.analysis.solvers.chains import reachable
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.process import Process
from committed_gym.policies.history import Graph

#: The most bytes that the search's own tables take. The list of beliefs may take half as much more.
MEMORY = 10**9
# This much work is done whatever the clock says, so that a small model always gets useful bounds.
_GRACE = 1e7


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

    def __post_init__(self) -> None:
        self._seconds = self.clock.left

    @property
    def spent(self) -> float:
        """The share that is gone, of whichever limit is nearest."""
        time = 0.0
        if self.work > _GRACE and self._seconds < math.inf:
            time = 1 - self.clock.left / self._seconds if self._seconds else 1.0
        return max(time, self.nodes / self.most_nodes, self.work / self.most_work)

    def check(self) -> None:
        """Raise `OutOfTimeError` if the time is up."""
        if self.work > _GRACE:
            self.clock.check()


def blind(action: int = 0) -> Graph:
    """The policy that always takes one action."""
    return Graph(*(np.array(x, dtype=np.int64) for x in ([0, 1], [0], [action], [0, 0], [], [])))


def trimmed(graph: Graph, root: int) -> Graph:
    """The part of a graph that can be reached from `root`, which becomes node 0."""
    rules = len(graph.action)
    first, offsets = (
        np.append(graph.first, rules + 1),
        np.append(graph.offsets, len(graph.seen) + 1),
    )
    nothing = np.zeros(0)
    links = Process(first, offsets, np.append(graph.target, root), nothing, nothing, nothing)
    reached = reachable(links, np.ones(rules + 1, dtype=bool))[:-1]
    reached[root] = False
    nodes = np.append(root, np.flatnonzero(reached))
    number: Ints = np.zeros(len(reached), dtype=np.int64)
    number[nodes] = np.arange(len(nodes))
    owner, rule = expand(graph.first[nodes], graph.first[nodes + 1])
    source, link = expand(graph.offsets[rule], graph.offsets[rule + 1])
    return Graph(
        first=offsets_of(owner, len(nodes)),
        since=graph.since[rule],
        action=graph.action[rule],
        offsets=offsets_of(source, len(rule)),
        seen=graph.seen[link],
        target=number[graph.target[link]],
    )
