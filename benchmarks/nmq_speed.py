"""The CPU time and steps until a greedy policy first scores 195 on position-only CartPole.

Policies are scored every 500 steps on 100 episodes, with the clock stopped.
"""

import time

import gymnasium as gym
import numpy as np

from committed_agents import NMQ, RecurrentPPO, score
from committed_gym._support import terminal

ENV, STEPS, SEEDS = "committed_gym/PositionOnlyCartPole-v0", 20_000, range(10, 20)


class SolvedError(Exception):
    pass


def first_success(agent, seed):
    scoring = 0.0

    def report(step, get_policy):
        nonlocal scoring
        if step % 500 == 0:
            began, policy = time.process_time(), get_policy()
            solved = score(policy, ENV, episodes=5) > 150 and score(policy, ENV) >= 195
            scoring += time.process_time() - began
            if solved:
                raise SolvedError(step)

    began = time.process_time()
    try:
        agent.learn(gym.make(ENV), steps=STEPS, seed=seed, report=report)
    except SolvedError as solved:
        return solved.args[0], time.process_time() - began - scoring
    return np.inf, np.inf


rows = []
for name, agent in {"NMQ": NMQ(), "RecurrentPPO": RecurrentPPO(discount=0.98)}.items():
    agent.learn(gym.make(ENV), steps=1100, seed=0, report=lambda *_: None)  # imports and compiles
    steps, seconds = np.median([first_success(agent, seed) for seed in SEEDS], axis=0)
    rows.append(
        {"agent": name, "median steps": f"{steps:,.0f}", "median CPU seconds": f"{seconds:.1f}"}
    )
print(terminal.table(rows))
