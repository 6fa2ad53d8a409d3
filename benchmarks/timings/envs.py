"""A step of a single env or of a vector env, under random actions and with resets."""

import gymnasium as gym
import numpy as np

from committed_gym import ModelEnv
from committed_gym.vector import ModelVectorEnv
from committed_gym.wrappers import Belief, Traces, WindowMemory
from timings.clock import make, versus

HEADER = "env", "a step", "Gymnasium's", "ratio"
STEPS, VECTOR_STEPS = 30_000, 1000


def stepping(env):
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(STEPS)]
    if isinstance(env.action_space, gym.spaces.Discrete):
        actions = list(map(int, actions))

    def work():
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return work


def vector_stepping(env):
    shape = VECTOR_STEPS, env.num_envs
    batches = list(np.random.default_rng(0).integers(env.single_action_space.n, size=shape))

    def work():
        env.reset(seed=0)
        for actions in batches:
            env.step(actions)

    return work


def rows():
    from random_models import random_model  # in tests/, which speed.py puts on the path

    large, maze = random_model(7, 100_000, 100, 4), make("TMaze")
    lake = stepping(gym.make("FrozenLake-v1"))
    for name, env in {
        "T-maze": maze,
        "random, 100,000 states": ModelEnv(large),
        "T-maze under `WindowMemory`": WindowMemory(maze, 2),
        "T-maze under `Traces`": Traces(maze, [0, 0.9]),
        "Hallway under `Belief`": Belief(make("Hallway")),
    }.items():
        yield versus(name, stepping(env), lake, STEPS, 3)
    for name, env in {
        "8 T-mazes": gym.make_vec("committed_gym/TMaze-v0", 8),
        "1,024 T-mazes": gym.make_vec("committed_gym/TMaze-v0", 1024),
        "1,024 random, 100,000 states": ModelVectorEnv(large, 1024),
    }.items():
        pole = vector_stepping(gym.make_vec("CartPole-v1", env.num_envs))
        yield versus(name, vector_stepping(env), pole, VECTOR_STEPS)
