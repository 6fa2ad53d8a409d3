"""Learning curves."""

import itertools
import math
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from committed_agents.results import y_axis
from committed_agents.results.statistics import Estimate
from committed_gym.drawing.figures import add_clear_legend, axes_or_new, new_figure, plain, save
from committed_gym.utils import checks

__all__ = ["draw_band", "draw_curves", "panels", "save", "shades", "style_of", "wrapped"]

_DASHES = ("-", "--", ":", "-.")
_LEVELS: list[dict[str, Any]] = [
    {"color": shade, "dashes": dashes}
    for shade in ("black", "0.55")
    for dashes in ((5, 2), (1, 1.5), (6, 1.5, 1, 1.5))
]
_LABEL = 48  # characters in a line of a legend or a title


def draw_curves(
    ax: Axes | None,
    lines: Mapping[str, tuple[Any, Estimate]],
    label: str,
    share: bool = False,
    styles: Mapping[str, Mapping[str, Any]] | None = None,
    legend: bool = True,
    levels: Mapping[str, float] | None = None,
    zoom: bool = True,
) -> Axes:
    """Draw each named (steps, estimate) as a line in a band, on `ax` or a new figure.

    `levels` are named horizontal lines. A `share` runs from 0 to 1. For anything else, `zoom` lets
    the y axis favour the differences between the final values.
    """
    levels, handles = levels or {}, []
    names = [wrapped(name) for name in (*lines, *levels)]
    rows = sum(1 + name.count("\n") for name in names)
    ax = axes_or_new(ax, (5.5, 3.6 + 0.2 * min(max(rows - 8, 0), 30)))  # room for a long legend
    for index, (name, (steps, estimate)) in enumerate(lines.items()):
        style = styles[name] if styles else {"linestyle": style_of(index)["linestyle"]}
        marker = "o" if len(steps) == 1 else None
        handles += ax.plot(steps, estimate.value, marker=marker, label=plain(name), **style)
        draw_band(ax, steps, estimate, handles[-1].get_color())
    for (name, value), style in zip(levels.items(), itertools.cycle(_LEVELS)):
        handles.append(ax.axhline(value, lw=1, label=plain(name), zorder=2.5, **style))
    every = np.concatenate([steps for steps, _ in lines.values()])
    # Evenly spaced checkpoints read best on a linear axis.
    if every.max() > 20 * every.min() and np.median(every) < every.max() / 4:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    elif every.max() - every.min() < 10:
        ax.set_xticks(np.unique(every))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set(xlabel="steps", ylabel=label)
    if share:
        ax.set_ylim(-0.03, 1.03)
    elif zoom:
        y_axis.fit(ax, [estimate for _, estimate in lines.values()], list(levels.values()))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    if legend:
        add_clear_legend(ax, handles, names)
    return ax


def draw_band(ax: Axes, x: Any, estimate: Estimate, color: Any, alpha: float = 0.2) -> None:
    """Shade the intervals. Where the seeds agree the band narrows to the line, with no hole."""
    low, high = (np.where(np.isnan(end), estimate.value, end) for end in estimate[1:])
    if len(x) == 1:
        ax.vlines(x, low, high, color=color)
    else:
        ax.fill_between(x, low, high, color=color, alpha=alpha, lw=0)


def style_of(index: int) -> dict[str, Any]:
    """A colour and dash for the line with this number, to keep it the same across panels."""
    return {"color": f"C{index % 10}", "linestyle": _DASHES[index // 10 % 4]}


def shades(count: int) -> list[Any]:
    """Colours for lines that have an order."""
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))


def panels(titles: list[str], columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure with a titled panel for each title. Fixed margins spare a second rendering."""
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    width, height = 4.9 * columns, 3.7 * rows
    figure = new_figure((width, height), shown=False, layout=None)
    margins = {"left": 0.85 / width, "right": 1 - 0.2 / width, "wspace": 0.27, "hspace": 0.42}
    grid = figure.add_gridspec(rows, columns, bottom=0.6 / height, top=1 - 0.5 / height, **margins)
    axes = [figure.add_subplot(grid[index]) for index in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(wrapped(title), fontsize="medium", y=1.0)
    return figure, axes


def wrapped(text: str) -> str:
    """A name as the lines of a legend or a title."""
    return "\n".join(map(plain, textwrap.wrap(checks.printable(text), _LABEL)))
