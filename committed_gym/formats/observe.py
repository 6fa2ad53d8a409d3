"""Lists what the function `observe` of a problem can show."""

import math
import reprlib
from array import array
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from committed_gym.formats.underlying import Sensor
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import first_met, groups_of
from committed_gym.utils.limits import MAX_STATES, MAX_TRANSITIONS
from committed_gym.utils.purity import Repeats, call_text, has_nan, impure
from committed_gym.utils.remainders import LARGEST, without_remainders


class Shown(NamedTuple):
    """What a sensor shows. Row k has the entries from `offsets[k]` up to `offsets[k + 1]`."""

    offsets: Ints
    features: Ints
    probability: Floats
    observations: list[Any]


def read_observe(
    observe: Callable[..., Any],
    arguments: Sequence[Sequence[Any]],
    listed: Iterable[Hashable] | None,
) -> Shown:
    """A row for each call of `observe`. `arguments` has the states, and perhaps the actions."""
    known = [] if listed is None else distinct("observations", listed)
    numbers = {observation: number for number, observation in enumerate(known)}
    ends, features, probabilities = array("q", [0]), array("q"), array("d")
    repeats = Repeats(observe)
    for call in zip(*arguments, strict=True):
        for observation, probability in _observed(observe, call).items():
            features.append(numbers.setdefault(observation, len(numbers)))
            if known and len(numbers) > len(known):
                raise ValueError(
                    f"{call_text('observe', call)} shows {reprlib.repr(observation)}, "
                    f"which is not among the observations {reprlib.repr(known)}"
                )
            probabilities.append(probability)
        ends.append(len(features))
        # One call for each state shows each pair once, and one for each action may repeat them.
        if len(features) > (MAX_STATES if len(call) == 1 else MAX_TRANSITIONS):
            raise _too_many()
    seen = list(numbers)
    for row in repeats.among(len(ends) - 1):
        call = tuple(column[row] for column in arguments)
        first = {seen[features[i]]: probabilities[i] for i in range(ends[row], ends[row + 1])}
        if first != (again := _observed(observe, call)):
            shown = (one if len(one) > 1 else next(iter(one)) for one in (first, again))
            advice = "return {observation: probability}"
            raise impure("observe", call, next(shown), next(shown), advice)
    for observation in filter(has_nan, seen):
        raise ValueError(
            f"observe shows {reprlib.repr(observation)}, but NaN never compares equal, so no two "
            "states could look alike. Use None in its place"
        )
    return Shown(np.asarray(ends), np.asarray(features), np.asarray(probabilities), seen)


def hidden_states(shown: Shown, entered: Ints, n_states: int) -> tuple[Sensor, Ints, Ints]:
    """The sensor, with a last row for the end, and the state and feature of each hidden state.

    Those are the pairs as they are first met. `entered` has the state of each row of `shown`.
    """
    width = len(shown.observations)
    pairs = entered[groups_of(shown.offsets)] * width + shown.features
    pairs, hidden = first_met(pairs, n_states * width)
    if len(pairs) > MAX_STATES:
        raise _too_many()
    hidden = np.append(hidden, len(pairs))
    sensor = Sensor(np.append(shown.offsets, len(hidden)), hidden, np.append(shown.probability, 1))
    return sensor, *np.divmod(pairs, width)


def _too_many() -> ValueError:
    return ValueError(
        f"the problem is past the limit of {MAX_STATES:,} states, where a state counts "
        "once for each observation that it can show"
    )


def _observed(observe: Callable[..., Any], call: tuple[Any, ...]) -> dict[Any, float]:
    """The probability of each observation that one call lists."""
    try:
        shown = observe(*call)
    except Exception as error:
        error.add_note(f"raised by {call_text('observe', call)}")
        raise
    if isinstance(shown, Mapping):
        return possible(lambda: call_text("observe", call), shown)
    try:
        return {shown: 1.0}
    except TypeError:
        raise ValueError(
            f"{call_text('observe', call)} must return a hashable observation or "
            f"{{observation: probability}}, got {reprlib.repr(shown)}"
        ) from None


def possible(name: Callable[[], str], probabilities: Mapping[Any, float]) -> dict[Any, float]:
    """The entries of a distribution whose probability is above 0, normalised."""
    try:
        row = list(probabilities.values())
        row = without_remainders(row) if min(row) <= LARGEST else row
        total = math.fsum(row)  # unlike sum, the same in every Python
        if abs(total - 1) <= checks.SUM_TOLERANCE and min(row) >= 0:
            return {key: p / total for key, p in zip(probabilities, row, strict=True) if p > 0}
    except (AttributeError, TypeError, ValueError, OverflowError):
        pass
    raise ValueError(
        f"{name()} must be a dict of probabilities from 0 to 1 that sum to 1, "
        f"got {reprlib.repr(probabilities)}"
    )


def distinct(name: str, values: Iterable[Hashable]) -> list[Any]:
    """A list of values that can be numbered."""
    # A set's order differs between processes, and the numbering would with it.
    if isinstance(values, Iterable) and not isinstance(values, str | set | frozenset):
        listed = list(values)
        if all(isinstance(v, Hashable) for v in listed) and 0 < len(listed) == len(set(listed)):
            return listed
    raise ValueError(
        f"{name} must be a list of distinct, hashable values, got {reprlib.repr(values)}"
    )
