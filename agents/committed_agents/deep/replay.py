"""The latest episodes, and the n-step returns along them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committed_agents.deep.inputs import Vector
from committed_agents.deep.novelty import Novelty
from committed_agents.deep.rollouts import Rollout
from committed_gym.utils.checks import Bools, Floats, Ints


class Experience(NamedTuple):
    """A row for each observation at which a choice was made or an episode ended.

    Attributes:
        episode: Its number, in the order of their starts.
        seen: The raw observation.
        allowed: The choices that were open there.
        state: What the memory showed there.
        choice: The step or hold that led there from the row above, or -1.
        explored: Whether that was not the greedy choice.
        gain: The discounted sum of its rewards.
        reward: The same for each of its steps.
        discount: The weight of all that follows it.
        bonus: The observation's novelty.
        repeated: Whether the row only repeats the last that an earlier rollout had of the episode.
    """

    episode: Ints
    seen: Floats
    allowed: Bools
    state: Vector
    choice: Ints
    explored: Bools
    gain: Floats
    reward: Floats
    discount: Floats
    bonus: Floats
    repeated: Bools

    def mapped(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Experience":
        """The same with a function of each column."""
        return Experience(*map(function, self))


class Replay:
    """Takes rollouts as they come, and now and then joins their sequences into episodes.

    Args:
        size: The rows that are kept when that happens.
        rollout_rows: The most in a rollout.
        curious: Whether to note the novelty of observations.

    Attributes:
        rows: The first `count` are in use.
    """

    rows: Experience

    def __init__(self, size: int, rollout_rows: int, curious: bool = False) -> None:
        self.size, self.novelty, self.count = size, Novelty() if curious else None, 0
        self._room = 2 * (size + rollout_rows)
        self._running, self._started = np.zeros(0, np.int64), 0

    @property
    def ended(self) -> int:
        """The number of episodes that have ended so far."""
        return self._started - len(self._running)

    def add(self, rollout: Rollout, explored: Bools) -> None:
        """Keep a rollout, which goes on with the episodes that the last one left running."""
        own, firsts, going_on = rollout.rows, rollout.firsts, len(self._running)
        started = self._started + len(firsts) - going_on
        episodes = np.append(self._running, np.arange(self._started, started))
        choice, repeated = own.previous[:, 0].copy(), np.zeros(len(explored), bool)
        choice[firsts], repeated[firsts[:going_on]] = -1, True
        episode = np.repeat(episodes, rollout.lengths + 1)
        new = Experience(
            episode=episode,
            seen=own.seen,
            allowed=own.allowed,
            state=rollout.features.cpu().numpy(),
            choice=choice,
            explored=explored,
            gain=own.reward,
            reward=own.reward / np.maximum(1, own.steps),
            discount=own.discount,
            bonus=self.novelty(episode, own.seen) if self.novelty else np.zeros(len(choice)),
            repeated=repeated,
        )
        if not self._started:
            self.rows = new.mapped(lambda own: np.zeros((self._room, *own.shape[1:]), own.dtype))
        elif self.count + len(choice) > self._room:
            self.sorted()
        for column, values in zip(self.rows, new, strict=True):
            np.asarray(column)[self.count : self.count + len(choice)] = values
        self.count += len(choice)
        self._running, self._started = episodes[~own.ended[firsts + rollout.lengths]], started

    def sorted(self) -> Experience:
        """Put each episode's rows together, drop the oldest beyond `size`, and return the rest."""
        rows = self.rows
        order = np.flatnonzero(~rows.repeated[: self.count])
        order = order[np.argsort(rows.episode[order], kind="stable")]
        order = order[self._kept(rows.episode[order])]
        self.count = len(order)
        for column in rows:
            column[: self.count] = column.take(order, axis=0)
        # An episode that has lost its first rows now starts later.
        firsts = np.flatnonzero(np.diff(rows.episode[: self.count], prepend=-1))
        rows.choice[firsts], rows.gain[firsts], rows.reward[firsts] = -1, 0, 0
        return rows.mapped(lambda column: column[: self.count])

    def running_rows(self) -> Ints:
        """Just after `sorted`, the latest row of each episode that has not ended."""
        return np.searchsorted(self.rows.episode[: self.count], self._running, "right") - 1

    def sample(self, count: int, random: np.random.Generator) -> Ints:
        """Random rows at which a choice was made."""
        rows = random.integers(self.count - 1, size=count)
        while len(ends := np.flatnonzero(self.rows.choice[rows + 1] < 0)):
            rows[ends] = random.integers(self.count - 1, size=len(ends))
        return rows

    def returns(self, rows: Ints, steps: int, bonus: float = 0) -> tuple[Floats, Floats, Ints]:
        """The n-step return from each row: its rewards, and the weight and row of its bootstrap.

        A return stops before an exploratory choice, or it would charge the first for exploring.
        """
        gains, weights, going = np.zeros(len(rows)), np.ones(len(rows)), np.full(len(rows), True)
        own = self.rows
        for step in range(steps):
            after = np.minimum(rows + 1, self.count - 1)
            if step:
                going &= (after > rows) & (own.choice[after] >= 0) & ~own.explored[after]
            gains += going * weights * (own.gain[after] + bonus * own.bonus[after])
            weights, rows = np.where(going, weights * own.discount[after], weights), rows + going
        return gains, weights, rows

    def _kept(self, episode: Ints) -> Bools:
        """Whole episodes go, the oldest first. One is cut short only if it is very long."""
        kept, excess = np.ones(len(episode), bool), len(episode) - self.size
        if excess > 0:
            left = np.searchsorted(episode, episode, "right") - np.arange(len(episode))
            ended = np.flatnonzero(~np.isin(episode, self._running))
            if len(ended) < excess:
                kept = left <= max(2, self.size // len(self._running))
            elif left[ended[excess - 1]] <= self.size // 2:
                excess += left[ended[excess - 1]] - 1
            kept[ended[:excess]] = False
        return kept
