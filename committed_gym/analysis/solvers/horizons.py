"""A chain's visits Σ b₀ᵀ Wᵗ and its return Σ b₀ᵀ Wᵗ r, over the steps t within a horizon.

Each of four methods is the fastest on some models: forward steps on the support, backward steps on
all states, repeated squaring of a small W, and pointer jumping in a deterministic chain.
"""

from typing import Any, cast

import numpy as np

from committed_gym.analysis.solvers.chains import reachable
from committed_gym.analysis.solvers.clock import STRIDE, Clock, check_time, checkpoint
from committed_gym.analysis.solvers.lanes import filled, row, set_row, zeros
from committed_gym.analysis.solvers.lazy_compilation import by_edges, lazy_jit
from committed_gym.analysis.solvers.process import Process, is_deterministic
from committed_gym.analysis.solvers.tolerance import ROUNDING
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.compiled import helper, inline, lean
from committed_gym.utils.indexing import groups_of

#: Fewer visits than this are dropped, before they become denormal numbers, which are slow.
UNDERFLOW = 1e-290
# Visits so few that they seldom matter. Whether they did is checked afterwards.
_FAINT = 1e-20
#: Past this many steps, squaring a small chain's matrix beats stepping, in time and in rounding.
LONG = 10**5
# The most states of such a matrix. Multiplying does this many operations in the time of one edge.
_DENSE, _PER_EDGE = 1500, 30
# For a Python literal, numba would compile each callee once more.
_ZERO, _ONE = cast(tuple[int, int], np.arange(2))


@lazy_jit(lambda chain, horizon, *_: (horizon + 1) * by_edges(chain))
def _push(
    chain: Process, horizon: int, negligible: float, budget: float
) -> tuple[Floats, Floats, int, float]:
    """Move probability forward from the root, until the horizon or `budget` edges are followed.

    This works on the support alone, which suits long thin chains. It drops a state's mass once that
    could add no more than `negligible` visits. Returns the visits, the last distribution, the steps
    left, and the visits dropped.
    """
    size, steps, dropped, work = len(chain.stopping), horizon + 1, 0.0, 0
    visits, present, arriving = np.zeros(size), np.zeros(size), np.zeros(size)
    support, reached = np.empty(size, np.int64), np.empty(size, np.int64)
    present[size - 1], support[0], count = 1.0, size - 1, 1
    while steps > 0 and count > 0 and budget > 0:
        found = 0
        for state in support[:count]:
            here, present[state] = present[state], 0.0
            visits[state] += here
            if here * steps <= negligible:
                dropped += here * steps
                continue
            edges = chain.offsets[state + 1] - chain.offsets[state]
            budget, work = budget - edges, work + edges
            for edge in range(chain.offsets[state], chain.offsets[state + 1]):
                target, moved = chain.target[edge], here * chain.weight[edge]
                if arriving[target] == 0 and moved > 0:
                    reached[found] = target
                    found += 1
                arriving[target] += moved
        present, arriving, support, reached, count = arriving, present, reached, support, found
        steps -= 1
        if work > STRIDE:
            work = 0
            checkpoint()
    return visits, present, (steps if count else 0), dropped


def visits_within(chain: Process, horizon: int, negligible: float, budget: float) -> Floats:
    """The expected discounted visits to each state in `horizon` steps, or NaN past the budget."""
    visits, _, steps, _ = _push(chain, horizon, negligible, budget)
    return np.full(len(visits), np.nan) if steps else visits


def visits_in_time(chain: Process, horizon: int, clock: Clock, budget: float = np.inf) -> Floats:
    """Like `visits_within`, but it raises `OutOfTimeError` when the clock runs out."""
    with clock.enforced():
        if horizon <= LONG or (states := _if_few(chain)) is None:
            return visits_within(chain, horizon, UNDERFLOW, float(budget))
        # Episodes may all end early, so stepping gets as much time as squaring would take.
        budget = min(len(states) ** 3 * np.log2(horizon) / _PER_EDGE, 10.0 * LONG * len(states))
        visits, mass, steps, _ = _push(chain, horizon, UNDERFLOW, float(budget))
        if steps:
            visits[states] += _visits_by_squaring(chain, states, mass[states], steps)
    return visits


