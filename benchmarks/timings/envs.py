"""A step of a single env or of a vector env, under random actions and with resets."""

import gymnasium as gym
import numpy as np

from committed_gym import ModelEnv
from committed_gym.vector import ModelVectorEnv
from committed_gym.wrappers import Aggregate, ChangeMemory, Options, WindowMemory
from timings.clock import make, once, row, versus

STEPS, VECTOR_STEPS = 30_000, 1000


def stepping(env, numpy_actions=False):
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(STEPS)]
    if not numpy_actions and isinstance(env.action_space, gym.spaces.Discrete):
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

    large = random_model(7, 100_000, 100, 4)
    lake, stochastic = stepping(gym.make("FrozenLake-v1")), random_model(7, 2000, 100, 4)
    maze = make("TMaze")
    deep = WindowMemory(Aggregate(ChangeMemory(Options(maze, np.eye(4) * 0.6 + 0.1), 2), int), 2)
    for what, work in {
        "corridor": stepping(make("Corridor")),
        "corridor, NumPy actions": stepping(make("Corridor"), True),
        "T-maze": stepping(maze),
        "stochastic, 2,000 states": stepping(ModelEnv(stochastic)),
        "stochastic, 100,000 states": stepping(ModelEnv(large)),
        "T-maze under four wrappers": stepping(deep),
    }.items():
        yield versus(what, work, "FrozenLake-v1", lake, STEPS)
    yield versus(
        "T-maze with a memory",
        stepping(ChangeMemory(maze, 3)),
        "without",
        stepping(maze),
        STEPS,
        15,
    )
    poles = stepping(make("PositionOnlyCartPole")), stepping(gym.make("CartPole-v1"))
    yield versus("position-only CartPole", poles[0], "CartPole-v1", poles[1], STEPS)
    for count in 8, 1024, 10_240:
        pole = vector_stepping(gym.make_vec("CartPole-v1", count))
        vectors = {"corridor": gym.make_vec("committed_gym/Corridor-v0", count)}
        if count == 1024:
            vectors["corridor, same-step reset"] = gym.make_vec(
                "committed_gym/Corridor-v0", count, autoreset_mode="SameStep"
            )
            vectors["T-maze"] = gym.make_vec("committed_gym/TMaze-v0", count)
            vectors["stochastic, 2,000 states"] = ModelVectorEnv(stochastic, count)
            vectors["stochastic, 100,000 states"] = ModelVectorEnv(large, count)
        for name, env in vectors.items():
            yield versus(
                f"{count:,} × {name}",
                vector_stepping(env),
                "native CartPole-v1",
                pole,
                VECTOR_STEPS,
            )
    yield versus(
        "gym.make", lambda: make("TMaze"), "FrozenLake-v1", lambda: gym.make("FrozenLake-v1")
    )
    listing = once(lambda: make("MemoryChain", length=14, bits=12))
    yield row("listing 106,496 states from functions", listing, "target", 3)
    ours, theirs = (
        make("TMaze", render_mode="rgb_array"),
        gym.make("FrozenLake-v1", render_mode="rgb_array"),
    )
    ours.reset(), theirs.reset()
    yield versus("an RGB frame", ours.render, "FrozenLake-v1", theirs.render)
