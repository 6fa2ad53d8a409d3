"""Writes a model in Cassandra's .POMDP format, for exact solvers."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from committed_gym.formats.model_data import ModelData
from committed_gym.formats.pomdp_entries import ANY
from committed_gym.formats.transitions import Transitions, normalised
from committed_gym.formats.underlying import Sensor
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import expand, offsets_of, pieces, sums_by

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_RESERVED = {
    *("discount", "values", "states", "actions", "observations", "t", "o", "r", "reward", "cost"),
    *("uniform", "identity", "start", "include", "exclude", "reset"),
}
_LEAD_IN = """\
# The first observation varies, and this format has none before the first action. So the last state
# is a start whose one step shows it, and all rewards are divided by the discount to make up for
# that step. Values are the model's own. A horizon needs one more step."""
_ILLEGAL = """\
# This format has no illegal actions. Here each does what the first legal action of its state does,
# so the best values are the model's own. In a policy, replace it by that action."""


class _Layout(NamedTuple):
    """The states of a file, of which several may stand for one of the user's.

    Attributes:
        state_of: The user's state behind each.
        moves: The transitions from the user's states into these. The one after the last is the end.
        shows: O, as (action, state, observation, probability). An action of `ANY` stands for all.
    """

    state_of: Ints
    names: Sequence[str] | None
    start: Floats
    moves: Transitions
    shows: tuple[Any, ...]


def pomdp_lines(model: ModelData) -> Iterator[str]:
    """The format has no ends, so they lead to one more state, which absorbs and pays nothing."""
    number = functools.cache(lambda value: np.format_float_positional(value, trim="0"))
    sensor = model.underlying.sensor
    layout = _hidden_states(model) if sensor is None else _own_states(model, sensor)
    end, moves = len(layout.state_of), layout.moves
    ends = bool((moves.next_state == end).any())
    starts = np.flatnonzero(model.start)
    leads_in = len(np.unique(model.features[starts])) > 1
    if leads_in and model.discount == 0:
        raise ValueError(
            "this model cannot be written with a discount of 0: its first observation varies, and "
            "the step that a .POMDP file needs to show it would leave no reward. Use "
            "model.replace(discount=...) with a discount above 0"
        )
    if leads_in:
        yield _LEAD_IN
    if model.has_illegal_actions:
        yield _ILLEGAL
    yield f"discount: {number(model.discount)}\nvalues: reward"
    added = ["end"] * ends + ["begin"] * leads_in
    yield _declared("states", layout.names and [*layout.names, *added], end + len(added))
    yield _declared("actions", model.action_names, model.n_actions)
    yield _declared("observations", model.feature_names, model.n_features)
    start, begin = [*layout.start.tolist(), *[0.0] * ends], end + ends
    yield "start: " + " ".join(map(number, [*[0.0] * begin, 1.0] if leads_in else start))
    for action, state, feature, p in zip(*(part.tolist() for part in layout.shows), strict=True):
        yield f"O: {'*' if action == ANY else action} : {state} : {feature} {number(p)}"
    if ends:
        yield f"O: * : {end} : 0 1.0\nT: * : {end} : {end} 1.0"
    if leads_in:
        yield f"O: * : {begin} : 0 1.0"
        yield from (f"T: * : {begin} : {s} {number(start[s])}" for s in np.flatnonzero(start))
    # The format has one reward for each next state, so several become their mean.
    keys = moves.rows(model.n_actions) * (end + 1) + moves.next_state
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    probabilities = np.add.reduceat(moves.probability, firsts)
    means = np.add.reduceat(moves.probability * moves.reward, firsts) / probabilities
    rewards = np.where(np.diff(firsts, append=len(keys)) > 1, means, moves.reward[firsts])
    rewards = rewards / model.discount if leads_in else rewards
    moves = moves.take(firsts)._replace(probability=probabilities.clip(0, 1), reward=rewards)
    bounds = offsets_of(moves.state, model.underlying.n_states)
    low, high = bounds[layout.state_of], bounds[layout.state_of + 1]
    for part in pieces(high - low):
        source, edge = expand(low[part], high[part])
        columns = (column.tolist() for column in moves.take(edge)._replace(state=part[source]))
        for state, action, probability, next_state, reward in zip(*columns, strict=True):
            yield f"T: {action} : {state} : {next_state} {number(probability)}"
            if reward:
                yield f"R: {action} : {state} : {next_state} : * {number(reward)}"


