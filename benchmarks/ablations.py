"""What each addition to `MemoryPPO` and `NMQ` is worth: the score that is lost without it.

    python benchmarks/ablations.py OUT

It runs on the families on which defaults were chosen, and shares OUT with deep_baselines.py, whose
five seeds are what each row is compared with. `NMQ` also runs on the two tasks of its paper, and on
the tiger problem with few steps.
"""

import argparse
import dataclasses
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np

from committed_agents import NMQ, MemoryPPO
from deep_runs import LEVELS, TASKS, TUNED, complete, runs_of, scores_of

AGENTS = {"memory-ppo": MemoryPPO(), "nmq": NMQ()}
# The value of each setting that removes the addition.
REMOVED = {
    "memory-ppo": {
        "prediction": 0,
        "barrier": 0,
        "curiosity": 0,
        "hold_after": 0,
        "temperature": 1,
        "layer_norm": False,
    },
    "nmq": {
        "hold_after": 0,
        "predict_increment": False,
        "predict_reward": False,
        "cross_entropy": False,
        "bottleneck": 0,
        "curiosity": 0,
        "hold": 1,
        "return_steps": 1,
        "gap": 0,
        "layer_norm": False,
    },
}


# These settings act only where observations are real numbers, and those only where they are finite.
REAL_ONLY = {"predict_increment"}
FINITE_ONLY = {"hold_after", "cross_entropy", "bottleneck", "curiosity"}
BUDGETS = {"PositionOnlyCartPole": 20_000, "PositionOnlyMountainCar": 40_000, "Tiger": 12_000}
*CONTROL, TIGER = (
    SimpleNamespace(name=name, steps=steps, make=partial(gym.make, f"committed_gym/{name}-v0"))
    for name, steps in BUDGETS.items()
)


def change(default, without, tasks):
    """The change in the mean score with a 95% interval, and the task that loses most.

    The interval takes the spread of each task's seeds from the default agent's.
    """
    if not (tasks := [task for task in tasks if runs_of(without, task)]):
        return ["", "", ""]
    pairs = [(scores_of(default, task), scores_of(without, task)) for task in tasks]
    changes = np.array([b.mean() - a.mean() for a, b in pairs])
    variance = sum(a.var(ddof=1) * (1 / len(a) + 1 / len(b)) for a, b in pairs)
    interval = f"{changes.mean():+.3f} ± {1.96 * variance**0.5 / len(tasks):.3f}"
    worst = tasks[changes.argmin()]
    return [str(len(tasks)), interval, f"{worst.difficulty} {worst.family}, {changes.min():+.2f}"]


def short_returns(folder):
    returns = [[run["return"] for run in runs_of(folder, task)] for task in (*CONTROL, TIGER)]
    return [f"{np.mean(each):.0f}" if each else "" for each in returns]


def show(out, name, tasks):
    print(f"| {name} | tasks | change in score | largest loss | CartPole | MountainCar | Tiger |")
    print("| --- " * 7 + "|")
    print(f"| defaults | | | | {' | '.join(short_returns(out / name))} |")
    for setting, value in REMOVED[name].items():
        without = out / f"{name}, no {setting}"
        cells = change(out / name, without, tasks) + short_returns(without)
        print(f"| `{setting}={value}` | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--agents", nargs="*", default=list(AGENTS), choices=AGENTS)
    parser.add_argument("--settings", nargs="*", help="remove only these")
    parser.add_argument("--difficulty", nargs="*", default=LEVELS, choices=LEVELS)
    parser.add_argument("--seeds", type=int, default=1, help="on the suite")
    parser.add_argument("--short-seeds", type=int, default=3, help="on NMQ's other tasks")
    given = parser.parse_args()
    tuned = [task for task in TASKS if task.family in TUNED]
    tasks = [task for task in tuned if task.difficulty in given.difficulty]
    for name in given.agents:
        control, tiger = (CONTROL, [TIGER]) if name == "nmq" else ([], [])
        complete(given.out / name, AGENTS[name], control + tiger, given.short_seeds)
        for setting, value in REMOVED[name].items():
            if given.settings is None or setting in given.settings:
                agent = dataclasses.replace(AGENTS[name], **{setting: value})
                folder = given.out / f"{name}, no {setting}"
                if setting not in REAL_ONLY:
                    complete(folder, agent, tasks, given.seeds)
                    complete(folder, agent, tiger, given.short_seeds)
                if setting not in FINITE_ONLY:
                    complete(folder, agent, control, given.short_seeds)
    for name in given.agents:
        show(given.out, name, tuned)


if __name__ == "__main__":
    main()
