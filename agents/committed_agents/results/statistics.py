"""Estimates over seeds, with confidence intervals that always come out the same."""

import functools
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from committed_gym._support.checks import Bools, Floats, Ints

RESAMPLES = 4000
# Up to this many seeds, one table of resampled ranks serves every column of every run.
_RANKED = 2048


class Estimate(NamedTuple):
    """A value and its interval, for each column. With one seed the interval is NaN."""

    value: Any
    low: Any
    high: Any

    def columns(self, name: str) -> dict[str, Any]:
        """Python numbers, or lists of them, under `name`, `name_low` and `name_high`."""
        names = name, f"{name}_low", f"{name}_high"
        return {key: np.asarray(part).tolist() for key, part in zip(names, self, strict=True)}


def share(successes: Bools, confidence: float = 0.95) -> Estimate:
    """The share of true rows, with Wilson's interval."""
    count, rate = len(successes), successes.mean(axis=0)
    pull = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / count
    reach = np.sqrt(pull * (rate * (1 - rate) + pull / 4))
    low, high = ((rate + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return Estimate(rate, np.where(rate == 0, 0.0, low), np.where(rate == 1, 1.0, high))


def mean(values: Floats, confidence: float = 0.95, trim: float = 0.0) -> Estimate:
    """The mean of the rows, with a percentile bootstrap interval.

    The share `trim` of the rows, rounded down, is left out at each end: 0.25 gives the
    interquartile mean.
    """
    value, replicates = _bootstrap(values, trim)
    return _interval(value, replicates, confidence, len(values))


def difference(first: Floats, second: Floats, confidence: float = 0.95) -> Estimate:
    """The mean of `first` less that of `second`, with both resampled independently."""
    (one, ones), (other, others) = _bootstrap(first, 0.0), _bootstrap(second, 0.0)
    return _interval(
        one - other, ones - others[..., ::-1], confidence, min(len(first), len(second))
    )


def _interval(value: Floats, replicates: Floats, confidence: float, count: int) -> Estimate:
    if count < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    replicates.sort()
    index, beyond = divmod((RESAMPLES - 1) * (1 - confidence) / 2, 1)
    low, high = (
        ends[..., int(index)] + beyond * (ends[..., int(index) + 1] - ends[..., int(index)])
        for ends in (replicates, replicates[..., ::-1])
    )
    return Estimate(value, low, high)


def _bootstrap(values: Floats, trim: float) -> tuple[Floats, Floats]:
    """The statistic, and its replicates along a last axis.

    In sorted values, a mean is the lowest value plus each rise times the share of draws above it.
    That share does not depend on the data, and where seeds agree there is no rise to pay for.
    """
    count, cut = len(values), int(trim * len(values))
    ordered = np.sort(values, axis=0)
    rises = np.diff(ordered, axis=0).reshape(count - 1, ordered[0].size)

    def above(below: Any) -> Any:
        return (count - cut - below.clip(cut, count - cut)) / (count - 2 * cut)

    ranks = np.flatnonzero(rises.any(axis=1))
    gains, shape = rises[ranks].T, values.shape[1:]
    # One large array, changed in place: several would cost more in page faults than in sums.
    replicates = np.empty((len(gains), RESAMPLES))
    for part, below in _draws_below(count, ranks):
        np.matmul(gains, above(below), out=replicates[:, part])
    replicates += np.reshape(ordered[0], (-1, 1))
    value = ordered[0] + (gains @ above(ranks + 1)).reshape(shape)
    return value, replicates.reshape(*shape, RESAMPLES)


def _draws_below(count: int, ranks: Ints) -> Iterator[tuple[slice, Any]]:
    """In parts: for each of `ranks` and each resample, how many draws are at that rank or below."""
    if count <= _RANKED:
        yield slice(RESAMPLES), _all_draws_below(count)[ranks]
        return
    random, size = np.random.default_rng(0), 10**6 // (len(ranks) + 1) + 1
    chances = np.diff(ranks, prepend=-1, append=count - 1) / count
    for first in range(0, RESAMPLES, size):
        drawn = random.multinomial(count, chances, min(size, RESAMPLES - first))
        yield slice(first, first + len(drawn)), drawn.cumsum(axis=1).T[:-1]


@functools.lru_cache(maxsize=4)
def _all_draws_below(count: int) -> Any:
    ranks = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    ranks += count * np.arange(RESAMPLES)[:, None]
    drawn = np.bincount(ranks.ravel(), minlength=ranks.size).reshape(ranks.shape)
    return drawn.cumsum(axis=1, dtype=np.int16).T.copy()
