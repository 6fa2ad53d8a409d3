"""A copy of an env that goes its own way."""

import contextlib
import copy
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle

from committed_gym._support.layers import Env, layers


def copy_of(env: Env) -> Env:
    """A deep copy. Where a wrapper's function refers to the env, the copy's refers to the copy."""
    memo: dict[int, Any] = {}
    twin = copy.deepcopy(env, memo)
    for layer in layers(twin):
        for name, value in vars(layer).items():
            if isinstance(value, FunctionType):
                vars(layer)[name] = _rebound(value, memo)
    vars(twin.unwrapped).update(lost_settings(env))
    return twin


def lost_settings(env: Env) -> dict[str, Any]:
    """What may have been set on an env that is copied by calling its constructor again."""
    base = env.unwrapped
    attributes = vars(base).items() if isinstance(base, EzPickle) else ()
    plain = int | float | str | np.generic | np.ndarray
    return {name: copy.copy(value) for name, value in attributes if isinstance(value, plain)}


def _rebound(function: FunctionType, memo: dict[int, Any]) -> FunctionType:
    """`function`, or if it reads what has been copied, one that reads the copies."""
    if id(function) in memo:
        return memo[id(function)]  # type: ignore[no-any-return]
    memo[id(function)] = function

    def twin(value: Any) -> Any:
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            return _rebound(value, memo)
        if isinstance(value, MethodType) and id(value.__self__) in memo:
            return MethodType(value.__func__, memo[id(value.__self__)])
        return memo.get(id(value), value)

    scope, cells = function.__globals__, list(function.__closure__ or ())
    named = {name: scope[name] for name in _names(function.__code__) if name in scope}
    changed = {name: twin(value) for name, value in named.items() if twin(value) is not value}
    defaults = tuple(map(twin, function.__defaults__ or ()))
    moved = any(
        new is not old for new, old in zip(defaults, function.__defaults__ or (), strict=True)
    )
    for place, cell in enumerate(cells):
        with contextlib.suppress(ValueError):  # a variable that has no value yet
            if (content := twin(cell.cell_contents)) is not cell.cell_contents:
                cells[place], moved = CellType(content), True
    if changed or moved:
        scope = scope | changed if changed else scope
        made = FunctionType(function.__code__, scope, function.__name__, defaults, tuple(cells))
        made.__kwdefaults__ = function.__kwdefaults__
        memo[id(function)] = made
    return memo[id(function)]  # type: ignore[no-any-return]


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