def _if_few(chain: Process) -> Ints | None:
    """The states that can be reached, if they are few enough for a dense matrix."""
    states = np.flatnonzero(reachable(chain, np.ones(len(chain.stopping), dtype=bool)))
    return states if len(states) <= _DENSE else None


def _visits_by_squaring(chain: Process, states: Ints, mass: Floats, steps: int) -> Floats:
    source, size = groups_of(chain.offsets), len(states)
    kept = np.isin(source, states)
    cells = (np.searchsorted(states, ends[kept]) for ends in (source, chain.target))
    # A leap of 2^k steps: its matrix, its probability of stopping, and the visits during the first.
    leap, stopping, during = np.zeros((size, size)), chain.stopping[states], mass
    np.add.at(leap, tuple(cells), chain.weight[kept])
    visits = np.zeros(size)
    while steps:
        if size**3 > STRIDE:
            check_time()
        if steps & 1:
            visits = during + visits @ leap
        during, stopping, leap = during + during @ leap, stopping + leap @ stopping, leap @ leap
        # Each squaring would double the error in a row's sum, which `stopping` knows better.
        slow = stopping < 0.5
        leap[slow] *= ((1 - stopping[slow]) / leap[slow].sum(axis=1))[:, None]
        leap[leap < UNDERFLOW] = 0
        steps >>= 1
    return visits


def return_within(chain: Process, horizon: int) -> float:
    """The expected return from the root."""
    if horizon > LONG and not is_deterministic(chain.offsets) and _if_few(chain) is not None:
        return float(visits_in_time(chain, horizon, Clock(None)) @ chain.reward)
    return return_by_steps(chain, horizon)


@lazy_jit(lambda chain, horizon: len(chain.stopping) * np.log2(2 * horizon))
def return_by_steps(chain: Process, horizon: int) -> float:
    """`return_within` for compiled code. A deterministic chain takes log(horizon) passes."""
    size, negligible, state = len(chain.stopping), _FAINT, 0
    while state < size - 1 and chain.offsets[state + 1] - chain.offsets[state] <= 1:
        state += 1
    if state == size - 1:
        return _return_by_jumps(chain, horizon)
    while True:
        visits, _, _, dropped = _push(chain, horizon, negligible, np.inf)
        total, value_scale, largest = 0.0, 0.0, 0.0
        for state in range(size):
            total += visits[state] * chain.reward[state]
            value_scale += visits[state] * abs(chain.reward[state])
            largest = max(largest, abs(chain.reward[state]))
        if dropped * largest <= ROUNDING * value_scale or negligible == UNDERFLOW:
            return total
        negligible = UNDERFLOW


@helper
def _return_by_jumps(chain: Process, horizon: int) -> float:
    root, total = len(chain.stopping) - 1, 0.0
    # A jump of 2^k steps from each state: where it lands, with what weight, and what it earns.
    lands, keeps, earns = np.zeros((2, root), np.int64), np.zeros((2, root)), np.zeros((2, root))
    values, stops, now = np.zeros((2, root)), np.zeros((2, root)), 0
    for state in range(root):
        earns[0, state], stops[0, state] = chain.reward[state], chain.stopping[state]
        for edge in range(chain.offsets[state], chain.offsets[state + 1]):
            lands[0, state], keeps[0, state] = chain.target[edge], chain.weight[edge]
    while horizon:
        for state in range(root):
            to, kept, earned = lands[now, state], keeps[now, state], earns[now, state]
            value = earned + kept * values[now, to] if horizon & 1 else values[now, state]
            values[1 - now, state] = value
            lands[1 - now, state] = lands[now, to]
            stops[1 - now, state] = stopped = stops[now, state] + kept * stops[now, to]
            # Each product would double the error of a weight that is near 1.
            keeps[1 - now, state] = 1 - stopped if stopped < 1e-3 else kept * keeps[now, to]
            earns[1 - now, state] = earned + kept * earns[now, to]
        horizon, now = horizon >> 1, 1 - now
    for edge in range(chain.offsets[root], chain.offsets[root + 1]):
        total += chain.weight[edge] * values[now, chain.target[edge]]
    return total


