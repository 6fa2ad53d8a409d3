"""A model as a picture: its hidden states, coloured by feature, and its transitions."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Wedge
from matplotlib.ticker import MaxNLocator

from committed_gym.drawing import words
from committed_gym.drawing.arrows import CHOSEN, draw_lines, label
from committed_gym.drawing.diagrams import diagram_of
from committed_gym.drawing.figures import plain, short
from committed_gym.drawing.layout import Layout, colours, layout_of, state_at, unstacked
from committed_gym.drawing.moves import moves_of
from committed_gym.drawing.strokes import RADIUS, width_of
from committed_gym.model import Model
from committed_gym.utils.checks import Bools, Floats

#: Marks the name on a circle in slices.
NAME = "name"

# Past these numbers of spots, features and characters, words would only hide each other.
_NAMED, _NUMBERED, _LEGEND, _ROWS, _SLICES, _NAME = 36, 300, 36, 40, 16, 9
_SPAN = 30  # units, past which circles are too small for rims and words
_BACKING = {"facecolor": "white", "lw": 0, "pad": 0.5}
_MARGINS = {"map": (1.05, 0.95), "graph": (1.5, 0.75)}
_ROOM = 12.6, 9.0  # inches
_NOTE = 7.5  # points


class ModelPicture:
    """The whole picture. `policy` has a probability for each feature and action.

    Attributes:
        layout: Its spots.
        size: The inches that it needs. Labels that would need more than `room` are left out.
    """

    def __init__(
        self, model: Model, policy: Floats | None = None, room: tuple[float, float] = _ROOM
    ) -> None:
        self._model, self._policy = model, policy
        self.layout = layout = unstacked(layout_of(model), model)
        self._moves, self._names = moves_of(model, layout.spot, policy), legend_of(model, policy)
        inside, beside = _state_names(model, layout)
        self._notes = words.start_of(model) if inside or beside else []
        if (inside or beside) and (layout.feature < 0).any():
            self._notes += words.sensor_of(model)
        if any(name.isdigit() for name in inside):
            self._notes.insert(0, "The numbers in the circles are states.")
        left = np.array(room) - [0.1, legend_height(self._names, room[0], len(self._notes) + 1)]
        self._diagram = diagram_of(model, layout, self._moves, beside, left)
        if self.layout.kind == "overview":
            self.size = 8.0, float(np.clip(1.6 + 0.3 * model.n_features, 3, 7))
            return
        if (diagram := self._diagram) is None:
            width, height = np.maximum(extent_of(self.layout, 10, 7), 1.6)
        else:
            self.layout, self._notes = diagram.layout, [*diagram.notes, *self._notes]
            width, height = (diagram.high - diagram.low) * diagram.inches + 0.1
        width = max([width, 6.4, *(width_of(note, _NOTE) + 0.3 for note in self._notes)])
        self.size = width, height + legend_height(self._names, width, len(self._notes))

    def fill(self, figure: Figure) -> Axes:
        """Draw it as the whole of a figure."""
        # Where centred axes shrink, the layout keeps too little room for the legend beneath them.
        return self.draw(figure.add_subplot(anchor="S"))

    def draw(self, ax: Axes) -> Axes:
        """Draw it."""
        model, layout, moves, diagram = self._model, self.layout, self._moves, self._diagram
        if layout.kind == "overview":
            _draw_overview(ax, model, layout, self._policy)
        else:
            draw_spots(ax, model, layout, np.bincount(layout.spot, model.start) > 0)
            add_legend(ax, self._names, ax.figure.bbox.width / ax.figure.dpi, self._notes)
        if diagram is None:
            draw_lines(ax, layout, moves)
        else:
            diagram.draw(ax)
            ax.set(xlim=(diagram.low[0], diagram.high[0]), ylim=(diagram.high[1], diagram.low[1]))
        if len(layout.places) <= _NUMBERED and state_at(layout, model) is not None:
            staying = moves.source[(moves.taken > 0) & moves.stays]
            for spot in np.setdiff1d(staying, [] if diagram is None else diagram.looped):
                tag(ax, layout.places[spot], "↻")
        return ax


def extent_of(layout: Layout, width: float, height: float) -> tuple[float, float]:
    """The inches that the spots take, if there is this much room."""
    span = np.ptp(layout.places, axis=0) + 2 * np.array(_MARGINS[layout.kind])
    inches = min(1.1, width / span[0], height / span[1])
    return inches * span[0], inches * span[1]


def draw_spots(
    ax: Axes, model: Model, layout: Layout, starts: Bools, present: Bools | None = None
) -> None:
    """The circles of a map or a graph. Those that are not `present` are pale."""
    places, margin = layout.places, _MARGINS[layout.kind]
    low, high = places.min(axis=0) - margin, places.max(axis=0) + margin
    span = high - low
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]))
    ax.set_axis_off()
    shades = colours(layout.feature)
    if present is not None:
        shades = np.where(present[:, None], shades, 0.96)
    if span.max() > 40 * span.min():
        # Rare features go on top, or the ends of a long corridor would be hidden.
        order = np.argsort(-np.bincount(layout.feature + 1)[layout.feature + 1], kind="stable")
        ax.set_xlim(low[0] - 0.01 * span[0], high[0] + 0.01 * span[0])
        ax.scatter(places[order, 0], places[order, 1], c=shades[order], s=25, lw=0, zorder=3)
        return
    ax.set_aspect("equal")
    few = np.ptp(places, axis=0).max() <= _SPAN
    circles = EllipseCollection(
        *(2 * RADIUS if span.max() <= 64 else 1.0,) * 2,
        0,
        units="xy",
        offsets=places,
        offset_transform=ax.transData,
        facecolors=shades,
        edgecolors="black" if present is None else np.where(present, "black", "0.8").tolist(),
        linewidths=np.where(starts, 2.2, 0.6) * min(1, 12 / span.max()) * few,
        rasterized=len(places) > 5000,
        zorder=3,
    )
    ax.add_collection(circles, autolim=False)
    if few and len(places) <= _NUMBERED:
        shown = np.flatnonzero(np.ones(len(places)) if present is None else present)
        _slice_mixed(ax, layout, shown)
        _name_spots(ax, model, layout, shown)


def tag(ax: Axes, place: Floats, text: str) -> None:
    """A red note above a spot."""
    label(ax, place + np.array([0.16, -0.2]), text, size=8, color=CHOSEN, ha="left", va="bottom")


def legend_of(model: Model, policy: Floats | None = None) -> list[str]:
    """A line for each of a few features, with the policy's choice or else what is illegal."""
    if model.n_features > _LEGEND:
        return []
    return [
        (f"{z}: {short(model.name('feature', z))}" if model.feature_names else f"feature {z}")
        + _choice(model, policy, z)
        for z in range(model.n_features)
    ]


