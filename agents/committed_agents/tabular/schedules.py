"""Settings that change over a run."""

from dataclasses import dataclass
from typing import Any

from committed_gym._support import checks


@dataclass(frozen=True)
class Decay:
    """`start / (1 + (start / end - 1) * t / T)` at step t, as in the authors' experiment.

    T is `over`, by default the run's length. Past T the value goes on falling like 1 / t.
    """

    start: float
    end: float
    over: int | None = None

    def __post_init__(self) -> None:
        start, end = checks.real("start", self.start), checks.real("end", self.end)
        if not 0 < end <= start:
            raise ValueError(f"a Decay needs 0 < end <= start, got start={start}, end={end}")
        if self.over is not None:
            checks.whole("over", self.over)


def check_schedule(name: str, schedule: float | Decay) -> None:
    """Raise unless all of a schedule lies from 0 to 1."""
    checks.real(name, schedule.start if isinstance(schedule, Decay) else schedule, 0, 1)


def coefficients(schedule: float | Decay, steps: int) -> tuple[float, float]:
    """The arguments of `decayed` for a run of `steps` steps."""
    if not isinstance(schedule, Decay):
        return float(schedule), 0.0
    return float(schedule.start), (schedule.start / schedule.end - 1) / (schedule.over or steps)


def decayed(start: float, rate: float, step: Any) -> Any:
    """A schedule's value at a step, or at an array of them."""
    return start / (1.0 + rate * step)
