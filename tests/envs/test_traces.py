"""The Traces wrapper, against its sum in closed form."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from committed_agents import score
from committed_gym import ModelEnv, analysis, model_of, task_of
from committed_gym.wrappers import Traces
from helpers import make, stock


class Noise(gym.Env):
    action_space = spaces.Box(-1, 1)

    def __init__(self, space):
        self.observation_space, self.shown = space, []

    def reset(self, *, seed=None, options=None):
        self.shown = []
        return self.step(None)[0], {}

    def step(self, action):
        self.shown.append(self.observation_space.sample())
        return self.shown[-1], 0.0, False, False, {}


class Linear:
    def __init__(self, weights):
        self.weights = weights

    def reset(self):
        pass

    def __call__(self, z):
        return (self.weights @ z).argmax()


def one_hot(space, value):
    if isinstance(space, spaces.MultiBinary):
        return np.eye(2)[value].ravel()
    if isinstance(space, spaces.Box):
        return np.eye(3)[value + 1].ravel()
    return spaces.flatten(space, value)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([2, 3], start=[5, 0]),
        spaces.MultiBinary(70),
        spaces.Box(-1, 1, (2, 2), np.int8),
        spaces.Dict(
            b=spaces.Discrete(2), a=spaces.Tuple([spaces.Discrete(3), spaces.MultiDiscrete([2, 2])])
        ),
    ],
)
def test_it_shows_the_discounted_sum_of_an_episodes_observations(space):
    space.seed(0)
    env, decays = Traces(Noise(space), np.array([0, 0.5, 0.9])), np.array([[0], [0.5], [0.9]])
    for _ in range(2):
        shown = [env.reset()[0], *(env.step(0)[0] for _ in range(6))]
        y = np.array([one_hot(space, value) for value in env.unwrapped.shown])
        for t, z in enumerate(shown):
            expected = (1 - decays) * decays ** np.arange(t, -1, -1) @ y[: t + 1]
            assert z == pytest.approx(expected.ravel())
            assert z in env.observation_space


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped", "ignore:.*illegal")
def test_it_is_a_gymnasium_env_that_passes_the_mask_on():
    check_env(Traces(make("TMaze"), 0.9), skip_render_check=True)
    check_env(env := Traces(ModelEnv(stock()), 0.9), skip_render_check=True)
    mask = ModelEnv(stock()).reset(seed=0)[1]["action_mask"].tolist()
    assert env.reset(seed=0)[1]["action_mask"].tolist() == mask
    assert env.get_wrapper_attr("action_masks")().tolist() == mask


def test_copies_go_on_alike_and_a_spec_makes_it_again():
    env = Traces(gym.make("committed_gym/TMaze-v0"), np.array([0, 0.9]))
    remade = gym.make(EnvSpec.from_json(env.spec.to_json()))
    remade.reset(seed=1)
    env.reset(seed=1)[0][:] = 7  # what it hands out is not its own memory
    others = remade, copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    expected = env.step(1)[0].tolist()
    assert [other.step(1)[0].tolist() for other in others] == [expected] * 3


def test_it_counts_as_a_memory_on_the_same_task():
    maze = make("TMaze")
    task = task_of(env := Traces(maze, [0, 0.9]))
    assert (task.model, task.terminal, task.remembers) == (None, None, True)
    assert task.beneath_memory is model_of(maze)
    assert task.base_identity == task_of(maze).identity != task.identity
    env.reset(seed=0)
    assert task_of(env).identity == task.identity != task_of(Traces(maze, [0, 0.8])).identity


def test_a_linear_policy_on_them_solves_a_long_tmaze():
    weights = np.zeros((4, 10))
    weights[1, :3], weights[0, 5], weights[2, 6] = 1, 1, 1  # right, or else the cue's arm
    env = Traces(make("TMaze", length=100), [0, 0.99])
    assert score(Linear(weights), env, episodes=4) == pytest.approx(3)


def test_scores_under_it_are_precise():
    tiger = make("Tiger", horizon=5)
    env = Traces(tiger, 0.5)
    opens = np.outer([0, 1, 0], np.ones(env.observation_space.shape))
    found = score(Linear(opens), env, episodes=20)
    assert found == pytest.approx(analysis.evaluate(tiger, [1] * model_of(tiger).n_features))


@pytest.mark.parametrize("decays", [1, [0.5, -0.1], [], [[0.5]], np.nan, None, "slow"])
def test_bad_decays_are_refused(decays):
    with pytest.raises(ValueError, match="decays must be"):
        Traces(make("TMaze"), decays)


def test_observations_that_cannot_be_one_hot_are_refused():
    with pytest.raises(ValueError, match=r"Traces needs Discrete.*Aggregate"):
        Traces(gym.make("CartPole-v1"), 0.5)
    with pytest.raises(ValueError, match="past the limit of 2,000,000"):
        Traces(Noise(spaces.Box(0, 2**40, (2,), np.int64)), 0.5)
