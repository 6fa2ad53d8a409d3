"""Committed Q(λ) and REINFORCE, and what must hold for every built-in learner."""

import gymnasium as gym
import numpy as np
import pytest

from committed_agents import (
    CommittedQ,
    CommittedQLambda,
    PowerDecay,
    RegularQ,
    Reinforce,
    SarsaLambda,
    StochasticPolicy,
    train,
)
from committed_gym import Model, ModelEnv, model_of
from committed_gym.wrappers import WritableMemory
from helpers import endless_env, ignore, make
from random_models import random_model

every_learner = pytest.mark.parametrize(
    "agent", [CommittedQ, RegularQ, SarsaLambda, CommittedQLambda, Reinforce]
)


def table_of(policy):
    return policy.chances if isinstance(policy, StochasticPolicy) else policy.q


@every_learner
def test_compiled_and_stepped_agree_on_deterministic_models(agent):
    for seed in range(3):
        env = ModelEnv(random_model(seed, 9, 4, 3, 1, 0.1, discount=[1, 0.9, 0.5][seed]), 12)
        compiled = train(agent(), env, 1500, [seed], checkpoints=[1500]).policy(0)
        stepped = agent().learn(env, steps=1500, seed=seed, report=ignore)
        assert np.array_equal(table_of(compiled)[:4], table_of(stepped)[:4])


@every_learner
def test_the_units_of_reward_change_no_choice(agent):
    for model in random_model(3, 12, 5, 3, discount=0.95), model_of(make("MemoryTMaze", length=4)):
        scaled = [ModelEnv(model.replace(reward=model.reward * 2.0**n), 24) for n in (0, 30, -30)]
        one, large, small = (train(agent(), env, 5000, 8).returns for env in scaled)
        assert np.array_equal(one, large / 2**30)
        assert np.array_equal(one, small * 2**30)


@every_learner
def test_tuples_are_taken_as_they_are(agent):
    run = train(agent(), "Blackjack-v1", 300, checkpoints=[300], episodes=3)
    assert run.policy(0)((20, 10, 0)) in (0, 1)


def test_the_step_sizes_of_the_theorem():
    q = 0
    for t in 1, 2, 3:
        q += 2 / (t + 3) ** 0.75 * (1 - q)
    agent, env = RegularQ(PowerDecay(2, 3, 0.75)), endless_env(discount=0)
    assert agent.learn(env, steps=3, seed=0, report=ignore).q[0, 0] == pytest.approx(q)
    with pytest.raises(ValueError, match="step_size at the first step"):
        RegularQ(PowerDecay(9, 1))


def room():
    """MiniGrid's empty room of 5 by 5: four of seven actions do nothing, and haste pays."""

    def step(state, action):
        x, y, heading, t = state
        if action < 2:
            heading = (heading + 2 * action - 1) % 4
        elif action == 2:
            dx, dy = [(1, 0), (0, 1), (-1, 0), (0, -1)][heading]
            x, y = min(2, max(0, x + dx)), min(2, max(0, y + dy))
        goal = (x, y) == (2, 2)
        return [(1, (x, y, heading, min(t + 1, 100)), goal * (1 - 0.009 * (t + 1)), goal)]

    def observe(state):
        (x, y, heading, _), goal = state, (2, 2)
        for _ in range(heading):
            x, y, goal = y, 2 - x, (goal[1], 2 - goal[0])
        return x, y, goal if goal[0] >= x else None

    return ModelEnv(Model.from_dynamics({(0, 0, 0, 0): 1}, step, observe, list(range(7))), 100)


@pytest.mark.parametrize("agent", [CommittedQ, CommittedQLambda])
def test_an_action_that_does_nothing_does_not_end_up_greedy(agent):
    run = train(agent(discount=0.99), room(), 100_000, 30, checkpoints=[100_000])
    assert run.returns.min() > 0.9


class Undeclared(gym.Env):
    """Steps an env, and hides its limit, or drops it."""

    def __init__(self, env, truncates=True):
        self.inner, self.truncates, self.taken = env, truncates, []
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, *, seed=None, options=None):
        return self.inner.reset(seed=seed)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.inner.step(action)
        self.taken.append((action, terminated))
        return observation, reward, terminated, truncated and self.truncates, info


@pytest.mark.parametrize("agent", [CommittedQ, CommittedQLambda])
def test_walls_are_left_where_the_env_truncates_by_itself_or_never(agent):
    agent().learn(env := Undeclared(room()), steps=12_000, seed=0, report=ignore)
    assert sum(goal for _, goal in env.taken) > 50
    # Action 0 leaves the feature from state 0, but is a wall in state 2, which looks the same.
    table = [[[(1, min(state + 1, 2), -1, False)], [(1, 0, -1, False)]] for state in range(3)]
    env = Undeclared(ModelEnv(Model.from_table(table, [1, 0, 0], [0, 1, 0])), truncates=False)
    agent(epsilon=1.0).learn(env, steps=6000, seed=0, report=ignore)
    assert len({action for action, _ in env.taken[3000:]}) == 2


@pytest.mark.parametrize("length", [10, 100, 1000])
def test_committed_q_lambda_stays_optimal_in_the_corridor(length):
    steps = [50_000, 100_000, 300_000]
    run = train(CommittedQLambda(), make("Corridor", length=length), 300_000, 30, checkpoints=steps)
    assert run.optimal.all()


def test_committed_q_lambda_needs_half_the_steps_in_a_long_tmaze():
    env = make("MemoryTMaze", length=1000)
    ours = train(CommittedQLambda(), env, 200_000, 40, checkpoints=[20_000])
    papers = train(CommittedQ(), env, 200_000, 40, checkpoints=[40_000])
    assert ours.optimal.mean() >= 0.9 > papers.optimal.mean()


def test_committed_q_lambda_learns_mazes_taxis_and_what_to_remember():
    def final(env, steps):
        return train(CommittedQLambda(), env, steps, 10, checkpoints=[steps]).returns

    assert final("SuttonMaze", 200_000).mean() > -11
    assert final(WritableMemory(make("TMaze", length=10), 2), 500_000).min() > 2.8
    assert final(ModelEnv(Model.from_env(gym.make("Taxi-v4"), discount=0.99)), 200_000).mean() > 0


def test_trials_settle_what_q_cannot():
    env = make("CheeseMaze", discount=0.95)
    shares = [
        train(CommittedQLambda(trial_share=share), env, 200_000, 40).optimal[:, -1].mean()
        for share in (0.25, 0.0)
    ]
    assert shares[0] >= 0.95
    assert shares[1] < shares[0] - 0.1


def test_a_time_limit_is_not_the_end_of_the_world():
    env = endless_env(discount=0.9, horizon=5)
    assert train(CommittedQLambda(), env, 5000).q.item() == pytest.approx(10)


def test_reinforce_finds_the_best_stochastic_policy_of_the_short_corridor():
    """Sutton and Barto's example 13.1, where going right with probability 2 - √2 is best."""
    run = train(Reinforce(), "ShortCorridor", 50_000, 20)
    assert run.exact
    assert run.returns[:, -1] == pytest.approx(-6 - 4 * np.sqrt(2), rel=0.03)
    right = [run.policy(seed).chances[0, 1] for seed in range(20)]
    assert np.mean(right) == pytest.approx(2 - np.sqrt(2), abs=0.015)
