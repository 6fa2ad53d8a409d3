"""What wrappers learn during training, such as a running mean, as data that goes with a policy."""

import base64
import contextlib
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from committed_gym.task import Env, is_neutral, is_understood, layers
from committed_gym.wrappers.common import Layer

#: JSON data: for each wrapper that has changed, its changed attributes.
State: TypeAlias = dict[str, dict[str, Any]]

_DEPTH = 8
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}


class _NotDataError(TypeError):
    """A value is code, an env or a resource, which a fresh wrapper has too."""


def snapshot(env: Env) -> State:
    """The state of each wrapper that can have one."""
    state: State = {}
    for name, layer in _named(env):
        if isinstance(layer, Layer) and layer.register is not None:
            state[name] = {"register": list(layer.register.numbers)}
        elif not (is_neutral(layer) or is_understood(layer)):
            state[name] = _attributes(layer, _DEPTH)
    return state


def learned_since(before: State, env: Env) -> State:
    """What has changed since a snapshot. Settings stay those of the env that a policy meets."""
    changes = {
        name: {
            key: value
            for key, value in now.items()
            if key == "register" or value != before[name].get(key, ...)
        }
        for name, now in snapshot(env).items()
    }
    return {name: changed for name, changed in changes.items() if changed}


def restore(env: Env, state: State) -> None:
    """Put a state into the wrappers of the same classes, and stop Gymnasium's from learning on."""
    for name, layer in _named(env):
        if name not in state:
            continue
        if isinstance(layer, Layer) and "register" in state[name]:
            layer.renumber(state[name]["register"])
        else:
            _value({"object": state[name]}, layer)
        if isinstance(layer, gym.wrappers.NormalizeObservation | gym.wrappers.NormalizeReward):
            layer.update_running_mean = False


def _named(env: Env) -> Iterator[tuple[str, Env]]:
    seen: Counter[str] = Counter()
    for layer in list(layers(env))[-2::-1]:
        seen[name := type(layer).__name__] += 1
        yield f"{name} {seen[name]}", layer


def _attributes(thing: object, depth: int) -> dict[str, Any]:
    found = {}
    for name, value in vars(thing).items():
        with contextlib.suppress(_NotDataError):
            if name != "_cached_spec":
                found[name] = _data(value, depth - 1)
    return found


def _data(value: Any, depth: int, attribute: bool = True) -> Any:
    if depth < 0:
        raise _NotDataError
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        shape = list(value.shape) if isinstance(value, np.ndarray) else None
        return {"array": [base64.b64encode(value.tobytes()).decode(), value.dtype.str, shape]}
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, dict):
        return {"dict": [_data(pair, depth - 1, False) for pair in value.items()]}
    for name, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {name: [_data(item, depth - 1, False) for item in value]}  # type: ignore[attr-defined]
    plain = hasattr(value, "__dict__") and not isinstance(value, gym.Env | gym.Space | type)
    if attribute and plain and type(value).__module__ != "builtins":
        return {"object": _attributes(value, depth)}
    raise _NotDataError


def _value(data: Any, fresh: Any = None) -> Any:
    """The inverse of `_data`. An object or a dict is filled in, so that it keeps its class."""
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    if kind == "array":
        array = np.frombuffer(base64.b64decode(content[0]), content[1]).copy()
        return array[0] if content[2] is None else array.reshape(content[2])
    if kind == "bytes":
        return bytes.fromhex(content)
    if kind == "object":
        for name, part in content.items() if hasattr(fresh, "__dict__") else ():
            vars(fresh)[name] = _value(part, vars(fresh).get(name))
        return fresh
    items = map(_value, content)
    if kind == "dict":
        filled = fresh if isinstance(fresh, dict) else {}
        filled.clear()
        filled.update(dict(items))
        return filled
    return deque(items, fresh.maxlen) if isinstance(fresh, deque) else _COLLECTIONS[kind](items)
