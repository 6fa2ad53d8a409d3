"""How near sampled scores come to exact ones, and whether their standard errors say so.

Each of the memory track's controllers is hidden in a class that `score` can only play.

    python benchmarks/precise_scores.py            # each controller, by default
    python benchmarks/precise_scores.py 20         # the coverage, from 20 seeds of each
"""

import sys
import time

import numpy as np

from committed_agents import score
from committed_gym import Controller, StochasticPolicy, suite


class Hidden:
    """Acts as a finite policy does."""

    def __init__(self, policy, model):
        form = policy.on_model(model)
        self.cumulative, self.memories = form.probabilities.cumsum(axis=2), form.memories
        self.actions = form.probabilities.argmax(axis=2).tolist()

    def reset(self):
        self.memory = 0

    def __call__(self, seen):
        action = self.actions[self.memory][seen]
        self.memory = self.memories.item(self.memory, seen)
        return action


class Batched(Hidden):
    """The same in batches, where it may also act at random."""

    def __call__(self, seen):
        raise NotImplementedError

    def batch(self, size, seed):
        return Batch(self, size, seed)


class Batch:
    def __init__(self, policy, size, seed):
        self.policy, self.memory = policy, np.zeros(size, int)
        self.random = np.random.default_rng(seed)

    def __call__(self, seen, mask):
        cumulative = self.policy.cumulative[self.memory, seen]
        self.memory = self.policy.memories[self.memory, seen]
        return (cumulative[:, :-1] <= self.random.random((len(seen), 1))).sum(axis=1)

    def keep(self, rows):
        self.memory = self.memory[rows]


def cases():
    for task in suite.tasks(track="memory"):
        if (controller := task.controller()) is not None:
            env = task.make()
            yield task, env, controller, task.ceiling - task.floor


def each_controller():
    print("| task | one at a time: off by | error | episodes | s | in batches: off by | error | episodes | s |")
    worst, seconds = np.zeros(2), np.zeros(2)
    for task, env, controller, scale in cases():
        exact, cells = score(controller, env), []
        for i, kind in enumerate((Hidden, Batched)):
            began = time.process_time()
            found = score(kind(controller, env.unwrapped.model), env)
            took, off = time.process_time() - began, (found - exact) / scale
            worst[i], seconds[i] = max(worst[i], abs(off)), seconds[i] + took
            cells += f"{off:.4f}", f"{found.error / scale:.4f}", str(found.episodes), f"{took:.2f}"
        print("|", " | ".join([task.name, *cells]), "|", flush=True)
    print(f"The farthest are {worst.round(4)} of the range. All took {seconds.round(1)} CPU s.")


if __name__ == "__main__":
    each_controller()
