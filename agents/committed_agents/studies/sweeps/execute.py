"""`sweep`: run a grid of envs, agents, settings and seeds, but for what is done already."""

import functools
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from committed_agents.studies.sweeps.backends import Backend, Cluster, Local
from committed_agents.studies.sweeps.blocks import Block, missing_seeds, run_blocks
from committed_agents.studies.sweeps.dry_runs import with_dry_runs
from committed_agents.studies.sweeps.jobs import Failure
from committed_agents.studies.sweeps.keys import Keys
from committed_agents.studies.sweeps.plan import CellPlan, plan
from committed_agents.studies.sweeps.store import Store
from committed_agents.training.job import checked_seeds
from committed_agents.training.train import checked_workers
from committed_gym.utils import checks
from committed_gym.utils.files import PathLike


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
    """Some seeds failed. All others have finished and are stored."""


def sweep(
    file: PathLike, out: PathLike, *, workers: int | None = None, scheduler: str | None = None
) -> Outcome:
    """Run the grid in a TOML file, but for the seeds that `out` already holds.

    A cell's results are filed under a key, which is a hash of:

    - the env's model, or its class, arguments and attributes, with every wrapper and limit;
    - the steps, checkpoints and episodes, and the way in which scores are sampled;
    - the agent's whole state. A built-in agent's class attribute `revision` stands for its code, so
      raise it if you edit one. A setting that a new release adds leaves the key as it is;
    - your code that the agent, env or wrappers use, with the globals and environment variables that
      it names. A script or a notebook counts only with the parts that they use. A module counts
      whole, with each module of yours that it imports, but for comments and its `__main__` block;
    - if the cell has any code of yours, the outcome of a dry run, and the data files that it reads.

    Code is yours unless it was installed from a package index or a wheel. Python, NumPy, SciPy,
    numba and torch never are.

    A dry run trains the seed 987654321: a whole run if that takes well under a second, and
    otherwise a shorter one. The dry runs of many cells share a few seconds, though a slow agent's
    may take 1% of its training. A new one is run twice. If the outcomes differ, the sweep says that
    the agent does not repeat, and goes by the rest of the key.

    If 100 seeds of a cell fail before any finishes, its other seeds are not tried. A folder in
    which another sweep is running, or which holds a benchmark, is refused.

    Args:
        file: The sweep. All of it is checked before any job starts.
        out: The folder for the results.
        workers: The local processes to use. By default one for each core.
        scheduler: The address of a Dask scheduler, in place of local processes.

    Returns:
        How many runs were trained, and how many were found. `report(out)` has the results.

    A file such as this one trains one agent in two corridors::

        steps = 2000
        seeds = 64
        envs = [{id = "Corridor-v0", length = [5, 10]}]
        agents = [{name = "committed-q"}]
    """
    connect, store = backend_for(workers, scheduler), Store(out)
    plans = plan(Path(file), keys := Keys(store.defaults()))
    with store.locked():
        plans, trained, failures = complete(plans, connect, store, keys)
    total = sum(len(checked_seeds(planned.cell.seeds)) for planned in plans)
    if failures:
        failed = sum(len(block.seeds) for block, _ in failures)
        lines = [f"{failed:,} of {total:,} runs failed. The others are stored."]
        lines += [f"{block}: {failure.cause}" for block, failure in failures[:20]]
        lines += ["..."] * (len(failures) > 20)
        lines += [failure.traceback for _, failure in failures if failure.traceback][:1]
        raise SweepError("\n".join(lines))
    return Outcome(trained, total - trained, store.folder)


def backend_for(workers: int | None, scheduler: str | None) -> Callable[[], Backend]:
    """Check where jobs are to run. Nothing is started there until the result is called."""
    if scheduler is None:
        return functools.partial(Local, checked_workers(workers))
    if workers is not None:
        raise ValueError("give workers or scheduler, not both")
    return functools.partial(Cluster, scheduler)


def complete(
    plans: Sequence[CellPlan], connect: Callable[[], Backend], store: Store, keys: Keys
) -> tuple[list[CellPlan], int, list[tuple[Block, Failure]]]:
    """Train what a locked folder lacks. Gives the final cells, the runs trained, and failures."""
    with ExitStack() as stack:
        backend = functools.cache(lambda: stack.enter_context(closing(connect())))
        if final := with_dry_runs(plans, backend, store):
            store.write_cells([planned.cell for planned in final], keys.defaults)
        missing = missing_seeds(store, final)
        failures = run_blocks(missing, backend(), store, store.command) if missing else []
    failed = sum(len(block.seeds) for block, _ in failures)
    return final, sum(len(block.seeds) for block in missing) - failed, failures
