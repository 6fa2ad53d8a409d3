"""A y axis on which the differences between final returns can be seen.

Early policies may be hundreds of times worse than the gap between the learned ones. An axis that
shows them all in proportion would draw every learned policy on one line.
"""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, Formatter

from committed_agents.results.statistics import Estimate

_LOST = 0.05  # a gap that takes a smaller share of the axis is hard to see
_NEGLIGIBLE = 1e-5  # and one that takes less than this is not worth the change
_ROOM = 4  # a zoomed axis is this many times as long as the largest gap


def fit(ax: Axes, curves: Sequence[Estimate], levels: Sequence[float]) -> None:
    """Zoom in on the final values, or where they lie too far apart for that, stretch the top."""
    curves = [curve for curve in curves if np.isfinite(curve.value[-1])]
    if not curves:
        return
    finals = [curve.value[-1] for curve in curves]
    top = max(*finals, *levels, -math.inf)
    bottom = min(*(np.nanmin(curve.value) for curve in curves), *levels, math.inf)
    highest = max(top, *(np.nanmax(curve.value) for curve in curves))
    whole = highest - bottom
    # A gap within a curve's own interval may be noise, and earns no room.
    marks = [*levels, *(curve.value[-1] for curve in curves if not curve.high[-1] >= top)]
    gaps = [top - mark for mark in marks if top - mark > _NEGLIGIBLE * whole]
    if not gaps or min(gaps) >= _LOST * whole:
        return
    # Each curve keeps at least half of its points in view.
    floor = min(top - _ROOM * max(gaps), *finals, *(np.nanmedian(c.value) for c in curves))
    floor = max(floor, bottom)
    if levels and min(gaps) < _LOST / 2 * (highest - floor) and highest - top <= min(gaps):
        _stretch(ax, top, min(gaps), bottom)
    elif floor > bottom:
        margin = 0.08 * (highest - floor)
        ax.set_ylim(floor - margin, highest + margin)


def _stretch(ax: Axes, top: float, gap: float, bottom: float) -> None:
    """An axis that is linear within `gap` of the top, and logarithmic in the distance beyond."""
    ax.set_yscale(
        "function",
        functions=(lambda y: np.arcsinh((y - top) / gap), lambda z: top + gap * np.sinh(z)),
    )
    depth = math.asinh((top - bottom) / gap)
    ax.set_ylim(top - gap * math.sinh(1.04 * depth), top + gap * math.sinh(0.15 * depth))
    first, last = math.floor(math.log10(gap) + 0.3), math.floor(math.log10(top - bottom))
    # The label of a tick that is too near the top would cover the top's own.
    powers = [p for p in range(first, last + 1) if math.asinh(10.0**p / gap) > 0.08 * depth]
    ticks = [round(top - 10.0**power, 1 - power) for power in powers]
    ax.yaxis.set_major_locator(FixedLocator([round(top, 1 - first) + 0.0, *ticks]))
    ax.yaxis.set_major_formatter(lambda tick, _: Formatter.fix_minus(f"{tick:g}"))
    ax.set_ylabel(f"{ax.get_ylabel()} (stretched near the top)")
