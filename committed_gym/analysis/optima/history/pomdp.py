"""The POMDP in its textbook form: γ T(s' | s, a) on the edges, and O(o | a, s') in a table."""

import math
import weakref
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committed_gym.analysis.solvers.chains import reachable
from committed_gym.analysis.solvers.phases import factors
from committed_gym.analysis.solvers.process import Process, row_means
from committed_gym.formats.transitions import Transitions
from committed_gym.formats.underlying import Sensor
from committed_gym.model import Model
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, groups_of, offsets_of, ranked

#: The weight of an edge whose product underflows, as what can happen must stay possible.
LEAST = math.ulp(0)
_CACHED = 16_384  # as many numbers as stay in the CPU's cache from one NumPy call to the next
# T and O are kept apart if their product has so many times more edges, and at least so many.
_SAVING, _LARGE = 3, 2000
# The last model's, as the rungs of a ladder each ask for it.
_LAST: weakref.WeakKeyDictionary[Model, "ReducedPomdp"] = weakref.WeakKeyDictionary()


class SensorRows(NamedTuple):
    """O(o | a, s'), with a row for each (a, s'). Row k has the entries from `offsets[k]` on."""

    offsets: Ints
    seen: Ints  # o, by entry
    probability: Floats  # by entry, and positive
    target: Ints  # s', by row. It is empty if row o is sure of o, whatever s' is.


@dataclass(frozen=True, eq=False)
class ReducedPomdp:
    """A model's reachable states, with those that have the same future merged.

    A .POMDP file's model has a state for each (state, last observation), and merging undoes that.
    So observations move from the states to the edges. Unless T and O are `apart`, each edge has one
    observation, and the weight γ Pr(s', o | s, a).
    """

    process: Process  # each state has a choice for each action, even the root, where all are alike
    seen: Ints  # by edge, its row of `sensor`. Unless T and O are apart, that is o
    sensor: SensorRows
    n_actions: int
    n_features: int  # the number of observations
    unit: float  # the power of two by which the rewards were divided, to bring them near 1
    legal: Bools  # (observations, actions) An illegal action has the edges of the first legal one.

    @property
    def apart(self) -> bool:
        """Whether an edge stands for several observations."""
        return len(self.sensor.target) > 0

    @property
    def root(self) -> int:
        """The last state, which stands for the moment before the first observation."""
        return len(self.process.first) - 2

    @property
    def size(self) -> int:
        """The edges, and the sensor's entries if those are apart."""
        return len(self.seen) + self.apart * len(self.sensor.seen)

    @cached_property
    def joint_offsets(self) -> Ints:
        """Where each row's edges begin once T and O are multiplied."""
        if not self.apart:
            return self.process.offsets
        ends: Ints = np.append(0, np.diff(self.sensor.offsets)[self.seen].cumsum())
        return ends[self.process.offsets]

    def multiplied(self) -> "ReducedPomdp":
        """The same POMDP with one observation on each edge."""
        if not self.apart:
            return self
        process, sensor = self.process, self.sensor
        edge, entry = expand(sensor.offsets[self.seen], sensor.offsets[self.seen + 1])
        weight = process.weight[edge] * sensor.probability[entry]
        process = process._replace(
            offsets=self.joint_offsets,
            target=process.target[edge],
            weight=weight.clip(min=LEAST, out=weight),
        )
        seen, sensor = sensor.seen[entry], _sure_of_each(self.n_features)
        return replace(self, process=process, seen=seen, sensor=sensor)

    @cached_property
    def stopping(self) -> float:
        """The least stopping probability of a step: 1 - γ Pr(the episode goes on)."""
        return min(1.0, float(self.process.stopping[: -self.n_actions].min()))

    @property
    def survival(self) -> float:
        """The most weight that one step passes on to the next: at most the discount."""
        return 1 - self.stopping

    @property
    def seconds_per_pass(self) -> float:
        """About how long it takes to sort the edges into another form."""
        return 2e-7 * self.size

    def discounted(self, discount: float) -> "ReducedPomdp":
        """The POMDP with this discount on top of its own."""
        process, steps = self.process, self.root * self.n_actions
        weight, stopping = process.weight.copy(), process.stopping.copy()
        weight[: process.offsets[steps]] *= discount
        stopping[:steps] = 1 - discount + discount * stopping[:steps]
        return replace(self, process=process._replace(weight=weight, stopping=stopping))

    def range_within(self, steps: float) -> tuple[float, float]:
        """Crude limits on the return of `steps` steps, which may be inf, from any state."""
        rewards, weight = self.process.reward, geometric(self.stopping, steps)
        low, high = float(rewards.min(initial=0)), float(rewards.max(initial=0))
        return low and low * weight, high and high * weight


