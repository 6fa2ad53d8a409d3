"""Values and certificates hold where probabilities are tiny, rewards huge and episodes long."""

import math

import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map
from hypothesis import given, settings
from hypothesis import strategies as st

import exact_fractions as exact
from committed_gym import Model, analysis
from committed_gym.analysis.solvers import arbitrary_precision, policy_iteration
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.induction import TooLongError, best_within
from committed_gym.analysis.solvers.process import process_of
from helpers import model, uniform
from random_models import random_model
from unbounded import allowing_inf

horizons = st.sampled_from([None, None, None, 1, 4, 12])

pytestmark = pytest.mark.usefixtures("always_walk")


def near(value):
    return pytest.approx(value, rel=1e-9, abs=0)


@settings(max_examples=150)
@given(exact.extreme_models(), horizons)
def test_returns_and_the_mdp_agree_with_fractions(made, horizon):
    assert exact.mdp_value(made, horizon).ties(analysis.mdp_value(made, horizon))
    for policy in [0, 1], uniform(made), [[1e-15, 1 - 1e-15], [1 - 1e-9, 1e-9]]:
        found = analysis.evaluate(made, policy, horizon)
        assert exact.policy_value(made, policy, horizon).ties(found)


def check_optimum(found, earned, best):
    assert earned.ties(found.value)
    assert best.at_most(found.upper_bound, earned)
    assert not found.certified or best.ties(found.value, earned)


@settings(max_examples=100)
@given(exact.extreme_models(states=6, features=4), horizons, st.sampled_from([1, 3, 1000]))
@allowing_inf()
def test_reactive_optima_agree_with_fractions(made, horizon, nodes):
    found = analysis.optimal_reactive(made, nodes=nodes, seconds=None, horizon=horizon)
    earned = exact.policy_value(made, found.policy.q, horizon)
    check_optimum(found, earned, exact.best_controller(made, 1, horizon))
    assert found.certified or nodes < 1000
    with_state = exact.mdp_value(made, horizon)
    assert with_state.at_least(found.upper_bound, earned)


@settings(max_examples=12)
@given(exact.extreme_models(states=3), st.sampled_from([None, None, 4]))
@allowing_inf()
def test_controllers_and_random_actions_agree_with_fractions(made, horizon):
    def earned(found):
        return exact.controller_value(made, found.policy.actions, found.policy.memories, horizon)

    one, two = (exact.best_controller(made, size, horizon) for size in (1, 2))
    found = analysis.optimal_controller(made, 2, seconds=None, horizon=horizon, nodes=2000)
    check_optimum(found, earned(found), two)

    least = analysis.smallest_memory(made, seconds=None, horizon=horizon, nodes=300)
    assert earned(least).ties(least.value)
    assert two.at_most(least.upper_bound, earned(least))
    if least.certified and least.size > 1:
        assert one.value < earned(least).value

    mixed = analysis.optimal_stochastic(made, seconds=None, horizon=horizon, nodes=20)
    drawn = exact.policy_value(made, mixed.policy.chances, horizon)
    assert drawn.ties(mixed.value)
    assert one.at_most(mixed.value, drawn)
    assert two.at_most(mixed.upper_bound, drawn)


def heads_in_a_row(count, **changes):
    """Quit for 1, or toss a coin. So many heads in a row pay 10."""
    table = [
        [[(1, 0, 1, True)], [(0.5, (i + 1) % count, 10 * last, last), (0.5, 0, 0, False)]]
        for i in range(count)
        for last in [i == count - 1]
    ]
    return Model.from_table(table, np.arange(count) == 0).replace(**changes)


@pytest.mark.parametrize("count", [45, 60, 200])
@pytest.mark.parametrize("blind", [False, True])
def test_a_long_run_of_heads_is_worth_waiting_for(count, blind):
    made = heads_in_a_row(count, features=np.arange(count) * (not blind))
    assert analysis.mdp_value(made) == near(10)
    for found in analysis.optimal_reactive(made), analysis.optimal_controller(made, 2):
        assert (found.value, found.upper_bound, found.certified) == (near(10), near(10), True)


def test_every_search_and_the_report_wait_for_45_heads():
    made = heads_in_a_row(45)
    for found in analysis.optimal_stochastic(made), analysis.smallest_memory(made):
        assert (found.value, found.upper_bound, found.certified) == (near(10), near(10), True)
    report = analysis.analyze(made, 2)
    assert (report.mdp_value, report.optimum.value) == (near(10), near(10))


