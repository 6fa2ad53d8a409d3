"""Trains the tabular baselines that come with the package: `python benchmarks/baselines.py`.

It stores their returns in the package, and prints tables of docs/results/reactive.md. It can be
stopped and started again.
"""

import functools

from committed_agents import CommittedQLambda, benchmark
from committed_agents.studies.benchmarks.records import BASELINES
from committed_agents.tabular import LEARNERS
from committed_gym import model_of, suite, wrappers

OUT = "results/baselines"
BEST = "committed-q-lambda"
ADDED = [task for task in suite.tasks() if task.since == 2]
TUNED_ON, HELD_OUT = ADDED[::2], ADDED[1::2]
MEMORIES = {
    "window of 2": functools.partial(wrappers.WindowMemory, n=2),
    "last 2 changes": functools.partial(wrappers.ChangeMemory, n=2),
    "writable memory of 2": functools.partial(wrappers.WritableMemory, size=2),
}


def smallest_memory(env):
    """The memory of the task's smallest known controller. Where none is known, no memory."""
    fingerprint = model_of(env).fingerprint
    (task,) = (task for task in suite.tasks(track="memory") if task.fingerprint == fingerprint)
    controller = task.controller()
    return env if controller is None else controller.wrap(env)


if __name__ == "__main__":
    file = BASELINES / "tabular.json"
    benchmark(list(LEARNERS), OUT).publish(file)
    remembering = {
        f"{BEST} + {name}": (CommittedQLambda(), wrap)
        for name, wrap in (MEMORIES | {"smallest memory": smallest_memory}).items()
    }
    benchmark(remembering, OUT, track="memory").publish(file)
    print(benchmark({}, OUT, baselines="all"))
    for tasks in suite.tasks("reactive", version=1), TUNED_ON, HELD_OUT:
        print(benchmark({}, OUT, tasks=tasks, baselines=True))
