"""A noisy model's process with T and O apart, so that their sizes add up and do not multiply.

One step of the model becomes three steps of the process, its *phases*:

    hidden state (s, z)  --a-->  (s, a)  --γ T-->  sensor row (a, s')  --O-->  hidden state (s', z')

The first pays the reward. A model with no table for its sensor has no third.
"""

from typing import Any

import numpy as np

from committed_gym.analysis.solvers.process import (
    Process,
    make_process,
    own_rows,
    process_of,
    row_means,
)
from committed_gym.formats.transitions import Transitions
from committed_gym.formats.underlying import Sensor, Underlying
from committed_gym.model import Model
from committed_gym.utils.indexing import groups_of, sums_by
from committed_gym.utils.limits import MAX_TRANSITIONS

# Phases are used if a step then follows so many times fewer edges. Their linear systems are harder.
_SAVING = 16


def phases_of(model: Model) -> int:
    """The phases of `phased_process`, or 1 where listing the transitions is about as cheap."""
    own = model.underlying
    if own.is_plain:
        return 1
    phases = 2 if own.sensor is None else 3
    return phases if own.n_expanded > min(_SAVING * phases * _edges(model), MAX_TRANSITIONS) else 1


def edges_of(model: Model) -> int:
    """How many edges one step of the model follows in `smallest_process`."""
    return model.underlying.n_expanded if phases_of(model) == 1 else _edges(model)


def _edges(model: Model) -> int:
    own = model.underlying
    sensing = 0 if own.sensor is None else len(own.sensor.hidden)
    return model.n_states * model.n_actions + len(own.transitions.state) + sensing


def smallest_process(model: Model, discount: float | None = None) -> Process:
    """`process_of`, or `phased_process` where that saves much."""
    return (process_of if phases_of(model) == 1 else phased_process)(model, discount)


def phased_process(model: Model, discount: float | None = None) -> Process:
    """Its first states and choices are those of `process_of`. Each later state has one choice."""
    own, hidden, actions = model.underlying, model.n_states, model.n_actions
    discount = model.discount if discount is None else discount
    choices, rows = hidden * actions, own.n_states * actions
    if own.sensor is None:
        moves, sensor = (
            own.transitions,
            Sensor(np.zeros(1, np.int64), own.state_of[:0], np.zeros(0)),
        )
        target, goes_on, ends = moves.next_state, moves.next_state != hidden, np.zeros(0, bool)
    else:
        moves, sensor = factors(own, own.sensor)
        ends = sensor.hidden[sensor.offsets[:-1]] == hidden
        target, goes_on = hidden + rows + moves.next_state, ~ends[moves.next_state]
    row, starts, later = moves.rows(actions), np.flatnonzero(model.start), rows + len(ends) + 1
    stopping, reward = row_means(row, moves.probability, moves.reward, goes_on, discount)
    taken = own_rows(own.state_of, actions)
    sensing = sensor.probability * (sensor.hidden != hidden)
    edges = [
        (np.arange(choices), hidden + taken, np.ones(choices)),
        (choices + row, target, discount * moves.probability * goes_on),
        (choices + rows + groups_of(sensor.offsets), sensor.hidden, sensing),
        (np.full(len(starts), choices + later - 1), starts, model.start[starts]),
    ]
    choice, target, weight = map(np.concatenate, zip(*edges, strict=True))
    return make_process(
        owner=np.append(np.arange(choices) // actions, hidden + np.arange(later)),
        choice=choice,
        target=target,
        weight=weight,
        stopping=np.concatenate([np.zeros(choices), stopping, ends, [0.0]]),
        reward=np.append(reward[taken], np.zeros(later)),
    )


def factors(own: Underlying, sensor: Sensor) -> tuple[Transitions, Sensor]:
    """T and O with rows that sum to 1, whose product is `own.joint`."""
    moves, entry_of = own.transitions, groups_of(sensor.offsets)
    totals = sums_by(entry_of, sensor.probability)
    row, probability = moves.rows(own.n_actions), moves.probability * totals[moves.next_state]
    return (
        moves._replace(probability=probability / sums_by(row, probability)[row]),
        sensor._replace(probability=sensor.probability / totals[entry_of]),
    )


def apart(model: Model) -> tuple[Transitions, Sensor]:
    """`factors` for any model. With no table, the sensor has a row for each hidden state."""
    own, every = model.underlying, np.arange(model.n_states + 2)
    if own.sensor is None:
        return own.transitions, Sensor(every, every[:-1], np.ones(model.n_states + 1))
    return factors(own, own.sensor)


def matrices(model: Model) -> tuple[Any, Any]:
    """Sparse T, from the rows of the user's states, and O, into the hidden states and the end."""
    from scipy.sparse import csr_array

    moves, sensor = apart(model)
    rows, arrivals = model.underlying.n_states * model.n_actions, len(sensor.offsets) - 1
    entries = moves.probability, (moves.rows(model.n_actions), moves.next_state)
    sensing = sensor.probability, (groups_of(sensor.offsets), sensor.hidden)
    return csr_array(entries, (rows, arrivals)), csr_array(sensing, (arrivals, model.n_states + 1))
