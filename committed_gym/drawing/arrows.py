"""A model's transitions as arrows between the spots of its picture."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

from committed_gym.drawing import strokes
from committed_gym.drawing.layout import Layout, distinct_pairs
from committed_gym.drawing.moves import END, Line, Moves
from committed_gym.model import Model
from committed_gym.utils.checks import Floats

CHOSEN, PLAIN, FAINT = "#c00000", "#555555", "#c4c4c4"
# Past these numbers, arrows and then lines would only hide each other.
_MOST, _LINES = 300, 20_000
_HEAD = np.array([[1.6, 0], [-3.4, 1.9], [-3.4, -1.9]])  # in points, from the end of the line
_DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_DIRECTIONS |= {"west": (-1, 0), "east": (1, 0), "north": (0, -1), "south": (0, 1)}


@dataclass(frozen=True)
class Arrow:
    """The moves from one spot to another, to itself or to a square.

    Attributes:
        way: The direction that a loop or an exit would like.
        lines: Its label.
        curve, box: The room that was found for it and for its label.
        style: The colour and the dashes that stand for a label.
    """

    moves: Moves
    way: Floats | None = None
    lines: Sequence[Line] = ()
    curve: Floats = field(default_factory=lambda: np.empty((0, 2)))
    box: strokes.Box | None = None
    style: tuple[str, Any] | None = None

    @property
    def source(self) -> int:
        """The spot at its tail."""
        return int(self.moves.source[0])

    @property
    def target(self) -> int:
        """The spot at its head, or `END` or `RESTART`."""
        return int(self.moves.target[0])

    @property
    def taken(self) -> float:
        """The highest probability that the policy gives one of its actions, or NaN with none."""
        return float(self.moves.taken.max())


def is_crowded(layout: Layout) -> bool:
    """Whether its spots leave no room for arrows."""
    return layout.kind == "overview" or len(layout.places) > _MOST


def arrows_of(model: Model, layout: Layout, moves: Moves) -> list[Arrow] | None:
    """The exits, then the loops, and then the arrows between spots. None if they are too many."""
    count = len(layout.places)
    # Exits are told apart by their actions too, since each action may have its own direction.
    heads = np.where(moves.target < 0, count + 2 * moves.action + moves.target + 2, moves.target)
    pairs, which = distinct_pairs(moves.source, heads)
    links = (pairs[:, 1] < count) & (pairs[:, 0] != pairs[:, 1])
    if is_crowded(layout) or links.sum() > _MOST or len(pairs) > 10 * _MOST:
        return None
    exits = np.flatnonzero(moves.target < 0)
    sources = moves.source[exits]
    groups, middle = defaultdict(list), layout.places.mean(axis=0) + np.array([0, 0.01])
    for own in np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum())[:-1]:
        source, target, way = int(moves.source[own[0]]), int(moves.target[own[0]]), None
        if target < 0:
            # An action that may slip goes with the one that most probably leaves from there.
            rivals = own if moves.probability[own].sum() > 0.5 else exits[sources == source]
            likeliest = moves.action[rivals[moves.probability[rivals].argmax()]]
            action = model.name("action", likeliest) if target == END else ""
            way = _way_out(layout, source, action)
        elif source == target:  # a loop points away from the middle, and else up
            outward = layout.places[source] - middle
            way = tuple(outward if layout.kind == "graph" else np.sign(outward) * [0.1, 1])
        groups[source, target, way].append(own)
    arrows = [
        Arrow(moves.where(np.concatenate(own)), None if way is None else np.array(way))
        for (*_, way), own in groups.items()
    ]
    return sorted(arrows, key=lambda each: (each.target >= 0, each.way is None))


def draw_arrows(ax: Axes, arrows: Sequence[Arrow]) -> None:
    """Draw the arrows. A policy's are as thick as their actions are probable."""
    if not arrows:
        return
    arrows = sorted(arrows, key=lambda each: each.taken > 0)
    shades, dashes, widths = map(list, zip(*map(_look, arrows), strict=True))
    curves = [each.curve for each in arrows]
    lines = LineCollection(curves, colors=shades, linestyles=dashes, linewidths=widths, zorder=1)
    ax.add_collection(lines, autolim=False).set_gid("arrows")
    ways = np.array([curve[-1] - curve[-2] for curve in curves])
    ways /= np.hypot(*ways.T)[:, None]
    heads = PathCollection(
        [Path(_HEAD @ [[x, -y], [y, x]]) for x, y in ways],  # rows count downward
        sizes=0.6 + 0.5 * np.array(widths),
        offsets=np.array([curve[-1] for curve in curves]),
        offset_transform=ax.transData,
        transform=IdentityTransform(),
        facecolors=shades,
        linewidths=0,
    )
    ax.add_collection(heads, autolim=False)


def draw_squares(ax: Axes, arrows: Sequence[Arrow]) -> None:
    """Draw a black square where an arrow ends the episode, and a white one where it restarts."""
    if exits := [each for each in arrows if each.target < 0]:
        squares = np.array([strokes.square_at(each.curve) for each in exits])
        fills = ["black" if each.target == END else "white" for each in exits]
        ax.scatter(
            squares[:, 0], squares[:, 1], 25, fills, marker="s", edgecolors="black", linewidths=1
        )


def draw_lines(ax: Axes, layout: Layout, moves: Moves) -> None:
    """Too many moves for an arrow each: all as lines, or the policy's own as small darts."""
    judged = not np.isnan(moves.taken).all()
    shown = (moves.target >= 0) & (moves.source != moves.target) & (moves.taken != 0)
    lines = layout.places[distinct_pairs(moves.source[shown], moves.target[shown])[0]]
    if not 0 < len(lines) <= (_MOST * 4 if layout.kind == "overview" else _LINES):
        return
    if judged and layout.kind == "map":
        tails, shifts = lines[:, 0], 0.8 * (lines[:, 1] - lines[:, 0])
        units: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "units": "xy", "scale": 1}
        ax.quiver(*tails.T, *shifts.T, color=CHOSEN, width=0.09, zorder=3.5, **units)
    else:
        shade = CHOSEN if judged else FAINT
        ax.add_collection(LineCollection(list(lines), colors=shade, lw=0.4), autolim=False)


def label(ax: Axes, place: Any, text: str, **style: Any) -> None:
    """Text at a place, shown as typed."""
    style = {"ha": "center", "va": "center", "zorder": 4, **style}
    ax.text(place[0], place[1], text, parse_math=False, **style).set_in_layout(False)


def _look(arrow: Arrow) -> tuple[str, Any, float]:
    """Its colour, its dashes and its width."""
    if arrow.style is not None:
        return *arrow.style, 1.3
    if (taken := arrow.taken) > 0:
        return CHOSEN, "solid", 0.5 + 1.2 * taken
    return FAINT if taken == 0 else PLAIN, "solid", 0.8


def _way_out(layout: Layout, start: int, action: str) -> tuple[float, ...]:
    """A free direction in which to end an episode: the action's own where it names one."""
    place = layout.places[start]
    if layout.kind == "graph":
        return (0.92, -0.39) if place[0] >= layout.places[:, 0].mean() else (-0.92, -0.39)
    way = _DIRECTIONS.get(action.split(",")[0], (0.7, 0.7))
    crowded = (np.abs(layout.places - (place + way)).max(axis=1) < 0.2).any()
    return (0.7, 0.7) if crowded else way
