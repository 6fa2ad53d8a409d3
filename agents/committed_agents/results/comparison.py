"""Runs side by side, with confidence intervals: as a table, a CSV file or a plot."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from committed_agents.results import statistics
from committed_agents.results.run import Run
from committed_gym._support import checks, terminal
from committed_gym._support.files import PathLike, Row, write_csv

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = {
    "optimal": "share of seeds that are optimal",
    "mean": "mean return",
    "iqm": "interquartile mean return",
    "training": "training return, last 20 episodes",
}


def compare(runs: Mapping[str, Run], confidence: float = 0.95) -> Comparison:
    """Summarise named runs over their seeds."""
    return Comparison(runs, confidence)


class Comparison:
    """Prints as a table of each run's last checkpoint.

    Returns have percentile bootstrap intervals, and the share of optimal seeds has Wilson's.
    """

    def __init__(self, runs: Mapping[str, Run], confidence: float = 0.95) -> None:
        if not (isinstance(runs, Mapping) and runs and all(type(r) is Run for r in runs.values())):
            raise TypeError(f"runs must be a dict from names to runs, got {runs!r}")
        self.runs = {str(name): run for name, run in runs.items()}
        self.confidence = checks.real("confidence", confidence, 0.01, 0.999)

    @cached_property
    def curves(self) -> dict[str, dict[str, statistics.Estimate]]:
        """By run and metric, the estimate at each checkpoint."""
        return {name: estimates(run, self.confidence) for name, run in self.runs.items()}

    @cached_property
    def rows(self) -> list[Row]:
        """A dict for each run and checkpoint, as in the CSV file."""
        return [
            {"name": name, **row}
            for name, run in self.runs.items()
            for row in rows_of(run, self.curves[name])
        ]

    def to_csv(self, path: PathLike) -> None:
        """Write `rows`."""
        write_csv(path, self.rows)

    def plot(self, ax: Axes | None = None, metric: str | None = None) -> Axes:
        """Draw learning curves with their intervals, on `ax` or a new pyplot figure.

        `metric` is "optimal", "mean", "iqm" or "training". By default it is the first of these
        that every run has.
        """
        from committed_agents.results.plots import draw_curves

        shared = [key for key in METRICS if all(key in curve for curve in self.curves.values())]
        metric = shared[0] if metric is None else checks.choice("metric", metric, shared)
        lines = {name: (run.steps, self.curves[name][metric]) for name, run in self.runs.items()}
        return draw_curves(ax, lines, METRICS[metric], share=metric == "optimal")

    def __repr__(self) -> str:
        last = {row["name"]: row for row in self.rows}.values()
        table = terminal.table([{"name": row["name"], **shown(row)} for row in last])
        return f"{table}\n{self.confidence * 100:g}% intervals over seeds"


def estimates(run: Run, confidence: float) -> dict[str, statistics.Estimate]:
    """Each metric that a run has."""
    found = {
        "mean": statistics.mean(run.returns, confidence),
        "iqm": statistics.mean(run.returns, confidence, trim=0.25),
    }
    if run.optimal is not None:
        found["optimal"] = statistics.share(run.optimal, confidence)
    if (training := run.training_returns()) is not None:
        found["training"] = statistics.mean(training, confidence)
    return found


def rows_of(run: Run, curves: Mapping[str, statistics.Estimate]) -> list[Row]:
    """A run's estimates in tidy form."""
    columns: dict[str, Any] = {"step": run.steps.tolist()}
    for metric, estimate in curves.items():
        columns |= estimate.columns(metric)
    facts = {"seeds": len(run.seeds), "exact": run.exact}
    return [
        facts | dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ]


def shown(row: Row) -> Row:
    """A row for the terminal."""
    cells = {
        "seeds": row["seeds"],
        "step": row["step"],
        "mean return": terminal.interval(row, "mean"),
        "interquartile mean": terminal.interval(row, "iqm"),
        "scores": "exact" if row["exact"] else "sampled",
    }
    return cells | (
        {"optimal": terminal.interval(row, "optimal", ".1%")} if "optimal" in row else {}
    )
