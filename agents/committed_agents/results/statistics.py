"""Estimates over seeds, with confidence intervals. Seeds are rows; each column stands alone."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from committed_gym.utils.checks import Bools, Floats

#: The probability that an interval covers the truth, unless the user chooses another.
CONFIDENCE = 0.95

# Numbers that differ by less than this share of their size differ only by rounding.
_ROUNDING = 1e-12
# With these numbers of seeds, Yuen's 95% interval covers less than 94% of normal samples. There
# it is asked to miss a fifth less often.
_YUEN_FALLS_SHORT = (4, 5, 8, 9, 12)
# So does Welch's where one side has up to this many seeds and the other has more.
_WELCH_FALLS_SHORT = 4


class Estimate(NamedTuple):
    """A value and its interval, for each column.

    The interval is NaN where the seeds say nothing of the spread: there is one, or all agree.
    """

    value: Any
    low: Any
    high: Any

    def columns(self, name: str) -> dict[str, Any]:
        """Python numbers, or lists of them, under `name`, `name_low` and `name_high`."""
        names = name, f"{name}_low", f"{name}_high"
        return {key: np.asarray(part).tolist() for key, part in zip(names, self, strict=True)}


def share(successes: Bools, confidence: float = CONFIDENCE) -> Estimate:
    """The share of true rows, with Wilson's interval."""
    from scipy.special import ndtri

    count, rate = len(successes), successes.mean(axis=0)
    pull = ndtri((1 + confidence) / 2) ** 2 / count
    margin = np.sqrt(pull * (rate * (1 - rate) + pull / 4))
    low, high = ((rate + pull / 2 + sign * margin) / (1 + pull) for sign in (-1, 1))
    return Estimate(rate, np.where(rate == 0, 0.0, low), np.where(rate == 1, 1.0, high))


def mean(values: Floats, confidence: float = CONFIDENCE, trim: float = 0.0) -> Estimate:
    """The mean of the rows, with Student's t interval.

    The share `trim` of the rows, rounded down, is left out at each end, and the interval is then
    Yuen's. 0.25 gives the interquartile mean.
    """
    if trim and len(values) in _YUEN_FALLS_SHORT:
        confidence += (1 - confidence) / 5
    return _student(*moments(values, trim), confidence)


def difference(first: Floats, second: Floats, confidence: float = CONFIDENCE) -> Estimate:
    """The mean of `first` less that of `second`, with Welch's interval."""
    (one, ones, one_freedom), (other, others, other_freedom) = moments(first), moments(second)
    variance = ones + others
    with np.errstate(invalid="ignore"):
        freedom = 1 / (
            (ones / variance) ** 2 / one_freedom + (others / variance) ** 2 / other_freedom
        )
    if len(first) != len(second) and min(len(first), len(second)) <= _WELCH_FALLS_SHORT:
        freedom = min(one_freedom, other_freedom)  # Hsu's choice, which never covers too little
    return _student(one - other, variance, freedom, confidence)


def stratified(
    value: float,
    parts: Sequence[Floats],
    farthest: float,
    bounds: tuple[float, float],
    confidence: float = CONFIDENCE,
) -> Estimate:
    """Welch and Satterthwaite's t interval, for a value that varies like the sum of all `parts`.

    Each has the shape (seeds, tasks), and only the spread within a task counts. Failures are rare
    and large, so few seeds tend to show too little spread. Two things make up for that. The spread
    counts one more run, as far out as the `farthest`, much as Agresti and Coull add trials to a
    share. And the end toward which the runs are skewed moves out, by the first term of the
    Cornish-Fisher expansion.
    """
    if min(map(len, parts)) == 1 or farthest == 0:
        return Estimate(value, math.nan, math.nan)
    variances = np.concatenate([len(part) * part.var(axis=0, ddof=1) for part in parts])
    freedoms = np.concatenate([np.full(part.shape[1], len(part) - 1) for part in parts])
    freedom = freedoms.sum()
    if variances.sum() > _ROUNDING * farthest**2:
        freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()
    t, spread = float(critical_t(freedom, confidence)), math.sqrt(variances.sum() + farthest**2)
    cubes = sum(np.sum((part - part.mean(axis=0)) ** 3) for part in parts)
    skew = float(cubes / spread**2 * (2 * t**2 + 1) / 6)
    low, high = value - t * spread + min(skew, 0), value + t * spread + max(skew, 0)
    return Estimate(value, max(low, bounds[0]), min(high, bounds[1]))


def moments(values: Floats, trim: float = 0.0) -> tuple[Any, Any, int]:
    """The trimmed mean, its squared standard error, and the degrees of freedom (Yuen 1974)."""
    values = np.asarray(values, dtype=np.float64)
    cut = int(trim * len(values))
    kept = np.sort(values, axis=0)[cut:-cut] if cut else values
    count, low, high = len(kept), kept.min(axis=0), kept.max(axis=0)
    agree = high - low <= _ROUNDING * np.abs(high)
    winsorized = values.clip(low, high)
    squares = np.where(agree, 0.0, winsorized.var(axis=0) * len(values))
    value = np.where(agree, high, kept.mean(axis=0))
    # A seed with no value leaves none for the column, even where sorting would trim it away.
    value = np.where(np.isnan(squares), np.nan, value)[()]
    return value, squares / (count * (count - 1) or math.nan), count - 1


def sampling_error(errors: Floats) -> Any:
    """The standard error that the rows' own standard errors give to their mean."""
    return np.sqrt(np.square(errors).sum(axis=0)) / len(errors)


def critical_t(freedom: Any, confidence: float = CONFIDENCE) -> Any:
    """The standard errors on each side of a t interval with these degrees of freedom."""
    from scipy.special import stdtrit  # scipy.stats would take ten times as long to import

    return stdtrit(freedom, (1 + confidence) / 2)


def _student(value: Any, variance: Any, freedom: Any, confidence: float) -> Estimate:
    margin = critical_t(freedom, confidence) * np.sqrt(np.where(variance, variance, np.nan))
    return Estimate(value, value - margin, value + margin)
