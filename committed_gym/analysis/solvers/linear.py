"""The linear system x = b + P x, or its transpose, on states that a chain is sure to leave."""

import numba
import numpy as np

from committed_gym._support.checks import Floats, Ints
from committed_gym._support.compiled import helper
from committed_gym.analysis.solvers.process import Process
from committed_gym.analysis.solvers.tiers import tiered
from committed_gym.analysis.solvers.tolerance import ROUNDING

# Elimination within a band costs up to size * band². Past this it pays to look for a better way.
_QUICK = 10**7
_LEAKY = 0.04


@helper
def solve_block(
    chain: Process, members: Ints, place: Ints, known: Floats, transposed: np.bool_
) -> Floats:
    """Solve among `members`. `place` is scratch space: -1 for every state, before and after."""
    size, edges = len(members), 0
    for i in range(size):
        place[members[i]] = i
        edges += chain.offsets[members[i] + 1] - chain.offsets[members[i]]
    row, column = np.empty(edges, np.int64), np.empty(edges, np.int64)
    weight, leak = np.empty(edges), np.empty(size)
    edges = band = 0
    for i in range(size):
        leak[i] = chain.leak[members[i]]
        for edge in range(chain.offsets[members[i]], chain.offsets[members[i] + 1]):
            j = place[chain.target[edge]]
            if j < 0:
                leak[i] += chain.weight[edge]
            elif j != i:
                row[edges], column[edges], weight[edges] = i, j, chain.weight[edge]
                band = max(band, abs(i - j))
                edges += 1
    for i in range(size):
        place[members[i]] = -1
    row, column, weight = row[:edges], column[:edges], weight[:edges]
    if band <= 16 or 1.0 * size * band * band <= _QUICK:
        return _eliminate(row, column, weight, leak, known, band, transposed)
    if not transposed and _relax(row, column, weight, leak, known):
        return known
    with numba.objmode(solution="float64[::1]"):
        solution = _solve_wide(row, column, weight, leak, known, transposed)
    return solution


@tiered(lambda row, *_: 100 * len(row))
def _relax(row: Ints, column: Ints, weight: Floats, leak: Floats, x: Floats) -> bool:
    """Gauss-Seidel sweeps in place on `x`, if every state leaks enough to make them quick.

    Each sweep shrinks the error by the least leak or more, which bounds it by the last change.
    Each state must settle to its own scale, because a distant reward is worth very little.
    """
    size, least = len(x), 1.0
    known, scale, ends = np.empty(size), np.empty(size), np.zeros(size, np.int64)
    for i in range(size):
        known[i], scale[i], least = x[i], leak[i], min(least, leak[i])
    if least < _LEAKY:
        return False
    for edge in range(len(row)):
        scale[row[edge]] += weight[edge]
        ends[row[edge]] = edge + 1
    for _ in range(int(750 / least)):  # by then, any error has underflowed
        moving, edge = False, 0
        for i in range(size):
            total, terms = known[i], abs(known[i])
            while edge < ends[i]:
                term = weight[np.uint64(edge)] * x[np.uint64(column[np.uint64(edge)])]
                total, terms, edge = total + term, terms + abs(term), edge + 1
            total /= scale[i]
            moving |= abs(total - x[i]) * scale[i] > ROUNDING / 10 * least * terms
            x[i] = total
        if not moving:
            break
    return True


@tiered(lambda row, column, weight, leak, x, band, _: len(row) + len(x) * (1 + band) ** 2 / 3)
def _eliminate(
    row: Ints,
    column: Ints,
    weight: Floats,
    leak: Floats,
    x: Floats,
    band: int,
    transposed: np.bool_,
) -> Floats:
    """Gaussian elimination in a band, in place on `leak` and `x`, that never subtracts.

    Each pivot is the sum of the chances to leave its state (Grassmann, Taksar and Heyman), so the
    result stays accurate even if an episode lasts 10^100 steps.
    """
    size = len(x)
    # Entry (i, j) is at i * stride + j: the rows overlap outside the band, where they are empty.
    stride = min(2 * band, size)
    matrix = np.zeros(size * (stride + 1))
    for edge in range(len(row)):
        matrix[row[edge] * stride + column[edge]] += weight[edge]
    pivot = np.empty(size)
    for k in range(size):
        end = min(k + band + 1, size)
        upper = matrix[k * stride + k + 1 : k * stride + end]
        pivot[k] = leak[k]
        for j in range(len(upper)):
            pivot[k] += upper[j]
        if transposed:
            x[k] /= pivot[k]
            for j in range(len(upper)):
                x[k + 1 + j] += upper[j] * x[k]
        for i in range(k + 1, end):
            if matrix[i * stride + k] != 0:
                matrix[i * stride + k] = factor = matrix[i * stride + k] / pivot[k]
                leak[i] += factor * leak[k]
                if not transposed:
                    x[i] += factor * x[k]
                changed = matrix[i * stride + k + 1 : i * stride + end]
                for j in range(len(upper)):
                    changed[j] += factor * upper[j]
    for k in range(size - 1, -1, -1):
        for j in range(k + 1, min(k + band + 1, size)):
            entry = matrix[j * stride + k] if transposed else matrix[k * stride + j]
            if entry != 0:
                x[k] += entry * x[j]
        if not transposed:
            x[k] /= pivot[k]
    return x


def _solve_wide(
    row: Ints, column: Ints, weight: Floats, leak: Floats, known: Floats, transposed: np.bool_
) -> Floats:
    """Long thin chains suit elimination, and well-mixed ones, where it fills in, iteration.

    The result is NaN if no method is accurate.
    """
    from scipy import sparse
    from scipy.sparse import csgraph, linalg

    size = len(known)
    moves = sparse.csr_array((weight, (row, column)), shape=(size, size))
    place = np.argsort(order := csgraph.reverse_cuthill_mckee(moves))
    band = int(np.abs(place[row] - place[column]).max())
    system = sparse.diags_array(leak + moves.sum(axis=1)) - moves
    system = system.T if transposed else system

    if (unit := np.abs(known).max()) == 0:
        return known
    known = known / unit  # scipy's tests for a breakdown are absolute

    def error(x: Floats) -> float:
        """The residual. It bounds the error as a share of the largest sums."""
        return float(np.abs(system @ x - known).max())

    affordable = size * band <= 3 * 10**7 and size * band**2 <= 10**10
    if size * band**2 > max(_QUICK, 1000 * len(row)):
        # A guess that is nowhere zero keeps the method from breaking down on a sparse `known`.
        x: Floats = 1 + np.sin(np.arange(size))
        with np.errstate(all="ignore"):
            for tolerance in (1e-12, 1e-10, 1e-8):
                x = linalg.bicgstab(system, known, x, rtol=tolerance / 1000, maxiter=200)[0]
                if error(x) <= tolerance:
                    # Only elimination gets the digits of a state that is worth next to nothing.
                    terms = abs(system) @ np.abs(x) + np.abs(known)
                    if not affordable or (np.abs(system @ x - known) <= 1e-9 * terms).all():
                        return unit * x  # type: ignore[no-any-return]
                    break
    if affordable:
        x = _eliminate(
            place[row], place[column], weight, leak[order], known[order], band, transposed
        )[place]
    else:
        try:
            x = linalg.splu(system.tocsc()).solve(known)
        except RuntimeError:
            return np.full(size, np.nan)
        x = x if error(x) <= 1e-7 else np.full(size, np.nan)
    solution: Floats = unit * x
    return solution
