"""Writes a model in Cassandra's .POMDP format, for exact solvers."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_RESERVED = {
    *("discount", "values", "states", "actions", "observations", "t", "o", "r", "reward", "cost"),
    *("uniform", "identity", "start", "include", "exclude", "reset"),
}


def pomdp_lines(model: Any) -> Iterator[str]:
    """The format has no ends, so they lead to one more state, which absorbs and pays nothing."""
    number = functools.cache(lambda value: np.format_float_positional(value, trim="0"))
    ends = bool((model.next_state == model.terminal).any())
    yield f"discount: {number(model.discount)}\nvalues: reward"
    states = model.state_names and [*model.state_names, *["end"] * ends]
    yield f"states: {_declared(states, model.n_states + ends)}"
    yield f"actions: {_declared(model.action_names, model.n_actions)}"
    yield f"observations: {_declared(model.feature_names, model.n_features)}"
    yield "start: " + " ".join(map(number, [*model.start.tolist(), *[0.0] * ends]))
    for state, feature in enumerate(model.features.tolist()):
        yield f"O: * : {state} : {feature} 1.0"
    if ends:
        yield f"O: * : {model.terminal} : 0 1.0\nT: * : {model.terminal} : {model.terminal} 1.0"
    # The format has one reward for each next state, so several become their mean.
    firsts = np.flatnonzero(
        np.diff(model.row * (model.terminal + 1) + model.next_state, prepend=-1)
    )
    chances = np.add.reduceat(model.probability, firsts)
    means = np.add.reduceat(model.probability * model.reward, firsts) / chances
    rewards = np.where(np.diff(firsts, append=len(model.row)) > 1, means, model.reward[firsts])
    places = model.action[firsts], model.state[firsts], model.next_state[firsts]
    columns = (column.tolist() for column in (*places, chances.clip(0, 1), rewards))
    for action, state, next_state, chance, reward in zip(*columns, strict=True):
        yield f"T: {action} : {state} : {next_state} {number(chance)}"
        if reward:
            yield f"R: {action} : {state} : {next_state} : * {number(reward)}"


def _declared(names: Sequence[str] | None, count: int) -> str:
    """The names if the format allows them all, and otherwise their number."""
    words = [name.replace(" ", "-") for name in names or ()]
    legal = {word for word in words if _NAME.fullmatch(word) and word.lower() not in _RESERVED}
    return " ".join(words) if len(legal) == count else str(count)
