"""`benchmark`: a sweep over the tasks of the suite."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from committed_agents.studies.benchmarks.agents import WrappedAgent, checked_agents, env_for
from committed_agents.studies.benchmarks.records import Record
from committed_agents.studies.benchmarks.result import BenchmarkResult
from committed_agents.studies.outputs import Outputs
from committed_agents.studies.sweeps.blocks import Block
from committed_agents.studies.sweeps.execute import backend_for, complete
from committed_agents.studies.sweeps.jobs import Failure
from committed_agents.studies.sweeps.keys import Keys
from committed_agents.studies.sweeps.payloads import pack
from committed_agents.studies.sweeps.plan import MAX_RUNS, CellPlan, block_size, keyed, scoring_name
from committed_agents.studies.sweeps.store import Cell, Store
from committed_agents.training.job import MAX_STEPS, checked_seeds
from committed_agents.training.scoring import checked_episodes
from committed_gym import suite
from committed_gym.utils import checks
from committed_gym.utils.checks import Ints
from committed_gym.utils.files import PathLike, write_csv
from committed_gym.utils.identity import digest

#: The checkpoints, in percent of a task's budget.
PERCENTS = (1, 2, 5, 10, 20, 50, 100)

_Filter = str | Iterable[str] | None


def benchmark(
    agents: Any,
    out: PathLike,
    *,
    track: _Filter = None,
    difficulty: _Filter = None,
    tags: _Filter = None,
    tasks: Iterable[suite.Task | str] | None = None,
    seeds: int | Iterable[int] = 10,
    steps: int | None = None,
    episodes: int | None = None,
    baselines: bool | str = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> BenchmarkResult:
    """Train agents on the suite, and score each as a share of what is possible.

    Runs that `out` already holds are not repeated. A run that fails is reported, scores 0, and is
    tried again by the next call.

    Args:
        agents: A dict from names of your choice to agents. A pair `(agent, wrap)` trains on
            `wrap(env)`, and is scored on the task's own rewards and steps. An agent may also be a
            name such as "committed-q", or the class of a stable-baselines3 algorithm.
        out: The folder for the runs, tables and figures.
        track: "reactive" or "memory". By default both.
        difficulty: "easy", "medium" or "hard", or a list of them. By default all.
        tags: Keeps the tasks that have any of these tags.
        tasks: Keeps these tasks, given as themselves or by name.
        seeds: A count, for the seeds from 0 on, or a list.
        steps: For a quick trial, the steps of every run in place of each task's own budget.
        episodes: Where a score is not exact, the episodes behind it. By default as many as bring
            its standard error down to 0.005.
        baselines: True shows the main published baselines too, and "all" every one. They are not
            trained again.
        workers: The local processes to use. By default one for each core.
        scheduler: The address of a Dask scheduler, in place of local processes.

    Returns:
        The scores. They print as a leaderboard.

    >>> import tempfile
    >>> from committed_agents import CommittedQ
    >>> with tempfile.TemporaryDirectory() as out:
    ...     result = benchmark({"mine": CommittedQ()}, out, tasks=["Corridor-reactive-easy"])
    >>> result.scores["mine"].shape
    (10, 1)
    """
    named, chosen = checked_agents(agents), _chosen(suite.tasks(track, difficulty, tags), tasks)
    if isinstance(baselines, str):
        checks.choice("baselines", baselines, ["all"])
    elif not checks.flag("baselines", baselines) and not named:
        raise ValueError("name at least one agent, or ask for the baselines")
    steps = None if steps is None else checks.whole("steps", steps, 100, MAX_STEPS)
    episodes = checked_episodes(episodes)
    numbers, connect = checked_seeds(seeds), backend_for(workers, scheduler)
    checks.whole("agents × tasks × seeds", len(named) * len(chosen) * len(numbers), 0, MAX_RUNS)
    result = BenchmarkResult(tasks=chosen, records={}, steps=steps)
    result = result.with_baselines(every=baselines == "all") if baselines else result
    store = Store(out, "benchmark")
    keys = Keys(store.defaults())
    plans = [
        plan
        for name, entry in named.items()
        for plan in _plans(name, entry, chosen, numbers, steps, episodes, keys)
    ]
    with store.locked():
        plans, trained, failures = complete(plans, connect, store, keys)
        causes = {block.plan.cell.key: failure.cause for block, failure in reversed(failures)}
        records: dict[str, list[Record]] = {name: [] for name in named}
        for plan, (name, task) in zip(plans, itertools.product(named, chosen), strict=True):
            run, cause = store.run(plan.cell), causes.get(plan.cell.key)
            is_wrapped = named[name].wrap is not None
            record = Record.of(task, numbers, len(PERCENTS), run, is_wrapped, cause)
            sees_state = bool(getattr(named[name].agent, "sees_state", False))
            records[name].append(dataclasses.replace(record, sees_state=sees_state))
        done = sum(int(record.finished.sum()) for held in records.values() for record in held)
        result = dataclasses.replace(result, records=records, trained=trained, found=done - trained)
        outputs = _write(result, store, failures)
    counts = f"Trained {trained:,} runs, and found {done - trained:,} already done."
    return dataclasses.replace(result, files=outputs.files, notes=[f"{counts} {outputs.told()}"])


def _chosen(
    passed: list[suite.Task], wanted: Iterable[suite.Task | str] | None
) -> list[suite.Task]:
    if wanted is not None:
        listed = [wanted] if isinstance(wanted, str | suite.Task) else wanted
        named = [task if isinstance(task, suite.Task) else suite.task(task) for task in listed]
        allowed = {task.name for task in passed}
        passed = list({task.name: task for task in named if task.name in allowed}.values())
    if not passed:
        raise ValueError(
            "no task passes all of these filters. `committed-gym list` shows the tasks"
        )
    return passed


def _plans(
    name: str,
    entry: WrappedAgent,
    tasks: Sequence[suite.Task],
    seeds: Ints,
    steps: int | None,
    episodes: int | None,
    keys: Keys,
) -> list[CellPlan]:
    """No model is built here: a task's stored fingerprint stands for it."""
    identity, agent, plans = keys.of(tuple(entry)), pack(entry.agent), []
    for task in tasks:
        total = steps or task.steps
        checkpoints = [math.ceil(total * percent / 100) for percent in PERCENTS]
        budget = {"steps": total, "episodes": episodes, "checkpoints": checkpoints}
        # Stored scores that were taken outside an agent's wrappers must not be used.
        beneath = [] if entry.wrap is None else ["scored beneath the wrappers"]
        key = digest([task.fingerprint, task.horizon, identity, keyed(budget), *beneath])
        env = pack(env_for(task, entry.wrap))
        cell = Cell(key, task.name, name, name, {}, seeds.tolist(), scoring_name(episodes))
        block = block_size(entry.agent, total, entry.wrap is None)
        plans.append(CellPlan(cell, agent, env, budget, block))
    return plans


def _write(
    result: BenchmarkResult, store: Store, failures: Sequence[tuple[Block, Failure]]
) -> Outputs:
    from committed_agents.studies.benchmarks.figures import figures
    from committed_gym.drawing.figures import save

    outputs = Outputs(store.folder, "benchmark")
    tables = {name: functools.partial(write_csv, rows=r) for name, r in result.tables().items()}
    outputs.keep_earlier(*tables.values())
    for name, writer in tables.items():
        outputs.write(f"{name}.csv", writer)
    outputs.write("leaderboard.tex", result.to_latex)
    for name, figure in figures(result, np.array(PERCENTS) / 100):
        for ending in ("png", "pdf"):
            outputs.write(f"{name}.{ending}", functools.partial(save, figure))
    traces: Mapping[str | None, Block] = {f.traceback: block for block, f in reversed(failures)}
    if text := "\n".join(f"{block}\n{trace}" for trace, block in traces.items() if trace):
        outputs.write("failures.txt", lambda path: path.write_text(text, encoding="utf-8"))
    outputs.finish()
    return outputs
