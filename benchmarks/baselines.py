"""Trains the tabular baselines that come with the package: `python benchmarks/baselines.py`.

It stores their returns in the package, and prints the tables of docs/benchmark.md.
"""

import functools

from committed_agents import CommittedQLambda, benchmark
from committed_agents.studies.benchmarks.records import BASELINES
from committed_agents.tabular import LEARNERS
from committed_gym import model_of, suite, wrappers

OUT = "results/baselines"
BEST = "committed-q-lambda"
FRESH_SEEDS = range(900_000, 900_010)  # none of them was used to choose a default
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
    print(benchmark({}, OUT, track="memory", difficulty="easy", baselines="all"))
    print(benchmark(BEST, OUT, track="reactive", seeds=FRESH_SEEDS))
