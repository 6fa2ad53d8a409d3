"""The tables and the model's arrays with which the seeds of a job begin."""

import contextlib
import pickle
import random
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from committed_agents.tabular import agent as agents
from committed_agents.tabular import mistakes
from committed_agents.tabular.tables import Entries
from committed_gym._support.checks import Ints
from committed_gym.task import Env, model_of

#: Seeds `np.random` and `random` while a seed makes its tables.
Seeding: TypeAlias = Callable[[int], contextlib.AbstractContextManager[object]]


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
        seeded: Seeding = contextlib.nullcontext,
    ) -> None:
        model = model_of(env)
        assert model is not None
        self.agent, self.model, self.steps, self.seeded = agent, model, steps, seeded
        self.shape = model.n_features + 1, model.n_actions
        self.now = agents.first_now(agent, env, steps, 0)
        with mistakes.pointing(agent), seeded(0):
            before = _generator_states()
            self.entries = agents.checked_entries(agent, self.shape)
            # Seeding takes longer than a short run, so tables that draw nothing go without.
            self._draws = _generator_states() != before
        sizes = {"actions": model.n_actions, "terminal": model.n_features}
        self.world = model.sampler.arrays._asdict() | sizes | {"start": model.sampler.start_row}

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
            seeded = self.seeded(seed) if self._draws else contextlib.nullcontext()
            with mistakes.pointing(self.agent), seeded:
                entries = self.agent.tables(*self.shape)
            for name, stack in stacks.items():
                if np.shape(entries.get(name, ())) != stack.shape[1:] or len(entries) != len(
                    stacks
                ):
                    where = mistakes.returned_at(self.agent.tables, *self.shape)
                    raise ValueError(f"all seeds need tables of the same shapes ({where})")
                stack[index] = entries[name]


def _generator_states() -> bytes:
    return pickle.dumps([np.random.get_state(), random.getstate()])  # noqa: NPY002
