"""`td_values` and `lambda_discrepancy`, against dense matrices, TD(λ) runs and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from committed_gym import Controller, Model, ModelEnv, model_of
from committed_gym.analysis import greedy_policy, lambda_discrepancy, q_limit, td_values
from committed_gym.analysis.solvers.phases import phases_of
from committed_gym.wrappers import FirstObservationMemory, Options
from helpers import make
from random_models import awkward_model, random_model, random_pomdp, typical_model

SEEDS, LAMBDAS = st.integers(0, 10**6), st.sampled_from([0, 0.3, 0.9, 1])
RIGHT_THEN_UP = [1, 1, 1, 0]


def random_policy(model, seed):
    weights = (0.3 + np.random.default_rng(seed).random(model.legal.shape)) * model.legal
    return weights / weights.sum(axis=1, keepdims=True)


def by_matrices(model, policy, lambda_, horizon=None):
    """Q and its visits, from ΦᵀD(I − γP)KΦ Q = ΦᵀDK R. A singular system gives None."""
    rows, pi, gamma = model.n_states * model.n_actions, policy[model.features], model.discount
    moves = np.zeros((rows, model.n_states + 1))
    np.add.at(moves, (model.row, model.next_state), model.probability)
    p = (moves[:, :-1, None] * pi).reshape(rows, rows)
    r = np.bincount(model.row, model.probability * model.reward)
    d = mass = (model.start[:, None] * pi).ravel()
    for _ in range((horizon or 300) - 1):
        d = d + (mass := mass @ p)
    phi = np.kron(np.eye(model.n_features)[model.features], np.eye(model.n_actions))
    visits, q = phi.T @ d, np.zeros(policy.size)
    kept = phi @ visits > 0
    phi, p, one = phi[kept][:, visits > 0], p[kept][:, kept], np.eye(kept.sum())
    if np.linalg.svdvals(one - gamma * lambda_ * p).min() < 1e-12:
        return None
    left = phi.T * d[kept] @ np.linalg.inv(one - gamma * lambda_ * p) / visits[visits > 0, None]
    if np.linalg.svdvals(system := left @ (one - gamma * p) @ phi).min() < 1e-12:
        return None
    q[visits > 0] = np.linalg.solve(system, left @ r[kept])
    return q.reshape(policy.shape), visits.reshape(policy.shape)


def td_run(model, policy, lambda_, steps, lanes=2000):
    """Sarsa(λ) with accumulating traces, in many episodes at once: its mean over the last half."""
    random, lane = np.random.default_rng(0), np.arange(lanes)
    bounds = np.append(0, model.probability.cumsum())

    def draw(probabilities):
        return (probabilities.cumsum(axis=-1) < random.random((lanes, 1))).sum(axis=1)

    q, mean, traces = np.zeros(policy.size), 0, np.zeros((lanes, policy.size))
    state = draw(model.start)
    action = draw(policy[model.features[state]])
    for step in range(steps):
        pair = model.features[state] * model.n_actions + action
        edge = bounds.searchsorted(state * model.n_actions + action + random.random(lanes)) - 1
        ended = model.next_state[edge] == model.terminal
        state = np.where(ended, draw(model.start), model.next_state[edge])
        action = draw(policy[model.features[state]])
        later = q[model.features[state] * model.n_actions + action] * ~ended
        traces[lane, pair] += 1
        q += 0.5 / lanes * (model.reward[edge] + model.discount * later - q[pair]) @ traces
        traces *= model.discount * lambda_ * ~ended[:, None]
        mean += q * (step >= steps // 2) / (steps // 2)
    return mean.reshape(policy.shape)


@pytest.mark.parametrize(("seed", "discount"), [(0, 1), (1, 0.9), (2, 1)])
def test_long_td_runs_reach_the_values(seed, discount):
    model = random_model(seed, states=7, features=2, discount=discount)
    policy = random_policy(model, seed)
    tables = [td_values(model, policy, lambda_) for lambda_ in (0, 0.7, 1)]
    for own, lambda_ in enumerate((0, 0.7, 1)):
        errors = np.abs(td_run(model, policy, lambda_, 800) - tables).max(axis=(1, 2))
        assert errors[own] < 0.03
        assert errors.argmin() == own


@given(SEEDS, LAMBDAS, st.sampled_from([1, 0.9, 0]), st.sampled_from([None, 1, 2, 7]))
def test_the_values_solve_their_equations(seed, lambda_, discount, horizon):
    model = typical_model(seed).replace(discount=discount)
    policy = random_policy(model, seed)
    if seed % 3 == 0:
        policy = greedy_policy(policy)
    expected, visits = by_matrices(model, policy, lambda_, horizon)
    assert td_values(model, policy, lambda_, horizon) == pytest.approx(expected, abs=1e-9)
    q_0, q_1 = (by_matrices(model, policy, end, horizon)[0] for end in (0, 1))
    discrepancy = np.average((q_1 - q_0) ** 2, weights=visits) ** 0.5
    assert lambda_discrepancy(model, policy, horizon) == pytest.approx(discrepancy, abs=1e-8)


@settings(max_examples=150)
@given(SEEDS, LAMBDAS)
def test_exactly_the_singular_systems_are_refused(seed, lambda_):
    model = awkward_model(seed)
    policy = greedy_policy(random_policy(model, seed))
    if (expected := by_matrices(model, policy, lambda_, 6)) is None:
        with pytest.raises(ValueError, match=r"no single fixed point.*discount"):
            td_values(model, policy, lambda_, 6)
    else:
        assert td_values(model, policy, lambda_, 6) == pytest.approx(expected[0], abs=1e-9)


@given(SEEDS, LAMBDAS)
def test_noisy_models_with_illegal_actions(seed, lambda_):
    model = Model.from_arrays(**random_pomdp(seed, True, seed % 2, illegal=True), discount=0.9)
    expected = by_matrices(model, random_policy(model, seed), lambda_, 9)[0]
    found = td_values(ModelEnv(model, horizon=9), random_policy(model, seed), lambda_)
    assert found == pytest.approx(np.where(model.legal, expected, -np.inf), abs=1e-9)
    assert np.isfinite(lambda_discrepancy(model, random_policy(model, seed), 9))


def test_many_observations_are_not_multiplied_out(monkeypatch):
    random = np.random.default_rng(0)
    model = Model.from_arrays(
        random.dirichlet(np.ones(6) / 3, (2, 6)),
        random.normal(size=(6, 2)),
        np.eye(6)[0],
        observation_probabilities=random.dirichlet(np.ones(40), (2, 6)),
        discount=0.9,
    )
    monkeypatch.setattr("committed_gym.analysis.solvers.phases._SAVING", 1)
    assert phases_of(model) == 3
    policy = random_policy(model, 0)
    found = td_values(model, policy, 0.6, horizon=20)
    assert "joint" not in vars(model.underlying)
    assert found == pytest.approx(by_matrices(model, policy, 0.6, 20)[0], abs=1e-9)


@given(SEEDS, st.sampled_from([None, 2, 7]))
def test_td_0_is_regular_qs_limit_where_the_max_is_the_policys_own_action(seed, horizon):
    model = typical_model(seed)
    gaining = model.replace(reward=np.abs(model.reward))
    fixed = greedy_policy(random_policy(model, seed))
    limit = q_limit(gaining, fixed, committed=False, horizon=horizon)
    assert td_values(gaining, fixed, 0, horizon) == pytest.approx(limit)

    mix, alone = random_policy(model, seed)[0], np.ones((model.n_features, 1))
    limit = q_limit(model_of(Options(ModelEnv(model), [mix])), alone, False, horizon)
    assert td_values(model, alone * mix, 0, horizon) @ mix == pytest.approx(limit[:, 0])


@given(SEEDS, st.sampled_from([None, 1, 2, 7]), st.sampled_from([1e-200, 1, 1e100]))
def test_a_fully_observed_model_has_no_discrepancy(seed, horizon, unit):
    model = typical_model(seed).fully_observed()
    model = model.replace(reward=unit * model.reward)
    assert lambda_discrepancy(model, random_policy(model, seed), horizon) == 0


@pytest.mark.parametrize("length", [1, 10, 300])
def test_the_tmaze_has_one_while_it_hides_what_decides_the_return(length):
    # TD(0) loses the cue in the hall, so both cues miss their returns by half of 4 - (-0.1).
    # It also values the hall as its first cell, where TD(1) takes the middle one.
    maze, hall = make("TMaze", length=length), (length - 1) / 2 / (length + 1)
    expected = np.average([2.05**2, hall**2, 0], weights=[1, length, 1]) ** 0.5
    assert lambda_discrepancy(maze, RIGHT_THEN_UP) == pytest.approx(expected)
    for lambda_ in 0, 0.5, 1:
        known = 2.05 * lambda_ ** (length + 1)
        cues = td_values(maze, RIGHT_THEN_UP, lambda_)[:2, 1]
        assert cues == pytest.approx([0.95 + known, 0.95 - known])
    remembering = FirstObservationMemory(make("TMaze", length=length, step_reward=0))
    policy = [RIGHT_THEN_UP[seen] for _, seen in remembering.memories]
    assert lambda_discrepancy(remembering, policy) == 0


def test_units_scale_the_discrepancy():
    model = model_of(make("TMaze"))
    tiny = lambda_discrepancy(model.replace(reward=1e-200 * model.reward), RIGHT_THEN_UP)
    assert tiny * 1e200 == pytest.approx(lambda_discrepancy(model, RIGHT_THEN_UP))


def test_arms_that_tie_get_the_same_number():
    q = td_values(make("TMaze"), np.full((4, 4), 0.25), 0.7)
    assert q[3, 0] == q[3, 2] == pytest.approx(1.95)


def test_bad_arguments_are_named():
    maze = make("TMaze")
    for lambda_ in -0.1, 1.5, np.nan, "0.5", None:
        with pytest.raises(ValueError, match="lambda_ must be a finite number from 0 to 1"):
            td_values(maze, RIGHT_THEN_UP, lambda_)
    with pytest.raises(ValueError, match="policy must have no memory"):
        lambda_discrepancy(maze, Controller(actions=[[1] * 4, [0] * 4], memories=[[1] * 4] * 2))
    with pytest.raises(ValueError, match="Give a horizon"):
        td_values(model_of(maze), [3] * 4, 0.5)
