"""The result of training, and its file: arrays and JSON in a zip, with no pickle."""

from __future__ import annotations

import dataclasses
import json
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import gymnasium as gym
import numpy as np

from committed_agents.protocol import Policy, TablePolicy
from committed_gym._support import checks
from committed_gym._support.checks import Bools, Floats, Ints
from committed_gym._support.files import PathLike, replacing

FORMAT = 1
_KIND = "committed-gym run"
_FACTS = ("agent", "env", "total_steps", "exact", "best", "first")
_ARRAYS = ("steps", "seeds", "returns", "optimal", "q")

#: The only classes that loading a run can make. Each has `to_arrays` and `from_arrays`.
POLICIES = {
    "table": "committed_agents.protocol:TablePolicy",
    "network": "committed_agents.deep.policy:NetworkPolicy",
}


class NewerFormatError(ValueError):
    """A file comes from a later release."""


def check_format(path: PathLike, found: int, newest: int) -> None:
    """Raise if a file's format is newer than this release's."""
    if found > newest:
        raise NewerFormatError(
            f"{path} has format {found}, but this release reads up to {newest}: upgrade it"
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run:
    """What `train` returns.

    Attributes:
        agent, env: Descriptions of what was trained.
        total_steps: The steps that each seed took.
        steps: The checkpoints.
        seeds: The seed behind each row.
        returns: (seeds, checkpoints) The greedy policy's expected return within the horizon.
        exact: Whether `returns` is exact. If not, it holds means of episodes.
        optimal: (seeds, checkpoints) Whether the policy's value with no horizon is `best`.
        best: The best deterministic reactive value. It and `optimal` are None without a model, for
            a policy that is no table, and where the value is not finite or not certified.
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
    optimal: Bools | None = None
    best: float | None = None
    q: Floats | None = None
    episodes: Sequence[Floats] | None = None
    logs: Mapping[str, Sequence[Floats]] = field(default_factory=dict)
    first: Sequence[int] = (0, 0)
    policies: Sequence[Policy] | None = None

    def policy(self, index: int = 0) -> Policy:
        """The final greedy policy of the seed in row `index`."""
        index = checks.whole("index", index, -len(self.seeds), len(self.seeds) - 1)
        if self.q is not None:
            return TablePolicy(self.q[index], *self.first)
        if self.policies is None:
            raise ValueError(
                "this run was stored without its policies, whose class is not storable"
            )
        return self.policies[index]

    def training_returns(self, window: int = 20) -> Floats | None:
        """(seeds, checkpoints) The mean of the last `window` training episodes, if any."""
        if self.episodes is None:
            return None
        means = np.full(self.returns.shape, np.nan)
        for row, episodes in zip(means, self.episodes, strict=True):
            for column, end in enumerate(np.searchsorted(episodes[:, 0], self.steps, side="right")):
                if end:
                    row[column] = episodes[max(0, end - window) : end, 1].mean()
        return means

    def save(self, path: PathLike) -> None:
        """Write the run to exactly this path, atomically."""
        if self.policies is not None and not self._policy_kind():
            name = type(self.policies[0]).__name__
            warnings.warn(f"{name} cannot be stored, so only the scores are saved", stacklevel=2)
        with replacing(path) as file:
            self.write(file)

    def write(self, file: IO[bytes]) -> None:
        """Write the run to an open file."""
        kind = self._policy_kind()
        facts = {name: getattr(self, name) for name in _FACTS}
        facts |= {"kind": _KIND, "format": FORMAT, "policy": kind, "logs": list(self.logs)}
        arrays = {name: array for name in _ARRAYS if (array := getattr(self, name)) is not None}
        series = {f"log{i}": rows for i, rows in enumerate(self.logs.values())}
        for name, rows in ({"episodes": self.episodes} | series).items():
            if rows is not None:
                arrays[name] = np.concatenate(rows).astype(np.float64)
                arrays[f"{name}.ends"] = np.cumsum([len(part) for part in rows])
        policies: Sequence[Any] = self.policies if kind and self.policies else ()
        for i, policy in enumerate(policies):
            arrays |= {f"policy/{i}/{key}": array for key, array in policy.to_arrays().items()}
        facts["arrays"] = len(arrays)
        np.savez(file, allow_pickle=False, facts=np.array(json.dumps(facts).encode()), **arrays)

    @classmethod
    def load(cls, path: PathLike) -> Run:
        """Read what `save` wrote, in this release or an earlier one."""
        with open(path, "rb") as file:
            try:
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                    return cls._read(dict(stored), path)
            except NewerFormatError:
                raise
            except _DAMAGE as error:
                raise ValueError(f"{path} is damaged, or is not a saved run ({error!r})") from error

    def __repr__(self) -> str:
        return (
            f"<Run of {self.agent} on {self.env}: {len(self.seeds)} seeds, mean return "
            f"{self.returns[:, -1].mean():.4g} at step {self.steps[-1]}>"
        )

    def _policy_kind(self) -> str | None:
        kinds = {f"{type(p).__module__}:{type(p).__name__}" for p in self.policies or ()}
        return next((kind for kind, name in POLICIES.items() if kinds == {name}), None)

    @classmethod
    def _read(cls, arrays: dict[str, Any], path: PathLike) -> Run:
        facts = json.loads(arrays["facts"].item())
        if facts["kind"] != _KIND:
            raise ValueError(facts["kind"])
        check_format(path, facts["format"], FORMAT)

        def series(name: str) -> list[Floats]:
            return np.split(arrays[name], arrays[f"{name}.ends"][:-1])

        parts: dict[str, dict[str, Any]] = defaultdict(dict)
        for name, array in arrays.items():
            if name.startswith("policy/"):
                _, index, key = name.split("/", 2)
                parts[index][key] = array
        policies = None
        if facts["policy"] is not None:
            policy: Any = checks.function("policy", POLICIES[facts["policy"]])
            policies = [policy.from_arrays(parts[str(i)]) for i in range(len(arrays["seeds"]))]
        shape = len(arrays["seeds"]), len(arrays["steps"])
        if len(arrays) != facts["arrays"] + 1 or arrays["returns"].shape != shape:
            raise ValueError("some of its arrays are missing or cut")
        fields: dict[str, Any] = {name: arrays.get(name) for name in _ARRAYS}
        return cls(
            **fields | {name: facts[name] for name in _FACTS},
            episodes=series("episodes") if "episodes" in arrays else None,
            logs={name: series(f"log{i}") for i, name in enumerate(facts["logs"])},
            policies=policies,
        )


_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, MemoryError),
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
)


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

    by_seed = ("seeds", "returns", "optimal", "q", "episodes", "policies")
    names = [name for name in runs[0].logs if all(name in run.logs for run in runs)]
    return dataclasses.replace(
        runs[0],
        logs={name: gather([run.logs[name] for run in runs]) for name in names},
        exact=all(run.exact for run in runs),
        **{name: gather([getattr(run, name) for run in runs]) for name in by_seed},
    )


def describe(thing: object) -> str:
    """An agent's settings, or an env's id, arguments and wrappers, as text that always repeats."""
    if isinstance(thing, gym.Wrapper):
        inner = describe(thing.env)
        if isinstance(thing, gym.wrappers.OrderEnforcing | gym.wrappers.PassiveEnvChecker):
            return inner
        return _call(type(thing).__name__, getattr(thing, "_saved_kwargs", {}), inner)
    if isinstance(thing, gym.Env) and thing.spec is not None:
        return _call(thing.spec.id, thing.spec.kwargs)
    return repr(thing) if dataclasses.is_dataclass(thing) else type(thing).__name__


def _call(name: str, arguments: Mapping[str, Any], *first: str) -> str:
    given = [
        f"{key}={getattr(value, '__name__', None) or repr(value)}"
        for key, value in arguments.items()
        if key != "builder"
    ]
    return f"{name}({', '.join([*first, *given])})" if first or given else name
