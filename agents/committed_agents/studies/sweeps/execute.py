"""`sweep`: run what is missing, and store each block as it finishes."""

import functools
import io
import itertools
import pickle
import shlex
import sys
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from committed_agents.studies.sweeps.backends import Backend, Cluster, Local
from committed_agents.studies.sweeps.plan import Task, plan
from committed_agents.studies.sweeps.store import Store
from committed_agents.training.job import checked_seeds
from committed_agents.training.train import checked_workers, train
from committed_gym._support import checks
from committed_gym._support.checks import Ints
from committed_gym._support.files import PathLike
from committed_gym._support.progress import Progress

_Block = tuple[Task, Ints]


@dataclass(frozen=True)
class Outcome:
    """How many runs of single seeds a sweep trained, and how many it found in its folder."""

    trained: int
    found: int
    folder: Path

    def __str__(self) -> str:
        folder = checks.printable(self.folder)
        done = f"Trained {self.trained:,} runs, and found {self.found:,} already done."
        return f"{done} For the results, run: committed-gym report {shlex.quote(folder)}"


class SweepError(ValueError):
    """Some jobs failed. All others have finished and are stored."""


def sweep(
    file: PathLike, out: PathLike, *, workers: int | None = None, scheduler: str | None = None
) -> Outcome:
    """Run the grid in a TOML file, but for the seeds that `out` already holds.

    Args:
        file: The sweep. All of it is checked before any job starts.
        out: The folder for the results.
        workers: The local processes to use. By default one for each core.
        scheduler: The address of a Dask scheduler, in place of local processes.
    """
    if workers is not None and scheduler is not None:
        raise ValueError("give workers or scheduler, not both")
    processes, tasks, store = checked_workers(workers), plan(Path(file)), Store(out)
    with store.locked():
        store.write_cells([task.cell for task in tasks])
        blocks = _missing(store, tasks)
        for path in store.damaged:
            path.replace(path.with_suffix(".damaged"))
            print(
                f"{checks.printable(path)} is damaged. It is set aside, and its seeds run again",
                file=sys.stderr,
            )
        failures = []
        if blocks:
            with closing(Local(processes) if scheduler is None else Cluster(scheduler)) as backend:
                failures = _run(blocks, backend, store)
    if failures:
        listed = "\n".join(failures[:20] + ["..."] * (len(failures) > 20))
        raise SweepError(
            f"{len(failures):,} of {len(blocks):,} jobs failed. The others are stored.\n{listed}"
        )
    trained = sum(len(seeds) for _, seeds in blocks)
    planned = sum(len(checked_seeds(task.cell.seeds)) for task in tasks)
    return Outcome(trained, planned - trained, store.folder)


def _missing(store: Store, tasks: list[Task]) -> list[_Block]:
    """Blocks of seeds that are not stored. Cells with the same key share their results."""
    blocks, planned = [], defaultdict[str, list[Ints]](list)
    for task in tasks:
        seeds = store.missing(task.cell)
        for earlier in planned[task.cell.key]:
            seeds = seeds[~np.isin(seeds, earlier)]
        planned[task.cell.key].append(seeds)
        blocks += [(task, seeds[i : i + task.block]) for i in range(0, len(seeds), task.block)]
    return blocks


def _run(blocks: list[_Block], backend: Backend, store: Store) -> list[str]:
    waiting, failures, finished = iter(blocks), [], 0
    running: dict[Future[bytes], _Block] = {}

    def fill() -> None:
        for task, seeds in itertools.islice(waiting, backend.capacity - len(running)):
            running[backend.submit(_job, task.agent, task.env, task.budget, seeds)] = task, seeds

    with Progress("sweep", len(blocks)) as progress:
        fill()
        while running:
            wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
            done = {future: running.pop(future) for future in list(running) if future.done()}
            try:
                fill()  # before the disk is waited for
            finally:
                for future, (task, seeds) in done.items():
                    if (cause := _cause(future)) is None:
                        store.write_block(task.cell, seeds, future.result())
                    else:
                        which = (
                            f"seed {seeds[0]}"
                            if len(seeds) == 1
                            else f"seeds {seeds[0]} to {seeds[-1]}"
                        )
                        failures.append(f"{task.cell.agent} on {task.cell.env}, {which}: {cause}")
            backend.check()
            progress.show(finished := finished + len(done))
    return failures


def _cause(future: Future[bytes]) -> str | None:
    if future.cancelled():
        return "it was cancelled"
    error = future.exception()
    return None if error is None else f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"


def _job(agent: bytes, env: bytes, budget: Mapping[str, Any], seeds: Ints) -> bytes:
    """Train a block, and return the content of its file."""
    try:
        run = train(
            pickle.loads(agent), _env(env), seeds=seeds, workers=1, progress=False, **budget
        )
    except SystemExit as error:
        raise RuntimeError(f"the job called exit({error.code})") from None
    run.write(file := io.BytesIO())
    return file.getvalue()


@functools.lru_cache(maxsize=2)
def _env(message: bytes) -> Any:
    return pickle.loads(message)
