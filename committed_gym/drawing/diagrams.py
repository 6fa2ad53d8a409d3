"""A small model as a textbook draws it: each arrow has its actions, probabilities and rewards."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from committed_gym.drawing import strokes
from committed_gym.drawing.arrows import CHOSEN, PLAIN, arrow, exits_of, label, square
from committed_gym.drawing.layout import Layout, distinct_pairs, state_at
from committed_gym.drawing.moves import END, Line, Moves, idle_moves, lines_of, rewards_of
from committed_gym.model import Model
from committed_gym.utils.checks import Floats

# Past these numbers of spots, arrows and lines in a label, none is tried.
_SPOTS, _ARROWS, _LINES = 30, 70, 6
# How much farther apart the spots may be put, across and down.
_STRETCHES = (1, 1), (1.4, 1), (1.4, 1.4), (2, 1.4), (2, 2), (2.8, 2), (2.8, 2.8), (4, 3)
# The inches of a unit, and those kept for the labels at the edges.
_SMALLEST, _LARGEST, _EDGES = 0.7, 1.1, (2.4, 1.2)

#: Gives the boxes of the other text in a picture, for some places and the inches of a unit.
Reserved = Callable[[Floats, float], Sequence[strokes.Box]]


@dataclass(frozen=True)
class _Arrow:
    """Its `way` is a direction, for a loop or an exit. The rest is set once there is room."""

    moves: Moves
    way: Floats | None = None
    lines: Sequence[Line] = ()
    curve: Floats | None = None
    box: strokes.Box | None = None


@dataclass(frozen=True)
class Diagram:
    """Arrows whose labels hide nothing.

    Attributes:
        layout: The spots, as far apart as that needs.
        low, high: The picture's corners.
        inches: Those of a unit. In a smaller picture the labels may collide.
        note: What the arrows leave out.
    """

    layout: Layout
    arrows: Sequence[_Arrow]
    low: Floats
    high: Floats
    inches: float
    note: str

    @property
    def looped(self) -> list[int]:
        """The spots with a loop that the policy takes."""
        loops = (a.moves for a in self.arrows if a.moves.source[0] == a.moves.target[0])
        return [int(moves.source[0]) for moves in loops if (moves.taken > 0).any()]

    def draw(self, ax: Axes) -> None:
        """Draw the arrows and their labels."""
        for each in self.arrows:
            assert each.curve is not None
            arrow(ax, each.curve, each.moves.taken.max())
            if each.moves.target[0] == END:
                square(ax, each.curve)
            for row, line in enumerate(each.lines):
                assert each.box is not None
                down = (row - (len(each.lines) - 1) / 2) * strokes.LINE / self.inches
                shade = CHOSEN if line.taken > 0 else PLAIN if line.taken == 0 else "black"
                along, across = each.box.axes
                style = {"rotation": -np.degrees(np.arctan2(*along[::-1])), "color": shade}
                label(ax, each.box.centre + down * across, line.text, size=strokes.FONT, **style)


def diagram_of(
    model: Model, layout: Layout, moves: Moves, size: Floats, reserved: Reserved
) -> Diagram | None:
    """The fullest diagram that fits in `size` inches, if any does."""
    if layout.kind == "overview" or len(layout.places) > _SPOTS or state_at(layout, model) is None:
        return None
    if len(distinct_pairs(moves.source, moves.target + 1)[0]) > _ARROWS + 2 * _SPOTS:
        return None
    span = np.ptp(layout.places, axis=0)
    # Stretching a row downward changes nothing.
    stretches = dict.fromkeys(tuple(np.where(span > 0, each, 1)) for each in _STRETCHES)
    for arrows, note in _versions(model, layout, moves):
        if len(arrows) > _ARROWS or any(len(each.lines) > _LINES for each in arrows):
            continue
        for stretch in stretches:
            inches = min(_LARGEST, *((size - _EDGES) / np.maximum(span * stretch, 1)))
            inches = max(inches, _SMALLEST)
            if ((span * stretch + 2 * strokes.REACH) * inches <= size).all():
                spread = dataclasses.replace(layout, places=layout.places * stretch)
                found = _placed(spread, arrows, inches, note, reserved)
                if found is not None and ((found.high - found.low) * inches <= size).all():
                    return found
    return None


def _versions(model: Model, layout: Layout, moves: Moves) -> Iterator[tuple[list[_Arrow], str]]:
    """The arrows with their labels and a note, from the fullest version to the barest."""

    def worded(shown: Moves) -> list[_Arrow]:
        arrows = _arrows(model, layout, shown)
        return [dataclasses.replace(each, lines=lines_of(model, each.moves)) for each in arrows]

    idle, sentence = idle_moves(model, moves)
    if idle.any() and layout.kind == "graph" and len(layout.places) <= 4:
        yield worded(moves), ""
    yield worded(moves.where(~idle)), sentence
    leaving = worded(moves.where(~moves.stays))
    unseen = "Moves that stay in place are not drawn." * bool(moves.stays.any())
    if (moves.stays & ~idle).any():
        yield leaving, unseen
    paying = [
        dataclasses.replace(each, lines=[Line(rewards_of(each.moves), -1)])
        if each.way is not None or each.moves.reward.any()
        else dataclasses.replace(each, lines=[])
        for each in leaving
    ]
    yield paying, f"The numbers are rewards. {unseen}".strip()


def _arrows(model: Model, layout: Layout, moves: Moves) -> list[_Arrow]:
    """The exits, then the loops, and then the arrows between spots."""
    groups = defaultdict(list)
    for index in np.flatnonzero(moves.target != END).tolist():
        groups[moves.source[index], moves.target[index]].append(index)
    arrows = [_Arrow(own, way) for own, way in exits_of(model, layout, moves)]
    for (source, target), indices in sorted(groups.items(), key=lambda g: g[0][0] != g[0][1]):
        # A loop points away from the middle, and else up.
        outward = layout.places[source] - layout.places.mean(axis=0) - [0, 0.01]
        way = outward if layout.kind == "graph" else np.sign(outward) * [0.1, 1]
        arrows.append(_Arrow(moves.where(np.array(indices)), way if source == target else None))
    return arrows


def _placed(
    layout: Layout, arrows: Sequence[_Arrow], inches: float, note: str, reserved: Reserved
) -> Diagram | None:
    places, placed = layout.places, []
    curves = {
        index: strokes.between(places, each.moves.source[0], each.moves.target[0])
        for index, each in enumerate(arrows)
        if each.way is None
    }
    room = strokes.Room(places, list(curves.values()))
    for taken in reserved(places, inches):
        room.take(taken.points())
    for index, each in enumerate(arrows):
        curve, box = curves.get(index), None
        if each.lines:
            half = strokes.half_of((line.text for line in each.lines), inches)
            if each.way is None:
                box = room.beside(curves[index], half)
            else:
                place, ends = places[each.moves.source[0]], each.moves.target[0] == END
                curve, box = room.spur(place, each.way, ends, half) or (None, None)
            if box is None:
                return None
        placed.append(dataclasses.replace(each, curve=curve, box=box))
    return Diagram(layout, placed, *room.bounds(), inches, note)
