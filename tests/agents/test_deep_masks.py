"""No deep agent takes an illegal action, in training or afterwards, nor learns from one."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from committed_agents import Run, score, train
from committed_agents.deep import DQN, NMQ, KernelQ, RecurrentPPO, SB3Agent, belief_probe
from committed_gym import Model, ModelEnv
from committed_gym.wrappers import Commit
from helpers import stock
from random_models import random_pomdp

pytestmark = pytest.mark.filterwarnings("error:action .* is illegal")

QUICK = {"warm_up": 100, "updates": 1, "batch_size": 8, "envs": 3}
AGENTS = {
    "nmq": NMQ(**QUICK, first_encoder_updates=1, encoder_updates=1),
    "kernel": KernelQ(**QUICK, features=4),
    "dqn": DQN(**QUICK),
    "ppo": RecurrentPPO(envs=2, epochs=1, batch_size=64, state_size=4),
    "maskable": SB3Agent("sb3_contrib:MaskablePPO", settings={"n_steps": 64, "n_epochs": 1}),
}


class Strict(gym.Wrapper):
    """Fails on an action that the latest `info` forbade."""

    def reset(self, **arguments):
        observation, self.info = self.env.reset(**arguments)
        return observation, self.info

    def step(self, action):
        assert self.info["action_mask"][action], "an illegal action"
        *result, self.info = self.env.step(action)
        return *result, self.info


class Shifting(gym.Env):
    """Its observation never changes, so it invites holds, but its mask does. It pays the action."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mask = np.array([1, 1, 0], np.int8)
        return 0, {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action - 1], "an illegal action"
        if self.np_random.random() < 0.2:
            self.mask = self.np_random.permutation(self.mask)
        return 0, float(action), False, False, {"action_mask": self.mask}


def noisy():
    arrays = random_pomdp(1, observe_start=True, illegal=True)
    return ModelEnv(Model.from_arrays(**arrays, discount=0.9), horizon=20)


ENVS = {
    "noisy": noisy,
    "commit": lambda: Commit(noisy()),
    "taxi": lambda: Strict(gym.make("Taxi-v4", max_episode_steps=20)),
    "shifting": lambda: gym.wrappers.TimeLimit(Shifting(), 20),
    "shifting commit": lambda: Commit(gym.wrappers.TimeLimit(Shifting(), 20), 0.9),
}


@pytest.mark.parametrize("env", ENVS)
@pytest.mark.parametrize("agent", AGENTS)
def test_no_action_is_illegal_in_training_or_after_loading(agent, env, tmp_path):
    run = train(AGENTS[agent], ENVS[env], 400, checkpoints=[400], episodes=3, workers=1)
    run.save(tmp_path / "run")
    policy = Run.load(tmp_path / "run").policy()
    assert score(policy, ENVS[env], episodes=3) == pytest.approx(run.returns.item())
    played = ENVS[env]()
    (observation, info), ended = played.reset(seed=1), False
    policy.reset()
    while not ended:
        action = policy(observation, mask=info["action_mask"])
        assert info["action_mask"][action - played.action_space.start]
        observation, _, terminated, truncated, info = played.step(action)
        ended = terminated or truncated


def test_dqn_learns_the_values_of_legal_actions_alone():
    """Each state allows one action, which costs 1. An untrained output stays near 0, far above."""
    model = Model.from_arrays([[[0, 1], [1, 0]]] * 2, [[-1, -np.inf], [-np.inf, -1]], discount=0.5)
    agent = DQN(warm_up=100, return_steps=1, target_steps=50, layers=[16], learning_rate=0.01)
    q = train(agent, ModelEnv(model, horizon=10), 1500, checkpoints=[1500]).policy().q
    assert q == pytest.approx(np.array([[-2, -np.inf], [-np.inf, -2]]), abs=0.1)


def test_recurrent_ppo_learns_the_best_legal_action():
    agent = RecurrentPPO(envs=2, epochs=4, batch_size=64, state_size=4, learning_rate=0.02)
    model = Model.from_arrays([[[1]]] * 3, [[0, -np.inf, 1]], discount=0.5, default_horizon=2)
    run = train(agent, model, 640, checkpoints=[640], episodes=2)
    assert run.returns.item() == 1.5
    assert run.episodes[0][-30:, 1].mean() > 1.6


def test_maskable_ppo_needs_no_glue_and_is_scored_exactly_on_a_model():
    from sb3_contrib import MaskablePPO

    learner = MaskablePPO("MlpPolicy", ModelEnv(stock(), 10), n_steps=64, n_epochs=1, seed=0)
    assert learner.learn(128).num_timesteps == 128
    assert train(AGENTS["maskable"], stock(), 64, checkpoints=[64]).exact


def test_an_algorithm_that_knows_no_masks_is_scored_as_it_acts():
    agent = SB3Agent("stable_baselines3:A2C", settings={"n_steps": 50})
    taxi = gym.make("Taxi-v4", max_episode_steps=5)
    policy = train(agent, taxi, 100, checkpoints=[100], episodes=2).policy()
    assert policy(0, mask=np.arange(6) != policy(0)) == policy(0)


def test_a_probe_plays_legal_actions():
    policy = train(AGENTS["kernel"], noisy, 150, checkpoints=[150], episodes=2).policy()
    assert belief_probe(policy, noisy(), steps=300).state > 0
