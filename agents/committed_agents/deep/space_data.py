"""As much of a Gymnasium space as flattening needs, as JSON data."""

from typing import Any

import numpy as np
from gymnasium import spaces


def describe(space: spaces.Space[Any]) -> list[Any]:
    """A space's kind and arguments. One that is not Gymnasium's own becomes its flat array."""
    match space:
        case spaces.Discrete():
            return ["Discrete", int(space.n), int(space.start)]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist()]
        case spaces.Text():
            return ["Text", space.max_length, list(space.character_list)]
        case spaces.Tuple():
            return ["Tuple", *map(describe, space.spaces)]
        case spaces.OneOf():
            return ["OneOf", *map(describe, space.spaces)]
        case spaces.Dict():
            return ["Dict", *([key, describe(part)] for key, part in space.items())]
    return ["Box", spaces.flatdim(space)]


def rebuild(data: list[Any]) -> spaces.Space[Any]:
    """A space that flattens observations as the one that was described did."""
    match data:
        case ["Discrete", n, start]:
            return spaces.Discrete(n, start=start)
        case ["MultiDiscrete", counts, starts]:
            return spaces.MultiDiscrete(counts, start=starts)
        case ["Text", length, characters]:
            return spaces.Text(length, min_length=0, charset=characters)
        case ["Tuple", *parts]:
            return spaces.Tuple(map(rebuild, parts))
        case ["OneOf", *parts]:
            return spaces.OneOf(map(rebuild, parts))
        case ["Dict", *parts]:
            return spaces.Dict([(key, rebuild(part)) for key, part in parts])
        case ["Box", size]:
            return spaces.Box(-np.inf, np.inf, (size,), np.float64)
    raise ValueError(f"{data!r} describes no space")
