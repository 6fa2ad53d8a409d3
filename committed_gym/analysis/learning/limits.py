"""What Q-learning converges to under a fixed behaviour (EVM Lemma 5.2, CSBD Theorem 1)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from committed_gym.analysis.arguments import Horizon, model_and_horizon
from committed_gym.analysis.learning.visits import committed_visits, regular_visits, stuck_pairs
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.phases import apart, matrices, phases_of
from committed_gym.analysis.solvers.policy_iteration import Solver, action_values
from committed_gym.analysis.solvers.process import labels_of, mdp_process, own_rows, row_means
from committed_gym.analysis.solvers.tolerance import tied
from committed_gym.analysis.solvers.values import policy_table, representable
from committed_gym.formats.transitions import Transitions
from committed_gym.model import Model
from committed_gym.policies.table import evenly, greedy
from committed_gym.task import Env
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import sums_by


def q_limit(
    model: Env | Model, behavior: ArrayLike, committed: bool = True, horizon: Horizon = "env"
) -> Floats:
    """The table, of shape (features, actions), to which Committed or regular Q-learning converges.

    It is the optimal Q of the MDP on features that the learner's updates sample. Committed Q's
    visits carry its weight γ^τ. Entries that are never visited are 0. To Committed Q, an
    action that can never leave its feature is worth its reward for ever, or until the horizon.
    An illegal action is worth -inf. If all legal ones are too, they get the lowest finite float.

    Args:
        model: An env that has a model, or a `Model`.
        behavior: A distribution over actions for each feature. It is restricted to the legal ones.
        committed: False for regular Q-learning.
        horizon: Count only the visits within this many steps. By default an env's own horizon.

    Returns:
        The table. Actions whose values tie get exactly the same number.

    >>> from committed_gym.envs.corridors import corridor
    >>> (q_limit(corridor(5), [[0.5, 0.5], [0.5, 0.5]]).round(9) + 0).tolist()
    [[-1.0, 0.0], [0.0, 1.0]]
    """
    model, horizon = model_and_horizon(model, horizon)
    table = policy_table(model, behavior, "behavior")
    return fixed_point(model, table, checks.flag("committed", committed), horizon, Clock(None))


def fixed_point(
    model: Model, behavior: Floats, committed: bool, horizon: int | None, clock: Clock
) -> Floats:
    """`q_limit`, which raises `OutOfTimeError` when the clock runs out."""
    if committed:
        visits = committed_visits(model, behavior, horizon, model.discount, clock)
        mdp = _with_walls(feature_mdp(model, visits), stuck_pairs(model), horizon)
    else:
        mdp = feature_mdp(model, regular_visits(model, behavior, horizon, clock))
    q = with_ties(*optimal_q(mdp))
    # Where an action is illegal, a legal one must be above it.
    hopeless = (q.max(axis=1, keepdims=True) == -np.inf) & ~model.legal.all(axis=1, keepdims=True)
    return np.where(model.legal, np.where(hopeless, np.finfo(float).min, q), -np.inf)


def with_ties(q: Floats, value_scale: Floats) -> Floats:
    """A table in which the actions that tie with a feature's best have exactly its value."""
    first = np.arange(len(q)), q.argmax(axis=1)
    best = q[first][:, None]
    return np.where(tied(q, best, np.maximum(value_scale, value_scale[first][:, None])), best, q)


def _with_walls(mdp: Model, stuck: Bools, horizon: int | None) -> Model:
    """Under the escape rule, a pair that can never leave its feature earns its reward for ever."""
    walls = stuck[mdp.row]
    if not walls.any():
        return mdp
    steps = 1 / (1 - mdp.discount) if mdp.discount < 1 else horizon or mdp.default_horizon
    return mdp.replace(
        next_state=np.where(walls, mdp.terminal, mdp.next_state),
        reward=np.where(walls, steps, 1) * mdp.reward,
    )


def greedy_policy(q: ArrayLike) -> Floats:
    """The policy that takes an action of the highest value. Tied actions are equally likely.

    Args:
        q: (features, actions) A table of action values.

    Returns:
        The probability of each action for each feature, which `evaluate` takes.
    """
    table = checks.floats("q", q)
    if table.ndim != 2 or table.size == 0 or np.isnan(table).any():
        raise ValueError(f"q must be a (features, actions) table without NaN, got {table!r}")
    return evenly(greedy(table))


def optimal_q(model: Model) -> tuple[Floats, Floats]:
    """q* of the MDP behind a model, and each entry's value scale. Both are (states, actions)."""
    solver, state_of = Solver(mdp_process(model)), model.underlying.state_of
    solution = solver.solve(solver.everything)
    representable(solution.values[state_of].min())
    tables = action_values(solver.process, solution.values), solver.value_scale(solution)
    q, value_scale = (table[:-1].reshape(-1, model.n_actions)[state_of] for table in tables)
    return q, value_scale


def feature_mdp(model: Model, visits: Floats) -> Model:
    """The MDP on features in which a pair acts like its rows, mixed in proportion to `visits`.

    A legal pair with no visits ends the episode and pays nothing.
    """
    labels, pairs = labels_of(model), model.n_features * model.n_actions
    totals = sums_by(labels, visits, pairs)
    shares = np.divide(visits, totals[labels], out=np.zeros(len(labels)), where=visits > 0)
    unvisited = np.flatnonzero(totals == 0)
    moves = (_mixed if phases_of(model) == 1 else _mixed_apart)(model, shares)
    feature, action = np.divmod(unvisited, model.n_actions)
    return Model(
        state=np.append(moves.state, feature),
        action=np.append(moves.action, action),
        probability=np.append(moves.probability, np.ones(len(unvisited))),
        next_state=np.append(moves.next_state, np.full(len(unvisited), model.n_features)),
        reward=np.append(moves.reward, np.zeros(len(unvisited))),
        start=sums_by(model.features, model.start, model.n_features),
        features=np.arange(model.n_features),
        discount=model.discount,
        default_horizon=model.default_horizon,
        legal=model.legal if model.has_illegal_actions else None,
        state_names=model.feature_names,
        feature_names=model.feature_names,
        action_names=model.action_names,
    )


def _mixed(model: Model, shares: Floats) -> Transitions:
    """The transitions between features, with each row weighted by its share of its pair."""
    probability, shown = shares[model.row] * model.probability, model.observations[model.next_state]
    return Transitions(model.features[model.state], model.action, probability, shown, model.reward)


def _mixed_apart(model: Model, shares: Floats) -> Transitions:
    """The same as a product of matrices. Each transition pays the mean reward of its pair."""
    from scipy.sparse import csr_array

    labels, rows = labels_of(model), own_rows(model.underlying.state_of, model.n_actions)
    own, (moves, sensor) = apart(model)[0], matrices(model)
    reward = _means(own.rows(model.n_actions), own.probability, own.reward)
    reward = _means(labels, shares, reward[rows])
    mixture = csr_array((shares, (labels, rows)), (model.legal.size, moves.shape[0]))
    mixed = (mixture @ moves @ by_feature(model, sensor)).tocoo()
    feature, action = np.divmod(mixed.row, model.n_actions)
    return Transitions(feature, action, mixed.data, mixed.col, reward[mixed.row])


def by_feature(model: Model, sensor: Any) -> Any:
    """A sparse matrix over the hidden states and the end, summed over those that look alike."""
    from scipy.sparse import eye_array

    return sensor @ eye_array(model.n_features + 1, format="csr")[model.observations]


def _means(row: Ints, probability: Floats, reward: Floats) -> Floats:
    return row_means(row, probability, reward, np.ones(len(row), dtype=bool), 1.0)[1]
