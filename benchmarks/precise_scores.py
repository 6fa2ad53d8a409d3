"""How near sampled scores come to exact ones, and whether their standard errors say so.

Each of the memory track's controllers is hidden in a class that `score` can only play. Distances
are shares of the task's range.

    python benchmarks/precise_scores.py        # each controller, one episode at a time and batched
    python benchmarks/precise_scores.py 10     # the coverage, from 10 seeds of each
"""

import sys
import time

import numpy as np

from committed_agents import score
from committed_gym import suite
from committed_gym.analysis.solvers.values import Evaluator

#: How many random actions a controller takes in an episode of full length.
SLIPS = {"never": 0, "in 1 of 500 episodes": 0.002, "in 1 of 50": 0.02, "once in each": 1}


class Hidden:
    """Acts as a controller does, given its probabilities and next memories."""

    def __init__(self, form):
        self.actions, self.memories = form.probabilities.argmax(axis=2), form.memories
        self.cumulative = form.probabilities.cumsum(axis=2)[:, :, :-1]

    def reset(self):
        self.memory = 0

    def __call__(self, seen):
        action = self.actions.item(self.memory, seen)
        self.memory = self.memories.item(self.memory, seen)
        return action


class Batched(Hidden):
    """The same in batches, where it may also act at random."""

    def batch(self, size, seed):
        return Batch(self, size, seed)


class Batch:
    def __init__(self, policy, size, seed):
        self.policy, self.memory = policy, np.zeros(size, int)
        self.random = np.random.default_rng(seed)

    def __call__(self, seen, mask):
        cumulative = self.policy.cumulative[self.memory, seen]
        self.memory = self.policy.memories[self.memory, seen]
        return (cumulative <= self.random.random((len(seen), 1))).sum(axis=1)

    def keep(self, rows):
        self.memory = self.memory[rows]


def results(kind, seeds, slips=0):
    """For each task and seed: how far off the score is, its error, its episodes and CPU seconds."""
    found = []
    for task in suite.tasks(track="memory"):
        if (controller := task.controller()) is None:
            continue
        env, scale, share = task.make(), task.ceiling - task.floor, slips / task.horizon
        form = controller.on_model(model := env.unwrapped.model)
        mixed = (1 - share) * form.probabilities + share / model.n_actions
        form = form._replace(probabilities=mixed)
        exact = Evaluator(model).controllers([form], task.horizon)[0]
        for seed in range(len(found), len(found) + seeds):
            began = time.process_time()
            sampled = score(kind(form), env, seed=seed)
            took = time.process_time() - began
            found.append(((sampled - exact) / scale, sampled.error / scale, sampled.episodes, took))
    return np.array(found).T


def each_controller():
    print("| played | controllers | farthest | largest error | most episodes | CPU seconds |")
    for name, kind in ("one at a time", Hidden), ("in batches", Batched):
        off, error, episodes, took = results(kind, 1)
        print(
            f"| {name} | {len(off)} | {np.abs(off).max():.4f} | {error.max():.4f} "
            f"| {episodes.max():,.0f} | {took.sum():.1f} |"
        )


def coverage(seeds):
    print("| a random action | within 1.96 errors | mean distance | error over 0.005 | seconds |")
    for name, slips in SLIPS.items():
        off, error, _, took = results(Batched, seeds, slips)
        print(
            f"| {name} | {np.mean(np.abs(off) <= 1.96 * error):.1%} "
            f"| {off.mean():.4f} ± {off.std() / len(off) ** 0.5:.4f} "
            f"| {np.mean(error > 0.005):.0%}, at most {error.max():.3f} | {took.mean():.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    coverage(int(sys.argv[1])) if sys.argv[1:] else each_controller()
