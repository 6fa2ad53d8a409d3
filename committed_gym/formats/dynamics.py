"""Lists the states that a problem written as functions can reach."""

import dataclasses
import math
import reprlib
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from committed_gym.formats.legal import checked_mask, filled
from committed_gym.formats.observe import Shown, distinct, hidden_states, possible, read_observe
from committed_gym.formats.transitions import Transitions
from committed_gym.formats.underlying import Underlying, names_of, plain
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import first_met, groups_of, sums_by
from committed_gym.utils.limits import MAX_STATES, MAX_TRANSITIONS
from committed_gym.utils.purity import Repeats, call_text, impure
from committed_gym.utils.remainders import LARGEST, without_remainders

#: What an action may lead to: each `(probability, next_state, reward, terminated)`.
Outcomes: TypeAlias = Iterable[tuple[float, Any, float, bool]]
Step: TypeAlias = Callable[[Any, Any], Outcomes]

#: As text, how much longer than the first states a later one may be, and how long all together.
MAX_GROWTH, MAX_TEXT = 10_000, 500_000_000

#: In the place of a next state or an action: the episode is over, or has just begun.
END = NO_ACTION = -1


class Moves(NamedTuple):
    """The outcomes of `step`. Row `state * len(actions) + action` begins at `offsets[row]`."""

    offsets: Ints
    probability: Floats
    target: Ints
    reward: Floats


def read_dynamics(
    start: Mapping[Any, float],
    step: Step,
    observe: Callable[..., Any],
    actions: Iterable[Hashable],
    observations: Iterable[Hashable] | None,
    position: Callable[[Any], tuple[float, float]] | None,
    observe_action: bool,
) -> dict[str, Any]:
    """The arguments of `Model`, whose hidden state is a pair of a state and what it shows."""
    for name, function in ("step", step), ("observe", observe):
        if not callable(function):
            raise ValueError(f"{name} must be a function, got {reprlib.repr(function)}")
    choices, starts = distinct("actions", actions), possible(lambda: "start", start)
    states, found = _explore(list(starts), step, choices)

    def show(entered: Ints, by: Ints | None) -> Shown:
        columns = [list(map(states.__getitem__, entered.tolist()))]
        if by is not None:
            columns.append(list(map([*choices, None].__getitem__, by.tolist())))
        return read_observe(observe, columns, observations)

    opening = np.array(list(starts.values()))
    observe_action = checks.flag("observe_action", observe_action)
    arguments = model_arguments(opening, states, choices, found, show, observe_action)
    return arguments | {"positions": None if position is None else _places(states, position)}


