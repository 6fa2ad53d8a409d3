"""Chooses a model on held-out episodes, among three kinds.

1. Counts over the observation and some `memories`, added one at a time while that helps.
2. Hidden copies of each observation, doubled by splitting while that helps.
3. Hidden states that all observations share, doubled in the same way.

The best are then merged, combined with a memory, split and merged again, as by Petrov et al. (see
`merging`). A long log gets further such rounds, on larger samples. Of the models that predict about
as well as the best, the smallest wins. All work is counted and not timed, so results repeat.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from committed_agents.model_based import memories, merging
from committed_agents.model_based.hmm import Hmm, Layout
from committed_agents.model_based.steps import Steps
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import sums_by

#: The most states of a model whose observations share them, and the most copies of an observation.
MAX_HIDDEN = 256
#: With more steps than this, part of the work goes to small differences between states.
LONG = 100_000
# The most contexts of a memory, pairs of a context and an observation, and numbers in T.
_MOST_CONTEXTS, _MOST_RULES, _MOST_NUMBERS = 60_000, 5_000_000, 4_000_000
# The most states among which mergers are sought.
_MOST_MERGED = 400
# The most states of a table, and of a merged model, that are combined with further states.
_FEW_STATES = 32
# Merging that has begun may go on to this share of the work. Its later rounds are the cheap ones.
_MERGING = 1.2
# An earlier model may be split further up to this share of the work, for as long as that helps.
_GOING_ON = 2
# After a split in a long log: the passes of EM, and the share of moves that keep to their copy.
_FINE_PASSES, _FINE_STAY = 100, 0.97
# A state that is entered less often than this is dropped.
_UNUSED = 0.5
# Probabilities below this may be what EM has left of a zero.
_SMALL = 0.03


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model, with its log loss on each held-out episode. `memories` is None if EM fitted it."""

    hmm: Hmm
    losses: Floats
    memories: tuple[str, ...] | None = None

    @property
    def loss(self) -> float:
        """On all held-out episodes."""
        return float(self.losses.sum())

    @property
    def states(self) -> int:
        """The number of states in use."""
        return int((self.hmm.visits >= _UNUSED).sum())


def beats(losses: Floats, others: Floats, errors: float) -> bool:
    """Whether losses are lower than others by more than some standard errors, and a little."""
    gains = others - losses
    return bool(gains.sum() > errors * math.sqrt(len(gains)) * gains.std() + 2)


