"""`MemoryPPO` and `NMQ` on one CPU core and on a GPU: `python benchmarks/devices.py cuda`.

It prints wall-clock seconds of training, and the score on the task's scale.
"""

import sys
import time

import numpy as np

from committed_agents import NMQ, MemoryPPO, score
from committed_gym import suite

(TASK,) = (task for task in suite.tasks(track="memory") if task.name == "RepeatFirst-memory-medium")
AGENTS = [
    (MemoryPPO, {}),
    (MemoryPPO, {"width": 512, "learning_rate": 0.001}),
    (MemoryPPO, {"core": "transformer"}),
    (NMQ, {}),
]


def trained(agent, steps):
    (env := TASK.make()).reset(seed=0)
    began = time.perf_counter()
    policy = agent.learn(env, steps=steps, seed=0, report=lambda *_: None)
    return time.perf_counter() - began, policy


print(f"| agent | cpu | {sys.argv[1]} |\n| --- | --- | --- |")
for agent, settings in AGENTS:
    cells = []
    for device in "cpu", sys.argv[1]:
        trained(agent(device=device, **settings), 2000)  # imports and compiles
        seconds, policy = trained(agent(device=device, **settings), TASK.steps)
        earned = TASK.score(np.array(score(policy, TASK.make(), episodes=200)))
        cells.append(f"{seconds:.1f} s, score {earned:.2f}")
    print(f"| {agent.__name__} {settings} | {' | '.join(cells)} |", flush=True)
