import itertools
import os
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brute_force
from committed_gym import Controller, Model, analysis, model_of
from committed_gym.analysis.optima.controllers import finite_horizon, portfolio, sizes
from committed_gym.analysis.optima.controllers.pomdp import pomdp_of
from committed_gym.analysis.optima.controllers.shrinking import shrink
from committed_gym.analysis.optima.history.pomdp import reduced_pomdp
from committed_gym.analysis.optima.reactive import search_reactive
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.wrappers import ChangeMemory, FirstObservationMemory, WindowMemory
from helpers import make, model
from random_models import awkward_model, random_model, random_pomdp
from unbounded import allowing_inf

seeds = st.integers(0, 10**6)
horizons = st.sampled_from([None, None, None, 1, 3, 12, 300])

pytestmark = pytest.mark.usefixtures("always_walk")


def tiny_model(seed):
    """At most 2 features and 2 actions, so that there are at most 256 controllers of size 2."""
    if seed % 2:
        return random_model(seed, 5, 2, 2, 1 + seed // 2 % 2, discount=[1, 0.9][seed // 4 % 2])
    made = next(m for k in itertools.count(seed // 2, 4) if (m := awkward_model(k)).n_actions == 2)
    return made.replace(features=made.features % 2)


def dense_value(made, actions, memories, horizon):
    """A controller's return: that of the only policy in its product with the model."""
    size, states, features = len(actions), made.n_states, made.features[made.state]
    memory, edge = np.nonzero(actions[:, features] == made.action)
    following = memories[memory, features[edge]] * states + made.next_state[edge]
    product = Model(
        state=memory * states + made.state[edge],
        action=0 * edge,
        probability=made.probability[edge],
        next_state=np.where(made.next_state[edge] == states, size * states, following),
        reward=made.reward[edge],
        start=np.append(made.start, np.zeros((size - 1) * states)),
        features=np.zeros(size * states),
        discount=made.discount,
    )
    return brute_force.value(product, [0], horizon)


def enumerated(made, size, horizon):
    tables = itertools.product(range(made.n_actions * size), repeat=size * made.n_features)
    pairs = (np.divmod(np.reshape(table, (size, -1)), size) for table in tables)
    return max(dense_value(made, *pair, horizon) for pair in pairs)


def tiger():
    def step(state, action):
        if action == "listen":
            return [(1, (state[0], True), -1, False)]
        return [(0.5, (side, False), -100 if action == state[0] else 10, False) for side in "LR"]

    def observe(state):
        right = 0.85 if state[1] else 0.5
        return {side: right if side == state[0] else 1 - right for side in "LR"}

    start = {("L", False): 0.5, ("R", False): 0.5}
    return Model.from_dynamics(start, step, observe, ["listen", "L", "R"], discount=0.95)


@settings(max_examples=200)
@given(seeds, horizons)
@allowing_inf()
def test_reactive_optima_agree_with_enumeration(seed, horizon):
    made = awkward_model(seed) if seed % 3 else random_model(seed, 7, 4, 2, 1 + seed % 2)
    policies = itertools.product(range(made.n_actions), repeat=made.n_features)
    expected = max(brute_force.value(made, policy, horizon) for policy in policies)
    best = analysis.optimal_reactive(made, horizon=horizon)
    assert best.certified
    assert best.value == best.upper_bound == pytest.approx(expected, abs=1e-7)
    assert brute_force.value(made, best.policy.q, horizon) == pytest.approx(best.value, abs=1e-8)
    assert analysis.optimal_controller(made, 1, horizon=horizon).value == best.value


@settings(max_examples=40)
@given(seeds, horizons.filter(lambda horizon: horizon != 300))
@allowing_inf()
def test_controllers_of_size_2_agree_with_enumeration(seed, horizon):
    made = tiny_model(seed)
    best = analysis.optimal_controller(made, 2, seconds=None, horizon=horizon)
    assert (best.certified, best.size, best.policy.size) == (True, 2, 2)
    assert best.value == best.upper_bound == pytest.approx(enumerated(made, 2, horizon), abs=1e-7)
    earned = dense_value(made, best.policy.actions, best.policy.memories, horizon)
    assert earned == pytest.approx(best.value, abs=1e-8)


@settings(max_examples=60)
@given(seeds, st.sampled_from([2, 7, 40]), st.sampled_from([0, 3, 10**8]))
def test_the_shared_table_of_long_horizons_gives_the_same_optimum(seed, horizon, induction):
    made = tiny_model(seed)
    expected = analysis.optimal_controller(made, 2, seconds=None, horizon=horizon).value
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(finite_horizon, "_STORED", 20 * made.n_states)
        patch.setattr(finite_horizon, "_INDUCTION", induction * finite_horizon._STEP)
        patch.setattr(finite_horizon, "_FOLLOWED", 10)
        best = analysis.optimal_controller(made, 2, seconds=None, horizon=horizon)
    assert (best.certified, best.value) == (True, pytest.approx(expected, abs=1e-7))


@settings(max_examples=40)
@given(seeds, horizons, st.sampled_from([-30, 30]))
@allowing_inf()
def test_units_change_nothing(seed, horizon, power):
    made = random_model(seed, 8, 3, 2, 1 + seed % 2) if seed % 3 else awkward_model(seed)
    scaled = made.replace(reward=made.reward * 2.0**power)
    one, other = (
        analysis.optimal_controller(m, 2, seconds=None, horizon=horizon, nodes=150)
        for m in (made, scaled)
    )
    assert (one.certified, one.nodes) == (other.certified, other.nodes)
    assert (one.value, one.upper_bound) == (
        other.value / 2.0**power,
        other.upper_bound / 2.0**power,
    )
    assert np.array_equal(one.policy.actions, other.policy.actions)


@pytest.mark.parametrize("horizon", [None, 25])
def test_a_larger_size_is_never_worse_and_a_budget_of_nodes_repeats(horizon):
    made = random_model(3, 30, 5, 3, ending=0, discount=0.95)
    found = [
        analysis.optimal_controller(made, size, seconds=None, horizon=horizon, nodes=150)
        for size in (1, 2, 3, 4, 4)
    ]
    values = [optimum.value for optimum in found]
    assert values == sorted(values)
    assert values[0] < values[3] == values[4]
    for optimum in found[2:]:
        assert not optimum.certified
        assert optimum.nodes <= 150
        assert optimum.value == analysis.evaluate(made, optimum.policy, horizon)
        assert optimum.value < optimum.upper_bound <= analysis.mdp_value(made, horizon) + 1e-9


@pytest.mark.parametrize("nodes", [1, 20, 100, 300])
def test_the_bound_holds_wherever_a_search_stops(nodes, monkeypatch):
    made = random_model(5, 40, 10, 3, ending=0, discount=0.95)
    best = analysis.optimal_reactive(made)
    monkeypatch.setattr(portfolio, "_LONG", 1)  # so that the bound is lowered in steps at once
    cut = analysis.optimal_reactive(made, nodes=nodes)
    assert cut.value <= best.value <= cut.upper_bound


def test_no_time_still_gives_a_controller_and_a_bound():
    made = random_model(5, 40, 10, 3, ending=0, discount=0.95)
    cut = analysis.optimal_controller(made, 3, seconds=0)
    assert (cut.certified, cut.policy.size) == (False, 3)
    assert cut.value == analysis.evaluate(made, cut.policy) < cut.upper_bound < np.inf
    assert analysis.smallest_memory(model("TMaze"), seconds=0).policy.size >= 1


def test_the_tiger_needs_more_memory_than_2_states():
    two, four = (
        analysis.optimal_controller(tiger(), size, seconds=None, nodes=10_000) for size in (2, 4)
    )
    assert (two.value, two.certified) == (pytest.approx(-20), True)
    assert four.value == pytest.approx(19.371368, abs=1e-6)


def toy_text(name):
    return Model.from_env(gym.make(name), discount=1)


@pytest.mark.parametrize(
    ("build", "horizon", "value"),
    [
        (lambda: model("CheeseMaze"), 100, -61),
        (lambda: model("SuttonMaze"), 100, -416 / 46),
        (lambda: model("Corridor", length=10_000), 200_000, 0),
        (lambda: model("Corridor"), 3, -1),
        (lambda: model("ShortCorridor"), 10**9, -(10**9)),
        (lambda: model("TMaze", length=1000), 4008, 0.95),
        (lambda: model_of(FirstObservationMemory(make("TMaze", length=1000))), 4008, 3),
        (lambda: model_of(ChangeMemory(make("TMaze", length=1000), 3)), 4008, 3),
        (lambda: model_of(WindowMemory(make("TMaze", length=200), 2)), 808, 0.95),
        (lambda: model_of(WindowMemory(make("TMaze", length=200), 2)), None, 0.95),
        (lambda: toy_text("CliffWalking-v1"), 1000, -13),
    ],
)
def test_known_reactive_optima_are_certified_on_a_small_budget(build, horizon, value):
    best = analysis.optimal_reactive(build(), nodes=10_000, seconds=None, horizon=horizon)
    assert (best.value, best.certified) == (pytest.approx(value), True)


def test_a_table_earns_less_than_a_policy_that_counts_time():
    lake = toy_text("FrozenLake-v1")
    best = analysis.optimal_reactive(lake, nodes=1000, seconds=None, horizon=100)
    without_horizon = analysis.evaluate(lake, analysis.optimal_reactive(lake).policy, 100)
    assert best.certified
    assert without_horizon - 1e-9 <= best.value < analysis.mdp_value(lake, 100)


def test_a_reward_just_past_a_horizon_that_the_discount_has_faded_does_not_count():
    """Going on pays 2^45 at step 42, which is worth 16. Leaving at step 40 is worth 2^-39."""
    table = [[[(1, cell + 1, 0, False)], [(1, cell, cell == 39, True)]] for cell in range(41)]
    table.append([[(1, 0, 2.0**45, True)]] * 2)
    made = Model.from_table(table, np.arange(42) == 0, discount=0.5)
    assert analysis.optimal_reactive(made).value == 16
    best = analysis.optimal_reactive(made, horizon=41)
    assert (best.value, best.certified) == (2.0**-39, True)


@pytest.mark.parametrize(
    ("name", "arguments", "horizon", "size", "value"),
    [
        ("Corridor", {}, None, 1, 0),
        ("TMaze", {"length": 1000}, None, 2, 3),
        ("TMaze", {"length": 1000}, 4008, 2, 3),
        ("TMaze", {"length": 150, "discount": 0.9, "step_reward": 0}, None, 2, 4 * 0.9**151),
        ("CheeseMaze", {}, None, 2, -4.3),
        ("CheeseMaze", {}, 100, 2, -4.3),
        ("ShortCorridor", {}, None, 2, -3),
    ],
)
def test_the_smallest_memory_of_known_problems(name, arguments, horizon, size, value):
    made = model(name, **arguments)
    least = analysis.smallest_memory(made, seconds=None, horizon=horizon)
    assert (least.size, least.policy.size, least.certified) == (size, size, True)
    assert least.value == pytest.approx(value, rel=1e-9, abs=0) == least.upper_bound
    assert least.value == analysis.evaluate(made, least.policy, horizon)


@settings(max_examples=40)
@given(seeds, st.sampled_from([None, 0.3]), st.sampled_from([None, 6]))
@allowing_inf()
def test_the_smallest_memory_is_enough_and_one_state_less_is_not(seed, within, horizon):
    made = random_model(seed, 6, 2, 2, 1, discount=0.9).replace(start=np.full(6, 1 / 6))
    history = analysis.optimal_history(made, horizon=horizon).value
    enough = history - (within or 1e-4 * abs(history))
    least = analysis.smallest_memory(made, within, seconds=None, horizon=horizon)
    assert least.certified
    assert least.value >= enough - 1e-8
    if least.size > 1:
        less = analysis.optimal_controller(made, least.size - 1, seconds=None, horizon=horizon)
        assert less.upper_bound < enough


def test_where_no_size_is_found_the_best_controller_is_returned():
    least = analysis.smallest_memory(model("SuttonMaze"), seconds=None, nodes=1)
    assert (least.size, least.certified) == (None, False)
    assert least.value == analysis.evaluate(model("SuttonMaze"), least.policy) < least.upper_bound


@given(seeds)
def test_a_shrunken_controller_acts_in_the_same_way(seed):
    made, random = random_model(seed, 7, 4, 2, 1, discount=0.9), np.random.default_rng(seed)
    large = Controller(random.integers(2, size=(12, 4)), random.integers(12, size=(12, 4)))
    problem = reduced_pomdp(made)
    table = shrink(pomdp_of(problem, problem.process), large, 100, Clock(None))
    small = Controller(*np.divmod(table.T, table.shape[1]))
    assert analysis.evaluate(made, small) == pytest.approx(analysis.evaluate(made, large))


@pytest.mark.parametrize("horizon", [None, 4])
@pytest.mark.parametrize("seed", range(12))
@allowing_inf()
def test_t_and_o_apart_give_the_controllers_of_their_product(seed, horizon, monkeypatch):
    arrays = random_pomdp(seed, seed % 2 == 0, ending=seed % 3 == 0, illegal=seed % 4 == 1)
    apart, product = (Model.from_arrays(**arrays, discount=[1, 0.9, 0.999][seed % 3]) for _ in "ab")
    size = 1 if seed % 4 == 1 else 2
    monkeypatch.setattr(sizes, "_QUICK", 0)  # so that values come from the search's own chains
    best = analysis.optimal_controller(product, size, seconds=None, horizon=horizon)
    monkeypatch.setattr("committed_gym.analysis.optima.history.pomdp._SAVING", 0)
    monkeypatch.setattr("committed_gym.analysis.optima.history.pomdp._LARGE", 0)
    found = analysis.optimal_controller(apart, size, seconds=None, horizon=horizon)
    reduced = reduced_pomdp(apart)
    assert reduced.apart
    assert (found.value, found.certified) == (pytest.approx(best.value), True)
    assert analysis.evaluate(apart, found.policy, horizon) == pytest.approx(best.value)
    table = shrink(pomdp_of(reduced, reduced.process), found.policy, 100, Clock(None))
    small = Controller(*np.divmod(table.T, table.shape[1]))
    assert analysis.evaluate(apart, small, horizon) == pytest.approx(best.value)


def test_a_large_size_costs_nothing_once_a_small_one_is_enough():
    best = analysis.optimal_controller(model("TMaze"), 5000, seconds=None)
    assert (best.value, best.certified, best.policy.size) == (pytest.approx(3), True, 5000)


@pytest.mark.skipif(os.name == "nt", reason="it sends a POSIX signal")
def test_ctrl_c_stops_a_long_search():
    made = random_model(0, 200, 30, 4, ending=0, discount=0.95)
    analysis.optimal_reactive(made, nodes=1000, seconds=None)  # so that all is compiled
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        analysis.optimal_reactive(made, nodes=10**15, seconds=60)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: analysis.optimal_controller(m, 0), ValueError, "size"),
        (lambda m: analysis.optimal_controller(m, 10**9), ValueError, "size"),
        (lambda m: analysis.optimal_controller(m, 2, seconds=-1), ValueError, "seconds"),
        (lambda m: analysis.optimal_controller(m, 2, horizon=0), ValueError, "horizon"),
        (lambda m: analysis.optimal_controller(m, 2, nodes=0), ValueError, "nodes"),
        (lambda m: analysis.smallest_memory(m, within=-1), ValueError, "within"),
        (lambda _: analysis.optimal_controller("TMaze", 2), TypeError, "an env"),
        (lambda _: analysis.smallest_memory(None), TypeError, "an env"),
    ],
)
def test_wrong_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(model("TMaze"))


