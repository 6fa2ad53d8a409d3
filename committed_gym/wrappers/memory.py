"""Memories that are written by hand."""

from collections.abc import Hashable
from typing import Any

from gymnasium.utils import RecordConstructorArgs

from committed_gym._support import checks
from committed_gym.task import Env, model_of, terminal_of, understood
from committed_gym.wrappers import memory_table
from committed_gym.wrappers.common import Step, Wrapper, feature_space, indices_of, observations_of


@understood
class Memory(Wrapper, RecordConstructorArgs):
    """Shows the index of a memory in place of the observation.

    Both functions must be pure, and may return anything hashable. Only memories that can occur get
    an index, judged by the model if there is one and by the spaces otherwise.

    Args:
        env: An env with `Discrete` observations and actions.
        start: `start(observation)` gives an episode's first memory.
        update: `update(memory, action, observation)` gives the next one.

    Attributes:
        memories: The memory that each index stands for.
    """

    def __init__(
        self, env: Env, start: memory_table.Start | str, update: memory_table.Update | str
    ) -> None:
        RecordConstructorArgs.__init__(self, start=start, update=update, _disable_deepcopy=True)
        super().__init__(env)
        observations, actions = observations_of(self), indices_of(self, "actions", env.action_space)
        functions = checks.function("start", start), checks.function("update", update)
        if (model := model_of(env)) is None:
            table = memory_table.tabulate_spaces(
                *functions, observations, actions, terminal_of(env)
            )
        else:
            table = memory_table.tabulate_model(*functions, model)
        self.model = table.model
        self.observation_space, self.terminal = feature_space(env, len(table.values))
        self._table, self._first_action, self._index = table, actions.start, 0

    @property
    def memories(self) -> tuple[Hashable, ...]:
        """The memory that each index stands for."""
        return tuple(self._table.values)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start an episode, and its memory."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._index = self._look_up(self._table.first, observation)
        return self._index, info

    def step(self, action: Any) -> Step:
        """Step the env and update the memory."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        moves = self._table.moves[self._index][action - self._first_action]
        try:
            self._index = index = moves[observation]
        except (KeyError, TypeError):
            self._index = index = self._look_up(moves, observation)
        return index, reward, terminated, truncated, info

    def _look_up(self, moves: dict[int, int], observation: Any) -> int:
        if int(observation) not in moves:
            raise ValueError(
                f"{self.env} showed {observation!r}, which its space or model rules out"
            )
        return moves[int(observation)]


@understood
class FirstObservationMemory(Memory):
    """Remembers the episode's first observation and the current one: EVM's (y₀, yₜ)."""

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env, memory_table.first_observation, memory_table.keep_first_observation)


@understood
class WindowMemory(Memory):
    """Remembers the last `n` observations, and with `actions=True` the actions between them."""

    def __init__(self, env: Env, n: int, actions: bool = False) -> None:
        n, actions = checks.whole("n", n), checks.flag("actions", actions)
        RecordConstructorArgs.__init__(self, n=n, actions=actions)

        def update(window: tuple[int, ...], action: int, seen: int) -> tuple[int, ...]:
            return (*window, action, seen)[1 - 2 * n :] if actions else (*window, seen)[-n:]

        super().__init__(env, lambda seen: (seen,), update)


@understood
class ChangeMemory(Memory):
    """Remembers the last `n` observations, once consecutive repeats are collapsed."""

    def __init__(self, env: Env, n: int) -> None:
        n = checks.whole("n", n)
        RecordConstructorArgs.__init__(self, n=n)

        def update(changes: tuple[int, ...], _: int, seen: int) -> tuple[int, ...]:
            return changes if seen == changes[-1] else (*changes, seen)[-n:]

        super().__init__(env, lambda seen: (seen,), update)
