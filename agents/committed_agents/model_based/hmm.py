"""A hidden Markov model with actions and rewards, fitted by expectation maximisation (EM).

A state is a pair of a *context* c, which follows from the history, and one of K hidden values i.
A step with action a, observation o and reward r has the probability

    T(c', j | c, i, a)  O(o | a, c', j)  R(r | c, i, a, o)

With one context this is a plain POMDP. With the observation as the context, it is the
clone-structured graph of George et al., "Clone-structured graph representations enable flexible
learning and vicarious evaluation of cognitive maps" (Nature Communications 2021). With a memory as
the context and K = 1, it is a table of counts.

Training is stepwise EM (Liang and Klein, "Online EM for Unsupervised Models", NAACL 2009). Where it
departs: each entry's step size follows how often the minibatch has it, so rare events are kept.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from committed_agents.model_based import kernels
from committed_agents.model_based.kernels import Singles, numbered
from committed_agents.model_based.steps import Steps
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import expand, sums_by

#: Each distribution starts from this many imagined steps, so that nothing is impossible.
PRIOR = 0.25
# After a split, this share of the moves keeps to its copy, so that a difference can last.
_STAY = 0.8
# Probabilities stand for this many steps where they must outweigh the prior.
_SURE = 1e4
# The forward algorithm skips a state that is less likely than this.
_NEGLIGIBLE = 1e-4
# The fewest steps of a minibatch, and the most whose counts are added up in single precision.
_BATCH, _AT_ONCE = 2000, 50_000


class Factor(NamedTuple):
    """One of T, O and R. It has an entry for each event that the log shows.

    Attributes:
        first: A step that has each entry.
        keys: A number for each event.
        group: The distribution that each belongs to.
        uniform: The probability of an entry if nothing is known.
    """

    first: Ints
    keys: Ints
    group: Ints
    uniform: float


class Layout:
    """Which entries of T, O and R each step has, given the context after each step.

    A context tells the observation. Without contexts, all observations share the states.
    """

    def __init__(self, steps: Steps, contexts: Ints | None = None) -> None:
        self.steps, self.shared = steps, contexts is None
        seen, actions, outcomes = steps.seen, steps.opening + 1, steps.unseen + 1
        #: The context after each step. The two ways to stop come after the others.
        self.after = np.zeros_like(seen) if contexts is None else contexts.copy()
        self.n_contexts = int(self.after[seen < steps.end].max()) + 1
        self.after[seen >= steps.end] = self.n_contexts + seen[seen >= steps.end] - steps.end
        self.before = np.where(steps.action == steps.opening, 0, np.roll(self.after, 1))
        # That the log stops is no outcome to predict, so such steps have rows of their own.
        row = (self.before * actions + steps.action) * 2 + (seen == steps.unseen)
        moved = row * (self.n_contexts + 2) + self.after
        arrived = self.after * actions + steps.action if self.shared else np.zeros_like(seen)
        shown = arrived * outcomes + seen * self.shared
        paid = row // 2 * outcomes + steps.outcome
        self.entries, self.factors = np.empty((len(seen), 3), np.int32), []
        for column, (keys, groups, choices) in enumerate(
            [
                (moved, row, 2 if self.shared else outcomes),
                (shown, arrived, outcomes if self.shared else 1),
                (paid * steps.n_classes + steps.reward_class, paid, steps.n_classes),
            ]
        ):
            self.entries[:, column], first = numbered(keys)
            self.factors.append(Factor(first, keys[first], numbered(groups[first])[0], 1 / choices))

    def totals(self, episodes: Ints) -> list[Floats]:
        """How often some episodes have each entry of each factor."""
        offsets = self.steps.offsets
        entries = self.entries[expand(offsets[episodes], offsets[episodes + 1])[1]].astype(int)
        return [sums_by(entries[:, k], None, len(f.first)) for k, f in enumerate(self.factors)]


@dataclass(frozen=True, eq=False)
class Hmm:
    """A model, as the expected counts from which its probabilities follow.

    Attributes:
        counts: For T (entries, K, K), and for O and R (entries, K, 1).
        paid: (entries, K) The sum of the rewards that R's counts stand for.
        density: The share of the states that a belief holds possible, in the mean.
    """

    layout: Layout
    counts: tuple[Singles, ...]
    paid: Floats
    density: float = 1.0

    @classmethod
    def random(
        cls, layout: Layout, size: int, episodes: Ints, stay: float, rng: np.random.Generator
    ) -> "Hmm":
        """A start for EM, in which the hidden value stays with probability `stay`."""
        counts = []
        for k, total in enumerate(layout.totals(episodes)):
            if k == 0:
                shares = rng.random((len(total), size, size), np.float32) ** 4
                shares *= (1 - stay) / shares.sum(axis=2, keepdims=True)
                shares += stay * np.eye(size, dtype=np.float32)
            else:
                shares = 0.5 + rng.random((len(total), size, 1), np.float32)
            counts.append((shares * (total[:, None, None] / size)).astype(np.float32))
        return cls(layout, tuple(counts), np.zeros(counts[2].shape[:2]))

    def split(self, rng: np.random.Generator, stay: float = _STAY) -> "Hmm":
        """A start for EM with two copies of each state, in which about `stay` of the moves stay."""
        counts = []
        for k, own in enumerate(self.counts):
            copies = np.tile(own, (1, 2, 1 + (k == 0))) / (2 + 2 * (k == 0))
            noise = rng.random(copies.shape, np.float32)
            if k == 0:
                halves = np.kron(np.eye(2), np.ones((self.size, self.size)))
                noise = (2 * noise * (2 * stay * halves + 1 - stay)).astype(np.float32)
            counts.append(copies * (noise + 0.5 * (k > 0)))
        return Hmm(self.layout, tuple(counts), np.zeros(counts[2].shape[:2]), self.density)

    def copied(self, layout: Layout) -> "Hmm":
        """A start for EM with a copy of these shared states in each context of another layout."""
        (moves, shown, paid), (moved, _, rewarded) = self.probabilities, layout.factors
        b, o, _ = self.layout.entries[moved.first].T
        counts = (
            moves[b] * shown[o].transpose(0, 2, 1),
            np.ones((1, self.size, 1), np.float32),
            paid[self.layout.entries[rewarded.first, 2]],
        )
        sure = tuple(_SURE * part for part in counts)
        return Hmm(layout, sure, np.zeros(counts[2].shape[:2]), self.density)

    def carried(self, layout: Layout) -> "Hmm | None":
        """A start for EM with these states in another log's layout, if its keys mean the same."""
        if not self.layout.shared or self.layout.steps.alphabet != layout.steps.alphabet:
            return None
        counts = []
        for own, old, new in zip(self.counts, self.layout.factors, layout.factors, strict=True):
            _, source, target = np.intersect1d(old.keys, new.keys, return_indices=True)
            counts.append(np.zeros((len(new.keys), *own.shape[1:]), np.float32))
            counts[-1][target] = own[source]
        return Hmm(layout, tuple(counts), np.zeros(counts[2].shape[:2]), self.density)

    def sharpened(self, least: float) -> "Hmm":
        """A start for EM without the outcomes that are less likely than `least`."""
        pairs = zip(self.counts, self.probabilities, strict=True)
        return replace(self, counts=tuple(counts * (p >= least) for counts, p in pairs))

    @property
    def size(self) -> int:
        """K, the number of hidden values in each context."""
        return int(self.paid.shape[1])

    def cost(self, factor: int = 1) -> float:
        """The work of a step of EM, in about nanoseconds, with some times as many states."""
        size = factor * self.size
        return 50 + 8 * size + self.density * size * (6 + size / 4)

    @cached_property
    def priors(self) -> list[Floats]:
        """The probability of each entry, whatever the hidden value."""
        priors = []
        for counts, factor in zip(self.counts, self.layout.factors, strict=True):
            total = counts.sum(axis=(1, 2), dtype=np.float64)
            in_group = sums_by(factor.group, total)[factor.group]
            priors.append((total + PRIOR * factor.uniform) / (in_group + PRIOR))
        return priors

    @cached_property
    def probabilities(self) -> tuple[Singles, ...]:
        """T, O and R: EM's M-step."""
        found = tuple(map(np.empty_like, self.counts))
        for k, factor in enumerate(self.layout.factors):
            kernels.normalise(self.counts[k], factor.group, self.priors[k], PRIOR, found[k])
        return found

    @cached_property
    def visits(self) -> Floats:
        """(contexts, K) How often each state is entered."""
        layout, first = self.layout, self.layout.factors[0].first
        visits = np.zeros((layout.n_contexts + 2, self.size))
        np.add.at(visits, layout.after[first], self.counts[0].sum(axis=1, dtype=np.float64))
        return visits[:-2]

    @property
    def arrivals(self) -> tuple[Ints, Singles]:
        """A step for each way to an observation, and how often it led to each hidden value."""
        moved, shown, _ = self.layout.factors
        if self.layout.shared:
            return shown.first, self.counts[1][..., 0]
        return moved.first, self.counts[0].sum(axis=1)

    def losses(self, episodes: Ints) -> Floats:
        """The log loss of each of some episodes."""
        return self.passed(episodes, backward=False)[0]

    def refitted(self, episodes: Ints, passes: int = 1) -> "Hmm":
        """The model after some passes of plain EM over some episodes."""
        hmm, total = self, self.layout.steps.lengths[episodes].sum()
        parts = np.array_split(episodes, min(len(episodes), 1 + total // _AT_ONCE))
        for _ in range(passes if self.size > 1 else 1):
            found = hmm.passed(parts[0])[1]
            for part in parts[1:]:
                other = hmm.passed(part)[1]
                found.paid[...] += other.paid
                for own, more in zip(found.counts, other.counts, strict=True):
                    own += more
            hmm = found
        return hmm

    def trained(self, episodes: Ints, steps: float, rng: np.random.Generator) -> "Hmm":
        """The model after stepwise EM on about this many steps, drawn from some episodes."""
        layout, hmm = self.layout, self
        totals, length = layout.totals(episodes), layout.steps.lengths[episodes].mean()
        # A minibatch must repay the M-step, which visits every entry.
        batch = max(_BATCH, 10 * len(totals[0]), len(totals[1]) + len(totals[2]))
        batch = min(batch, _AT_ONCE, length * len(episodes))
        for _ in range(max(1, round(steps / max(batch, length)))):
            drawn = rng.choice(episodes, max(1, round(batch / length)), replace=False)
            found = hmm.passed(drawn)[1]
            # An entry that occurs m times moves m / (m + K / 2) of the way to its new counts.
            for new, old, total in zip(found.counts, hmm.counts, totals, strict=True):
                met = new.sum(axis=(1, 2))
                rate = 1 / (met + np.minimum(self.size / 2, total / 4) + 1e-9)
                new *= (rate * total).astype(np.float32)[:, None, None]
                new += old * (1 - rate * met).astype(np.float32)[:, None, None]
            vars(found)["priors"], hmm = hmm.priors, found
        return hmm

    def passed(
        self, episodes: Ints, backward: bool = True, whole: bool = False
    ) -> tuple[Floats, "Hmm", Singles, Singles]:
        """EM's E-step: the episodes' log losses, their expected counts, and α and β.

        Those two are `whole` if they cover every state, each step, and the start of each episode.
        """
        layout, lengths = self.layout, self.layout.steps.lengths[episodes] + 1
        rows = 1 + int(lengths.sum() if whole else lengths.max())
        alpha, beta = np.empty((2, rows, self.size), np.float32)
        counts, paid = tuple(map(np.zeros_like, self.counts)), np.zeros_like(self.paid)
        losses, visited = kernels.forward_backward(
            *(layout.steps.offsets, episodes, layout.entries, self.probabilities, counts, paid),
            *(layout.steps.reward, alpha, beta, backward, 0.0 if whole else _NEGLIGIBLE),
        )
        counts[0][...] *= self.probabilities[0]
        density = visited / self.size / (lengths - 1).sum()
        return losses, Hmm(layout, counts, paid, density), alpha, beta
