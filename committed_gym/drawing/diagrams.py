"""A model as a textbook draws it: each arrow has its actions, probabilities and rewards.

Where those words do not fit beside the arrows, each distinct label gets a colour and a dash, and a
key beneath the drawing has the words.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes

from committed_gym.drawing import strokes, words
from committed_gym.drawing.arrows import (
    CHOSEN,
    PLAIN,
    Arrow,
    arrows_of,
    draw_arrows,
    draw_squares,
    is_crowded,
    label,
)
from committed_gym.drawing.layout import Layout, state_at
from committed_gym.drawing.moves import RESTART, Line, Moves, idle_moves, with_restarts
from committed_gym.model import Model
from committed_gym.utils.checks import Floats
from committed_gym.utils.indexing import sums_by

# Past these numbers of spots, arrows and lines in a label, no labels are tried.
_SPOTS, _ARROWS, _LINES = 30, 70, 6
# How much farther apart the spots may be put, across and down.
_STRETCHES = (1, 1), (1.4, 1), (1.4, 1.4), (2, 1.4), (2, 2), (2.8, 2), (2.8, 2.8), (4, 3)
# The inches of a unit, and those kept for the labels at the edges.
_SMALLEST, _LARGEST, _EDGES = 0.7, 1.1, np.array([2.4, 1.2])
_SHADES = "#0050A0", "#E69F00", "#009E73", "#B5309B", "#56B4E9", "#7A4A10"
_STYLES = [(shade, dashes) for dashes in ("solid", (0, (3, 1.5)), "dotted") for shade in _SHADES]
_SAMPLE = 0.5  # the inches of an arrow in the key, with the gap after it
_KEY = 150  # the most characters in a line of the key
# The labels of a key, from the fullest to the barest.
_LEFT_OUT = {
    words.lines_of: [],
    words.paying_lines_of: ["the probabilities"],
    words.action_lines_of: ["the probabilities and the rewards"],
}
_NAME = "#1f3f8f"


@dataclass(frozen=True)
class Diagram:
    """Arrows, and names of spots, that hide nothing.

    Attributes:
        layout: The spots, as far apart as that needs.
        low, high: The picture's corners.
        inches: Those of a unit. In a smaller picture the labels may collide.
        notes: What the arrows leave out.
        key: An arrow for each style, with the words that it stands for.
    """

    layout: Layout
    arrows: Sequence[Arrow]
    names: Sequence[tuple[str, strokes.Box]]
    low: Floats
    high: Floats
    inches: float
    notes: Sequence[str] = ()
    key: Sequence[Arrow] = ()

    @property
    def looped(self) -> list[int]:
        """The spots with a loop that the policy takes."""
        return [a.source for a in self.arrows if a.source == a.target and a.taken > 0]

    def draw(self, ax: Axes) -> None:
        """Draw the arrows and all the words."""
        draw_arrows(ax, [*self.arrows, *self.key])
        draw_squares(ax, self.arrows)
        for name, box in self.names:
            label(ax, box.centre, name, size=strokes.FONT, color=_NAME)
        for each in self.key:
            place = each.curve[-1] + np.array([0.12 / self.inches, 0])
            label(ax, place, each.lines[0].text, size=strokes.FONT, ha="left")
        for each in self.arrows:
            for row, line in enumerate(each.lines):
                assert each.box is not None
                down = (row - (len(each.lines) - 1) / 2) * strokes.LINE / self.inches
                shade = CHOSEN if line.taken > 0 else PLAIN if line.taken == 0 else "black"
                along, across = each.box.axes
                style = {"rotation": -np.degrees(np.arctan2(*along[::-1])), "color": shade}
                label(ax, each.box.centre + down * across, line.text, size=strokes.FONT, **style)


def diagram_of(
    model: Model, layout: Layout, moves: Moves, names: Sequence[str], size: Floats
) -> Diagram | None:
    """The fullest diagram for `size` inches, with `names` by its spots, unless it is too large."""
    if is_crowded(layout):
        return None
    # The probabilities of states that share a spot cannot be told apart.
    apart = state_at(layout, model) is not None
    if apart:
        moves = with_restarts(moves, sums_by(layout.spot, model.start, len(layout.places)))
    idle, usual = idle_moves(moves)
    if (arrows := arrows_of(model, layout, moves.where(~idle))) is None:
        return None
    restart = ["After a white square, the next state is drawn as at the start."] * (
        RESTART in moves.target
    )
    notes = restart + [words.idle_note(model, usual)] * bool(idle.any())
    tagged = np.unique(moves.source[(moves.taken > 0) & moves.stays]).tolist()
    versions = [(arrows, notes)]
    if idle.any() and layout.kind == "graph" and len(layout.places) <= 4:
        versions.insert(0, (arrows_of(model, layout, moves) or arrows, restart))
    if judged := not np.isnan(moves.taken).all():
        taken = arrows_of(model, layout, moves.where(moves.taken > 0)) or arrows
        versions.append((taken, [*restart, "Only the policy's moves are drawn."]))
    for shown, said in versions if apart and len(layout.places) <= _SPOTS else ():
        if found := _worded(model, layout, shown, names, tagged, size):
            return replace(found, notes=said)
    if judged:
        arrows = [each for each in arrows if each.source != each.target]
        notes = restart + ["Moves that stay in place are not drawn."] * bool(moves.stays.any())
    wording = words.lines_of if apart else words.paying_lines_of
    arrows = [a if a.way is None else replace(a, lines=wording(model, a.moves)) for a in arrows]
    span, size = np.maximum(np.ptp(layout.places, axis=0), 1), np.maximum(size, 1)
    stretch = np.clip((size - _EDGES) / span / _LARGEST, 1, 2)
    stretch = stretch if layout.kind == "graph" else min(*stretch, 1.6)
    spread = replace(layout, places=layout.places * stretch)
    inches = min(_LARGEST, *(size / (span * stretch + 2)))
    for _ in range(3):  # the words and the key take room from the spots
        bare = placed(spread, arrows, inches, names, tagged)
        assert bare is not None
        keyed = bare if judged else _keyed(model, bare, apart, min(size[0], 6))
        if (excess := ((keyed.high - keyed.low) * inches / size).max()) < 1.1:
            break
        inches /= excess
    table = words.table_of(model, layout, moves.where(~idle)) if keyed.notes else []
    return replace(keyed, notes=[*notes, *keyed.notes, *table])


def placed(
    layout: Layout,
    arrows: Sequence[Arrow],
    inches: float,
    names: Sequence[str] = (),
    tagged: Sequence[int] = (),
    strict: bool = False,
) -> Diagram | None:
    """Find room for arrows, labels and names. Words with none are left out, unless `strict`."""
    places = layout.places
    spurs = [each for each in arrows if each.way is not None]
    links = [
        replace(each, curve=strokes.between(places, each.source, each.target))
        for each in arrows
        if each.way is None
    ]
    room, done, named = strokes.Room(places, [each.curve for each in links]), [], []
    for spot in tagged:
        room.take(strokes.Box(places[spot] + [0.23, -0.27], np.full(2, 0.04)).points())
    # A graph says nothing without its names. Elsewhere they take what room the labels leave.
    if needed := strict and layout.kind == "graph":
        named = _named(room, places, names, inches)
        if len(named) < len(names):
            return None
    for each in spurs:
        assert each.way is not None
        wish = places[each.source], each.way, each.target < 0
        fits = len(each.lines) <= _LINES and len(spurs) <= (_ARROWS if strict else _SPOTS)
        if fits and (free := room.spur(*wish, _half(each, inches))):
            done.append(replace(each, curve=free[0], box=free[1]))
        elif strict:
            return None
        else:
            free = room.spur(*wish, np.zeros(2))
            # Where nothing is free, a corner hides the least of a grid's arrows.
            corner = np.copysign(np.sqrt(0.5), each.way)
            curve = free[0] if free else strokes.spur(wish[0], corner, wish[2])
            room.take(curve)
            done.append(replace(each, curve=curve, lines=()))
    for each in links:
        box = room.beside(each.curve, _half(each, inches)) if each.lines else None
        if each.lines and box is None:
            return None
        done.append(replace(each, box=box))
    if not needed:
        named = _named(room, places, names, inches)
    return Diagram(layout, done, named, *room.bounds(), inches)


def _worded(
    model: Model,
    layout: Layout,
    arrows: Sequence[Arrow],
    names: Sequence[str],
    tagged: Sequence[int],
    size: Floats,
) -> Diagram | None:
    """The smallest diagram in which every arrow has its label, if one fits in `size` inches."""
    if len(arrows) > _ARROWS:
        return None
    arrows = [replace(each, lines=words.lines_of(model, each.moves)) for each in arrows]
    if any(len(each.lines) > _LINES for each in arrows):
        return None
    span = np.ptp(layout.places, axis=0)
    # Stretching a row downward changes nothing.
    for stretch in dict.fromkeys(tuple(np.where(span > 0, each, 1)) for each in _STRETCHES):
        inches = max(_SMALLEST, min(_LARGEST, *((size - _EDGES) / np.maximum(span * stretch, 1))))
        if ((span * stretch + 2 * strokes.REACH) * inches <= size).all():
            spread = replace(layout, places=layout.places * stretch)
            found = placed(spread, arrows, inches, names, tagged, strict=True)
            if found is not None and ((found.high - found.low) * inches <= size).all():
                return found
    return None


def _keyed(model: Model, diagram: Diagram, apart: bool, least: float) -> Diagram:
    """Give the arrows that have no label a style, and a key at `least` so many inches wide."""
    bare = [each for each in diagram.arrows if not each.lines]
    for wording in list(_LEFT_OUT)[not apart :]:
        texts = ["  |  ".join(line.text for line in wording(model, each.moves)) for each in bare]
        if len(set(texts)) <= len(_STYLES) and max(map(len, texts), default=0) <= _KEY:
            break
    else:
        return replace(diagram, notes=["The arrows are too varied for a key."])
    # The commonest labels get the plainest styles.
    commonest = [text for text, _ in Counter(texts).most_common()]
    styles, inches = dict(zip(commonest, _STYLES, strict=False)), diagram.inches
    arrows = [replace(each, style=styles[text]) for each, text in zip(bare, texts, strict=True)]
    column = (_SAMPLE + 0.3 + max(map(strokes.width_of, styles), default=0)) / inches
    width = max(diagram.high[0] - diagram.low[0], least / inches)
    columns = max(1, min(len(styles), int(width / column)))
    left = (diagram.low[0] + diagram.high[0] - columns * column) / 2
    key, low, high = [], diagram.low, diagram.high
    for index, text in enumerate(sorted(styles)):
        row, across = divmod(index, columns)
        tail = np.array([left + across * column, diagram.high[1] + 0.16 * (row + 1) / inches])
        curve = tail + np.array([[0, 0], [(_SAMPLE - 0.12) / inches, 0]])
        key.append(replace(arrows[texts.index(text)], lines=[Line(text, -1)], curve=curve))
        corner = tail + np.array([_SAMPLE + strokes.width_of(text), 0.1]) / inches
        low, high = np.minimum(low, tail - 0.05), np.maximum(high, corner)
    arrows += [each for each in diagram.arrows if each.lines]
    notes = [f"The arrows leave out {part}." for part in _LEFT_OUT[wording]]
    return replace(diagram, arrows=arrows, key=key, low=low, high=high, notes=notes)


def _named(
    room: strokes.Room, places: Floats, names: Sequence[str], inches: float
) -> list[tuple[str, strokes.Box]]:
    halves = (strokes.half_of(name.splitlines(), inches) for name in names)
    boxes = map(room.around, places, halves)
    return [(name, box) for name, box in zip(names, boxes, strict=True) if box is not None]


def _half(arrow: Arrow, inches: float) -> Floats:
    return strokes.half_of((line.text for line in arrow.lines), inches)
