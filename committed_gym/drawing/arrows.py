"""A model's transitions as arrows between the spots of its picture."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from committed_gym.drawing import strokes
from committed_gym.drawing.layout import Layout, distinct_pairs
from committed_gym.drawing.moves import END, Moves, rewards_of
from committed_gym.model import Model
from committed_gym.utils.checks import Floats, Ints

CHOSEN, PLAIN, FAINT = "#c00000", "#555555", "#c4c4c4"
# Past these numbers, labels, then arrows and then lines would only hide each other.
_LABELLED, _ARROWS, _LINES = 16, 300, 20_000
_DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_DIRECTIONS |= {"west": (-1, 0), "east": (1, 0), "north": (0, -1), "south": (0, 1)}


def draw_moves(ax: Axes, layout: Layout, model: Model, moves: Moves) -> None:
    """Draw moves with no words, but for the rewards of a few ends."""
    moving = moves.where((moves.target != END) & (moves.source != moves.target))
    pairs, which = distinct_pairs(moving.source, moving.target)
    judged = not np.isnan(moves.taken).all()
    taken = _largest(which, moving.taken, len(pairs)) if judged else None
    if layout.kind == "overview" or len(pairs) > _ARROWS or len(layout.places) > _ARROWS:
        _draw_lines(ax, layout, pairs, taken)
        return
    curves = [strokes.between(layout.places, start, stop) for start, stop in pairs]
    for index, curve in enumerate(curves):
        arrow(ax, curve, np.nan if taken is None else taken[index])
    exits, room = exits_of(model, layout, moves), strokes.Room(layout.places, curves)
    for own, wanted in exits:
        place = layout.places[own.source[0]]
        free = room.spur(place, wanted, True, np.full(2, 0.1)) if len(exits) <= _LABELLED else None
        curve = strokes.out_of(place, wanted) if free is None else free[0]
        way = (curve[0] - place) / strokes.RADIUS
        arrow(ax, curve, own.taken.max())
        square(ax, curve)
        if len(exits) <= _LABELLED:
            sideways = "center" if abs(way[0]) < 0.3 else "left" if way[0] > 0 else "right"
            place = strokes.square_at(curve) + (0.2 if sideways == "center" else 0.1) * way
            label(ax, place, rewards_of(own), size=strokes.FONT, ha=sideways)


def exits_of(model: Model, layout: Layout, moves: Moves) -> list[tuple[Moves, Floats]]:
    """The moves that end an episode, by their spot and their direction."""
    ends, groups = moves.where(moves.target == END), defaultdict(list)
    leaving, which = distinct_pairs(ends.source, ends.action)
    for index, (start, action) in enumerate(leaving if len(leaving) <= _ARROWS else ()):
        groups[start, _way_out(layout, start, model.name("action", action))].append(index)
    return [(ends.where(np.isin(which, own)), np.array(way)) for (_, way), own in groups.items()]


def arrow(ax: Axes, curve: Floats, taken: float) -> None:
    """An arrow, as thick as the policy's action is probable. `taken` is NaN with no policy."""
    codes = [Path.MOVETO] + [Path.CURVE3 if len(curve) == 3 else Path.CURVE4] * (len(curve) - 1)
    patch = FancyArrowPatch(path=Path(curve, codes), arrowstyle="-|>", mutation_scale=8)
    shade = CHOSEN if taken > 0 else FAINT if taken == 0 else PLAIN
    patch.set(color=shade, lw=0.5 + 1.2 * taken if taken > 0 else 0.8, in_layout=False)
    ax.add_artist(patch).set_zorder(2 if taken > 0 else 1)


def square(ax: Axes, curve: Floats) -> None:
    """The end of an episode, at the head of its arrow."""
    ax.plot(*strokes.square_at(curve), "s", color="black", markersize=5)


def label(ax: Axes, place: Any, text: str, **style: Any) -> None:
    """Text at a place, shown as typed."""
    style = {"ha": "center", "va": "center", "zorder": 4, **style}
    ax.text(place[0], place[1], text, parse_math=False, **style).set_in_layout(False)


def _largest(groups: Ints, values: Floats, count: int) -> Floats:
    largest = np.zeros(count)
    np.maximum.at(largest, groups, values)
    return largest


def _draw_lines(ax: Axes, layout: Layout, pairs: Ints, taken: Floats | None) -> None:
    """Too many moves for an arrow each: all as lines, or the policy's own as small darts."""
    lines = layout.places[pairs if taken is None else pairs[taken > 0]]
    if not 0 < len(lines) <= (_ARROWS * 4 if layout.kind == "overview" else _LINES):
        return
    if taken is not None and layout.kind == "map":
        tails, shifts = lines[:, 0], 0.8 * (lines[:, 1] - lines[:, 0])
        units: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1}
        ax.quiver(*tails.T, *shifts.T, color=CHOSEN, width=0.09, zorder=3.5, **units)
    else:
        shade = FAINT if taken is None else CHOSEN
        ax.add_collection(LineCollection(list(lines), colors=shade, lw=0.4), autolim=False)


def _way_out(layout: Layout, start: int, action: str) -> tuple[float, ...]:
    """A free direction in which to end an episode: the action's own where it names one."""
    place = layout.places[start]
    if layout.kind == "graph":
        return (0.92, -0.39) if place[0] >= layout.places[:, 0].mean() else (-0.92, -0.39)
    way = _DIRECTIONS.get(action.split(",")[0], (0.7, 0.7))
    crowded = (np.abs(layout.places - (place + way)).max(axis=1) < 0.2).any()
    return (0.7, 0.7) if crowded else way
