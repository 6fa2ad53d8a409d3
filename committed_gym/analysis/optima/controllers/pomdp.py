"""The POMDP as sparse arrays, its Bellman backup, and the chain that a controller induces."""

from typing import Any, NamedTuple

import numpy as np

from committed_gym.analysis.optima.history.pomdp import LEAST, ReducedPomdp
from committed_gym.analysis.solvers.lazy_compilation import lazy_jit
from committed_gym.analysis.solvers.process import Process
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.compiled import helper, inline
from committed_gym.utils.indexing import expand, offsets_of

#: In a partial controller, a variable that is not fixed.
FREE = -1
#: The work that a method does before the next takes its turn, in edges: about a millisecond. Work
#: is counted, not measured in seconds, so that results repeat.
TURN = 10**6


class Pomdp(NamedTuple):
    """A `Process` whose edges lead to state-observation pairs, with weight γ P(s', o | s, a).

    Each state has `width` rows: its `actions`, and perhaps a stop action that only the relaxation
    may take. The edges of the last row are b₀. State s has the pairs from `first[s]` up to
    `first[s + 1]`, and each pair has its `state` and its `observation`.

    With T and O apart, a row's edges have the weight γ T(s' | s, a), and lead to *arrivals* (a, s')
    instead. Those are numbered after the pairs, and s' has the ones from `arrivals[s']` on. Each
    has one more row after the last, whose edges have the weight O(o | a, s') and lead to pairs.
    Otherwise `arrivals` is empty.
    """

    offsets: Ints
    pair: Ints
    weight: Floats
    stopping: Floats
    reward: Floats
    first: Ints
    state: Ints
    observation: Ints
    arrivals: Ints
    actions: int
    width: int


def pomdp_of(reduced: ReducedPomdp, process: Process) -> Pomdp:
    """The arrays of `process`, which is that of `reduced`, perhaps with stop actions."""
    width = int(process.first[1])
    rows = reduced.root * width + 1
    offsets, edges = process.offsets[: rows + 1], process.offsets[rows]
    target, seen, weight = process.target[:edges], reduced.seen[:edges], process.weight[:edges]
    arrival = arrivals = np.zeros(0, dtype=np.int64)
    if reduced.apart:
        sensor, count = reduced.sensor, len(reduced.sensor.target)
        keys, arrival = np.unique(target * count + seen, return_inverse=True)
        entered, row = np.divmod(keys, count)
        source, entry = expand(sensor.offsets[row], sensor.offsets[row + 1])
        offsets = np.append(offsets, edges + offsets_of(source, len(row))[1:])
        target, seen, arrivals = (
            entered[source],
            sensor.seen[entry],
            offsets_of(entered, reduced.root),
        )
        weight = np.append(weight, sensor.probability[entry])
    keys = target * reduced.n_features + seen
    pairs, pair = np.unique(keys, return_inverse=True)
    state, observation = np.divmod(pairs, reduced.n_features)
    return Pomdp(
        offsets=offsets,
        pair=np.append(len(pairs) + arrival, pair),
        weight=weight,
        stopping=process.stopping[:rows],
        reward=process.reward[:rows],
        first=offsets_of(state, reduced.root),
        state=state,
        observation=observation,
        arrivals=len(pairs) + arrivals,
        actions=reduced.n_actions,
        width=width,
    )


def work_of_pass(pomdp: Pomdp, size: int) -> int:
    """The work of backing up every afterstate once."""
    return size * (len(pomdp.pair) + 4 * len(pomdp.stopping))


def values_of(pomdp: Pomdp) -> int:
    """How many pairs and arrivals there are. V has an entry for each, with each memory state."""
    return len(pomdp.state) + len(pomdp.offsets) - 1 - len(pomdp.stopping)


def pairs_after(pomdp: Pomdp, rows: Ints) -> Ints:
    """The pairs that some rows lead to."""
    pairs = pomdp.pair[expand(pomdp.offsets[rows], pomdp.offsets[rows + 1])[1]]
    if len(pomdp.arrivals) and len(pairs) and pairs[0] >= len(pomdp.state):
        return pairs_after(pomdp, row_of(pomdp, np.unique(pairs)))
    return pairs


@inline
def row_of(pomdp: Pomdp, arrival: Any) -> Any:
    """The row that leads from an arrival to its pairs."""
    return len(pomdp.stopping) + arrival - len(pomdp.state)


@inline
def start_of(pomdp: Pomdp, size: int) -> int:
    """The last afterstate, which leads to b₀ with m = 0. Its Q is the value from the start."""
    return (len(pomdp.stopping) - 1) * size


