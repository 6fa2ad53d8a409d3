"""The result of training."""

from __future__ import annotations

import copy
import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any

import numpy as np

from committed_agents.results.run_file import can_store, read_run, write_run
from committed_agents.results.statistics import sampling_error
from committed_gym.policies import FinitePolicy, Policy, TablePolicy
from committed_gym.policies.finite import Names
from committed_gym.utils import checks, terminal
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.files import PathLike, replacing


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run:
    """What `train` returns.

    Attributes:
        agent, env: Descriptions of what was trained.
        task: A hash of the env and its wrappers. Runs of different tasks never share one.
        base_task: The same, but for the memories and `Commit` around the env. Runs that share it
            have comparable returns.
        horizon: The env's limit on the steps of an episode, or None if it declares none.
        discount: The env's discount, or None if it has none, and returns are plain sums.
        endless: Whether an episode was cut because it did not end.
        cut_at: If so, after how many steps.
        total_steps: The steps of the innermost env that each seed was given.
        steps: The checkpoints.
        seeds: The seed behind each row.
        returns: (seeds, checkpoints) The policy's expected return within the horizon.
        exact: Whether `returns` is exact. If not, it holds means of episodes.
        errors: (seeds, checkpoints) The standard errors of those means, or None if exact.
        best: The best deterministic reactive return within the horizon. It is None where that is
            not certified, where scores are sampled, and for an agent with a memory of its own.
        optimal: (seeds, checkpoints) Whether the return is `best` or more. It is None where `best`
            is, and where uniform random play reaches it.
        stochastic_best: What a stochastic reactive policy is known to earn, if that beats `best`.
        has_memory: Whether the policies may have a memory of their own.
        q: (seeds, features, actions) The final tables of a tabular agent, and otherwise None.
        episodes: For each seed, the (last step, sum of rewards) of each training episode. It is
            None for a compiled run, which may have billions.
        logs: By name and for each seed, the (step, value) rows that the agent recorded.
    """

    agent: str
    env: str
    total_steps: int
    steps: Ints
    seeds: Ints
    returns: Floats
    exact: bool
    errors: Floats | None = None
    task: str | None = None
    base_task: str | None = None
    horizon: int | None = None
    discount: float | None = None
    endless: bool = False
    cut_at: int | None = None
    optimal: Bools | None = None
    best: float | None = None
    stochastic_best: float | None = None
    has_memory: bool = False
    q: Floats | None = None
    episodes: Sequence[Floats] | None = None
    logs: Mapping[str, Sequence[Floats]] = field(default_factory=dict)
    policies: Sequence[Policy] | None = None
    names: Names = field(default_factory=Names)
    # The bounds on the history optimum, or what finds them when they are first asked for.
    history: Sequence[float] | Callable[[], Sequence[float]] | None = None

    @property
    def ceiling(self) -> float | None:
        """The best return that a policy with any memory is known to earn.

        A run has it if the env has a model, and either the agent or a wrapper has a memory.
        Under observation wrappers that have no model, it is that of the env within.
        """
        return None if self._history is None else self._history[0]

    @property
    def ceiling_bound(self) -> float | None:
        """No policy with any memory earns more. It equals `ceiling` where the search closed."""
        return None if self._history is None else self._history[1]

    def policy(self, index: int = 0) -> Policy:
        """The final policy of one seed.

        Args:
            index: The seed's row in `returns`.

        Returns:
            A policy that acts in a Gymnasium loop, and that `score` takes.
        """
        index = checks.whole("index", index, -len(self.seeds), len(self.seeds) - 1)
        if self.policies is not None:
            policy = self.policies[index]
        elif self.q is not None:
            policy = TablePolicy(self.q[index])
        else:
            raise ValueError(
                "this run was stored without its policies, whose class is not storable"
            )
        if isinstance(policy, FinitePolicy) and any(self.names):
            policy = copy.copy(policy)
            policy.names = self.names
        return policy

    def training_returns(self, window: int = 20) -> Floats | None:
        """What the training episodes paid, exploration and all.

        Args:
            window: How many of the latest episodes to average.

        Returns:
            (seeds, checkpoints) The means, NaN before the first episode. None for a compiled run.
        """
        if self.episodes is None:
            return None
        window, means = checks.whole("window", window), np.full(self.returns.shape, np.nan)
        for row, episodes in zip(means, self.episodes, strict=True):
            ends = np.searchsorted(episodes[:, 0], self.steps, side="right")
            distinct, which = np.unique(ends, return_inverse=True)
            parts = (episodes[max(0, end - window) : end, 1] for end in distinct)
            row[:] = np.array([part.mean() if len(part) else np.nan for part in parts])[which]
        return means

    def save(self, path: PathLike) -> None:
        """Write the run to exactly this path, atomically.

        Args:
            path: The file.
        """
        if self.policies is not None and not can_store(self.policies):
            name = type(self.policies[0]).__name__
            warnings.warn(
                f"{name} cannot be stored, so only the scores are saved. See help(storable)",
                stacklevel=2,
            )
        with replacing(path) as file:
            self.write(file)

    def write(self, file: IO[bytes]) -> None:
        """Write the run to an open file.

        Args:
            file: It must be open for writing bytes.
        """
        write_run(file, vars(self) | {"history": self._history})

    @classmethod
    def load(cls, path: PathLike) -> Run:
        """Read what `save` wrote, in this release or an earlier one.

        Args:
            path: The file.

        Returns:
            The run.
        """
        return cls(**read_run(path))

    def __repr__(self) -> str:
        last = self.returns[:, -1]
        doubt = ""
        if self.errors is not None:
            error = sampling_error(self.errors[:, -1])
            doubt = f" (sampled, standard error {error:.2g})"
        return (
            f"<Run of {self.agent} on {self.env}: {len(self.seeds)} seeds, mean return "
            f"{last.mean():.4g}{doubt} at step {self.steps[-1]}>"
        )

    def _repr_html_(self) -> str:
        columns = {"return": self.returns, "standard error": self.errors}
        rows = [
            {"seed": seed} | {k: f"{v[i, -1]:.6g}" for k, v in columns.items() if v is not None}
            for i, seed in enumerate(self.seeds[:10])
        ]
        more = f"... and {len(self.seeds) - len(rows):,} more seeds" * (len(self.seeds) > len(rows))
        return terminal.as_html([checks.printable(repr(self)[1:-1]), rows, more])

    @cached_property
    def _history(self) -> Sequence[float] | None:
        return self.history() if callable(self.history) else self.history


