"""Whole commands, each in a new process: when nothing is compiled yet, and after that."""

import os
import tempfile
from functools import partial
from pathlib import Path

from committed_gym import Episodes
from timings.clock import duration, make, once, python

HEADER = "command", "first run", "later runs"
LINES = (
    "--help",
    "corridor --workers 1",
    "train TMaze --workers 1",
    "analyze TMaze",
    "analyze Tiger",
    "analyze Hallway",
    "play Tiger",
    "learn log.csv",
)


def rows():
    python("-m", "compileall", "committed_gym", "agents", cwd=Path(__file__).parents[2])
    for line in LINES:
        with tempfile.TemporaryDirectory() as folder:
            Episodes.collect(make("Tiger"), 20_000).to_csv(Path(folder, "log.csv"))
            environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
            options = {"cwd": folder, "env": environment, "input": b""}
            command = partial(python, "-m", "committed_agents", *line.split(), **options)
            first, *later = (once(command) for _ in range(3))
            yield f"`{line.removesuffix(' --workers 1')}`", duration(first), duration(min(later))
