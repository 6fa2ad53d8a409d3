"""The frames behind `env.render()`."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from committed_gym.drawing.layout import colour, positions_of
from committed_gym.model import Model

# A large model shows this many columns and rows to each side of the agent.
_VIEW = (12, 10)
_OUTCOMES = 12

_RENDERERS: WeakKeyDictionary[Model, dict[str, Any]] = WeakKeyDictionary()


def render(model: Model, mode: str, state: int | None) -> Any:
    """One frame. What is the same in every frame is worked out once for each model."""
    cache = _RENDERERS.setdefault(model, {})
    if mode == "ansi":
        if mode not in cache:
            cache[mode] = np.column_stack(
                [np.unique(axis, return_inverse=True)[1] for axis in positions_of(model).T]
            )
        return _text(model, cache[mode], state)
    if mode not in cache:
        from committed_gym.drawing.models import Frames

        cache[mode] = Frames(model)
    frames: Callable[[int | None], Any] = cache[mode]
    return frames(state)


def _text(model: Model, cells: Any, state: int | None) -> str:
    """Each state as its feature's number on that feature's colour, the agent's in brackets."""
    here = int(model.start.argmax()) if state in (None, model.terminal) else state
    span = 2 * np.array(_VIEW)
    corner = np.clip(cells[here] - _VIEW, 0, np.maximum(cells.max(axis=0) - span, 0))
    shown = np.flatnonzero(((cells >= corner) & (cells <= corner + span)).all(axis=1))
    digits = len(str(model.n_features - 1))
    columns, rows = (cells[shown] - corner).max(axis=0) + 1
    grid = [[" " * (digits + 2)] * columns for _ in range(rows)]
    for other in shown:
        feature = int(model.features[other])
        label = f"[{feature:>{digits}}]" if other == state else f" {feature:>{digits}} "
        column, row = cells[other] - corner
        grid[row][column] = "\x1b[30;48;2;{};{};{}m{}\x1b[0m".format(*colour(feature), label)
    lines = ["".join(row).rstrip() for row in grid]
    if state is None or state == model.terminal:
        return "\n".join([*lines, "no episode is running", ""])
    feature_name = model.name("feature", model.features[state])
    lines.append(f"state {model.name('state', state)} shows {feature_name}")
    if model.positions is None:  # with no geometry to go by, list the graph's edges from here
        for edge in np.flatnonzero(model.state == state)[:_OUTCOMES]:
            action = model.name("action", model.action[edge])
            target = model.name("state", model.next_state[edge])
            chance, reward = model.probability[edge], model.reward[edge]
            lines.append(f"  action {action} -> {target} (chance {chance:.3g}, reward {reward:g})")
    return "\n".join([*lines, ""])
