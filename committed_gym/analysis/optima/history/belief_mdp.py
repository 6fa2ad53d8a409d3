"""Enumerates the reachable beliefs, breadth first. Where they are few, they form a finite MDP."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.pomdp import ReducedPomdp, distinct_pairs, hashes
from committed_gym.analysis.solvers.process import Process
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, groups_of, offsets_of, sums_by

# Beliefs are the same if each probability agrees in all but the last 12 of its 52 bits.
_NOISE = np.uint64(12)
# Smaller probabilities are dropped, or evidence that piles up would make new beliefs without end.
_NEGLIGIBLE = 1e-20
_BATCH = 50_000  # edges
# Units in the last place: the size of one, and how many one use of Bayes' rule may be off.
_ULP, _PER_STEP = 2.0**-52, 4
#: A relative error up to this may come from rounding alone.
ROUNDED = 32 * _ULP


class BeliefMdp(NamedTuple):
    """A process whose states are beliefs, with a choice for each action, and its root last."""

    process: Process
    seen: Ints  # o, by edge
    error: Floats  # by edge, an e with (1 - e) b' ≤ τ(b, a, o), where b' is the edge's target
    dropped: float  # the most probability that any belief has lost, as negligible
    absolute: Floats  # Σ_s b(s) |R(s, a)|, by choice
    closed: bool  # False if it stops at a horizon, where the last beliefs lead nowhere


class _Beliefs(NamedTuple):
    """Belief i gives the probabilities from `offsets[i]` up to `offsets[i + 1]` to those states."""

    offsets: Ints
    state: Ints
    probability: Floats

    def pick(self, which: Ints) -> "_Beliefs":
        owner, entry = expand(self.offsets[which], self.offsets[which + 1])
        return _Beliefs(offsets_of(owner, len(which)), self.state[entry], self.probability[entry])


class Enumeration:
    """Each call of `advance` finds the successors of one batch of beliefs."""

    def __init__(self, pomdp: ReducedPomdp, horizon: int | None) -> None:
        self.pomdp, self.horizon = pomdp, math.inf if horizon is None else horizon
        self.work = 0.0
        process, actions, states = pomdp.process, pomdp.n_actions, pomdp.root + 1
        # An outcome is a triple (a, o, s') as one number. With T and O apart, an edge leads to an
        # arrival (a, row of the sensor) instead.
        self._outcomes, action = actions * pomdp.n_features * states, groups_of(process.offsets)
        action %= actions
        if pomdp.apart:
            self._outcome = action * len(pomdp.sensor.target) + pomdp.seen
        else:
            self._outcome = (action * pomdp.n_features + pomdp.seen) * states + process.target
        self._edges, self._fanout = (
            process.offsets[::actions],
            np.diff(pomdp.joint_offsets[::actions]),
        )
        # A row is random unless it surely ends, or surely leads to one state.
        moves = np.diff(pomdp.joint_offsets)
        random = (moves > 1) | ((moves == 1) & (process.stopping > pomdp.stopping))
        random[-actions:] = False  # the start comes only once, so its error cannot add up
        self._random = bool(random.any())
        self._columns = [x.reshape(-1, actions) for x in (process.reward, process.stopping, random)]
        # The last bits of the probabilities in each edge's belief, and how many it has.
        self._last_bits: list[tuple[NDArray[np.int16], Ints]] = []
        self._numbers: dict[int, int] = {}
        self._least: set[float] = set()
        self._queue: deque[tuple[int, _Beliefs]] = deque()
        self._parts: list[tuple[Ints, Ints, Ints, Floats, Floats, Floats]] = []
        self.expanded = self.bytes = 0
        self._number(_certain(np.array([pomdp.root])), -1)
        if moves[:-actions].max() <= 1 and states > 1000:
            # Certainty lasts in a deterministic model. One batch then does for a long corridor.
            self._number(_certain(np.arange(pomdp.root)), -1)

    @property
    def complete(self) -> bool:
        """Whether each belief that can occur within the horizon has its successors."""
        return not self._queue or self._queue[0][0] >= self.horizon

    @property
    def promising(self) -> bool:
        """Whether the same few probabilities keep coming up. Noise would always make new ones."""
        return len(self._least) <= 32 + 2 * math.sqrt(len(self._numbers))

    @property
    def short(self) -> bool:
        """Whether the beliefs so far are not many more than the states."""
        return len(self._numbers) <= 2000 + 10 * self.pomdp.root

    def advance(self, budget: SolverBudget) -> None:
        """Expand the next batch."""
        depth, beliefs = self._next_batch((budget.most_nodes - budget.nodes) / 4)
        actions, count = self.pomdp.n_actions, len(beliefs.offsets) - 1
        parent, branch, weight, children, edges = self._successors(beliefs)
        children, dropped = _without_negligible(children)
        target = self._number(children, depth + 1)
        if self._random:
            bits = children.probability.view(np.int64).astype(np.int16)
            self._last_bits.append((bits, children.offsets[1:] - children.offsets[:-1]))
            self.bytes += 2 * bits.nbytes
        action, seen = np.divmod(branch, self.pomdp.n_features)
        choice = (self.expanded + parent) * actions + action
        reward, stopping, random = (x.take(beliefs.state, axis=0) for x in self._columns)
        terms = np.hstack([reward, np.abs(reward), stopping, random]) * beliefs.probability[:, None]
        means = np.add.reduceat(terms, beliefs.offsets[:-1])
        self._parts.append((choice, seen, target, weight, dropped, means))
        self.expanded += count
        self.bytes += 100 * (len(choice) + count * actions)
        work = 100_000 + 50 * edges + 300 * len(choice) + 30 * actions * len(terms)
        self.work += work
        budget.work, budget.nodes = budget.work + work, budget.nodes + count

    def mdp(self) -> BeliefMdp:
        """The complete MDP. The beliefs are numbered backwards, to put the root last."""
        parts = map(np.concatenate, zip(*self._parts, strict=True))
        choice, seen, target, weight, dropped, means = parts
        size, actions = len(self._numbers), self.pomdp.n_actions
        columns = np.zeros((size, 4, actions))
        columns[:, 2] = 1
        columns[: len(means)] = means.reshape(-1, 4, actions)
        reward, absolute, stopping = (columns[::-1, kind].ravel() for kind in range(3))
        error = dropped
        if self._random:
            error = dropped + self._errors(target, columns[:, 3].ravel()[choice] > 0)
        choice = (size - 1 - choice // actions) * actions + choice % actions
        order = np.argsort(choice, kind="stable")
        first, offsets = np.arange(size + 1) * actions, offsets_of(choice, size * actions)
        process = Process(first, offsets, size - 1 - target[order], weight[order], stopping, reward)
        return BeliefMdp(
            process, seen[order], error[order], dropped.max(), absolute, not self._queue
        )

    def _successors(self, beliefs: _Beliefs) -> tuple[Ints, Ints, Floats, _Beliefs, int]:
        """Bayes' rule: for each successor, its b, its (a, o), γ Pr(o | b, a) and τ(b, a, o).

        Last comes the number of edges that it followed.
        """
        pomdp, sensor, states = self.pomdp, self.pomdp.sensor, self.pomdp.root + 1
        entry, edge = expand(self._edges[beliefs.state], self._edges[beliefs.state + 1])
        parent, outcome, edges = groups_of(beliefs.offsets)[entry], self._outcome[edge], len(edge)
        mass = beliefs.probability[entry] * pomdp.process.weight[edge]
        if pomdp.apart:
            rows = len(sensor.target)
            parent, arrival, mass = _summed(parent, outcome, pomdp.n_actions * rows, mass)
            action, row = np.divmod(arrival, rows)
            source, entry = expand(sensor.offsets[row], sensor.offsets[row + 1])
            branch = action[source] * pomdp.n_features + sensor.seen[entry]
            parent, outcome = parent[source], branch * states + sensor.target[row[source]]
            mass, edges = mass[source] * sensor.probability[entry], edges + len(entry)
        parent, outcome, mass = _summed(parent, outcome, self._outcomes, mass)
        branch = outcome // states
        begins = np.ones(len(mass) + 1, dtype=bool)
        begins[1:-1] = (parent[1:] != parent[:-1]) | (branch[1:] != branch[:-1])
        offsets, child = np.flatnonzero(begins), begins[:-1].cumsum() - 1
        weight = sums_by(child, mass)
        children = _Beliefs(offsets, outcome - branch * states, mass / weight[child])
        return parent[offsets[:-1]], branch[offsets[:-1]], weight, children, edges

    def _errors(self, target: Ints, random: Bools) -> Floats:
        """For each edge, the relative error in letting its target stand for the true belief.

        A `random` step may move a belief by less than rounding shows, and a loop of such steps may
        move it any distance. Other steps only rearrange its probabilities.
        """
        bits, sizes = map(np.concatenate, zip(*self._last_bits, strict=True))
        begins, apart = sizes.cumsum() - sizes, np.zeros(len(target))
        # A belief was stored as the first edge to it found it.
        first = np.full(len(self._numbers), len(target))
        np.minimum.at(first, target, np.arange(len(target)))
        merged = np.flatnonzero((sizes > 1) & (first[target] < np.arange(len(target))))
        for edges in np.array_split(merged, 1 + len(bits) // 10**6):
            owner, entry = expand(begins[edges], begins[edges] + sizes[edges])
            stored = entry + (begins[first[target[edges]]] - begins[edges])[owner]
            np.maximum.at(apart, edges[owner], np.abs(bits[entry] - bits[stored]).astype(float))
        error = (apart + _PER_STEP) * _ULP
        return np.where((sizes > 1) & (random | (error > ROUNDED)), error, 0.0)

    def _next_batch(self, most: float) -> tuple[int, _Beliefs]:
        depth, beliefs = self._queue.popleft()
        size = len(beliefs.offsets) - 1
        if size > 1:
            cost = self._fanout[beliefs.state] + 1
            fitting = np.searchsorted(cost.cumsum()[beliefs.offsets[1:] - 1], _BATCH)
            if (count := int(max(1, min(int(fitting), most)))) < size:
                offsets, state, probability = beliefs
                cut = offsets[count]
                rest = _Beliefs(offsets[count:] - cut, state[cut:], probability[cut:])
                self._queue.appendleft((depth, rest))
                beliefs = _Beliefs(offsets[: count + 1], state[:cut], probability[:cut])
        self.bytes -= 16 * len(beliefs.state)
        return depth, beliefs

    def _number(self, beliefs: _Beliefs, depth: int) -> Ints:
        """The number of each belief. Those that are new join the queue."""
        rounded = (
            beliefs.probability.view(np.uint64) + (np.uint64(1) << _NOISE - np.uint64(1))
        ) >> _NOISE
        keys, numbers = hashes(beliefs.state, rounded, beliefs.offsets).tolist(), self._numbers
        known = len(numbers)
        number = np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)
        if len(numbers) > known:
            highest = np.maximum.accumulate(np.append(known - 1, number))
            new = beliefs.pick(np.flatnonzero(highest[1:] > highest[:-1]))
            self._queue.append((depth, new))
            self.bytes += 16 * len(new.state) + 100 * (len(numbers) - known)
            least = np.minimum.reduceat(new.probability, new.offsets[:-1])
            self._least.update(np.log(least).astype(np.float32).tolist())
        return number


def _summed(parent: Ints, outcome: Ints, outcomes: int, mass: Floats) -> tuple[Ints, Ints, Floats]:
    """The distinct pairs of a parent and an outcome, sorted, and their mass where it is not 0."""
    parent, outcome, merged = distinct_pairs(parent, outcome, outcomes)
    if (mass := sums_by(merged, mass)).all():
        return parent, outcome, mass
    return parent[mass > 0], outcome[mass > 0], mass[mass > 0]


def _certain(states: Ints) -> _Beliefs:
    return _Beliefs(np.arange(len(states) + 1), states, np.ones(len(states)))


def _without_negligible(beliefs: _Beliefs) -> tuple[_Beliefs, Floats]:
    """The beliefs without their negligible probabilities, and how much each has lost."""
    count = len(beliefs.offsets) - 1
    if (kept := beliefs.probability >= _NEGLIGIBLE).all():
        return beliefs, np.zeros(count)
    owner = groups_of(beliefs.offsets)
    cleaned = _Beliefs(
        offsets_of(owner[kept], count), beliefs.state[kept], beliefs.probability[kept]
    )
    return cleaned, sums_by(owner[~kept], beliefs.probability[~kept], count)
