"""Chooses how an agent's seeds run on a model. The choice never changes a result."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numba

from committed_agents.tabular.compiler.batch import Caller, Compiled
from committed_agents.tabular.compiler.comparison import difference
from committed_agents.tabular.compiler.diagnostics import say
from committed_agents.tabular.compiler.program import Program, program_for
from committed_agents.tabular.errors import defined_at
from committed_agents.tabular.job_setup import Setup
from committed_agents.tabular.lanes import trainer as lanes
from committed_gym.utils.checks import Ints


class Engine(NamedTuple):
    """Makes batches, which are fastest if their number of seeds is a multiple of `width`."""

    batch: Callable[[Ints, Caller], Compiled | lanes.Lanes]
    width: int = 1


def engine_for(setup: Setup, seeds: int) -> Engine | None:
    """The fastest engine for so many seeds, or None if the agent must run as plain Python."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return None
    if lanes.suits(setup, seeds):
        trainer = lanes.Trainer(setup, seeds)
        if lanes.is_worth_it(trainer.spec, seeds * setup.steps):
            return Engine(lambda seeds, _: lanes.Lanes(trainer, seeds), trainer.spec.width)
    found: Program | str
    if setup.changes_globals:
        why = "it changes a variable outside the agent. Store that on self"
        found = f"{defined_at(setup.agent.tables)}: {why}"
    elif not isinstance(found := program_for(setup.first, setup.entries, setup.now.masked), str):
        found = difference(setup, found) or found
    if not isinstance(found, str):
        return Engine(functools.partial(Compiled, setup, found))
    say(f"{type(setup.agent).__name__} runs uncompiled, and so slowly: {found}")
    return None
