"""All that a tabular agent may change, as an object with one attribute for each table."""

import functools
import itertools
import keyword
from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

#: What `TabularAgent.tables` returns: NumPy arrays and plain numbers, by name.
TableDict: TypeAlias = dict[str, Any]
# Looked up once, because every write to a table of integers needs them.
_WHOLE, _set_item = (int, np.integer), np.ndarray.__setitem__


class Tables:
    """The argument `tables` of a `TabularAgent`'s methods. It takes no names but its own."""

    __slots__: ClassVar[tuple[str, ...]] = ()

    def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None: ...

    # They are declared for type checkers. Without them, an access is five times as fast.
    del __getattr__, __setattr__


@functools.cache
def _class_with(names: tuple[str, ...]) -> type[Tables]:
    return type("Tables", (Tables,), {"__slots__": names})


def tables_of(entries: Mapping[str, Any]) -> Tables:
    """An object that holds these very arrays and numbers."""
    tables = _class_with(tuple(entries))()
    for name, value in entries.items():
        setattr(tables, name, value)
    return tables


def error_in(entries: object) -> str | None:
    """What is wrong with the result of `TabularAgent.tables`, if anything."""
    if not isinstance(entries, Mapping):
        return f'must return a dict such as {{"q": np.zeros(...)}}, got {type(entries).__name__}'
    for name, value in entries.items():
        named = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
        if not named or name.startswith("__"):
            return f"must name each table as Python names an attribute, got {name!r}"
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.kind not in "biuf":
                return f"must return arrays of numbers, but {name!r} has dtype {value.dtype}"
        elif not isinstance(value, int | float):
            kind = type(value).__name__
            return f"must return NumPy arrays and plain numbers, but {name!r} is a {kind}"
    return None


def overlap_in(entries: Mapping[str, Any]) -> str | None:
    """What is wrong if a table shares its memory. Each seed gets a copy, which would not."""
    arrays = [(name, value) for name, value in entries.items() if isinstance(value, np.ndarray)]
    for (name, array), (other, second) in itertools.combinations(arrays, 2):
        if name.isidentifier() and np.shares_memory(array, second):
            return (
                f"must return arrays of their own, but {name!r} and {other!r} share their memory. "
                "Copy one with .copy(), or keep one and take the view where it is used"
            )
    return None


class WholeNumbers(np.ndarray[Any, Any]):
    """A table of integers that refuses a fraction, which NumPy would cut off in silence."""

    def __setitem__(self, index: Any, value: Any) -> None:
        fractional = not isinstance(value, _WHOLE) and self.dtype.kind in "iu"
        if fractional and np.any(np.trunc(np.asarray(value, dtype=float)) != value):
            raise TypeError(f"a table of {self.dtype} cannot hold {value}. Make it of floats")
        _set_item(self, index, value)
