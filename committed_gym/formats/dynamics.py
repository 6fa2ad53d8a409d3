"""Lists the states that a problem written as functions can reach."""

import math
import reprlib
from array import array
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from committed_gym._support import checks
from committed_gym._support.checks import Floats, Ints
from committed_gym._support.indexing import expand, groups_of, offsets_of, sums_by
from committed_gym._support.limits import MAX_STATES, MAX_TRANSITIONS

#: What an action may lead to: each `(chance, next_state, reward, terminated)`.
Outcomes: TypeAlias = Iterable[tuple[float, Any, float, bool]]
Step: TypeAlias = Callable[[Any, Any], Outcomes]

_END = -1


class _Moves(NamedTuple):
    """The outcomes of `step`. Row `state * len(actions) + action` begins at `offsets[row]`."""

    offsets: Ints
    chance: Floats
    target: Ints
    reward: Floats


def read_dynamics(
    start: Mapping[Any, float],
    step: Step,
    observe: Callable[[Any], Any],
    actions: Iterable[Hashable],
    observations: Iterable[Hashable] | None,
    position: Callable[[Any], tuple[float, float]] | None,
) -> dict[str, Any]:
    """The arguments of `Model`, whose hidden state is a pair of a state and what it shows."""
    for name, function in ("step", step), ("observe", observe):
        if not callable(function):
            raise ValueError(f"{name} must be a function, got {reprlib.repr(function)}")
    choices = _distinct("actions", actions)
    starts = _possible("start", start)
    states, moves = _explore(list(starts), step, choices)
    seen, owner, features, sight = _sense(states, observe, observations)

    # A move into a state becomes one transition into each of its pairs. The end is one more pair.
    pairs = np.append(offsets_of(owner, len(states)), len(owner) + 1)
    target = np.where(moves.target == _END, len(states), moves.target)
    bounds = moves.offsets[:: len(choices)]
    source, move = expand(bounds[owner], bounds[owner + 1])
    which, next_state = expand(pairs[target[move]], pairs[target[move] + 1])
    move = move[which]

    state_names, feature_names = _names(states), _names(seen)
    if len(owner) > len(states):
        shown = zip(owner.tolist(), features.tolist(), strict=True)
        state_names = [f"{state_names[s]}/{feature_names[z]}" for s, z in shown]
    opening = np.zeros(len(states))
    opening[: len(starts)] = list(starts.values())
    return {
        "state": source[which],
        "action": groups_of(moves.offsets)[move] % len(choices),
        "probability": moves.chance[move] * np.append(sight, 1)[next_state],
        "next_state": next_state,
        "reward": moves.reward[move],
        "start": opening[owner] * sight,
        "features": features,
        "n_features": len(seen),
        "positions": None if position is None else _places(states, position)[owner],
        "state_names": state_names,
        "feature_names": feature_names,
        "action_names": _names(choices),
    }


def _explore(states: list[Any], step: Step, actions: Sequence[Any]) -> tuple[list[Any], _Moves]:
    """Search breadth first from `states`, and number each new state as it is met."""
    numbers = {state: number for number, state in enumerate(states)}
    ends, targets, chances, rewards = array("q", [0]), array("q"), array("d"), array("d")
    for state in states:
        for action in actions:
            try:
                outcomes = step(state, action)
                if type(outcomes) is not list and isinstance(outcomes, Iterable):
                    outcomes = list(outcomes)  # a generator runs the user's code only now
            except Exception as error:
                error.add_note(f"raised by {_call(state, action)}")
                raise
            try:
                for chance, following, reward, terminated in outcomes:
                    if chance == 0:
                        continue
                    target = _END if terminated else numbers.setdefault(following, len(states))
                    if target == len(states):
                        states.append(following)
                    targets.append(target)
                    chances.append(chance)
                    rewards.append(reward)
            except (TypeError, ValueError, OverflowError) as error:
                raise ValueError(
                    f"{_call(state, action)} must return a list of (chance, next_state, reward, "
                    "terminated), with a hashable next_state such as a number, a text or a tuple, "
                    f"got {reprlib.repr(outcomes)} ({error})"
                ) from None
            ends.append(len(targets))
        if len(states) > MAX_STATES or len(targets) > MAX_TRANSITIONS:
            raise ValueError(
                f"the problem is past the limit of {MAX_STATES:,} states and {MAX_TRANSITIONS:,} "
                f"transitions. The last state found is {reprlib.repr(states[-1])}: does a part "
                "of the state grow without end?"
            )
    moves = _Moves(np.asarray(ends), np.asarray(chances), np.asarray(targets), np.asarray(rewards))
    _check(moves, states, actions)
    return states, moves


