"""The picture of a ladder."""

import math

import numpy as np
from matplotlib.axes import Axes

from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.drawing.figures import axes_or_new

_FORGETS, _REMEMBERS, _BEYOND = "#D55E00", "#0072B2", "#8A8A8A"
# A return is left off the scale if it lies this many times further out than the others span.
_FAR, _FAR_FRAME = 8, 3


def plot_rungs(rungs: dict[str, Optimum], label: str, ax: Axes | None) -> Axes:
    """A line and a dot for each rung, from the lowest kind of policy at the bottom."""
    ax = axes_or_new(ax, (6.4, 1.0 + 0.36 * len(rungs)))
    low, high = _limits([rung.value for rung in rungs.values()])
    # Random play and the hidden state only frame what an agent can aim for.
    colours = [_BEYOND, _FORGETS, _FORGETS, *[_REMEMBERS] * (len(rungs) - 4), _BEYOND]
    band = None
    for y, (rung, colour) in enumerate(zip(rungs.values(), colours, strict=True)):
        x, reach = np.clip([rung.value, rung.upper_bound], low, high)
        text = f"{rung.value + 0.0:.4g}".replace("-", "−").replace("inf", "∞")
        if rung.policy is None and not rung.certified:
            text = "not worked out"
        elif not rung.certified:
            band = ax.barh(y, reach - x, 0.5, x, color=colour, alpha=0.16, linewidth=0)
        marker = "<" if rung.value < low else ">" if rung.value > high else "o"
        text += " (off the scale)" * (marker == "<" and math.isfinite(rung.value))
        ax.plot([low, x], [y, y], color=colour, linewidth=2.5, solid_capstyle="butt")
        ax.plot(x, y, marker, color=colour, markersize=8, clip_on=False, zorder=3)
        ax.annotate(text, (x, y), (8, -0.5), textcoords="offset points", va="center")
    ax.set_yticks(range(len(rungs)), list(rungs))
    ax.set(xlim=(low, high), ylim=(-0.6, len(rungs) - 0.4), xlabel=label)
    ax.tick_params(axis="y", length=0, pad=8)
    ax.spines[["top", "right"]].set_visible(False)
    if band is not None:
        ax.set_title("shaded: a better policy may exist", loc="right", size="small", color="0.4")
    return ax


def _limits(values: list[float]) -> tuple[float, float]:
    """A range in which the differences between agents can be seen, with room for the labels."""
    shown = sorted({float(f"{value:.4g}") for value in values[1:-1] if math.isfinite(value)})
    while len(shown) > 2 and shown[1] - shown[0] > _FAR * (shown[-1] - shown[1]):
        shown.pop(0)
    reach = _FAR_FRAME * (shown[-1] - shown[0]) if len(shown) > 1 else math.inf
    for value in filter(math.isfinite, (values[0], values[-1])):
        if not shown or min(abs(value - other) for other in shown) <= reach:
            shown.append(value)
    low, high = min(shown, default=0.0), max(shown, default=0.0)
    margin = 0.2 * (high - low if high - low > 1e-3 * abs(high) else abs(high) or 1.0)
    return low - margin, high + margin
