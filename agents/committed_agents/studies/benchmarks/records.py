"""What one agent earned on one task, and the files in which baselines are published."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from committed_agents.results.run import Run
from committed_agents.tabular import LEARNERS
from committed_agents.training.task_return import STANDARD_ERRORS
from committed_gym import suite
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.files import PathLike, replacing

BASELINES = Path(__file__).with_name("baselines")

_TABULAR_WITH_MEMORY = "committed-q-lambda + writable memory of 2"
# A score within this of another is the same but for rounding.
_ROUNDING = 1e-9
# On a task's scale, the room for losses that are too rare to show in a sample of episodes.
_UNSEEN = 0.02
_ABOVE_BOUND = "it beats the task's upper bound, so something leaks to the policy"


def highest_fair_return(task: suite.Task) -> float:
    """What no policy can exceed that sees only what the task shows, but for sampling error.

    On the reactive track a memory or random choices may fairly beat the task's upper bound.
    """
    if task.track != "memory":
        return math.inf
    return task.upper_bound + _UNSEEN * (task.ceiling - task.floor)


@dataclass(frozen=True)
class Record:
    """Each seed's results on a task. A seed fails if it raises, or beats the upper bound.

    Attributes:
        returns: (seeds, checkpoints) NaN for a seed that raised. A published baseline has only the
            last checkpoint.
        errors: The standard error of each seed's last return. It is 0 where that is exact.
        optimal: Whether that return reaches the task's ceiling.
        cause: What the first seed that raised said.
        sees_state: Whether the agent read the hidden state in training.
    """

    task: suite.Task
    seeds: Ints
    returns: Floats
    errors: Floats
    optimal: Bools
    cause: str | None = None
    sees_state: bool = False

    @classmethod
    def of(
        cls,
        task: suite.Task,
        seeds: Ints,
        checkpoints: int,
        run: Run | None,
        is_wrapped: bool,
        cause: str | None,
    ) -> Self:
        """From the run of those seeds that finished."""
        returns, errors = np.full((len(seeds), checkpoints), np.nan), np.zeros(len(seeds))
        optimal = np.zeros(len(seeds), dtype=bool)
        if run is not None:
            done = np.isin(seeds, run.seeds)
            returns[done] = run.returns
            errors[done] = 0.0 if run.errors is None else run.errors[:, -1]
            # A run judges itself against its own wrappers, which must not move the task's anchors.
            if run.optimal is None or is_wrapped or task.track != "reactive":
                optimal = task.score(returns[:, -1]) >= 1 - _ROUNDING
            else:
                optimal[done] = run.optimal[:, -1]
        record = cls(task, seeds, returns, errors, optimal, cause)
        optimal[record.above_bound] = False
        return record

    @property
    def finished(self) -> Bools:
        """Which seeds have a return."""
        return ~np.isnan(self.returns[:, -1])

    @property
    def above_bound(self) -> Bools:
        """Which seeds earn more than any policy can that sees only what the task shows."""
        at_least: Floats = self.returns[:, -1] - STANDARD_ERRORS * self.errors
        return at_least > highest_fair_return(self.task)

    @property
    def failed(self) -> Bools:
        """Which seeds failed."""
        return ~self.finished | self.above_bound

    @property
    def causes(self) -> list[str | None]:
        """Why each seed failed, if it did."""
        return [
            _ABOVE_BOUND if above_bound else None if finished else self.cause
            for above_bound, finished in zip(self.above_bound, self.finished, strict=True)
        ]

    @property
    def scores(self) -> Floats:
        """The returns on the task's scale, without clipping. A seed that failed scores 0."""
        scores: Floats = np.where(self.failed[:, None], 0.0, self.task.score(self.returns))
        return scores

    @property
    def score_errors(self) -> Floats:
        """`errors` on that scale."""
        return np.where(self.failed, 0.0, self.errors) / (self.task.ceiling - self.task.floor)


def publish(path: PathLike, agents: Mapping[str, Sequence[Record]]) -> None:
    """Add the last returns of some agents to a file of baselines, in place of any earlier ones."""
    stored = _read(Path(path)) if Path(path).exists() else {}
    for name, records in agents.items():
        stored.setdefault(name, {}).update({r.task.name: _packed(r) for r in records})
    # A line for each task keeps changes to the file readable.
    blocks = (
        f"{json.dumps(name)}: {{\n"
        + ",\n".join(f"{json.dumps(task)}: {json.dumps(data)}" for task, data in tasks.items())
        + "\n}"
        for name, tasks in stored.items()
    )
    with replacing(path, "w", encoding="utf-8", newline="\n") as file:
        file.write(f'{{"suite": {suite.VERSION}, "agents": {{\n' + ",\n".join(blocks) + "\n}}\n")


def published(tasks: Sequence[suite.Task]) -> dict[str, dict[str, Record]]:
    """By baseline and task name, what is stored for these tasks as they are today."""
    found: dict[str, dict[str, Record]] = {}
    for path in sorted(BASELINES.glob("*.json"), reverse=True):
        for name, stored in _read(path).items():
            for task in tasks:
                if (data := stored.get(task.name)) and data["task"] == _version_of(task):
                    found.setdefault(name, {})[task.name] = _unpacked(task, data)
    return found


def is_headline(name: str, track: str) -> bool:
    """Whether a baseline is among the few that a track shows: a learner as it comes by default.

    A variant has a comma or a plus in its name. On the memory track a learner needs a memory.
    """
    if track == "memory" and name in LEARNERS:
        return False
    return name == _TABULAR_WITH_MEMORY or not {",", "+"} & set(name)


def _read(path: Path) -> dict[str, Any]:
    """A file from any version of the suite, as each record says for which task it holds."""
    return dict(json.loads(path.read_bytes())["agents"])


def _version_of(task: suite.Task) -> list[Any]:
    return [task.fingerprint[:12], task.horizon, task.steps]


def _packed(record: Record) -> dict[str, Any]:
    def short(values: Floats) -> list[float | None]:
        return [None if np.isnan(value) else float(f"{value:.14g}") for value in values]

    data = {"task": _version_of(record.task), "seeds": record.seeds.tolist()}
    data |= {"returns": short(record.returns[:, -1]), "optimal": (record.optimal * 1).tolist()}
    data |= {"errors": short(record.errors)} if record.errors.any() else {}
    data |= {"sees_state": True} if record.sees_state else {}
    return data | ({"cause": record.cause} if record.cause else {})


def _unpacked(task: suite.Task, data: dict[str, Any]) -> Record:
    returns = np.array(data["returns"], dtype=float)[:, None]
    errors = np.array(data.get("errors", np.zeros(len(returns))), dtype=float)
    optimal = np.array(data["optimal"], dtype=bool)
    facts = data.get("cause"), data.get("sees_state", False)
    return Record(task, np.array(data["seeds"]), returns, errors, optimal, *facts)
