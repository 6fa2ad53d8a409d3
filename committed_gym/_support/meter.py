"""Counts the steps of the innermost env, whatever the wrappers around it repeat or skip."""

from typing import Any

from committed_gym._support.layers import Env

#: An env that declares no limit counts as endless once an episode passes this many steps.
ENDLESS = 100_000


class Tally:
    """A count of steps that deep copies of an env share, so that an agent may step several."""

    __slots__ = ("endless", "steps")

    def __init__(self) -> None:
        self.steps, self.endless = 0, False

    def __deepcopy__(self, memo: object) -> "Tally":
        return self


class Meter:
    """Counts the steps of a private copy of an env, and cuts episodes that seem to have no end.

    It takes the place of the innermost env's own methods. A wrapper at that depth would hide the
    env's attributes from the wrappers around it.

    Args:
        env: The stack.
        tally: Where to count.
        horizon: The length of episodes once one has passed `ENDLESS` steps. None cuts nothing.
    """

    def __init__(self, env: Env, tally: Tally, horizon: int | None) -> None:
        base: Any = env.unwrapped
        self._tally, self._horizon, self._elapsed = tally, horizon, 0
        self._step, self._reset = base.step, base.reset
        base.step, base.reset = self.step, self.reset

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode."""
        self._elapsed = 0
        return self._reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        """Step the env."""
        result, tally = self._step(action), self._tally
        tally.steps += 1
        self._elapsed += 1
        if self._horizon is None or self._elapsed < self._horizon or result[2] or result[3]:
            return result
        tally.endless |= self._elapsed > ENDLESS
        return (*result[:3], True, result[4]) if tally.endless else result
