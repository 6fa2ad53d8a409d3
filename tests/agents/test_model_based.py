"""Learning a model from episodes, and planning in it."""

import itertools
import math

import gymnasium as gym
import numpy as np
import pytest

from committed_agents import LearnAndPlan, learn_model, score, train
from committed_agents.model_based import memories, merging, rounds
from committed_agents.model_based.hmm import Hmm, Layout
from committed_agents.model_based.kernels import numbered
from committed_agents.model_based.planning import minimised
from committed_agents.model_based.search import Search, table
from committed_agents.model_based.steps import Steps
from committed_agents.studies.agent_recipe import make_agent
from committed_gym import Controller, Episodes, Model, ModelEnv, analysis
from committed_gym.envs.tiger import tiger
from committed_gym.envs.tmaze import tmaze


def episode(observations, actions, rewards, terminated=True):
    ends = np.arange(len(actions)) == len(actions) - 1
    return {
        "observations": observations,
        "actions": actions,
        "rewards": rewards,
        "terminations": ends & terminated,
        "truncations": ends & (not terminated),
    }


def signs(count=300, terminated=True, noise=0.0):
    """A sign, a hall and a fork, where only the side that the sign named pays."""
    rng, log = np.random.default_rng(0), []
    for side, first, last in rng.choice(["left", "right"], (count, 3)).tolist():
        rewards = np.array([0, 0, last == side]) + rng.normal(0, noise, 3)
        seen = [("sign", side), "hall", "fork", "out"]
        log.append(episode(seen, [first, "walk", last], rewards, terminated))
    return Episodes(log)


def acts(policy, observations):
    policy.reset()
    return [policy(observation) for observation in observations]


@pytest.fixture(scope="module")
def fit():
    return learn_model(signs(), discount=1)


@pytest.mark.parametrize("shared", [True, False])
def test_forward_backward_sums_over_every_path(shared):
    steps = Steps.of(Episodes.collect(ModelEnv(tiger(), horizon=4), 40))
    layout, every = Layout(steps, None if shared else steps.seen), np.arange(10)
    hmm = Hmm.random(layout, 2, every, 0.3, np.random.default_rng(0))
    (moves, shown, paid), counts, losses = hmm.probabilities, np.zeros(hmm.counts[0].shape), []
    for entries in np.split(layout.entries, 10):
        b, o, r = entries.T
        paths = np.array(list(itertools.product(range(2), repeat=6)))
        i, j = paths[:, :-1], paths[:, 1:]
        weights = (paid[r, i, 0] * moves[b, i, j] * shown[o, j, 0]).prod(axis=1, dtype=float) / 2
        np.add.at(counts, (b, i, j), weights[:, None] / weights.sum())
        losses.append(-math.log(weights.sum()))
    assert hmm.losses(every) == pytest.approx(losses, rel=1e-3)
    assert hmm.refitted(every).counts[0] == pytest.approx(counts, abs=1e-2)


def test_a_memory_holds_what_its_name_says():
    steps = Steps.of(Episodes.collect(ModelEnv(tmaze(1), horizon=7), 700))
    pasts = [
        (tuple(steps.seen[first : t + 1]), tuple(steps.action[first : t + 1]))
        for t, first in enumerate(steps.offsets[steps.episode])
    ]
    for name, held in {
        "the first observation": lambda seen, _: seen[0],
        "the first observation and action": lambda seen, taken: (seen[0], taken[1:2]),
        "the time": lambda seen, _: len(seen),
        "which observations have come": lambda seen, _: frozenset(seen),
        "how often each observation has come": lambda seen, _: tuple(sorted(seen)),
        "the last 3 observations": lambda seen, _: seen[-3:],
        "the last 2 actions and observations": lambda seen, taken: (seen[-2:], taken[-2:]),
    }.items():
        keys = memories.keys_of(steps, [name]).tolist()
        wanted = [(seen[-1], held(seen, taken)) for seen, taken in pasts]
        assert len(set(keys)) == len(set(wanted)) == len({*zip(keys, wanted, strict=True)}), name


def test_the_quick_loss_of_a_table_is_that_of_its_model():
    steps, names = Steps.of(signs()), ("the first observation",)
    held, train = np.arange(50), np.arange(50, 300)
    contexts = memories.contexts_of(steps, memories.keys_of(steps, names))
    quick = memories.table_losses(steps, contexts, steps.within(train), np.arange(200))[0]
    assert quick.sum() == pytest.approx(table(steps, names, train).losses(held).sum(), rel=0.03)


