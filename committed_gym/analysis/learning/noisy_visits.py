"""A learner's visits under a sensor with many observations, with T and O applied in turn.

The probability x of each place moves by a matrix with no negative entry. So once a step multiplies
every entry of x by a ratio between λ and Λ, so does each later step (Collatz and Wielandt). The
visits that remain then lie between two geometric sums, and stepping stops when those agree.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from committed_gym.analysis.solvers.clock import check_time
from committed_gym.analysis.solvers.horizons import UNDERFLOW
from committed_gym.analysis.solvers.phases import matrices
from committed_gym.analysis.solvers.process import own_rows
from committed_gym.analysis.solvers.tolerance import CANCELS, EPSILON, TAIL
from committed_gym.model import Model
from committed_gym.utils.checks import Bools, Floats
from committed_gym.utils.indexing import expand, pieces, sums_by

# A step takes the time of so many edges, besides its own.
_OVERHEAD = 50_000


def visits_by_steps(
    model: Model,
    behavior: Floats,
    holds: Bools | None,
    discount: float,
    horizon: int | None,
    budget: float,
) -> Floats | None:
    """The visits to each of the model's rows, or None if that needs more than `budget` edges.

    After the rows in `holds`, the action is repeated while the feature stays. A visit on the τ-th
    repeat counts `discount`^τ.
    """
    from scipy.sparse import csr_array

    states, actions = model.n_states, model.n_actions
    (moves, sensor), drawn = matrices(model), behavior[model.features].ravel()
    rows = own_rows(model.underlying.state_of, actions)
    stay = (
        csr_array((len(rows), len(rows))) if holds is None else _stays(model, moves, sensor, holds)
    )
    moves, sensor = moves.T, sensor.T

    # x has the probability of a draw in each state, that of a repeat in each row, and its weight.
    def step(x: Floats) -> Floats:
        draws, repeats, weights = np.split(x, [states, states + len(rows)])
        fresh = draws.repeat(actions) * drawn
        arrive = (sensor @ (moves @ sums_by(rows, fresh + repeats, moves.shape[1])))[:-1]
        repeats, weights = (stay @ np.column_stack([fresh + repeats, fresh + weights])).T
        draws = arrive - repeats.reshape(states, actions).sum(axis=1)
        draws[draws <= CANCELS * arrive] = 0
        return np.concatenate([draws, repeats, discount * weights])

    steps = budget / (moves.nnz + sensor.nnz + 2 * stay.nnz + 20 * len(rows) + _OVERHEAD)
    total = _sum(step, np.append(model.start, np.zeros(2 * len(rows))), horizon, int(steps))
    return None if total is None else total[:states].repeat(actions) * drawn + total[-len(rows) :]


def _stays(model: Model, moves: Any, sensor: Any, holds: Bools) -> Any:
    """[next row, row] The probability that the feature stays as it is, for the rows in `holds`."""
    from scipy.sparse import csc_array, hstack

    own, actions, width = model.underlying, model.n_actions, model.n_features + 1
    # The sensor's entries, sorted by their row and the observation that they show.
    entries = sensor.tocoo()
    keys = entries.row.astype(np.int64) * width + model.observations[entries.col]
    order = np.argsort(keys, kind="stable")
    keys, hidden, likelihood = keys[order], entries.col[order], entries.data[order]
    rows, blocks = own_rows(own.state_of, actions), []
    for part in pieces(np.diff(moves.indptr)[rows]):
        check_time()
        low = moves.indptr[rows[part]]
        source, edge = expand(low, np.where(holds[part], moves.indptr[rows[part] + 1], low))
        wanted = moves.indices[edge].astype(np.int64) * width
        wanted += model.features[part // actions][source]
        which, entry = expand(keys.searchsorted(wanted), keys.searchsorted(wanted, "right"))
        source = source[which]
        places = hidden[entry] * actions + part[source] % actions, source
        probability = moves.data[edge[which]] * likelihood[entry]
        blocks.append(csc_array((probability, places), (len(holds), len(part))))
    return hstack(blocks, "csc")


def _sum(
    step: Callable[[Floats], Floats], x: Floats, horizon: int | None, most: int
) -> Floats | None:
    """The sum of x over the steps within a horizon, or None if `most` steps do not settle it."""
    total, left = x.copy(), math.inf if horizon is None else horizon - 1
    for _ in range(most):
        if left == 0:
            return total
        check_time()
        before, x, left = x, step(x), left - 1
        x[x < UNDERFLOW] = 0
        total += x
        if not x.any():
            return total
        if x[before == 0].any():
            continue
        ratios = x[before > 0] / before[before > 0]
        low = _geometric(ratios.min() * (1 - 2 * EPSILON), left)
        high = _geometric(ratios.max() * (1 + 2 * EPSILON), left)
        if high < 1 / CANCELS and ((high - low) * x <= TAIL / 10 * (total + low * x)).all():
            return total + x * (low + high) / 2
        if np.ptp(ratios) <= CANCELS and left > most:  # only rounding keeps the two sums apart
            return None
    return None


def _geometric(ratio: float, count: float) -> float:
    """ratio + ratio² + ..., with `count` terms."""
    if ratio in (0, 1) or count == 0:
        return count if ratio == 1 else 0.0
    return ratio * math.expm1(min(count * math.log(ratio), 100)) / (ratio - 1)
