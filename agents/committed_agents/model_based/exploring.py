"""How `LearnAndPlan` plays: many episodes side by side, each in one of four ways.

at random   holding each action for a time with a heavy tail, as in Dabney et al.'s
            εz-greedy (ICLR 2021), so that long halls are crossed
returning   the shortest known way to somewhere rare, and from there at random, as in Ecoffet
            et al.'s Go-Explore (Nature 2021)
straying    a plan, with some random actions
testing     a plan as it is, to learn its return
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from committed_agents.model_based import memories
from committed_agents.model_based.steps import Steps
from committed_agents.protocol import StepCounter, Tabular
from committed_agents.vector import vectorize
from committed_gym import Episodes
from committed_gym.task import horizon_of
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import sums_by

AT_RANDOM, RETURNING, STRAYING, TESTING = range(4)
# A hold lasts over k steps with probability k ** -tail. Half of the random episodes have none.
_TAILS = np.array([np.inf, np.inf, np.inf, 1, 0.5, 0.3])
# The probabilities with which a straying episode leaves its plan at a step.
_NOISES = np.array([0.02, 0.1, 0.3])


@dataclass(eq=False)
class Plan:
    """A controller's tables, whose last column is for any other observation, and its returns."""

    actions: Ints
    memories: Ints
    returns: list[float] = field(default_factory=list)


class Routes(NamedTuple):
    """Ways to go somewhere: `actions[first:first + length]`, each with a probability."""

    actions: Ints
    first: Ints
    length: Ints
    probability: Floats

    @classmethod
    def to_rare(cls, steps: Steps) -> "Routes":
        """A place is an observation, with the surprising ones that came before it."""
        keys = memories.keys_of(steps, [memories.SURPRISES])
        place, count = memories.contexts_of(steps, keys), len(keys)
        soonest = np.full(place.max() + 1, np.iinfo(np.int64).max)
        time = np.where(steps.seen < steps.end, steps.time, count)
        np.minimum.at(soonest, place, time * count + np.arange(count))
        length, last = np.divmod(soonest, count)
        weights = sums_by(place, None) ** -0.5
        return cls(steps.action, last - length + 1, length, weights / weights.sum())


