"""The ways into each feature, and models in which they lead elsewhere (EVM Definition 3.6)."""

import itertools
import math

import numpy as np
from scipy import sparse

from committed_gym.analysis.learning.visits import reachable_states
from committed_gym.analysis.solvers.clock import Clock, check_time
from committed_gym.analysis.solvers.phases import phases_of
from committed_gym.analysis.solvers.tolerance import TIE
from committed_gym.model import Model
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import expand, pieces

# Finding the vertices of an entrance space takes a dense matrix, and a search over subsets.
_DENSE, _SUBSETS = 10**6, 20_000
# The seconds that building and solving a rewired model takes for each of its transitions.
_COST = 1e-6


class RewiringTooLargeError(ValueError):
    """A rewiring, or the set of all of them, is too large to describe."""


def check_size(transitions: int, most: int, clock: Clock) -> None:
    """Refuse rewirings with too many transitions for a limit, or for the time that is left."""
    if transitions > most:
        raise RewiringTooLargeError(
            f"rewiring needs {transitions:,} transitions, past the limit of {most:,}"
        )
    clock.check(_COST * transitions)


class Entrances:
    """Each legal (row, feature) by which a reachable state enters another, and the start's.

    Attributes:
        row: The model's row, or one past the last for the start.
        feature: The feature that is entered.
        probability: The probability that the row enters it.
        arrival: (entrances, states) Where it arrives, given that it does.
        moves: The transitions from the hidden states, or from `sources` alone if those are given.
        of_transition: The entrance of each of those, or -1.
    """

    def __init__(self, model: Model, sources: Ints | None = None) -> None:
        self.model, self.reachable = model, reachable_states(model)
        self.start_row = model.n_states * model.n_actions
        self.moves = moves = model.underlying.expanded(sources)
        shown, row = model.observations[moves.next_state], moves.rows(model.n_actions)
        enters = (shown != model.features[moves.state]) & (shown != model.n_features)
        enters &= (self.reachable[:, None] & model.legal[model.features]).ravel()[row]
        starts = np.flatnonzero(model.start)
        rows = np.append(row[enters], np.full(len(starts), self.start_row))
        targets = np.append(moves.next_state[enters], starts)
        probabilities = np.append(moves.probability[enters], model.start[starts])
        pairs = rows * model.n_features + model.features[targets]
        keys, which = np.unique(pairs, return_inverse=True)
        self.row, self.feature = np.divmod(keys, model.n_features)
        self.probability = np.bincount(which, probabilities)
        given = probabilities / self.probability[which]
        self.arrival = sparse.csr_array((given, (which, targets)), (len(keys), model.n_states))
        self.of_transition = np.full(len(enters), -1)
        self.of_transition[enters] = which[: len(which) - len(starts)]

    def __len__(self) -> int:
        return len(self.row)

    def disagreement(self) -> tuple[int, int] | None:
        """Two entrances of one feature that arrive differently, if there are any."""
        _, firsts, which = np.unique(self.feature, return_index=True, return_inverse=True)
        first, counts = firsts[which], np.diff(self.arrival.indptr)
        differs = counts != counts[first]
        if not differs.any():
            own, other = self.arrival, self.arrival[first]
            apart = np.abs(own.data - other.data) > TIE * own.data
            differs = np.add.reduceat(apart | (own.indices != other.indices), own.indptr[:-1]) > 0
        return (int(first[differs.argmax()]), int(differs.argmax())) if differs.any() else None

    def average(self, weights: Floats) -> sparse.csr_array:
        """(features, states) Each feature's mean arrival. Without any weight its row is empty."""
        totals = np.bincount(self.feature, weights)[self.feature]
        used = np.flatnonzero(weights > 0)
        shape = self.model.n_features, len(self)
        mixture = sparse.csr_array(
            (weights[used] / totals[used], (self.feature[used], used)), shape
        )
        return mixture @ self.arrival

    def rewired(self, arrival: sparse.csr_array) -> Model:
        """The model with other arrivals. Each reward stays with its transition's source."""
        moves, moved = self.moves, np.flatnonzero(self.of_transition >= 0)
        which = self.of_transition[moved]
        source, entry = expand(arrival.indptr[which], arrival.indptr[which + 1])
        kept = np.flatnonzero(self.of_transition < 0)
        edges = np.append(kept, moved[source])
        return self.model.replace(
            state=moves.state[edges],
            action=moves.action[edges],
            probability=moves.probability[edges]
            * np.append(np.ones(len(kept)), arrival.data[entry]),
            next_state=np.append(moves.next_state[kept], arrival.indices[entry]),
            reward=moves.reward[edges],
            start=(self.probability * (self.row == self.start_row)) @ arrival,
        )

    def vertices(self, feature: int, generalized: bool) -> tuple[sparse.csr_array, int]:
        """Arrivals whose mixtures cover every rewiring into a feature, and how many are genuine.

        All are, unless the entrance space is too intricate. Then the genuine ones come first, and
        single states follow, which cover more than the space.
        """
        if generalized:
            states = np.flatnonzero((self.model.features == feature) & self.reachable)
            return self._single(states), len(states)
        own = self.arrival[np.flatnonzero(self.feature == feature)]
        states = np.unique(own.indices)
        if len(np.unique(own.indices[own.data >= 1])) == len(states):
            return self._single(states), len(states)
        found = None
        if own.shape[0] * len(states) <= _DENSE:
            dense = own[:, states].toarray()
            found = _vertices(dense[np.unique(dense.round(12), axis=0, return_index=True)[1]])
        if found is None:
            return sparse.vstack([own, self._single(states)], "csr"), own.shape[0]
        return sparse.csr_array(found) @ self._single(states), len(found)

    def _single(self, states: Ints) -> sparse.csr_array:
        parts = np.ones(len(states)), states, np.arange(len(states) + 1)
        return sparse.csr_array(parts, (len(states), self.model.n_states))