def _check(moves: _Moves, states: Sequence[Any], actions: Sequence[Any]) -> None:
    """Name the first call of `step` whose numbers are wrong."""
    rows, count = groups_of(moves.offsets), len(moves.offsets) - 1
    unpaid = sums_by(rows, ~np.isfinite(moves.reward), count) > 0
    negative = sums_by(rows, moves.chance < 0, count) > 0
    whole = np.abs(sums_by(rows, moves.chance, count) - 1) <= checks.SUM_TOLERANCE
    for wrong, values, wanted in (
        (negative | ~whole, moves.chance, "chances from 0 to 1 that sum to 1"),
        (unpaid, moves.reward, "finite rewards"),
    ):
        if wrong.any():
            row = int(wrong.argmax())
            state, action = divmod(row, len(actions))
            got = reprlib.repr(values[rows == row].tolist())
            raise ValueError(
                f"{_call(states[state], actions[action])} must give {wanted}, got {got}"
            )


def _sense(
    states: Sequence[Any], observe: Callable[[Any], Any], listed: Iterable[Hashable] | None
) -> tuple[list[Any], Ints, Ints, Floats]:
    """The observations, and the state, feature and chance of each pair that can occur."""
    known = [] if listed is None else _distinct("observations", listed)
    numbers = {observation: number for number, observation in enumerate(known)}
    owners, features, chances = array("q"), array("q"), array("d")
    for number, state in enumerate(states):
        try:
            shown = observe(state)
        except Exception as error:
            error.add_note(f"raised by observe({reprlib.repr(state)})")
            raise
        noisy = isinstance(shown, Mapping)
        sights = _possible(f"observe({state!r})", shown).items() if noisy else [(shown, 1.0)]
        for observation, chance in sights:
            try:
                features.append(numbers.setdefault(observation, len(numbers)))
            except TypeError:
                raise ValueError(
                    f"observe({reprlib.repr(state)}) must return a hashable observation or "
                    f"{{observation: chance}}, got {reprlib.repr(shown)}"
                ) from None
            if known and len(numbers) > len(known):
                raise ValueError(
                    f"observe({reprlib.repr(state)}) shows {reprlib.repr(observation)}, "
                    f"which is not among the observations {reprlib.repr(known)}"
                )
            owners.append(number)
            chances.append(chance)
        if len(owners) > MAX_STATES:
            raise ValueError(
                f"the problem is past the limit of {MAX_STATES:,} states, where a state counts "
                "once for each observation that it can show"
            )
    return list(numbers), np.asarray(owners), np.asarray(features), np.asarray(chances)


def _places(states: Sequence[Any], position: Callable[[Any], tuple[float, float]]) -> Floats:
    places = checks.floats("position(state)", [position(state) for state in states])
    if places.shape != (len(states), 2):
        raise ValueError(f"position(state) must be (column, row), got {places[0].tolist()}")
    return places


def _possible(name: str, chances: Mapping[Any, float]) -> dict[Any, float]:
    """The entries of a distribution whose chance is above 0, normalised."""
    try:
        total = math.fsum(chances.values())  # unlike sum, the same in every Python
        if abs(total - 1) <= checks.SUM_TOLERANCE and min(chances.values()) >= 0:
            return {key: chance / total for key, chance in chances.items() if chance > 0}
    except (AttributeError, TypeError, ValueError, OverflowError):
        pass
    raise ValueError(
        f"{name} must be a dict of chances from 0 to 1 that sum to 1, got {reprlib.repr(chances)}"
    )


def _distinct(name: str, values: Iterable[Hashable]) -> list[Any]:
    # A set's order differs between processes, and the numbering would with it.
    if isinstance(values, Iterable) and not isinstance(values, str | set | frozenset):
        listed = list(values)
        if all(isinstance(v, Hashable) for v in listed) and 0 < len(listed) == len(set(listed)):
            return listed
    raise ValueError(
        f"{name} must be a list of distinct, hashable values, got {reprlib.repr(values)}"
    )


def _names(values: Collection[Any]) -> list[str]:
    """Each value as text, with quotes only if two would read alike without, as 1 and "1" do."""
    names = list(map(str, values))
    return names if len(set(names)) == len(names) else list(map(repr, values))


def _call(state: Any, action: Any) -> str:
    return f"step({reprlib.repr(state)}, {reprlib.repr(action)})"
