"""Plays episodes in many copies of an env at once, one choice of each at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from committed_agents.deep.actions import Actions, FiniteActions
from committed_agents.deep.encoder import Encoder, State, pick, size_of, take
from committed_agents.deep.torch_tools import stepping
from committed_agents.protocol import StepCounter
from committed_agents.vector import vectorize
from committed_gym.task import Env
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import offsets_of


class Rows(NamedTuple):
    """A row for each observation at which the agent chooses or an episode ends.

    Attributes:
        copy: The copy of the env.
        seen: The raw observation.
        previous: The choice that led here.
        reward: What that choice paid, discounted within a hold.
        discount: The weight of all that follows, as seen from that choice. It is 0 at the end of a
            return: on termination, and on truncation where returns are not discounted.
        ended: Whether the episode has terminated or been truncated.
        allowed: The choices that are open here.
        repeats: How many choices of one action in a row have left the observation as it was.
        hidden: The hidden state, if it is asked for.
        steps: How often the choice that led here stepped the env.
    """

    copy: Ints
    seen: Floats
    previous: NDArray[Any]
    reward: Floats
    discount: Floats
    ended: Bools
    allowed: Bools
    repeats: Ints
    hidden: Ints
    steps: Ints

    def take(self, rows: Ints) -> "Rows":
        """Some of the rows."""
        return Rows(*[column[rows] for column in self])  # type: ignore[arg-type]


@dataclass(frozen=True)
class Rollout:
    """*Sequences*, one after the other: each is an episode, or a window of a long one.

    Attributes:
        rows: A sequence of n choices has n + 1.
        features: Those of each row as it was played. They mean nothing where the discount is 0.
        firsts, lengths: The first row and the number of choices of each sequence.
        state: The core's state before each sequence that goes on with an episode. Those come first.
    """

    rows: Rows
    features: Tensor
    firsts: Ints
    lengths: Ints
    state: State

    def encoded(self, encoder: Encoder, which: Ints) -> tuple[Tensor, Ints]:
        """The features and the rows of some sequences, in rising order."""
        state = take(self.state, which[which < size_of(self.state)])
        seen, previous = self.rows.seen, self.rows.previous
        return encoder.along(seen, previous, self.firsts[which], self.lengths[which], state)


#: Gives a choice for each of some rows, from their features, or None to end the rollout there.
Chooser: TypeAlias = Callable[[Tensor, Rows], NDArray[Any] | None]


class Collector:
    """Collects rollouts within a budget.

    Args:
        env: The env that `learn` was given.
        copies: The most copies that play at once.
        encoder: The agent's, whose embedding also says how observations are read.
        actions: What the agent chooses from.
        discount: Of returns.
        steps: The budget.
        shows_state: Whether to note the hidden states.

    Attributes:
        taken: The steps of the innermost env so far.
        spent: Whether too few are left for another step of each running episode.
    """

    def __init__(
        self,
        env: Env,
        copies: int,
        encoder: Encoder,
        actions: Actions,
        discount: float,
        steps: int,
        shows_state: bool = False,
    ) -> None:
        self.counter, self.envs = StepCounter(env), vectorize(env, copies, "Disabled")
        self.encoder, self.actions, self.discount, self.steps = encoder, actions, discount, steps
        self.shows_state, self.calls, self.taken, self.spent = shows_state, 0, 0, False
        self.abandon()

    def abandon(self) -> None:
        """Let the next rollout start new episodes in all copies."""
        self.running: Rows | None = None
        self.state: State = None

    def collect(self, copies: int, window: int, choose: Chooser) -> Rollout:
        """Go on with the running episodes, and start more, until `copies` play.

        A copy whose episode ends waits for the others. After `window` choices the rollout ends,
        and the next goes on with any episodes that have not.
        """
        now = self._start(min(copies, self.envs.num_envs, self.steps - self.taken))
        first, state, blocks = self.state, self.state, [now]
        # The features of rows, and the places of those rows in the blocks.
        features, places, at = [], [], np.arange(count := len(now.copy))
        self.encoder.eval()
        while len(now.copy):
            is_last = len(blocks) > window or len(now.copy) > self.steps - self.taken
            with stepping():  # and the env is not, as it may have networks of its own
                own, after = self.encoder.step(now.seen, now.previous, state)
                choices = None if is_last else choose(own, now)
            features.append(own)
            places.append(at)
            if choices is None:
                break
            blocks.append(now := self._play(now, choices))
            at, state, count = np.arange(count, count + len(at)), after, count + len(at)
            if now.ended.any():
                if len(cut := (now.ended & (now.discount > 0)).nonzero()[0]):
                    with stepping():
                        own, _ = self.encoder.step(
                            now.seen[cut], now.previous[cut], take(state, cut)
                        )
                    features.append(own)
                    places.append(at[cut])
                running = (~now.ended).nonzero()[0]
                now, at, state = now.take(running), at[running], take(state, running)
        self.encoder.train()
        self.running, self.state = now, state
        self.spent = max(1, len(now.copy)) > self.steps - self.taken

        rows, sequence = _joined(blocks), np.empty(self.envs.num_envs, np.int64)
        sequence[blocks[0].copy] = np.arange(len(blocks[0].copy))
        offsets = offsets_of(sequence[rows.copy], len(blocks[0].copy))
        order, source = np.argsort(sequence[rows.copy], kind="stable"), np.zeros(count, np.int64)
        source[np.concatenate(places)] = np.arange(sum(map(len, places)))
        ordered = pick(torch.cat(features), source[order])
        return Rollout(rows.take(order), ordered, offsets[:-1], np.diff(offsets) - 1, first)

    def _start(self, copies: int) -> Rows:
        """The latest rows of the running episodes, and then the first rows of new ones."""
        blocks, idle = [], np.ones(self.envs.num_envs, bool)
        if self.running is not None:
            blocks.append(self.running)
            idle[self.running.copy] = False
        if size := len(new := np.flatnonzero(idle)[: max(0, copies - size_of(self.state))]):
            seen, none = self._raw(self.envs.reset_some(new)), self.actions.none(size)
            nothing, repeats, ended = np.zeros(size), np.zeros(size, np.int64), np.zeros(size, bool)
            allowed = self.actions.allowed(self.envs.legal(new), none, repeats)
            rest = allowed, repeats, self._hidden(new), np.zeros(size, np.int64)
            blocks.append(Rows(new, seen, none, nothing, nothing, ended, *rest))
        return _joined(blocks)

    def _play(self, now: Rows, choices: NDArray[Any]) -> Rows:
        """See a choice through in each copy."""
        actions, copies, repeats = self.actions, now.copy, now.repeats
        seen, reward, discount, ended = self._step(copies, choices)
        legal, took = self.envs.legal(copies), np.ones(len(copies), np.int64)
        if actions.hold_after and isinstance(actions, FiniteActions):
            stalled = actions.stalled(choices, now.seen, seen, legal)
            held, steps = (actions.holds(choices) & stalled & ~ended).nonzero()[0], 1
            while 0 < len(held) <= self.steps - self.taken and steps < actions.longest:
                some, own = copies[held], choices[held]
                after, paid, factor, ends = self._step(some, own)
                reward[held] += discount[held] * paid
                discount[held] *= factor
                stalls = actions.stalled(own, now.seen[held], after, self.envs.legal(some))
                seen[held], ended[held], stalled[held], took[held] = after, ends, stalls, steps + 1
                held, steps = held[stalls & ~ends], steps + 1
            repeats = (repeats * actions.same(now.previous, choices) + 1) * stalled
            legal = legal if steps == 1 else self.envs.legal(copies)
        allowed, hidden = actions.allowed(legal, choices, repeats), self._hidden(copies)
        return Rows(copies, seen, choices, reward, discount, ended, allowed, repeats, hidden, took)

    def _step(self, copies: Ints, choices: NDArray[Any]) -> tuple[Floats, Floats, Floats, Bools]:
        step = self.envs.step_some(copies, self.actions.for_env(choices))
        self.calls += len(copies)
        self.taken, ended = self.counter.after(self.calls), step.terminated | step.truncated
        # Without a discount, a return that went on past the horizon need not be finite.
        discount = self.discount * ~(ended if self.discount == 1 else step.terminated)
        return self._raw(step.observations), step.rewards, np.asarray(discount), ended

    def _raw(self, observations: Any) -> Floats:
        return self.encoder.observation.inputs.rows(observations)

    def _hidden(self, copies: Ints) -> Ints:
        return self.envs.state[copies] if self.shows_state else copies


def _joined(blocks: list[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*blocks, strict=True)))
