"""Some seeds of an agent in training on a model, and their state between calls of the loop."""

import copy
from types import SimpleNamespace
from typing import Any

import numpy as np

from committed_agents._support import streams
from committed_agents.tabular import agent as agents
from committed_agents.tabular import mistakes
from committed_agents.tabular.compiler import loop
from committed_agents.tabular.compiler.bundles import CURVE
from committed_agents.tabular.compiler.program import Program
from committed_agents.tabular.now import TRUTH, Now
from committed_agents.tabular.schedules import curve_of
from committed_agents.tabular.start import Start
from committed_agents.tabular.tables import Entries, Tables, tables_of
from committed_gym._support.checks import Floats, Ints


class Compiled:
    """Seeds that take turns in the compiled loop."""

    def __init__(self, start: Start, program: Program, settings: Entries, seeds: Ints) -> None:
        self.start, self.program, self.seeds, self.loop = start, program, seeds, program.loop
        self.taken, self.stacks = np.zeros(len(seeds), np.int64), start.stacks(seeds)
        bundles = program.bundles
        self.words = np.zeros((len(seeds), sum(bundle.size for bundle in bundles)), np.int64)
        parts = np.split(self.words, np.cumsum([bundle.size for bundle in bundles])[:-1], axis=1)
        now = {name: getattr(start.now, name) for name in ("discount", "horizon", "_steps")}
        now["_key"] = streams.keys_of(seeds)
        # The words hold only the addresses of arrays, so this keeps them alive.
        self.shared = {
            name: np.array(value, order="C", copy=None) if isinstance(value, np.ndarray) else value
            for name, value in settings.items()
        }
        for bundle, rows, values in zip(
            bundles, parts, ({}, self.stacks, self.shared, now, start.world), strict=True
        ):
            for name, value in values.items():
                curved = bundle.fields[name] == CURVE
                given = curve_of(value, start.steps) if curved else value
                bundle.write(rows, name, given, each=values is self.stacks)
        self._walk, self._tables = zip(bundles[:2], parts, strict=False)
        self._arrays = {name for name, v in start.entries.items() if isinstance(v, np.ndarray)}
        self._views: list[Tables] = []

    def advance(self, last: int) -> None:
        """Train every seed up to and with step `last`."""
        try:
            self.loop(self.words, self.taken, last)
        except Exception as error:
            failed = int(np.argmax(self.taken < last))
            raise self._explained(failed, error) from None

    def q(self) -> Floats:
        """The table in which each seed is greedy, without the terminal row. It may be a view."""
        return self.start.agent._greedy_in(self._current())[:, : self.start.model.n_features]

    def tables(self) -> list[Tables]:
        """Each seed's tables. The arrays are those that training changes."""
        stacks, arrays = self._current(), self._arrays
        if not self._views:
            own = ({name: stacks[name][i, ...] for name in arrays} for i in range(len(self.seeds)))
            numbers = dict.fromkeys(stacks)
            self._views = [tables_of(numbers | agents.guarded(self.start.agent, e)) for e in own]
        for name in stacks.keys() - arrays:
            for tables, number in zip(self._views, stacks[name].tolist(), strict=True):
                setattr(tables, name, number)
        return self._views

    def _current(self) -> Entries:
        """`stacks`, with the plain numbers read back from the words."""
        bundle, rows = self._tables
        for name in self.stacks.keys() - self._arrays:
            self.stacks[name][:] = bundle.column(rows, name)
        return self.stacks

    def _explained(self, index: int, error: Exception) -> BaseException:
        """The error that plain Python raises in the step that failed, with the user's line."""
        seeds, step = self.seeds[index : index + 1], int(self.taken[index]) + 1
        again = Compiled(self.start, self.program, self.shared, seeds)
        plain = Interpreted(self.start, seeds)
        again.loop(again.words, again.taken, step - 1)
        bundle, rows = again._walk
        walk = SimpleNamespace(
            **{name: int(bundle.column(rows, name)[0]) for name in bundle.fields}
        )
        plain.parts[0], plain.taken = (walk, again.tables()[0], *plain.parts[0][2:]), again.taken
        try:
            plain.advance(step)
        except Exception as natural:
            error = natural
        else:  # in a helper that the user compiled, which Python calls with no bounds checks
            agent = self.start.agent
            places = (mistakes.defined_at(method) for method in (agent.act, agent.update))
            error.args = (f"{error}, below {' or '.join(places)}",)
        error.add_note(f"It happened in seed {seeds[0]}, at step {step}.")
        return error


class Interpreted:
    """Seeds that take turns in the same loop as plain Python, with the same random numbers."""

    def __init__(self, start: Start, seeds: Ints) -> None:
        self.start, self.seeds, self.taken = start, seeds, np.zeros(len(seeds), np.int64)
        # A memoryview gives Python's own numbers, as an env does.
        lists = {name: getattr(value, "data", value) for name, value in start.world.items()}
        world, self.parts = SimpleNamespace(**lists), []
        for seed in seeds.tolist():
            with start.agent_for(seed, "tables") as agent:
                tables = agents.first_tables(agent, start.shape, seed)
            now = Now(seed, start.steps, start.now.discount, start.now.horizon)
            walk = SimpleNamespace(state=0, observation=0, clock=0)
            self.parts.append((walk, tables, copy.deepcopy(start.agent), now, world))

    def advance(self, last: int) -> None:
        """Train every seed up to and with step `last`."""

        def act(agent: Any, *arguments: Any) -> int:
            _flag(arguments[-1])
            actions = self.start.shape[1]
            return mistakes.checked_action(agent.act(*arguments), actions, agent.act, *arguments)

        def update(agent: Any, *arguments: Any) -> None:
            _flag(arguments[-1])
            agent.update(*arguments)

        run = loop.loop_with(list.__getitem__, lambda *_: None, act, update, _outcome)
        with mistakes.pointing(self.start.agent):
            run(self.parts, self.taken, last)

    def q(self) -> Floats:
        """The table in which each seed is greedy, without the terminal row."""
        policies: list[Any] = [self.start.agent.policy(tables) for tables in self.tables()]
        return np.array([policy.q[: self.start.model.n_features] for policy in policies])

    def tables(self) -> list[Tables]:
        """Each seed's tables."""
        return [tables for _, tables, *_ in self.parts]


def _flag(now: Now) -> None:
    for name in "first", "terminated", "truncated":
        setattr(now, name, TRUTH[getattr(now, name)])


def _outcome(world: Any, row: int, now: Now, start: bool) -> int:
    with np.errstate(over="ignore"):
        moment = SimpleNamespace(_key=now._key[0], _turn=now._turn)
        return int(loop.outcome(world, row, moment, start))