def merged(runs: Sequence[Run], seeds: Ints) -> Run | None:
    """Those of `seeds` that some runs of one job hold, as one run. None if they hold none."""
    held, first = np.unique(
        np.concatenate([seeds[:0], *(run.seeds for run in runs)]), return_index=True
    )
    rows = first[np.searchsorted(held, seeds[np.isin(seeds, held)])]
    if not len(rows):
        return None

    def gather(parts: list[Any]) -> Any:
        if any(part is None for part in parts):
            return None
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)[rows]
        items = [item for part in parts for item in part]
        return [items[row] for row in rows]

    by_seed = ("seeds", "returns", "errors", "optimal", "q", "episodes", "policies")
    parts = {name: [getattr(run, name) for run in runs] for name in by_seed}
    if any(run.errors is not None for run in runs):
        parts["errors"] = [np.zeros_like(r.returns) if r.exact else r.errors for r in runs]
    if any(run.policies for run in runs):
        parts["policies"] = [
            run.policies if run.q is None else [run.policy(i) for i in range(len(run.seeds))]
            for run in runs
        ]
    names = [name for name in runs[0].logs if all(name in run.logs for run in runs)]
    return dataclasses.replace(
        runs[0],
        logs={name: gather([run.logs[name] for run in runs]) for name in names},
        exact=all(run.exact for run in runs),
        endless=any(run.endless for run in runs),
        cut_at=next((run.cut_at for run in runs if run.endless), None),
        **{name: gather(part) for name, part in parts.items()},
    )