def unequal_entrances(model: Model) -> tuple[Entrances, tuple[int, int]] | None:
    """Some of a model's entrances, and two of them that disagree, if any do."""
    if phases_of(model) == 1:
        entrances = Entrances(model)
        return None if (pair := entrances.disagreement()) is None else (entrances, pair)
    # The hidden states of one state arrive alike, and two that differ in what they show enter all
    # the features that any of them does.
    own, hidden = model.underlying, np.flatnonzero(reachable_states(model))
    keys = own.state_of[hidden] * model.n_features + model.features[hidden]
    hidden = hidden[np.unique(keys, return_index=True)[1]]
    state = own.state_of[hidden]
    hidden, firsts = hidden[np.arange(len(state)) - state.searchsorted(state) < 2], hidden[:0]
    for part in pieces(own.joint_counts[own.state_of[hidden]]):
        check_time()
        entrances = Entrances(model, np.union1d(firsts, hidden[part]))
        if (pair := entrances.disagreement()) is not None:
            return entrances, pair
        rows = entrances.row[np.unique(entrances.feature, return_index=True)[1]]
        firsts = rows[rows != entrances.start_row] // model.n_actions
    return None


def _vertices(arrivals: Floats) -> Floats | None:
    """The vertices of the distributions in the rows' span, or None if they are too many to try."""
    if ((arrivals > 0).sum(axis=0) == 1).all():
        return arrivals
    size = arrivals.shape[1]
    _, strengths, directions = np.linalg.svd(arrivals, full_matrices=False)
    basis = directions[strengths > 1e-12 * strengths[0]]
    rank = len(basis)
    if rank in (1, size):
        return arrivals[:1] if rank == 1 else np.eye(size)
    if math.comb(size, rank - 1) * rank**2 > 50 * _SUBSETS:
        return None
    # A vertex is zero on rank - 1 states, and those zeros fix it.
    zeros = np.array(list(itertools.combinations(range(size), rank - 1)))
    _, strengths, directions = np.linalg.svd(basis.T[zeros])
    points = directions[strengths[:, -1] > 1e-12, -1] @ basis
    points[np.abs(points) < 1e-12] = 0
    points = points[(points >= 0).all(axis=1) | (points <= 0).all(axis=1)]
    points /= points.sum(axis=1, keepdims=True)
    vertices: Floats = points[np.unique(points > 0, axis=0, return_index=True)[1]]
    return vertices