def model_arguments(
    start: Floats,
    states: Sequence[Any],
    actions: Sequence[Any],
    found: Moves,
    show: Callable[[Ints, Ints | None], Shown],
    observe_action: bool,
) -> dict[str, Any]:
    """Join the moves and the sensor. The hidden states are numbered as they are first met.

    `start` is over the first few `states`. `show` gives the sensor's rows for some states, and if
    it depends on them, for the actions that entered those.
    """
    allowed = np.diff(found.offsets).reshape(len(states), -1) > 0
    legal = checked_mask(allowed, lambda state: reprlib.repr(states[state]))
    state, action = np.divmod(groups_of(found.offsets), len(actions))

    # The sensor has a row for each state, or for each start and each action that enters a state.
    goes_on, entered, by = found.target != END, np.arange(len(states)), None
    rows = found.target[goes_on]
    if observe_action:
        ways, rows = first_met(rows * len(actions) + action[goes_on], allowed.size)
        rows += len(start)
        entered = np.append(entered[: len(start)], ways // len(actions))
        by = np.append(np.full(len(start), NO_ACTION), ways % len(actions))
    shown = show(entered, by)
    sensor, state_of, features = hidden_states(shown, entered, len(states))
    row = np.full(len(state), len(entered))
    row[goes_on] = rows

    moves = Transitions(state, action, found.probability, row, found.reward)
    if len(state_of) == len(states):  # each state has one observation
        own = plain(moves._replace(next_state=sensor.hidden[row]), len(states), legal)
    else:
        own = Underlying(len(states), len(actions), filled(moves, legal), state_of, sensor, legal)
    first = slice(sensor.offsets[len(start)])
    opening = start[state_of[first]] * sensor.probability[first]
    return {
        "underlying": dataclasses.replace(own, values=states),
        "start": np.append(opening, np.zeros(len(state_of) - len(opening))),
        "features": features,
        "n_features": len(shown.observations),
        "feature_names": names_of(shown.observations),
        "action_names": names_of(actions),
    }


def _explore(states: list[Any], step: Step, actions: Sequence[Any]) -> tuple[list[Any], Moves]:
    """Search breadth first from `states`, and number each new state as it is met."""
    numbers = {state: number for number, state in enumerate(states)}
    ends, targets, probabilities, rewards = array("q", [0]), array("q"), array("d"), array("d")
    repeats, growth = Repeats(step), _Growth(states)

    def call_again() -> None:
        for row in repeats.among(len(ends) - 1):
            call, low, high = (
                (states[row // len(actions)], actions[row % len(actions)]),
                *ends[row : row + 2],
            )
            first = list(
                zip(probabilities[low:high], targets[low:high], rewards[low:high], strict=True)
            )
            again = _outcomes(step, *call)
            if first != [
                (float(p), END if end else numbers.get(s), float(r)) for p, s, r, end in again
            ]:
                shown = [(p, None if s == END else states[s], r, s == END) for p, s, r in first]
                raise impure("step", call, shown, again, "list each outcome with its probability")

    for count, state in enumerate(states):
        for action in actions:
            outcomes = _outcomes(step, state, action)
            try:
                for probability, next_state, reward, terminated in outcomes:
                    target = END if terminated else numbers.setdefault(next_state, len(states))
                    if target == len(states):
                        states.append(next_state)
                    targets.append(target)
                    probabilities.append(probability)
                    rewards.append(reward)
            except (TypeError, ValueError, OverflowError) as error:
                raise _malformed(state, action, outcomes, error) from None
            ends.append(len(targets))
        if (
            count < 256
            or not count % 64
            or len(targets) > MAX_TRANSITIONS
            or len(states) > MAX_STATES
        ):
            if count == 4096:  # states that never compare equal would go on up to the limit
                _check(
                    Moves(*map(np.array, (ends, probabilities, targets, rewards))), states, actions
                )
                call_again()
            growth.check(states, len(targets))
    moves = Moves(*map(np.asarray, (ends, probabilities, targets, rewards)))
    _check(moves, states, actions)
    call_again()
    return states, moves


def _outcomes(step: Step, state: Any, action: Any) -> list[Any]:
    """What `step` lists, without what has no probability."""
    try:
        outcomes = step(state, action)
        if type(outcomes) is not list and isinstance(outcomes, Iterable):
            outcomes = list(outcomes)  # a generator runs the user's code only now
    except Exception as error:
        error.add_note(f"raised by {call_text('step', (state, action))}")
        raise
    try:
        for probability, _, _, _ in outcomes:
            if probability <= LARGEST:
                kept = without_remainders([outcome[0] for outcome in outcomes])
                # Outcomes that all have no probability are a mistake, and no illegal action.
                return [o for o, p in zip(outcomes, kept, strict=True) if p] or outcomes[:1]
    except (TypeError, ValueError, OverflowError) as error:
        raise _malformed(state, action, outcomes, error) from None
    return outcomes


def _malformed(state: Any, action: Any, outcomes: Any, error: Exception) -> ValueError:
    return ValueError(
        f"{call_text('step', (state, action))} must return a list of (probability, next_state, "
        "reward, terminated), with a hashable next_state such as a number, a text or a tuple, "
        f"got {reprlib.repr(outcomes)} ({error})"
    )


class _Growth:
    """Stops a search that finds too many states, or ever longer ones, before memory runs out."""

    def __init__(self, starts: Sequence[Any]) -> None:
        self.last, self.counted, self.text = starts[-1], 0, 0.0
        self.longest = MAX_GROWTH + max(map(_length, starts[:: len(starts) // 100 + 1]))

    def check(self, states: Sequence[Any], transitions: int) -> None:
        length = _length(states[-1])
        self.text += length * (len(states) - self.counted)
        if length > self.longest:
            limit = f"a state that has grown by {MAX_GROWTH:,} characters as text"
        elif self.text > MAX_TEXT:
            limit = f"{MAX_TEXT:,} characters for all its states as text"
        elif len(states) > MAX_STATES or transitions > MAX_TRANSITIONS:
            limit = f"{MAX_STATES:,} states and {MAX_TRANSITIONS:,} transitions"
            self.last = states[-1]
        else:
            self.last, self.counted = states[-1], len(states)
            return
        raise ValueError(
            f"the problem is past the limit of {limit}. The last state found is "
            f"{reprlib.repr(self.last)}: does a part of the state grow without end?"
        )


def _length(state: Any) -> float:
    try:
        return len(repr(state))
    except (RecursionError, ValueError):  # nested too deeply, or a number with too many digits
        return math.inf


def _check(moves: Moves, states: Sequence[Any], actions: Sequence[Any]) -> None:
    """Name the first call of `step` whose numbers are wrong."""
    rows, count = groups_of(moves.offsets), len(moves.offsets) - 1
    unpaid = sums_by(rows, ~np.isfinite(moves.reward), count) > 0
    negative = sums_by(rows, moves.probability < 0, count) > 0
    whole = np.abs(sums_by(rows, moves.probability, count) - 1) <= checks.SUM_TOLERANCE
    whole |= np.diff(moves.offsets) == 0  # an illegal action
    for wrong, values, wanted in (
        (negative | ~whole, moves.probability, "probabilities from 0 to 1 that sum to 1"),
        (unpaid, moves.reward, "finite rewards"),
    ):
        if wrong.any():
            row = int(wrong.argmax())
            state, action = divmod(row, len(actions))
            got = reprlib.repr(values[rows == row].tolist())
            call = call_text("step", (states[state], actions[action]))
            raise ValueError(f"{call} must give {wanted}, got {got}")


def _places(states: Sequence[Any], position: Callable[[Any], tuple[float, float]]) -> Floats:
    places = checks.floats("position(state)", [position(state) for state in states])
    if places.shape != (len(states), 2):
        raise ValueError(f"position(state) must be (column, row), got {places[0].tolist()}")
    return places
