"""The history optimum, against recursions over all histories and exact values of its policies."""

import functools
import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from committed_agents import score
from committed_gym import Model, ModelEnv, analysis, model_of
from committed_gym.analysis.optima.history import initial_bounds, pomdp, scheduler, stages
from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history_optimum import history_ceiling
from committed_gym.policies.history import AT_RANDOM, HistoryPolicy
from random_models import awkward_model, random_model, random_pomdp
from textbook_hsvi import arrays_of
from unbounded import allowing_inf

solve = functools.partial(analysis.optimal_history, seconds=None)
seeds = st.integers(0, 10**6)


def tiger(discount=0.95):
    def step(state, action):
        side, _ = state
        if action == "listen":
            return [(1.0, (side, True), -1, False)]
        reward = -100 if action == side else 10
        return [(0.5, (behind, False), reward, False) for behind in ("left", "right")]

    def observe(state):
        side, listened = state
        other = "left" if side == "right" else "right"
        return {side: 0.85, other: 0.15} if listened else "nothing"

    first = {("left", False): 0.5, ("right", False): 0.5}
    return Model.from_dynamics(first, step, observe, ["listen", "left", "right"], discount)


def best_of_all_histories(model, horizon):
    p, r, first = arrays_of(model)

    def value(b, steps):
        if not steps or not b.any():
            return 0
        return max(r @ b + [sum(value(tau, steps - 1) for tau in taus) for taus in b @ p])

    return sum(value(b, horizon) for b in first)


def earned(model, policy, horizon):
    """A policy's exact return, from the joint law of its graph's rule and the hidden state."""
    (p, rewards, _), graph = arrays_of(model), policy.graph
    moves = p.sum(axis=1)
    arriving, total = {(0, 0): model.start}, 0.0
    for step in range(horizon):
        at = {}
        for (node, rule), mass in arriving.items():
            span = slice(*graph.offsets[rule : rule + 2])
            links = dict(zip(graph.seen[span], graph.target[span], strict=True))
            for seen in np.unique(model.features[mass > 0]):
                next_node = links.get(seen, node)
                at[next_node] = at.get(next_node, 0) + mass * (model.features == seen)
        arriving = {}
        for node, mass in at.items():
            rule = max(r for r in range(*graph.first[node : node + 2]) if graph.since[r] <= step)
            actions = slice(None) if graph.action[rule] == AT_RANDOM else [graph.action[rule]]
            total += mass @ rewards[actions].mean(axis=0)
            arriving[node, rule] = mass @ moves[actions].mean(axis=0)
    return total