@dataclass
class Search:
    """Fits models on the episodes `train`, and compares them on `held`.

    Attributes:
        work: What it may spend, in units of about a nanosecond.
        slack: The standard errors by which a smaller model may predict worse, and still win.
        show: Is told the share that is spent. It returns whether time is up.
    """

    steps: Steps
    train: Ints
    held: Ints
    work: float
    rng: np.random.Generator
    slack: float = 1.5
    show: Callable[[float], bool] = field(default=lambda _: False)

    def __post_init__(self) -> None:
        self.spent, self.shared = 0.0, Layout(self.steps)
        self._train, self._held = (
            int(self.steps.lengths[e].sum()) for e in (self.train, self.held)
        )

    def best(self, states: int | None = None) -> Candidate:
        """The model to use, with this many states if any are asked for."""
        tables = self._tables()
        steps = int((self.steps.lengths - 1).sum())
        found = self._hidden(tables, 1 if steps <= LONG else 0.4 + 0.6 * LONG / steps)
        if steps > LONG:
            found += self._resplit(self._smallest(found), self._parted_finely, 1)
        if states is not None:
            return self._with_states(found, states)
        best = self._smallest([*tables, *found])
        return best if beats(best.losses, tables[0].losses, 2) else tables[0]

    def finalists(self, share: float, earlier: Hmm | None = None) -> list[Candidate]:
        """The tables, and the best that EM finds with a share of the work, from the best on.

        EM first goes on from an `earlier` model, and starts afresh with the work that is left.
        """
        tables, hidden = self._tables(), []
        self.work = self.spent + share * self.work
        if earlier is not None and (carried := earlier.carried(self.shared)):
            start = self._judged(carried, passes=2)
            hidden = [start, *self._resplit(start, self._parted_finely, _GOING_ON)]
        hidden += self._hidden(tables, 1)
        found, ranked = [*(tables[1:] or tables), self._smallest(hidden)], []
        while found:
            ranked.append(self._smallest(found))
            found.remove(ranked[-1])
        return ranked

    def refined(self, best: Candidate) -> Candidate:
        """The model after plain EM on all the episodes, for a fifth of the work more.

        EM is slow to bring a probability to 0, so the small ones are set to 0 if that does no harm.
        """
        cost = (self._train + self._held) * best.hmm.cost()
        passes = int(np.clip(self.work / 5 / cost, 1, 60))
        if best.hmm.size > 1 and passes > 2:
            sharp = self._judged(best.hmm.sharpened(_SMALL), 2)
            best, passes = best if beats(best.losses, sharp.losses, 1) else sharp, passes - 2
        return replace(best, hmm=best.hmm.refitted(np.append(self.train, self.held), passes))

    def _tables(self) -> list[Candidate]:
        """With no memory, with the best one for the rewards, and with the best one in all."""
        found = []
        for names in dict.fromkeys([(), *self._memories()]):
            hmm = table(self.steps, names, self.train)
            self.spent += 100 * len(self.steps.seen)
            found.append(Candidate(hmm, hmm.losses(self.held), names))
        return found

    def _memories(self) -> list[tuple[str, ...]]:
        """The simplest memories that predict rewards well, and those that predict best in all."""
        steps, chosen = self.steps, tuple[str, ...]()
        train, held = steps.within(self.train), np.flatnonzero(steps.within(self.held))

        def judged(keys: Ints) -> list[Floats] | None:
            contexts = memories.contexts_of(steps, keys)
            self.spent += 40 * len(keys)
            if contexts.max() >= max(
                steps.end, min(_MOST_CONTEXTS, self._train / 4, _MOST_RULES / steps.end)
            ):
                return None
            losses = memories.table_losses(steps, contexts, train, held)
            return [sums_by(steps.episode[held], x, len(steps.lengths))[self.held] for x in losses]

        keys, names = memories.keys_of(steps, ()), list(memories.MEMORIES)
        tried = {chosen: judged(keys) or []}
        while names and self._goes_on(1):
            found = {name: judged(keys + memories.MEMORIES[name](steps)) for name in names}
            fits = {name: losses for name, losses in found.items() if losses is not None}
            tried |= {(*chosen, name): losses for name, losses in fits.items()}
            helpful = [name for name in fits if beats(fits[name][0], tried[chosen][0], 2)]
            if not helpful:
                break
            added = min(helpful, key=lambda name: fits[name][0].sum())
            # A memory that was no help alone gets one more try, beside the first that is chosen.
            names = [name for name in (helpful if chosen else fits) if name != added]
            chosen, keys = (*chosen, added), keys + memories.MEMORIES[added](steps)
        best = min((losses[1] for losses in tried.values()), key=np.sum)
        return [next(names for names in tried if not beats(best, tried[names][1], 2)), chosen]

    def _hidden(self, tables: list[Candidate], until: float) -> list[Candidate]:
        """Models that EM fits, starting from tables, until a share of the work is spent."""
        starts = [tables[0], *(x for x in tables[1:2] if x.states <= _FEW_STATES)]
        starts.append(self._judged(_counted(self.shared, self.train)))
        left = until - (begun := self.spent / self.work)
        found, mergeable = list[Candidate](), tables[1:]
        for i, start in enumerate(starts):
            stages = self._grown(start, begun + 0.6 * left * (1 + i) / len(starts), found)
            found.append(min(stages, key=lambda x: x.loss))
            small = [x for x in stages if x.states <= _MOST_MERGED]
            mergeable += sorted(small, key=lambda x: x.loss)[:1]
        untried = tables[1:2]
        for start in sorted(mergeable, key=lambda x: x.loss):
            is_near = not beats(self._smallest(found).losses, start.losses, 5)
            if start.states <= _MOST_MERGED and is_near and self._goes_on(until):
                found.append(self._merged(self._flattened(start), _MERGING * until))
                if untried and (both := self._with_memory(found[-1], untried.pop())):
                    found.append(self._merged(self._flattened(both), _MERGING * until))
        return found + self._resplit(self._smallest(found), self._parted, until)

    def _resplit(
        self, best: Candidate, parted: Callable[[Hmm, float], Candidate], until: float
    ) -> list[Candidate]:
        """Split each state and train, by `parted`, and merge, for as long as that helps."""
        found = list[Candidate]()
        while best.hmm.layout.shared and self._affords(best.hmm, until):
            found.append(larger := parted(best.hmm, until))
            if not beats(larger.losses, best.losses, 1):
                break
            found.append(best := self._merged(larger, _MERGING * until))
        return found

    def _with_memory(self, merged: Candidate, memory: Candidate) -> Candidate | None:
        """A copy of some merged states for each context of a table, unless that is clearly worse.

        Before merging, spare states fit noise, which can cost more than a rarely needed cue gains.
        So the model that is merged may lack the cue, and EM will not find that again.
        """
        layout = memory.hmm.layout
        if memory.memories and memory.states > _FEW_STATES:
            layout = _layout(self.steps, memory.memories[:1])
        if max(layout.n_contexts, merged.hmm.size) > _FEW_STATES:
            return None
        both = self._judged(merged.hmm.copied(layout), passes=2)
        is_worse = beats(merged.losses, both.losses, 3)
        return None if is_worse or both.states > _MOST_MERGED else both

    def _grown(self, start: Candidate, until: float, rivals: list[Candidate]) -> list[Candidate]:
        """Double the states until that twice fails to help, or they are many and far behind."""
        stages, failures = [start], 0
        while failures < 2 and self._affords((last := stages[-1]).hmm, until):
            if last.hmm.size >= 32 and any(1.5 * rival.loss < last.loss for rival in rivals):
                break
            best = min(stages, key=lambda x: x.loss)
            stages.append(self._parted(last.hmm, until))
            failures = 0 if beats(stages[-1].losses, best.losses, 1) else failures + 1
        return stages

    def _trained(self, hmm: Hmm, until: float) -> Candidate:
        """EM, until the held-out loss stops falling."""
        best, steps = None, self._between_checks(hmm)
        while True:
            hmm = hmm.trained(self.train, steps, self.rng)
            self.spent += steps * hmm.cost()
            latest = self._judged(hmm)
            if (best and not beats(latest.losses, best.losses, 1)) or not self._goes_on(until):
                return self._judged(hmm, passes=1)
            best = latest

    def _parted(self, hmm: Hmm, until: float) -> Candidate:
        """Two copies of each state, after EM."""
        return self._trained(hmm.split(self.rng), until)

    def _parted_finely(self, hmm: Hmm, until: float) -> Candidate:
        """The same on large samples, for a difference that is lost in the noise of a minibatch.

        It does not watch the held-out loss, which stays level for many passes before copies part.
        """
        hmm = hmm.split(self.rng, _FINE_STAY)
        for _ in range(_FINE_PASSES):
            if not self._goes_on(until):
                break
            hmm = hmm.refitted(self.steps.at_most(self.rng.permutation(self.train), LONG / 2))
            self.spent += min(LONG / 2, self._train) * hmm.cost()
        return self._judged(hmm, passes=2)

    def _merged(self, best: Candidate, until: float, states: int = 0) -> Candidate:
        """Merge while the held-out loss stays about as low, or else down to `states`."""
        latest, sample = best, self.steps.at_most(self.train, 20_000)
        while (size := latest.hmm.size) > max(states, 1) and (states or self._goes_on(until)):
            losses = merging.merging_losses(latest.hmm, sample)
            self.spent += 2e4 * size * (10 + size / 4) + 3000 * size * (size + 30)
            cheapest = losses[np.triu_indices(size, 1)].min()
            pairs = merging.cheapest_pairs(losses, 4 * cheapest + 10)[: size - max(states, 1)]
            passes = 1 if size > 100 or self._train > 3 * LONG else 3
            while True:
                trial = self._judged(merging.merged(latest.hmm, pairs), passes)
                fine = not beats(best.losses, trial.losses, self.slack)
                if fine or len(pairs) == 1 or not self._goes_on(until):
                    break
                pairs = pairs[: len(pairs) // 2]
            if not fine and not states:
                break
            latest, best = trial, trial if trial.loss < best.loss else best
        return latest

    def _flattened(self, start: Candidate) -> Candidate:
        """The states in use, as states that any observation may show."""
        used = start.hmm.visits >= min(_UNUSED, start.hmm.visits.max())
        state_of = np.where(used, used.cumsum().reshape(used.shape) - 1, -1)
        return self._judged(merging.regrouped(start.hmm, self.shared, state_of), passes=1)

    def _with_states(self, found: list[Candidate], states: int) -> Candidate:
        start = min((c for c in found if c.states <= MAX_HIDDEN), key=lambda c: c.loss)
        best = self._flattened(start)
        while best.hmm.size < states:
            best = self._parted(best.hmm, 1)
        tries = [self._merged(best, math.inf, states)]
        for stay in 0.0, 0.5, 0.9:
            fresh = Hmm.random(self.shared, states, self.train, stay, self.rng)
            tries.append(self._trained(fresh, 1))
        return min(tries, key=lambda candidate: candidate.loss)

    def _smallest(self, candidates: list[Candidate]) -> Candidate:
        """The model with the fewest states among those that predict about as well as the best."""
        best = min(candidates, key=lambda x: x.loss)
        near = [x for x in candidates if not beats(best.losses, x.losses, self.slack)]
        return min(near, key=lambda x: (x.states, x.loss))

    def _judged(self, hmm: Hmm, passes: int = 0) -> Candidate:
        hmm = hmm.refitted(self.train, passes) if passes else hmm
        self.spent += (passes * self._train + self._held / 2) * hmm.cost()
        return Candidate(hmm, hmm.losses(self.held))

    def _between_checks(self, hmm: Hmm) -> float:
        """The steps of EM between two looks at the held-out loss."""
        return min(10 * self._train, max(60_000, self._train / 3, 100 * len(hmm.counts[0])))

    def _affords(self, hmm: Hmm, until: float) -> bool:
        """Whether there is room and work for a model with twice the states."""
        needed = (self._between_checks(hmm) + self._train) * hmm.cost(2)
        return has_room(hmm) and self._goes_on(until - needed / self.work)

    def _goes_on(self, until: float) -> bool:
        return not self.show(self.spent / self.work) and self.spent < until * self.work


def table(steps: Steps, names: tuple[str, ...], episodes: Ints) -> Hmm:
    """The counts of some episodes, over the observation and some memories."""
    return _counted(_layout(steps, names), episodes)


def _layout(steps: Steps, names: tuple[str, ...]) -> Layout:
    return Layout(steps, memories.contexts_of(steps, memories.keys_of(steps, names)))


def _counted(layout: Layout, episodes: Ints) -> Hmm:
    ones = tuple(np.ones((len(factor.first), 1, 1), np.float32) for factor in layout.factors)
    return Hmm(layout, ones, np.zeros((len(ones[2]), 1))).refitted(episodes)


def has_room(hmm: Hmm) -> bool:
    """Whether a model with twice the states would be within the limits."""
    return 2 * hmm.size <= MAX_HIDDEN and 4 * hmm.counts[0].size <= _MOST_NUMBERS
