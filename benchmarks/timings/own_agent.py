"""A user's `TabularAgent` through `train`, beside the same rule in NumPy and in plain numba."""

import numpy as np

from committed_agents import train
from committed_gym import ModelEnv, model_of
from my_q import MyQ
from random_models import random_model
from timings import plain_loops
from timings.clock import duration, make, ratio, side_by_side

HEADER = "env", "`MyQ`", "NumPy loop", "ratio", "numba loop", "ratio"
STEPS, SEEDS, NUMPY_STEPS = 2_000_000, 8, 30_000


def numpy_loop(env):
    """The same rule, as one would write it without this library's runner."""
    random, discount = np.random.default_rng(0), model_of(env).discount
    q = np.zeros((env.observation_space.n, env.action_space.n))
    seen = env.reset(seed=0)[0]
    for _ in range(NUMPY_STEPS):
        action = int(random.random() * q.shape[1]) if random.random() < 0.1 else q[seen].argmax()
        next_observation, reward, terminated, truncated, _ = env.step(action)
        future = 0.0 if terminated else discount * q[next_observation].max()
        q[seen, action] += 0.1 * (reward + future - q[seen, action])
        seen = env.reset()[0] if terminated or truncated else next_observation


def rows():
    envs = {
        "corridor": make("Corridor"),
        "Sutton's maze": make("SuttonMaze"),
        "random, 1,000 features": ModelEnv(random_model(7, 2000, 1000, 4)),
    }
    for name, env in envs.items():
        ours, plain, compiled = side_by_side(
            lambda env=env: train(MyQ(), env, STEPS, SEEDS, workers=1),
            lambda env=env: numpy_loop(env),
            lambda env=env: plain_loops.my_q(model_of(env), env.horizon, SEEDS, STEPS),
            repeats=3,
        )
        ours, loops = ours / (STEPS * SEEDS), (plain / NUMPY_STEPS, compiled / (STEPS * SEEDS))
        yield name, duration(ours), *(c for t in loops for c in (duration(t), ratio(ours, t)))
