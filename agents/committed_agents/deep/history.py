"""The latest steps as the env gave them, index for index beside DQN's replay buffer."""

import numpy as np

from committed_gym._support.checks import Floats, Ints


class History:
    """A ring of (Uₙ₋₁, Oₙ, Uₙ, reward, Oₙ₊₁). At an episode's first step, Uₙ₋₁ is -1."""

    def __init__(self, size: int, width: int) -> None:
        self.seen, self.next_seen = np.zeros((size, width)), np.zeros((size, width))
        self.last_action, self.action = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self.reward = np.zeros(size)
        self.added = 0

    def add(
        self, last_action: int, seen: Floats, action: int, reward: float, next_seen: Floats
    ) -> None:
        """Keep a step in place of the oldest."""
        i = self.added % len(self.reward)
        self.last_action[i], self.seen[i], self.action[i] = last_action, seen, action
        self.reward[i], self.next_seen[i] = reward, next_seen
        self.added += 1

    def slots(self) -> Ints:
        """The slots in use, oldest first."""
        return np.arange(max(0, self.added - len(self.reward)), self.added) % len(self.reward)

    def windows(self, length: int) -> tuple[Ints, Ints, Ints]:
        """Each episode cut into pieces: their first slots, lengths and places in the episode.

        An episode whose start has been overwritten counts as starting at its oldest step.
        """
        slots = self.slots()
        index = np.arange(len(slots))
        age = index - np.maximum.accumulate(np.where(self.last_action[slots] < 0, index, 0))
        firsts = np.flatnonzero(age % length == 0)
        return slots[firsts], np.diff(firsts, append=len(slots)), age[firsts] // length

    def grid(self, firsts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
        """The slots of some windows as (time, window), padded, and which of the flat are real."""
        time = np.arange(lengths.max())[:, None]
        return (firsts + time) % len(self.reward), np.flatnonzero(time < lengths)
