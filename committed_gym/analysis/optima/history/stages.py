"""The POMDP as HSVI reads it: split into blocks of states that no belief straddles.

What the agent can always tell, such as a robot's place, need not be part of an α-vector. This is
mixed observability (Ong, Png, Hsu and Lee 2009), found here from the model alone. A *stage* is a
block, or within a horizon a block at one time step. Each stage has its own Γ and Υ.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.pomdp import ReducedPomdp, SensorRows, distinct_pairs
from committed_gym.analysis.solvers.lazy_compilation import lazy_jit
from committed_gym.analysis.solvers.process import Process
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.compiled import inline
from committed_gym.utils.indexing import expand, offsets_of

Indices = NDArray[np.uint32]  # unsigned, so that compiled code need not test for a negative index

# A budget of more work than this buys no more stages.
_MOST_WORK = 4e9

STAGE = np.dtype(
    [
        ("states", "i8"),  # how many the block has
        ("row", "i8"),  # its first row
        ("choice", "i8"),  # its first choice
        ("link", "i8"),  # what to add to a branch, for an index into `next_stage`
        ("corner", "i8"),  # where its states begin among those of all stages
        ("last", "i8"),  # 1 if no trial enters it
    ]
)


class StagedPomdp(NamedTuple):
    """γ Pr(s', o | s, a) and R(s, a), as sparse arrays. States are numbered within their blocks.

    A *row* is a pair (s, a). A *choice* is a block and an action, a *branch* is a choice and an
    observation, and an *outcome* is a branch and a next state. Stage 0 is that of b_0.

    With T and O `apart`, a row's transitions have the weight γ T(s' | s, a), and lead to an
    *arrival*: a choice and a row of the sensor. Arrivals are numbered after the outcomes. After the
    rows, `transitions` has each arrival's, which have the weight O(o | a, s') and lead to outcomes.
    """

    n_actions: int
    stages: Any
    reward: Floats  # R(s, a), by row
    transitions: Indices  # where each row's transitions begin
    weight: Floats  # γ Pr(s', o | s, a), by transition
    outcome: Indices  # by transition
    apart: bool
    arrivals: Ints  # where each choice's arrivals begin
    n_transitions: Ints  # by choice, as a backup follows them
    branches: Ints  # where each choice's branches begin
    widest: int  # the most branches of a choice
    observation: Ints  # o, by branch
    next_stage: Ints  # by branch of a stage
    outcomes: NDArray[np.uint64]  # where each branch's outcomes begin
    next_state: Indices  # s', by outcome
    branch: Indices  # by outcome


def in_stages(pomdp: ReducedPomdp) -> tuple[StagedPomdp, Ints]:
    """The POMDP with a stage for each block, and the states of `pomdp` in its order."""
    process, actions, block = pomdp.process, pomdp.n_actions, _blocks(pomdp)
    order, first = np.argsort(block, kind="stable"), offsets_of(block, 0)
    number, choices = np.argsort(order), (len(first) - 1) * actions
    counts = np.diff(process.offsets).reshape(-1, actions)[order]
    edge = expand(process.offsets[order * actions], process.offsets[order * actions + actions])[1]
    choice = (block[order, None] * actions + np.arange(actions)).ravel().repeat(counts.ravel())
    weight, seen, target = process.weight[edge], pomdp.seen[edge], process.target[edge]
    n_transitions, counts = np.add.reduceat(counts, first[:-1]), counts.ravel()
    owner = arrival = np.zeros(0, dtype=np.int64)
    if pomdp.apart:
        sensor = pomdp.sensor
        owner, row, arrival = distinct_pairs(choice, seen, len(sensor.target))
        source, entry = expand(sensor.offsets[row], sensor.offsets[row + 1])
        choice, seen, target = owner[source], sensor.seen[entry], sensor.target[row[source]]
        counts = np.append(counts, np.diff(sensor.offsets)[row])
        weight = np.append(weight, sensor.probability[entry])
        n_transitions += np.bincount(choice, minlength=choices).reshape(-1, actions)
    choice, observation, branch = distinct_pairs(choice, seen, pomdp.n_features)
    leads_to = np.empty(len(choice), dtype=np.int64)
    leads_to[branch], target = block[target], (number - first[block])[target]
    del edge, seen
    branch, target, outcome = distinct_pairs(branch, target, int(np.diff(first).max()))
    branches, outcomes = offsets_of(choice, choices), offsets_of(branch, len(choice))
    stages = np.rec.fromarrays([np.diff(first), *np.zeros((5, len(first) - 1))], STAGE)
    stages.row, stages.corner = first[:-1] * actions, first[:-1]
    stages.choice = np.arange(0, choices, actions)
    result = StagedPomdp(
        n_actions=int(actions),
        stages=stages,
        reward=process.reward.reshape(-1, actions)[order].ravel(),
        transitions=np.append(0, counts).cumsum().astype(np.uint32),
        weight=weight,
        outcome=np.append(len(target) + arrival, outcome).astype(np.uint32),
        apart=pomdp.apart,
        arrivals=len(target) + offsets_of(owner, choices),
        n_transitions=n_transitions.ravel(),
        branches=branches,
        widest=int(np.diff(branches).max()),
        observation=observation,
        next_stage=leads_to,
        outcomes=outcomes.astype(np.uint64),
        next_state=target.astype(np.uint32),
        branch=branch.astype(np.uint32),
    )
    return result, order


def within(staged: StagedPomdp, horizon: int, budget: SolverBudget) -> tuple[StagedPomdp, int]:
    """The POMDP with a stage for each block at each time step, and the steps that those cover.

    They stop short of the horizon if they would take over a quarter of the budget or the memory.
    """
    actions, corners = staged.n_actions, staged.n_actions * staged.stages.states
    work = 4000 + 3 * actions * staged.n_transitions.reshape(-1, actions).sum(axis=1) + 30 * corners
    affordable = min(budget.affordable, _MOST_WORK)
    share = 4 * np.maximum(work / affordable, 16 * corners / budget.most_bytes)
    branches = staged.branches[::actions]
    layers, next_stage, count, spent = [np.zeros(1, dtype=np.int64)], [], 1, 0.0
    while len(layers) < 2 or (len(layers) < horizon + 2 and spent < 1 and len(layers[-1])):
        if len(layers) < 2 or not np.array_equal(layers[-1], layers[-2]):
            branch = expand(branches[layers[-1]], branches[layers[-1] + 1])[1]
            blocks, place = np.unique(staged.next_stage[branch], return_inverse=True)
            price = float(share[blocks].sum())
        layers.append(blocks)
        next_stage.append(count + place)
        count, spent = count + len(blocks), spent + price
    stages = staged.stages[block := np.concatenate(layers)]
    links, stages.last = np.diff(branches)[block], np.arange(count) >= count - len(blocks)
    stages.link = links.cumsum() - links - branches[block]
    stages.corner = stages.states.cumsum() - stages.states
    steps = len(layers) - 2 if len(blocks) else horizon  # all episodes may end sooner
    return staged._replace(stages=stages, next_stage=np.concatenate(next_stage)), steps


def may_stop_short(pomdp: ReducedPomdp, horizon: int, budget: SolverBudget) -> bool:
    """Whether `within` may stop short of the horizon, by an estimate that needs no blocks."""
    return 20 * horizon * pomdp.size * pomdp.n_actions > min(budget.affordable, _MOST_WORK)


@inline
def transitions_after(pomdp: StagedPomdp, arrival: int) -> tuple[Any, Any]:
    """Where the transitions from an arrival to its outcomes begin and end."""
    row = np.uint64(len(pomdp.reward) + arrival - pomdp.arrivals[0])
    return np.uint64(pomdp.transitions[row]), np.uint64(pomdp.transitions[row + np.uint64(1)])


def _blocks(pomdp: ReducedPomdp) -> Ints:
    """The block of each state, numbered by their first states. The root's is 0."""
    block = _joined(pomdp.process, pomdp.seen, pomdp.sensor, pomdp.n_features)
    return (block + 1) % (int(block[-1]) + 1)


