"""The history optimum's bounds: under rounding, beside the other rungs', and against the clock."""

import functools
import itertools
import math
import signal
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exact_fractions
from committed_gym import Model, analysis
from committed_gym.analysis.optima.history import mdps, scheduler, search_histories
from committed_gym.analysis.optima.history.pomdp import reduced_pomdp
from committed_gym.analysis.optima.history.stages import in_stages
from committed_gym.analysis.optima.history_optimum import history_ceiling
from committed_gym.analysis.solvers import clock
from committed_gym.policies.history import AT_RANDOM
from exact_fractions import Exact, extreme_model
from helpers import model
from random_models import random_model
from unbounded import allowing_inf

solve = functools.partial(analysis.optimal_history, seconds=None)
seeds = st.integers(0, 10**9)


def best_of_all_histories(made, horizon):
    """The optimum in exact fractions, by recursion over beliefs that are not normalised."""
    rows = exact_fractions.rows_of(made)

    def after(belief, action, steps):
        arriving, reward, size = {}, 0, 0
        for state, p in belief.items():
            moves, mean, absolute = rows[state][action]
            reward, size = reward + p * mean, size + p * absolute
            for target, weight in moves.items():
                arriving[target] = arriving.get(target, 0) + p * weight
        later = best(arriving, steps - 1)
        return Exact(reward + later.value, size + later.scale)

    def best(arriving, steps):
        beliefs = {}
        for state, p in arriving.items() if steps else ():
            beliefs.setdefault(made.features[state], {})[state] = p
        parts = [max(after(b, a, steps) for a in range(made.n_actions)) for b in beliefs.values()]
        return Exact(sum(part.value for part in parts), sum(part.scale for part in parts))

    return best(exact_fractions._start(made), horizon)


def earned(made, policy, horizon):
    """In fractions where that is quick, and else by `evaluate`. None for a random policy."""
    if AT_RANDOM in policy.graph.action:
        return None
    controller = policy.controller()
    if controller.size <= 6 or (horizon or math.inf) <= 6:
        tables = controller.actions, controller.memories
        return exact_fractions.controller_value(made, *tables, horizon)
    sizes = made.replace(reward=np.abs(made.reward))
    return Exact(*(analysis.evaluate(m, controller, horizon) for m in (made, sizes)))


def check_bounds(seed, horizon, enumerated, nodes):
    """With no short horizon, the optimum is known only if the state is in view. Elsewhere it lies
    between what any controller earns and the value with the state in view."""
    made = extreme_model(seed)
    made = made.fully_observed() if seed % 5 == 0 else made
    with pytest.MonkeyPatch.context() as patch:
        if not enumerated:
            patch.setattr(scheduler.Scheduler, "_enumeration_is_due", lambda *_: False)
        if horizon == 20:  # which is then treated as a long one
            patch.setattr(mdps, "_QUICK", 0)
        found = solve(made, horizon=horizon, nodes=nodes)
    at_least = at_most = exact_fractions.mdp_value(made, horizon)
    assert found.certified or at_most.at_least(found.upper_bound)
    reactive = exact_fractions.best_controller(made, 1, horizon)
    if horizon is not None and horizon <= 6:
        at_least = at_most = best_of_all_histories(made, horizon)
    elif seed % 5:
        at_least = (
            reactive if horizon else exact_fractions.best_controller(made, 1 + (seed % 8 == 1))
        )
    assert at_least.at_most(found.upper_bound)
    if (own := earned(made, found.policy, horizon)) is None:
        assert at_most.at_least(found.value)
        return
    assert own.at_least(found.value)
    assert own.at_most(found.upper_bound)
    assert at_most.at_least(found.value, own)
    assert found.certified or own.at_most(found.value)
    assert found.certified or reactive.at_most(found.value, own)
    if found.certified and found.value != found.upper_bound:
        assert found.upper_bound - found.value <= 1.01e-6 * max(own.scale, abs(found.upper_bound))


@settings(max_examples=120)
@given(seeds, st.sampled_from([None, None, 2, 5, 20]), st.booleans(), st.sampled_from([3, 300]))
@allowing_inf()
def test_the_bounds_hold_against_exact_fractions(seed, horizon, enumerated, nodes):
    check_bounds(seed, horizon, enumerated, nodes)


@pytest.fixture(params=["both", "hsvi"])
def method(request, monkeypatch):
    if request.param == "hsvi":
        monkeypatch.setattr(scheduler.Scheduler, "_enumeration_is_due", lambda *_: False)
    return request.param


def ends(reward):
    return [(1.0, 0, reward, True)]


def heads_in_a_row(count):
    """Quit for 1, or toss a coin until it has shown `count` heads in a row, for 10."""
    table = [
        [
            ends(1),
            [(0.5, 0, 0, False), (0.5, (k + 1) % count, 10 * (k + 1 == count), k + 1 == count)],
        ]
        for k in range(count)
    ]
    return Model.from_table(table, np.eye(count)[0])


