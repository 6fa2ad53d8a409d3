"""The `seconds` of a search. Time that numba spends compiling or loading code does not count."""

import math
import time

from numba.core import event

from committed_gym._support import checks


class OutOfTimeError(Exception):
    """Work that has no partial result was stopped by its clock."""


class _Compiling(event.Listener):  # type: ignore[misc]
    """Adds up the time for which numba's compiler has been busy in this process."""

    def __init__(self) -> None:
        self.seconds, self._depth, self._since = 0.0, 0, 0.0

    def on_start(self, _: object) -> None:
        if self._depth == 0:
            self._since = time.monotonic()
        self._depth += 1

    def on_end(self, _: object) -> None:
        if self._depth == 1:
            self.seconds += time.monotonic() - self._since
        self._depth = max(0, self._depth - 1)


_COMPILING = _Compiling()
event.register("numba:compiler_lock", _COMPILING)


def now() -> float:
    """A time in seconds that stands still while numba compiles."""
    return time.monotonic() - _COMPILING.seconds


class Clock:
    """Counts down from `seconds`. With None it never runs out."""

    def __init__(self, seconds: float | None) -> None:
        self._end = math.inf if seconds is None else now() + checks.real("seconds", seconds, 0)

    @property
    def left(self) -> float:
        """The seconds that remain, from 0 to inf."""
        return max(0.0, self._end - now())

    @property
    def expired(self) -> bool:
        """Whether the time is up."""
        return now() >= self._end

    def check(self) -> None:
        """Raise `OutOfTimeError` if the time is up."""
        if self.expired:
            raise OutOfTimeError

    def share(self, share: float = 1.0) -> float | None:
        """A share of the time that remains, as the `seconds` of another search."""
        return None if self._end == math.inf else share * self.left
