"""A model's transitions between the spots of its picture."""

from typing import NamedTuple

import numpy as np

from committed_gym.drawing.layout import distinct_pairs
from committed_gym.model import Model
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, offsets_of

#: In place of a spot, for a move that ends the episode, and one that draws a start state.
END, RESTART = -1, -2
# With fewer start states than these, a restart is clearer as an arrow to each.
_STARTS = 3
# No picture shows this many moves, so they are not multiplied out.
_MOST = 2_000_000


class Moves(NamedTuple):
    """Transitions between spots, without those of illegal actions that no policy takes.

    Attributes:
        stays: Whether the user's state remains as it is.
        taken: The highest probability that the policy gives the action there, or NaN with none.
    """

    source: Ints
    action: Ints
    probability: Floats
    target: Ints
    reward: Floats
    stays: Bools
    taken: Floats

    def where(self, chosen: Ints | Bools) -> "Moves":
        """Some of the moves."""
        return Moves._make(column[chosen] for column in self)


class Line(NamedTuple):
    """A line of an arrow's label, and `taken` for its actions."""

    text: str
    taken: float


def moves_of(
    model: Model,
    spot: Ints,
    policy: Floats | None = None,
    present: Bools | None = None,
    source_spot: Ints | None = None,
) -> Moves:
    """The moves from the `present` hidden states, each of which is at its `spot`.

    `policy` has a probability for each feature and action. `source_spot` stands in for `spot` as
    the source of a move. Hidden states that differ only in what they show share their moves.
    """
    own, count = model.underlying, model.n_actions
    hidden = np.arange(model.n_states) if present is None else np.flatnonzero(present)
    sources = spot if source_spot is None else source_spot
    nodes, node = distinct_pairs(sources[hidden], own.state_of[hidden])
    spot_of_state = np.full(own.n_states + 1, END)
    spot_of_state[own.state_of] = spot
    if np.array_equal(spot_of_state[own.state_of], spot):
        table, targets, states = own.unobserved, spot_of_state, np.arange(own.n_states + 1)
    else:
        table, targets, states = own.joint, np.append(spot, END), np.append(own.state_of, END)
    offsets = offsets_of(table.state, own.n_states)
    low, high = offsets[nodes[:, 1]], offsets[nodes[:, 1] + 1]
    if (high - low).sum() > max(_MOST, len(table.state)):
        high = low
    origin, edge = expand(low, high)
    table, taken = table.take(edge), np.full(len(edge), np.nan)
    if policy is not None:
        likeliest = np.zeros((len(nodes), count))
        np.maximum.at(likeliest, node, policy[model.features[hidden]])
        taken = likeliest[origin, table.action]
    target, stays = targets[table.next_state], states[table.next_state] == table.state
    moves = Moves(
        nodes[origin, 0], table.action, table.probability, target, table.reward, stays, taken
    )
    if own.legal is None:
        return moves
    return moves.where(own.legal[table.state, table.action] | (taken > 0))


def idle_moves(moves: Moves) -> tuple[Bools, float]:
    """The moves that surely stay and pay the usual reward for it, and that reward."""
    idle = moves.stays & (moves.probability > 1 - 1e-9)
    rewards, counts = np.unique(moves.reward[idle], return_counts=True)
    usual = float(rewards[counts.argmax()]) if idle.any() else 0.0
    return idle & (moves.reward == usual), usual


def with_restarts(moves: Moves, start: Floats) -> Moves:
    """Give `RESTART` as the target to each action that draws the next spot from `start`."""
    if np.count_nonzero(start) < _STARTS:
        return moves
    choice = distinct_pairs(moves.source, moves.action)[1]
    outcomes, outcome = distinct_pairs(choice, moves.target - END)
    wanted = np.append(0, start)[outcomes[:, 1]]
    # Files round their probabilities, and a picture shows three digits.
    wrong = ~np.isclose(np.bincount(outcome, moves.probability), wanted, rtol=1e-4, atol=0)
    restarts = np.bincount(outcomes[:, 0], wrong) == 0
    restarts &= np.bincount(outcomes[:, 0]) == np.count_nonzero(start)
    first = np.unique(choice, return_index=True)[1]
    restarts &= np.bincount(choice, moves.reward != moves.reward[first][choice]) == 0
    target = np.where(restarts[choice], RESTART, moves.target)
    return moves._replace(target=target, stays=moves.stays & ~restarts[choice])
