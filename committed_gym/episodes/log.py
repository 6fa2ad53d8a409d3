"""The flat arrays that every source of episodes gives, and the numbering of their values."""

import math
import numbers
import reprlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.numbering import MAX_NUMBERED, hashable

#: In place of the observation after an episode's last step, if it terminated or the log has none.
UNSEEN = -1
#: The most steps. They take 32 bytes each.
MAX_STEPS = 30_000_000


class Log(NamedTuple):
    """The attributes of `Episodes`, whose docstring describes them."""

    offsets: Ints
    observations: Ints
    actions: Ints
    rewards: Floats
    next_observations: Ints
    terminated: Bools
    observation_values: Sequence[Any]
    action_values: Sequence[Any]


class Values:
    """Numbers the observations or the actions of a log as they occur."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.values: list[Any] = []
        self._numbers: dict[Hashable, int] = {}

    def number(self, value: Any) -> int:
        """The number of a value. An action that is an array stays one, as its env takes that."""
        key = value if type(value) is int else hashable(value)
        try:
            return self._numbers[key]
        except KeyError:
            pass
        except TypeError:
            key = None
        if key is None or not _is_finite(key):
            raise ValueError(
                f"an {self.kind} must be a finite number, a word or a tuple of those, got "
                f"{reprlib.repr(value)}"
            )
        if len(self.values) == MAX_NUMBERED:
            raise ValueError(
                f"the {self.kind}s are past the limit of {MAX_NUMBERED:,} different values. "
                "Round them, or map them to fewer"
            )
        self._numbers[key] = len(self.values)
        self.values.append(_copied(value) if self.kind == "action" else key)
        return self._numbers[key]


def assemble(
    lengths: ArrayLike,
    observations: ArrayLike,
    actions: ArrayLike,
    rewards: ArrayLike,
    last_observations: ArrayLike,
    terminated: ArrayLike,
    observation_values: Sequence[Any],
    action_values: Sequence[Any],
) -> Log:
    """A log of the values that occur, in sorted order, so that all sources number them alike.

    `lengths`, `last_observations` and `terminated` have an entry for each episode. No length is 0.
    """
    offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
    seen, taken = np.asarray(observations, np.int64), np.asarray(actions, np.int64)
    ended = np.asarray(terminated, bool)
    last = np.where(ended, UNSEEN, np.asarray(last_observations, np.int64))
    renumbered, observation_values = _sorted(observation_values, seen, last)
    seen = renumbered[seen]
    after = np.roll(seen, -1)
    after[offsets[1:] - 1] = renumbered[last]
    renumbered, action_values = _sorted(action_values, taken)
    steps = seen, renumbered[taken], np.asarray(rewards, np.float64), after
    return Log(offsets, *steps, ended, observation_values, action_values)


def joined(first: Log, second: Log) -> Log:
    """The episodes of one log, and then those of another."""
    seen, taken, parts = Values("observation"), Values("action"), []
    for log in first, second:
        observation = np.array([*map(seen.number, log.observation_values), UNSEEN])
        action = np.array([*map(taken.number, log.action_values), UNSEEN])
        last = observation[log.next_observations[log.offsets[1:] - 1]]
        steps = observation[log.observations], action[log.actions], log.rewards
        parts.append((np.diff(log.offsets), *steps, last, log.terminated))
    columns: list[Any] = [np.concatenate(pair) for pair in zip(*parts, strict=True)]
    return assemble(*columns, observation_values=seen.values, action_values=taken.values)  # type: ignore[misc]


def check_steps(steps: int) -> None:
    """Refuse a log that has grown too long."""
    if steps > MAX_STEPS:
        raise ValueError(f"the log is past the limit of {MAX_STEPS:,} steps")


def _sorted(values: Sequence[Any], *columns: Ints) -> tuple[Ints, tuple[Any, ...]]:
    """The new number of each value, with `UNSEEN` last, and the values that occur, in order."""
    occurs = np.zeros(len(values) + 1, bool)
    for column in columns:
        occurs[column] = True
    kept = sorted(np.flatnonzero(occurs[:-1]).tolist(), key=lambda n: _rank(hashable(values[n])))
    renumbered = np.full(len(values) + 1, UNSEEN)
    renumbered[kept] = np.arange(len(kept))
    return renumbered, tuple(values[n] for n in kept)


def _rank(value: Any) -> tuple[int, Any]:
    """Orders values of any kinds: numbers, then words, then tuples."""
    if isinstance(value, numbers.Real):
        return 0, value
    if isinstance(value, str):
        return 1, value
    if isinstance(value, tuple):
        return 2, [*map(_rank, value)]
    if isinstance(value, dict):
        return 3, sorted(map(_rank, value.items()))
    return 4, repr(value)


def _is_finite(value: Any) -> bool:
    if isinstance(value, tuple | dict):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def _copied(action: Any) -> Any:
    """A copy, since a policy may write each of its actions into the same array."""
    if isinstance(action, np.ndarray) and action.ndim:
        return action.copy()
    if isinstance(action, dict):
        return {key: _copied(part) for key, part in action.items()}
    return tuple(map(_copied, action)) if isinstance(action, tuple | list) else hashable(action)
