"""The functions and the attributes that an agent's methods can reach, read from their bytecode."""

import dis
import functools
import inspect
import itertools
import random
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from committed_agents.tabular.mistakes import is_library


class Reach(NamedTuple):
    """What some methods use.

    Attributes:
        functions: The methods, and the other methods and helpers that they may call.
        attributes: The agent's attributes that they may read, its methods included.
        names: Every attribute name in those functions.
        generators: The random generators that they may use, other than through `np.random`.
    """

    functions: list[FunctionType]
    attributes: dict[str, Any]
    names: set[str]
    generators: list[Any]


def plain(value: Any) -> FunctionType | None:
    """The Python function behind a value, unless it is a library's, which numba may know."""
    function = getattr(value, "py_func", value) if callable(value) else None
    own = isinstance(function, FunctionType) and not is_library(function.__module__)
    return function if own else None


def is_random(value: Any) -> bool:
    """Whether a value is a random generator, a method of one, or a module that has one."""
    generators = random.Random, np.random.RandomState, np.random.Generator
    module = value is random or value is np.random
    return module or isinstance(getattr(value, "__self__", value), generators)


def reach_of(agent: object, *methods: str) -> Reach:
    """Follow an agent's methods. It may find too much, but never too little of what compiles."""
    found = Reach([], {}, set(), [])
    holders: dict[int, Any] = {id(cls): cls for cls in type(agent).__mro__}
    pending: list[Any] = []

    def note(names: frozenset[str]) -> None:
        for name in sorted(names - found.names):
            found.names.add(name)
            pending.extend(vars(holder).get(name) for holder in holders.values())
            if not name.startswith("__") and hasattr(agent, name):
                found.attributes[name] = getattr(agent, name)
                pending.append(found.attributes[name])

    note(frozenset(methods))
    while pending:
        value = pending.pop()
        found.generators.extend([value] * is_random(value))
        value = value.__func__ if inspect.ismethod(value) or type(value) is staticmethod else value
        if isinstance(value, ModuleType | type):
            module = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if id(value) not in holders and not is_library(module):
                holders[id(value)] = value
                pending.extend(vars(value).get(name) for name in sorted(found.names))
        elif (function := plain(value)) and function not in found.functions:
            found.functions.append(function)
            outer, attributes = _names(function.__code__)
            pending.extend(function.__globals__.get(name) for name in outer)
            pending.extend(cell.cell_contents for cell in function.__closure__ or ())
            note(attributes)
    return found


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that some code reads, and the attributes but those of `tables` and `now`."""
    outer, attributes = [], set()
    for before, instruction in itertools.pairwise(dis.get_instructions(code)):
        if instruction.opname == "LOAD_GLOBAL":
            outer.append(instruction.argval)
        elif "ATTR" in instruction.opname or instruction.opname == "LOAD_METHOD":
            owner = before.argval[-1:] if isinstance(before.argval, tuple) else (before.argval,)
            if owner not in (("tables",), ("now",)):
                attributes.add(instruction.argval)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            outer += _names(inner)[0]
            attributes |= _names(inner)[1]
    return tuple(outer), frozenset(attributes)
