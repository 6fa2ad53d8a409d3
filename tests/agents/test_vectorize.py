"""`vectorize` keeps an agent on its budget, and a seed on its own."""

import gymnasium as gym
import numpy as np
import pytest

from committed_agents import TablePolicy, train, vectorize
from committed_gym import ModelEnv
from committed_gym.wrappers import WritableMemory
from helpers import stock


class Walker:
    """Walks right in four copies until it is stopped."""

    def __init__(self, wrap=lambda env: env, mode="NextStep"):
        self.wrap, self.mode = wrap, mode

    def learn(self, env, *, steps, seed, report):
        envs, policy = vectorize(self.wrap(env), 4, self.mode), TablePolicy(np.eye(2)[[1, 1]])
        envs.reset()
        while True:
            report(0, lambda: policy)
            envs.step(np.full(4, envs.single_action_space.n - 1))


def hidden(env):
    return gym.wrappers.TransformReward(env, float)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("outer", [lambda env: env, hidden])
@pytest.mark.parametrize("own", [lambda env: env, lambda env: WritableMemory(env, 2)])
def test_steps_count_against_the_budget_and_episodes_are_logged(outer, own, mode):
    env = outer(gym.make("committed_gym/Corridor-v0", length=4))
    episodes = train(Walker(own, mode), env, steps=200, episodes=2).episodes[0]
    assert episodes[:, 1].tolist() == [0] * 40  # each takes 5 steps
    assert episodes[-1, 0] == 200


@pytest.mark.parametrize("outer", [lambda env: env, hidden])
def test_copies_differ_from_each_other_and_depend_on_the_seed_alone(outer):
    env = outer(gym.make("committed_gym/Tiger-v0", horizon=20))

    class Opener(Walker):
        def learn(self, env, *, steps, seed, report):
            envs = vectorize(env, 4)
            envs.reset()
            for _ in range(20):
                envs.step(np.ones(4, int))
            return TablePolicy(np.eye(3))

    both, alone = (train(Opener(), env, 80, seeds, episodes=2) for seeds in ([3, 7], [7]))
    assert np.array_equal(both.episodes[1], alone.episodes[0])
    assert not np.array_equal(*both.episodes)
    assert len(set(alone.episodes[0][:, 1])) > 1


@pytest.mark.parametrize("outer", [lambda env: env, hidden])
def test_copies_that_wait_stay_where_they_are(outer):
    envs = vectorize(outer(gym.make("committed_gym/Corridor-v0", length=4)), 3)
    assert list(envs.reset_some(np.arange(3))) == [0, 0, 0]
    for _ in range(4):
        envs.step_some(np.array([2]), [1])
    assert envs.step_some(np.array([0, 2]), [1, 1]).terminated.tolist() == [False, True]
    assert envs.legal(np.arange(2)) is None


@pytest.mark.parametrize("outer", [lambda env: env, hidden])
def test_each_copy_has_its_mask(outer):
    model, copies = stock(), np.array([1, 3])
    envs = vectorize(outer(ModelEnv(model)), 4)
    seen = envs.reset_some(copies)
    for _ in range(10):
        legal = envs.legal(copies)
        assert np.array_equal(legal, model.masks[seen])
        seen = envs.step_some(copies, legal.argmax(axis=1)).observations


@pytest.mark.parametrize(
    ("n", "mode", "cause"), [(0, "NextStep", "n must"), (2, "next", "autoreset_mode")]
)
def test_bad_arguments_are_named(n, mode, cause):
    with pytest.raises(ValueError, match=cause):
        vectorize(gym.make("CartPole-v1"), n, mode)
