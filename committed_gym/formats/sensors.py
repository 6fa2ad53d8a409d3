"""Joins a table of transitions and a table of observations, as files and textbooks give them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from committed_gym.formats.legal import filled
from committed_gym.formats.transitions import Transitions, normalised
from committed_gym.formats.underlying import Sensor, Underlying
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, offsets_of, ranked, sums_by
from committed_gym.utils.limits import DEFAULT_HORIZON, MAX_HORIZON, MAX_STATES

#: The name of the observation that says nothing, before the first action.
BLANK = "(start)"
# The horizon of a file leaves the rewards after it this share of their weight.
_TAIL = 1e-12


class Observations(NamedTuple):
    """The entries of a table of observations that are not 0, sorted by row."""

    row: Ints
    observation: Ints
    probability: Floats


def with_sensor(
    moves: Transitions,
    sensor: Observations,
    shape: tuple[int, int, int],
    start: Floats,
    first: Observations | None,
    legal: Bools | None = None,
    reward_of: Callable[[Ints, Ints, Ints, Ints], Floats] | None = None,
) -> dict[str, Any]:
    """The arguments of `Model`, whose hidden states are the sorted pairs (state, observation).

    Args:
        moves: T and R, sorted by state. Illegal actions have none.
        sensor: O, whose rows are `action * states + next_state`.
        shape: The numbers of actions, states and observations.
        start: The probability of each first state.
        first: The first observation of each state. Without it, that is a blank one after the
            others.
        legal: (states, actions) Which actions are allowed, if not all.
        reward_of: R(action, state, next_state, observation), where it depends on the observation.
    """
    actions, states, observations = shape
    used, row = ranked(moves.action * states + moves.next_state, actions * states)
    bounds = offsets_of(sensor.row, actions * states)
    owner, entry = expand(bounds[used], bounds[used + 1])
    offsets, entered, seen = (
        offsets_of(owner, len(used)),
        used[owner] % states,
        sensor.observation[entry],
    )
    probability = sensor.probability[entry]
    if reward_of is not None:  # each observation is then an outcome of its own
        edge, row = expand(offsets[row], offsets[row + 1])
        moves = moves.take(edge)
        reward = reward_of(moves.action, moves.state, moves.next_state, seen[row])
        moves = moves._replace(probability=moves.probability * probability[row], reward=reward)

    starts = np.flatnonzero(start)
    first_seen, opening = np.full(len(starts), observations), start[starts]
    if first is not None:
        bounds = offsets_of(first.row, states)
        which, entry = expand(bounds[starts], bounds[starts + 1])
        starts, first_seen = starts[which], first.observation[entry]
        opening = opening[which] * first.probability[entry]

    width, goes_on = observations + 1, ~absorbing(moves, states)[entered]
    arrivals, origins = entered * width + seen, starts * width + first_seen
    pairs, numbers = ranked(np.append(origins, arrivals[goes_on]), states * width)
    if len(pairs) > MAX_STATES:
        raise ValueError(f"the limit is {MAX_STATES:,} pairs of state and observation")
    state_of, features = np.divmod(pairs, width)
    hidden = np.full(len(arrivals), len(pairs))
    hidden[goes_on] = numbers[len(origins) :]
    if reward_of is None:
        table: Sensor | None = Sensor(offsets, hidden, probability)
        moves = filled(moves._replace(next_state=row), legal)
    else:
        table = None
        moves = normalised(
            filled(moves._replace(next_state=hidden[row]), legal), len(pairs), actions
        )
    return {
        "underlying": Underlying(states, actions, moves, state_of, table, legal),
        "start": sums_by(numbers[: len(origins)], opening, len(pairs)),
        "features": features,
        "n_features": observations + (first is None),
    }


def absorbing(moves: Transitions, states: int) -> Bools:
    """Tables cannot say that an episode ends, so they use a state that stays and pays nothing."""
    acts = (moves.probability != 0) & ((moves.next_state != moves.state) | (moves.reward != 0))
    return np.equal(sums_by(moves.state, acts, states), 0)


def horizon_for(discount: float) -> int:
    """The horizon of a problem that states none."""
    if discount == 1:
        return DEFAULT_HORIZON
    return min(MAX_HORIZON, math.ceil(math.log(_TAIL) / math.log(max(discount, _TAIL))))
