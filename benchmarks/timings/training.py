"""The whole `train` call, for each step of each seed, beside plain numba loops."""

import json
import os
from pathlib import Path
from unittest import mock

from committed_agents import CommittedQ, RegularQ, train
from committed_agents.tabular.lanes import trainer
from committed_gym import ModelEnv, model_of
from timings import plain_loops
from timings.clock import make, megabytes, once, python, row, side_by_side, versus

PEAK = """
from committed_agents import CommittedQ, train
train(CommittedQ(), "Corridor-v0", 1000, 100_000)
print(1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


CPUS = {"haswell": "AVX2", "generic": "a generic CPU"}


def on_the_corridor(agent, seeds=2048, steps=50_000):
    """Our time for a step, and the plain loop's."""
    times = side_by_side(
        lambda: train(agent, make("Corridor"), steps, seeds, workers=1),
        lambda: plain_loops.corridor(10, agent.committed, seeds, steps),
    )
    return [time / (seeds * steps) for time in times]


def rows():
    from random_models import random_model  # which the other CPUs' processes cannot find

    corridor, agents = make("Corridor"), {"committed": CommittedQ(), "regular": RegularQ()}

    def ours(agent=agents["committed"], env=corridor, steps=50_000, seeds=2048, workers=1, **more):
        return lambda: train(agent, env, steps, seeds, workers=workers, **more)

    for name, agent in agents.items():
        lanes, loop = on_the_corridor(agent)
        yield row(f"corridor, 2,048 seeds, {name}", lanes, "corridor loop", loop)
    for cpu in CPUS:
        chosen = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
        times = python("-m", "timings.training", env=chosen, cwd=Path(__file__).parents[1]).stdout
        for name, (lanes, loop) in zip(agents, json.loads(times), strict=True):
            yield row(f"the same for {CPUS[cpu]}, {name}", lanes, "corridor loop", loop)
    yield versus(
        "committed, on two threads", ours(workers=2), "one thread", ours(), 2048 * 50_000, 15
    )
    long = make("Corridor", length=10_000)
    yield versus("corridor of 10,000", ours(env=long), "corridor of 10", ours(), 2048 * 50_000)

    stochastic = ModelEnv(random_model(7, 20, 6, 3))
    cases = {
        "stochastic, 6 features, 1,024 seeds": (stochastic, 50_000, 1024),
        "stochastic, 1,000 features, 64 seeds": (
            ModelEnv(random_model(7, 2000, 1000, 4)),
            1_000_000,
            64,
        ),
        "stochastic, 20 actions, 256 seeds": (ModelEnv(random_model(7, 30, 10, 20)), 100_000, 256),
        "30 successors, 256 seeds": (ModelEnv(random_model(7, 60, 10, 3, 30)), 100_000, 256),
        "memory T-maze, 1,024 seeds": (make("MemoryTMaze"), 50_000, 1024),
        "Sutton's maze, 512 seeds": (make("SuttonMaze"), 100_000, 512),
        "corridor, one seed": (corridor, 20_000_000, 1),
        "stochastic, one seed": (stochastic, 10_000_000, 1),
    }
    for what, (env, steps, seeds) in cases.items():
        for name, agent in agents.items():
            job = model_of(env), env.horizon, agent.committed, seeds, steps
            plain = lambda job=job: plain_loops.any_model(*job)  # noqa: E731
            yield versus(
                f"{what}, {name}",
                ours(agent, env, steps, seeds),
                "table loop",
                plain,
                steps * seeds,
                3,
            )
    for what in "stochastic, 1,000 features, 64 seeds", "Sutton's maze, 512 seeds":
        env, steps, seeds = cases[what]
        job = model_of(env), env.horizon, True, seeds, steps
        last = ours(agents["committed"], env, steps, seeds, checkpoints=[steps])
        plain = lambda job=job: plain_loops.any_model(*job)  # noqa: E731
        yield versus(f"{what}, one checkpoint", last, "table loop", plain, steps * seeds, 3)
    for what, (env, steps, seeds) in list(cases.items())[:6]:
        with mock.patch.object(trainer, "WORTH_COMPILING", 10**18):
            by_class = min(once(ours(agents["committed"], env, steps, seeds)) for _ in range(2))
        lanes = min(once(ours(agents["committed"], env, steps, seeds)) for _ in range(2))
        each = steps * seeds
        yield row(f"{what}, committed", lanes / each, "compiled class", by_class / each)
    yield row(
        "peak memory, 100,000 seeds", int(python("-c", PEAK).stdout), "target", 5e8, megabytes
    )


if __name__ == "__main__":
    print(json.dumps([on_the_corridor(agent) for agent in (CommittedQ(), RegularQ())]))
