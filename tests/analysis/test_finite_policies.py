"""Tables, tables of probabilities and controllers are scored exactly, compiled or not."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brute_force
from committed_gym import Controller, ModelEnv, StochasticPolicy, TablePolicy, analysis
from committed_gym.analysis.solvers import chains, horizons, linear, policy_iteration, values
from committed_gym.analysis.solvers.lazy_compilation import LazyJit
from helpers import model, uniform
from random_models import awkward_model, random_model

seeds = st.integers(0, 10**6)


def any_model(seed):
    return awkward_model(seed) if seed % 3 else random_model(seed, 5, 3, 2, 1 + seed % 2)


def any_controller(made, size, random):
    shape = size, made.n_features
    return Controller(
        random.integers(made.n_actions, size=shape), random.integers(size, size=shape)
    )


@settings(max_examples=200)
@given(seeds, st.sampled_from([1, 2, 3, 9]), st.sampled_from([None, None, 1, 2, 37, 300]))
def test_a_controller_has_the_value_of_its_product_model(seed, size, horizon):
    made = any_model(seed)
    policy = any_controller(made, size, np.random.default_rng(seed))
    expected = brute_force.controller_value(made, policy.actions, policy.memories, horizon)
    assert analysis.evaluate(made, policy, horizon) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_exact_scores_agree_with_simulation(seed):
    made, random = random_model(seed, discount=0.9), np.random.default_rng(seed)
    env = ModelEnv(made, horizon=6)
    env.reset(seed=seed)
    for policy in (
        any_controller(made, 3, random),
        StochasticPolicy(random.dirichlet([1, 1], 3)),
        TablePolicy([[0, 0], [1, 0], [0, 1]]),
    ):
        returns = np.zeros(3000)
        for episode in range(len(returns)):
            observation, weight, over = env.reset()[0], 1.0, False
            policy.reset()
            while not over:
                observation, reward, *ends, _ = env.step(policy(observation))
                returns[episode] += weight * reward
                weight, over = 0.9 * weight, any(ends)
        error = returns.std() / np.sqrt(len(returns))
        assert analysis.evaluate(made, policy, 6) == pytest.approx(returns.mean(), abs=4 * error)


@given(seeds, st.sampled_from([None, 20, 400]))
def test_a_controllers_score_is_the_same_alone_and_among_others(seed, horizon):
    made, random = any_model(seed), np.random.default_rng(seed)
    policies = [any_controller(made, size, random) for size in random.choice([1, 2, 3, 9], 60)]
    forms = [policy.as_controller(made.n_features, made.n_actions) for policy in policies]
    together = values.Evaluator(made).controllers(forms, horizon)
    assert together[-4:].tolist() == [analysis.evaluate(made, p, horizon) for p in policies[-4:]]


def test_each_way_to_give_a_policy_has_the_same_value():
    corridor = model("Corridor", length=4)
    right = [1, 1], [[0, 1]] * 3, TablePolicy([[0, 2], [-1, 5]]), Controller([[1, 1]], [[0, 0]])
    assert [analysis.evaluate(corridor, policy, 3) for policy in right] == [-3] * 4
    with pytest.raises(ValueError, match="behavior must have no memory"):
        analysis.q_limit(corridor, Controller([[1, 1]] * 2, [[1, 1]] * 2))


@settings(max_examples=100)
@given(seeds, st.sampled_from([1, 2, 9, 400]))
def test_the_mdp_within_a_horizon_agrees_with_dense_induction(seed, horizon):
    made = any_model(seed)
    expected = brute_force.mdp_return(made, horizon)
    assert analysis.mdp_value(made, horizon) == pytest.approx(expected, abs=1e-9)


def test_long_horizons_need_no_step_by_step_induction():
    assert analysis.mdp_value(model("Corridor", length=20_000), 400_000) == 0
    assert analysis.mdp_value(model("ShortCorridor"), 10**9) == -3
    made = random_model(0, discount=0.999, ending=0)
    assert analysis.mdp_value(made, 10**9) == analysis.mdp_value(made)
    assert analysis.mdp_value(made, 5000) == pytest.approx(brute_force.mdp_return(made, 5000))


@pytest.mark.parametrize("seed", range(12))
def test_plain_and_compiled_solvers_agree_to_the_last_bit(seed, monkeypatch):
    made = any_model(seed)
    policies = uniform(made), any_controller(made, 2, np.random.default_rng(seed))
    modules, found = (chains, policy_iteration, horizons, linear, values), []
    for compiled in False, True:
        for function in (f for m in modules for f in vars(m).values() if isinstance(f, LazyJit)):
            monkeypatch.setattr(function, "_warm", compiled)
            monkeypatch.setattr(function, "_passes", -np.inf)
        scores = [analysis.evaluate(made, p, h) for p in policies for h in (None, 30)]
        found.append([*scores, analysis.mdp_value(made), analysis.mdp_value(made, 30)])
    assert found[0] == found[1]


@pytest.mark.parametrize("disabled", ["0", "1"])
def test_the_corridor_is_judged_without_compiling(disabled, tmp_path):
    script = """if True:
        from committed_gym import analysis
        from committed_gym.analysis.optima.baseline import baseline
        from committed_gym.envs.corridors import corridor
        assert baseline(corridor(100), 2000).best == analysis.evaluate(corridor(100), [1, 1]) == 0
        assert analysis.q_limit(corridor(5), [[0.5, 0.5]] * 2, horizon=100)[1, 1].round(6) == 1
    """
    changes = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": disabled}
    subprocess.run(
        [sys.executable, "-W", "error", "-c", script], env=os.environ | changes, check=True
    )
    assert not list(tmp_path.rglob("*.nbc"))
