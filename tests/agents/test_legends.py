"""No legend covers a curve or its interval."""

import itertools

import numpy as np
import pytest
from matplotlib import pyplot

from committed_agents.results.plots import draw_curves, panels
from committed_agents.results.statistics import Estimate


@pytest.mark.parametrize(
    ("count", "stretched", "in_panel"),
    [(1, False, False), (18, False, False), (4, True, False), (4, False, True), (9, True, True)],
)
def test_a_legend_stays_in_its_axes_and_covers_nothing(count, stretched, in_panel):
    random, steps, lines = np.random.default_rng(count), np.arange(1, 31), {}
    for agent in range(count):
        rise = 3 - (0.5 if agent else 0.01) - 1000 * np.exp(-steps / random.uniform(0.5, 2))
        value, width = (rise, 0.001) if stretched else (random.random(30), 0.2)
        name = f"agent {agent}" + " with a long name" * (agent % 5)
        lines[name] = steps, Estimate(value, value - width, value + width)
    given = panels(["one", "two"])[1][0] if in_panel else None
    ax = draw_curves(given, lines, "return", levels={"best": 3} if stretched else None)
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    ticks = [tick.get_window_extent().padded(-2) for tick in ax.get_yticklabels()]
    pyplot.close(ax.figure)
    assert (ax.get_yscale() == "function") == stretched
    assert ax.bbox.count_contains(box.corners()) == 4
    for line in ax.lines:
        assert not line.get_transform().transform_path(line.get_path()).intersects_bbox(box, False)
    for band in ax.collections:
        assert not ax.transData.transform_path(band.get_paths()[0]).intersects_bbox(box)
    assert in_panel or not any(a.overlaps(b) for a, b in itertools.pairwise(ticks))