def reduced_pomdp(model: Model) -> ReducedPomdp:
    """Merge a model's states, and drop those that cannot occur."""
    if (pomdp := _LAST.get(model)) is None:
        _LAST.clear()
        pomdp = _reduced(model)
        _LAST[model] = pomdp = (
            pomdp if pomdp.joint_offsets[-1] >= _SAVING * pomdp.size else pomdp.multiplied()
        )
    return pomdp


def _reduced(model: Model) -> ReducedPomdp:
    own, actions, starts = model.underlying, model.n_actions, np.flatnonzero(model.start)
    moves, sensor = _factors(model)
    row = moves.rows(actions)
    hidden = moves.next_state
    if sensor is not None:  # the hidden states of one row have the same future, so any will do
        hidden = sensor.hidden[sensor.offsets[:-1]][hidden]
    goes_on, weight = hidden != model.terminal, model.discount * moves.probability
    stopping, reward = row_means(row, moves.probability, moves.reward, goes_on, model.discount)
    edges = np.flatnonzero(goes_on & (weight > 0))
    offsets = offsets_of(row[edges], len(reward))

    live = _live_states(model, offsets[::actions], hidden[edges])
    entered = np.zeros(model.n_states if sensor is None else len(sensor.offsets) - 1, dtype=bool)
    entered[moves.next_state[edges[live.repeat(np.diff(offsets[::actions]))]]] = True
    if sensor is not None:
        through = sensor.hidden[entered.repeat(np.diff(sensor.offsets))]
        entered = np.bincount(through, minlength=model.n_states) > 0
    # A hidden state that only starts episodes is like no later one.
    occurring = np.flatnonzero(entered | (model.start > 0))
    futures = _futures(model, moves, row)[own.state_of[occurring]] + entered[occurring]
    _, examples, kind = np.unique(futures, True, True)
    # Numbered in the model's order, as the hashes depend on the rewards' unit.
    number, kept = np.zeros(model.n_states + 1, dtype=np.int64), np.sort(examples)
    number[occurring], source = kept.searchsorted(examples)[kind], own.state_of[occurring[kept]]

    rows = (source[:, None] * actions + np.arange(actions)).ravel()
    edges = edges[expand(offsets[source * actions], offsets[source * actions + actions])[1]]
    unit = math.ldexp(0.5, math.frexp(np.abs(reward[rows]).max())[1])
    process = Process(
        first=np.arange(len(kept) + 2) * actions,
        offsets=np.concatenate([[0], np.diff(offsets)[rows], [len(starts)] * actions]).cumsum(),
        target=number[np.append(hidden[edges], np.tile(starts, actions))],
        weight=np.append(weight[edges], np.tile(model.start[starts], actions)),
        stopping=np.append(stopping[rows], np.zeros(actions)),
        reward=np.append(reward[rows] / unit, np.zeros(actions)),
    )
    if sensor is None:
        seen = model.features[np.append(hidden[edges], np.tile(starts, actions))]
        table = _sure_of_each(model.n_features)
    else:  # each start is one more row of the sensor
        first = len(sensor.offsets) - 1 + np.arange(len(starts))
        seen = np.append(moves.next_state[edges], np.tile(first, actions))
        table = SensorRows(
            offsets=np.append(sensor.offsets, len(sensor.hidden) + 1 + np.arange(len(starts))),
            seen=np.append(model.features, 0)[np.append(sensor.hidden, starts)],
            probability=np.append(sensor.probability, np.ones(len(starts))),
            target=number[np.append(sensor.hidden[sensor.offsets[:-1]], starts)],
        )
    return ReducedPomdp(process, seen, table, actions, model.n_features, unit, model.legal)


