"""The linear system x = b + P x, or its transpose, on states that a chain is sure to leave."""

import numba
import numpy as np

from committed_gym._support.checks import Floats, Ints
from committed_gym._support.compiled import helper, jit
from committed_gym.analysis.solvers.process import Process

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


@helper
def _relax(row: Ints, column: Ints, weight: Floats, leak: Floats, x: Floats) -> bool:
    """Gauss-Seidel sweeps in place on `x`, if every state leaks enough to make them quick.

    Each sweep shrinks the error by the least leak or more, which bounds it by the last change.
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
    for _ in range(int(40 / least)):
        change, largest, edge = 0.0, 0.0, 0
        for i in range(size):
            total = known[i]
            while edge < ends[i]:
                total += weight[np.uint64(edge)] * x[np.uint64(column[np.uint64(edge)])]
                edge += 1
            total /= scale[i]
            change, largest, x[i] = max(change, abs(total - x[i])), max(largest, abs(total)), total
        if change <= 1e-13 * least * largest:
            break
    return True


@jit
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

    scale = np.abs(known).max()

    def error(x: Floats) -> float:
        """The residual, as a share of `known`. It bounds the error as a share of the sums' size."""
        return float(np.abs(system @ x - known).max() / scale)

    if scale == 0:
        return known
    if size * band**2 > max(_QUICK, 1000 * len(row)):
        # A guess that is nowhere zero keeps the method from breaking down on a sparse `known`.
        x: Floats = scale * (1 + np.sin(np.arange(size)))
        with np.errstate(all="ignore"):
            for tolerance in (1e-12, 1e-10, 1e-8):
                x = linalg.bicgstab(system, known, x, rtol=tolerance / 1000, maxiter=200)[0]
                if error(x) <= tolerance:
                    return x
    if size * band <= 3 * 10**7 and size * band**2 <= 10**10:
        x = _eliminate(
            place[row], place[column], weight, leak[order], known[order], band, transposed
        )
        return x[place]
    try:
        x = linalg.splu(system.tocsc()).solve(known)
    except RuntimeError:
        return np.full(size, np.nan)
    return x if error(x) <= 1e-7 else np.full(size, np.nan)
