"""Where a model's states go in a picture, and in which colours."""

import colorsys

import numpy as np

from committed_gym._support.checks import Floats
from committed_gym.model import Model

# The palette of Okabe and Ito, which stays distinct under colour blindness.
_PALETTE = [(86, 180, 233), (230, 159, 0), (0, 158, 115), (204, 121, 167), (240, 228, 66)]


def colour(feature: int) -> tuple[int, ...]:
    """A feature's red, green and blue, from 0 to 255. Black text is legible on it."""
    if feature < len(_PALETTE):
        return _PALETTE[feature]
    light = colorsys.hls_to_rgb(feature * 0.381966 % 1, 0.6 + 0.1 * (feature % 3), 0.6)
    return tuple(round(255 * part) for part in light)


def positions_of(model: Model) -> Floats:
    """The model's own positions if they are distinct, or else columns by steps from the start."""
    given = model.positions
    if given is not None and len(np.unique(given, axis=0)) == model.n_states:
        return given
    successors, bounds = model.next_state.tolist(), model.offsets[:: model.n_actions].tolist()
    queue = np.flatnonzero(model.start).tolist()
    depth = dict.fromkeys(queue, 0)
    for state in queue:
        for target in successors[bounds[state] : bounds[state + 1]]:
            if target not in depth and target != model.terminal:
                depth[target] = depth[state] + 1
                queue.append(target)
    unreachable = max(depth.values()) + 1
    columns: list[list[int]] = [[] for _ in range(unreachable + 1)]
    for state in range(model.n_states):
        columns[depth.get(state, unreachable)].append(state)
    # A layer of many states is folded, so that the picture keeps a sensible shape.
    height = max(4, round(model.n_states**0.5))
    folded = [layer[i : i + height] for layer in columns for i in range(0, len(layer), height)]
    positions = np.empty((model.n_states, 2))
    for column, states in enumerate(folded):
        positions[states] = [(column, row) for row in range(len(states))]
    return positions
