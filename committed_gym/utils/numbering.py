"""One index for each value of a finite space, fixed in advance or given out as values occur."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Hashable, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from gymnasium import spaces

#: A space or a memory with more values than this is numbered as they occur, up to this many.
MAX_NUMBERED = 200_000


@dataclass(frozen=True)
class Whole:
    """A `Discrete` space. A policy that was not told its space has one with no `size`."""

    first: int = 0
    size: float = math.inf

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of values of each part, of which this has one."""
        return (int(self.size),)

    def index(self, value: Any) -> int:
        """The place of a value among the space's."""
        try:
            if 0 <= (index := int(value) - self.first) < self.size and index + self.first == value:
                return index
        except (TypeError, ValueError, OverflowError):
            pass
        span = "on" if self.size == math.inf else f"to {self.first + self.size - 1}"
        raise ValueError(f"expected a whole number from {self.first} {span}, got {value!r}")

    def value(self, index: int) -> Any:
        """The inverse of `index`."""
        return index + self.first


@dataclass(frozen=True)
class Grid:
    """An array of whole numbers: a `MultiDiscrete`, a `MultiBinary` or an integer `Box`."""

    shape: tuple[int, ...]
    dtype: str
    firsts: tuple[int, ...]
    counts: tuple[int, ...]

    @cached_property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.counts)

    def index(self, value: Any) -> int:
        """The place of a value among the space's."""
        index, entries = 0, np.ravel(value).tolist()
        if len(entries) != len(self.counts):
            raise ValueError(f"expected an array of shape {self.shape}, got {value!r}")
        for entry, first, count in zip(entries, self.firsts, self.counts, strict=True):
            if not 0 <= entry - first < count or entry % 1:
                raise ValueError(f"{value!r} lies outside its space")
            index = index * count + int(entry) - first
        return index

    def value(self, index: int) -> Any:
        """The inverse of `index`."""
        digits = digits_of(index, self.counts)
        return np.add(digits, self.firsts).astype(self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Group:
    """A `Tuple`, or with `keys` a `Dict`, of finite spaces."""

    parts: tuple[Numbering, ...]
    keys: tuple[str, ...] | None

    @cached_property
    def size(self) -> int:
        """The number of values."""
        return math.prod(int(part.size) for part in self.parts)

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of values of each part, with groups and arrays taken apart."""
        return tuple(count for part in self.parts for count in part.counts)

    def index(self, value: Any) -> int:
        """The place of a value among the space's."""
        index = 0
        items = value if self.keys is None else (value[key] for key in self.keys)
        for part, item in zip(self.parts, items, strict=True):
            index = index * int(part.size) + part.index(item)
        return index

    def value(self, index: int) -> Any:
        """The inverse of `index`."""
        digits = digits_of(index, [int(part.size) for part in self.parts])
        items = tuple(part.value(digit) for part, digit in zip(self.parts, digits, strict=True))
        return items if self.keys is None else dict(zip(self.keys, items, strict=True))


Numbering: TypeAlias = Whole | Grid | Group


def numbering_of(space: spaces.Space[Any]) -> Numbering | None:
    """The numbering of a space, or None if the space is not finite."""
    if isinstance(space, spaces.Discrete):
        return Whole(int(space.start), int(space.n))
    if isinstance(space, spaces.Tuple | spaces.Dict):
        keys = tuple(space.keys()) if isinstance(space, spaces.Dict) else None
        found = [numbering_of(space[key]) for key in keys or range(len(space))]  # type: ignore[index]
        parts = tuple(part for part in found if part is not None)
        return Group(parts, keys) if len(parts) == len(found) else None
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
    elif isinstance(space, spaces.Box) and space.low.dtype.kind in "iub":
        low, high = space.low, space.high
    else:
        return None
    firsts, lasts = (tuple(map(int, end.ravel())) for end in (low, high))
    counts = tuple(last - first + 1 for first, last in zip(firsts, lasts, strict=True))
    return Grid(low.shape, np.dtype(space.dtype).name, firsts, counts)


def to_data(numbering: Numbering) -> dict[str, Any]:
    """A numbering as JSON data."""
    return asdict(numbering)


def from_data(data: dict[str, Any]) -> Numbering:
    """The inverse of `to_data`."""
    if "parts" in data:
        return Group(tuple(map(from_data, data["parts"])), data["keys"] and tuple(data["keys"]))
    fields: Any = {key: tuple(v) if isinstance(v, list) else v for key, v in data.items()}
    return Grid(**fields) if "counts" in data else Whole(**fields)


def digits_of(index: int, counts: Iterable[int]) -> list[int]:
    """The place of each part in a value that has this index. The last changes fastest."""
    digits = []
    for count in reversed(list(counts)):
        index, digit = divmod(index, count)
        digits.append(digit)
    return digits[::-1]


class Numbered(int):
    """An index that was given out when its value first occurred.

    Each env gives out its own. `key` is a hash of the value and the same in all envs, so that a
    policy can find its row whichever it meets.
    """

    key: int


class Register:
    """Gives out the next free index to each new key.

    The envs of a vector env must show one numbering. So deep copies of an env share its register,
    and so do envs of one kind that are made before any of them is used.
    """

    _unused: ClassVar[WeakValueDictionary[object, Register]] = WeakValueDictionary()

    def __init__(self, keys: Iterable[int] = ()) -> None:
        self.numbers: dict[int, Numbered] = {}
        for key in keys:
            self.number(key)

    @classmethod
    def shared(cls, *kind: object) -> Register:
        """An empty register: the one that another env of this kind has, if there is one."""
        register = cls._unused.get(kind)
        if register is None or register.numbers:
            register = cls._unused[kind] = cls()
        return register

    def __deepcopy__(self, memo: object) -> Register:
        return self

    def number(self, key: int) -> Numbered:
        """The index of a key."""
        if key not in self.numbers:
            if len(self.numbers) == MAX_NUMBERED:
                raise ValueError(
                    f"the observations are past the limit of {MAX_NUMBERED:,} different values. "
                    "Remember less, or map them to fewer features with Aggregate"
                )
            self.numbers[key] = number = Numbered(len(self.numbers))
            number.key = key
        return self.numbers[key]


def key_of(value: Any) -> int:
    """64 bits that stand for an observation or a memory, the same in every process."""
    return int.from_bytes(hashlib.blake2b(_spelling(value), digest_size=8).digest())


def _spelling(value: Any) -> bytes:
    if isinstance(value, Numbered):
        return b"#%d" % value.key
    if isinstance(value, int | np.integer | np.bool_):
        return b"%d" % value
    if isinstance(value, np.ndarray):
        return b"[%d:%b" % (value.size, value.astype("<i8").tobytes())
    if isinstance(value, tuple | list):
        return b"(%b)" % b",".join(map(_spelling, value))
    if isinstance(value, dict | frozenset):
        items = value.items() if isinstance(value, dict) else value
        return b"{%b}" % b",".join(sorted(map(_spelling, items)))
    if " at 0x" in repr(value) and hasattr(value, "__dict__"):  # an address differs between copies
        return _spelling((type(value).__name__, vars(value)))
    return repr(value).encode()


class _Record(dict[str, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def hashable(value: Any) -> Hashable:
    """An observation or action that can be kept in a memory: its arrays become tuples."""
    if hasattr(value, "tolist"):  # a tensor too, which would otherwise be equal only to itself
        value = value.tolist()
    if isinstance(value, dict):
        return _Record({key: hashable(item) for key, item in value.items()})
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value