@lazy_jit(lambda process, seen, sensor, _: 2 * np.diff(sensor.offsets)[seen].sum())
def _joined(process: Process, seen: Ints, sensor: SensorRows, observations: int) -> Ints:
    """States share a block if one action and one observation lead to them from one block.

    This is congruence closure (Downey, Sethi and Tarjan 1980). Each block lists, for each (a, o),
    a state to which it leads. When two blocks join, the shorter list is checked against the longer.
    States are taken breadth first, as most have then joined their block before they add to a list.
    """
    size, actions = len(process.first) - 1, process.first[1]
    parent, length, last = np.arange(size), np.zeros(size, np.int64), np.zeros(size, np.int64)
    leads_to, listed, pending = {-1: 0}, [(0, 0, 0)], [(0, 0, 0)][:0]
    queue, queued, tail = np.full(size, size - 1), np.zeros(size, np.int64), 1
    sensed = np.full(len(sensor.target), -1)  # the choice that last arrived at each row
    for head in range(size):
        state = queue[head]
        for row in range(state * actions, state * actions + actions):
            a = row - state * actions
            for edge in range(process.offsets[row], process.offsets[row + 1]):
                target, k = process.target[edge], seen[edge]
                if not queued[target]:
                    queue[tail], queued[target], tail = target, 1, tail + 1
                if len(sensed):
                    if sensed[k] == _leader(parent, state) * actions + a:
                        continue
                    sensed[k] = _leader(parent, state) * actions + a
                for entry in range(sensor.offsets[k], sensor.offsets[k + 1]):
                    pending.append((state, a * observations + sensor.seen[entry], target))
        while pending:
            source, pair, target = pending.pop()
            block = _leader(parent, source)
            key = block * actions * observations + pair
            if key not in leads_to:
                leads_to[key] = target
                listed.append((pair, target, last[block]))
                last[block], length[block] = len(listed) - 1, length[block] + 1
                continue
            one, other = _leader(parent, leads_to[key]), _leader(parent, target)
            if one != other:
                if length[one] < length[other]:
                    one, other = other, one
                parent[other], entry = one, last[other]
                while entry:
                    pair, target, entry = listed[entry]
                    pending.append((one, pair, target))
    number, blocks = np.full(size, -1), 0
    for state in range(size):
        if number[_leader(parent, state)] < 0:
            number[_leader(parent, state)], blocks = blocks, blocks + 1
        number[state] = number[_leader(parent, state)]
    return number


@inline
def _leader(parent: Ints, state: int) -> int:
    """The find of union-find, with path halving."""
    while parent[state] != state:
        parent[state] = parent[parent[state]]
        state = parent[state]
    return state
