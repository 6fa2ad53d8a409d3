"""Reads a problem whose functions take all states at once, for families with millions of moves.

A state is a tuple of whole numbers, so all states are a tuple of arrays. Any number in a result may
be such an array, and a boolean one as a probability says in which states an outcome occurs. The
model is the one that `Model.from_dynamics` makes of the same rules, with the same numbering.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from committed_gym.formats.dynamics import END, Moves, model_arguments
from committed_gym.formats.observe import Shown
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import expand, first_met, groups_of, offsets_of, sums_by

States: TypeAlias = Sequence[Any]


def read_array_dynamics(
    start: Floats,
    step: Callable[[States, Any], Iterable[tuple[Any, States, Any, Any]]],
    observe: Callable[[States, Any], Iterable[tuple[Any, Any]]],
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    observations: Sequence[Hashable],
    renumber: bool,
) -> dict[str, Any]:
    """The arguments of `Model`.

    Args:
        start: The probability of each first state, with an axis for each number of a state.
        step: Lists each `(probability, next_state, reward, terminated)` of an action.
        observe: Lists each `(probability, index of an observation)` after an action, or after None
            at the start.
        states: What the user calls each state, in the order of `start.flat`.
        actions: The actions.
        observations: The observations.
        renumber: Whether the features count up as first met, and not as in `observations`.
    """
    every = np.unravel_index(np.arange(start.size), start.shape)

    def outcomes(action: Hashable) -> Iterable[tuple[Any, ...]]:
        for probability, next_state, reward, terminated in step(every, action):
            target = np.ravel_multi_index(tuple(next_state), start.shape, mode="clip")
            yield probability, np.where(terminated, END, target), reward

    starts = np.flatnonzero(start)
    order, moves = _reached(starts, Moves(*_rows(map(outcomes, actions), start.size)), start.size)

    def show(entered: Ints, by: Ints | None) -> Shown:
        assert by is not None
        listed = (observe(every, action) for action in (None, *actions))
        offsets, probability, features = _rows(listed, start.size)
        rows = order[entered] * (1 + len(actions)) + 1 + by
        row, entry = expand(offsets[rows], offsets[rows + 1])
        probability, features, seen = probability[entry], features[entry], list(observations)
        if renumber:
            met, features = first_met(features, len(seen))
            seen = [seen[feature] for feature in met.tolist()]
        probability /= sums_by(row, probability)[row]
        return Shown(offsets_of(row, len(rows)), features, probability, seen)

    named = [states[state] for state in order.tolist()]
    return model_arguments(start.ravel()[starts], named, actions, moves, show, True)


def _rows(listed: Iterable[Iterable[tuple[Any, ...]]], n_states: int) -> list[Any]:
    """Offsets and columns with a row for each state and list, of the outcomes that can occur."""
    parts, width = [], 0
    for width, outcomes in enumerate(listed, 1):
        for outcome in outcomes:
            columns = [np.broadcast_to(column, n_states) for column in outcome]
            state = np.flatnonzero(columns[0])
            parts.append([state, np.full(len(state), width - 1), *(c[state] for c in columns)])
    state, which, probability, *others = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(row := state * width + which, kind="stable")
    columns = [column[order] for column in (probability.astype(np.float64), *others)]
    return [offsets_of(row, n_states * width), *columns]


def _reached(starts: Ints, moves: Moves, n_states: int) -> tuple[Ints, Moves]:
    """The states in the order of a breadth-first search, and their moves under those numbers."""
    n_actions = (len(moves.offsets) - 1) // n_states
    bounds, numbers = moves.offsets[::n_actions], np.full(n_states + 1, END)
    levels, count = [starts], 0
    while len(level := levels[-1]):
        numbers[level] = count + np.arange(len(level))
        count += len(level)
        targets = moves.target[expand(bounds[level], bounds[level + 1])[1]]
        levels.append(first_met(targets[(targets != END) & (numbers[targets] == END)], n_states)[0])
    order = np.concatenate(levels)
    state, edge = expand(bounds[order], bounds[order + 1])
    offsets = offsets_of(
        state * n_actions + groups_of(moves.offsets)[edge] % n_actions, count * n_actions
    )
    reward = moves.reward[edge].astype(np.float64)
    return order, Moves(offsets, moves.probability[edge], numbers[moves.target[edge]], reward)
