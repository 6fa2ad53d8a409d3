"""Sampled scores on a model: the belief's sums, the rule for stopping, and batches."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from hypothesis import given, settings
from hypothesis import strategies as st

from committed_agents import score, train
from committed_agents.studies.benchmarks.agents import env_for
from committed_agents.training import belief_returns, exact, precise
from committed_agents.training.belief_returns import BeliefReturns
from committed_gym import Model, ModelEnv, StochasticPolicy, analysis, suite
from committed_gym.wrappers import Aggregate, Belief, Commit, Options, WindowMemory, WritableMemory
from helpers import Always, Fixed, Hidden, make
from random_models import random_model, random_pomdp

TIGER = suite.task("Tiger-memory-easy")


class Batched:
    """Plays only in batches. `choose(first, latest, random)` gets two stacks of observations."""

    def __init__(self, choose):
        self.choose = choose

    def reset(self):
        raise NotImplementedError

    __call__ = reset

    def batch(self, size, seed):
        return Batch(self.choose, np.random.default_rng(seed))


@dataclasses.dataclass
class Batch:
    choose: object
    random: object
    first: object = None

    def __call__(self, observations, mask):
        self.first = observations if self.first is None else self.first
        assert len(self.first) == len(observations)
        actions = self.choose(self.first, observations, self.random)
        assert mask is None or mask[np.arange(len(mask)), actions].all()
        return actions

    def keep(self, rows):
        self.first = self.first[rows]


def drawing_from(probabilities):
    below = np.cumsum(probabilities, axis=1)[:, :-1]
    return Batched(lambda _, z, random: (below[z] <= random.random((len(z), 1))).sum(axis=1))


def noisy(seed):
    arrays = random_pomdp(seed, seed % 2 == 0, seed % 3 == 0, seed % 5 == 0)
    return Model.from_arrays(**arrays, discount=0.9)


def some_policy(model, seed=0):
    weights = np.random.default_rng(seed).random(model.legal.shape) * model.legal
    return weights / weights.sum(axis=1, keepdims=True)


def every_episode(model, policy, horizon):
    """Each path s₀, a₀, s₁, ... with its probability."""
    paths = [([s], p) for s, p in enumerate(model.start) if p]
    for _ in range(horizon):
        paths = [(path, p) for path, p in paths if path[-1] == model.terminal] + [
            ([*path, model.action[t], model.next_state[t]], p * share * model.probability[t])
            for path, p in paths
            for t in np.flatnonzero(model.state == path[-1])
            if (share := policy[model.features[path[-1]], model.action[t]])
        ]
    return [np.array(path) for path, _ in paths], np.array([p for _, p in paths])


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_over_all_episodes_the_sums_have_the_exact_means(seed, has_sensor, states_seen):
    model, horizon = (noisy(seed), 2) if has_sensor else (random_model(seed, discount=0.8), 4)
    policy, returns = some_policy(model, seed), BeliefReturns(model, horizon)
    paths, weights = every_episode(model, policy, horizon)
    rewards, luck, variance = returns.sums(paths, np.inf, states_seen)[0]
    assert weights @ rewards == pytest.approx(analysis.evaluate(model, policy, horizon))
    assert weights @ luck == pytest.approx(0, abs=1e-12)
    assert weights @ variance * returns.range**2 == pytest.approx(weights @ luck**2, abs=1e-12)
    random = analysis.evaluate(model, model.legal / model.legal.sum(1, keepdims=True), horizon)
    assert returns.range == pytest.approx(analysis.mdp_value(model, horizon) - random, abs=1e-7)


@pytest.mark.parametrize("room", [0, 4, 1000])
def test_episodes_that_share_their_beginning_get_what_each_does_alone(room, monkeypatch):
    monkeypatch.setattr(belief_returns, "_MOST_SHARED", room)
    monkeypatch.setattr(belief_returns, "_follow", belief_returns._follow.py_func)
    returns = BeliefReturns(model := noisy(1), 3)
    paths = every_episode(model, some_policy(model), 3)[0]
    paths = paths[:: len(paths) // 100]
    alone = np.hstack([returns.sums([path], np.inf)[0] for path in paths])
    assert returns.sums(paths, np.inf)[0].tolist() == alone.tolist()


@pytest.mark.parametrize("family", ["Bandit", "RockSample", "HigherLower", "Hallway"])
def test_a_hidden_controller_scores_near_its_exact_score(family):
    task = suite.task(f"{family}-memory-medium")
    found, scale = score(Hidden(task.controller()), task.make()), task.ceiling - task.floor
    assert found == pytest.approx(score(task.controller(), task.make()), abs=0.02 * scale)
    assert found.error <= 0.005 * scale
    assert found.episodes < 5000  # the plain return would need 100,000 and more


STACKS = {
    "plain": lambda env: env,
    "limit": lambda env: wrappers.TimeLimit(env, 3),
    "commit": Commit,
    "window": lambda env: WindowMemory(env, 2),
    "writable": lambda env: WritableMemory(env, 2),
    "coarse": lambda env: Aggregate(env, lambda z: z // 2),
    "options": lambda env: Options(env, [[0.5, 0.5], [0.1, 0.9]]),
}


@pytest.mark.parametrize("wrap", STACKS.values(), ids=STACKS)
def test_scores_under_our_wrappers_agree_with_exact_ones(wrap):
    env = wrap(ModelEnv(random_model(3, discount=0.9), 6))
    table = np.random.default_rng(0).dirichlet(np.ones(env.action_space.n), env.observation_space.n)
    for policy in Hidden(StochasticPolicy(table)), drawing_from(table):
        found = score(policy, env, episodes=1000)
        assert found == pytest.approx(score(table, env), abs=4 * found.error)
        assert (found.error < 0.1, found.episodes) == (True, 1000)


@pytest.mark.parametrize("wrap", [STACKS["plain"], Commit])
def test_a_batch_gets_the_masks(wrap):
    model = Model.from_arrays(**random_pomdp(1, True, illegal=True), discount=0.9)
    env, table = wrap(ModelEnv(model, 6)), some_policy(model)
    found = score(drawing_from(table), env, episodes=500)
    assert found == pytest.approx(score(table, env), abs=4 * found.error)


def test_a_batch_keeps_its_memory_as_episodes_end_and_sees_stacked_beliefs():
    def remembering(first, latest, random):
        return np.where(latest == 3, 2 * first, np.where(random.random(len(first)) < 0.8, 1, 3))

    maze = make("TMaze", length=3, step_reward=0, bump_reward=0, horizon=200)
    assert score(Batched(remembering), maze) == pytest.approx(4)
    assert score(Batched(remembering), Aggregate(Belief(maze), maze_feature(maze), 5)) == (
        pytest.approx(4)
    )
    listening = Batched(lambda _, beliefs, random: (beliefs.sum(axis=1) < 0.5) * 1)
    found = score(listening, Belief(make("Tiger", horizon=5)))
    assert found == pytest.approx(-(1 - 0.95**5) / 0.05, abs=0.01)


def maze_feature(maze):
    features = maze.unwrapped.model.features
    return lambda belief: int(features[np.argmax(belief)])


def test_a_benchmark_scores_a_batch_until_the_task_ends():
    task = suite.task("TMaze-memory-easy")
    remembering = Batched(lambda first, latest, _: np.where(latest == 3, 2 * first, 1))
    for wrap in STACKS["plain"], Commit:
        env = env_for(task, lambda env, wrap=wrap: wrappers.TimeLimit(wrap(env), 1))
        assert score(remembering, env, episodes=20) == pytest.approx(task.ceiling)


def test_a_subclass_that_acts_otherwise_is_not_scored_by_its_parents_batch():
    class Right(Batched):
        def reset(self):
            pass

        def __call__(self, observation):
            return 1

    assert score(Right(lambda first, *_: 0 * first), "Corridor", episodes=2) == 0


@pytest.mark.parametrize("wrap", [STACKS["plain"], Commit])
def test_a_batch_of_the_wrong_shape_is_refused(wrap):
    with pytest.raises(ValueError, match=r"the batch of Batched must give .* each of its 5"):
        score(Batched(lambda *_: np.zeros(1, int)), wrap(make("Corridor")), episodes=5)


def test_a_policy_that_is_shown_the_state_gets_what_it_really_earns():
    guess = Model.from_table(
        [[[(1.0, state, state == action, True)] for action in (0, 1)] for state in (0, 1)],
        start=[0.5, 0.5],
        features=[0, 0],
    )

    class Leak(gym.ObservationWrapper):
        def observation(self, observation):
            return self.unwrapped.state % 2

    class Copying(Always):
        def __call__(self, observation):
            return observation

    class Peeking(Always):
        def read_masks_from(self, env):
            self.env = env

        def __call__(self, observation):
            return self.env.unwrapped.state

    assert score(Copying(0), Leak(ModelEnv(guess))) == score(Peeking(0), guess) == 1
    assert score(Copying(0), guess) == 0.5


def test_standard_errors_cover_a_loss_that_the_first_episodes_often_miss():
    env = ModelEnv(Model.from_table([[[(1.0, 0, 0.0, True)], [(1.0, 0, -1.0, True)]]], [1]))
    for rate in 0.001, 0.004, 0.3:
        found = [score(drawing_from([[1 - rate, rate]]), env, seed=seed) for seed in range(30)]
        off, errors = np.add(found, rate), np.array([each.error for each in found])
        assert np.mean(np.abs(off) <= 1.96 * errors) >= 0.85
        assert abs(off.mean()) < 3 * errors.mean() / 30**0.5
        assert errors.max() <= 0.005 * 0.5


def test_the_error_allows_for_luck_that_the_model_has_and_the_episodes_lack():
    """One time in 10,000 there is a prize of 10,000 to take, which this policy leaves."""
    first = [[(1e-4, 1, 0.0, False), (1 - 1e-4, 0, 0.0, True)]] * 2
    model = Model.from_table([first, [[(1.0, 0, 0.0, True)], [(1.0, 0, 1e4, True)]]], [1, 0])
    found = score(Always(0), model, episodes=100)
    assert abs(found) < 2 * found.error


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_change_nothing(unit):
    model = random_model(1)
    policy, scaled = drawing_from(some_policy(model)), model.replace(reward=model.reward * unit)
    one, other = score(policy, ModelEnv(model, 5)), score(policy, ModelEnv(scaled, 5))
    assert (other / unit, other.error / unit) == pytest.approx((one, one.error))


def test_a_discount_cuts_a_long_horizon_short():
    found = score(drawing_from([[1, 0, 0]] * 3), make("Tiger", horizon=10**9))
    assert found == pytest.approx(-20, abs=0.01)


def test_a_costly_belief_gives_way_to_the_state(monkeypatch):
    monkeypatch.setattr(precise, "_STEP_WORK", 0)
    env, table = ModelEnv(model := noisy(1), 5), some_policy(model)
    found = score(drawing_from(table), env)
    assert found == pytest.approx(score(table, env), abs=4 * found.error)


def test_a_controller_too_large_to_evaluate_is_played(monkeypatch):
    monkeypatch.setattr(exact, "MAX_TRANSITIONS", 1)
    found = score(TIGER.controller(), TIGER.make(), episodes=10)
    assert (found, found.episodes) == (pytest.approx(TIGER.ceiling, abs=0.1), 10)


def test_a_runs_last_score_is_the_one_that_score_gives():
    env, policy = ModelEnv(model := noisy(2), 5), drawing_from(some_policy(model))
    run = train(Fixed(policy), env, 2, seeds=[7])
    found = score(policy, env, seed=7)
    assert (run.returns[0, -1], run.errors[0, -1]) == (found, found.error)
    assert run.errors[0, 0] > 3 * found.error
