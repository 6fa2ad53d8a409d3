"""What HSVI lets go of: α-vectors that are best nowhere, and old belief points when memory is full.

Every α-vector and every point gives a bound on its own, so the bounds hold whichever are dropped.
Those at b_0 stay as they are, as b_0 is always kept, with its q(a) and its best α-vector.
"""

from typing import Any

import numpy as np

from committed_gym.analysis.optima.history import storage, upper_bound
from committed_gym.analysis.optima.history.stages import StagedPomdp
from committed_gym.analysis.optima.history.storage import (
    ALPHAS,
    DROPS,
    INDEX,
    LINKS,
    PLANS,
    POINT_COLUMNS,
    POINTS,
    SPARE,
    SUCCESSORS,
    SUPPORTS,
    SparseBelief,
    Storage,
    cell,
    int64,
)
from committed_gym.utils.checks import Bools, Ints
from committed_gym.utils.compiled import inline, jit

# Points are dropped until no more than this share of the memory is in use.
_FULL = 0.7


@jit
def prune(store: Storage, next_stage: Ints) -> None:
    """Keep the blind α-vectors and those that are best at some point."""
    alphas, matrices, blind = store.alphas, store.alpha_matrices, store.run[0].blind_policies
    for matrix in matrices:
        for column in range(matrix.columns):
            alphas[cell(matrix, matrix.rows - DROPS + SPARE, column)] = column < blind
    for i in range(store.used[POINTS]):
        cached = store.successors[store.points[i].itself]
        matrix = matrices[cached.stage]
        alphas[cell(matrix, matrix.rows - DROPS + SPARE, cached.alpha)] = 1
    # The spare row becomes the number of columns kept up to and with each one.
    for matrix in matrices:
        kept, states = 0, matrix.rows - DROPS
        for column in range(matrix.columns):
            if alphas[cell(matrix, states + SPARE, column)]:
                for row in range(states + INDEX + 1 if kept < column else 0):
                    alphas[cell(matrix, row, kept)] = alphas[cell(matrix, row, column)]
                kept += 1
            alphas[cell(matrix, states + SPARE, column)] = kept
        matrix.columns = kept
    for link in range(len(next_stage)):
        store.beta_ao[link] = _kept(alphas, matrices[next_stage[link]], store.beta_ao[link] + 1) - 1
    for index in range(store.used[SUCCESSORS]):
        cached = store.successors[index]
        matrix = matrices[cached.stage]
        kept = _kept(alphas, matrix, cached.alpha + 1)
        survives = kept > _kept(alphas, matrix, cached.alpha)
        cached.alpha = kept - 1
        cached.alphas_scanned = survives * _kept(alphas, matrix, cached.alphas_scanned)


@inline
def _kept(alphas: Any, matrix: Any, columns: int) -> int:
    """How many of a matrix's first `columns` columns the pruning kept."""
    return int(alphas[cell(matrix, matrix.rows - DROPS + SPARE, columns - 1)]) if columns else 0


def free_memory(pomdp: StagedPomdp, store: Storage, b: SparseBelief, most_bytes: int) -> bool:
    """Pack the pools. While they are still full, drop the points that trials have left longest.

    Returns whether that made enough room to go on.
    """
    while True:
        prune(store, pomdp.next_stage)
        _drop_plans(store)
        store.used[ALPHAS] = _pack(store.alphas, store.alpha_matrices)
        store.used[POINT_COLUMNS] = _pack(store.point_columns, store.point_matrices)
        for pool, used in enumerate(store.used):
            storage.resize(store, pool, used)
        if (roomy := storage.bytes_of(store) <= _FULL * most_bytes) or len(store.points) < 100:
            return roomy
        kept = np.zeros(len(store.points), dtype=bool)
        kept[np.argsort(store.points.trial, kind="stable")[len(kept) // 2 :]] = kept[0] = True
        _keep_points(pomdp, store, b, kept)


def _pack(array: Any, matrices: Any) -> int:
    """Close the holes in a pool of matrices. Returns what is then in use."""
    return _moved_down(array, matrices, np.argsort(matrices.begin))


@jit
def _moved_down(array: Any, matrices: Any, order: Ints) -> int:
    used = 0
    for index in order:
        matrix = matrices[index]
        storage.move(array, matrix, used, min(matrix.capacity, matrix.columns * 3 // 2 + 4))
        used += matrix.rows * matrix.capacity
    return used


@jit
def _keep_points(pomdp: StagedPomdp, store: Storage, b: SparseBelief, kept: Bools) -> None:
    """Start Υ afresh from some of its points, with their bounds. The trial under way ends."""
    store.used[POINTS] = store.used[SUPPORTS] = store.used[SUCCESSORS] = 0
    for matrix in store.point_matrices:
        matrix.columns = 0
        storage.move(store.point_columns, matrix, matrix.begin, matrix.capacity)
    for i in range(len(kept)):
        if kept[i]:  # it is read before any later point can overwrite it
            old, stage = store.points[i], pomdp.stages[store.points[i].stage]
            alpha = store.successors[old.itself].alpha
            for k in range(old.support):
                b.state[k] = store.point_state[old.begin + k]
                b.probability[k] = store.point_probability[old.begin + k]
            for a in range(pomdp.n_actions):
                b.drop[a] = store.q[i, a]
            j = storage.new_point(store, b, int64(old.support), int64(old.stage), stage.states, 1.0)
            new = store.points[j]
            new.upper, new.lower, new.trial = old.upper, old.lower, old.trial
            itself = store.successors[new.itself]
            itself.alpha, itself.alphas_scanned, itself.points_scanned = alpha, 0, 0
            for a in range(pomdp.n_actions):
                store.q[j, a] = b.drop[a]
                upper_bound.drop(store, stage, j, a)
    run = store.run[0]
    run.depth = run.length = run.swept = store.path[0, 0] = 0
    store.path[0, 1] = -1


@jit
def _drop_plans(store: Storage) -> None:
    """Keep the plans of Γ and those that they lead to, in their order."""
    plans, links, count = store.plans, store.links, store.used[PLANS]
    storage.follow_dominance(plans, count)
    number, stack = np.zeros(count, np.int32), [0]
    for matrix in store.alpha_matrices:
        for column in range(matrix.columns):
            stack.append(storage.plan_of(store.alphas, matrix, column))
    while stack:
        index = stack.pop()
        if not number[index]:
            number[index], plan = 1, plans[index]
            stack.append(plan.dominated_by)
            plan.branches *= plan.dominated_by == index  # no policy follows a dominated plan
            for link in range(plan.link, plan.link + plan.branches):
                links[link] = plans[links[link]].dominated_by
                stack.append(links[link])
    for index in range(1, count):  # the plans kept up to and with each one
        number[index] += number[index - 1]
    store.used[PLANS], store.used[LINKS] = number[count - 1], 0
    for index in range(count):
        if index == 0 or number[index] > number[index - 1]:
            plan, first = plans[index], store.used[LINKS]
            for k in range(plan.branches):
                links[first + k] = number[links[plan.link + k]] - 1
            plan.link, plan.dominated_by = first, number[plan.dominated_by] - 1
            plans[number[index] - 1], store.used[LINKS] = plan, first + plan.branches
    for matrix in store.alpha_matrices:
        for column in range(matrix.columns):
            place = cell(matrix, matrix.rows - DROPS + INDEX, column)
            store.alphas[place] = number[int(store.alphas[place])] - 1
