"""The benchmark with a compiled agent, and what a sweep costs for each job."""

import tempfile
from functools import partial
from pathlib import Path

from committed_agents import benchmark, report, sweep
from timings.clock import duration, once

HEADER = "job", "time"
GRID = f"""
steps = 100
seeds = 8
[[envs]]
id = "Corridor-v0"
length = {[*range(1, 11)]}
[[agents]]
name = "committed-q"
epsilon = {[i / 100 for i in range(100)]}
"""


def rows():
    with tempfile.TemporaryDirectory() as temporary:
        folder, run = Path(temporary), partial(benchmark, "committed-q-lambda", workers=1)
        run(folder / "compiles", difficulty="easy", seeds=2)
        (file := folder / "sweep.toml").write_text(GRID)
        jobs = {
            "the whole suite": partial(run, folder / "suite"),
            "the same again, with nothing to train": partial(run, folder / "suite"),
            "a sweep of 1,000 tiny jobs": partial(sweep, file, folder / "sweep", workers=1),
            "its report": partial(report, folder / "sweep"),
        }
        for name, job in jobs.items():
            yield name, duration(once(job))
