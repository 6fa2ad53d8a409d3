"""`QLearning.learn`, compiled, for blocks of seeds that step in unison as *lanes*.

A step is a few short loops over the lanes. Those that only compute become SIMD instructions. Those
that look up tables stay scalar, because hardware gathers are slower, but they have no branches to
mispredict and no lane waits for another.
"""

import functools
from collections.abc import Callable, Sized
from typing import Any, NamedTuple

import numpy as np

from committed_agents._support.streams import ACTION, START, TRANSITION, high, low, word
from committed_agents.tabular.escape import FREE, advance
from committed_agents.tabular.schedules import decayed
from committed_gym._support.checks import Floats, Ints
from committed_gym._support.compiled import inline, jit
from committed_gym._support.sampling import locate, mix

for _shared in (advance, decayed, high, locate, low, mix, word):
    inline(_shared)

# Each lane's variables. Field f of lane i is at f * width + i, so that LLVM can tell them apart.
# CHOICE is the model's row for the lane's state and action. PLACE is where the lane is, ARRIVAL
# where its step leads, and RESTART where its next episode begins.
KEY, PLACE, CHOICE, CLOCK, HELD, ARRIVAL, RESTART, REDRAW, PAIR, MARK, WHOLE_FIELDS = range(11)
WEIGHT, REWARD, CHANCE, ROW = range(4)  # ROW is followed by a field for each further action
#: A *place* packs `state * actions` above this bit, and the state's observation below it.
SHIFT = 32
_OBSERVATION = 2**SHIFT - 1


class Plan(NamedTuple):
    """The sizes and switches that shape the loop, each given as the length of something.

    A tuple's length is part of its type, so for tuples numba compiles a loop with those constants,
    without the parts that the job does not need. For arrays it compiles one loop for all jobs.

    Attributes:
        width: The lanes in a block.
        masked_rows: The number of features, if Q is stored as (features, actions, lanes) and a
            lookup goes through all rows with a mask. On small tables that beats indexing. If it
            is 0, Q is (lanes, features + 1, actions), with a terminal row of zeros, as are the
            escape rule's marks.
        outcomes: The length to which every row of the model is padded, or 0 for ragged rows.
    """

    width: Sized
    masked_rows: Sized
    actions: Sized
    outcomes: Sized
    committed: Sized
    escape: Sized
    discounted: Sized
    fixed_behavior: Sized
    random_start: Sized


class Job(NamedTuple):
    """The model's tables and the agent's settings."""

    offsets: Ints
    cumulative: Floats
    places: Ints
    rewards: Floats
    behavior: Floats
    features: int
    horizon: int
    patience: int
    discount: float
    step_size: tuple[float, float]
    epsilon: tuple[float, float]


@inline
def _at(field: int, plan: Plan, lane: Any) -> Any:
    return np.uint64(field * len(plan.width) + lane)


@inline
def _select(condition: Any, yes: Any, no: Any) -> Any:
    return yes if condition else no


@inline
def _cell(plan: Plan, job: Job, lane: Any, z: Any, u: Any) -> Any:
    return np.uint64((lane * (job.features + 1) + z) * len(plan.actions) + u)


@inline
def _read(plan: Plan, job: Job, q: Floats, lane: Any, z: Any, u: int) -> Any:
    """`q[z, u]`, for an action that is the same in all lanes."""
    if len(plan.masked_rows) == 0:
        return q[_cell(plan, job, lane, z, u)]
    value = 0.0
    for row in range(len(plan.masked_rows)):
        value = _select(z == row, q[_at(row * len(plan.actions) + u, plan, lane)], value)
    return value


@inline
def _read_pair(plan: Plan, job: Job, q: Floats, lane: Any, pair: Any) -> Any:
    """`q[z, u]`, where `pair` is `z * actions + u`."""
    if len(plan.masked_rows) == 0:
        return q[_cell(plan, job, lane, 0, pair)]
    value = 0.0
    for cell in range(len(plan.masked_rows) * len(plan.actions)):
        value = _select(pair == cell, q[_at(cell, plan, lane)], value)
    return value


@inline
def _add(plan: Plan, job: Job, q: Floats, lane: Any, pair: Any, change: Any) -> None:
    if len(plan.masked_rows) == 0:
        q[_cell(plan, job, lane, 0, pair)] += change
    for cell in range(len(plan.masked_rows) * len(plan.actions)):
        q[_at(cell, plan, lane)] += _select(pair == cell, change, 0.0)


