"""Reads episodes that have Minari's fields."""

import os
import reprlib
from array import array
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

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
    declared = [getattr(dataset, name, None) for name in ("observation_space", "action_space")]
    for number, given in enumerate(dataset):
        try:
            episode = _checked(given, *declared)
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


def _checked(given: Any, shown: Any, taken: Any) -> Trajectory:
    """An episode with a value for each step, given the spaces of its observations and actions."""
    fields = {}
    for name in Trajectory._fields:
        field = given.get(name) if isinstance(given, Mapping) else getattr(given, name, None)
        if field is None:
            raise ValueError(f"it has no {name}. An episode needs {', '.join(Trajectory._fields)}")
        fields[name] = field
    paid = len(fields["rewards"]) if isinstance(fields["rewards"], Sized) else 0
    observations = _by_step("observations", fields["observations"], shown, (paid, paid + 1))
    actions = _by_step("actions", fields["actions"], taken, (paid,))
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


def _by_step(name: str, field: Any, space: Any, lengths: tuple[int, ...]) -> list[Any]:
    """A value for each step. For a `Tuple` or `Dict` space, Minari has an array for each part.

    `space` is None if the dataset has none. `lengths` are those that the rewards allow.
    """
    is_parts = _is_parts(field)
    if is_parts and isinstance(field, tuple):
        if space is not None:
            is_parts = isinstance(space, spaces.Tuple)
        elif len(field) in lengths:
            if _steps_in(field) in lengths:
                raise ValueError(
                    f"its {name} have a tuple of {len(field)} arrays, which could be one for each "
                    "step, or one for each part of a Tuple space. Give the steps as a list, or "
                    "give the Minari dataset itself, which has the spaces"
                )
            is_parts = False
    if not is_parts:
        if isinstance(field, str | Mapping) or not isinstance(field, Iterable):
            raise ValueError(f"{name} must have a value for each step, got {reprlib.repr(field)}")
        if hasattr(field, "__array__"):
            field = np.asarray(field)
            return field.tolist() if field.ndim == 1 else list(field)
        return list(field)
    keyed, is_known = isinstance(field, Mapping), isinstance(space, spaces.Tuple | spaces.Dict)
    parts = [
        _by_step(name, field[key], space[key] if is_known else None, lengths)
        for key in (field if keyed else range(len(field)))
    ]
    if len(sizes := {len(part) for part in parts}) > 1:
        raise ValueError(f"the parts of its {name} differ in length: {sorted(sizes)}")
    steps = zip(*parts, strict=True)
    return [dict(zip(field, step, strict=True)) for step in steps] if keyed else list(steps)


def _steps_in(parts: Any) -> int:
    """The number of steps, if these are arrays for each part."""
    while _is_parts(parts):
        parts = next(iter(parts.values() if isinstance(parts, Mapping) else parts))
    return len(parts)


def _is_parts(field: Any) -> bool:
    if not isinstance(field, tuple | Mapping) or not field:
        return False
    parts = field.values() if isinstance(field, Mapping) else field
    return all(isinstance(x, list) or getattr(x, "ndim", 0) or _is_parts(x) for x in parts)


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
