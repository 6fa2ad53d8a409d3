"""Scores over many tasks (Agarwal et al. 2021, Deep RL at the Edge of the Statistical Precipice).

Each function takes scores of shape (seeds, tasks), and clips them to 0 and 1. The tasks are fixed
and only the seeds are random, so an interval counts the spread within each task and not the spread
between tasks: it is stratified by task.
"""

import numpy as np

from committed_agents.results.statistics import Estimate, stratified
from committed_gym.utils.checks import Floats

# Scores that are this close differ only by rounding.
_ROUNDING = 1e-9


def mean(scores: Floats) -> Estimate:
    """The mean over tasks and seeds."""
    scores = scores.clip(0, 1)
    farthest = _farthest(scores) / scores.size
    return stratified(float(scores.mean()), [scores / scores.size], farthest, (0, 1))


def difference(first: Floats, second: Floats) -> Estimate:
    """The mean of `first` less that of `second`, which may have another number of seeds."""
    first, second = first.clip(0, 1), second.clip(0, 1)
    parts = [first / first.size, -second / second.size]
    farthest = max(_farthest(scores) / scores.size for scores in (first, second))
    return stratified(float(first.mean() - second.mean()), parts, farthest, (-1, 1))


def interquartile_mean(scores: Floats) -> Estimate:
    """The mean of all runs but the lowest and the highest quarter, each rounded down."""
    scores, cut = scores.clip(0, 1), scores.size // 4
    middle = np.sort(scores, axis=None)[cut : scores.size - cut]
    # As in Yuen's interval, a trimmed run moves the result as if it lay at the edge of the middle.
    parts = scores.clip(middle[0], middle[-1])
    farthest = _farthest(parts) and min(_farthest(scores), middle[-1] - middle[0])
    return stratified(float(middle.mean()), [parts / len(middle)], farthest / len(middle), (0, 1))


def profile(scores: Floats, thresholds: Floats) -> Estimate:
    """For each threshold, the share of runs that score above it."""
    shares = [mean((scores.clip(0, 1) > threshold) * 1.0) for threshold in thresholds]
    return Estimate(*np.array(shares).T)


def curve(scores: Floats) -> Estimate:
    """The mean at each checkpoint, of scores with the shape (seeds, tasks, checkpoints)."""
    return Estimate(*np.array([mean(layer) for layer in np.moveaxis(scores, 2, 0)]).T)


def _farthest(scores: Floats) -> float:
    """The largest distance of a run from the mean of the other runs on its task."""
    seeds, distance = len(scores), float(np.abs(scores - scores.mean(axis=0)).max())
    return 0.0 if distance < _ROUNDING else distance * seeds / (seeds - 1)
