"""Learning curves."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from committed_agents.results.statistics import Estimate
from committed_gym._support import checks
from committed_gym._support.files import PathLike, replacing

_DASHES = ("-", "--", ":", "-.")


def draw_curves(
    ax: Axes | None,
    lines: Mapping[str, tuple[Any, Estimate]],
    label: str,
    share: bool = False,
    styles: Mapping[str, Mapping[str, Any]] | None = None,
    legend: bool = True,
) -> Axes:
    """Draw each named (steps, estimate) as a line in a band, on `ax` or a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(5.5, 3.6), layout="constrained")[1]
    handles = []
    for index, (name, (steps, estimate)) in enumerate(lines.items()):
        style = styles[name] if styles else {"linestyle": style_of(index)["linestyle"]}
        marker = "o" if len(steps) == 1 else None
        handles += ax.plot(steps, estimate.value, marker=marker, label=_plain(name), **style)
        shade = handles[-1].get_color()
        ax.fill_between(steps, estimate.low, estimate.high, color=shade, alpha=0.2, lw=0)
    every = np.concatenate([steps for steps, _ in lines.values()])
    # Evenly spaced checkpoints read best on a linear axis.
    if every.max() > 20 * every.min() and np.median(every) < every.max() / 4:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set(xlabel="steps", ylabel=label)
    if share:
        ax.set_ylim(-0.03, 1.03)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    if legend:
        ax.legend(handles, [_plain(name) for name in lines], frameon=False, fontsize="small")
    return ax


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
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.85 / width, "right": 1 - 0.2 / width, "wspace": 0.27, "hspace": 0.42}
    grid = figure.add_gridspec(rows, columns, bottom=0.6 / height, top=1 - 0.5 / height, **margins)
    axes = [figure.add_subplot(grid[index]) for index in range(len(titles))]
    for ax, title in zip(axes, titles, strict=True):
        lines = textwrap.wrap(checks.printable(title), 52)
        ax.set_title("\n".join(map(_plain, lines)), fontsize="medium", y=1.0)
    return figure, axes


def save(figure: Any, path: PathLike) -> None:
    """Write a PNG file."""
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=120, pil_kwargs={"compress_level": 3})


def _plain(text: str) -> str:
    """Text that matplotlib shows as typed, and never as mathematics."""
    return checks.printable(text).replace("$", r"\$")
