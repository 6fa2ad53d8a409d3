"""The `seconds` of a search. Time that numba spends compiling does not count."""

import math
import time

from committed_gym._support import checks
from committed_gym._support.compile_notice import compile_seconds


class OutOfTimeError(Exception):
    """Work that has no partial result was stopped by its clock."""


def now() -> float:
    """A time in seconds that stands still while numba compiles."""
    return time.monotonic() - compile_seconds()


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

    def check(self, needed: float = 0.0) -> None:
        """Raise `OutOfTimeError` unless more than `needed` seconds remain."""
        if self.left <= needed:
            raise OutOfTimeError

    def share(self, share: float = 1.0) -> float | None:
        """A share of the time that remains, as the `seconds` of another search."""
        return None if self._end == math.inf else share * self.left
