"""Small tools that several test files use."""

import gymnasium as gym
import numpy as np

from committed_gym import Model, ModelEnv, model_of

#: Every id that needs no argument.
IDS = [name for name in gym.registry if name.startswith("committed_gym/") and "File" not in name]
FINITE_IDS = [name for name in IDS if "PositionOnly" not in name]


def make(name, **arguments):
    return gym.make(f"committed_gym/{name}-v0", **arguments)


def model(name, **arguments):
    return model_of(make(name, **arguments))


def uniform(model):
    return np.full((model.n_features, model.n_actions), 1 / model.n_actions)


def endless_env(reward=1.0, discount=1.0, horizon=5, actions=1):
    """One state that never ends."""
    table = [[[(1.0, 0, reward, False)]] * actions]
    return ModelEnv(Model.from_table(table, [1], discount=discount), horizon)


def opaque(env):
    """The same env under a wrapper that model_of does not know."""
    return gym.wrappers.TransformReward(env, float)


def shifted(env, observations=5, actions=-3):
    """The same env with spaces that do not start at 0."""
    seen = gym.spaces.Discrete(env.observation_space.n, start=observations)
    env = gym.wrappers.TransformObservation(env, lambda z: z + observations, seen)
    taken = gym.spaces.Discrete(env.action_space.n, start=actions)
    return gym.wrappers.TransformAction(env, lambda u: u - actions, taken)


def trajectory(env, seed=0, steps=60, reset=True):
    """All that an env shows under seeded random actions."""
    random, seen = np.random.default_rng(seed), []
    if reset:
        seen.append(np.asarray(env.reset(seed=seed)[0]).tolist())
    for _ in range(steps):
        action = env.action_space.start + random.integers(env.action_space.n)
        observation, reward, terminated, truncated, _ = env.step(action)
        seen.append((np.asarray(observation).tolist(), reward, terminated, truncated))
        if terminated or truncated:
            seen.append(np.asarray(env.reset()[0]).tolist())
    return seen


def ignore(step, policy):
    """A report that scores nothing."""


def zero(_):
    return 0
