"""Episodes as the sequences of symbols that a model must predict."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from committed_agents.model_based.kernels import numbered, returns_to_go
from committed_gym import Episodes
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import groups_of, sums_by

# An action that has more different rewards than the first has them in so many classes. More classes
# would be mostly noise, and fitting that would hide a rare reward's cause.
_REWARD_CLASSES, _NOISY_CLASSES = 8, 4


@dataclass(frozen=True, eq=False)
class Steps:
    """Each episode is an *opening* step, which only shows the first observation, and then its own.

    Attributes:
        offsets: Episode e has the steps from `offsets[e]` up to `offsets[e + 1]`.
        action: The action, or `opening`.
        seen: The observation after the step, or `end` if it terminated, or else `unseen`.
        reward: Its reward.
        reward_class: What the reward says, as a small number.
        horizon: The length at which every episode terminates, if there is one. Such an end counts
            as a time limit, and the model spends no states on predicting it.
    """

    n_observations: int
    n_actions: int
    offsets: Ints
    action: Ints
    seen: Ints
    reward: Floats
    reward_class: Ints
    horizon: int | None

    @classmethod
    def of(cls, episodes: Episodes) -> "Steps":
        """The steps of some episodes."""
        end, opening = len(episodes.observation_values), len(episodes.action_values)
        starts, lengths = episodes.offsets[:-1], np.diff(episodes.offsets)
        ended = lengths[episodes.terminated]
        timed = len(ended) >= 20 and ended.min() == lengths.max() > 1
        timed = timed and episodes.terminated[lengths == ended[0]].all()
        seen = np.where(episodes.next_observations < 0, end + 1, episodes.next_observations)
        if not timed:
            seen[episodes.offsets[1:][episodes.terminated] - 1] = end
        classes = _classes(episodes.rewards, episodes.actions)
        if (stops := seen > end).any():
            classes[_implied(classes, episodes.actions, seen, stops)[episodes.actions]] = 0
        return cls(
            n_observations=end,
            n_actions=opening,
            offsets=episodes.offsets + np.arange(len(episodes) + 1),
            action=np.insert(episodes.actions, starts, opening),
            seen=np.insert(seen, starts, episodes.observations[starts]),
            reward=np.insert(episodes.rewards, starts, 0),
            reward_class=np.insert(classes, starts, 0),
            horizon=int(ended[0]) if timed else None,
        )

    @property
    def opening(self) -> int:
        """In place of an action."""
        return self.n_actions

    @property
    def end(self) -> int:
        """In place of an observation: the episode terminated."""
        return self.n_observations

    @property
    def unseen(self) -> int:
        """In place of an observation: the log stops here."""
        return self.n_observations + 1

    @cached_property
    def lengths(self) -> Ints:
        """The steps of each episode, with its opening."""
        return np.diff(self.offsets)

    @cached_property
    def episode(self) -> Ints:
        """The episode of each step."""
        return groups_of(self.offsets)

    @cached_property
    def time(self) -> Ints:
        """The steps before each one in its episode."""
        return np.arange(len(self.seen)) - self.offsets[self.episode]

    @cached_property
    def outcome(self) -> Ints:
        """What a reward may depend on: the next observation, if the log always has it.

        Else only whether the episode ends. Where the log stops must not pass for evidence.
        """
        return (self.seen == self.end).astype(np.int64) if self.unseen in self.seen else self.seen

    @cached_property
    def n_classes(self) -> int:
        """The number of reward classes."""
        return int(self.reward_class.max()) + 1

    @property
    def alphabet(self) -> tuple[int, int, int, bool]:
        """What two logs must have in common, for their steps to be written alike."""
        return self.n_observations, self.n_actions, self.n_classes, self.outcome is self.seen

    @cached_property
    def logged(self) -> Bools:
        """(observations, actions) What the log shows. After a mere last observation, anything."""
        logged = np.zeros((self.unseen + 1, self.opening + 1), bool)
        logged[self.seen[:-1], self.action[1:]] = True
        logged = logged[: self.end, : self.opening]
        return logged | (~logged.any(axis=1, keepdims=True) & logged.any(axis=0))

    def worst_return(self, discount: float) -> float:
        """The lowest return from any step on."""
        return float(returns_to_go(self.reward, self.episode, discount).min())

    def split(self, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """A fifth of the episodes to hold out, and the others."""
        order, held = rng.permutation(len(self.lengths)), math.ceil(len(self.lengths) / 5)
        return order[:held], order[held:]

    def within(self, episodes: Ints) -> Bools:
        """Which steps belong to some episodes."""
        chosen = np.zeros(len(self.lengths), bool)
        chosen[episodes] = True
        return np.repeat(chosen, self.lengths)

    def at_most(self, episodes: Ints, steps: float) -> Ints:
        """The first of some episodes, up to the one that reaches a number of steps."""
        return episodes[: 1 + self.lengths[episodes].cumsum().searchsorted(steps)]


def _classes(rewards: Floats, actions: Ints) -> Ints:
    """Each action's rewards in a few classes."""
    classes = np.zeros(len(rewards), np.int64)
    for action in np.flatnonzero(np.bincount(actions)):
        own = rewards[taken := actions == action]
        values, counts = np.unique(own, return_counts=True)
        borders = values[1:]
        if len(values) > _REWARD_CLASSES:  # k-means, from even spacing so that rare values count
            borders = np.linspace(values[0], values[-1], _NOISY_CLASSES + 1)[1:-1]
            for _ in range(3):
                nearest = borders.searchsorted(values, side="right")
                sizes = sums_by(nearest, counts)
                means = sums_by(nearest, counts * values)[sizes > 0] / sizes[sizes > 0]
                borders = (means[1:] + means[:-1]) / 2
        classes[taken] = borders.searchsorted(own, side="right")
    return classes


def _implied(classes: Ints, actions: Ints, seen: Ints, stops: Bools) -> Bools:
    """The actions whose rewards vary, but only repeat what the next observation says."""
    outcome, first = numbered(actions * (seen.max() + 1) + seen)
    paid = np.zeros((2, actions.max() + 1, _REWARD_CLASSES), bool)
    paid[stops.astype(int), actions, classes] = True
    is_fixed = sums_by(actions, (classes != classes[first][outcome]) & ~stops) == 0
    implied: Bools = is_fixed & (paid[0].sum(axis=1) > 1) & (paid[0] >= paid[1]).all(axis=1)
    return implied
