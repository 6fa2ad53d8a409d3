"""Reads episodes that have Minari's fields."""

import os
import reprlib
from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from committed_gym.episodes.log import UNSEEN, Log, Values, assemble, check_steps
from committed_gym.utils.checks import Bools, Floats


class Trajectory(NamedTuple):
    """One episode, with Minari's fields.

    Attributes:
        observations: One before each action, and then the last one. That is None if the episode
            terminated, or if the log does not have it.
    """

    observations: list[Any]
    actions: list[Any]
    rewards: Floats
    terminations: Bools
    truncations: Bools


def read_dataset(dataset: Iterable[Any]) -> Log:
    """The log of objects or dicts with the fields of a `Trajectory`, without the empty ones."""
    if isinstance(dataset, str | os.PathLike | Mapping) or not isinstance(dataset, Iterable):
        raise TypeError(
            f"dataset must be an iterable of episodes, got {reprlib.repr(dataset)}. "
            "Episodes.from_csv(path) reads a file, and Episodes.collect(env, steps) plays an env"
        )
    seen, taken = Values("observation"), Values("action")
    observations, actions, rewards = array("q"), array("q"), array("d")
    lengths, last, terminated = [], [], []
    for number, given in enumerate(dataset):
        try:
            episode = _checked(given)
            if steps := len(episode.actions):
                observations.extend(_numbered(seen, episode.observations[:steps]))
                actions.extend(_numbered(taken, episode.actions))
                rewards.extend(episode.rewards.tolist())
                lengths.append(steps)
                terminated.append(episode.terminations[-1])
                final = None if terminated[-1] else [*episode.observations[steps:], None][0]
                last.append(UNSEEN if final is None else seen.number(final))
        except ValueError as error:
            raise ValueError(f"episode {number}: {error}") from None
        check_steps(len(actions))
    steps_of = observations, actions, rewards
    return assemble(lengths, *steps_of, last, terminated, seen.values, taken.values)


def _checked(given: Any) -> Trajectory:
    fields = {}
    for name in Trajectory._fields:
        field = given.get(name) if isinstance(given, Mapping) else getattr(given, name, None)
        if field is None:
            raise ValueError(f"it has no {name}. An episode needs {', '.join(Trajectory._fields)}")
        fields[name] = field
    observations, actions = (_by_step(name, fields[name]) for name in Trajectory._fields[:2])
    steps = len(actions)
    if len(observations) not in (steps, steps + 1):
        raise ValueError(
            f"its {steps} actions need {steps + 1} observations, or {steps} without the last, "
            f"got {len(observations)}"
        )
    rewards, *ends = (_numbers(name, fields[name], steps) for name in Trajectory._fields[2:])
    for name, flags in zip(Trajectory._fields[3:], ends, strict=True):
        if steps and (flags[:-1].any() or flags[-1] not in (0, 1)):
            step = np.flatnonzero(flags)[0]
            raise ValueError(
                f"{name}[{step}] is {flags[step]:g}, but must be false before the last of the "
                f"{steps} steps, and true or false there"
            )
    return Trajectory(observations, actions, rewards, ends[0] != 0, ends[1] != 0)


def _by_step(name: str, field: Any) -> list[Any]:
    """A value for each step. For a `Tuple` or `Dict` space, Minari has an array for each part."""
    if not _is_parts(field):
        if isinstance(field, str | Mapping) or not isinstance(field, Iterable):
            raise ValueError(f"{name} must have a value for each step, got {reprlib.repr(field)}")
        if hasattr(field, "__array__"):
            field = np.asarray(field)
            return field.tolist() if field.ndim == 1 else list(field)
        return list(field)
    keyed = isinstance(field, Mapping)
    parts = [_by_step(name, part) for part in (field.values() if keyed else field)]
    if len(sizes := {len(part) for part in parts}) > 1:
        raise ValueError(f"the parts of its {name} differ in length: {sorted(sizes)}")
    steps = zip(*parts, strict=True)
    return [dict(zip(field, step, strict=True)) for step in steps] if keyed else list(steps)


def _is_parts(field: Any) -> bool:
    if not isinstance(field, tuple | Mapping) or not field:
        return False
    parts = field.values() if isinstance(field, Mapping) else field
    return all(isinstance(part, np.ndarray | list) or _is_parts(part) for part in parts)


def _numbers(name: str, field: Any, steps: int) -> Floats:
    try:
        numbers = np.asarray(field, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from None
    if numbers.shape not in ((steps,), (steps, 1)):
        raise ValueError(f"its {steps} actions need {steps} {name}, got shape {numbers.shape}")
    numbers = numbers.ravel()
    if not (finite := np.isfinite(numbers)).all():
        step = finite.argmin()
        raise ValueError(f"{name}[{step}] must be a finite number, got {numbers[step]}")
    return numbers


def _numbered(values: Values, column: Sequence[Any]) -> list[int]:
    numbers: list[int] = []
    try:
        numbers.extend(map(values.number, column))
    except ValueError as error:
        raise ValueError(f"at step {len(numbers)}, {error}") from None
    return numbers
