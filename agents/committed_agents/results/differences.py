"""One agent against another: by how much it is better, and how often."""

import math
from dataclasses import dataclass

import numpy as np

from committed_agents.results.statistics import CONFIDENCE, Estimate, stratified
from committed_gym.utils import terminal
from committed_gym.utils.checks import Floats
from committed_gym.utils.files import Row

# Scores that differ by less than this share of the largest differ only by rounding.
_TIE = 1e-9


@dataclass(frozen=True, repr=False)
class Difference(terminal.Printable):
    """Two agents side by side. Each estimate is a named tuple `(value, low, high)`.

    Attributes:
        agent, minus: Their names.
        mean: The mean score of `agent` less that of `minus`.
        improvement: The probability that a run of `agent` beats a run of `minus` on the same task.
            A tie counts as half.
    """

    agent: str
    minus: str
    mean: Estimate
    improvement: Estimate

    @property
    def row(self) -> Row:
        """All of that as plain data."""
        names = {"agent": self.agent, "minus": self.minus}
        return names | self.mean.columns("difference") | self.improvement.columns("improvement")

    def _parts(self) -> list[terminal.Part]:
        return [[shown(self.row)]]


def shown(row: Row, style: str = ".4g") -> Row:
    """`Difference.row` as cells for the reader."""
    return {
        "agent": row["agent"],
        "minus": row["minus"],
        "difference": terminal.interval(row, "difference", style),
        "probability of improvement": terminal.interval(row, "improvement", ".2f"),
    }


def improvement(first: Floats, second: Floats, confidence: float = CONFIDENCE) -> Estimate:
    """The probability of improvement of Agarwal et al. 2021, from scores of shape (seeds, tasks).

    It is the Mann-Whitney statistic, averaged over the tasks. Its spread is that of each run's
    share of wins (DeLong et al. 1988), and of one more run that goes from all wins to none.
    """
    tie = _TIE * np.maximum(np.abs(first).max(axis=0), np.abs(second).max(axis=0))
    wins, losses = _beaten(first, second, tie), _beaten(second, first, tie)
    parts = [wins / wins.size, -losses / losses.size]
    farthest = 1 / math.sqrt(wins.size * losses.size)
    return stratified(float(wins.mean()), parts, farthest, (0, 1), confidence)


def _beaten(scores: Floats, others: Floats, tie: Floats) -> Floats:
    """For each run, the share of the other agent's runs on its task that it beats."""
    counts = [
        rivals.searchsorted(own - margin) + rivals.searchsorted(own + margin, side="right")
        for own, rivals, margin in zip(scores.T, np.sort(others.T), tie, strict=True)
    ]
    return np.asarray(np.array(counts).T / (2 * len(others)))
