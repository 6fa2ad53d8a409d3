"""A controller as a graph: a box of rules for each memory state, and an arrow for each change."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from committed_gym.drawing.arrows import CHOSEN
from committed_gym.drawing.figures import short
from committed_gym.policies import ControllerArrays
from committed_gym.policies.finite import Names
from committed_gym.utils.checks import Bools

# A larger controller has only numbers in its boxes, and a box lists only this many rules.
DETAILED, _RULES = 10, 12
_BOXES = 40
_CHARACTER, _LINE = 0.068, 0.135  # inches


class ControllerGraph:
    """The picture of a controller. `occurs` says which of its (memory, feature) rules can apply."""

    def __init__(self, fsc: ControllerArrays, names: Names, occurs: Bools, note: str = "") -> None:
        used = np.flatnonzero(occurs.any(axis=1)).tolist()
        self._used = used[:_BOXES]
        self._note = note or f"The first {_BOXES} of {len(used):,} memory states" * (
            len(used) > _BOXES
        )
        count = len(self._used)
        self._changes = {
            (m, n) for m in self._used for n in np.unique(fsc.memories[m, occurs[m]]).tolist()
        }
        self._texts = [
            _rules(fsc, names, m, occurs[m]) if count <= DETAILED else [str(m)] for m in self._used
        ]
        width = _CHARACTER * max(len(line) for text in self._texts for line in text) + 0.25
        height = _LINE * max(map(len, self._texts)) + 0.25
        # On this ellipse, neighbouring boxes clear each other by the length of an arrow.
        spread = 0.0 if count == 1 else (0.5 if count == 2 else 0.68) / math.sin(math.pi / count)
        gap = 0.9 if count == 2 else 0.3
        radii = spread * np.array([width + gap, height + gap])
        angles = 2 * np.pi * np.arange(count) / count
        self._places = radii * np.column_stack([-np.cos(angles), np.sin(angles)])
        self._room = np.array([width, height]) / 2 + 0.15
        span = np.ptp(self._places, axis=0) + 2 * self._room
        #: The inches that it needs.
        self.size = max(float(span[0]), 0.07 * len(self._note)), float(span[1]) + 0.2 * bool(note)

    def draw(self, ax: Axes) -> Axes:
        """Draw it. The first memory state has a thick rim."""
        low, high = self._places.min(axis=0) - self._room, self._places.max(axis=0) + self._room
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        ax.set_axis_off()
        if self._note:
            ax.set_title(self._note, size=9)
        boxes = {}
        for memory, (x, y), lines in zip(self._used, self._places, self._texts, strict=True):
            rim = {"boxstyle": "round,pad=0.6", "fc": "#eaf4fb", "lw": 0.7 if memory else 2.2}
            style = {"ha": "center", "va": "center", "multialignment": "left", "size": 8}
            text = ax.text(x, y, "\n".join(lines), style, bbox=rim, parse_math=False, zorder=2)
            text.set(family="monospace", in_layout=False)
            boxes[memory] = (x, y), text.get_bbox_patch()
        for memory, next_memory in sorted(self._changes):
            if memory != next_memory and next_memory in boxes:
                (tail, first), (head, second) = boxes[memory], boxes[next_memory]
                # A box gets its size when it is drawn, so the arrows that end at it come later.
                arrow = FancyArrowPatch(tail, head, patchA=first, patchB=second, zorder=3)
                # In a ring of many boxes, an arrow that bent outward would cross one.
                inward = tail[0] * head[1] - tail[1] * head[0] < 0
                bend = 0.15 if len(boxes) <= 4 else 0.3 if inward else -0.12
                arrow.set(arrowstyle="-|>", connectionstyle=f"arc3,rad={bend}", mutation_scale=12)
                ax.add_artist(arrow).set(color=CHOSEN, lw=1.2, in_layout=False)
        return ax


def _rules(fsc: ControllerArrays, names: Names, memory: int, occurs: Bools) -> list[str]:
    lines, features = [f"memory {memory}"], np.flatnonzero(occurs).tolist()
    for z in features[:_RULES]:
        action, next_memory = int(fsc.probabilities[memory, z].argmax()), fsc.memories[memory, z]
        seen = short(names.features[z]) if names.features else f"feature {z}"
        done = short(names.actions[action]) if names.actions else f"action {action}"
        done = done if fsc.probabilities[memory, z, action] == 1 else "at random"
        lines.append(f"{seen} ⇒ {done}" + ("" if next_memory == memory else f", →{next_memory}"))
    return lines + [f"and {len(features) - _RULES:,} more"] * (len(features) > _RULES)