@pytest.mark.parametrize("seconds", [None, 1000])
def test_a_call_does_not_depend_on_the_call_before(seconds, monkeypatch):
    made = random_model(3, 30, 5, 3, ending=0, discount=0.95)

    def hurried():
        with monkeypatch.context() as patch:
            patch.setattr(Clock, "left", 0.0)
            found = analysis.optimal_controller(made, 3, seconds=seconds, nodes=200)
        return found.value, found.upper_bound, found.policy.actions.tolist()

    first = hurried()
    assert analysis.optimal_controller(made, 2, seconds=seconds, nodes=200).value > first[0]
    assert hurried() == first


@settings(max_examples=30)
@given(seeds)
def test_a_horizon_that_no_episode_reaches_changes_nothing(seed):
    made = tiny_model(2 * seed + 1)
    ahead = np.where(made.next_state > made.state, made.next_state, made.terminal)
    made = made.replace(next_state=ahead)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(finite_horizon, "_CHEAP", 0)
        found = [
            analysis.optimal_controller(made, 2, seconds=None, horizon=h).value for h in (2, 3, 5)
        ]
    expected = [
        analysis.optimal_controller(made, 2, seconds=None, horizon=h).value for h in (2, 3, None)
    ]
    assert found == pytest.approx(expected)


