"""From a fitted model's expected counts to an ordinary `Model`."""

from typing import Any, NamedTuple

import numpy as np

from committed_agents.model_based.hmm import Hmm
from committed_gym import Model
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import sums_by

# An outcome is dropped as an artefact of EM if both its count and its probability are below these.
_FEW, _UNLIKELY = 0.5, 0.01
# If a log stops so often after an action in a state, and never goes on, episodes end there.
_ALWAYS = 5


class Counts(NamedTuple):
    """How often things happened to each state, as far as EM can tell. The matrices are sparse.

    Attributes:
        moves: [action × states + state, next_state]
        shown: [action × states + next_state, observation]
        start: [state, observation]
        visits, ends, paid: (actions, states) The steps, those that terminated, and their rewards.
        legal: (observations, actions) What the log shows.
        timed: Whether a time limit ends each episode.
    """

    moves: Any
    shown: Any
    start: Any
    visits: Floats
    ends: Floats
    paid: Floats
    legal: Bools
    timed: bool

    @classmethod
    def of(cls, hmm: Hmm) -> "Counts":
        """Those of the states that are in use."""
        from scipy.sparse import csr_array

        layout, steps, actions = hmm.layout, hmm.layout.steps, hmm.layout.steps.n_actions
        used = (hmm.visits > 0.01) | layout.shared
        states = int(used.sum())
        state_of = np.where(used, used.cumsum().reshape(used.shape) - 1, -1)
        state_of = np.vstack([state_of, np.full((2, hmm.size), -1)])

        def table(counts: Any, action: Ints, state: Ints, column: Ints, width: int) -> Any:
            """With a row for each action and state, and then those of the opening."""
            counts, action, state, column = np.broadcast_arrays(counts, action, state, column)
            kept = (state >= 0) & (column >= 0) & (column < width) & (counts > 1e-5)
            places = action[kept] * states + state[kept], column[kept]
            return csr_array((counts[kept].astype(float), places), ((actions + 1) * states, width))

        moved, _, rewarded = (factor.first for factor in layout.factors)
        source, target = state_of[layout.before[moved]], state_of[layout.after[moved]]
        action = steps.action[moved][:, None]
        moves = table(hmm.counts[0], action[..., None], source[..., None], target[:, None], states)
        at, arrivals = hmm.arrivals
        entered, seen = state_of[layout.after[at]], steps.seen[at, None]
        shown = table(arrivals, steps.action[at, None], entered, seen, steps.end)
        source, taken = state_of[layout.before[rewarded]], hmm.counts[2][..., 0]
        action, ended = steps.action[rewarded, None], steps.seen[rewarded, None] == steps.end
        visits, ends, paid = (
            sums_by(
                np.where(source < 0, actions * states, action * states + source).ravel(),
                sums.ravel(),
                (actions + 1) * states,
            ).reshape(-1, states)[:actions]
            for sums in (taken, taken * ended, hmm.paid)
        )
        own, opening = slice(actions * states), slice(actions * states, None)
        parts = _pruned(moves[own]), _pruned(shown[own]), _pruned(shown[opening], whole=True)
        return cls(*parts, visits, ends, paid, steps.logged, steps.horizon is not None)

    def model(self, discount: float, unknown: Any, instead: float, **details: Any) -> Model:
        """The model in which, with probability `unknown`, an action pays `instead` and is the last.

        `unknown` is a number, or an array like `visits`. It is 1 where the log shows nothing.
        """
        from scipy.sparse import csr_array

        (actions, states), observations = self.visits.shape, len(self.legal)
        moves, shown = self.moves.tocoo(), self.shown.tocoo()
        arrivals, visits = self.shown.sum(axis=1), np.maximum(self.visits, 1e-9)
        count = moves.data * (arrivals[moves.row // states * states + moves.col] > 0)
        departures = sums_by(moves.row, count, visits.size).reshape(visits.shape)
        is_last = (departures == 0) & (self.timed | (self.ends > visits / 2) | (visits >= _ALWAYS))
        unknown = np.where((visits < _FEW) | ((departures == 0) & ~is_last), 1, unknown)
        ends = self.ends / visits * (self.ends >= np.minimum(_FEW, _UNLIKELY * visits))
        goes_on = np.where(is_last, 0, (1 - unknown) * (1 - np.minimum(ends, 1))).ravel()
        size = states + bool((goes_on < 1).any())  # the end is a state that no action leaves

        def stack(row: Ints, column: Ints, values: Floats, width: int) -> list[Any]:
            whole = csr_array((values, (row, column)), (actions * size, width))
            return [whole[a * size : (a + 1) * size] for a in range(actions)]

        def widened(row: Ints) -> Ints:
            return np.asarray(row + row // states * (size - states))

        every = np.arange(actions * size * (size > states))
        stops = np.ones(actions * size)
        stops[widened(np.arange(visits.size))] -= goes_on
        moved = count * (goes_on / np.maximum(departures.ravel(), 1e-30))[moves.row]
        last = every[every % size == states]
        rewards = np.zeros((size, actions))
        rewards[:states] = ((1 - unknown) * self.paid / visits + unknown * instead).T
        start, opening = np.zeros(size), self.start.tocoo()
        start[:states] = self.start.sum(axis=1)
        first = csr_array(
            (opening.data / start[opening.row], (opening.row, opening.col)), (size, observations)
        )
        model = Model.from_arrays(
            stack(
                np.append(widened(moves.row), every),
                np.append(moves.col, np.full(len(every), states)),
                np.append(moved, stops[every]),
                size,
            ),
            rewards,
            start / start.sum(),
            discount=discount,
            observation_probabilities=stack(
                np.append(widened(shown.row), last),
                np.append(shown.col, np.zeros_like(last)),
                np.append(shown.data / arrivals[shown.row], np.ones(len(last))),
                observations,
            ),
            start_observation_probabilities=first,
            **details,
        )
        return model if self.legal.all() else model.replace(legal=self.legal)


def _pruned(counts: Any, whole: bool = False) -> Any:
    """Without the outcomes that hardly occur in their row, or in the `whole` matrix."""
    totals = counts.sum() if whole else np.repeat(counts.sum(axis=1), np.diff(counts.indptr))
    largest = np.repeat(counts.max(axis=1).toarray().ravel(), np.diff(counts.indptr))
    least = np.minimum(
        np.minimum(_FEW, _UNLIKELY * totals), largest.max(initial=0) if whole else largest
    )
    counts.data[counts.data < least] = 0
    counts.eliminate_zeros()
    return counts
