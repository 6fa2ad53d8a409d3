"""Logged episodes, from an env, a CSV file or a dataset."""

from __future__ import annotations

import operator
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committed_gym.env import ModelEnv
from committed_gym.episodes.collecting import collect
from committed_gym.episodes.csv_file import read_log, write_log
from committed_gym.episodes.datasets import Trajectory, read_dataset
from committed_gym.episodes.log import MAX_STEPS, UNSEEN, Log, check_steps, joined
from committed_gym.formats.underlying import names_of
from committed_gym.model import Model
from committed_gym.policies.finite import Names
from committed_gym.task import Env, model_of
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.files import PathLike
from committed_gym.utils.indexing import expand
from committed_gym.utils.numbering import hashable

__all__ = ["UNSEEN", "Episodes", "Trajectory"]


class Episodes:
    """A log of episodes whose observations and actions are finite: numbers, words or tuples.

    `len` counts the episodes, and `episodes[3]` is one of them. A slice or an array of indices
    gives `Episodes` with the same numbering, and `+` joins two logs.

    Args:
        dataset: A Minari dataset, or any iterable of objects or dicts with its fields:
            `observations`, `actions`, `rewards`, `terminations` and `truncations`. Each is a list
            or an array with a value for each step. As in Minari, observations and actions may also
            be a dict or a tuple with such an array for each part. A tuple that could be read both
            ways is refused, unless the dataset has an `observation_space` and an `action_space`.

    Attributes:
        offsets: Episode e has the steps from `offsets[e]` up to `offsets[e + 1]`, at least one.
        observations, actions, rewards: For each step, what was seen, then done, and then paid.
        next_observations: What was seen after each step. After an episode's last step it is -1 if
            the episode terminated, or if the log does not say.
        terminated: Whether each episode terminated. A truncated one has not.
        observation_values, action_values: The log's own value for each number in those arrays.
            An observation that was an array is a tuple here.
        observation_names, action_names: Text for each value: the env's names, if it has any.

    >>> episodes = Episodes.collect(Model.from_maze("S.G"), steps=100)
    >>> episodes.n_steps, episodes.action_values
    (100, (0, 1, 2, 3))
    """

    offsets: Ints
    observations: Ints
    actions: Ints
    rewards: Floats
    next_observations: Ints
    terminated: Bools
    observation_values: Sequence[Any]
    action_values: Sequence[Any]
    observation_names: Sequence[str]
    action_names: Sequence[str]

    def __init__(self, dataset: Iterable[Any]) -> None:
        if isinstance(dataset, Episodes):
            vars(self).update(vars(dataset))
        else:
            vars(self).update(vars(self._of(read_dataset(dataset))))

    @classmethod
    def collect(cls, env: Env | Model, steps: int, policy: Any = None, seed: int = 0) -> Self:
        """Play episodes and log them.

        Args:
            env: Any env with finite observations and actions, or a model.
            steps: The steps in all. The last episode is truncated there.
            policy: Any policy, or a function of the observation. None acts at random, among the
                legal actions.
            seed: Seeds the env and the policy.

        Returns:
            The episodes, with the env's own observations and actions.
        """
        steps, seed = checks.whole("steps", steps, 1, MAX_STEPS), checks.whole("seed", seed, 0)
        env = ModelEnv(env) if isinstance(env, Model) else env
        log = collect(env, steps, policy, seed)
        names = Names() if model_of(env) is None else Names.of(env)
        return cls._of(
            log,
            names.features and [names.features[value] for value in log.observation_values],
            names.actions and [names.actions[value] for value in log.action_values],
        )

    @classmethod
    def from_csv(cls, path: PathLike) -> Self:
        """Read a file with a row for each step.

        Its columns are `episode`, `observation`, `action`, `reward` and `terminated`, in any order.
        The observation is what was seen before the action. An episode may close with a row that
        has no action, for its last observation. If there is a column `step`, it orders the rows.

        Args:
            path: A UTF-8 file, separated by commas, semicolons, tabs, bars or spaces.

        Returns:
            The episodes. A column gives numbers or tuples if every cell is one, and else words.
        """
        return cls._of(read_log(path))

    def to_csv(self, path: PathLike) -> None:
        """Write a file from which `from_csv` gives the same episodes.

        Words that could be taken for a formula or a number are put in single quotes, as are then
        all others in their column.

        Args:
            path: The file, which is replaced if it exists.
        """
        write_log(path, self._log)

    @classmethod
    def from_arrays(
        cls,
        *,
        offsets: ArrayLike,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_observations: ArrayLike,
        terminated: ArrayLike,
        observation_values: Sequence[Any],
        action_values: Sequence[Any],
    ) -> Self:
        """Make episodes from their attributes, which are checked and copied.

        Args:
            offsets, observations, actions, rewards, next_observations, terminated: The arrays.
            observation_values, action_values: What their numbers stand for. Some may not occur.

        Returns:
            The episodes, with that numbering.
        """
        log = Log(
            checks.indices("offsets", offsets),
            checks.indices("observations", observations, len(observation_values)),
            checks.indices("actions", actions, len(action_values)),
            checks.floats("rewards", rewards),
            checks.floats("next_observations", next_observations),  # type: ignore[arg-type]
            checks.indices("terminated", terminated, 2).astype(bool),
            tuple(map(hashable, observation_values)),
            tuple(action_values),
        )
        _check_arrays(log)
        return cls._of(log._replace(next_observations=log.next_observations.astype(np.int64)))

    @property
    def n_steps(self) -> int:
        """The number of steps in all episodes."""
        return len(self.actions)

    def __len__(self) -> int:
        return len(self.terminated)

    def __iter__(self) -> Iterator[Trajectory]:
        return map(self._episode, range(len(self)))

    @overload
    def __getitem__(self, chosen: slice | Sequence[int] | NDArray[Any]) -> Self: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, chosen: SupportsIndex) -> Trajectory: ...
    def __getitem__(self, chosen: Any) -> Self | Trajectory:
        if not isinstance(chosen, slice) and np.ndim(chosen) == 0:
            if not -len(self) <= (number := operator.index(chosen)) < len(self):
                raise IndexError(f"there is no episode {number} among {len(self):,}")
            return self._episode(number % len(self))
        low, high = self.offsets[:-1][chosen], self.offsets[1:][chosen]
        _, steps = expand(low, high)
        log = self._log._replace(
            offsets=np.append(0, np.cumsum(high - low)),
            observations=self.observations[steps],
            actions=self.actions[steps],
            rewards=self.rewards[steps],
            next_observations=self.next_observations[steps],
            terminated=self.terminated[chosen],
        )
        return self._of(log, self.observation_names, self.action_names)

    def __add__(self, other: Episodes) -> Self:
        if not isinstance(other, Episodes):
            return NotImplemented
        check_steps(self.n_steps + other.n_steps)
        log, names = joined(self._log, other._log), []
        for kind in "observation", "action":
            named = other._named(kind) | self._named(kind)
            found = [named[hashable(value)] for value in getattr(log, f"{kind}_values")]
            names.append(found if len(set(found)) == len(found) else None)
        return self._of(log, *names)

    def __eq__(self, other: object) -> bool:
        """Whether both have the same episodes, in the same order, however they are numbered."""
        if not isinstance(other, Episodes):
            return NotImplemented
        if not np.array_equal(self.offsets, other.offsets):
            return False
        halves = (np.split(both, 2) for both in joined(self._log, other._log)[1:6])
        return all(np.array_equal(own, others) for own, others in halves)

    def __repr__(self) -> str:
        return (
            f"Episodes(episodes={len(self)}, steps={self.n_steps}, "
            f"observations={len(self.observation_values)}, actions={len(self.action_values)})"
        )

    @classmethod
    def _of(
        cls,
        log: Log,
        observation_names: Sequence[str] | None = None,
        action_names: Sequence[str] | None = None,
    ) -> Self:
        episodes = object.__new__(cls)
        for part in log:
            if isinstance(part, np.ndarray):
                part.flags.writeable = False
        vars(episodes).update(
            log._asdict(),
            observation_names=tuple(observation_names or names_of(log.observation_values)),
            action_names=tuple(action_names or names_of([*map(hashable, log.action_values)])),
        )
        return episodes

    @property
    def _log(self) -> Log:
        return Log._make(vars(self)[name] for name in Log._fields)

    def _named(self, kind: str) -> dict[Any, str]:
        values, names = vars(self)[f"{kind}_values"], vars(self)[f"{kind}_names"]
        return dict(zip(map(hashable, values), names, strict=True))

    def _episode(self, number: int) -> Trajectory:
        first, end = self.offsets[number : number + 2].tolist()
        seen = [*self.observations[first:end].tolist(), self.next_observations.item(end - 1)]
        is_last, terminated = np.arange(first, end) == end - 1, self.terminated[number]
        return Trajectory(
            [None if z == UNSEEN else self.observation_values[z] for z in seen],
            [self.action_values[action] for action in self.actions[first:end].tolist()],
            self.rewards[first:end],
            is_last & terminated,
            is_last & ~terminated,
        )


