"""The upper bound V_U(b) = max_a Q_U(b, a), with a sawtooth (Hauskrecht 2000) for each action.

    Q_U(b, a) = C_a·b - max_i φ(b, b_i) δ_i(a)
    φ(b, b_i) = min_{s: b_i(s) > 0} b(s) / b_i(s)      the ratio: how much of b_i fits under b
    δ_i(a)    = C_a·b_i - q_i(a)                       the drop: how far b_i lies below the corners

b is a mixture of b_i, with weight φ, and of corners, and Q*(·, a) is convex. So every point i gives
a valid bound, and to miss the best one only loosens it.
"""

from typing import Any

import numpy as np

from committed_gym.analysis.optima.history import simd, storage
from committed_gym.analysis.optima.history.storage import SparseBelief, Storage, cell, int64
from committed_gym.analysis.solvers.tolerance import CANCELS
from committed_gym.utils.compiled import inline, lean


@inline
def upper_value(b: SparseBelief) -> float:
    """V_U(b), once `cached_sawtooth` has been called."""
    highest = -np.inf
    for a in range(len(b.drop)):
        highest = max(highest, b.corner_value[a] - b.drop[a])
    return highest


@inline
def ratio(store: Storage, b: SparseBelief, i: int) -> float:
    """φ(b, b_i)."""
    point, phi = store.points[i], 1.0
    for k in range(np.uint64(point.begin), np.uint64(point.begin + point.support)):
        phi = min(phi, b.dense[store.point_state[k]] / store.point_probability[k])
    return phi


@inline
def drop(store: Storage, stage: Any, i: int, a: int) -> float:
    """δ_i(a), rounded down. It also renews the copy that the scans read."""
    point, delta, size = store.points[i], -store.q[i, a], 0.0
    for k in range(np.uint64(point.begin), np.uint64(point.begin + point.support)):
        corner = np.uint64(stage.corner + store.point_state[k])
        term = store.point_probability[k] * store.corners[corner, a]
        delta, size = delta + term, size + abs(term)
    # The corners may be far larger than the value, which their rounding errors must not lower.
    delta -= CANCELS * size
    matrix = store.point_matrices[point.stage]
    store.point_columns[cell(matrix, stage.states + storage.DROPS + a, point.column)] = delta
    return delta  # type: ignore[no-any-return]


@lean
def cached_sawtooth(store: Storage, b: SparseBelief, support: int, stage: Any, index: int) -> None:
    """Q_U(b, ·) at successor `index`, from the points that were the best there last time."""
    cached, actions = store.successors[index], len(b.drop)
    corner_value, corners = b.corner_value, store.corners
    for a in range(actions):
        corner_value[a] = b.drop[a] = 0.0
    for k in range(support):
        corner, p = np.uint64(stage.corner + b.state[k]), b.probability[k]
        for a in range(actions):
            corner_value[a] += p * corners[corner, a]
    for a in range(actions):
        if corner_value[a] > cached.lower:  # or else a cannot be the best action
            i, nearest = int64(store.best_point[index, a]), int64(cached.point)
            if i >= 0:
                b.drop[a] = store.best_ratio[index, a] * drop(store, stage, i, a)
            if nearest >= 0 and nearest != i:
                b.drop[a] = max(b.drop[a], cached.ratio * drop(store, stage, nearest, a))


@lean
def sawtooth(store: Storage, b: SparseBelief, support: int, stage: Any, index: int) -> None:
    """Lower Q_U(b, ·) further, by the points that successor `index` has not been compared with."""
    cached, columns = store.successors[index], store.point_columns
    matrix = store.point_matrices[cached.stage]
    dense, state, probability = b.dense, b.state, b.probability
    for k in range(support):
        dense[state[k]] = probability[k]
    for first in range(cached.points_scanned, matrix.columns, storage.CHUNK):
        size = simd.scan_ratios(columns, matrix, b, support, first)
        for a in range(len(b.drop)):
            if not b.corner_value[a] - b.drop[a] > cached.lower:
                continue  # a cannot be the best action
            # argmax_i φ δ in single precision, and then that point's φ δ in double.
            drops = cell(matrix, stage.states + storage.DROPS + a, first)
            best = simd.argmax_product(b.ratios, columns, drops, size, b.drop[a])
            if b.ratios[best] * columns[drops + np.uint64(best)] > b.drop[a]:
                i = int64(columns[cell(matrix, stage.states + storage.INDEX, first + best)])
                phi = ratio(store, b, i)
                lowered = phi * drop(store, stage, i, a)
                if lowered > b.drop[a]:
                    b.drop[a] = lowered
                    store.best_point[index, a], store.best_ratio[index, a] = i, phi
                store.run[0].work += 20 + 2 * support
    for k in range(support):
        dense[state[k]] = 0.0
    cached.points_scanned = matrix.columns