@pytest.mark.parametrize("hidden", [False, True])
def test_45_heads_in_a_row_come_in_the_end(hidden, method):
    made = heads_in_a_row(45)
    found = solve(made.replace(features=[0] * 45) if hidden else made, nodes=2000)
    assert [found.value, found.upper_bound] == pytest.approx([10, 10], rel=1e-9)
    assert found.certified


@pytest.mark.parametrize("probability", [1e-12, 1e-15, 1e-30])
def test_a_rare_prize_is_worth_waiting_for(probability, method):
    wait = [(1 - probability, 0, 0, False), (probability, 0, 2, True)]
    found = solve(Model.from_table([[ends(1), wait]], [1]))
    assert (found.value, found.certified) == (pytest.approx(2, rel=1e-9), True)


def test_a_vast_rare_prize_does_not_round_a_corridor_away():
    size = 2000
    table = [
        [[(1.0, max(k - 1, 0), -1e-3, False)], [(1.0, (k + 1) % size, -1e-3, k + 1 == size)]]
        for k in range(size)
    ]
    start = np.zeros(size + 1)
    start[[0, size]] = 1 - 1e-12, 1e-12
    found = solve(Model.from_table([*table, [ends(1e12)] * 2], start))
    assert [found.value, found.upper_bound] == pytest.approx([-1, -1], rel=1e-9)
    assert found.certified


def turning(probability, discount=1.0, good=1.0, bad=0.0, quitting=0.0):
    """Waiting turns the bad state good, unseen. Leaving pays by the state, unlike quitting."""
    wait = [(1 - probability, 0, 0, False), (probability, 1, 0, False)]
    table = [[wait, ends(bad), ends(quitting)], [[(1.0, 1, 0, False)], ends(good), ends(quitting)]]
    return Model.from_table(table, [0.5, 0.5], [0, 0], discount)


@pytest.mark.parametrize("probability", [1e-13, 1e-15, 1e-18])
def test_beliefs_that_barely_move_are_not_taken_to_stand_still(probability, method):
    found = solve(turning(probability), nodes=1000)
    assert found.upper_bound == pytest.approx(1, rel=1e-9)
    assert found.value == pytest.approx(0.5)
    assert not found.certified


@pytest.mark.parametrize(("discount", "horizon"), [(1, 10**9), (1 - 1e-15, None)])
def test_a_slow_change_adds_up_over_many_steps(discount, horizon):
    found = analysis.optimal_history(turning(1e-13, discount), seconds=0.3, horizon=horizon)
    steps = (horizon or 10**13) - 1
    waiting = (1 - 0.5 * math.exp(-1e-13 * steps)) * discount**steps
    assert found.value <= waiting <= found.upper_bound <= 1 + 1e-9
    assert not found.certified


def test_a_slight_change_in_a_belief_can_decide_a_vast_bet(method):
    found = solve(turning(1e-13, good=1e15, bad=-1e15, quitting=1), horizon=5)
    assert found.value - 1 <= 400 <= found.upper_bound + 1


def test_a_probability_too_small_to_store_can_still_pay():
    """One start in 10^25 pays 10^27 for the action that otherwise pays nothing."""
    table = [[ends(1), ends(0)], [ends(1), ends(1e27)]]
    for horizon in None, 3:
        found = solve(Model.from_table(table, [1, 1e-25], [0, 0]), horizon=horizon)
        assert (found.value, found.certified) == (pytest.approx(100), True)


def test_what_only_the_state_could_earn_does_not_round_the_bound_down(method):
    """With the state in view one could win 10^15. A guess loses, so listening at 0.01 is best."""
    rows = [
        [[(1.0, s, 0.01, False)], ends(1e15 * (1 - 4 * s)), ends(1e15 * (4 * s - 3))]
        for s in (0, 1)
    ]
    found = solve(Model.from_table(rows, [0.3, 0.7], [0, 0], 0.9), nodes=3000)
    assert found.value <= 0.1 + 1e-12 <= found.upper_bound + 2e-12


@pytest.mark.parametrize("horizon", [1, 2, 3, 10, 60])
def test_the_controller_counts_time_as_its_policy_does(horizon):
    found = solve(tiger := model("Tiger"), horizon=horizon)
    assert analysis.evaluate(tiger, found.policy.controller(), horizon) == pytest.approx(
        found.value
    )
    if horizon == 10:
        assert found.value == pytest.approx(6.693, abs=5e-4)
        assert found.policy.controller(found.policy.size) is None
        simpler = found.policy.stationary().controller(found.policy.size)
        assert analysis.evaluate(tiger, simpler, horizon) == pytest.approx(6.107, abs=5e-4)


def test_a_policy_that_acts_at_random_has_no_controller(monkeypatch):
    monkeypatch.setattr(scheduler.Scheduler, "_enumeration_is_due", lambda *_: False)
    policy = solve(model("ShortCorridor"), nodes=1).policy
    assert AT_RANDOM in policy.graph.action
    with pytest.raises(ValueError, match="acts at random"):
        policy.controller()


def test_a_shorter_horizon_does_not_loosen_the_bounds_of_a_large_model():
    made = model("RockSample", size=7, rocks=8)
    with_state = analysis.mdp_value(made, 100)
    for horizon in 100, 200:
        found = search_histories(made, seconds=None, horizon=horizon, work=8e8)
        assert 15 < found.value <= found.upper_bound < 26 < with_state