def returns_side_by_side(process: Process, labels: Ints, moves: Floats, horizon: int) -> Floats:
    """The return of one policy, or of `LANES` at once, by the backward recursion.

    This suits random models. `moves[label, next_memory, memory, lane]` is the probability that in
    `memory` a policy takes the label's action and goes to `next_memory`.
    """
    size, count = moves.shape[2:]
    states = (len(process.first) - 2) * size
    values, later, total, shares = (
        zeros(n, count) for n in (states, states, 1, moves.size // count)
    )
    shares.reshape(moves.shape)[:], used = moves, moves.max(axis=(1, 2, 3)) > 0
    _back_up(process, labels, used, shares, size, values, later, total, horizon)
    return total.ravel()


def _work(process: Process, _: Ints, used: Bools, shares: Floats, size: int, *rest: Any) -> float:
    return float(by_edges(process) * size * shares.ndim * rest[-1])


@lazy_jit(_work)
def _back_up(
    process: Process,
    labels: Ints,
    used: Bools,
    shares: Floats,
    size: int,
    values: Floats,
    later: Floats,
    total: Floats,
    horizon: int,
) -> None:
    """The values have a row for each state and memory, and `shares` one for each move."""
    between = 1 + STRIDE // ((len(process.target) + len(labels) * size) * size * total.size)
    for step in range(horizon):
        if (step + 1) % between == 0:
            checkpoint()
        values, later = later, values
        if size == 1:  # as a constant, it lets LLVM drop the loops over memories
            _step(process, labels, used, shares, _ONE, values, later)
        else:
            _step(process, labels, used, shares, size, values, later)
        if step % 8 == 7 and _is_fixed(values, later):
            break
    set_row(total, 0, _worth(process, np.uint64(len(process.reward) - 1), values, size, _ZERO))


@inline
def _step(
    process: Process,
    labels: Ints,
    used: Bools,
    shares: Floats,
    size: int,
    values: Floats,
    later: Floats,
) -> None:
    for state in range(len(process.first) - 2):
        here, own = state * size, np.uint64(state)
        first = filled(values, 0.0)  # the first memory's value stays in registers
        for memory in range(1, size):
            set_row(values, here + memory, first)
        for choice in range(process.first[own], process.first[own + np.uint64(1)]):
            label = labels[np.uint64(choice)]
            if not used[np.uint64(label)]:
                continue
            for next_memory in range(size):
                worth = _worth(process, np.uint64(choice), later, size, next_memory)
                move = (label * size + next_memory) * size
                first = first + row(shares, move) * worth
                for memory in range(1, size):
                    value = row(values, here + memory) + row(shares, move + memory) * worth
                    set_row(values, here + memory, value)
        set_row(values, here, first)


@inline
def _worth(process: Process, choice: np.uint64, values: Floats, size: int, memory: int) -> Any:
    """A choice's reward, plus the values to which it leads."""
    worth = filled(values, process.reward[choice])
    edge, end = np.uint64(process.offsets[choice]), process.offsets[choice + np.uint64(1)]
    while edge < np.uint64(end):  # LLVM would unroll a `for`, though most choices have few edges
        value = row(values, process.target[edge] * size + memory)
        worth, edge = worth + filled(values, process.weight[edge]) * value, edge + np.uint64(1)
    return worth


@lean
def _is_fixed(values: Floats, later: Floats) -> bool:
    """Only an exact fixed point stops early, so no lane's result depends on its neighbours."""
    for i in range(values.size):  # noqa: SIM110
        if values.flat[i] != later.flat[i]:
            return False
    return True
