"""Runs the seeds that a folder lacks, and stores each block of them as it finishes."""

import functools
import io
import itertools
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

import numpy as np

from committed_agents.studies.outputs import set_aside
from committed_agents.studies.sweeps.backends import Backend
from committed_agents.studies.sweeps.parcels import Parcel
from committed_agents.studies.sweeps.plan import Work
from committed_agents.studies.sweeps.store import Store
from committed_agents.studies.tracebacks import users_traceback
from committed_agents.training.train import train
from committed_gym._support import checks
from committed_gym._support.checks import Ints
from committed_gym._support.progress import Progress


class Block(NamedTuple):
    """Some seeds of a cell: one job."""

    work: Work
    seeds: Ints

    def __str__(self) -> str:
        cell, seeds = self.work.cell, self.seeds
        which = f"seed {seeds[0]}" if len(seeds) == 1 else f"seeds {seeds[0]} to {seeds[-1]}"
        return f"{cell.agent} on {cell.env}, {which}"


class Failure(NamedTuple):
    """Why a job failed, in one line, and the traceback if it came through the user's own code."""

    cause: str
    traceback: str | None = None


def missing_blocks(store: Store, works: Sequence[Work]) -> list[Block]:
    """Blocks of seeds that are not stored. Cells with the same key share their results."""
    blocks, planned = [], defaultdict[str, list[Ints]](list)
    for work in works:
        seeds = store.missing(work.cell)
        for earlier in planned[work.cell.key]:
            seeds = seeds[~np.isin(seeds, earlier)]
        planned[work.cell.key].append(seeds)
        blocks += [Block(work, seeds[i : i + work.block]) for i in range(0, len(seeds), work.block)]
    while store.damaged:
        set_aside(path := store.damaged.pop(), ".damaged")
        message = "is damaged. It is set aside, and its seeds run again"
        print(checks.printable(path), message, file=sys.stderr)
    return blocks


def run_blocks(
    blocks: Sequence[Block], backend: Backend, store: Store, label: str
) -> list[tuple[Block, Failure]]:
    """Run and store all blocks, and return those that failed, in the order given."""
    waiting, finished = iter(range(len(blocks))), 0
    running: dict[Future[Any], int] = {}
    failures: dict[int, Failure] = {}

    def fill() -> None:
        for index in itertools.islice(waiting, backend.capacity - len(running)):
            work, seeds = blocks[index]
            running[backend.submit(_job, work.agent, work.env, work.budget, seeds)] = index

    with Progress(label, len(blocks)) as progress:
        fill()
        while running:
            wait(running, timeout=0.2, return_when=FIRST_COMPLETED)
            done = {future: running.pop(future) for future in list(running) if future.done()}
            try:
                fill()  # before the disk is waited for
            finally:
                for future, index in done.items():
                    if isinstance(result := _result(future), Failure):
                        failures[index] = result
                    else:
                        store.write_block(blocks[index].work.cell, blocks[index].seeds, result)
            backend.check()
            progress.show(finished := finished + len(done))
    return [(blocks[index], failures[index]) for index in sorted(failures)]


def _result(future: Future[Any]) -> bytes | Failure:
    if future.cancelled():
        return Failure("it was cancelled")
    error = future.exception()
    return future.result() if error is None else Failure(_cause(error))


def _cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"


def _job(agent: Parcel, env: Parcel, budget: Mapping[str, Any], seeds: Ints) -> bytes | Failure:
    """Train a block, and return the content of its file. Not every error could travel back."""
    try:
        run = train(agent.open(), _opened(env), seeds=seeds, workers=1, progress=False, **budget)
        run.write(file := io.BytesIO())
    except SystemExit as error:
        return Failure(f"the job called exit({error.code})")
    except Exception as error:
        return Failure(_cause(error), users_traceback(error))
    return file.getvalue()


@functools.lru_cache(maxsize=2)
def _opened(env: Parcel) -> Any:
    return env.open()