def test_keys_are_numbered_as_they_first_occur():
    keys, known = np.random.default_rng(0).integers(-9000, 9000, 30_000) << 20, {}
    numbers, firsts = numbered(keys)
    assert numbers.tolist() == [known.setdefault(key, len(known)) for key in keys.tolist()]
    assert keys[firsts].tolist() == list(known)


def test_a_model_predicts_alike_in_another_layout():
    steps, every = Steps.of(signs()), np.arange(300)
    counted = table(steps, ("the first observation",), every)
    states = np.arange(counted.layout.n_contexts)[:, None]
    shared = merging.regrouped(counted, Layout(steps), states)
    for other in shared, shared.copied(Layout(steps, steps.seen)):
        assert other.losses(every) == pytest.approx(counted.losses(every), abs=0.1)


def test_a_cue_that_merged_states_have_lost_is_given_back():
    steps, names = Steps.of(signs(1000, noise=0.1)), ("the first observation",)
    search = Search(steps, np.arange(200, 1000), np.arange(200), 1e8, np.random.default_rng(0))
    plain, cued = (search._judged(table(steps, x, search.train)) for x in ((), names))
    both = search._with_memory(search._flattened(plain), cued)
    assert plain.loss - both.loss == pytest.approx(200 * math.log(2), rel=0.1)  # a bit an episode


def test_it_finds_the_tiger_and_its_sensor():
    fit = learn_model(Episodes.collect(tiger(), 30_000))
    assert fit.states == len(fit.model.states) == 2
    growls = fit.model.to_arrays().observation_probabilities[0][:, 1:]
    assert growls.max(axis=1) == pytest.approx([0.85, 0.85], abs=0.02)
    _, low, high = fit.value()
    assert max(low, 19) < analysis.evaluate(tiger(), fit.plan()) < high < low + 20


@pytest.mark.parametrize(("terminated", "noise"), [(True, 0), (False, 0), (True, 0.2)])
def test_only_the_last_step_pays(terminated, noise):
    fit = learn_model(signs(600, terminated, noise), discount=1)
    for side in "left", "right":
        assert acts(fit.plan(), [("sign", side), "hall", "fork"])[1:] == ["walk", side]
    value, low, high = fit.value()
    assert low <= 1 <= high < value + 0.2
    assert analysis.optimal_reactive(fit.model, horizon=3).value == pytest.approx(0.5, abs=0.1)


def test_it_prints_what_memory_is_worth(fit):
    assert fit.needs_memory
    assert float(str(fit).split()[-1][:-1]) == pytest.approx(0.5, abs=0.1)


def test_a_plan_takes_logged_actions_whatever_it_is_shown(fit):
    logged = {"hall": {"walk"}, "fork": {"left", "right"}, ("sign", "left"): {"left", "right"}}
    for seen in itertools.product([*logged, "never seen"], repeat=4):
        for observation, action in zip(seen, acts(fit.plan(), seen), strict=True):
            assert action in logged.get(observation, {"left", "right", "walk"})


def test_a_plan_is_stored_with_the_logs_own_values(fit, tmp_path):
    fit.plan().save(tmp_path / "plan")
    loaded = Controller.load(tmp_path / "plan")
    assert acts(loaded, [("sign", "right"), "hall", "fork"])[-1] == "right"
    assert loaded.rows() == fit.plan().rows()
    assert analysis.evaluate(fit.model, loaded, horizon=3) == pytest.approx(1, abs=0.01)


def test_a_fully_observed_log_needs_no_memory():
    env = gym.make("FrozenLake-v1")
    fit, model = learn_model(Episodes.collect(env, 10_000)), Model.from_env(env, discount=0.95)
    assert "No memory is needed" in str(fit)
    assert (fit.needs_memory, fit.plan().size) == (False, 1)
    _, low, high = fit.value()
    assert low < analysis.evaluate(model, fit.plan()) < high  # the log has no hole to show
    assert score(fit.plan(), env, episodes=50) > 0.1


def test_a_plan_does_not_bank_on_one_lucky_try():
    steady = [episode([0, 1], ["steady"], [reward]) for reward in [0, 2] * 100]
    fit = learn_model([*steady, *[episode([0, 1], ["rare"], [1.1])] * 3])
    assert fit.plan()(0) == "steady"


