"""Checks a list of transitions, and gives it the one form in which a `Model` keeps it."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.limits import MAX_STATES


class Transitions(NamedTuple):
    """Five columns, with an entry for each outcome of each action in each state."""

    state: Ints
    action: Ints
    probability: Floats
    next_state: Ints
    reward: Floats

    def rows(self, n_actions: int) -> Ints:
        """`state * n_actions + action` of each."""
        return self.state * n_actions + self.action

    def take(self, which: Ints) -> "Transitions":
        """Those with these indices."""
        columns: list[Any] = [column[which] for column in self]
        return Transitions(*columns)

    def frozen(self) -> Self:
        """The same, made read-only."""
        for column in self:
            column.flags.writeable = False
        return self


def read_transitions(
    n_states: int,
    state: ArrayLike,
    action: ArrayLike,
    probability: ArrayLike,
    next_state: ArrayLike,
    reward: ArrayLike,
) -> Transitions:
    """Five lists of one length, with indices that are in range."""
    moves = Transitions(
        indices("state", state, n_states),
        indices("action", action, MAX_STATES),
        checks.floats("probability", probability),
        indices("next_state", next_state, n_states + 1),
        checks.floats("reward", reward),
    )
    if len(set(shapes := [column.shape for column in moves])) > 1:
        raise ValueError(
            "state, action, probability, next_state and reward must have one length, "
            f"got shapes {shapes}"
        )
    return moves


def normalised(moves: Transitions, end: int, n_actions: int) -> Transitions:
    """Sorted, with equal ones merged and each row normalised. No next state is past `end`."""
    row, probability = moves.rows(n_actions), moves.probability
    order = np.argsort(key := row * (end + 1) + moves.next_state, kind="stable")
    if ((np.diff(key[order]) == 0) & (np.diff(moves.reward[order]) < 0)).any():
        order = np.lexsort((moves.reward, key))  # which is several times slower
    order = order[probability[order] > 0]
    row, next_state, reward = row[order], moves.next_state[order], moves.reward[order]
    first = np.ones(len(order), dtype=bool)
    first[1:] = (np.diff(row) != 0) | (np.diff(next_state) != 0) | (reward[1:] != reward[:-1])
    merged, row = np.add.reduceat(probability[order], np.flatnonzero(first)), row[first]
    group = row - row[:1]
    return Transitions(
        state=row // n_actions,
        action=row % n_actions,
        probability=merged / np.bincount(group, merged)[group],
        next_state=next_state[first],
        reward=reward[first] + 0.0,  # -0.0 would change the fingerprint
    )


def indices(name: str, values: ArrayLike, count: int) -> Ints:
    """Return `values` as a list of whole numbers below `count`."""
    array = checks.floats(name, values)
    if array.ndim != 1:
        raise ValueError(f"{name} must be a list of whole numbers, got shape {array.shape}")
    return checks.indices(name, array, count)


def check_rows(moves: Transitions, n_states: int, n_actions: int) -> None:
    """Raise unless each state and action has finite rewards, and probabilities that sum to 1."""
    row, probability, reward = moves.rows(n_actions), moves.probability, moves.reward

    def place(row: Any) -> str:
        return "state {}, action {}".format(*divmod(int(row), n_actions))

    for name, values, valid, wanted in (
        ("reward", reward, np.isfinite(reward), "a finite number"),
        ("probability", probability, probability >= 0, "from 0 to 1"),
    ):
        if not valid.all():
            i = valid.argmin()
            raise ValueError(f"{place(row[i])}: the {name} must be {wanted}, got {values[i]}")
    # With more rows than transitions, one of the first len + 1 rows is empty.
    rows = min(n_states * n_actions, len(row) + 1)
    sums = np.bincount(np.minimum(row, rows), probability, rows)[:rows]
    if (wrong := np.abs(sums - 1) > checks.SUM_TOLERANCE).any():
        i = wrong.argmax()
        cause = "there is no outcome, but " * int(sums[i] == 0)
        raise ValueError(f"{place(i)}: {cause}the probabilities must sum to 1, got {sums[i]:g}")