@inline
def backup(pomdp: Pomdp, size: int, v: Floats, row: int, memory: int) -> float:
    """Q(s, a, m') = R(s, a) + γ Σ P(s', o | s, a) V(s', o, m'), where inf - inf is -inf."""
    q: float = pomdp.reward[row]
    # Unsigned indices spare numba's test for a negative one.
    for edge in range(np.uint64(pomdp.offsets[row]), np.uint64(pomdp.offsets[row + 1])):
        q += pomdp.weight[edge] * v[np.uint64(pomdp.pair[edge] * size + memory)]
    return -np.inf if q != q else q


@inline
def average(pomdp: Pomdp, size: int, v: Floats, state: int) -> None:
    """V(a, s', m) = Σ O(o | a, s') V(s', o, m) at each arrival in one s', if there are arrivals."""
    if len(pomdp.arrivals):
        for arrival in range(pomdp.arrivals[state], pomdp.arrivals[state + 1]):
            row = row_of(pomdp, arrival)
            for memory in range(size):
                mean = 0.0
                for edge in range(np.uint64(pomdp.offsets[row]), np.uint64(pomdp.offsets[row + 1])):
                    mean += pomdp.weight[edge] * v[np.uint64(pomdp.pair[edge] * size + memory)]
                v[arrival * size + memory] = mean


@helper
def induced_chain(pomdp: Pomdp, size: int, table: Ints, policy: Ints) -> tuple[Process, Ints]:
    """A controller's Markov chain on afterstates, and the chain's state for each product state.

    At a free variable, state s takes the choice `policy[s]`.
    """
    first, offsets, target, weight, stopping, reward, index = _arrays(pomdp, size, table, policy)
    return Process(first, offsets, target, weight, stopping, reward), index


# It returns a plain tuple, as numba can crash if Ctrl-C comes while it returns a named one.
@lazy_jit(lambda pomdp, size, *_: size * (len(pomdp.pair) + len(pomdp.stopping)))
def _arrays(pomdp: Pomdp, size: int, table: Ints, policy: Ints) -> tuple[Any, ...]:
    index, choices = np.empty(len(pomdp.state) * size, np.int64), pomdp.width * size
    afterstates, known = np.empty(len(index) + 1, np.int64), np.full(choices, -1)
    count = edges = 0
    for state in range(len(pomdp.first) - 1):
        own = count
        for pair in range(pomdp.first[state], pomdp.first[state + 1]):
            for memory in range(size):
                choice = table[pomdp.observation[pair] * size + memory]
                choice = policy[state] if choice == FREE else choice
                if known[choice] < own:
                    known[choice], afterstates[count] = count, state * choices + choice
                    count += 1
                index[pair * size + memory] = known[choice]
    afterstates[count], count = start_of(pomdp, size), count + 1
    # The observations after an arrival count as one wherever they lead to the same choice.
    sensing, entries = len(pomdp.offsets) - 1 - len(pomdp.stopping), 0
    room = size * (pomdp.offsets[-1] - pomdp.offsets[len(pomdp.stopping)])
    begins, chosen, share = (
        np.zeros(sensing * size + 1, np.int64),
        np.empty(room, np.int64),
        np.zeros(room),
    )
    place = np.full(count if sensing else 0, -1)
    for i in range(sensing * size):
        row, memory = len(pomdp.stopping) + i // size, i % size
        for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
            later = index[pomdp.pair[edge] * size + memory]
            if place[later] < begins[i]:
                place[later], chosen[entries], entries = entries, later, entries + 1
            share[place[later]] += pomdp.weight[edge]
        begins[i + 1] = entries
    for i in range(count):
        row, memory = divmod(afterstates[i], size)
        edges += 0 if sensing else pomdp.offsets[row + 1] - pomdp.offsets[row]
        for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1] if sensing else 0):
            arrival = pomdp.pair[edge] * size + memory - len(index)
            edges += begins[arrival + 1] - begins[arrival]
    offsets, stopping, reward = np.empty(count + 1, np.int64), np.empty(count), np.empty(count)
    target, weight = np.empty(edges, np.int64), np.empty(edges)
    offsets[0] = edges = 0
    for i in range(count):
        row, memory = divmod(afterstates[i], size)
        for edge in range(pomdp.offsets[row], pomdp.offsets[row + 1]):
            product = pomdp.pair[edge] * size + memory
            if not sensing:
                target[edges], weight[edges], edges = index[product], pomdp.weight[edge], edges + 1
                continue
            for k in range(begins[product - len(index)], begins[product - len(index) + 1]):
                target[edges], weight[edges] = chosen[k], max(pomdp.weight[edge] * share[k], LEAST)
                edges += 1
        offsets[i + 1], stopping[i], reward[i] = edges, pomdp.stopping[row], pomdp.reward[row]
    return np.arange(count + 1), offsets, target, weight, stopping, reward, index