def _factors(model: Model) -> tuple[Transitions, Sensor | None]:
    """T and O, or for a small model their product."""
    own = model.underlying
    if own.sensor is None or np.diff(own.sensor.offsets)[own.transitions.next_state].sum() < _LARGE:
        return own.joint, None
    moves, sensor = factors(own, own.sensor)
    if not (possible := sensor.probability > 0).all():
        offsets = offsets_of(groups_of(sensor.offsets)[possible], len(sensor.offsets) - 1)
        sensor = Sensor(offsets, sensor.hidden[possible], sensor.probability[possible])
    return moves, sensor


def _live_states(model: Model, offsets: Ints, hidden: Ints) -> Bools:
    """Which of the user's states can occur, if each leads to `hidden` from its offset on."""
    target = model.underlying.state_of[np.append(hidden, np.flatnonzero(model.start))]
    size, unused = len(offsets), np.zeros(0)
    graph = Process(np.arange(size + 1), np.append(offsets, len(target)), target, *[unused] * 3)
    return reachable(graph, np.ones(size, dtype=bool))[:-1]


def _sure_of_each(observations: int) -> SensorRows:
    rows = np.arange(observations + 1)
    return SensorRows(rows, rows[:-1], np.ones(observations), rows[:0])


def weight_after(stopping: float, steps: float) -> float:
    """(1 - stopping) ** steps, with all the digits of a small `stopping`."""
    if stopping == 1 or steps == 0:
        return float(steps == 0)
    return math.exp(steps * math.log1p(-stopping)) if stopping else 1.0


def geometric(stopping: float, terms: float) -> float:
    """1 + (1 - stopping) + (1 - stopping)² + ..., with this many terms."""
    if stopping == 1 or terms == 0:
        return float(terms > 0)
    return -math.expm1(terms * math.log1p(-stopping)) / stopping if stopping else terms


def distinct_pairs(left: Ints, right: Ints, width: int) -> tuple[Ints, Ints, Ints]:
    """The distinct pairs of `left` and `right` < `width`, sorted, and the number of each pair."""
    keys = left * width + right
    keys, number = ranked(keys, int(keys.max(initial=0)) + 1)
    left = keys // width  # which is several times as fast as `divmod`
    return left, keys - left * width, number


def hashes(keys: Ints, values: Floats | NDArray[np.uint64], offsets: Ints) -> NDArray[np.uint64]:
    """64 bits for each group of (key, value) pairs, whatever their order within it."""
    terms = _scrambled(_scrambled(keys.view(np.uint64) + np.uint64(1)) + values.view(np.uint64))
    sums = np.zeros(len(terms) + 1, dtype=np.uint64)
    np.cumsum(terms, out=sums[1:])
    return sums[offsets[1:]] - sums[offsets[:-1]]


def _futures(model: Model, moves: Transitions, row: Ints) -> NDArray[np.uint64]:
    """A hash of the rows and the mask of each of the user's states."""
    own, terms = model.underlying, np.empty(len(row), np.uint64)
    for begin in range(0, len(terms), _CACHED):
        part = slice(begin, begin + _CACHED)
        bits = _scrambled(moves.next_state[part].view(np.uint64) + np.uint64(1))
        bits = _scrambled(bits + moves.probability[part].view(np.uint64))
        bits = _scrambled(bits + moves.reward[part].view(np.uint64))
        action = 2 * moves.action[part] + (own.legal is None or own.legal.ravel()[row[part]])
        terms[part] = _scrambled(bits + action.view(np.uint64))
    return np.add.reduceat(terms, offsets_of(moves.state, own.n_states)[:-1])


def _scrambled(bits: NDArray[Any]) -> NDArray[np.uint64]:
    """The output function of SplitMix64 (Steele, Lea and Flood 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: NDArray[np.uint64] = bits ^ (bits >> np.uint64(31))
    return mixed
