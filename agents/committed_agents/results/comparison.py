"""Runs side by side, with confidence intervals: as a table, a CSV file or a plot."""

from __future__ import annotations

import math
import reprlib
from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from committed_agents.results import ceilings, statistics
from committed_agents.results.differences import Difference, improvement
from committed_agents.results.run import Run
from committed_gym.utils import checks, terminal
from committed_gym.utils.files import PathLike, Row, write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = {
    "optimal": "share of seeds that are optimal",
    "mean": "mean return",
    "iqm": "interquartile mean return",
    "training": "training return, last 20 episodes",
}


def compare(runs: Mapping[str, Run], confidence: float = 0.95) -> Comparison:
    """Summarise named runs over their seeds.

    Args:
        runs: A dict from names of your choice to what `train` returned.
        confidence: The probability that an interval covers the truth.

    Returns:
        A `Comparison`, which prints as a table and can be plotted and saved.

    >>> from committed_agents import CommittedQ, train
    >>> run = train(CommittedQ(), "committed_gym/Corridor-v0", steps=2000, seeds=5)
    >>> compare({"committed": run}).rows[-1]["mean"]
    0.0
    """
    return Comparison(runs, confidence)


class Comparison(terminal.Printable):
    """What `compare` returns. It shows as a table of each run's last checkpoint.

    A mean has Student's t interval, an interquartile mean has Yuen's, and the share of optimal
    seeds has Wilson's.

    Args:
        runs: The runs, by name.
        confidence: The probability that an interval covers the truth.
    """

    def __init__(self, runs: Mapping[str, Run], confidence: float = 0.95) -> None:
        if not (isinstance(runs, Mapping) and runs and all(type(r) is Run for r in runs.values())):
            raise TypeError(f"runs must be a dict from names to runs, got {reprlib.repr(runs)}")
        self.runs = {str(name): run for name, run in runs.items()}
        if len(self.runs) < len(runs):
            raise ValueError(f"the names of runs must differ as text, got {list(runs)}")
        self.confidence = checks.real("confidence", confidence, 0.01, 0.999)

    @cached_property
    def curves(self) -> dict[str, dict[str, statistics.Estimate]]:
        """By run and metric, the estimate at each checkpoint."""
        return {name: estimates(run, self.confidence) for name, run in self.runs.items()}

    @cached_property
    def rows(self) -> list[Row]:
        """A dict for each run and checkpoint, as in the CSV file."""
        tasks = self._task_columns()
        return [
            {"name": name, **tasks[name], **row}
            for name, run in self.runs.items()
            for row in rows_of(run, self.curves[name])
        ]

    def difference(self, first: str, second: str) -> Difference:
        """One run against another, by their final returns.

        Args:
            first: The name of a run.
            second: That of the run to subtract.

        Returns:
            The difference of the means with Welch's interval, and the probability of improvement.
        """
        names = [checks.choice("run", str(name), self.runs) for name in (first, second)]
        one, other = (self.runs[name].returns[:, -1] for name in names)
        mean = statistics.difference(one, other, self.confidence)
        better = improvement(one[:, None], other[:, None], self.confidence)
        return Difference(names[0], names[1], statistics.Estimate(*map(float, mean)), better)

    def to_csv(self, path: PathLike) -> None:
        """Write `rows`.

        The columns `name`, `task`, `seeds`, `step` and `exact` say which run and checkpoint a row
        is. `mean`, `iqm`, `optimal` and `training` each have their interval in `mean_low`,
        `mean_high` and so on, which are empty where there is none. `standard_error` is that of a
        sampled mean. `ceiling` has its upper bound in `ceiling_bound`, its kind in `ceiling_kind`,
        and the distance from it in `below_ceiling`.

        Args:
            path: The file, which is replaced whole or not at all.
        """
        write_csv(path, self.rows)

    def plot(self, ax: Axes | None = None, metric: str | None = None, zoom: bool = True) -> Axes:
        """Draw learning curves with their intervals, and the best possible returns as lines.

        Args:
            ax: Where to draw. By default a new figure.
            metric: "optimal", "mean", "iqm" or "training". The default is "optimal" if every run
                has it and none has a memory, and otherwise "mean".
            zoom: Whether the y axis favours the differences between the final returns. If not,
                it is linear and shows every point.

        Returns:
            The axes. `ax.figure.savefig("curves.pdf")` saves them.
        """
        from committed_agents.results.plots import draw_curves

        runs = self.runs
        shared = [key for key in METRICS if all(key in curve for curve in self.curves.values())]
        if metric is None:
            metric = "mean" if any(run.ceiling is not None for run in runs.values()) else shared[0]
        checks.choice("metric", metric, shared)
        lines = {name: (run.steps, self.curves[name][metric]) for name, run in runs.items()}
        # Training returns are sums with no discount, to which these levels do not apply.
        levels = ceilings.levels(runs) if metric in ("mean", "iqm") else {}
        zoom = checks.flag("zoom", zoom)
        return draw_curves(
            ax, lines, METRICS[metric], metric == "optimal", levels=levels, zoom=zoom
        )

    def _parts(self) -> list[terminal.Part]:
        tasks, table = self._task_columns(), []
        for name, run in self.runs.items():
            (last,) = rows_of(run, estimates(run, self.confidence, last=True))
            table.append({"name": name, **tasks[name], **shown(last)})
        notes = [f"{self.confidence * 100:g}% intervals over seeds"]
        for names in (stacks := ceilings.by_task(self.runs)):
            where = f" for {' and '.join(names)}" if stacks[1:] else ""
            notes += remarks([self.runs[name] for name in names], where)
        groups = self._comparable()
        if len(groups) == 1:
            return [table, "\n".join(notes)]
        notes.append("These runs are of different tasks, so their returns may not be comparable:")
        described = [
            {"task": number, **_described(self.runs[names[0]])}
            for number, names in enumerate(groups, 1)
        ]
        return [table, "\n".join(notes), described]

    def _comparable(self) -> list[list[str]]:
        """The names of the runs of each task, whatever memory or `Commit` each had around it."""
        groups: dict[Hashable, list[str]] = defaultdict(list)
        for names in ceilings.by_task(self.runs):
            runs = [self.runs[name] for name in names]
            base = next((run.base_task for run in runs if run.base_task), runs[0].task or names[0])
            known = next((run for run in runs if run.task), runs[0])
            groups[base, known.horizon, known.discount] += names
        return list(groups.values())

    def _task_columns(self) -> dict[str, Row]:
        """For each run the number of its task, unless there is only one."""
        groups = self._comparable()
        return {
            name: {"task": number} if groups[1:] else {}
            for number, names in enumerate(groups, 1)
            for name in names
        }


