"""How the CPU time and the peak memory of `Episodes` grow with the steps: python episodes.py."""

import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import gymnasium as gym

from committed_gym import Episodes
from committed_gym.utils.terminal import table

SIZES = 100_000, 1_000_000


def cost(work, steps):
    """Microseconds and bytes for each step."""
    began = time.process_time()
    work()
    seconds = time.process_time() - began
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{1e6 * seconds / steps:.2f} µs, {peak / steps:.0f} B"


def main():
    env, rows = gym.make("committed_gym/Hallway-v0"), {}
    Episodes.collect(env, 10)  # loads the compiled loop
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for steps in SIZES:
            episodes = Episodes.collect(env, steps)
            jobs = {
                "collect, on a model": partial(Episodes.collect, env, steps),
                "collect, through Gymnasium": partial(Episodes.collect, gym.Wrapper(env), steps),
                "from a dataset": partial(Episodes, list(episodes)),
                "to_csv": partial(episodes.to_csv, path),
                "from_csv": partial(Episodes.from_csv, path),
            }
            for name, work in jobs.items():
                rows.setdefault(name, {"job": name})[f"{steps:,} steps"] = cost(work, steps)
    print(table(list(rows.values())))


if __name__ == "__main__":
    main()
