"""Policies as arrays and JSON, under names that do not depend on where their classes live."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from committed_gym.utils import sources
from committed_gym.utils.files import PathLike, replacing

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
_Class = TypeVar("_Class", bound=type)

FORMAT = 3
#: The only classes that loading a file can make, by the name under which they are stored.
KINDS: dict[str, Any] = {}

# Begins the names of users' classes, so that none can stand in for one of ours.
_USERS = "user:"
_FILE = "committed-gym policy"
_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, MemoryError),
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
)


class NewerFormatError(ValueError):
    """A file comes from a later release."""


def storable(kind: str) -> Callable[[_Class], _Class]:
    """Let runs and sweeps store a class of policies.

    The class needs `to_arrays()`, which gives a dict of NumPy arrays, and a class method
    `from_arrays(arrays)`, its inverse. Import the class before you load such a policy.

    Args:
        kind: The name by which files refer to the class.

    Returns:
        A decorator for the class.
    """

    def register(cls: _Class) -> _Class:
        if not (hasattr(cls, "to_arrays") and hasattr(cls, "from_arrays")):
            raise TypeError(
                f"{cls.__name__} needs to_arrays() and from_arrays(arrays) to be stored"
            )
        name = kind if sources.is_ours(cls.__module__) else _USERS + kind
        # The name is on the class too, as another process may get that without running this.
        KINDS[name], cls.stored_as = cls, name  # type: ignore[attr-defined]
        return cls

    if not isinstance(kind, str):
        raise TypeError(f'storable takes a name, as in @storable("my-policy"), got {kind!r}')
    return register


class Unopened:
    """A stored policy whose class was not imported. The rest of its run can be used and saved."""

    def __init__(self, kind: str, arrays: Arrays) -> None:
        self.kind, self._arrays = kind, dict(arrays)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The arrays as they were stored."""
        return self._arrays

    def reset(self) -> None:
        """Say what is missing."""
        raise ImportError(
            f"this policy is of a class that was stored as {self.kind!r}: define or import that "
            "class, and load the file again"
        )

    def __call__(self, observation: Any, /) -> None:
        """Say what is missing."""
        self.reset()


def kind_of(policy: object) -> str | None:
    """The name under which a policy is stored. A subclass may act otherwise, so it has none."""
    return policy.kind if isinstance(policy, Unopened) else vars(type(policy)).get("stored_as")


def is_built_in(policy: object) -> bool:
    """Whether a policy is of exactly one of our stored classes, so that we know how it acts."""
    return not (kind_of(policy) or _USERS).startswith(_USERS)


def pack(policy: Any) -> dict[str, NDArray[Any]]:
    """A policy's arrays, with whatever the wrappers learned while it was trained."""
    state = getattr(policy, "wrapper_state", None)
    return {**policy.to_arrays(), **({"wrapper_state": from_json(state)} if state else {})}


def unpack(kind: str, arrays: Arrays) -> Any:
    """The inverse of `pack`."""
    if kind not in KINDS:
        return Unopened(kind, arrays)
    policy = KINDS[kind].from_arrays({k: v for k, v in arrays.items() if k != "wrapper_state"})
    if "wrapper_state" in arrays:
        policy.wrapper_state = to_json(arrays["wrapper_state"])
    return policy


def from_json(data: Any) -> NDArray[Any]:
    """JSON data as an array of one string."""
    return np.array(json.dumps(data).encode())


def to_json(array: NDArray[Any]) -> Any:
    """The inverse of `from_json`."""
    return json.loads(array.item())


def check_format(path: PathLike, found: int, newest: int) -> None:
    """Raise if a file's format is newer than this release's."""
    if found > newest:
        raise NewerFormatError(
            f"{path} has format {found}, but this release reads up to {newest}: upgrade it"
        )


def archive(file: Any, facts: dict[str, Any], arrays: Arrays) -> None:
    """Write a zip of arrays, and of JSON facts among which is its `kind`."""
    facts = facts | {"format": FORMAT, "arrays": len(arrays)}
    np.savez(file, allow_pickle=False, facts=from_json(facts), **arrays)


@contextmanager
def opened(path: PathLike, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The facts and arrays of an archive. Whatever fails while they are read blames the file."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                arrays = dict(stored)
            facts = to_json(arrays.pop("facts"))
            if facts["kind"] != kind:
                raise ValueError(f"it is a {facts['kind']}")
            check_format(path, facts["format"], FORMAT)
            if len(arrays) != facts["arrays"]:
                raise ValueError("some of its arrays are missing")
            yield facts, arrays
        except NewerFormatError:
            raise
        except _DAMAGE as error:
            what = kind.removeprefix("committed-gym ")
            raise ValueError(f"{path} is damaged, or is not a saved {what} ({error!r})") from error


class Storable:
    """Gives a class that is `storable` a file of its own."""

    def save(self, path: PathLike) -> None:
        """Write the policy to exactly this path, atomically, as arrays and JSON.

        Args:
            path: The file.
        """
        if (kind := kind_of(self)) is None:
            raise TypeError(f"{type(self).__name__} is not one of the classes that can be stored")
        with replacing(path) as file:
            archive(file, {"kind": _FILE, "policy": kind}, pack(self))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read what `save` wrote.

        Args:
            path: The file.

        Returns:
            The policy.
        """
        with opened(path, _FILE) as (facts, arrays):
            policy = unpack(facts["policy"], arrays)
        if isinstance(policy, Unopened):
            policy.reset()
        if not isinstance(policy, cls):
            raise ValueError(f"{path} holds a {type(policy).__name__}, not a {cls.__name__}")
        return policy
