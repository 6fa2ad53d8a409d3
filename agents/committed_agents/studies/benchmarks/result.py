"""What `benchmark` returns: scores, and the tables that are made from them."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from committed_agents.results import differences
from committed_agents.results.differences import Difference
from committed_agents.results.statistics import Estimate, sampling_error
from committed_agents.studies.benchmarks import aggregates, records
from committed_agents.studies.benchmarks.records import Record
from committed_gym import suite
from committed_gym.utils import checks, terminal
from committed_gym.utils.checks import Floats
from committed_gym.utils.files import PathLike, Row

#: The name under which the tasks of both tracks count together.
BOTH = "both"

_LISTED = 10
_SCALES = {
    "reactive": "0 is random play, and 1 the best deterministic policy with no memory",
    "memory": "0 is the best known policy with no memory, and 1 the best with any memory",
    BOTH: "every task counts the same",
}


@dataclass(frozen=True, repr=False, kw_only=True)
class BenchmarkResult(terminal.Printable):
    """Each agent's scores on the tasks. It shows as a leaderboard, and has `to_latex`.

    Attributes:
        tasks: The tasks, in the order of the columns of `scores`.
        records: By agent, what it earned on each task.
        baselines: The same for the published baselines that are shown beside them, by task name.
        steps: The steps of each run, or None if each task had its own budget.
        version: That of the suite. Means compare only over the same tasks.
        trained, found: How many runs of single seeds were trained, and found in the folder.
        files: All that was written.
        notes: The last lines of the leaderboard.
    """

    tasks: Sequence[suite.Task]
    records: Mapping[str, Sequence[Record]]
    baselines: Mapping[str, Mapping[str, Record]] = field(default_factory=dict)
    steps: int | None = None
    version: int = suite.VERSION
    trained: int = 0
    found: int = 0
    files: Sequence[Path] = ()
    notes: Sequence[str] = ()

    @cached_property
    def scores(self) -> dict[str, Floats]:
        """By agent, (seeds, tasks) final scores, without clipping. A run that failed scores 0."""
        return {name: final_scores(held) for name, held in self.records.items()}

    @cached_property
    def returns(self) -> dict[str, Floats]:
        """By agent, (seeds, tasks) final returns. A run that failed has NaN."""
        return {
            name: np.column_stack([np.where(r.failed, np.nan, r.returns[:, -1]) for r in held])
            for name, held in self.records.items()
        }

    @cached_property
    def failures(self) -> list[Row]:
        """For each agent, task and cause of failure: how many runs failed so."""
        return [
            {"agent": name, "task": record.task.name, "runs": runs, "cause": cause}
            for name, held in self.records.items()
            for record in held
            for cause, runs in Counter(itertools.compress(record.causes, record.failed)).items()
        ]

    @cached_property
    def leaderboard(self) -> list[Row]:
        """The rows of leaderboard.csv: one for each track and agent, with the best mean first."""
        rows: list[Row] = []
        for track in self.tracks:
            ranked = [self._summary(track, name, held) for name, held in self.on(track).items()]
            rows += sorted(ranked, key=lambda row: -round(row["mean"], 9))
        return rows

    @property
    def tracks(self) -> list[str]:
        """The tracks of the tasks, and "both" if there are two."""
        tracks = [track for track in suite.TRACKS if any(t.track == track for t in self.tasks)]
        return [*tracks, BOTH] if len(tracks) > 1 else tracks

    def on(self, track: str) -> dict[str, list[Record]]:
        """The results on one track.

        Args:
            track: One of `tracks`.

        Returns:
            By agent, a record for each task. A baseline is among them only if it lacks no task.
        """
        names = [task.name for task in self.tasks if track in (task.track, BOTH)]
        held = {name: {r.task.name: r for r in own} for name, own in self.records.items()}
        return {
            agent: [by_task[name] for name in names]
            for agent, by_task in {**held, **self.baselines}.items()
            if all(name in by_task for name in names)
        }

    def difference(self, first: str, second: str, track: str | None = None) -> Difference:
        """One agent against another, by their clipped scores.

        Args:
            first: An agent or a baseline, as the leaderboard's rows name it.
            second: The one to subtract.
            track: One of `tracks`. By default all the tasks count.

        Returns:
            The difference of their means, and the probability of improvement.
        """
        agents = self.on(checks.choice("track", track or self.tracks[-1], self.tracks))
        one, other = (
            final_scores(agents[checks.choice("agent", name, agents)]).clip(0, 1)
            for name in (first, second)
        )
        mean = aggregates.difference(one, other)
        return Difference(first, second, mean, differences.improvement(one, other))

    def with_baselines(self, every: bool = False) -> BenchmarkResult:
        """This result beside the baselines that come with the package. Nothing is trained.

        Args:
            every: Whether to show their variants too, and on the memory track those with no memory.

        Returns:
            A result whose tables also have each baseline, with "(published)" after its name.
        """
        if self.steps is not None:
            raise ValueError("the baselines had each task's own budget, so leave out `steps`")
        found: dict[str, dict[str, Record]] = {}
        for name, held in records.published(self.tasks).items():
            for task, record in held.items():
                if every or records.is_headline(name, record.task.track):
                    found.setdefault(f"{name} (published)", {})[task] = record
        return dataclasses.replace(self, baselines=found)

    def publish(self, path: PathLike) -> None:
        """Store the final returns in the format of the package's own baselines.

        Args:
            path: A JSON file. What it holds of other agents and tasks is kept.
        """
        if self.steps is not None:
            raise ValueError("baselines need each task's own budget, so leave out `steps`")
        records.publish(path, self.records)

    def tables(self) -> dict[str, list[Row]]:
        """The results as plain data, such as pandas takes.

        Returns:
            The rows of each CSV file, by the file's name.
        """
        found = {
            "leaderboard": self.leaderboard,
            "differences": self._differences,
            "scores": list(self._run_rows()),
            "tasks": list(self._task_rows()),
            "tags": list(self._tag_rows()),
        }
        facts = {"suite_version": self.version}
        return {name: [{**row, **facts} for row in rows] for name, rows in found.items()}

    @cached_property
    def _differences(self) -> list[Row]:
        """Each pair of agents on each track, the better one first."""
        return [
            {"track": track, **self.difference(first, second, track).row}
            for track in self.tracks
            for first, second in itertools.combinations(self._ranked(track), 2)
        ]

    def _ranked(self, track: str) -> list[str]:
        return [row["agent"] for row in self.leaderboard if row["track"] == track]

    def _against_the_best(self, track: str) -> list[Row]:
        """Each of the user's agents against the best of the others."""
        ranked = self._ranked(track)
        pairs = [(name, ranked[0]) for name in ranked[1:] if name in self.records]
        if ranked[1:] and ranked[0] in self.records and ranked[1] not in self.records:
            pairs.insert(0, (ranked[0], ranked[1]))
        return [differences.shown(self.difference(*pair, track).row, ".3f") for pair in pairs]

    def _summary(self, track: str, name: str, held: list[Record]) -> Row:
        scores = final_scores(held)
        row = {"track": track, "agent": name, "tasks": len(held), "seeds": len(scores)}
        row |= aggregates.mean(scores).columns("mean")
        row |= aggregates.interquartile_mean(scores).columns("iqm")
        if track == "reactive":
            optimal = np.column_stack([record.optimal * 1.0 for record in held])
            row |= aggregates.mean(optimal).columns("optimal")
        return row | _failed(held) | _sampling(held) | {"sees_state": held[0].sees_state}

    def _run_rows(self) -> Iterator[Row]:
        for name, held in self.records.items():
            for record in held:
                task, scores = record.task, record.scores[:, -1].tolist()
                above_bound, causes = record.above_bound.tolist(), record.causes
                for i, seed in enumerate(record.seeds.tolist()):
                    yield {
                        "agent": name,
                        "task": task.name,
                        "seed": seed,
                        "steps": self.steps or task.steps,
                        "return": float(record.returns[i, -1]),
                        "standard_error": float(record.errors[i]),
                        "score": scores[i],
                        "optimal": bool(record.optimal[i]),
                        "above_bound": above_bound[i],
                        "failure": causes[i],
                    }

    def _task_rows(self) -> Iterator[Row]:
        for track in suite.TRACKS:
            for name, held in self.on(track).items():
                for record in held:
                    task, mean = record.task, aggregates.mean(record.scores[:, -1:])
                    yield {
                        **{"agent": name, "task": task.name, "track": track},
                        **{"difficulty": task.difficulty, "seeds": len(record.seeds)},
                        **mean.columns("mean"),
                        **_sampling([record]),
                        "optimal": record.optimal.mean(),
                        **_failed([record]),
                        **{"floor": task.floor, "ceiling": task.ceiling},
                        "upper_bound": task.upper_bound,
                    }

    def _tag_rows(self) -> Iterator[Row]:
        for track in suite.TRACKS:
            for name, held in self.on(track).items():
                for tag, (count, mean) in by_tag(held).items():
                    names = {"track": track, "agent": name, "tag": tag, "tasks": count}
                    tagged = _tagged(held, tag)
                    yield names | mean.columns("mean") | _sampling(tagged) | _failed(tagged)

    def _parts(self) -> list[terminal.Part]:
        parts: list[terminal.Part] = []
        for track in self.tracks:
            if rows := [row for row in self.leaderboard if row["track"] == track]:
                title = "Both tracks" if track == BOTH else f"The {track} track"
                count = f"{rows[0]['tasks']} task{'s' * (rows[0]['tasks'] > 1)}"
                parts += [f"{title}, {count}: {_SCALES[track]}", list(map(_shown, rows))]
                parts.append(self._against_the_best(track))
        budget = (
            "" if self.steps is None else f", with {self.steps:,} steps in place of its budgets"
        )
        parts.append(
            f"Suite version {self.version}{budget}. Scores are clipped to 0 and 1. Intervals are "
            "95% over seeds, stratified by task."
        )
        if rows := self.failures:
            more = f"... and {len(rows) - _LISTED:,} more, which scores.csv lists"
            title = "These runs failed, and count as 0"
            parts += [title, rows[:_LISTED], more * (len(rows) > _LISTED)]
        return [*parts, *self.notes]


