"""The curves of arrows, and the search for room beside them for their labels."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from committed_gym.utils.checks import Floats

#: A spot's radius, and how far from its centre arrows end. The agent's ring goes between the two.
RADIUS, REACH = 0.24, 0.31
#: The labels' size in points, and the height of a line in inches.
FONT, LINE = 7, 0.125

_EXIT = 0.62
# A label keeps this far from its own arrow, and from everything else.
_NEAR, _FAR = 0.035, 0.07
# Where along an arrow its label may go, and the cosine below which the arrow is steep.
_SHARES, _STEEP = (0.5, 0.38, 0.62, 0.27, 0.73, 0.17, 0.83), 0.3
_SHORT = 0.15  # half the width of a label so short that it stays level: a slanted N reads as Z
_COMPASS = np.array([[math.cos(n * math.pi / 8), math.sin(n * math.pi / 8)] for n in range(16)])
# How far to its right an arrow swings out, near its tail and near its head. The gentlest are first.
_BENDS = [(bend, bend) for bend in (0.2, 0.4, 0.6, 0.8, -0.3, -0.6, 1.1, -0.9, 1.5, -1.3, 2)]
_BENDS += itertools.permutations((0, 0.6, -0.6, 1.2, -1.2), 2)


def between(places: Floats, start: int, stop: int) -> Floats:
    """Points along an arrow between two spots. It keeps to its right, and goes round the others."""
    spots = places @ [1, 1j]
    length = abs(spots[stop] - spots[start])
    along = (spots[stop] - spots[start]) / length
    # From here on the arrow runs along the real axis, from 0 to `length`.
    others = (np.delete(spots, [start, stop]) - spots[start]) / along
    others = others[np.abs(others - others.real.clip(0, length)) < 2]
    reach = min(REACH + 0.02, max(RADIUS, length / 2 - 0.1))
    best, clearance = _bezier([RADIUS + 0.07j, length - reach + 0.07j]), -1.0
    for bend in None, *_BENDS:
        curve = best
        if bend is not None:
            out, back = length / 3 + 1j * bend[0], -length / 3 + 1j * bend[1]
            tail, head = (RADIUS - 0.07) * out / abs(out), reach * back / abs(back)
            curve = _bezier(np.array([tail, out, length + back, length + head]) + 0.07j)
        if (gap := np.abs(curve[:, None] - others).min(initial=1)) > clearance:
            best, clearance = curve, gap
        if clearance > (REACH if bend is None else REACH + 0.05):
            break
    return _as_points(spots[start] + along * best)


def spur(place: Floats, way: Floats, leaves: bool) -> Floats:
    """Points along an arrow that `leaves` for a square, or else returns to its spot."""
    return np.asarray(place + (_OUT if leaves else _LOOP) @ [way, [-way[1], way[0]]])


def square_at(curve: Floats) -> Floats:
    """Where an arrow that leaves points."""
    shift = curve[-1] - curve[0]
    return np.asarray(curve[-1] + 0.08 * shift / np.hypot(*shift))


def width_of(text: str, size: float = FONT) -> float:
    """The inches that a line of text takes."""
    return 1.04 * size / 72 * sum(map(_advance, text))


def half_of(lines: Iterable[str], inches: float) -> Floats:
    """Half the size of some lines of text, where a unit has this many inches."""
    widths = [width_of(line) for line in lines]
    return np.array([max(widths, default=0) / inches / 2, LINE * len(widths) / inches / 2])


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
        outside = np.maximum(np.abs((points - self.centre) @ self.axes.T) - self.half, 0)
        return np.asarray(np.hypot(*outside.T))

    def points(self) -> Floats:
        """Points all over it."""
        x, y = (np.linspace(-h, h, 2 + min(int(2 * h / _FAR), 80)) for h in self.half)
        return np.asarray(_as_points(np.add.outer(x, 1j * y).ravel()) @ self.axes + self.centre)


class Room:
    """What a picture holds so far, as points in its own units."""

    def __init__(self, places: Floats, curves: Sequence[Floats]) -> None:
        self._places = places
        self._points = np.concatenate([np.empty((0, 2)), *curves])

    def take(self, points: Floats) -> None:
        """Keep labels away from some points."""
        self._points = np.concatenate([self._points, points])

    def bounds(self) -> tuple[Floats, Floats]:
        """The corners of all that it holds."""
        everything = np.concatenate([self._points, self._places - REACH, self._places + REACH])
        return everything.min(axis=0) - 0.08, everything.max(axis=0) + 0.08

    def beside(self, own: Floats, half: Floats) -> Box | None:
        """Take a box that lies along this arrow and near no other. By a steep one it is level."""
        others = self._near(own, 2 * half.sum())
        others = others[((others @ [1, 1j])[:, None] != own @ [1, 1j]).all(axis=1)]
        for side, share in itertools.product([1, -1], _SHARES):
            index = round(share * (len(own) - 1))
            along = own[index + 1] - own[index - 1]
            along /= np.hypot(*along)
            across = side * np.array([-along[1], along[0]])
            box = Box(own[index], half, along * np.sign(along[0]))
            box = box if abs(along[0]) > _STEEP and half[0] > _SHORT else Box(own[index], half)
            shift = across * (_NEAR + np.abs(box.axes @ across) @ half)
            box = box._replace(centre=box.centre + shift)
            if self._is_free(box, others) and box.gaps(own).all():
                self.take(box.points())
                return box
        return None

    def around(self, place: Floats, half: Floats) -> Box | None:
        """Take a box next to this spot and to no other, if possible beneath or above it."""
        near = self._near(place[None], 2 * half.max())
        for direction in _COMPASS[[4, 12, 2, 6, 14, 10, 8, 0, 3, 5, 13, 11, 1, 7, 15, 9]]:
            box = _beyond(place, direction, REACH + 0.01, half)
            if (box.gaps(self._places) < REACH + 0.15).sum() == 1 and self._is_free(box, near):
                self.take(box.points())
                return box
        return None

    def spur(
        self, place: Floats, way: Floats, leaves: bool, half: Floats
    ) -> tuple[Floats, Box] | None:
        """Take room for an exit or a loop, as near `way` as may be, and for a box beyond it."""
        spots = self._places[(self._places != place).any(axis=1)]
        near, wider = self._near(place[None], 0), self._near(place[None], 2 * half.max())
        for direction in _COMPASS[np.argsort((-_COMPASS @ way).round(9), kind="stable")]:
            curve = spur(place, direction, leaves)
            own = np.vstack([curve, square_at(curve)]) if leaves else curve[2:-2]
            box = _beyond(place, direction, _EXIT + 0.08 if leaves else 0.61, half)
            clear = _apart(own, near, 0.06) and _apart(own, spots, REACH + 0.1)
            if clear and (not half.any() or self._is_free(box, wider)):
                self.take(np.concatenate([own, box.points()]))
                return curve, box
        return None

    def _near(self, points: Floats, reach: float) -> Floats:
        """What a spur or a label of this `reach` might touch from some points."""
        low, high = points.min(axis=0) - reach - 0.8, points.max(axis=0) + reach + 0.8
        return np.asarray(self._points[((self._points > low) & (self._points < high)).all(axis=1)])

    def _is_free(self, box: Box, points: Floats) -> bool:
        return bool((box.gaps(points) >= _FAR).all() and (box.gaps(self._places) >= REACH).all())


@functools.cache
def _advance(letter: str) -> float:
    """The room of a letter between two others, in font sizes. Whole lines are slow to measure."""
    measure, font = text_to_path.get_text_width_height_descent, FontProperties(size=100)
    return float(measure(f"|{letter}|", font, False)[0] - measure("||", font, False)[0]) / 100


def _beyond(place: Floats, direction: Floats, distance: float, half: Floats) -> Box:
    return Box(place + direction * (distance + half / np.abs(direction).max()), half)


def _apart(these: Floats, those: Floats, gap: float) -> bool:
    return bool((np.abs((these @ [1, 1j])[:, None] - those @ [1, 1j]) >= gap).all())


def _as_points(numbers: NDArray[Any]) -> Floats:
    return np.column_stack([numbers.real, numbers.imag])


def _bezier(controls: Sequence[complex] | NDArray[Any]) -> NDArray[Any]:
    """Complex points along a curve, too near each other for a label to pass between them."""
    length = sum(abs(b - a) for a, b in itertools.pairwise(controls))
    return np.asarray(_weights(len(controls) - 1, int(min(length, 20) / 0.16)) @ controls)


@functools.cache
def _weights(degree: int, length: int) -> Floats:
    t, k = np.linspace(0, 1, 11 + 2 * length)[:, None], np.arange(degree + 1)
    return np.asarray([math.comb(degree, i) for i in k] * t**k * (1 - t) ** (degree - k))


_OUT = _as_points(_bezier([RADIUS + 0j, _EXIT - 0.08]))
_LOOP = _as_points(_bezier([0.21 + 0.11j, 0.68 + 0.3j, 0.68 - 0.3j, 0.3 - 0.13j]))
