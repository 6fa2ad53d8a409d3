"""Estimates over seeds, with confidence intervals that always come out the same."""

import functools
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from committed_gym.checks import Bools, Floats

RESAMPLES = 4000
# Up to this many seeds, one table of resampled ranks serves every column of every run.
_RANKED = 1024


class Estimate(NamedTuple):
    """A value and its interval, for each column. With one seed the interval is NaN."""

    value: Any
    low: Any
    high: Any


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
    return _interval(one - other, ones - others[::-1], confidence, min(len(first), len(second)))


def _interval(value: Floats, replicates: Floats, confidence: float, count: int) -> Estimate:
    if count < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    ordered = np.sort(replicates.T)
    place = (RESAMPLES - 1) * (1 - confidence) / 2
    index, beyond = int(place), place % 1
    low = ordered[..., index] + beyond * (ordered[..., index + 1] - ordered[..., index])
    high = ordered[..., -1 - index] + beyond * (ordered[..., -2 - index] - ordered[..., -1 - index])
    return Estimate(value, low, high)


def _bootstrap(values: Floats, trim: float) -> tuple[Floats, Floats]:
    """The statistic and its replicates. Both are weighted sums of the sorted values."""
    count, cut = len(values), int(trim * len(values))
    ordered = np.sort(values, axis=0)
    # Sums about the median are exact where all seeds agree.
    centre = ordered[count // 2]
    ordered = ordered - centre
    if count <= _RANKED:
        replicates = _rank_weights(count, cut) @ ordered
    else:
        columns = [np.concatenate([*_by_value(row, cut)]) for row in ordered.reshape(count, -1).T]
        replicates = np.transpose(columns).reshape(RESAMPLES, *values.shape[1:])
    return centre + ordered[cut : count - cut].mean(axis=0), centre + replicates


@functools.lru_cache(maxsize=4)
def _rank_weights(count: int, cut: int) -> Floats:
    ranks = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    ranks += count * np.arange(RESAMPLES)[:, None]
    return _weights(np.bincount(ranks.ravel(), minlength=ranks.size).reshape(ranks.shape), cut)


def _by_value(column: Floats, cut: int) -> Iterator[Floats]:
    """Replicates from how often each distinct value is drawn. Many seeds have few of them."""
    distinct, counts = np.unique(column, return_counts=True)
    random, size = np.random.default_rng(0), 10**6 // len(distinct) + 1
    for first in range(0, RESAMPLES, size):
        drawn = random.multinomial(len(column), counts / len(column), min(size, RESAMPLES - first))
        yield _weights(drawn, cut) @ distinct


def _weights(drawn: Any, cut: int) -> Floats:
    count = int(drawn[0].sum())
    if cut:
        drawn = np.diff(drawn.cumsum(axis=1).clip(cut, count - cut), axis=1, prepend=cut)
    weights: Floats = drawn / (count - 2 * cut)
    return weights
