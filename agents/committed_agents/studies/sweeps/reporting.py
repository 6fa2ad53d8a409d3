"""`report`: tables, CSV files and figures from whatever a sweep has finished."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from committed_agents.results import statistics
from committed_agents.results.comparison import METRICS, estimates, rows_of, shown
from committed_agents.studies.sweeps.grid import text
from committed_agents.studies.sweeps.store import Cell, Store
from committed_agents.training.job import checked_seeds
from committed_gym._support import checks, terminal
from committed_gym._support.checks import Floats, Ints
from committed_gym._support.files import PathLike, Row, write_csv

_CONFIDENCE = 0.95
# With more lines than this a panel shows each agent's best, and differences are from the first.
_CROWD = 12
_PANELS = 12


@dataclass(frozen=True)
class _Result:
    """What the report keeps of a cell. Seeds at even places choose, and those at odd ones judge."""

    cell: Cell
    steps: Ints
    curves: dict[str, statistics.Estimate]
    final: Floats
    chooses: checks.Bools


@dataclass(frozen=True, repr=False)
class SweepReport:
    """The rows of each CSV file that `report` wrote, and what is missing. It prints as tables."""

    curves: list[Row]
    summary: list[Row]
    best: list[Row]
    differences: list[Row]
    missing: list[str]
    files: list[Path]

    def __repr__(self) -> str:
        sections = {
            "At the last checkpoint, with 95% intervals over seeds": [
                _only(row, "env", "agent") | dict(shown(row)) for row in self.summary
            ],
            "Best settings, chosen on half of the seeds and reported on the other half": [
                _only(row, "env", "agent", "seeds")
                | {"mean return": terminal.interval(row, "mean")}
                for row in self.best
            ],
            "Differences in mean return": [
                _only(row, "env", "agent", "minus")
                | {"difference": terminal.interval(row, "difference")}
                for row in self.differences
            ],
        }
        parts = [f"{title}\n\n{terminal.table(rows)}" for title, rows in sections.items() if rows]
        if self.missing:
            lines = (f"  {checks.printable(line)}" for line in self.missing)
            parts.append("\n".join(["Missing. Run the sweep again to finish it", *lines]))
        if self.files:
            names = ", ".join(path.name for path in self.files)
            parts.append(f"Wrote to {checks.printable(self.files[0].parent)}: {names}")
        return "\n\n".join(parts)


def report(folder: PathLike) -> SweepReport:
    """Summarise a sweep, finished or not, and write its CSV files and figures into its folder."""
    store, missing = Store(folder), []
    tables: dict[str, list[Row]] = {"curves": [], "summary": [], "best": [], "differences": []}
    by_env: dict[str, list[_Result]] = defaultdict(list)
    for cell in store.cells():
        run, planned = store.run(cell), checked_seeds(cell.seeds)
        if lacking := len(planned) - (0 if run is None else len(run.seeds)):
            missing.append(f"{cell.agent} on {cell.env}: {lacking:,} of {len(planned):,} seeds")
        if run is not None:
            curves = estimates(run, _CONFIDENCE)
            varied = {
                k: v if isinstance(v, int | float) else text(v) for k, v in cell.varied.items()
            }
            names = {"env": cell.env, "agent": cell.agent, **varied}
            tables["curves"] += [{**names, **row} for row in rows_of(run, curves)]
            tables["summary"].append({**tables["curves"][-1], "seeds_planned": len(planned)})
            chooses = np.isin(run.seeds, planned[::2])
            by_env[cell.env].append(
                _Result(cell, run.steps, curves, run.returns[:, -1].copy(), chooses)
            )
    missing += [f"{path} is damaged" for path in store.damaged]

    drawn = {}
    for env, results in by_env.items():
        finalists = _finalists(results, tables["best"], missing)
        tables["differences"] += _differences(env, finalists)
        drawn[env] = results if len(results) <= _CROWD else [result for result, _ in finalists]
    files = {name: store.folder / f"{name}.csv" for name in tables}
    for name, rows in tables.items():
        write_csv(files[name], rows)
    figures = _draw(store.folder, drawn)
    return SweepReport(**tables, missing=missing, files=[*files.values(), *figures])


def _finalists(
    results: list[_Result], best: list[Row], missing: list[str]
) -> list[tuple[_Result, Floats]]:
    """For each agent its best settings, and the final returns that had no say in that choice."""
    groups, finalists = defaultdict(list), []
    for result in results:
        groups[result.cell.group].append(result)
    for group, members in groups.items():
        if len(members) == 1:
            finalists.append((members[0], members[0].final))
        elif all(member.chooses.any() and not member.chooses.all() for member in members):
            winner = max(members, key=lambda member: member.final[member.chooses].mean())
            finalists.append((winner, held_out := winner.final[~winner.chooses]))
            names = {"env": winner.cell.env, "agent": winner.cell.agent, "out_of": len(members)}
            best.append(
                names | {"seeds": len(held_out)} | statistics.mean(held_out).columns("mean")
            )
        else:
            missing.append(f"the best {group} on {members[0].cell.env}: it needs more seeds")
    return finalists


def _differences(env: str, finalists: list[tuple[_Result, Floats]]) -> list[Row]:
    pairs = itertools.combinations(finalists, 2)
    return [
        {"env": env, "agent": one.cell.agent, "minus": other.cell.agent}
        | statistics.difference(ones, others).columns("difference")
        for (one, ones), (other, others) in itertools.islice(
            pairs, len(finalists) - 1 if len(finalists) > _CROWD else None
        )
    ]


def _draw(folder: Path, by_env: dict[str, list[_Result]]) -> list[Path]:
    from committed_agents.results import plots

    agents = dict.fromkeys(result.cell.agent for results in by_env.values() for result in results)
    styles, paths = {agent: plots.style_of(index) for index, agent in enumerate(agents)}, []
    for metric in ("mean", "optimal", "training"):
        lines = {
            env: {r.cell.agent: (r.steps, r.curves[metric]) for r in results if metric in r.curves}
            for env, results in by_env.items()
        }
        envs = [env for env in lines if lines[env]]
        for first in range(0, len(envs), _PANELS):
            figure, axes = plots.panels(page := envs[first : first + _PANELS])
            for ax, env in zip(axes, page, strict=True):
                plots.draw_curves(ax, lines[env], METRICS[metric], metric == "optimal", styles)
            paths.append(folder / f"{metric}{f'-{first // _PANELS + 1}' if first else ''}.png")
            plots.save(figure, paths[-1])
    for path in set(folder.glob("*.png")) - set(paths):  # figures of an earlier grid would mislead
        if re.fullmatch(r"(mean|optimal|training)(-\d+)?", path.stem):
            path.unlink()
    return paths


def _only(row: Row, *keys: str) -> dict[str, Any]:
    return {key: row[key] for key in keys}
