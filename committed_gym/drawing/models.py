"""A model as a picture: its hidden states, coloured by feature, and its transitions."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch
from numpy.typing import ArrayLike, NDArray

from committed_gym._support.checks import Bools, Floats
from committed_gym.drawing.layout import colour, positions_of
from committed_gym.model import Model

_RADIUS = 0.24
# Past these sizes, labels and then arrows would only hide each other.
_LABELLED_MOVES, _ARROWS, _LINES, _LEGEND = 16, 300, 20_000, 12
_NAME = 9  # longer names of states do not fit, so their features' numbers stand in
_DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_CHOSEN, _PLAIN, _FAINT = "#c00000", "#555555", "#c4c4c4"


def draw(model: Model, policy: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw a model. Start states have a thick rim, and squares are ends with their reward.

    Args:
        model: The environment.
        policy: An action for each feature, whose transitions are marked in red.
        ax: Where to draw. By default a new figure, which is `draw(model).figure`.
    """
    places = positions_of(model)
    low, high = places.min(axis=0) - 0.95, places.max(axis=0) + 0.95
    width, height = high - low
    if ax is None:
        inches = min(1.1, 10 / width, 7 / height)
        size = (max(6.4, round(inches * width, 0)), max(2.4, round(inches * height + 0.8, 0)))
        ax = Figure(figsize=size, dpi=100, layout="constrained").subplots()
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    ax.set_aspect("equal" if width < 40 * height else "auto")
    ax.set_axis_off()
    chosen = (
        None if policy is None else np.asarray(policy)[model.features[model.state]] == model.action
    )
    _draw_transitions(ax, model, places, chosen)
    _draw_states(ax, model, places)
    return ax


class Frames:
    """RGB frames of one model. The picture is drawn once, and the agent is stamped onto copies."""

    def __init__(self, model: Model) -> None:
        ax = draw(model)
        canvas = FigureCanvasAgg(ax.figure)  # type: ignore[arg-type]
        canvas.draw()  # type: ignore[no-untyped-call]
        self._background = np.array(canvas.buffer_rgba())[..., :3].copy()  # type: ignore[no-untyped-call]
        self._pixels = ax.transData.transform(positions_of(model))
        unit = np.ptp(ax.transData.transform([(0, 0), (1, 0)])[:, 0])
        self._radius = max(6.0, 1.35 * _RADIUS * unit)

    def __call__(self, state: int | None) -> NDArray[np.uint8]:
        """The picture, with a ring around `state` unless the episode has ended."""
        frame: NDArray[np.uint8] = self._background.copy()
        if state is not None and state < len(self._pixels):
            x, y = self._pixels[state, 0], len(frame) - self._pixels[state, 1]
            top, left = (max(0, int(centre - self._radius - 1)) for centre in (y, x))
            side = int(2 * self._radius + 3)
            patch = frame[top : top + side, left : left + side]
            rows, columns = np.ogrid[: patch.shape[0], : patch.shape[1]]
            distance = np.hypot(rows + top + 0.5 - y, columns + left + 0.5 - x) / self._radius
            patch[(distance > 0.72) & (distance < 1)] = (192, 0, 0)
        return frame


