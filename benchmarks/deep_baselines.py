"""The baselines that learn a memory, on the suite's memory track: scores and CPU time.

    python benchmarks/deep_baselines.py OUT --publish

It prints a table of the seeds that OUT holds for every task, and repeats no finished run, so it may
be stopped and started again. A run's score is the one that `benchmark` gives, but here one process
can time the training alone. With `--speed`, `RecurrentPPO` is timed briefly after each run.
"""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np

from committed_agents import DQN, NMQ, KernelQ, LearnAndPlan, MemoryPPO, RecurrentPPO
from committed_agents.studies.benchmarks import records
from committed_gym import wrappers
from deep_runs import LEVELS, TASKS, TUNED, complete, record_of, runs_of

EASY = [task for task in TASKS if task.difficulty == "easy"]
SMALL = [task for task in TASKS if task.states <= 5000]
PLAIN = MemoryPPO(prediction=0, curiosity=0, hold_after=0, barrier=0, entropy=0.01, gae_lambda=0.95)
# An agent, a wrapper, the tasks and the number of seeds.
AGENTS = {
    "memory-ppo": (MemoryPPO(), None, TASKS, 5),
    "learn-and-plan": (LearnAndPlan(), None, TASKS, 5),
    "nmq": (NMQ(), None, TASKS, 5),
    "memory-ppo, plain": (PLAIN, None, TASKS, 3),
    "memory-ppo, belief": (MemoryPPO(), wrappers.Belief, SMALL, 3),
    **{
        f"memory-ppo, {core}": (MemoryPPO(core=core), None, TASKS, 3)
        for core in ("gru", "lru", "traces", "transformer")
    },
    "kernel-q": (KernelQ(), None, EASY, 1),
    "dqn, window of 4": (DQN(), lambda env: gym.wrappers.FrameStackObservation(env, 4), EASY, 1),
    "dqn, belief": (DQN(), wrappers.Belief, EASY, 1),
    "recurrent-ppo": (RecurrentPPO(), None, EASY, 1),
}


def finished(folder, tasks):
    """By task name, the runs of those seeds that have run on all of the tasks."""
    runs = {task.name: runs_of(folder, task) for task in tasks}
    seeds = min(map(len, runs.values()), default=0)
    return {name: each[:seeds] for name, each in runs.items() if seeds}


def show(held):
    groups = {level: [t for t in TASKS if t.difficulty == level] for level in LEVELS} | {
        "tuned on": [task for task in TASKS if task.family in TUNED],
        "unseen": [task for task in TASKS if task.family not in TUNED],
        "small": SMALL,
        "all": TASKS,
    }
    print(f"| agent | {' | '.join(groups)} | CPU minutes a seed | times RecurrentPPO's speed |")
    print("| --- " * (len(groups) + 3) + "|")
    for name, runs in held.items():
        done = [task for task in TASKS if task.name in runs]
        scores = {task.name: record_of(task, runs[task.name]).scores.clip(0, 1) for task in done}
        cells = [
            f"{np.mean([scores[t.name].mean() for t in tasks]):.2f}"
            if all(task.name in scores for task in tasks)
            else ""
            for tasks in groups.values()
        ]
        minutes = sum(np.mean([run["seconds"] for run in runs[task]]) for task in scores) / 60
        large = [t for t in done if t.difficulty != "easy"]
        timed = [(r["rival"], r["seconds"]) for t in large for r in runs[t.name] if "rival" in r]
        ratio = f"{np.divide(*np.sum(timed, axis=0)):.0f}" if timed else ""
        print(f"| {name} | {' | '.join(cells)} | {minutes:.1f} | {ratio} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--agents", nargs="*", default=list(AGENTS), choices=AGENTS)
    parser.add_argument("--difficulty", nargs="*", default=LEVELS, choices=LEVELS)
    parser.add_argument("--seeds", type=int, help="in place of each agent's own number")
    parser.add_argument("--speed", action="store_true", help="also time RecurrentPPO")
    parser.add_argument("--publish", action="store_true", help="update the leaderboard's baselines")
    given = parser.parse_args()

    held = {}
    for name, (agent, wrap, every, seeds) in AGENTS.items():
        tasks = [task for task in every if task.difficulty in given.difficulty]
        if name in given.agents:
            complete(given.out / name, agent, tasks, given.seeds or seeds, wrap, given.speed)
        if runs := finished(given.out / name, tasks):
            held[name] = runs
    show(held)
    if given.publish:
        found = {
            name: [record_of(task, runs[task.name]) for task in TASKS if task.name in runs]
            for name, runs in held.items()
        }
        records.publish(records.BASELINES / "deep.json", found)


if __name__ == "__main__":
    main()