class Player:
    """Plays an env within a budget, and keeps the log. Observations are numbered as they occur.

    Attributes:
        number: That of each of the env's observations, or -1.
        spent: The steps so far.
        highest: The highest return of any episode.
    """

    def __init__(
        self,
        env: Tabular,
        budget: int,
        discount: float,
        rng: np.random.Generator,
        report: Callable[[int], None],
    ) -> None:
        self._budget, self._discount, self._rng, self._report = budget, discount, rng, report
        self._copies = int(np.clip(budget // 1000, 4, 1024))
        self._envs, self._counter = vectorize(env.env, self._copies), StepCounter(env.env)
        # An episode is cut where it would leave too few others to hold some out.
        self._limit = min(horizon_of(env.env) or budget, max(budget // 50, 10), 10_000)
        self.number, self._actions = np.full(env.shape[0], -1), env.shape[1]
        self.seen = self.spent = self._taken = self._episodes = 0
        self.highest = -np.inf
        self._log: list[list[np.ndarray]] = []

    def play(
        self, until: float, shares: Sequence[float], plans: list[Plan], routes: Routes | None
    ) -> None:
        """Play until about a share of the budget is spent, with these shares for the four ways."""
        while (left := until * self._budget - self.spent) > 0:
            length = self.spent / self._episodes if self._episodes else self._limit
            count = int(np.clip(left / length + 1, 1, self._copies))
            self._side_by_side(self._rng.choice(4, count, p=shares), plans, routes)

    def episodes(self) -> Episodes:
        """All that was played."""
        lengths, *columns = self._log[0] = list(map(np.concatenate, zip(*self._log, strict=True)))
        del self._log[1:]
        names = "terminated", "observations", "actions", "rewards", "next_observations"
        return Episodes.from_arrays(
            offsets=np.append(0, lengths.cumsum()),
            **dict(zip(names, columns, strict=True)),
            observation_values=range(self.seen),
            action_values=range(self._actions),
        )

    def _side_by_side(self, ways: Ints, plans: list[Plan], routes: Routes | None) -> None:
        """Play an episode in each of these ways."""
        rng, count = self._rng, len(ways)
        which = rng.integers(max(len(plans), 1), size=count)
        noise = np.choose(ways, [1, 1, rng.choice(_NOISES, count), 0])
        tail = np.where(ways == STRAYING, np.inf, rng.choice(_TAILS, count))
        interruptible = rng.random(count) < 0.5  # its holds end when the observation changes
        first, length = np.zeros((2, count), np.int64)
        if routes is not None:
            route = rng.choice(len(routes.first), count, p=routes.probability)
            first, length = routes.first[route], routes.length[route] * (ways == RETURNING)
        rules, memory, width = _stacked(plans, which)
        action, held = np.zeros((2, count), np.int64)
        going, returns, terminated = np.arange(count), np.zeros(count), np.zeros(count, bool)
        seen, rows = self._numbered(self._envs.reset_some(going)), []
        for time in range(self._limit):
            if len(going) > self._budget - self.spent:
                returns[going] = np.nan  # the budget cuts these short
                going = going[: max(self._budget - self.spent, 0)]
            if not len(going):
                break
            before, legal = seen[going], self._envs.legal(going)
            planned, memory[going] = rules[:, memory[going], np.minimum(before, width - 1)]
            free = held[going] <= 0
            strays = going[free & (rng.random(len(going)) < noise[going])]
            action[going[free]] = planned[free]
            action[strays] = rng.integers(self._actions, size=len(strays))
            held[strays] = np.minimum((1 - rng.random(len(strays))) ** (-1 / tail[strays]), 1e9)
            if routes is not None and len(replays := going[time < length[going]]):
                action[replays], held[replays] = routes.actions[first[replays] + time], 0
            if legal is not None:  # a plan takes the first legal action, and others any
                banned = ~legal[np.arange(len(going)), action[going]]
                draws = 1 + rng.random(legal.shape) * (ways[going, None] != TESTING)
                action[going[banned]] = (draws * legal).argmax(axis=1)[banned]
            taken = action[going]
            step = self._envs.step_some(going, taken)
            terminated[going], after, shows = (
                step.terminated,
                -np.ones_like(going),
                ~step.terminated,
            )
            after[shows] = self._numbered(np.asarray(step.observations)[shows])
            rows.append((going, before, taken, step.rewards, after))
            seen[going] = after
            held[going] = (held[going] - 1) * ~(interruptible[going] & (after != before))
            returns[going] += self._discount**time * step.rewards
            self._taken += len(going)
            self.spent = self._counter.after(self._taken)
            self._report(self.spent)
            going = going[~(step.terminated | step.truncated)]
        self.highest = np.nanmax(returns, initial=self.highest)
        for copy in np.flatnonzero((ways == TESTING) & np.isfinite(returns)).tolist():
            plans[which[copy]].returns.append(returns.item(copy))
        copies, *columns = map(np.concatenate, zip(*rows, strict=True))
        order, lengths = copies.astype(np.int16).argsort(kind="stable"), np.bincount(copies)
        self._log.append([lengths, terminated[: len(lengths)], *(x[order] for x in columns)])
        self._episodes += len(lengths)

    def _numbered(self, observations: object) -> Ints:
        raw = np.asarray(observations, np.int64)
        if len(new := np.unique(raw[self.number[raw] < 0])):
            self.number[new] = self.seen + np.arange(len(new))
            self.seen += len(new)
        return self.number[raw]


def _stacked(plans: list[Plan], which: Ints) -> tuple[Ints, Ints, int]:
    """All plans as one pair of tables, the first memory of each of `which`, and the columns."""
    plans = plans or [Plan(*np.zeros((2, 1, 1), np.int64))]
    width = max(plan.actions.shape[1] for plan in plans)
    starts = np.cumsum([0, *(len(plan.actions) for plan in plans)])
    tables = [
        np.stack([plan.actions, plan.memories + start]).take(np.arange(width), 2, mode="clip")
        for plan, start in zip(plans, starts, strict=False)
    ]
    return np.concatenate(tables, axis=1), starts[which], width
