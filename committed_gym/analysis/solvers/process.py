"""The form of a model that the solvers work on."""

from typing import NamedTuple

import numpy as np

from committed_gym.analysis.solvers.tolerance import CANCELS
from committed_gym.model import Model
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, offsets_of, sums_by


class Process(NamedTuple):
    """An MDP in which each state has its own list of choices, with the discount folded in.

    State s has the choices from `first[s]` up to `first[s + 1]`. Choice c pays `reward[c]` on
    average, and has the edges from `offsets[c]` up to `offsets[c + 1]`, each with a `target` and a
    `weight`: its probability times the discount. `stopping[c]` is what the weights lack of 1. It is
    stored because a subtraction would round a small probability of ending to zero.

    The last state is the *root*. Its one choice leads to the start distribution, undiscounted, so
    its value is the value from the start. A *chain* is a process with one choice in each state.
    """

    first: Ints
    offsets: Ints
    target: Ints
    weight: Floats
    stopping: Floats
    reward: Floats


class Links(NamedTuple):
    """The state that owns each choice, and for each state the choices that lead to it."""

    owner: Ints
    offsets: Ints
    entering: Ints


def make_process(
    owner: Ints, choice: Ints, target: Ints, weight: Floats, stopping: Floats, reward: Floats
) -> Process:
    """A process from the sorted state that owns each choice, and the choice of each edge."""
    edges: Ints | slice = slice(None)
    if not ((weight > 0).all() and (choice[:-1] <= choice[1:]).all()):
        kept = np.flatnonzero(weight > 0)
        edges = kept[np.argsort(choice[kept], kind="stable")]
    return Process(
        first=offsets_of(owner, int(owner[-1]) + 1),
        offsets=offsets_of(choice[edges], len(owner)),
        target=np.ascontiguousarray(target[edges]),
        weight=np.ascontiguousarray(weight[edges]),
        stopping=stopping,
        reward=reward,
    )


def process_of(model: Model, discount: float | None = None) -> Process:
    """A model's process. Its choices are the model's rows, and then the root's."""
    discount, own = model.discount if discount is None else discount, model.underlying
    moves = own.joint
    row, goes_on = moves.rows(model.n_actions), moves.next_state != model.terminal
    stopping, reward = row_means(row, moves.probability, moves.reward, goes_on, discount)
    row, target, weight = row[goes_on], moves.next_state[goes_on], moves.probability[goes_on]
    if not own.is_plain:  # each hidden state gets the rows of its own state
        taken, offsets = own_rows(own.state_of, model.n_actions), offsets_of(row, len(stopping))
        row, edge = expand(offsets[taken], offsets[taken + 1])
        target, weight, stopping, reward = (
            target[edge],
            weight[edge],
            stopping[taken],
            reward[taken],
        )
    starts, rows = np.flatnonzero(model.start), len(stopping)
    return make_process(
        owner=np.arange(rows + 1) // model.n_actions,
        choice=np.append(row, np.full(len(starts), rows)),
        target=np.append(target, starts),
        weight=np.append(discount * weight, model.start[starts]),
        stopping=np.append(stopping, 0.0),
        reward=np.append(reward, 0.0),
    )


def own_rows(state_of: Ints, n_actions: int) -> Ints:
    """`state * n_actions + action` for each row of some hidden states, over the user's states."""
    return (state_of[:, None] * n_actions + np.arange(n_actions)).ravel()


def mdp_process(model: Model) -> Process:
    """The process over the user's own states. Observations add nothing where those are seen."""
    return process_of(model if model.underlying.is_plain else model.mdp)


def row_means(
    row: Ints, probability: Floats, pays: Floats, goes_on: Bools, discount: float
) -> tuple[Floats, Floats]:
    """The stopping probability and the mean reward of each row, from its transitions."""
    stopping = sums_by(row, probability * np.where(goes_on, 1 - discount, 1))
    reward = sums_by(row, probability * pays)
    reward[np.abs(reward) < CANCELS * np.bincount(row, probability * np.abs(pays))] = 0
    return stopping, reward


def is_deterministic(offsets: Ints) -> bool:
    """Whether no choice but the root's has more than one edge."""
    return bool(np.diff(offsets[:-1]).max() <= 1)


def labels_of(model: Model) -> Ints:
    """`feature * n_actions + action` for each of the model's rows."""
    return (model.features[:, None] * model.n_actions + np.arange(model.n_actions)).ravel()
