"""The whole `train` call, for each step of each seed, beside plain numba loops."""

from committed_agents import CommittedQ, RegularQ, train
from committed_gym import ModelEnv, model_of
from random_models import random_model
from timings import plain_loops
from timings.clock import make, megabytes, python, row, versus

PEAK = """
from committed_agents import CommittedQ, train
train(CommittedQ(), "Corridor-v0", 1000, 100_000)
print(1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


def rows():
    corridor, agents = make("Corridor"), {"committed": CommittedQ(), "regular": RegularQ()}

    def ours(agent=agents["committed"], env=corridor, steps=50_000, seeds=2048, workers=1, **more):
        return lambda: train(agent, env, steps, seeds, workers=workers, **more)

    for name, agent in agents.items():
        plain = lambda agent=agent: plain_loops.corridor(10, agent.committed, 2048, 50_000)  # noqa: E731
        yield versus(
            f"corridor, 2,048 seeds, {name}", ours(agent), "corridor loop", plain, 2048 * 50_000
        )
    yield versus(
        "the same on two threads", ours(workers=2), "one thread", ours(), 2048 * 50_000, 15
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
    yield row(
        "peak memory, 100,000 seeds", int(python("-c", PEAK).stdout), "target", 5e8, megabytes
    )
