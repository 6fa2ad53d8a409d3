"""A noisy model is solved on its own states, and gives what its listed transitions give."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from committed_gym import Controller, Model, analysis
from committed_gym.analysis.optima.baseline import baseline
from committed_gym.analysis.solvers import phases
from committed_gym.analysis.solvers.values import Evaluator, uniform_policy
from random_models import random_pomdp


def noisy(seed):
    arrays = random_pomdp(seed, seed % 2 == 0, ending=seed % 3 == 0, illegal=seed % 5 == 0)
    # Rows need only sum to nearly 1, as those of files do.
    sensor = arrays["observation_probabilities"]
    sensor *= 1 + 5e-7 * np.random.default_rng(seed).random((*sensor.shape[:2], 1))
    return Model.from_arrays(**arrays, discount=[0.5, 0.95, 1][seed // 6 % 3])


def listed(model):
    """The same model, with its hidden states as its own."""
    columns = model.underlying.expanded()._asdict()
    kept = {name: getattr(model, name) for name in ("start", "features", "n_features", "discount")}
    return Model(**columns, **kept, legal=model.legal)


def many_observations(seed=0, states=4, seen=300):
    random = np.random.default_rng(seed)
    return Model.from_arrays(
        random.dirichlet(np.ones(states), (2, states)),
        random.normal(size=(states, 2)),
        observation_probabilities=random.dirichlet(np.ones(seen), (2, states)),
        discount=0.5,
    )


def check_values(model, seed):
    random, plain = np.random.default_rng(seed), listed(model)
    shape = 3, model.n_features
    controller = Controller(*random.integers([[[[model.n_actions]]], [[[3]]]], size=(2, *shape)))
    table = random.dirichlet(np.ones(model.n_actions), model.n_features)
    for horizon in None, 1, 7, 200, 10**6:
        for policy in controller, table:
            expected = analysis.evaluate(plain, policy, horizon)
            assert analysis.evaluate(model, policy, horizon) == pytest.approx(expected, rel=1e-9)
        expected = Evaluator(plain).value_scale(table, horizon)
        assert Evaluator(model).value_scale(table, horizon) == pytest.approx(expected, rel=1e-9)
    for horizon in None, 7:
        expected = analysis.mdp_value(plain, horizon)
        assert analysis.mdp_value(model, horizon) == pytest.approx(expected, rel=1e-9)


@pytest.fixture(scope="module")
def always_in_phases():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(phases, "_SAVING", 0)
        yield


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_values_in_phases_are_those_of_the_listed_transitions(always_in_phases, seed):
    model = noisy(seed)
    assert phases.phases_of(model) == 3
    check_values(model, seed)


def test_a_sensor_without_a_table_has_two_phases(always_in_phases):
    model = noisy(6).replace(reward=noisy(6).reward + 1)
    assert phases.phases_of(model) == 2
    check_values(model, 0)


@pytest.mark.parametrize("seed", [1, 7, 10, 12])
def test_the_ascent_and_the_baseline_work_in_phases(always_in_phases, seed):
    model, budget = noisy(seed), {"horizon": 6, "seconds": None, "nodes": 300}
    best, expected = (analysis.optimal_stochastic(m, **budget) for m in (model, listed(model)))
    assert best.value == pytest.approx(expected.value, rel=1e-6)
    assert best.value == pytest.approx(analysis.evaluate(listed(model), best.policy, 6))
    assert vars(baseline(model, 6)) == pytest.approx(vars(baseline(listed(model), 6)))


def test_solving_never_lists_the_transitions_between_hidden_states():
    model, budget = many_observations(), {"seconds": None, "nodes": 20}
    floor, ceiling = analysis.evaluate(model, uniform_policy(model)), analysis.mdp_value(model)
    for best in (
        analysis.optimal_reactive(model, **budget),
        analysis.optimal_stochastic(model, seconds=None, nodes=3),
        analysis.optimal_controller(model, 2, **budget),
        analysis.optimal_history(model, **budget),
    ):
        assert floor < best.value <= best.upper_bound <= ceiling + 1e-9
    baseline(model, 10)
    assert "_expanded" not in vars(model)
    assert len(model.row) == model.underlying.n_expanded
    assert "_expanded" in vars(model)


def test_cached_optima_belong_to_one_model():
    model = noisy(1)
    others = noisy(7), model.replace(discount=0.3), model.replace(features=model.features * 0)
    assert len({m.cache_key for m in (model, noisy(1), *others)}) == 4
