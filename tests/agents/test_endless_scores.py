"""A table's cycles on CliffWalking are not played out, and its score is as if they had been."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import CliffWalkingEnv

from committed_agents import CommittedQ, TablePolicy, score, train
from committed_agents.training import cycles, scoring
from committed_gym.utils import meter

UP, RIGHT, DOWN, LEFT = range(4)


def table(seed):
    """Ties along the top, so that episodes end, or enter a cycle, after different times."""
    random = np.random.default_rng(seed)
    q = np.eye(4)[random.choice(4, 48, p=[0.1, 0.6, 0.2, 0.1])]
    q[random.random(48) < seed / 8], q[36] = 0, np.eye(4)[UP]
    return TablePolicy(q)


@pytest.mark.parametrize("seed", [0, 3, 7])
@pytest.mark.parametrize("episodes", [1, 5])
def test_the_score_is_that_of_playing_every_step(seed, episodes, monkeypatch):
    monkeypatch.setattr(meter, "ENDLESS", 1500)
    quick = score(table(seed), "CliffWalking-v1", episodes=episodes)
    monkeypatch.setattr(scoring, "cycles_of", lambda *_: {})
    slow = score(table(seed), "CliffWalking-v1", episodes=episodes)
    np.testing.assert_equal((float(quick), vars(quick)), (float(slow), vars(slow)))


def test_a_policy_that_walks_into_a_wall_is_scored_without_a_step(monkeypatch):
    monkeypatch.setattr(CliffWalkingEnv, "step", lambda *_: pytest.fail("it stepped"))
    found = score(TablePolicy(np.eye(4)[[LEFT] * 48]), "CliffWalking-v1")
    assert (found, found.error, found.endless) == (-100_000, 0, True)


def test_a_trained_table_has_its_cycles_found():
    run = train(CommittedQ(), "CliffWalking-v1", 2000, checkpoints=[2000], episodes=2)
    assert cycles.cycles_of(run.policy(), gym.make("CliffWalking-v1"))


class Windy(CliffWalkingEnv):
    def step(self, action):
        return super().step(RIGHT)


@pytest.mark.parametrize(
    "make",
    [
        Windy,
        lambda: gym.make("CliffWalking-v1", is_slippery=True),
        lambda: gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), abs),
    ],
)
def test_any_doubt_leaves_the_steps_to_the_env(make):
    assert cycles.cycles_of(TablePolicy(np.eye(4)[[LEFT] * 48]), make()) == {}
