"""What a tabular agent may know about the present step."""

import numpy as np

from committed_agents._support import streams
from committed_agents.tabular.schedules import Schedule, curve_of, value_at

# NumPy hashes this many words for each of this many steps at once. A word gives two numbers.
_WORDS, _STEPS = 4, 256


class Now:
    """The argument `now` of a `TabularAgent`'s `act` and `update`.

    Attributes:
        first: Whether this is the episode's first step.
        terminated: In `update`, whether this step reached the end, after which nothing is paid.
        truncated: In `update`, whether a time limit cut the episode short after this step.
        step: The steps taken so far in the run. In `update`, that includes this one.
        progress: `step` as a share of the run, from 0 to 1.
        discount: The agent's `discount` setting if it has one, else the env's, else 0.99.
        horizon: The steps after which an episode is cut short: the longest that was seen so far.
            Until one is seen, the env's declared limit, or 1,000 if it declares none.
    """

    __slots__ = (
        *("first", "terminated", "truncated", "step", "progress", "discount", "horizon"),
        *("_key", "_steps", "_turn", "_draws", "_block", "_ready"),
    )

    def __init__(self, seed: int, steps: int, discount: float, horizon: int) -> None:
        self.first, self.terminated, self.truncated = True, False, False
        self.step, self.progress, self.discount, self.horizon = 0, 0.0, float(discount), horizon
        self._key, self._steps = streams.keys_of([seed]), steps
        # The draws are numbered by the agent's turn, and by their order within the turn.
        self._turn, self._draws, self._block = 0, 0, -1
        self._ready: list[list[float]] = []

    def random(self) -> float:
        """A uniform number from 0 up to 1, from the seed's own stream."""
        block, row = divmod(self._turn, _STEPS)
        if block != self._block:
            self._block, self._ready = block, self._uniforms(block * _STEPS, _STEPS, _WORDS)
        numbers, draw = self._ready[row], self._draws
        if draw >= len(numbers):
            numbers = self._ready[row] = self._uniforms(self._turn, 1, 4 * draw)[0]
        self._draws = draw + 1
        return numbers[draw]

    def value(self, schedule: Schedule) -> float:
        """The present value of a setting that is a number, a `Decay` or a `PowerDecay`."""
        return value_at(curve_of(schedule, self._steps), self.step)

    def _uniforms(self, first: int, turns: int, words: int) -> list[list[float]]:
        turn = np.arange(first, first + turns + 1)[:, None]  # np.uint64 unwraps a lone number
        bits = streams.step_word(self._key, turn, np.arange(words))[:turns]
        halves = np.stack([streams.high(bits), streams.low(bits)], axis=-1)
        return halves.reshape(turns, -1).tolist()  # type: ignore[no-any-return]