def test_the_luck_of_the_best_of_many_equal_actions_is_not_promised():
    rng = np.random.default_rng(0)
    arms, rewards = rng.integers(60, size=3000), rng.choice([-1, 1], 3000)
    fit = learn_model([episode([0, 1], [a], [r]) for a, r in zip(arms, rewards, strict=True)])
    luckiest = max(rewards[arms == arm].mean() for arm in range(60))
    value, low, high = fit.value()
    assert low < 0 < high
    assert abs(value) < luckiest / 2


def test_a_seed_repeats_and_states_are_obeyed():
    log = Episodes.collect(tiger(), 1000)  # five episodes, which are cut into pieces
    first, second = (learn_model(log, states=3, seed=4) for _ in range(2))
    assert (first.states, first.model.fingerprint) == (3, second.model.fingerprint)
    assert "cut into pieces" in first.report(horizon=5)


def test_what_cannot_be_learned_is_refused():
    with pytest.raises(ValueError, match="too little data: 99 steps"):
        learn_model(signs(33))
    with pytest.raises(ValueError, match="at most 10,000 different observations, got 10,001"):
        learn_model([episode(range(10_001), [0] * 10_000, [0] * 10_000, terminated=False)])
    with pytest.raises(ValueError, match="LearnAndPlan|finite"):
        train(LearnAndPlan(), "CartPole-v1", 100)


def test_a_minimised_controller_acts_alike():
    rng = np.random.default_rng(0)
    actions, memories = rng.integers(2, size=(5, 3)), rng.integers(5, size=(5, 3))
    twice = np.tile(memories, (2, 1)) + 5 * rng.integers(2, size=(10, 3))
    small, seen = minimised(np.tile(actions, (2, 1)), twice), rng.integers(3, size=500)
    assert small.size <= 5
    assert acts(small, seen) == acts(Controller(actions, memories), seen)


class Hidden(gym.Wrapper):
    """No model is known of an env within this."""


def test_the_agent_needs_no_model_and_crosses_a_long_hall():
    agent, env = make_agent("learn-and-plan", {"effort": 0.1}), ModelEnv(tmaze(20))
    policy = train(agent, Hidden(env), 30_000, checkpoints=[30_000], episodes=2).policy()
    assert analysis.evaluate(env, policy) == pytest.approx(3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("steps", [1, 30, 2000])
def test_the_agent_keeps_to_its_budget_and_to_the_legal_actions(steps):
    def step(cell, move):
        return [(1, cell + move, cell + move == 3, cell + move == 3)] * (cell + move >= 0)

    model = Model.from_dynamics({0: 1}, step, lambda cell: cell > 0, [-1, 1], 0.9)
    run = train(LearnAndPlan(effort=0.05), ModelEnv(model), steps, seeds=[3, 3 + steps])
    assert run.exact
    assert steps < 2000 or run.returns[:, -1] == pytest.approx(0.81)


def test_a_long_log_tells_apart_two_coins_that_hardly_differ():
    heads = [[[0.56, 0.44], [0.44, 0.56]]]
    coins = Model.from_arrays([np.eye(2)], [[1], [1]], observation_probabilities=heads, discount=1)
    found = learn_model(Episodes.collect(ModelEnv(coins, horizon=100), 200_000))
    shown = np.array(found.model.to_arrays().observation_probabilities)[0, :, 0]
    assert sorted(shown) == pytest.approx([0.44, 0.56], abs=0.01)


def test_a_model_carried_to_another_log_predicts_as_before():
    log = Episodes.collect(ModelEnv(tiger(), horizon=20), 4000)
    every = np.arange(len(log))
    hmm = Hmm.random(Layout(Steps.of(log)), 3, every, 0.5, np.random.default_rng(0))
    hmm = hmm.refitted(every, 20)
    backwards = Layout(Steps.of(log[every[::-1]]))
    assert not np.array_equal(backwards.factors[1].keys, hmm.layout.factors[1].keys)
    assert hmm.carried(backwards).losses(every)[::-1] == pytest.approx(hmm.losses(every))
    assert hmm.carried(Layout(Steps.of(signs()))) is None


@pytest.mark.parametrize(("model", "fits"), [(tmaze(2), 1), (tiger(), 4)])
def test_the_agent_fits_no_more_once_no_episode_has_beaten_its_plan(model, fits, monkeypatch):
    calls, models = [], rounds.models
    monkeypatch.setattr(rounds, "models", lambda *given: calls.append(given) or models(*given))
    env = ModelEnv(model, horizon=20)
    policy = LearnAndPlan(effort=0.2).learn(env, steps=20_000, seed=0, report=lambda *_: None)
    assert len(calls) == fits
    assert score(policy, env) > 0.8 * analysis.optimal_history(env).value