def test_a_branch_that_ends_in_a_long_run_of_heads_is_not_cut_off():
    """Two starts look alike. One could have 12 at once, but then the other would get nothing."""
    heads = heads_in_a_row(70)
    table = [[[] for _ in range(2)] for _ in range(70)]
    columns = heads.state, heads.action, heads.probability, heads.next_state, heads.reward
    for state, action, probability, target, reward in zip(*columns, strict=True):
        table[state][action].append((probability, target % 70, reward, target == 70))
    table += [[[(1, 0, prize, True)], [(1, 0, 0, False)]] for prize in (12, 0)]
    made = Model.from_table(table, [0] * 70 + [0.5, 0.5], [*range(70), 70, 70])
    found = analysis.optimal_reactive(made)
    assert (found.value, found.certified) == (near(10), True)


def test_more_heads_than_a_float_can_count():
    assert analysis.mdp_value(heads_in_a_row(1200)) == near(10)


def test_a_cycle_that_gains_only_after_a_long_run_of_heads_is_found():
    once = heads_in_a_row(70)
    again = once.replace(next_state=np.where(once.reward == 10, 0, once.next_state))
    assert analysis.mdp_value(again) == math.inf


def test_where_more_digits_cost_too_much_nothing_false_is_certified(monkeypatch):
    monkeypatch.setattr(arbitrary_precision, "_MAX_WORK", 0)
    made = heads_in_a_row(1200, features=np.zeros(1200))
    with pytest.raises(ValueError, match="rounding hides which policy is best"):
        analysis.mdp_value(made)
    monkeypatch.setattr(policy_iteration, "_REFINEMENTS", 0)
    found = analysis.optimal_reactive(heads_in_a_row(200), nodes=3, seconds=None)
    assert found.upper_bound >= 10 - 1e-8
    assert not found.certified or found.value == near(10)


@pytest.mark.parametrize("probability", [1e-12, 1e-15, 1e-30])
def test_waiting_for_a_tiny_probability_of_more(probability):
    wait = [(1 - probability, 0, 0, False), (probability, 0, 2, True)]
    made = Model.from_table([[[(1, 0, 1, True)], wait]], [1])
    assert analysis.mdp_value(made) == near(2)
    for found in analysis.optimal_reactive(made), analysis.optimal_controller(made, 2):
        assert (found.value, found.certified) == (near(2), True)


def test_an_unlikely_start_that_pays_a_fortune_hides_no_small_costs():
    table = [[[(1, i + 1, -1e-3, i == 1999)], [(1, i, -1e-3, False)]] for i in range(2000)]
    table.append([[(1, 0, 1e12, True)]] * 2)
    made = Model.from_table(table, [1 - 1e-12] + [0] * 1999 + [1e-12], [0] * 2001)
    assert analysis.mdp_value(made) == analysis.evaluate(made, [0]) == near(-1)
    for found in analysis.optimal_reactive(made), analysis.optimal_controller(made, 2):
        assert (found.value, found.certified) == (near(-1), True)


def test_waiting_until_a_bad_state_turns_good():
    """Taking pays 1 in the good state. A policy that waits nearly always takes it there."""
    bad = [[(1, 0, 0, True)], [(1 - 1e-13, 0, 0, False), (1e-13, 1, 0, False)]]
    made = Model.from_table([bad, [[(1, 0, 1, True)], [(1, 1, 0, False)]]], [0.5, 0.5], [0, 0])
    assert analysis.mdp_value(made) == near(1)
    patient = analysis.evaluate(made, [[1e-15, 1 - 1e-15]])
    assert patient == near(0.5 + 0.5 * 100 / 101)
    assert analysis.optimal_reactive(made).value == 0.5
    assert analysis.optimal_stochastic(made, seconds=None, nodes=20).upper_bound >= patient
    assert analysis.smallest_memory(made, seconds=None, nodes=300).upper_bound >= patient


@pytest.mark.parametrize("cost", [1e3, 1e8, 1e20, 1e100])
@pytest.mark.parametrize("horizon", [None, 40])
def test_a_useless_action_changes_no_stochastic_optimum(cost, horizon):
    def corridor(useless):
        moves = [(0, 1), (2, 0), (1, 3)]
        table = [[[(1, to % 3, -1, to == 3)] for to in pair] + useless for pair in moves]
        return Model.from_table(table, [1, 0, 0], [0, 0, 0])

    without, burdened = (
        analysis.optimal_stochastic(
            corridor(useless), seconds=None, horizon=horizon, nodes=300
        ).value
        for useless in ([], [[(1, 0, -cost, False)]])
    )
    assert burdened == pytest.approx(without, rel=1e-7)
    assert horizon or without == pytest.approx(-6 - 4 * 2**0.5)


