"""How well values on features can fit: EVM's four objectives, and CSBD's Theorem 3."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import linalg

from committed_gym.analysis.arguments import Horizon, model_and_horizon
from committed_gym.analysis.learning.limits import by_feature, feature_mdp, optimal_q
from committed_gym.analysis.learning.visits import reachable_states, regular_visits
from committed_gym.analysis.solvers.chains import chain_of, state_values
from committed_gym.analysis.solvers.phases import apart, matrices
from committed_gym.analysis.solvers.process import labels_of, own_rows
from committed_gym.analysis.solvers.values import Evaluator, policy_table, representable
from committed_gym.model import Model
from committed_gym.task import Env
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import expand, offsets_of, pieces, ranked, sums_by


class Objective:
    """A weighted mean of squared errors. Call it with a value for each feature."""

    def __init__(self, matrix: Any, target: Floats, weights: Floats) -> None:
        used = np.flatnonzero(weights)
        self._matrix = sparse.csr_array(matrix)[used]
        self._target, self._weights = target[used], weights[used]

    def __call__(self, values: ArrayLike) -> float:
        """The objective at these values."""
        given, features = checks.floats("values", values), self._matrix.shape[1]
        if given.shape != (features,) or not np.isfinite(given).all():
            raise ValueError(f"values must be {features} finite numbers, got {given!r}")
        return float(self._weights @ (self._matrix @ given - self._target) ** 2)

    @cached_property
    def minimizer(self) -> Floats:
        """The values with the least objective. They are 0 at features that do not matter."""
        values, used = np.zeros(self._matrix.shape[1]), np.unique(self._matrix.indices)
        matrix = self._matrix[:, used]
        # The normal equations square the condition number, so a square system skips them.
        square = matrix.shape[0] == len(used)
        left = sparse.eye_array(len(used)) if square else matrix.T * self._weights
        try:
            values[used] = linalg.splu((left @ matrix).tocsc()).solve(left @ self._target)
        except RuntimeError:
            raise ValueError("no single set of values minimises this objective") from None
        return values


@dataclass(frozen=True)
class Objectives:
    """The objectives of EVM section 4. Only the risks can be estimated from what an agent sees."""

    value_error: Objective
    value_risk: Objective
    bellman_error: Objective
    bellman_risk: Objective


def objectives(model: Env | Model, policy: ArrayLike, horizon: Horizon = "env") -> Objectives:
    """The four objectives for evaluating a reactive policy.

    States are weighted by the policy's visits in an episode. The values themselves have no horizon.

    Args:
        model: An env that has a model, or a `Model`.
        policy: A policy with no memory, as `evaluate` takes it.
        horizon: Count only the visits within this many steps. By default an env's own horizon.

    Returns:
        `value_error`, `value_risk`, `bellman_error` and `bellman_risk`. Each can be called with a
        value for each feature, and has a `minimizer`.
    """
    model, horizon = model_and_horizon(model, horizon)
    table, size = policy_table(model, policy), model.n_states
    visits = regular_visits(model, table, horizon).reshape(size, -1).sum(axis=1)
    evaluator = Evaluator(model)
    chain = chain_of(evaluator.process, evaluator.shares(table))
    values, cycling = state_values(chain, len(chain.stopping) - 1)
    representable(values[-1])
    if cycling.any():
        raise ValueError("this policy can go on for ever, so its objectives need a discount")
    mu = visits / visits.sum()
    mu_z = sums_by(model.features, mu, model.n_features)
    moves = sparse.csr_array((chain.weight, chain.target, chain.offsets), (len(values),) * 2)
    shows = sparse.eye_array(model.n_features, format="csr")[model.features]  # Φᵀ
    share = np.divide(mu, mu_z[model.features], out=np.zeros(size), where=mu > 0)
    posterior = (shows.T * share).tocsr()  # with one row, another format would multiply to a scalar
    following = sparse.eye_array(len(values), size) @ shows
    for _ in range(evaluator.phases):
        following = moves @ following
    residual, rewards, values = shows - following.tocsr()[:size], chain.reward[:size], values[:size]
    return Objectives(
        value_error=Objective(shows, values, mu),
        value_risk=Objective(sparse.eye_array(model.n_features), posterior @ values, mu_z),
        bellman_error=Objective(residual, rewards, mu),
        bellman_risk=Objective(posterior @ residual, posterior @ rewards, mu_z),
    )


@dataclass(frozen=True)
class MarkovGap:
    """CSBD's Theorem 3, with the hidden state in the place of the history.

    Attributes:
        distance: ε, the largest total variation between the law of the next feature and reward
            given a state and action, and their law given the feature and action.
        bound: ε times the span of the rewards, over (1 - γ)². The paper's span is 1.
        gap: The largest difference between q* and regular Q's limit. It is at most `bound`.
    """

    distance: float
    bound: float
    gap: float


def markov_gap(model: Env | Model, behavior: ArrayLike, horizon: Horizon = "env") -> MarkovGap:
    """How far from Markov the features of a discounted model are, and what that costs regular Q.

    Args:
        model: An env that has a model, or a `Model`, with a discount below 1.
        behavior: A distribution over actions for each feature.
        horizon: Count only the visits within this many steps. By default an env's own horizon.

    Returns:
        The `distance`, `bound` and `gap` of CSBD's Theorem 3.
    """
    model, horizon = model_and_horizon(model, horizon)
    table = policy_table(model, behavior, "behavior")
    if model.discount == 1:
        raise ValueError("Theorem 3 needs a discount below 1, such as model.replace(discount=0.99)")
    visits, labels = regular_visits(model, table, horizon), labels_of(model)
    rows = (reachable_states(model)[:, None] & model.legal[model.features]).ravel()
    totals = sums_by(labels, visits)[labels]
    if not totals[rows].all():
        raise ValueError("Theorem 3 needs a behaviour that tries every action in every feature")
    used = np.flatnonzero(rows)
    distance, span = _distance(model, used, visits[used] / totals[used])
    limit = optimal_q(feature_mdp(model, visits))[0].ravel()
    gap = float(np.abs(optimal_q(model)[0].ravel() - limit[labels])[rows].max())
    return MarkovGap(distance, distance * span / (1 - model.discount) ** 2, gap)


def _distance(model: Model, rows: Ints, shares: Floats) -> tuple[float, float]:
    """ε over some rows, which have these shares of their pairs, and the span of their rewards."""
    (moves, _), own = apart(model), own_rows(model.underlying.state_of, model.n_actions)[rows]
    moves = moves.take(np.flatnonzero(np.isin(moves.rows(model.n_actions), own)))
    # The law of the reward and the next feature, for each row of the user's states.
    rewards, reward = np.unique(moves.reward, return_inverse=True)
    keys, key = np.unique(moves.rows(model.n_actions) * len(rewards) + reward, return_inverse=True)
    sensor, width = by_feature(model, matrices(model)[1]), model.n_features + 1
    law = sparse.csr_array(
        (moves.probability, (key, moves.next_state)), (len(keys), sensor.shape[0])
    )
    law = (law @ sensor).tocoo()
    row, reward = np.divmod(keys[law.row], len(rewards))
    outcomes, outcome = ranked(reward * width + law.col, len(rewards) * width)
    offsets = offsets_of(row, int(own.max()) + 1)
    low, high = offsets[own], offsets[own + 1]

    labels, distance = labels_of(model)[rows], 0.0
    order, bounds = np.argsort(labels, kind="stable"), offsets_of(labels, model.legal.size)
    for pairs in pieces(sums_by(labels, high - low)):
        part = order[bounds[pairs[0]] : bounds[pairs[-1] + 1]]
        source, entry = expand(low[part], high[part])
        cases = (labels[part] - pairs[0])[source] * len(outcomes) + outcome[entry]
        case, given_state = ranked(cases, len(pairs) * len(outcomes))[1], law.data[entry]
        given_feature = sums_by(case, given_state * shares[part][source])[case]
        excess = sums_by(source, (given_state - given_feature).clip(0, None))
        distance = float(excess.max(initial=distance))
    # After its end, an episode pays 0 for ever.
    ends = (law.col == model.n_features).any()
    return distance, float(np.ptp(np.append(rewards, 0) if ends else rewards))