def _draw_states(ax: Axes, model: Model, places: Floats) -> None:
    palette = np.array([colour(feature) for feature in range(model.n_features)]) / 255
    small = np.ptp(places, axis=0).max() <= 30
    if small:
        rims = np.where(model.start > 0, 2.2, 0.6)
        style: dict[str, Any] = {"facecolors": palette[model.features], "linewidths": rims}
        circles = EllipseCollection(
            *(2 * _RADIUS, 2 * _RADIUS, 0),
            units="xy",
            offsets=places,
            offset_transform=ax.transData,
            edgecolors="black",
            zorder=3,
            **style,
        )
        ax.add_collection(circles, autolim=False)
    else:
        order = np.argsort(-np.bincount(model.features)[model.features], kind="stable")
        x, y = places[order].T
        ax.scatter(x, y, c=palette[model.features[order]], s=25, lw=0, zorder=3)
    if small and model.n_states <= _ARROWS:
        named = model.state_names is not None and max(map(len, model.state_names)) <= _NAME
        for state, place in enumerate(places):
            label = model.name("state", state) if named else str(model.features[state])
            _label(ax, place, label, size=8 if len(label) < 5 else 6, zorder=4)
    if model.n_features <= _LEGEND:
        patches = [Patch(color=tuple(shade)) for shade in palette]
        names = [f"{i}: {model.name('feature', i)}" for i in range(model.n_features)]
        names = names if model.feature_names else [f"feature {i}" for i in range(len(names))]
        where: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4}
        for text in ax.legend(patches, names, frameon=False, fontsize=8, **where).get_texts():
            text.set_parse_math(False)


def _draw_transitions(ax: Axes, model: Model, places: Floats, chosen: Bools | None) -> None:
    moving = np.flatnonzero(model.next_state != model.state)
    ends = model.next_state[moving] == model.terminal
    if (
        len(np.unique(model.state[moving] * (model.terminal + 1) + model.next_state[moving]))
        > _ARROWS
    ):
        shown = moving[~ends] if chosen is None else moving[~ends & chosen[moving]]
        if len(shown) <= _LINES:
            lines = np.stack([places[model.state[shown]], places[model.next_state[shown]]], axis=1)
            shade = _FAINT if chosen is None else _CHOSEN
            ax.add_collection(LineCollection(list(lines), colors=shade, lw=0.4), autolim=False)
        return
    arrows: dict[tuple[int, tuple[float, ...], bool], list[int]] = defaultdict(list)
    for edge, exits in zip(moving.tolist(), ends, strict=True):
        state = model.state[edge]
        target = _exit(model, places, edge) if exits else places[model.next_state[edge]]
        arrows[state, tuple(target), bool(exits)].append(edge)
    for (state, tip, exits), edges in arrows.items():
        taken = chosen is not None and chosen[edges].any()
        shade = _CHOSEN if taken else _PLAIN if chosen is None else _FAINT
        shift = np.array(tip) - places[state]
        along = shift / np.hypot(*shift)
        aside = np.zeros(2) if exits else 0.07 * np.array([-along[1], along[0]])
        tail = places[state] + _RADIUS * along + aside
        head = tip - (0.06 if exits else _RADIUS) * along + aside
        bend = "arc3,rad=0.25" if np.hypot(*shift) > 1.9 else "arc3"
        arrow = FancyArrowPatch(
            tuple(tail), tuple(head), connectionstyle=bend, shrinkA=0, shrinkB=0
        )
        arrow.set(arrowstyle="-|>", mutation_scale=8, color=shade, lw=1.6 if taken else 0.8)
        ax.add_artist(arrow).set_zorder(2 if taken else 1)
        if exits:
            ax.plot(*tip, "s", color="black", markersize=5)
        if len(arrows) <= _LABELLED_MOVES or (exits and ends.sum() <= _LABELLED_MOVES):
            rewards = np.unique(model.reward[edges])
            text = ", ".join(f"{reward:+.3g}" if reward else "0" for reward in rewards[:3])
            _label(ax, tip + 0.2 * along if exits else (tail + head) / 2 + 2 * aside, text, size=7)


def _exit(model: Model, places: Floats, edge: int) -> Floats:
    """A free spot for the end of a transition: the action's own direction where it names one."""
    place = places[model.state[edge]]
    direction = np.array(_DIRECTIONS.get(model.name("action", model.action[edge]), (0.7, 0.7)))
    taken = (np.abs(places - (place + direction)).max(axis=1) < 0.2).any()
    spot: Floats = place + 0.62 * (np.array([0.7, 0.7]) if taken else direction)
    return spot


def _label(ax: Axes, place: Any, text: str, **style: Any) -> None:
    ax.text(place[0], place[1], text, ha="center", va="center", parse_math=False, **style)