def _hidden_states(model: ModelData) -> _Layout:
    """With no table for the sensor, each hidden state is a state of the file."""
    own, size = model.underlying, model.n_states
    shows = np.full(size, ANY), np.arange(size), model.features, np.ones(size)
    return _Layout(own.state_of, model.state_names, model.start, own.transitions, shows)


def _own_states(model: ModelData, sensor: Sensor) -> _Layout:
    """The user's states, and after them a copy of each start, which shows the first observation.

    The format has one row of O for an action and a next state. Where the model has several, as when
    an illegal action stands for another, the state gets a copy for each.
    """
    own, moves, actions = model.underlying, model.underlying.transitions, model.n_actions
    ways, way = np.unique(moves.next_state * actions + moves.action, return_inverse=True)
    row, action = np.divmod(ways, actions)
    entered = np.append(own.state_of, own.n_states)[sensor.hidden[sensor.offsets[row]]]
    order = np.argsort(key := entered * actions + action, kind="stable")
    copy = (np.arange(len(key)) - key[order].searchsorted(key[order]))[np.argsort(order)]
    goes_on, starts = entered < own.n_states, np.flatnonzero(model.start)
    later, first = (copy * own.n_states + entered)[goes_on], (copy.max() + 1) * own.n_states
    keys, state = np.unique(np.append(later, first + own.state_of[starts]), return_inverse=True)
    target, begins = np.full(len(ways), len(keys)), state[len(later) :]
    target[goes_on] = state[: len(later)]
    start = sums_by(begins, model.start[starts], len(keys))

    row, action, state = row[goes_on], action[goes_on], target[goes_on]
    source, entry = expand(sensor.offsets[row], sensor.offsets[row + 1])
    unused = np.repeat(start == 0, actions)  # the format needs a row even where none is drawn from
    unused[state * actions + action] = False
    spare_state, spare_action = np.divmod(np.flatnonzero(unused), actions)
    rows = [
        (action[source], state[source], model.features[sensor.hidden[entry]]),
        (np.full(len(starts), ANY), begins, model.features[starts]),
        (spare_action, spare_state, np.zeros_like(spare_state)),
    ]
    shows, which = np.unique(np.hstack(rows), axis=1, return_inverse=True)
    parts = sensor.probability[entry], model.start[starts] / start[begins], np.ones(unused.sum())
    probability = sums_by(which, np.concatenate(parts)).clip(0, 1)

    names = own.names and [
        own.names[key % own.n_states]
        + ("-first" if key >= first else f"-{key // own.n_states}" * (key >= own.n_states))
        for key in keys.tolist()
    ]
    moves = normalised(moves._replace(next_state=target[way]), len(keys), actions)
    return _Layout(keys % own.n_states, names, start, moves, (*shows, probability))


def _declared(kind: str, names: Sequence[str] | None, count: int) -> str:
    """The line that declares the names, respelled where the format needs it, or their number."""
    if names is None or all(name == str(number) for number, name in enumerate(names)):
        return f"{kind}: {count}"
    words, taken = [name.replace(" ", "-") for name in names], set[str]()
    # The names that need no change go first, so that no other can take their place.
    for number in sorted(range(count), key=lambda number: not _is_name(words[number])):
        if not _is_name(word := words[number]):
            word = "_".join(re.findall(r"[A-Za-z0-9_-]+", word))
            word = word if _is_name(word) else f"{kind[0]}_{word or number}"
        while word in taken:
            word += f"_{number}"
        words[number] = word
        taken.add(word)
    return f"{kind}: {' '.join(words)}"


def _is_name(word: str) -> bool:
    return bool(_NAME.fullmatch(word)) and word.lower() not in _RESERVED
