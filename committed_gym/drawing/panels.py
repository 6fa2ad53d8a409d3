"""A map under a memory: the same map once for each value of the memory."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.gridspec import SubplotSpec

from committed_gym.drawing import models
from committed_gym.drawing.arrows import arrows_of, draw_lines
from committed_gym.drawing.diagrams import placed
from committed_gym.drawing.figures import plain
from committed_gym.drawing.layout import Layout, distinct_pairs, distinct_places, layout_of
from committed_gym.drawing.moves import END, Line, Moves, moves_of
from committed_gym.drawing.words import rewards_of
from committed_gym.model import Model
from committed_gym.policies import ControllerArrays
from committed_gym.utils.checks import Ints

_MOST = 24


@dataclass(frozen=True)
class Panel:
    """What happens with one value of the memory.

    Attributes:
        starts: The spots at which an episode can start with this value.
        moves: Those out of the states in which the memory can have this value.
        next_memory: For each, the memory afterwards.
    """

    memory: int
    name: str
    starts: Ints
    moves: Moves
    next_memory: Ints


class Panels:
    """The panels of `model`, which is `base` or its product with a memory."""

    def __init__(self, base: Model, model: Model, panels: Sequence[Panel], count: int) -> None:
        self._base, self._model, self._panels, self._count = base, model, panels, count
        self._layout = layout_of(base)
        width, height = models.extent_of(self._layout, 10, 4)
        fitting = math.ceil(math.sqrt(1.3 * len(panels) * height / width))
        self._columns = min(len(panels), fitting)
        self._rows = math.ceil(len(panels) / self._columns)
        width, height = models.extent_of(self._layout, 10 / self._columns, max(2, 8 / self._rows))
        self._inches = width / (np.ptp(self._layout.places[:, 0]) + 2)
        self._title = max(12, int(width * 13))
        width = max(6.4, self._columns * width)
        legend = models.legend_height(models.legend_of(base), width)
        #: The inches that they need.
        self.size = width, self._rows * (max(height, 0.8) + 0.4) + legend

    @classmethod
    def of_wrapper(cls, base: Model, wrapper: Any, fsc: ControllerArrays | None) -> "Panels":
        """Those of a memory wrapper, with a policy for the env that it shows."""
        model, memory = wrapper.model, wrapper.state_memory
        live = np.ones(model.n_states, bool) if fsc is None else fsc.reachable(model)[0]
        crowded = len(wrapper.memory_names) > _MOST
        values, panels = np.unique(memory[live] if crowded else memory).tolist(), []
        spot, size = _spots(base, model), len(wrapper.memory_names)
        table = None if fsc is None else fsc.probabilities[0]
        for value in values[:_MOST]:
            moves = moves_of(model, spot * size + memory, table, live & (memory == value), spot)
            next_memory = np.where(moves.target == END, value, moves.target % size)
            moves = moves._replace(target=moves.target // size)  # which keeps the end
            starts = spot[(model.start > 0) & (memory == value)]
            panels.append(Panel(value, wrapper.memory_names[value], starts, moves, next_memory))
        return cls(base, model, panels, len(values))

    @classmethod
    def of_controller(cls, model: Model, fsc: ControllerArrays) -> "Panels":
        """Those of a policy with a memory of its own."""
        live = fsc.reachable(model)
        values, panels = np.flatnonzero(live.any(axis=1)).tolist(), []
        spot, size = _spots(model, model), len(live)
        for value in values[:_MOST]:
            source = spot * size + fsc.memories[value, model.features]
            moves = moves_of(model, spot, fsc.probabilities[value], live[value], source)
            next_memory = np.where(moves.target == END, value, moves.source % size)
            moves = moves._replace(source=moves.source // size)
            starts = spot[(model.start > 0) & (value == 0)]
            panels.append(Panel(value, f"memory {value}", starts, moves, next_memory))
        return cls(model, model, panels, len(values))

    def draw(self, owner: Any, part: SubplotSpec | None = None) -> Axes:
        """Draw into a figure or a `part` of it, or into some axes. Returns the first axes."""
        rows, columns, axes = self._rows, self._columns, []
        if not isinstance(owner, Axes):
            grid = (owner.add_gridspec if part is None else part.subgridspec)(rows, columns)
        for index, panel in enumerate(self._panels):
            if isinstance(owner, Axes):
                row, column = divmod(index, columns)
                box = column / columns, 1 - (row + 1) / rows, 1 / columns, 0.85 / rows
                axes.append(owner.inset_axes(box))
                owner.set_axis_off()
            else:
                axes.append(owner.add_subplot(grid[index]))
            self._draw_one(axes[-1], panel, self._layout)
        models.add_legend(owner, models.legend_of(self._base), self.size[0])
        if self._count > len(self._panels):
            note = f"The first {len(self._panels)} of {self._count:,} values of the memory"
            (owner.set_title if isinstance(owner, Axes) else owner.suptitle)(note, size=9)
        first: Axes = owner if isinstance(owner, Axes) else axes[0]
        return first

    def _draw_moves(self, ax: Axes, moves: Moves) -> None:
        """Arrows with no words, but for the rewards of the ends."""
        if (arrows := arrows_of(self._model, self._layout, moves)) is None:
            draw_lines(ax, self._layout, moves)
            return
        for index, each in enumerate(arrows):
            if each.target == END:
                arrows[index] = replace(each, lines=[Line(f" {rewards_of(each.moves)} ", -1)])
        diagram = placed(self._layout, arrows, self._inches)
        assert diagram is not None
        diagram.draw(ax)

    def _draw_one(self, ax: Axes, panel: Panel, layout: Layout) -> None:
        spots = panel.moves.source
        every = np.arange(len(layout.places))
        starts = np.isin(every, panel.starts)
        models.draw_spots(ax, self._base, layout, starts, np.isin(every, spots))
        self._draw_moves(ax, panel.moves.where(panel.moves.source != panel.moves.target))
        numbered = panel.name == f"memory {panel.memory}"
        title = panel.name if numbered else f"{panel.memory}: {panel.name}"
        lines = textwrap.wrap(title, self._title, max_lines=2, placeholder="…")
        ax.set_title("\n".join(map(plain, lines)), size=9, pad=0)
        if len(layout.places) > 100:
            return
        taken = panel.moves.taken > 0
        changes = taken & (panel.next_memory != panel.memory)
        notes: dict[int, list[str]] = {}
        for spot, memory in distinct_pairs(spots[changes], panel.next_memory[changes])[0].tolist():
            notes.setdefault(spot, []).append(str(memory))
        for spot, memories in notes.items():
            models.tag(
                ax, layout.places[spot], "→" + ",".join(memories[:3]) + "…" * bool(memories[3:])
            )
        stays = taken & ~changes & panel.moves.stays
        for spot in set(spots[stays].tolist()) - set(notes):
            models.tag(ax, layout.places[spot], "↻")


def _spots(base: Model, model: Model) -> Ints:
    """The spot of each of the model's hidden states on the map of `base`."""
    assert model.positions is not None
    places = layout_of(base).places
    return distinct_places(np.concatenate([places, model.positions]))[1][len(places) :]