@pytest.fixture(scope="class", params=["both", "hsvi"])
def method(request):
    """Small models would all be solved as belief MDPs, so HSVI is also made to work alone."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "hsvi":
            patch.setattr(scheduler.Scheduler, "_enumeration_is_due", lambda *_: False)
        yield request.param


def noisy_model(seed, ending=0.2, discount=1.0):
    return random_model(seed, states=5, features=2, ending=ending, discount=discount)


@pytest.mark.usefixtures("method")
class TestBounds:
    @settings(max_examples=40)
    @given(seeds, st.integers(1, 5), st.sampled_from([1.0, 0.9, 0.05]), st.booleans())
    def test_a_horizon_gives_the_best_of_all_histories(self, seed, horizon, discount, awkward):
        model = awkward_model(seed) if awkward else noisy_model(seed, discount=discount)
        found, best = solve(model, 1e-8, horizon=horizon), best_of_all_histories(model, horizon)
        assert found.certified
        assert found.value - 1e-10 <= best <= found.upper_bound + 1e-10
        assert earned(model, found.policy, horizon) >= found.value - 1e-10

    @settings(max_examples=20)
    @given(seeds, st.integers(1, 4))
    def test_t_and_o_apart_give_the_best_of_all_histories(self, seed, horizon):
        arrays = random_pomdp(seed, seed % 2 == 0, ending=seed % 3 == 0, illegal=seed % 5 == 0)
        model = Model.from_arrays(**arrays, discount=[1, 0.9, 0.3, 0.05][seed // 2 % 4])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pomdp, "_SAVING", 0)
            patch.setattr(pomdp, "_LARGE", 0)
            found, early = (solve(model, 1e-8, horizon=horizon, nodes=n) for n in (None, 2))
        best = best_of_all_histories(model, horizon)
        assert found.certified
        for each in found, early:
            assert each.value - 1e-10 <= earned(model, each.policy, horizon)
            assert best <= each.upper_bound + 1e-10

    @settings(max_examples=25)
    @given(seeds, st.sampled_from([1, 2, 7, 60]), st.sampled_from([None, 6]))
    @allowing_inf()
    def test_bounds_hold_whenever_it_stops(self, seed, nodes, horizon):
        model = noisy_model(seed, *[(0.0, 0.3), (0.7, 1.0)][seed % 2])
        found, best = solve(model, nodes=nodes, horizon=horizon), best_of_all_histories(model, 6)
        tail = 1e-10 if horizon else 0.3**6 / 0.7 * np.abs(model.reward).max()
        assert found.value - tail <= best <= found.upper_bound + tail
        assert found.upper_bound <= analysis.mdp_value(model, horizon) + 1e-10
        assert earned(model, found.policy, horizon or 25) >= found.value - 1e-10
        assert found.nodes <= nodes

    @settings(max_examples=15)
    @given(seeds, st.sampled_from([(0.0, 0.9), (0.15, 1.0)]))
    def test_the_gap_closes_between_the_reactive_and_the_mdp_value(self, seed, kind):
        model = noisy_model(seed, *kind)
        found = solve(model, gap=1e-3)
        assert found.certified
        assert found.upper_bound - found.value <= 1e-3
        assert found.upper_bound >= analysis.optimal_reactive(model).value - 1e-9
        assert found.value <= analysis.mdp_value(model) + 1e-9
        assert found.value - 1e-9 <= analysis.evaluate(model, found.policy.controller())
        assert analysis.evaluate(model, found.policy.controller()) <= found.upper_bound + 1e-9

    @settings(max_examples=80)
    @given(seeds)
    @allowing_inf()
    def test_loops_that_are_free_or_gain_or_lose(self, seed):
        model = awkward_model(seed)
        found = solve(model, nodes=300)
        assert found.upper_bound >= analysis.optimal_reactive(model).value - 1e-9
        assert found.value <= min(found.upper_bound, analysis.mdp_value(model) + 1e-9)
        if AT_RANDOM not in found.policy.graph.action:
            assert analysis.evaluate(model, found.policy.controller()) >= found.value - 1e-9

    @pytest.mark.parametrize("horizon", [None, 12])
    @pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
    def test_units_change_nothing(self, scale, horizon):
        model = noisy_model(3, ending=0.1)
        scaled = model.replace(reward=model.reward * scale)
        one, other = (solve(m, horizon=horizon, nodes=2000) for m in (model, scaled))
        assert (other.value, other.upper_bound) == (one.value * scale, one.upper_bound * scale)
        assert (other.certified, other.nodes) == (one.certified, one.nodes)
        assert all(map(np.array_equal, one.policy.graph, other.policy.graph))

    @pytest.mark.parametrize("horizon", [None, 200, 1000])
    def test_tiger(self, horizon):
        found = solve(tiger(), horizon=horizon)
        assert found.certified
        assert found.value == pytest.approx(19.37137, abs=1e-3 if horizon == 200 else 3e-5)


@pytest.mark.parametrize(
    ("name", "arguments", "best"),
    [
        ("Corridor", {}, 0),
        ("TMaze", {}, 3),
        ("TMaze", {"length": 10_000}, 3),
        ("TMaze", {"length": 150, "discount": 0.9, "step_reward": 0}, 4 * 0.9**151),
        ("CheeseMaze", {}, -4.3),
        ("ShortCorridor", {}, -3),
    ],
)
def test_the_catalogue_is_solved_exactly(name, arguments, best):
    env = gym.make(f"committed_gym/{name}-v0", **arguments)
    for found in solve(model_of(env)), history_ceiling(model_of(env), env.unwrapped.horizon):
        assert found.certified
        assert [found.value, found.upper_bound] == pytest.approx([best, best], rel=1e-9, abs=1e-18)


def test_a_known_start_is_as_good_as_seeing_the_state():
    model = Model.from_maze(["S" + "." * 29, *["." * 30] * 28, "." * 29 + "G"])
    assert solve(model).value == solve(model, horizon=10**9).value == -58


@pytest.mark.parametrize("seed", range(3))
def test_shortest_paths_agree_with_the_general_solver(seed):
    model = random_model(seed, states=1500, features=1500, actions=4, successors=1, ending=0.02)
    ends = model.next_state == model.terminal
    reward = np.where(ends, 3 * model.reward, -np.abs(model.reward))
    model = model.replace(reward=reward, start=np.full(1500, 1 / 1500))
    found = solve(model)
    assert found.value == pytest.approx(analysis.mdp_value(model), rel=1e-12)
    graph, table = found.policy.graph, np.zeros(1500, dtype=int)
    table[graph.seen] = graph.action[graph.target]
    assert analysis.evaluate(model, table) == pytest.approx(found.value, rel=1e-12)


@allowing_inf()
def test_within_a_horizon_the_policy_counts_time():
    """Waiting pays 1 a step. Leaving pays 5 once, so it is best on the last step alone."""
    model = Model.from_table([[[(1.0, 0, 1.0, False)], [(1.0, 0, 5.0, True)]]], start=[1])
    found = solve(model, horizon=4)
    assert (found.value, [found.policy(0) for _ in range(4)]) == (8, [0, 0, 0, 1])
    assert solve(model).value == math.inf


def test_a_horizon_too_long_to_count_down_is_extrapolated():
    model = Model.from_table([[[(1.0, 0, 1.0, False)], [(1.0, 0, -5.0, False)]]], start=[1])
    found = solve(model, horizon=10**9)
    assert (found.value, found.certified) == (10**9, True)


def test_stages_that_stop_short_of_the_horizon_still_give_bounds():
    model = noisy_model(1, ending=0.02)
    found, endless = history_ceiling(model, 10**8), solve(model, gap=1e-3)
    assert found.value - 1e-9 <= endless.upper_bound
    assert endless.value <= found.upper_bound + 1e-9


@allowing_inf()
def test_tiger_with_no_discount_gains_for_ever():
    found = solve(tiger(discount=1.0))
    assert (found.value, found.certified) == (math.inf, True)


def test_a_probability_too_small_to_store_can_still_lose_for_ever():
    """Waiting makes it ever likelier that leaving is safe, but never sure."""
    trap = [[(1.0, 2, -1.0, False)]] * 2
    unsafe = [[(0.01, 0, 0.0, False), (0.99, 1, 0.0, False)], trap[0]]
    safe = [[(1.0, 1, 0.0, False)], [(1.0, 1, 1.0, True)]]
    model = Model.from_table([unsafe, safe, trap], start=[1, 0, 0], features=[0, 0, 0])
    assert solve(model, nodes=1000).value == 0


@pytest.mark.parametrize("seed", range(4))
def test_the_ways_of_large_models_agree_with_those_of_small_ones(seed, monkeypatch):
    model = random_model(seed, states=12, features=5, ending=0, discount=0.8)
    small = solve(model, gap=1e-4)
    monkeypatch.setattr(initial_bounds, "_FEW_STATES", 0)
    monkeypatch.setattr(scheduler.Scheduler, "_enumeration_is_due", lambda *_: False)
    large = solve(model, gap=1e-4)
    assert large.certified
    assert max(small.value, large.value) <= min(small.upper_bound, large.upper_bound) + 1e-10
    assert earned(model, large.policy, 120) >= large.value - 1e-9


def test_hidden_rewards_that_cancel_are_not_a_free_loop():
    stay = [[[(1.0, s, 1.0 - 2 * s, False)], [(1.0, s, -1.0, True)]] for s in (0, 1)]
    found = solve(Model.from_table(stay, start=[0.5, 0.5], features=[0, 0]))
    assert (found.value, found.certified) == (-1, True)


def test_simulation_bears_out_the_floor():
    model = noisy_model(5, ending=0.1)
    found, env, returns = solve(model, gap=0.01), ModelEnv(model), []
    for episode in range(3000):
        observation, total, ended = env.reset(seed=episode)[0], 0.0, False
        found.policy.reset()
        while not ended:
            observation, reward, ended, _, _ = env.step(found.policy(observation))
            total += reward
        returns.append(total)
    error = 4 * np.std(returns) / math.sqrt(len(returns))
    assert found.value - error <= np.mean(returns) <= found.upper_bound + error


def test_score_takes_the_policy():
    env = gym.make("committed_gym/TMaze-v0")
    assert score(solve(model_of(env)).policy, env) == pytest.approx(3)


def test_the_policy_is_saved_with_its_model(tmp_path):
    model = tiger()
    solve(model, gap=0.01).policy.save(tmp_path / "tiger")
    policy = HistoryPolicy.load(tmp_path / "tiger")
    nothing, left = (model.feature_names.index(name) for name in ("nothing", "left"))
    assert [policy(seen) for seen in (nothing, left, left)] == [0, 0, 2]
    assert policy.belief.max() == pytest.approx(0.85**2 / (0.85**2 + 0.15**2))


def test_an_impossible_observation_is_named():
    model = tiger()
    policy, nothing = solve(model, gap=0.01).policy, model.feature_names.index("nothing")
    with pytest.raises(ValueError, match=r"\(left\) is impossible at the start"):
        policy(model.feature_names.index("left"))
    policy(nothing)
    with pytest.raises(ValueError, match=r"\(nothing\) is impossible after action listen"):
        policy(nothing)
    with pytest.raises(ValueError, match="whole numbers from 0 to 3"):
        policy(17)


def test_many_observations_are_never_multiplied_with_the_transitions():
    random = np.random.default_rng(0)
    moves, sensor = (random.dirichlet(np.ones(size), (2, 60)) for size in (60, 300))
    rewards, start = random.normal(size=(60, 2)), np.full(60, 1 / 60)
    model = Model.from_arrays(moves, rewards, start, observation_probabilities=sensor, discount=0.9)
    solve(model, nodes=5)
    analysis.optimal_reactive(model, nodes=1, seconds=None)
    assert "joint" not in vars(model.underlying)
    staged = stages.in_stages(pomdp.reduced_pomdp(model))[0]
    assert len(staged.weight) < 2.1 * (moves.size + sensor.size)


def hard_model():
    return random_model(0, states=40, features=3, actions=3, successors=4, ending=0, discount=0.98)


def test_a_search_that_fills_its_memory_returns_its_bounds(monkeypatch):
    roomy = solve(hard_model(), nodes=5000)
    monkeypatch.setattr(SolverBudget, "most_bytes", 600_000)
    tight = solve(hard_model())
    assert not tight.certified
    assert tight.value <= roomy.upper_bound
    assert roomy.value <= tight.upper_bound < analysis.mdp_value(hard_model())


def test_with_a_limit_to_end_it_a_search_goes_on_within_its_memory(monkeypatch):
    roomy = solve(model := hard_model(), nodes=6000)
    monkeypatch.setattr(SolverBudget, "most_bytes", 600_000)
    monkeypatch.setattr(scheduler.Scheduler, "_evaluate", lambda *_: None)
    full, longer = solve(model), solve(model, nodes=6000)
    assert 2 * full.nodes < longer.nodes == 6000
    assert full.value < longer.value <= roomy.upper_bound
    assert roomy.value <= longer.upper_bound < full.upper_bound
    assert analysis.evaluate(model, longer.policy.controller()) >= longer.value - 1e-9


def test_a_search_that_runs_out_of_time_is_not_certified():
    assert not analysis.optimal_history(hard_model(), seconds=0.05).certified


@pytest.mark.parametrize(
    "bad", [{"gap": -1}, {"seconds": "ten"}, {"horizon": 0}, {"nodes": 0}, {"gap": math.nan}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        analysis.optimal_history(tiger(), **bad)
