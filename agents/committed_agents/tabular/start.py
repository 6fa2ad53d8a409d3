"""The tables and the model's arrays with which the seeds of a job begin."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from committed_agents.tabular import agent as agents
from committed_agents.tabular import mistakes
from committed_agents.tabular.reach import reach_of
from committed_agents.tabular.tables import Entries
from committed_gym._support.checks import Ints
from committed_gym.task import Env, model_of

#: `seeded(agent, seed)` gives a copy of the agent, while all generators are seeded for that seed.
Seeding: TypeAlias = Callable[[Any, int], contextlib.AbstractContextManager[Any]]


class Start:
    """What all seeds of a job start from.

    Attributes:
        shape: (observations, actions).
        entries: The tables of a first seed, which show what all will be like.
        now: The discount, the horizon and the run's length.
    """

    def __init__(
        self,
        agent: agents.TabularAgent,
        env: Env,
        steps: int,
        seeded: Seeding | None = None,
    ) -> None:
        model = model_of(env)
        assert model is not None
        self.agent, self.model, self.steps, self.seeded = agent, model, steps, seeded
        self.shape = model.n_features + 1, model.n_actions
        self.now = agents.first_now(agent, env, steps, 0)
        self._drawing = {method for method in ("tables", "policy") if _draws(agent, method)}
        with mistakes.pointing(agent), self.agent_for(0, "tables") as own:
            self.entries = agents.checked_entries(own, self.shape)
        sizes = {"actions": model.n_actions, "terminal": model.n_features}
        self.world = model.sampler.arrays._asdict() | sizes | {"start": model.sampler.start_row}

    def agent_for(self, seed: int, method: str) -> contextlib.AbstractContextManager[Any]:
        """The agent on which to call `tables` or `policy`, so that its draws depend on the seed."""
        # Seeding takes longer than a short run, so methods that draw nothing go without.
        if self.seeded is None or method not in self._drawing:
            return contextlib.nullcontext(self.agent)
        return self.seeded(self.agent, seed)

    def stacks(self, seeds: Ints) -> Entries:
        """The seeds' first tables and numbers, each with a first axis for the seeds."""
        stacks = {
            name: np.zeros((len(seeds), *np.shape(value)), np.result_type(value))
            for name, value in self.entries.items()
        }
        if mistakes.is_ours(type(self.agent).__module__):  # whose tables are the same each time
            for name, value in self.entries.items():
                if np.any(value):
                    stacks[name][...] = value
        else:
            self._fill(stacks, seeds)
        self.agent._randomize(stacks, seeds.tolist())
        return stacks

    def _fill(self, stacks: Entries, seeds: Ints) -> None:
        for index, seed in enumerate(seeds.tolist()):
            with mistakes.pointing(self.agent), self.agent_for(seed, "tables") as own:
                entries = own.tables(*self.shape)
            for name, stack in stacks.items():
                if name not in entries or np.shape(entries[name]) != stack.shape[1:]:
                    where = mistakes.returned_at(self.agent.tables, *self.shape)
                    raise ValueError(f"all seeds need tables of the same shapes ({where})")
                stack[index] = entries[name]


def _draws(agent: agents.TabularAgent, method: str) -> bool:
    """Whether a method may draw random numbers. scipy's distributions do so in `rvs`."""
    if mistakes.is_ours(type(agent).__module__):
        return False
    reach = reach_of(agent, method)
    return bool(reach.generators or reach.names & {"random", "rvs"})
