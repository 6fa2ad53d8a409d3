"""The fixed point of TD(λ) on features, and the λ-discrepancy.

Allen et al. (2024), "Mitigating Partial Observability in Sequential Decision Processes via the
Lambda Discrepancy". With D the visits to each (x, a), Φ the map from those pairs to (z, a), P their
transitions under the policy π, and K = (I − γλP)⁻¹, the values solve

    ΦᵀD(I − γP)KΦ Q = ΦᵀDK R.

K is dense, so this module solves the same equations in terms of the mean λ-return G:

    Q(z, a) = Σₓ μ(x | z) G(x, a)          G(x, a) = E[r + γ U(x′) | x, a]
    v(z) = Σₐ π(a | z) Q(z, a)             U(x) = λ Σₐ π(a | z) G(x, a) + (1 − λ) v(z)

They are the values of a chain that follows π, but on each arrival, with probability 1 − λ, draws
its state afresh from those that look alike. It is as sparse as the model.

Unlike in Allen et al.'s code, the visits are not discounted, since a learner's updates are not.
A horizon limits the visits alone. A return goes on past it, up to a feature that has no visits.
"""

import numpy as np
from numpy.typing import ArrayLike

from committed_gym.analysis.arguments import Horizon, model_and_horizon
from committed_gym.analysis.learning.limits import with_ties
from committed_gym.analysis.learning.visits import regular_visits
from committed_gym.analysis.solvers.chains import chain_of, state_values
from committed_gym.analysis.solvers.policy_iteration import action_values
from committed_gym.analysis.solvers.process import Process, make_process
from committed_gym.analysis.solvers.tolerance import TIE
from committed_gym.analysis.solvers.values import Evaluator, policy_table
from committed_gym.model import Model
from committed_gym.task import Env
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import groups_of, sums_by


def td_values(
    model: Env | Model, policy: ArrayLike, lambda_: float, horizon: Horizon = "env"
) -> Floats:
    """The table, of shape (features, actions), to which TD(λ) converges under a reactive policy.

    This is Sarsa(λ) with accumulating traces and a fixed policy. States are weighted by the
    policy's visits in an episode. The values themselves have no horizon, so with λ above 0 they
    are those of a learner whose returns are not cut short.

    Args:
        model: An env that has a model, or a `Model`.
        policy: A policy with no memory, as `evaluate` takes it.
        lambda_: From 0, which learns from the next entry of the table, to 1, which learns from
            whole returns.
        horizon: Count only the visits within this many steps. By default an env's own horizon.

    Returns:
        The table. Entries that are never visited are 0, and an illegal action is worth -inf.

    >>> from committed_gym.envs.tmaze import tmaze
    >>> [td_values(tmaze(), [1, 1, 1, 0], lambda_)[0, 1].round(9).item() for lambda_ in (0, 1)]
    [0.95, 3.0]
    """
    lambda_ = checks.real("lambda_", lambda_, 0, 1)
    model, horizon = model_and_horizon(model, horizon)
    q, value_scale = _Evaluation(model, policy, horizon).fixed_point(lambda_)
    return with_ties(np.where(model.legal, q, -np.inf), value_scale)


def lambda_discrepancy(model: Env | Model, policy: ArrayLike, horizon: Horizon = "env") -> float:
    """How far `td_values` at λ = 0 is from that at λ = 1. It is 0 where the features are Markov.

    Args:
        model: An env that has a model, or a `Model`.
        policy: A policy with no memory, as `evaluate` takes it.
        horizon: Count only the visits within this many steps. By default an env's own horizon.

    Returns:
        The root of the mean squared difference, with each entry weighted by its visits.

    >>> from committed_gym.envs.tmaze import tmaze
    >>> lambda_discrepancy(tmaze(), [1, 1, 1, 0]) > 0
    True
    """
    model, horizon = model_and_horizon(model, horizon)
    evaluation = _Evaluation(model, policy, horizon)
    (q_0, value_scale), (q_1, _) = evaluation.fixed_point(0), evaluation.fixed_point(1)
    weights = np.sqrt(evaluation.visits / evaluation.visits.sum())
    discrepancy, scale = (np.hypot.reduce(weights * x, axis=None) for x in (q_1 - q_0, value_scale))
    return float(discrepancy) if discrepancy > TIE * scale else 0.0


class _Evaluation:
    """What the fixed points of one policy share.

    Attributes:
        visits: (features, actions) The visits in an episode.
    """

    def __init__(self, model: Model, policy: ArrayLike, horizon: int | None) -> None:
        table, evaluator = policy_table(model, policy), Evaluator(model)
        visits = regular_visits(model, table, horizon).reshape(model.n_states, -1).sum(axis=1)
        totals = sums_by(model.features, visits, model.n_features)
        self.visits = totals[:, None] * table
        self._mu = visits / np.where(totals > 0, totals, 1)[model.features]
        self._model, self._process, self._labels = model, evaluator.process, evaluator.labels
        self._chain = chain_of(evaluator.process, evaluator.shares(table))

    def fixed_point(self, lambda_: float) -> tuple[Floats, Floats]:
        """Q, and the size of the terms that add up to each entry."""
        model, process, size = self._model, self._process, len(self._chain.stopping)
        chain = _redrawing(self._chain, model.features, self._mu, lambda_, model.n_features)
        values, cycling = state_values(chain, size + model.n_states)
        if cycling.any() or not np.isfinite(values).all():
            raise ValueError(
                f"TD({lambda_:g}) has no single fixed point: with a discount of "
                f"{model.discount:g}, the returns that it learns from can go on for ever, or "
                "nearly. Give a policy that ends its episodes, or a discount, as in "
                "model.replace(discount=0.99)"
            )
        u = np.append(values[size : size + model.n_states], values[model.n_states : size])
        unsigned = process._replace(reward=np.abs(process.reward))
        return self._mean(action_values(process, u)), self._mean(action_values(unsigned, np.abs(u)))

    def _mean(self, by_choice: Floats) -> Floats:
        """The mean over the states of each feature, or 0 for an entry with no visits."""
        weighted = self._mu.repeat(self._model.n_actions) * by_choice[: len(self._labels)]
        means = sums_by(self._labels, weighted, self.visits.size).reshape(self.visits.shape)
        return np.where(self.visits > 0, means, 0.0)


def _redrawing(chain: Process, features: Ints, mu: Floats, lambda_: float, count: int) -> Process:
    """A policy's chain, then a node for U at each hidden state, then one for v at each feature."""
    size, x = len(chain.stopping), np.arange(len(features))
    u, v = size + x, size + len(x) + features
    visited = sums_by(features, mu, count) > 0
    arrives = chain.target < len(x)
    edges = [
        (groups_of(chain.offsets), chain.target + size * arrives, chain.weight),
        (u, x, lambda_ * visited[features]),
        (u, v, (1 - lambda_) * visited[features]),
        (v, x, mu),
    ]
    source, target, weight = map(np.concatenate, zip(*edges, strict=True))
    stopping = np.concatenate([chain.stopping, ~visited[features], ~visited], dtype=float)
    reward = np.append(chain.reward, np.zeros(len(x) + count))
    return make_process(np.arange(len(stopping)), source, target, weight, stopping, reward)
