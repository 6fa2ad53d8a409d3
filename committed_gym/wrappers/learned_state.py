"""What wrappers learn during training, such as a running mean, as data that goes with a policy."""

import base64
import copy
import enum
import itertools
import logging
import random
import types
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from committed_gym.task import Env, is_neutral, layers
from committed_gym.wrappers.common import Layer, register_of

#: JSON data: for each wrapper that has changed, its changed attributes.
State: TypeAlias = dict[str, dict[str, Any]]

_DEPTH = 8
# A fresh wrapper has these too.
_NOT_STATE = (
    gym.Env,
    gym.Space,
    type,
    types.ModuleType,
    random.Random,
    logging.Logger,
    np.random.Generator,
)
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}


class _Typed(dict[str, Any]):
    """Data that also knows the class of its value, for as long as it is not written to a file."""

    def __init__(self, kind: str, content: Any, value: Any) -> None:
        super().__init__({kind: content})
        self.cls, self.factory = type(value), getattr(value, "default_factory", None)


def snapshot(env: Env) -> State:
    """The state of each wrapper that can have one."""
    state: State = {}
    for name, layer in _named(env):
        if isinstance(layer, Layer) and layer.register is not None:
            state[name] = {"register": list(layer.register.numbers)}
        elif not (is_neutral(layer) or _is_ours(layer)):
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
            _fill(layer, state[name])
        if isinstance(layer, gym.wrappers.NormalizeObservation | gym.wrappers.NormalizeReward):
            layer.update_running_mean = False


def keys_under(env: Env, state: State) -> tuple[int, ...] | None:
    """The keys of observations that an env numbers as they occur: from `state`, or its own."""
    register = register_of(env)
    for name, layer in _named(env) if register is not None else ():
        if isinstance(layer, Layer) and layer.register is register:
            return tuple(state.get(name, {}).get("register", register.numbers))  # type: ignore[union-attr]
    return None


def _is_ours(thing: object) -> bool:
    """Nothing of this package's learns, apart from a register."""
    return type(thing).__module__.startswith(("committed_gym.", "committed_agents."))


def _named(env: Env) -> Iterator[tuple[str, Env]]:
    seen: Counter[str] = Counter()
    for layer in list(layers(env))[-2::-1]:
        seen[name := type(layer).__name__] += 1
        yield f"{name} {seen[name]}", layer


def _attributes(thing: object, depth: int) -> dict[str, Any]:
    slots = (name for cls in type(thing).__mro__ for name in vars(cls).get("__slots__", ()))
    names = [*getattr(thing, "__dict__", ()), *(name for name in slots if name[:2] != "__")]
    held = (name for name in names if name != "_cached_spec" and hasattr(thing, name))
    return {name: _data(getattr(thing, name), depth - 1) for name in held}


def _data(value: Any, depth: int) -> Any:
    if isinstance(value, enum.Enum):
        return _Typed("enum", value.name, value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        shape = list(value.shape) if isinstance(value, np.ndarray) else None
        return {"array": [base64.b64encode(value.tobytes()).decode(), value.dtype.str, shape]}
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if depth < 0 or isinstance(value, _NOT_STATE) or _is_ours(value):
        return {"same": None}
    if isinstance(value, dict):
        pairs = [[_data(part, depth - 1) for part in pair] for pair in value.items()]
        return _Typed("dict", pairs, value)
    for name, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return _Typed(name, [_data(item, depth - 1) for item in value], value)
    inside = {} if type(value).__module__ == "builtins" else _attributes(value, depth)
    return _Typed("object", inside, value) if inside else {"same": None}


def _value(data: Any, fresh: Any = None) -> Any:
    """The inverse of `_data`. `fresh` is what a new wrapper has there, and lends its class."""
    if not isinstance(data, dict):
        return data
    ((kind, content),) = data.items()
    cls = getattr(data, "cls", type(fresh))
    if kind == "same":
        return fresh
    if kind == "array":
        array = np.frombuffer(base64.b64decode(content[0]), content[1]).copy()
        return array[0] if content[2] is None else array.reshape(content[2])
    if kind == "bytes":
        return bytes.fromhex(content)
    if kind in _COLLECTIONS:
        spares = itertools.chain(
            fresh if isinstance(fresh, list | tuple) else (), itertools.repeat(None)
        )
        items = map(_value, content, spares)
        if isinstance(fresh, deque):
            return deque(items, fresh.maxlen)
        return getattr(cls, "_make", _COLLECTIONS[kind])(items)  # a named tuple has _make
    if kind == "dict":
        return _mapping(data, content, fresh if isinstance(fresh, dict) else None)
    if cls is type(None):
        raise ValueError(
            "a wrapper made an object during training, and a file holds no classes. Make that "
            "object in the wrapper's __init__, so that its stored state has a place to go"
        )
    if kind == "enum":
        return cls[content]
    return _fill(copy.copy(fresh) if type(fresh) is cls else object.__new__(cls), content)


def _mapping(data: Any, pairs: list[Any], fresh: Any) -> Any:
    if fresh is None:
        factory = getattr(data, "factory", None)
        fresh = defaultdict(factory) if factory else getattr(data, "cls", dict)()
    filled, spare = copy.copy(fresh), getattr(fresh, "default_factory", None) or type(None)
    filled.clear()
    for part, item in pairs:
        key = _value(part)
        filled[key] = _value(item, fresh[key] if key in fresh else spare())
    return filled


def _fill(thing: Any, attributes: dict[str, Any]) -> Any:
    for name, part in attributes.items():
        if part != {"same": None}:
            object.__setattr__(thing, name, _value(part, getattr(thing, name, None)))
    return thing
