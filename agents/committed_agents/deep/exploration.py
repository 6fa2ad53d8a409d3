"""ε-greedy choices, where a random action is kept for a while."""

from collections import defaultdict

import numpy as np

from committed_agents.deep.actions import FiniteActions
from committed_agents.deep.rollouts import Rollout, Rows
from committed_gym.utils.checks import Bools, Floats, Ints

#: The steps of fruitless holding that each hold which led somewhere makes up for.
_CREDIT = 5


class Explorer:
    """Repeats a random action for a Zipf(2) number of steps (Dabney et al., 2021).

    Where that opens a hold, it may take the hold. Holding against a wall wastes the rest of an
    episode, so a hold becomes rare once it has been seen to lead nowhere.

    Args:
        actions: What is chosen from.
        copies: The copies of the env.
        longest: The most steps for which an action is repeated, holds aside.
        random: The generator.
    """

    def __init__(
        self, actions: FiniteActions, copies: int, longest: int, random: np.random.Generator
    ) -> None:
        self.n, self.holds, self.longest = actions.n, actions.hold_after > 0, longest
        self.random = random
        self._left = np.zeros(copies, np.int64)  # the repeats that each copy has yet to make
        self._explored: list[Bools] = []  # by each copy, at each choice of this rollout
        # For an observation and a hold: how often it led somewhere, and the steps when it did not.
        self._record: dict[tuple[float, ...], list[int]] = defaultdict(lambda: [0, 0])

    def choose(self, rows: Rows, greedy: Ints | None, epsilon: float, far: bool = False) -> Ints:
        """A choice for each row. A repeat ends with its episode, or where its action is illegal.

        Args:
            rows: Where the copies are.
            greedy: The best choices, or None if nothing is known of them and `epsilon` is 1.
            epsilon: The probability of starting on a random action.
            far: Whether half of the repeats are long, so as to see the range of the observations.
        """
        random, n, each = self.random, self.n, np.arange(len(rows.copy))
        last = rows.previous[:, 0]
        left = self._left[rows.copy] * ((last >= 0) & rows.allowed[each, last % n])
        choices = last % n if greedy is None else np.where(left > 0, last, greedy)
        if len(new := ((left == 0) & (random.random(len(each)) < epsilon)).nonzero()[0]):
            legal = rows.allowed[new, :n]
            choices[new] = (legal + random.random(legal.shape)).argmax(axis=1)
            left[new] = np.minimum(random.zipf(2, len(new)), self.longest)
            if far:
                long = new[random.random(len(new)) < 0.5]
                left[long] = random.integers(self.longest, size=len(long)) + 1
        if self.holds and len(
            at := ((left > 0) & rows.allowed[each, n + choices % n]).nonzero()[0]
        ):
            led_on, wasted = np.transpose(self._records(rows.seen[at], choices[at] + n))
            at = at[random.random(len(at)) < np.minimum(0.5, _CREDIT * (1 + led_on) / (1 + wasted))]
            choices[at], left[at] = choices[at] + n, 0
        self._left[rows.copy] = np.maximum(0, left - 1)
        self._explored.append(np.zeros(len(self._left), bool))
        self._explored[-1][rows.copy] = True if greedy is None else choices != greedy
        return choices[:, None]

    def review(self, rollout: Rollout) -> Bools:
        """Note how a rollout's holds went, and say which rows were not reached greedily."""
        rows, choices = rollout.rows, rollout.rows.previous[:, 0]
        time = np.arange(len(choices)) - np.repeat(rollout.firsts, rollout.lengths + 1)
        held = np.flatnonzero((choices >= self.n) & (time > 0))
        led_on = (rows.seen[held] != rows.seen[held - 1]).any(axis=1).tolist()
        records = self._records(rows.seen[held - 1], choices[held])
        for record, moved, steps in zip(records, led_on, rows.steps[held].tolist(), strict=True):
            record[0 if moved else 1] += 1 if moved else steps
        explored, self._explored = [np.zeros(len(self._left), bool), *self._explored], []
        flags: Bools = np.array(explored)[time, rows.copy]
        return flags

    def _records(self, seen: Floats, holds: Ints) -> list[list[int]]:
        return [self._record[key] for key in zip(*seen.T.tolist(), holds.tolist(), strict=True)]
