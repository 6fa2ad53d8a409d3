"""The curves of arrows, and the search for room beside them for their labels."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from committed_gym.utils.checks import Floats

#: A spot's radius, and how far from its centre arrows end. The agent's ring goes between the two.
RADIUS, REACH = 0.24, 0.31
#: The labels' size in points, and the height of a line in inches.
FONT, LINE = 7, 0.125

_EXIT = 0.62
# A label keeps this far from its own arrow, and from everything else.
_NEAR, _FAR = 0.025, 0.07
# Where along an arrow its label may go, and the cosine below which the arrow is steep.
_SHARES, _STEEP = (0.5, 0.38, 0.62, 0.27, 0.73, 0.17, 0.83), 0.3
_COMPASS = np.array([[math.cos(n * math.pi / 8), math.sin(n * math.pi / 8)] for n in range(16)])


def between(places: Floats, start: int, stop: int) -> Floats:
    """The control points of an arrow between two spots. It bends around any others."""
    shift = places[stop] - places[start]
    length = np.hypot(*shift)
    along = shift / length
    across = np.array([-along[1], along[0]])
    others = np.delete(places, [start, stop], 0) - places[start]
    nearest = np.outer((others @ along).clip(0, length), along)
    blocked = (np.hypot(*(others - nearest).T) < RADIUS + 0.05).any()
    reach = min(REACH, max(RADIUS, length / 2 - 0.1))
    tail = places[start] + RADIUS * along + 0.07 * across
    head = places[stop] - reach * along + 0.07 * across
    bend = min(0.25 * length, 0.6 + 0.1 * length) * blocked
    return np.array([tail, (tail + head) / 2 + bend * across, head])


def out_of(place: Floats, way: Floats) -> Floats:
    """The control points of an arrow that ends the episode."""
    return np.asarray(place + np.outer([RADIUS, 0.4, _EXIT - 0.06], way))


def square_at(curve: Floats) -> Floats:
    """Where the arrow `out_of` a spot points."""
    shift = curve[-1] - curve[0]
    return np.asarray(curve[-1] + 0.06 * shift / np.hypot(*shift))


def loop(place: Floats, way: Floats) -> Floats:
    """The control points of an arrow from a spot to itself."""
    offsets = np.array([[0.21, 0.11], [0.68, 0.3], [0.68, -0.3], [0.28, -0.12]])
    return np.asarray(place + offsets @ [way, [-way[1], way[0]]])


@functools.lru_cache(maxsize=4096)
def width_of(text: str, size: float = FONT) -> float:
    """The inches that a line of text takes."""
    font = FontProperties(size=size)
    return 1.04 * float(text_to_path.get_text_width_height_descent(text, font, False)[0]) / 72


class Box(NamedTuple):
    """The room of a label: its centre, half its size, and the direction in which it reads."""

    centre: Floats
    half: Floats
    along: Floats = _COMPASS[0]

    @property
    def axes(self) -> Floats:
        """The directions along its lines and down them."""
        return np.array([self.along, [-self.along[1], self.along[0]]])

    def gaps(self, points: Floats) -> Floats:
        """How far each of some points is from it."""
        outside = (np.abs((points - self.centre) @ self.axes.T) - self.half).clip(0)
        return np.asarray(np.hypot(*outside.T))

    def points(self) -> Floats:
        """Points all over it."""
        grid = np.meshgrid(*(np.linspace(-h, h, 2 + int(2 * h / _FAR)) for h in self.half))
        return np.asarray(self.centre + np.stack(grid, axis=-1).reshape(-1, 2) @ self.axes)


class Room:
    """What a picture holds so far, as points in its own units."""

    def __init__(self, places: Floats, curves: Sequence[Floats]) -> None:
        self._places = places
        self._points = np.concatenate([np.empty((0, 2)), *map(_points, curves)])

    def take(self, points: Floats) -> None:
        """Keep labels away from some points."""
        self._points = np.concatenate([self._points, points])

    def bounds(self) -> tuple[Floats, Floats]:
        """The corners of all that it holds."""
        everything = np.concatenate([self._points, self._places - REACH, self._places + REACH])
        return everything.min(axis=0) - 0.08, everything.max(axis=0) + 0.08

    def beside(self, curve: Floats, half: Floats) -> Box | None:
        """Take a box that lies along this arrow and near no other. By a steep one it is level."""
        own = _points(curve)
        others = self._points[~np.isin(self._points @ [1, 1j], own @ [1, 1j])]
        for side, share in itertools.product([1, -1], _SHARES):
            index = round(share * (len(own) - 1))
            along = own[index + 1] - own[index - 1]
            along /= np.hypot(*along)
            across = side * np.array([-along[1], along[0]])
            box = Box(own[index], half, along * np.sign(along[0]))
            box = box if abs(along[0]) > _STEEP else Box(own[index], half)
            shift = across * (_NEAR + np.abs(box.axes @ across) @ half)
            box = box._replace(centre=box.centre + shift)
            if self._is_free(box, others) and box.gaps(own).all():
                self.take(box.points())
                return box
        return None

    def spur(
        self, place: Floats, way: Floats, ends: bool, half: Floats
    ) -> tuple[Floats, Box] | None:
        """Take room for an exit or a loop, as near `way` as may be, and for a box beyond it."""
        spots = self._places[(self._places != place).any(axis=1)]
        near = self._points[(np.abs(self._points - place) < 1).all(axis=1)]
        for direction in _COMPASS[np.argsort((-_COMPASS @ way).round(9), kind="stable")]:
            curve = out_of(place, direction) if ends else loop(place, direction)
            own = np.vstack([_points(curve), square_at(curve)]) if ends else _points(curve)[1:-1]
            tip = place + (_EXIT + 0.07 if ends else 0.61) * direction
            box = Box(tip + half * direction / np.abs(direction).max(), half)
            clear = _apart(own, near, 0.06) and _apart(own, spots, REACH + 0.1)
            if clear and self._is_free(box, self._points):
                self.take(np.concatenate([own, box.points()]))
                return curve, box
        return None

    def _is_free(self, box: Box, points: Floats) -> bool:
        return bool((box.gaps(self._places) >= REACH).all() and (box.gaps(points) >= _FAR).all())


def half_of(lines: Iterable[str], inches: float, size: float = FONT) -> Floats:
    """Half the size of some lines of text, where a unit has this many inches."""
    widths = [width_of(line, size) for line in lines]
    return np.array([max(widths) / inches / 2, LINE * len(widths) / inches / 2])


def _apart(these: Floats, those: Floats, gap: float) -> bool:
    return bool((np.abs(these[:, None] - those).max(axis=-1) >= gap).all())


def _points(curve: Floats) -> Floats:
    """Points along a Bézier curve, too near each other for a label to pass between them."""
    length = np.hypot(*np.diff(curve, axis=0).T).sum()
    degree, t = len(curve) - 1, np.linspace(0, 1, 11 + 2 * int(min(length, 20) / 0.16))[:, None]
    k = np.arange(degree + 1)
    weights = [math.comb(degree, i) for i in k] * t**k * (1 - t) ** (degree - k)
    return np.asarray(weights @ curve)