def _check_arrays(log: Log) -> None:
    offsets, steps = log.offsets, log.actions.size
    check_steps(steps)
    if offsets.ndim != 1 or offsets[:1].tolist() + offsets[-1:].tolist() != [0, steps]:
        raise ValueError(f"offsets must go from 0 to {steps}, got {reprlib.repr(offsets.tolist())}")
    if (empty := np.diff(offsets) < 1).any():
        raise ValueError(f"offsets must rise, but give episode {empty.argmax()} no step")
    for name in Log._fields[1:6]:
        wanted = (len(offsets) - 1 if name == "terminated" else steps,)
        if (shape := getattr(log, name).shape) != wanted:
            raise ValueError(f"{name} must have shape {wanted}, got {shape}")
    if not (finite := np.isfinite(log.rewards)).all():
        step = finite.argmin()
        raise ValueError(f"rewards[{step}] must be a finite number, got {log.rewards[step]}")
    finals, after = offsets[1:] - 1, log.next_observations
    fits = after == np.roll(log.observations, -1)
    shown = np.isin(after[finals], np.arange(len(log.observation_values))) & ~log.terminated
    fits[finals] = shown | (after[finals] == UNSEEN)
    if not fits.all():
        raise ValueError(
            f"next_observations[{fits.argmin()}] must be the next step's observation, or after an "
            f"episode's last step -1 or, unless it terminated, any observation, got "
            f"{after[fits.argmin()]:g}"
        )
    for name in Log._fields[6:]:
        if len(set(map(hashable, values := getattr(log, name)))) < len(values):
            raise ValueError(f"{name} must all differ, got {reprlib.repr(values)}")