def test_memory_is_kept_wherever_the_next_memory_does_not_matter():
    """Otherwise a learner under `wrap` would forget the cue by a step back from the junction."""
    maze = model("TMaze")
    for controller in (
        analysis.smallest_memory(maze).policy,
        analysis.optimal_controller(maze, 2).policy,
    ):
        assert controller.memories[:, 2:].tolist() == [[0, 0], [1, 1]]


def test_a_policy_graph_that_counts_steps_shrinks_to_a_window():
    made = model("RepeatPrevious", delay=2, length=20)
    least = analysis.smallest_memory(made, seconds=None, horizon=made.default_horizon, nodes=3000)
    assert (least.size, least.value) == (16, pytest.approx(1))


def test_a_gaining_cycle_is_found_where_no_episode_can_end():
    """Only a policy that sees the state can reach state 4 and stay. States 2 and 3 gain too."""

    def move(state, reward):
        return [(1, state, reward, False)]

    table = [
        [move(1, -1), move(2, -1)],
        [move(1, -1), move(4, -1)],
        [move(2, -1), move(3, 3)],
        [move(3, -1), move(2, -1)],
        [move(4, 1), move(4, -1)],
    ]
    made = Model.from_table(table, [1, 0, 0, 0, 0], [0, 0, 1, 2, 0])
    best = search_reactive(made, None, 1000, None)
    assert (best.value, best.policy.tolist()) == (np.inf, [1, 1, 1])


def test_a_policy_that_earns_nothing_is_certified_within_a_faded_horizon():
    made = Model.from_table([[[(1, 0, 0, False)], [(1, 0, -1, False)]]], [1], discount=0.5)
    for size in 1, 2:
        best = analysis.optimal_controller(made, size, seconds=None, horizon=100)
        assert (best.value, best.upper_bound, best.certified) == (0, 0, True)


def test_the_history_optimum_ends_the_search_on_a_small_maze(monkeypatch):
    monkeypatch.setattr(sizes, "_SIMPLE", 200)
    best = analysis.optimal_controller(model("CheeseMaze", discount=0.9), 4, seconds=None)
    history = analysis.optimal_history(model("CheeseMaze", discount=0.9))
    assert (best.value, best.certified) == (pytest.approx(history.value), True)
