"""How often a benchmark's 95% intervals hold the truth, on made-up scores.

It prints the table in docs/benchmark.md, or with the argument `pairs` the same for the difference
of two agents and the probability of improvement.
"""

import sys

import numpy as np
from scipy import stats

from committed_agents.results.differences import improvement
from committed_agents.studies.benchmarks import aggregates

STUDIES = 4000
SIZES = ((3, 10), (3, 30), (10, 10), (10, 30))  # seeds and tasks


def scores(kind, level, draw, *shape):
    """Runs on tasks that each have their own `level`."""
    noise, luck = draw.normal(size=(*shape, len(level))), draw.random((*shape, len(level)))
    return {
        "normal": level + noise / 10,
        "all or nothing": 1.0 * (luck < level),
        "8% of runs collapse": np.where(luck < 0.08, 0.1, 0.5 + level / 2 + noise / 100),
    }[kind].clip(0, 1)


def coverage(kind, seeds, tasks):
    draw = np.random.default_rng(1)
    level = draw.random(tasks)
    many, studies = scores(kind, level, draw, 50_000), scores(kind, level, draw, STUDIES, seeds)
    truths = many.mean(), stats.trim_mean(many, 0.25, axis=None)
    estimates = aggregates.mean, aggregates.interquartile_mean
    for estimate, truth in zip(estimates, truths, strict=True):
        _, low, high = np.array([estimate(study) for study in studies]).T
        yield np.mean(((low <= truth) & (truth <= high))[~np.isnan(low)])


def pair_coverage(kind, seeds, tasks):
    draw = np.random.default_rng(1)
    level = draw.random(tasks)
    levels = level, (level + draw.normal(-0.1, 0.15, tasks)).clip(0, 1)
    many = [scores(kind, own, draw, 20_000) for own in levels]
    studies = [[scores(kind, own, draw, seeds) for own in levels] for _ in range(STUDIES // 4)]
    for estimate in aggregates.difference, improvement:
        truth, (_, low, high) = estimate(*many).value, np.array([estimate(*s) for s in studies]).T
        yield np.mean(((low <= truth) & (truth <= high))[~np.isnan(low)])


measure = pair_coverage if sys.argv[1:] == ["pairs"] else coverage
print("| scores |", " | ".join(f"{seeds} seeds, {tasks} tasks" for seeds, tasks in SIZES), "|")
print("| --- " * (len(SIZES) + 1) + "|")
for kind in ("normal", "all or nothing", "8% of runs collapse"):
    cells = (", ".join(f"{share:.0%}" for share in measure(kind, *size)) for size in SIZES)
    print(f"| {kind} |", " | ".join(cells), "|")