@pytest.mark.parametrize("stopping", [1e-15, 1e-9, 3e-8])
@pytest.mark.parametrize("forks", [False, True])
def test_a_billion_steps_lose_no_digits(stopping, forks):
    shares = [0.3, 0.7] if forks else [1.0]
    row = [(p * (1 - stopping), to, 1, False) for to, p in enumerate(shares)]
    made = Model.from_table([[[*row, (stopping, 0, 1, True)]]] * 2, [1, 0], [0, 0])
    expected = pytest.approx(-math.expm1(10**9 * math.log1p(-stopping)) / stopping, rel=1e-11)
    assert analysis.evaluate(made, [0], 10**9) == expected
    assert analysis.mdp_value(made, 10**9) == expected


def test_gains_too_small_for_one_step_add_up_over_a_long_horizon():
    """Until the last step, waiting is free. Each step of it adds 1e-17 to a return of 1."""
    wait = [(1, 0, 0, False), (1e-17, 0, 2, True)]
    made = Model.from_table([[[(1, 0, 1, True)], wait]], [1], discount=1)
    assert analysis.mdp_value(made, 10**6) == pytest.approx(1 + 1e-11, rel=1e-10)
    with pytest.raises(TooLongError):  # it is 1 + 1e-8, though the floats stand still at 1
        best_within(process_of(made), 10**9, Clock(None), most_work=10**6)


def two_rooms(size, door):
    """Two well-mixed rooms. The first is left soon, and the second through a door that pays 1."""
    random, states = np.random.default_rng(0), np.arange(2 * size)
    second = states >= size
    inside = random.integers(size, size=(2 * size, 4)) + size * second[:, None]
    leaves = np.where(second, door, 0.01)[:, None]
    return Model(
        state=states.repeat(6),
        action=np.zeros(12 * size),
        probability=np.hstack([np.tile((1 - 2 * leaves) / 4, 4), leaves, leaves]).ravel(),
        next_state=np.column_stack(
            [inside, (states + size) % (2 * size), 0 * states + 2 * size]
        ).ravel(),
        reward=np.tile([0, 0, 0, 0, 0, 1], 2 * size) * np.where(second, 3, 1).repeat(6),
        start=states == size,
        features=np.zeros(2 * size),
    )


@pytest.mark.parametrize("door", [1e-6, 1e-15, 1e-30])
def test_iteration_is_not_fooled_by_a_room_that_is_almost_never_left(door):
    # first = (1 + second) / 2 and second = (3 + first) / 2
    assert analysis.evaluate(two_rooms(400, door), [0]) == near(7 / 3)


def test_a_large_model_with_a_discount_next_to_1():
    """Each row pays its gain plus a difference of potentials, less a loss for the second action."""
    made, discount = random_model(0, 20_000, 10, ending=0), 1 - 1e-9
    random = np.random.default_rng(1)
    potential, loss = random.normal(size=20_001), 10 ** random.uniform(-8, 0, 20_000)
    reward = 1 + potential[made.state] - discount * potential[made.next_state]
    made = made.replace(reward=reward - made.action * loss[made.state], discount=discount)
    expected = 1 / (1 - discount) + potential[0]
    assert analysis.mdp_value(made) == near(expected)
    assert analysis.evaluate(made, [0] * 10) == near(expected)


def test_a_large_slippery_lake_that_is_almost_surely_crossed():
    lake = FrozenLakeEnv(desc=generate_random_map(45, 0.93, seed=1))
    made = Model.from_table([list(row.values()) for row in lake.P.values()], np.arange(45**2) == 0)
    assert analysis.mdp_value(made) == near(1)


@pytest.mark.parametrize("horizon", [200, 10**7])
def test_no_bound_is_above_the_mdp(horizon):
    made = random_model(2, 3000, 40, 3, ending=0)
    made = made.replace(reward=made.reward - 2) if horizon == 200 else model("Tiger", discount=1)
    most = analysis.mdp_value(made, horizon)
    for found in (
        analysis.optimal_reactive(made, nodes=1, seconds=None, horizon=horizon),
        analysis.optimal_controller(made, 2, seconds=None, horizon=horizon, nodes=1),
    ):
        assert found.value <= found.upper_bound <= most + 1e-9 * abs(most)
