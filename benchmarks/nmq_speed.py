"""The steps that NMQ takes in a CPU second of training, on some of the suite's memory tasks.

    python benchmarks/nmq_speed.py TMaze-memory-medium TMaze-memory-hard

Each task gets its own budget, or `--steps`. Scoring is not timed.
"""

import argparse
import time

from committed_agents import NMQ, train
from committed_gym import suite

TASKS = {task.name: task for task in suite.tasks(track="memory")}


class Timed:
    """NMQ, with a note of the CPU time of its latest training."""

    seconds = 0.0

    def learn(self, env, **job):
        began = time.process_time()
        policy = NMQ().learn(env, **job)
        Timed.seconds = time.process_time() - began
        return policy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS, metavar="TASK")
    parser.add_argument("--steps", type=int)
    given = parser.parse_args()
    train(Timed(), "TMaze-v0", 1100, checkpoints=[1100], episodes=1)  # imports and compiles
    print("| task | steps | CPU seconds | steps a second | score |\n" + "| --- " * 5 + "|")
    for task in map(TASKS.get, given.tasks):
        steps = given.steps or task.steps
        run = train(Timed(), task.make(), steps, [100], checkpoints=[steps], episodes=100)
        timing = f"{steps:,} | {Timed.seconds:.1f} | {steps / Timed.seconds:,.0f}"
        print(f"| {task.name} | {timing} | {task.score(run.returns.item()):.2f} |", flush=True)


if __name__ == "__main__":
    main()
