"""Where a model's states go in a picture, and in which colours."""

import colorsys
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from committed_gym.model import Model
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import fewest_steps

# The palette of Okabe and Ito, which stays distinct under colour blindness, and five more.
_PALETTE = [(86, 180, 233), (230, 159, 0), (0, 158, 115), (204, 121, 167), (240, 228, 66)]
_PALETTE += [(160, 140, 235), (175, 230, 130), (190, 160, 125), (170, 240, 240), (255, 205, 190)]
# With no geometry to go by, more states or arrows than these would only hide each other.
_RING, _STATES, _ARROWS = 12, 36, 70
# The most states, and the most at one place, for which a map is drawn several times.
_UNSTACKED, _COPIES = 64, 4


@dataclass(frozen=True, eq=False)
class Layout:
    """The spots of a picture. Several states may share one.

    Attributes:
        kind: A "map" has the model's own positions, and a "graph" a spot for each state. An
            "overview" has a column for each number of steps from the start, and a row for each
            feature.
        places: The (column, row) of each spot.
        spot, features: The spot and the feature of each hidden state.
        unreached: Whether an overview's last column is for states that no episode reaches.
    """

    kind: Literal["map", "graph", "overview"]
    places: Floats
    spot: Ints
    features: Ints
    unreached: bool = False

    @cached_property
    def spot_features(self) -> Ints:
        """Each (spot, feature) that occurs, in order."""
        return distinct_pairs(self.spot, self.features)[0]

    @cached_property
    def feature(self) -> Ints:
        """The feature that each spot shows, or -1 where its states differ."""
        counts = np.bincount(self.spot_features[:, 0])
        return np.where(counts == 1, self.spot_features[counts.cumsum() - 1, 1], -1)


def colour(feature: int) -> tuple[int, ...]:
    """A feature's red, green and blue, from 0 to 255. Black text is legible on it."""
    if feature < 0:
        return 205, 205, 205
    if feature < len(_PALETTE):
        return _PALETTE[feature]
    light = colorsys.hls_to_rgb(feature * 0.381966 % 1, 0.6 + 0.1 * (feature % 3), 0.6)
    return tuple(round(255 * part) for part in light)


def colours(features: Ints) -> Floats:
    """`colour` for each of many features, from 0 to 1."""
    distinct, which = np.unique(features, return_inverse=True)
    palette: Floats = np.reshape([colour(feature) for feature in distinct.tolist()], (-1, 3)) / 255
    return palette[which]


def layout_of(model: Model) -> Layout:
    """The model's own geometry if it has one, and otherwise a layout that suits its size."""
    if model.positions is not None:
        return Layout("map", *distinct_places(model.positions), model.features)
    # Each of the user's states has one spot, whichever observations it may show.
    own, spot = np.unique(model.underlying.state_of, return_inverse=True)
    number = np.full(len(model.states) + 1, -1)
    number[own] = np.arange(count := len(own))
    source, target = number[model.mdp.state], number[model.mdp.next_state]
    goes_on = (source >= 0) & (target >= 0) & (source != target)
    moves = distinct_pairs(source[goes_on], target[goes_on])[0]
    steps = fewest_steps(np.unique(spot[model.start > 0]), moves[:, 0], moves[:, 1], count)
    depth = np.where(np.isfinite(steps), steps, steps[np.isfinite(steps)].max() + 1).astype(int)
    backward = np.mean(depth[moves[:, 1]] <= depth[moves[:, 0]] if len(moves) else 0)
    if (3 <= count <= _RING and backward > 0.3) or (count == 2 and not depth.any()):
        angles = (
            2 * np.pi * np.argsort(_ring_order(np.argsort(depth, kind="stable"), moves)) / count
        )
        ring = -np.column_stack([1.5 * np.cos(angles), np.sin(angles)]) * max(0.9, 0.22 * count)
        return Layout("graph", ring.round(6), spot, model.features)
    if count <= _STATES and len(moves) <= _ARROWS and np.bincount(depth).max() <= 8:
        rows = np.array([np.sum(depth[:state] == depth[state]) for state in range(count)])
        centred = rows - (np.bincount(depth)[depth] - 1) / 2
        return Layout("graph", np.column_stack([1.5 * depth, centred]), spot, model.features)
    places, spot = distinct_pairs(depth[spot], model.features)
    return Layout("overview", places.astype(float), spot, model.features, np.isinf(steps.max()))


def _ring_order(order: Ints, moves: Ints) -> Ints:
    """Take one state at a time to another seat in a ring, while that makes the moves shorter."""
    seats = np.arange(count := len(order))
    shuffles = [np.insert(np.delete(seats, a), b, a) for a in seats[1:] for b in seats[1:]]
    while True:
        orders = order[np.array(shuffles)]  # the first changes nothing
        gaps = np.abs(np.diff(orders.argsort(axis=1)[:, moves], axis=2))
        if not (best := np.minimum(gaps, count - gaps).sum(axis=(1, 2)).argmin()):
            return order
        order = orders[best]


def unstacked(layout: Layout, model: Model) -> Layout:
    """A small map whose places have a few states each, as copies that have a spot for each."""
    if layout.kind != "map" or len(model.states) > _UNSTACKED:
        return layout
    pairs, spot = distinct_pairs(layout.spot, model.underlying.state_of)
    copy = np.arange(len(pairs)) - pairs[:, 0].searchsorted(pairs[:, 0])
    if not 0 < copy.max() < _COPIES:
        return layout
    step = np.ptp(layout.places, axis=0) + 2
    # The copies of a long map go beneath each other.
    columns = 1 if step[0] > 2 * step[1] else 2
    shifts = np.column_stack([copy % columns, copy // columns]) * step
    return Layout("map", layout.places[pairs[:, 0]] + shifts, spot, layout.features)


def state_at(layout: Layout, model: Model) -> Ints | None:
    """Which of `model.states` each spot stands for, or None if some spot has several."""
    pairs = distinct_pairs(layout.spot, model.underlying.state_of)[0]
    return pairs[:, 1] if len(pairs) == len(layout.places) else None


def distinct_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """The distinct pairs of two arrays of indices, in order, and which of them each one is."""
    base = int(second.max(initial=0)) + 1
    codes, which = np.unique(first * base + second, return_inverse=True)
    return np.column_stack(np.divmod(codes, base)), which


def distinct_places(positions: Floats) -> tuple[Floats, Ints]:
    """The distinct positions, in order, and which of them each one is."""
    places, which = np.unique(positions[:, 0] + 1j * positions[:, 1], return_inverse=True)
    return np.column_stack([places.real, places.imag]), which