def test_a_large_model_keeps_useful_bounds_within_a_short_horizon():
    made = model("RockSample", size=7, rocks=8, published=True)
    assert set(in_stages(reduced_pomdp(made))[0].stages.states) == {1, 2**8}  # the place is known
    # The first budget has no room for a stage for each step, so its policy does not count time.
    rough, finer = (search_histories(made, None, None, horizon=30, work=w) for w in (5e8, 3e9))
    assert 19 < rough.value < 20.5 < finer.value <= finer.upper_bound < rough.upper_bound < 26


def test_a_small_budget_gives_a_useful_policy_where_late_steps_weigh_much():
    made = model("RockSample", size=7, rocks=8, published=True)
    found = search_histories(made, None, None, horizon=20, work=3e8)
    assert 15 < found.value <= found.upper_bound < 26  # driving straight to the exit earns 7.35
    assert analysis.evaluate(made, found.policy.controller(), 20) >= found.value - 1e-9


def assert_no_looser_than_its_neighbours(made, found, horizon):
    reactive = analysis.optimal_reactive(made, seconds=None, horizon=horizon).value
    assert found.value >= reactive - 1e-9 * abs(reactive)
    assert found.upper_bound <= analysis.mdp_value(made, horizon) * (1 + 1e-9)
    own = analysis.evaluate(made, found.policy.controller(), horizon)
    assert found.value == pytest.approx(own, rel=1e-6)


def test_a_long_horizon_with_no_discount_keeps_a_useful_floor():
    made = model("FourByThree").replace(discount=1)
    found = history_ceiling(made, 10**6)
    assert 4 * 20_605 < found.value <= found.upper_bound < 0.17 * 10**6


@pytest.mark.parametrize("horizon", [None, 2000])
@pytest.mark.parametrize("seed", range(3))
def test_a_discount_near_1_keeps_the_floor_at_what_the_policy_earns(seed, horizon):
    made = random_model(seed, 12, 3, 3, successors=4, ending=0, discount=0.99999)
    assert_no_looser_than_its_neighbours(made, solve(made, horizon=horizon, nodes=3000), horizon)


def test_rewards_that_come_in_a_cycle_are_summed_over_a_long_horizon():
    table = [[[(1.0, (k + 1) % 4, k == 3, False)], ends(1)] for k in range(4)]
    found = history_ceiling(Model.from_table(table, [1, 0, 0, 0], [0] * 4), 10**9)
    assert found.value <= 10**9 / 4 <= found.upper_bound
    assert found.certified


@settings(max_examples=15)
@given(seeds, st.sampled_from([None, 3, 20]), st.sampled_from([0, 0.02]))
def test_the_ladder_rises_in_both_bounds(seed, horizon, seconds):
    check_ladder(seed, horizon, seconds)


def check_ladder(seed, horizon, seconds):
    rungs = analysis.ladder(made := extreme_model(seed), seconds, horizon=horizon).rungs
    sizes = [name for name in rungs if name.endswith("states")]
    for names in ["reactive", *sizes, "history", "mdp"], ["uniform", "stochastic", "history"]:
        for low, high in itertools.pairwise(rungs[name] for name in names):
            assert low.value <= min(high.value, low.upper_bound)
            assert low.upper_bound <= high.upper_bound
    assert exact_fractions.best_controller(made, 1, horizon).at_most(rungs["reactive"].upper_bound)
    assert exact_fractions.mdp_value(made, horizon).at_most(rungs["mdp"].upper_bound)
    if horizon == 3:
        assert best_of_all_histories(made, 3).at_most(rungs["history"].upper_bound)


@functools.cache
def long_job(name):
    """A model and a horizon that no method finishes in minutes."""
    if name == "many states":
        return random_model(0, 20_000, 5, 2, 3, ending=0, discount=1 - 1e-9), None
    if name == "few beliefs":
        return turning(1e-13), 10**9
    return random_model(0, 30, 3, 3, 3, ending=0), 10**9


LONG_JOBS = ["many states", "few beliefs", "many beliefs"]


@pytest.mark.parametrize("name", LONG_JOBS)
@pytest.mark.parametrize("search", [analysis.optimal_history, analysis.ladder])
def test_the_clock_stops_a_long_job(search, name):
    """It counts this process's own time, which a busy machine does not stretch."""
    made, horizon = long_job(name)
    began = time.process_time(), clock.compile_seconds()
    found = search(made, seconds=0.5, horizon=horizon)
    assert time.process_time() - began[0] - (clock.compile_seconds() - began[1]) < 8
    found = found.rungs["history"] if search is analysis.ladder else found
    assert -math.inf < found.value <= found.upper_bound < math.inf


@pytest.mark.parametrize("name", LONG_JOBS)
def test_ctrl_c_stops_a_long_job(name):
    made, horizon = long_job(name)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    began = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        analysis.optimal_history(made, seconds=600, horizon=horizon)
    assert time.process_time() - began < 20