@inline
def _move(plan: Plan, job: Job, whole: Ints, real: Floats, lane: Any, t: int) -> None:
    """Line 4 of Algorithm 1, and the start of the next episode if this one ends."""
    row, chance = whole[_at(CHOICE, plan, lane)], real[_at(CHANCE, plan, lane)]
    outcome = first = row * len(plan.outcomes)
    for passed in range(len(plan.outcomes) - 1):
        outcome += job.cumulative[np.uint64(first + passed)] <= chance
    if len(plan.outcomes) == 0:
        outcome = _draw(job, row, chance)
    arrival = job.places[np.uint64(outcome)]
    whole[_at(ARRIVAL, plan, lane)] = arrival
    real[_at(REWARD, plan, lane)] = job.rewards[np.uint64(outcome)]
    if len(plan.random_start):
        expires = whole[_at(CLOCK, plan, lane)] + 1 >= job.horizon
        if expires | (arrival & _OBSERVATION == job.features):
            start = _draw(job, len(job.offsets) - 2, high(_bits(plan, whole, lane, START, t)))
            whole[_at(RESTART, plan, lane)] = job.places[np.uint64(start)]


@inline
def _draw(job: Job, row: Any, chance: float) -> Any:
    first = job.offsets[np.uint64(row)]
    return locate(job.cumulative, first, job.offsets[np.uint64(row + 1)] - first, chance)


@inline
def _bits(plan: Plan, whole: Ints, lane: Any, purpose: int, t: int) -> Any:
    return word(np.uint64(whole[_at(KEY, plan, lane)]), purpose, t)


@inline
def _pair(plan: Plan, whole: Ints, lane: Any) -> Any:
    """`z * actions + u` of the step under way."""
    place = whole[_at(PLACE, plan, lane)]
    u = whole[_at(CHOICE, plan, lane)] - (place >> SHIFT)
    return (place & _OBSERVATION) * len(plan.actions) + u


@inline
def _advance(plan: Plan, job: Job, whole: Ints, lane: Any) -> None:
    """Lines 7 and 9: where the lane is next, and whether it needs a new action there."""
    place, arrival = whole[_at(PLACE, plan, lane)], whole[_at(ARRIVAL, plan, lane)]
    z, next_z = place & _OBSERVATION, arrival & _OBSERVATION
    u = whole[_at(CHOICE, plan, lane)] - (place >> SHIFT)
    clock, mark = whole[_at(CLOCK, plan, lane)] + 1, whole[_at(MARK, plan, lane)]
    left, truncated = next_z != z, clock >= job.horizon
    ended = (next_z == job.features) | truncated
    redraw = left | truncated | (len(plan.committed) == 0)
    if len(plan.escape) and (len(plan.width) > 1 or mark != FREE):
        held = whole[_at(HELD, plan, lane)] + 1
        whole[_at(MARK, plan, lane)], escapes = advance(mark, held, left, truncated, job.patience)
        redraw |= escapes
        whole[_at(HELD, plan, lane)] = held * (1 - redraw)
    whole[_at(PAIR, plan, lane)] = _pair(plan, whole, lane)
    place = arrival + ended * (whole[_at(RESTART, plan, lane)] - arrival)
    whole[_at(PLACE, plan, lane)], whole[_at(CHOICE, plan, lane)] = place, (place >> SHIFT) + u
    whole[_at(CLOCK, plan, lane)], whole[_at(REDRAW, plan, lane)] = clock * (1 - ended), redraw


@inline
def _update(
    plan: Plan, job: Job, q: Floats, marks: Ints, whole: Ints, real: Floats, lane: Any, t: int
) -> None:
    """Lines 5 and 6. It leaves the row from which the next action is drawn in ROW."""
    pair, next_z = whole[_at(PAIR, plan, lane)], whole[_at(ARRIVAL, plan, lane)] & _OBSERVATION
    z = whole[_at(PLACE, plan, lane)] & _OBSERVATION
    future, weight = _read(plan, job, q, lane, next_z, 0), 1.0
    for u in range(1, len(plan.actions)):
        value = _read(plan, job, q, lane, next_z, u)
        future = _select(value > future, value, future)
    if len(plan.discounted):
        future, weight = job.discount * future, real[_at(WEIGHT, plan, lane)]
    error = real[_at(REWARD, plan, lane)] + future - _read_pair(plan, job, q, lane, pair)
    step_size = decayed(job.step_size[0], job.step_size[1], t)
    _add(plan, job, q, lane, pair, step_size * weight * error)
    if len(plan.escape):
        marks[_cell(plan, job, lane, 0, pair)] = whole[_at(MARK, plan, lane)]
    for u in range(len(plan.actions)):
        if len(plan.fixed_behavior):
            real[_at(ROW + u, plan, lane)] = job.behavior[np.uint64(z * len(plan.actions) + u)]
        else:
            real[_at(ROW + u, plan, lane)] = _read(plan, job, q, lane, z, u)


