"""The suite's tasks: each entry of the catalogue, with its stored anchors."""

import copy
import functools
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from committed_gym.policies import Controller
from committed_gym.suite.anchors import Anchors, stored
from committed_gym.suite.catalog import DIFFICULTIES, ENTRIES, TAGS, TRACKS, VERSION, Definition
from committed_gym.utils import checks
from committed_gym.utils.layers import Env

_Filter = str | Iterable[str] | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Task(Definition, Anchors):
    """An env at one size, a budget, and the returns within its horizon that score 0 and 1.

    Attributes:
        name: Such as "TMaze-memory-easy".
        family: The env's name, such as "TMaze".
        track: "reactive" or "memory".
        difficulty: "easy", "medium" or "hard".
        tags: What the task tests, from `suite.TAGS`.
        steps: How many steps an agent may train for.
        arguments: What `gym.make` is given beside `id`.
        since: The version of the suite that added the task.
        horizon: The steps after which an episode is truncated.
        states: The number of hidden states.
        fingerprint: That of the model for which the returns below hold.
        uniform: The return of uniform random actions.
        floor: The return that scores 0. On the reactive track it is `uniform`, and on the memory
            track that of the best reactive policy known, stochastic ones included.
        ceiling: The return that scores 1, which some policy earns: a deterministic reactive one
            on the reactive track, and one that sees the whole history on the memory track.
        upper_bound: No policy of the ceiling's kind earns more.
        memory: The states of the smallest controller known to score 0.99, or None if none is known.
        memory_certified: Whether every smaller controller is proved to fall short.
    """

    name: str

    def make(self, **options: Any) -> Env:
        """Make the task's env.

        Args:
            **options: More arguments for `gym.make`, such as `render_mode` or `fully_observed`.

        Returns:
            A new env. The model of a task that was made lately is not built again.
        """
        if options:
            return gym.make(self.id, **{**self.arguments, **options})
        return copy.deepcopy(_pristine(self))

    def score(self, returns: ArrayLike) -> Any:
        """Put returns on the task's scale.

        Args:
            returns: A return within the horizon, or an array of them.

        Returns:
            0 at the floor and 1 at the ceiling, without clipping.
        """
        return (np.asarray(returns, dtype=float) - self.floor) / (self.ceiling - self.floor)

    def controller(self) -> Controller | None:
        """The smallest controller known to score 0.99.

        Returns:
            A `Controller` with `memory` states, or None if none is known.
        """
        tables = stored()[self.name].tables
        return None if tables is None else Controller(*tables)

    def __repr__(self) -> str:
        return (
            f"Task({self.name!r}, steps={self.steps}, floor={self.floor:.6g}, "
            f"ceiling={self.ceiling:.6g})"
        )


def tasks(
    track: _Filter = None,
    difficulty: _Filter = None,
    tags: _Filter = None,
    family: _Filter = None,
    version: int = VERSION,
) -> list[Task]:
    """The suite's tasks. Each filter is optional, and is one word or a list of alternatives.

    Args:
        track: "reactive" or "memory".
        difficulty: "easy", "medium" or "hard".
        tags: Any of `suite.TAGS`.
        family: An env's name, such as "TMaze".
        version: Keeps the tasks that this version of the suite had.

    Returns:
        The tasks that pass every filter, always in the same order.

    >>> tasks(track="memory", difficulty="easy")[0]
    Task('TMaze-memory-easy', steps=20000, floor=0.95, ceiling=3)
    """
    families = dict.fromkeys(entry.family for entry in ENTRIES.values())
    tracks = _chosen("track", track, TRACKS)
    levels = _chosen("difficulty", difficulty, DIFFICULTIES)
    topics, kinds = _chosen("tag", tags, TAGS), _chosen("family", family, families)
    version = checks.whole("version", version, 1, VERSION)
    return [
        task(name)
        for name, entry in ENTRIES.items()
        if entry.track in tracks and entry.difficulty in levels and entry.since <= version
        if entry.family in kinds and topics.intersection(entry.tags)
    ]


def task(name: str) -> Task:
    """One task of the suite.

    Args:
        name: Its family, track and difficulty, as in "Tiger-memory-easy".

    Returns:
        The `Task`.
    """
    entry = copy.deepcopy(ENTRIES[checks.choice("task", name, ENTRIES)])
    known = {key: value for key, value in vars(stored()[name]).items() if key != "tables"}
    return Task(name=name, **vars(entry), **known)


def _chosen(name: str, given: _Filter, options: Collection[str]) -> set[str]:
    if given is None:
        return set(options)
    words = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return {checks.choice(name, word, options) for word in words} or set(options)


@functools.lru_cache(maxsize=32)
def _pristine(task: Task) -> Env:
    return gym.make(task.id, **task.arguments)
