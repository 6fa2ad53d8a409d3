"""What Committed Q(λ)'s critic and each kind of challenger are for."""

import gymnasium as gym
import numpy as np
import pytest

from committed_agents import CommittedQLambda, train
from committed_gym import Model, ModelEnv, analysis
from committed_gym.wrappers import WindowMemory
from helpers import make


def final(env, steps, seeds=10, **settings):
    return train(CommittedQLambda(**settings), env, steps, seeds, checkpoints=[steps])


def test_the_critic_tells_entrances_apart_where_q_learning_cannot():
    """From either of two starts, one may stop for nothing or go on to a state that pays 3 or -1."""
    table = [[[(1, 0, 0, True)], [(1, state, 0, False)]] for state in (2, 3)]
    table += [[[(1, 0, reward, True)]] * 2 for reward in (3, -1)]
    env = ModelEnv(Model.from_table(table, [0.5, 0.5, 0, 0], [0, 1, 2, 2]))
    assert analysis.q_limit(env, np.full((3, 2), 0.5))[:2, 1] == pytest.approx([1, 1])
    run = final(env, 5000, trace_decay=0.0, trial_share=0.0)
    assert run.q[:, :2, 1] == pytest.approx(np.tile([3, -1], (10, 1)), abs=0.2)


def test_no_value_exceeds_what_any_episode_pays():
    run = final(make("MemoryTMaze", length=1000), 60_000, 20, trial_share=0.0)
    assert run.q.max() < 4.2


def test_a_reward_that_random_play_hardly_finds():
    rows = Model.from_env(gym.make("FrozenLake8x8-v1"), lambda cell: cell // 8, discount=0.99)
    run = final(ModelEnv(rows), 200_000)
    assert np.median(run.returns) > 0.95 * run.best


def test_small_immediate_rewards_among_many_observations():
    env = WindowMemory(make("RepeatPrevious", delay=3, length=40), 4)
    assert final(env, 200_000, 3, discount=0.99).returns.min() > 0.97


def test_trials_find_a_better_neighbour_of_qs_policy():
    env = make("Tiger", accuracy=0.92)
    with_trials, without = (final(env, 500_000, trial_share=share) for share in (0.25, 0.0))
    assert with_trials.optimal.mean() > without.optimal.mean() + 0.1
