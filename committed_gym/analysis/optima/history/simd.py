"""The inner loops: scans of a stage's α-vectors and belief points, a chunk of columns at a time.

A scan only nominates a column, so it may round: the bounds then work that column out in full.
"""

from typing import Any

import numpy as np

from committed_gym.analysis.optima.history import storage
from committed_gym.analysis.optima.history.storage import CHUNK, Singles, SparseBelief, cell
from committed_gym.utils.compiled import inline, lean

_MAGNITUDE = 2**63 - 1


@inline
def pad(b: SparseBelief, support: int, states: int) -> None:
    """Point the three entries after b at the row of zeros, as a scan takes four states at once."""
    for i in range(support, support + 3):
        b.state[i], b.probability[i] = states, 0.0


@inline
def argmax_dot(alphas: Any, matrix: Any, b: SparseBelief, support: int, first: int) -> int:
    """argmax α·b, in the chunk from column `first`."""
    sums, state, p, size = b.sums, b.state, b.probability, min(CHUNK, matrix.columns - first)
    for k in range(size):
        sums[k] = 0.0
    for i in range(0, support, 4):
        x0, m0 = cell(matrix, state[i], first), p[i]
        x1, m1 = cell(matrix, state[i + 1], first), p[i + 1]
        x2, m2 = cell(matrix, state[i + 2], first), p[i + 2]
        x3, m3 = cell(matrix, state[i + 3], first), p[i + 3]
        for k in range(np.uint64(size)):
            pair = m0 * alphas[x0 + k] + m1 * alphas[x1 + k]
            sums[k] += pair + (m2 * alphas[x2 + k] + m3 * alphas[x3 + k])
    # The maximum of integers is SIMD, unlike an argmax. So the low bits carry the column.
    best = -_MAGNITUDE
    for k in range(size):
        bits = np.float64(sums[k]).view(np.int64)
        best = max(best, (bits ^ (bits >> 63 & _MAGNITUDE)) & -CHUNK | k)  # type: ignore[assignment]
    return first + (best & CHUNK - 1)


@lean
def scan_ratios(points: Singles, matrix: Any, b: SparseBelief, support: int, first: int) -> int:
    """Put φ(b, b_i) in `b.ratios`, for the chunk from column `first`. Returns the chunk's size."""
    worst, inside, state, p = b.ratios, b.inside, b.state, b.probability
    zero, least, size = np.float32(0), np.float32(1e-30), min(CHUNK, matrix.columns - first)
    for k in range(size):
        worst[k], inside[k] = zero, 0
    for i in range(0, support, 4):
        x0, m0 = cell(matrix, state[i], first), _inverse(p[i])
        x1, m1 = cell(matrix, state[i + 1], first), _inverse(p[i + 1])
        x2, m2 = cell(matrix, state[i + 2], first), _inverse(p[i + 2])
        x3, m3 = cell(matrix, state[i + 3], first), _inverse(p[i + 3])
        for k in range(np.uint64(size)):
            p0, p1, p2, p3 = points[x0 + k], points[x1 + k], points[x2 + k], points[x3 + k]
            # With `worst[k]` in the last comparison, LLVM would make a masked store, which is slow.
            most = larger(larger(worst[k], m0 * p0), m1 * p1)
            worst[k] = larger(most, larger(m2 * p2, m3 * p3))
            inside[k] += np.int32(p0 > zero) + (p1 > zero) + (p2 > zero) + (p3 > zero)
    # φ is 0 unless all of a point's support is inside b's.
    supports = cell(matrix, matrix.rows - len(b.drop) - storage.DROPS + storage.SPARE, first)
    for k in range(np.uint64(size)):
        fits = np.float32(inside[k]) == points[supports + k]
        worst[k] = np.float32(fits) / larger(worst[k], least)
    return size


@inline
def argmax_product(ratios: Singles, drops: Singles, begin: Any, size: int, least: float) -> int:
    """argmax_k ratios[k] * drops[begin + k], if that is positive and above `least`. Else any k."""
    highest = best = np.int32(0)
    for k in range(np.uint64(size)):
        highest = larger(highest, _bits(ratios[k] * drops[begin + k]))
    if np.int32(highest).view(np.float32) > least:
        for k in range(np.uint64(size)):
            best = larger(best, np.int32(k * (_bits(ratios[k] * drops[begin + k]) == highest)))
    return int(best)


@inline
def _bits(x: Any) -> Any:
    """An integer that sorts as a positive x does."""
    return np.float32(x).view(np.int32)


@inline
def larger(x: Any, y: Any) -> Any:
    """The maximum, as one instruction: `max` also looks for NaN."""
    return x if x > y else y


@inline
def _inverse(p: float) -> Any:
    return np.float32(1 / larger(p, 1e-30))
