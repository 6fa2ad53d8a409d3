"""Chooses how an agent's seeds run on a model. The choice never changes a result."""

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numba
import numpy as np

from committed_agents.tabular.compiler.batch import Compiled, Interpreted
from committed_agents.tabular.compiler.program import program_for
from committed_agents.tabular.lanes import trainer as lanes
from committed_agents.tabular.mistakes import is_ours
from committed_agents.tabular.start import Start
from committed_gym._support.checks import Floats, Ints

_REHEARSAL = 300


class Batch(Protocol):
    """Some seeds in training. Where the agent has a `policy` method, also `tables()`."""

    def advance(self, last: int) -> None:
        """Train every seed up to and with step `last`."""

    def q(self) -> Floats:
        """(seeds, features, actions) The greedy policies' tables, perhaps as a view."""


class Engine(NamedTuple):
    """Makes batches, which are fastest if their number of seeds is a multiple of `width`."""

    batch: Callable[[Ints], Batch]
    width: int = 1


def engine_for(start: Start, seeds: int) -> Engine | None:
    """The fastest engine for so many seeds, or None if numba refuses the agent's code."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return Engine(functools.partial(Interpreted, start))
    if lanes.suits(start, seeds):
        trainer = lanes.Trainer(start, seeds)
        return Engine(functools.partial(lanes.Lanes, trainer), trainer.plan.width)
    program, settings = program_for(start.agent, start.entries)
    if program is None:
        return None
    if not is_ours(type(start.agent).__module__) and start.shape not in program.rehearsed:
        # Python raises for mistakes that numba lets pass, such as math.log(0).
        with np.errstate(all="ignore"):
            Interpreted(start, np.zeros(1, np.int64)).advance(min(start.steps, _REHEARSAL))
        program.rehearsed.add(start.shape)
    return Engine(functools.partial(Compiled, start, program, settings))