@inline
def _act(plan: Plan, job: Job, whole: Ints, real: Floats, lane: Any, t: int) -> None:
    """Line 10: a new action where one is due."""
    redraw = whole[_at(REDRAW, plan, lane)] != 0
    if len(plan.discounted):
        weight = real[_at(WEIGHT, plan, lane)] * job.discount
        real[_at(WEIGHT, plan, lane)] = _select(redraw, 1.0, weight)
    # A lone seed waits for each step's result, unless a well-predicted branch lets it run ahead.
    predictable = len(plan.width) == 1 and len(plan.outcomes) == 1
    if redraw or not predictable:
        epsilon = decayed(job.epsilon[0], job.epsilon[1], t)
        u = _choose(plan, real, lane, _bits(plan, whole, lane, ACTION, t), epsilon)
        row, held = whole[_at(PLACE, plan, lane)] >> SHIFT, whole[_at(CHOICE, plan, lane)]
        if row + u != held or not predictable:
            whole[_at(CHOICE, plan, lane)] = held + redraw * (row + u - held)


@inline
def _choose(plan: Plan, real: Floats, lane: Any, bits: Any, epsilon: float) -> Any:
    choice, explore = 0, high(bits) < epsilon
    if len(plan.fixed_behavior):
        for u in range(len(plan.actions) - 1):
            choice += real[_at(ROW + u, plan, lane)] <= low(bits)
        return choice
    best, first, tied = real[_at(ROW, plan, lane)], 0, False
    for u in range(1, len(plan.actions)):
        value = real[_at(ROW + u, plan, lane)]
        tied |= value == best
        first, best = _select(value > best, u, first), _select(value > best, value, best)
    if len(plan.width) == 1 and not (explore | tied):
        return first
    bar, candidates, passed = _select(explore, -np.inf, best), 0.0, 0.0
    for u in range(len(plan.actions)):
        candidates += _select(real[_at(ROW + u, plan, lane)] < bar, 0.0, 1.0)
    for u in range(len(plan.actions) - 1):
        passed += _select(real[_at(ROW + u, plan, lane)] < bar, 0.0, 1.0)
        choice += passed <= low(bits) * candidates
    return choice


@inline
def _run_block(
    plan: Plan, job: Job, q: Floats, marks: Ints, whole: Ints, real: Floats, first: int, last: int
) -> None:
    for t in range(first + 1, last + 1):
        if len(plan.outcomes) != 1:
            for lane in range(len(plan.width)):
                real[_at(CHANCE, plan, lane)] = high(_bits(plan, whole, lane, TRANSITION, t))
        for lane in range(len(plan.width)):
            _move(plan, job, whole, real, lane, t)
            if len(plan.escape):
                cell = _cell(plan, job, lane, 0, _pair(plan, whole, lane))
                whole[_at(MARK, plan, lane)] = marks[cell]
        for lane in range(len(plan.width)):
            _advance(plan, job, whole, lane)
        for lane in range(len(plan.width)):
            _update(plan, job, q, marks, whole, real, lane, t)
        for lane in range(len(plan.width)):
            _act(plan, job, whole, real, lane, t)


@functools.cache
def loop_for(name: str) -> Callable[..., None]:
    """The compiled loop, for plans of the one type that `name` stands for.

    Each type gets its own cache file, since numba can mix up the entries of one file when several
    processes add to it at once.
    """

    def loop(
        plan: Plan,
        job: Job,
        q: Floats,
        marks: Ints,
        whole: Ints,
        real: Floats,
        first: int,
        last: int,
    ) -> None:
        """Take the steps after `first`, up to and with `last`, in each block of lanes."""
        for block in range(len(q)):
            _run_block(plan, job, q[block], marks[block], whole[block], real[block], first, last)

    loop.__qualname__ = f"loop_{name}"
    return jit(loop)
