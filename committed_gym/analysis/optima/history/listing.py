"""Lists the reachable beliefs, breadth first. Where they are few, they form an ordinary MDP."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from committed_gym._support.checks import Floats, Ints
from committed_gym._support.indexing import expand, groups_of, offsets_of, sums_by
from committed_gym.analysis.optima.history import findings
from committed_gym.analysis.optima.history.findings import Budget
from committed_gym.analysis.optima.history.problem import Problem, hashes
from committed_gym.analysis.solvers.process import Process

# Beliefs are the same if each chance agrees in all but the last 12 of its 52 bits.
_NOISE = np.uint64(12)
# Smaller chances are dropped, or evidence that piles up would make new beliefs without end.
_FAINT = 1e-20
_BATCH = 50_000  # edges


class BeliefMdp(NamedTuple):
    """A process whose states are beliefs, with a choice for each action, and its root last.

    Attributes:
        seen: The observation on each edge.
        gross: The expected |reward| of each choice, over the hidden states.
        closed: False if it stops at a horizon, where the last beliefs lead nowhere.
    """

    process: Process
    seen: Ints
    gross: Floats
    closed: bool


class _Beliefs(NamedTuple):
    """Belief i gives the chances from `offsets[i]` up to `offsets[i + 1]` to those states."""

    offsets: Ints
    state: Ints
    chance: Floats

    def pick(self, which: Ints) -> "_Beliefs":
        owner, entry = expand(self.offsets[which], self.offsets[which + 1])
        return _Beliefs(offsets_of(owner, len(which)), self.state[entry], self.chance[entry])


class Listing:
    """Each call of `advance` finds the successors of one batch of beliefs.

    Attributes:
        work, expanded: What it has spent, and on how many beliefs.
        dropped: The most chance that any belief has lost, as too faint to keep.
        failed: Whether the beliefs have proved too many.
    """

    def __init__(self, problem: Problem, horizon: int | None) -> None:
        self.problem, self.horizon = problem, math.inf if horizon is None else horizon
        self.work, self.dropped, self.failed = 0.0, 0.0, False
        process, actions, states = problem.process, problem.n_actions, problem.root + 1
        # An *arrival* is an action, an observation and a next state. They are numbered in order.
        sight = problem.row % actions * problem.n_features + problem.seen
        arrivals, self._arrival = np.unique(sight * states + process.target, return_inverse=True)
        self._sight, self._target = np.divmod(arrivals, states)
        self._edges = process.offsets[::actions]
        self._fanout = np.diff(self._edges)
        self._numbers: dict[int, int] = {}
        self._least: set[float] = set()
        self._queue: deque[tuple[int, _Beliefs]] = deque()
        self._parts: list[tuple[Ints, Ints, Ints, Floats, Floats]] = []
        self.expanded = self._bytes = 0
        self._number(_certain(np.array([problem.root])), -1)
        if np.diff(process.offsets[:-actions]).max() <= 1 and states > 1000:
            # Certainty lasts in a deterministic model. One batch then does for a long corridor.
            self._number(_certain(np.arange(problem.root)), -1)

    @property
    def complete(self) -> bool:
        """Whether each belief that can occur within the horizon has its successors."""
        return not self.failed and (not self._queue or self._queue[0][0] >= self.horizon)

    @property
    def promising(self) -> bool:
        """Whether the same few chances keep coming up. Noise would make new ones without end."""
        return len(self._least) <= 32 + 2 * math.sqrt(len(self._numbers))

    @property
    def short(self) -> bool:
        """Whether the beliefs so far are not many more than the states."""
        return len(self._numbers) <= 2000 + 10 * self.problem.root

    def advance(self, budget: Budget) -> None:
        """Expand the next batch."""
        depth, beliefs = self._next_batch((budget.most_nodes - budget.nodes) / 4)
        process, actions, count = self.problem.process, self.problem.n_actions, len(beliefs[0]) - 1
        parent, sight, weight, children = self._successors(beliefs)
        target = self._number(self._cleaned(children), depth + 1)
        action, seen = np.divmod(sight, self.problem.n_features)
        choice = (self.expanded + parent) * actions + action
        reward = process.reward.reshape(-1, actions)[beliefs.state]
        leak = process.leak.reshape(-1, actions)[beliefs.state]
        terms = np.hstack([reward, np.abs(reward), leak]) * beliefs.chance[:, None]
        means = np.add.reduceat(terms, beliefs.offsets[:-1])
        self._parts.append((choice, seen, target, weight, means))
        self.expanded += count
        self._bytes += 100 * (len(choice) + count * actions)
        self.failed = self._bytes > findings.MEMORY
        edges = int(self._fanout[beliefs.state].sum())
        work = 100_000 + 50 * edges + 300 * len(choice) + 10 * terms.size
        self.work += work
        budget.work, budget.nodes = budget.work + work, budget.nodes + count

    def mdp(self) -> BeliefMdp:
        """The complete list. The beliefs are numbered backwards, to put the root last."""
        choice, seen, target, weight, means = map(np.concatenate, zip(*self._parts, strict=True))
        size, actions = len(self._numbers), self.problem.n_actions
        columns = np.zeros((size, 3, actions))
        columns[:, 2] = 1
        columns[: len(means)] = means.reshape(-1, 3, actions)
        reward, gross, leak = (columns[::-1, kind].ravel() for kind in range(3))
        choice = (size - 1 - choice // actions) * actions + choice % actions
        order = np.argsort(choice, kind="stable")
        first, offsets = np.arange(size + 1) * actions, offsets_of(choice, size * actions)
        process = Process(first, offsets, size - 1 - target[order], weight[order], leak, reward)
        return BeliefMdp(process, seen[order], gross, closed=not self._queue)

    def _successors(self, beliefs: _Beliefs) -> tuple[Ints, Ints, Floats, _Beliefs]:
        """Bayes' rule: each successor's parent, action and observation, weight, and belief."""
        entry, edge = expand(self._edges[beliefs.state], self._edges[beliefs.state + 1])
        keys = groups_of(beliefs.offsets)[entry] * len(self._sight) + self._arrival[edge]
        keys, merged = np.unique(keys, return_inverse=True)
        mass = sums_by(merged, beliefs.chance[entry] * self.problem.process.weight[edge])
        parent, arrival = np.divmod(keys[mass > 0], len(self._sight))
        sight, mass = self._sight[arrival], mass[mass > 0]
        begins = np.ones(len(mass) + 1, dtype=bool)
        begins[1:-1] = (parent[1:] != parent[:-1]) | (sight[1:] != sight[:-1])
        offsets, child = np.flatnonzero(begins), begins[:-1].cumsum() - 1
        weight = sums_by(child, mass)
        children = _Beliefs(offsets, self._target[arrival], mass / weight[child])
        return parent[offsets[:-1]], sight[offsets[:-1]], weight, children

    def _cleaned(self, beliefs: _Beliefs) -> _Beliefs:
        """Without the faint chances. They are too small to change a sum of the others."""
        if (kept := beliefs.chance >= _FAINT).all():
            return beliefs
        owner, count = groups_of(beliefs.offsets), len(beliefs.offsets) - 1
        self.dropped = max(self.dropped, float(sums_by(owner[~kept], beliefs.chance[~kept]).max()))
        return _Beliefs(offsets_of(owner[kept], count), beliefs.state[kept], beliefs.chance[kept])

    def _next_batch(self, most: float) -> tuple[int, _Beliefs]:
        depth, beliefs = self._queue.popleft()
        size = len(beliefs.offsets) - 1
        if size > 1:
            cost = self._fanout[beliefs.state] + 1
            fitting = np.searchsorted(cost.cumsum()[beliefs.offsets[1:] - 1], _BATCH)
            if (count := int(max(1, min(int(fitting), most)))) < size:
                offsets, state, chance = beliefs
                cut = offsets[count]
                rest = _Beliefs(offsets[count:] - cut, state[cut:], chance[cut:])
                self._queue.appendleft((depth, rest))
                beliefs = _Beliefs(offsets[: count + 1], state[:cut], chance[:cut])
        self._bytes -= 16 * len(beliefs.state)
        return depth, beliefs

    def _number(self, beliefs: _Beliefs, depth: int) -> Ints:
        """The number of each belief. Those that are new join the queue."""
        rounded = (
            beliefs.chance.view(np.uint64) + (np.uint64(1) << _NOISE - np.uint64(1))
        ) >> _NOISE
        keys, numbers = hashes(beliefs.state, rounded, beliefs.offsets).tolist(), self._numbers
        known = len(numbers)
        number = np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)
        if len(numbers) > known:
            highest = np.maximum.accumulate(np.append(known - 1, number))
            new = beliefs.pick(np.flatnonzero(highest[1:] > highest[:-1]))
            self._queue.append((depth, new))
            self._bytes += 16 * len(new.state) + 100 * (len(numbers) - known)
            least = np.minimum.reduceat(new.chance, new.offsets[:-1])
            self._least.update(np.log(least).astype(np.float32).tolist())
        return number


def _certain(states: Ints) -> _Beliefs:
    return _Beliefs(np.arange(len(states) + 1), states, np.ones(len(states)))