def legend_height(names: list[str], width: float, notes: int = 0) -> float:
    """The inches that a legend with this many notes needs, in a picture of this width."""
    return 0.2 + 0.18 * -(-len(names) // _columns(names, width)) + 0.14 * notes


def add_legend(owner: Any, names: list[str], width: float, notes: Sequence[str] = ()) -> None:
    """Name the features' colours under some notes, beneath some axes or at a figure's foot."""
    if names or notes:
        patches = [Patch(color=tuple(shade)) for shade in colours(np.arange(len(names)))]
        beneath = {"loc": "upper center", "bbox_to_anchor": (0.5, 0)}
        where = beneath if isinstance(owner, Axes) else {"loc": "outside lower center"}
        style = {"frameon": False, "fontsize": 8, "ncols": _columns(names, width), **where}
        legend = owner.legend(patches, names, title="\n".join(notes), title_fontsize=_NOTE, **style)
        for text in [*legend.get_texts(), legend.get_title()]:
            text.set(parse_math=False, multialignment="left")


def _columns(names: list[str], width: float) -> int:
    longest = width_of(max(names, key=len, default=""), 8)
    return int(np.clip(width // (0.7 + longest), 1, 6))


def _choice(model: Model, policy: Floats | None, feature: int) -> str:
    if policy is None:
        illegal = [short(model.name("action", a)) for a in np.flatnonzero(~model.legal[feature])]
        return f" (illegal: {', '.join(illegal[:3] + ['…'] * bool(illegal[3:]))})" * bool(illegal)
    row = policy[feature]
    likeliest = [a for a in np.argsort(-row, kind="stable")[:4] if row[a] > 0]
    if len(likeliest) == 1:
        action = short(model.name("action", likeliest[0]))
        return f" ⇒ {action}" if model.action_names else f" ⇒ action {action}"
    parts = [f"{short(model.name('action', action))} {row[action]:.0%}" for action in likeliest]
    return " ⇒ " + ", ".join(parts[:3] + ["…"] * (len(parts) > 3))


def _slice_mixed(ax: Axes, layout: Layout, spots: Any) -> None:
    """A spot whose states show a few different features has a slice for each."""
    wedges, shown = [], []
    for spot in spots[layout.feature[spots] < 0]:
        features = layout.spot_features[layout.spot_features[:, 0] == spot, 1]
        if len(features) <= _SLICES:
            angles = np.linspace(90, 450, len(features) + 1)
            centre = tuple(layout.places[spot])
            wedges += [
                Wedge(centre, 0.93 * RADIUS, *angles[i : i + 2]) for i in range(len(features))
            ]
            shown += features.tolist()
    if wedges:
        slices = PatchCollection(wedges, facecolors=colours(np.array(shown)), lw=0, zorder=3.1)
        ax.add_collection(slices, autolim=False)


def _state_names(model: Model, layout: Layout) -> tuple[list[str], list[str]]:
    """The names that go in the circles, if they are short, and else those that go beside them."""
    own, states = model.underlying, state_at(layout, model)
    if states is None or len(states) > _NUMBERED or not words.has_names(model, layout):
        return [], []
    if np.ptp(layout.places, axis=0).max() > _SPAN:
        return [], []
    names = [own.name(state) for state in states]
    if max(map(len, names)) <= _NAME:
        return names, []
    if len(names) > _NAMED:
        return [], []
    return [], [textwrap.fill(short(name, words.NAME), 24) for name in names]


def _name_spots(ax: Axes, model: Model, layout: Layout, spots: Any) -> None:
    """Short names of states go in their circles. Otherwise the features' numbers do."""
    inside = _state_names(model, layout)[0]
    small = np.ptp(layout.places, axis=0).max() > 12
    for spot in spots:
        place, feature = layout.places[spot], layout.feature[spot]
        text = inside[spot] if inside else "" if feature < 0 else str(feature)
        # Slices of several colours would hide the text.
        behind = {"bbox": _BACKING, "gid": NAME} if inside and feature < 0 else {}
        label(ax, place, text, size=8 if len(text) < 5 and not small else 6, **behind)


def _draw_overview(ax: Axes, model: Model, layout: Layout, policy: Floats | None) -> None:
    """A dot for all the states that show one feature and are equally far from the start."""
    counts, (steps, rows) = np.bincount(layout.spot), layout.places.T
    room = np.clip(min(330 / (steps.max() + 1), 280 / model.n_features), 2.5, 17)
    areas = room**2 * (0.3 + 0.7 * np.log(counts + 1) / np.log(counts.max() + 1))
    shades = colours(layout.feature)
    ax.scatter(steps, rows, areas, shades, lw=0, zorder=3, rasterized=len(counts) > 5000)
    if room > 12:
        for place, count in zip(layout.places, counts.tolist(), strict=True):
            label(ax, place, str(count) if count < 1000 else f"{count / 1000:.0f}k", size=6.5)
    pad = np.maximum(0.6, 0.02 * layout.places.max(axis=0))
    ax.set(xlim=(-pad[0], steps.max() + pad[0]), ylim=(model.n_features - 1 + pad[1], -pad[1]))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if layout.unreached:
        ticks = [int(tick) for tick in ax.get_xticks() if 0 <= tick < 0.93 * steps.max()]
        ax.set_xticks([*ticks, steps.max()], [*map(str, ticks), "never"])
    if model.n_features <= _ROWS:
        names = (
            plain(short(model.name("feature", z)) + _choice(model, policy, z))
            for z in range(model.n_features)
        )
        ax.set_yticks(range(model.n_features), list(names))
    ax.tick_params(labelsize=8)
    ax.set_xlabel("fewest steps from the start", size=9)
    ax.set_ylabel("feature", size=9)
    title = f"{len(model.states):,} states. A dot counts those that look alike"
    ax.set_title(title, size=9)
    ax.spines[["top", "right"]].set_visible(False)