def estimates(
    run: Run, confidence: float = statistics.CONFIDENCE, last: bool = False
) -> dict[str, statistics.Estimate]:
    """Each metric that a run has, or with `last` those that tables show, at the last checkpoint."""
    columns = slice(-1 if last else None, None)
    found = {
        "mean": statistics.mean(run.returns[:, columns], confidence),
        "iqm": statistics.mean(run.returns[:, columns], confidence, trim=0.25),
    }
    if run.optimal is not None:
        found["optimal"] = statistics.share(run.optimal[:, columns], confidence)
    if not last and (training := run.training_returns()) is not None:
        found["training"] = statistics.mean(training, confidence)
    return found


def rows_of(run: Run, curves: Mapping[str, statistics.Estimate]) -> list[Row]:
    """A run's estimates in tidy form, for as many of its last checkpoints as they cover."""
    means = curves["mean"].value
    columns: dict[str, Any] = {"step": run.steps[-len(means) :].tolist()}
    for metric, estimate in curves.items():
        columns |= estimate.columns(metric)
    if run.errors is not None:
        errors = statistics.sampling_error(run.errors[:, -len(means) :])
        columns["standard_error"] = errors.tolist()
    known: dict[str, Any] = {}
    if ceiling := ceilings.ceiling_of(run):
        columns["below_ceiling"] = ceilings.distance(ceiling.value, means).tolist()
        known = dict(zip(("ceiling", "ceiling_bound", "ceiling_kind"), ceiling, strict=True))
    facts = {"seeds": len(run.seeds), "exact": run.exact}
    return [
        facts | dict(zip(columns, row, strict=True)) | known
        for row in zip(*columns.values(), strict=True)
    ]


def shown(row: Row) -> Row:
    """One of `rows_of`, as cells for the reader."""
    cells = {
        "seeds": row["seeds"],
        "step": row["step"],
        "mean return": terminal.interval(row, "mean"),
        "interquartile mean": terminal.interval(row, "iqm"),
        "scores": "exact" if row["exact"] else f"sampled, {_error(row)}",
    }
    if math.isnan(row["iqm_low"]) and not math.isnan(row["mean_low"]):
        cells["interquartile mean"] = f"{row['iqm'] + 0.0:.4g} (middle half equal)"
    if "optimal" in row:
        cells["optimal"] = terminal.interval(row, "optimal", ".1%")
    if "ceiling" in row:
        value, bound = row["ceiling"] + 0.0, row["ceiling_bound"] + 0.0
        reach = "" if ceilings.is_tight(value, bound) else f" to {bound:.4g}"
        reach = reach if math.isfinite(bound) else " or more"
        cells["ceiling"] = f"{value:.4g}{reach} ({row['ceiling_kind']})"
        cells["below ceiling"] = f"{row['below_ceiling']:.4g}"
    return cells


def remarks(runs: list[Run], where: str = "") -> list[str]:
    """What a reader must know of the task of these runs, in order to judge their scores."""
    said = []
    for run in runs:
        if run.stochastic_best is not None and run.best is not None:
            said.append(
                f"A stochastic policy beats every deterministic reactive one{where}: it earns "
                f"{run.stochastic_best:.4g}, and they earn at most {run.best + 0.0:.4g}."
            )
        if run.endless:
            first = f"the first {run.cut_at:,} steps"
            said.append(f"Some episodes{where} did not end. Scores that met one are of {first}.")
    return list(dict.fromkeys(said))


def _error(row: Row) -> str:
    error = row.get("standard_error", math.nan)
    return "standard error unknown" if math.isnan(error) else f"standard error {error:.2g}"


def _described(run: Run) -> Row:
    facts = {"horizon": run.horizon, "discount": run.discount}
    blank = "unknown" if run.task is None else "none"
    return {"env": run.env} | {key: blank if v is None else v for key, v in facts.items()}
