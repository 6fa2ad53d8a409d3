"""What scoring and the agent protocol add to training."""

import random

import gymnasium as gym
import numpy as np

from committed_agents import CommittedQ, MemoryPPO, TablePolicy, train
from committed_gym import Model, ModelEnv
from random_models import random_model
from timings.clock import duration, make, side_by_side

HEADER = "job", "by default", "training alone"


class OwnAgent:
    def learn(self, env, *, steps, seed, report):
        q, draw = np.zeros((env.observation_space.n, env.action_space.n)), random.Random(seed)
        seen = env.reset(seed=seed)[0]
        for step in range(1, steps + 1):
            action = draw.randrange(q.shape[1]) if draw.random() < 0.1 else int(q[seen].argmax())
            next_observation, reward, terminated, truncated, _ = env.step(action)
            q[seen, action] += 0.1 * (reward + q[next_observation].max() - q[seen, action])
            seen = env.reset()[0] if terminated or truncated else next_observation
            if report:
                report(step, lambda: TablePolicy(q))
        return TablePolicy(q)


def rows():
    taxi = ModelEnv(Model.from_env(gym.make("Taxi-v4"), discount=0.99))
    tangle = ModelEnv(random_model(3, 200, 50, 4, ending=0.02))
    jobs = {
        "exact, corridor": (CommittedQ(), make("Corridor"), 100_000, 1000),
        "exact, Taxi's model": (CommittedQ(), taxi, 100_000, 500),
        "exact, 200 random states": (CommittedQ(), tangle, 100_000, 500),
        "sampled, `Taxi-v4`": (CommittedQ(), "Taxi-v4", 20_000),
        "sampled, `CliffWalking-v1`": (CommittedQ(), "CliffWalking-v1", 20_000),
        "`MemoryPPO`, `PositionOnlyCartPole`": (MemoryPPO(), "PositionOnlyCartPole", 20_000),
    }
    for name, job in jobs.items():
        times = side_by_side(
            lambda job=job: train(*job, workers=1),
            lambda job=job: train(*job, workers=1, checkpoints=[1], episodes=1),
            repeats=2,
        )
        yield name, *map(duration, times)

    maze = make("SuttonMaze")
    times = side_by_side(
        lambda: train(OwnAgent(), maze, 100_000, workers=1),
        lambda: OwnAgent().learn(maze, steps=100_000, seed=0, report=None),
        repeats=2,
    )
    yield "your own `learn` method", *map(duration, times)
