"""The belief update, in two steps, and the belief point that stands for its result.

`predict`:    γ Pr(s', o | b, a) = γ Σ_s b(s) Pr(s', o | s, a)
`condition`:  τ(b, a, o)(s')     = Pr(s', o | b, a) / Pr(o | b, a)

With T and O apart, the first is O(o | a, s') γ Σ_s b(s) T(s' | s, a).
"""

from typing import Any

import numpy as np

from committed_gym.analysis.optima.history import simd, storage
from committed_gym.analysis.optima.history.stages import StagedPomdp, transitions_after
from committed_gym.analysis.optima.history.storage import SparseBelief, Storage, cell, int64
from committed_gym.analysis.optima.history.upper_bound import ratio
from committed_gym.analysis.solvers.tolerance import ROUNDING
from committed_gym.utils.compiled import inline, lean

_WIDEST = 1e12  # stands for an infinite width, as rewards are near 1


@lean
def predict(
    pomdp: StagedPomdp, store: Storage, b: SparseBelief, point: Any, a: int
) -> tuple[float, float]:
    """Put γ Pr(s', o | point, a) in `b.outcomes`. Returns the expected R(s, a) and |R(s, a)|."""
    stage, reward, absolute, transitions = pomdp.stages[point.stage], 0.0, 0.0, 0
    joint, outcome, weight = b.outcomes, pomdp.outcome, pomdp.weight
    first = pomdp.outcomes[pomdp.branches[stage.choice + a]]
    last = pomdp.outcomes[pomdp.branches[stage.choice + a + 1]]
    for place in range(first, last):
        joint[place] = 0.0
    arrivals = range(pomdp.arrivals[stage.choice + a], pomdp.arrivals[stage.choice + a + 1])
    for arrival in arrivals:
        joint[np.uint64(arrival)] = 0.0
    for k in range(point.begin, point.begin + point.support):
        p, row = store.point_probability[k], stage.row + store.point_state[k] * pomdp.n_actions + a
        reward, absolute = reward + p * pomdp.reward[row], absolute + p * abs(pomdp.reward[row])
        for t in range(pomdp.transitions[row], pomdp.transitions[row + 1]):
            joint[outcome[t]] += p * weight[t]
        transitions += int64(pomdp.transitions[row + 1] - pomdp.transitions[row])
    for arrival in arrivals:
        p = joint[arrival]
        if p > 0:
            for t in range(*transitions_after(pomdp, arrival)):
                joint[outcome[t]] += p * weight[t]
                transitions += 1
    store.run[0].work += 50 + int64(last - first) + 4 * point.support + transitions
    return reward, absolute


@inline
def condition(pomdp: StagedPomdp, b: SparseBelief, branch: int) -> tuple[float, int]:
    """Make b the belief after a branch's observation. Returns γ Pr(o | b, a), and b's support."""
    state, probability, joint, next_state = b.state, b.probability, b.outcomes, pomdp.next_state
    weight, support = 0.0, 0
    for outcome in range(pomdp.outcomes[branch], pomdp.outcomes[branch + 1]):
        if joint[outcome] > 0:
            end, p = np.uint64(support), joint[outcome]
            state[end], probability[end] = next_state[outcome], p
            weight, support = weight + p, support + 1
    for k in range(np.uint64(support)):
        probability[k] /= weight
    return weight, support


@inline
def width(bounds: Any) -> float:
    """V_U - V_L, at a point or a successor."""
    return min(bounds.upper - bounds.lower, _WIDEST)


@inline
def stands_for(store: Storage, i: int, phi: float, width_b: float) -> bool:
    """Whether b_i, with φ(b, b_i) = `phi`, makes up nearly all of a belief b and of its width."""
    least = 1 - store.run[0].tolerance
    return (phi >= least and phi * width(store.points[i]) >= least * width_b) or phi >= 1 - ROUNDING


@lean
def point_for(
    store: Storage, b: SparseBelief, support: int, stage: int, width_b: float, negligible: float
) -> tuple[int, float]:
    """A point i that stands for b, which is new if none does yet, and φ(b, b_i).

    A new point leaves out `negligible` probabilities, so that it fits under many more beliefs.
    """
    matrix, columns = store.point_matrices[stage], store.point_columns
    kept, total, states = 0, 0.0, store.alpha_matrices[stage].rows - storage.DROPS
    for k in range(support):
        p = b.probability[k]
        if p >= max(negligible, 1e-30):
            b.dense[b.state[k]], total = p, total + p
            b.state[kept], b.probability[kept], kept = b.state[k], p, kept + 1
    simd.pad(b, kept, states)
    nearest, highest = -1, 0.0
    for first in range(0, matrix.columns, storage.CHUNK):
        size = simd.scan_ratios(columns, matrix, b, kept, first)
        best = first + simd.argmax_product(b.ratios, b.ratios, np.uint64(0), size, 0.0)
        i = int64(columns[cell(matrix, states + storage.INDEX, best)])
        phi = ratio(store, b, i)
        if phi > highest:
            nearest, highest = i, phi
    store.run[0].work += 100 + matrix.columns * (kept + 4) // 8
    for k in range(kept):
        b.dense[b.state[k]] = 0.0
    same = highest >= total * (1 - ROUNDING)
    if same or (nearest >= 0 and stands_for(store, nearest, highest, width_b)):
        return nearest, highest
    return storage.new_point(store, b, kept, stage, states, total), total
