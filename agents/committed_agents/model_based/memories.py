"""Memories that follow from the history by a fixed rule, and the search for a good combination.

EM seldom finds a cue that matters only much later, or a count. Trying such rules outright is quick,
and is Hutter's idea in "Feature Reinforcement Learning: Part I" (JAGI 2009). Each gives a hash of
what it holds after each step, so a combination of memories is the sum of their hashes.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from committed_agents.model_based.hmm import PRIOR
from committed_agents.model_based.kernels import numbered
from committed_agents.model_based.steps import Steps
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import sums_by
from committed_gym.utils.sampling import GOLDEN, mix


def _hashed(values: Ints, salt: int) -> Ints:
    table = mix((np.arange(values.max() + 1, dtype=np.uint64) + np.uint64(salt << 32)) * GOLDEN)
    hashes: Ints = table.view(np.int64)[values]
    return hashes


def _both(steps: Steps) -> Ints:
    """The action and the observation of each step, as one number."""
    return steps.action * (steps.unseen + 1) + steps.seen


def _sums(steps: Steps, hashes: Ints) -> Ints:
    """The sum of the hashes so far in each episode."""
    sums: Ints = hashes.cumsum()
    before: Ints = np.repeat((sums - hashes)[steps.offsets[:-1]], steps.lengths)
    return sums - before


def _first(steps: Steps, count: int) -> Ints:
    """The first observation, and if `count` is 2 the first action."""
    kept = np.where(steps.time == 0, steps.seen, steps.unseen + steps.action)
    return _sums(steps, _hashed(kept, 1) * (steps.time < count))


def _window(steps: Steps, length: int, actions: bool) -> Ints:
    hashes = _hashed(_both(steps) if actions else steps.seen, 2)
    window = hashes * 3
    for age in range(1, length):
        window[age:] += hashes[:-age] * (steps.time[age:] >= age) * 3 ** (age + 1)
    return window


def _set(steps: Steps, surprises: bool) -> Ints:
    """The observations so far, or those that the observation and action before did not foretell."""
    counted = np.ones(len(steps.seen), bool)
    if surprises:
        before = np.where(steps.time == 0, steps.unseen, np.roll(steps.seen, 1))
        row = numbered(before * (steps.opening + 1) + steps.action)[0]
        goes_on, some = steps.seen < steps.end, np.zeros(row.max() + 1, np.int64)
        some[row[goes_on]] = steps.seen[goes_on]
        counted = sums_by(row, goes_on & (steps.seen != some[row]))[row] > 0
    is_new, counted_at = np.zeros(len(counted), bool), np.flatnonzero(counted)
    if len(counted_at):
        is_new[
            counted_at[numbered((steps.episode * (steps.unseen + 1) + steps.seen)[counted])[1]]
        ] = 1
    return _sums(steps, _hashed(steps.seen, 3) * is_new)


SURPRISES = "which surprising observations have come"
#: What each memory holds, beside the latest observation.
MEMORIES: dict[str, Callable[[Steps], Ints]] = {
    "the first observation": partial(_first, count=1),
    "the first observation and action": partial(_first, count=2),
    "the time": lambda steps: _hashed(steps.time, 4),
    SURPRISES: partial(_set, surprises=True),
    "which observations have come": partial(_set, surprises=False),
    "how often each observation has come": lambda steps: _sums(steps, _hashed(steps.seen, 5)),
    **{
        f"the last {n} observations": partial(_window, length=n, actions=False)
        for n in (2, 3, 4, 5, 6, 8)
    },
    **{
        f"the last {n} actions and observations": partial(_window, length=n, actions=True)
        for n in (1, 2, 3, 4)
    },
}


def keys_of(steps: Steps, memories: Sequence[str]) -> Ints:
    """A hash of the observation and of what some memories hold, after each step."""
    return sum((MEMORIES[name](steps) for name in memories), _hashed(steps.seen, 0))


def contexts_of(steps: Steps, keys: Ints) -> Ints:
    """Those hashes as numbers from 0. A step that ends its episode has no context of its own."""
    return numbered(np.where(steps.seen < steps.end, keys, keys[0]))[0]


def table_losses(steps: Steps, contexts: Ints, train: Bools, held: Ints) -> tuple[Floats, Floats]:
    """The log loss of each held-out step under counts of the others: in all, and of its reward."""
    before = np.where(steps.time == 0, 0, np.roll(contexts, 1))
    row = numbered(before * (steps.opening + 1) + steps.action)[0]
    entry, first = numbered(
        (row * (steps.unseen + 1) + steps.seen) * steps.n_classes + steps.reward_class
    )
    row, seen, count = row[first], steps.seen[first], sums_by(entry, train)
    stops = seen == steps.unseen

    def total(keys: Ints, counts: Floats = count) -> Floats:
        group = numbered(keys)[0]
        return sums_by(group, counts)[group]

    shown = total(row * (steps.unseen + 1) + seen) + PRIOR / (steps.unseen + 1)
    shown /= total(row, count * ~stops) + PRIOR
    group = row * (steps.unseen + 1) + steps.outcome[first]
    paid = total(group * steps.n_classes + steps.reward_class[first]) + PRIOR / steps.n_classes
    paid /= total(group) + PRIOR
    return -np.log(paid * np.where(stops, 1, shown))[entry[held]], -np.log(paid)[entry[held]]