def final_scores(held: Sequence[Record]) -> Floats:
    """(seeds, tasks)"""
    return np.column_stack([record.scores[:, -1] for record in held])


def marked(name: str, sees_state: bool) -> str:
    """An agent's name as tables and figures show it."""
    return f"{name} (trained on the hidden state)" if sees_state else name


def by_tag(held: Sequence[Record]) -> dict[str, tuple[int, Estimate]]:
    """For each tag that occurs, its number of tasks and the mean score on them."""
    tagged = {tag: found for tag in suite.TAGS if (found := _tagged(held, tag))}
    return {tag: (len(own), aggregates.mean(final_scores(own))) for tag, own in tagged.items()}


def _tagged(held: Sequence[Record], tag: str) -> list[Record]:
    return [record for record in held if tag in record.task.tags]


def _failed(held: Sequence[Record]) -> dict[str, int]:
    """How many runs failed, and how many of those by beating the upper bound."""
    return {
        "failed": sum(int(record.failed.sum()) for record in held),
        "above_bound": sum(int(record.above_bound.sum()) for record in held),
    }


def _sampling(held: Sequence[Record]) -> dict[str, float]:
    """The standard error that sampled returns give to the mean score."""
    errors = np.concatenate([record.score_errors for record in held])
    return {"standard_error": float(sampling_error(errors))}


def _shown(row: Row) -> Row:
    cells: dict[str, Any] = {
        "agent": marked(row["agent"], row["sees_state"]),
        "seeds": row["seeds"],
    }
    cells["mean"] = terminal.interval(row, "mean", ".3f")
    iqm = row if math.isnan(row["mean_low"]) else {**row, "seeds": 1}  # only the middle is equal
    cells["interquartile mean"] = terminal.interval(iqm, "iqm", ".3f")
    if "optimal" in row:
        cells["optimal seeds"] = terminal.interval({**row, "seeds": 1}, "optimal", ".1%")
    if row["standard_error"]:
        cells["standard error of sampling"] = f"{row['standard_error']:.2g}"
    if row["failed"]:
        cells["failed runs"] = f"{row['failed']:,} of {row['seeds'] * row['tasks']:,}"
    return cells
