"""Counts the time spent compiling, and says once that a long wait is for the compiler."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

NOTICE = "Note: compiling for this machine. Later runs skip this step."
#: The seconds of compiling after which the notice appears.
DELAY = 1.0


@dataclass
class _State:
    seconds: float = 0.0
    since: float | None = None
    told: bool = False
    anywhere: bool = False


_state = _State()


def compile_seconds() -> float:
    """The time spent so far on compiling, or in its place, for clocks that leave it out."""
    since = _state.since
    return _state.seconds + (0.0 if since is None else time.monotonic() - since)


def leave_out(seconds: float) -> None:
    """Count time in which plain Python has stood in for machine code."""
    _state.seconds += seconds


def tell_anywhere() -> None:
    """Give the notice even if nobody seems to be watching, as a command should."""
    _state.anywhere = True


@contextmanager
def off_the_clock() -> Iterator[None]:
    """Wrap compiling or loading. numba's lock lets one thread in, but that may come in again."""
    if _state.since is not None:
        yield
        return
    _state.since = time.monotonic()
    try:
        yield
    finally:
        _state.seconds, _state.since = compile_seconds(), None


@contextmanager
def compiling() -> Iterator[None]:
    """Wrap one compilation."""
    timer = threading.Timer(max(0.0, DELAY - compile_seconds()), _tell)
    timer.start()
    try:
        with off_the_clock():
            yield
    finally:
        timer.cancel()


def _tell() -> None:
    if _state.told or sys.stderr is None or multiprocessing.parent_process() is not None:
        return
    if _state.anywhere or sys.stderr.isatty() or "ipykernel" in sys.modules:
        _state.told = True
        print(NOTICE, file=sys.stderr, flush=True)
