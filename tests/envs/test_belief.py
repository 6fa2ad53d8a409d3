"""The Belief wrapper, against Bayes' rule on dense matrices."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from committed_gym import ModelEnv, model_of
from committed_gym.wrappers.belief import Belief
from random_models import random_model


@pytest.mark.parametrize("seed", range(5))
def test_it_shows_the_posterior(seed):
    model = random_model(seed, states=9, successors=4, ending=0.05).replace(start=[1 / 9] * 9)
    moves = np.zeros((model.n_actions, 9, 10))
    np.add.at(moves, (model.action, model.state, model.next_state), model.probability)
    env, random = Belief(ModelEnv(model)), np.random.default_rng(seed)
    for episode in range(5):
        shown, expected, ended = env.reset(seed=episode)[0], model.start, False
        while not ended:
            expected = expected * (model.features == model.features[env.unwrapped.state])
            assert shown == pytest.approx(expected / expected.sum(), abs=1e-12)
            assert shown in env.observation_space
            action = random.integers(model.n_actions)
            shown, _, ended, _, _ = env.step(action)
            expected = expected @ moves[action, :, :-1]
        assert not shown.any()


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_it_is_a_gymnasium_env_with_no_model():
    env = Belief(gym.make("committed_gym/CheeseMaze-v0"))
    check_env(env, skip_render_check=True)
    assert model_of(env) is None


def test_an_env_with_no_model_is_refused():
    with pytest.raises(ValueError, match="Belief needs an env with a model"):
        Belief(gym.make("CartPole-v1"))
