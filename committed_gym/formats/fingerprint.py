"""The numbers that a model's hash takes in. Stored results name models by it, so they are fixed."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from committed_gym.formats.underlying import Underlying
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import expand, pieces

#: Gives contiguous arrays, from a problem, the observation of each hidden state and the start.
Columns: TypeAlias = Callable[[Underlying, Ints, Floats], Iterator[Any]]


def stored_columns(own: Underlying, observations: Ints, start: Floats) -> Iterator[Any]:
    """T and O as they are kept."""
    moves = own.transitions
    yield from map(_whole, (moves.rows(own.n_actions), moves.next_state, observations))
    yield from map(_real, (moves.probability, moves.reward, start, own.state_of))
    yield from map(_real, own.sensor or ())


def listed_columns(own: Underlying, observations: Ints, start: Floats) -> Iterator[Any]:
    """The transitions between hidden states, a piece at a time."""
    joint, bounds = own.joint, own.multiplied.bounds
    low, high = bounds[own.state_of], bounds[own.state_of + 1]

    def column(values: Any) -> Iterator[Any]:
        return (values[expand(low[part], high[part])[1]] for part in pieces(high - low))

    for part, action in zip(pieces(high - low), column(joint.action), strict=True):
        yield _whole(np.repeat(part * own.n_actions, high[part] - low[part]) + action)
    yield from map(_whole, column(joint.next_state))
    yield _whole(observations)
    yield from map(_real, column(joint.probability))
    yield from map(_real, column(joint.reward))
    yield _real(start)


def _whole(values: Any) -> Any:
    return np.ascontiguousarray(values, "<i8")


def _real(values: Any) -> Any:
    return np.ascontiguousarray(values, "<f8")
