"""numba with this project's options, and a disk cache that notices edits in other files."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
_INLINED: set[Callable[..., Any]] = set()


def jit(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the result where a folder is writable."""
    # numba checks only the function's own file for edits, but names the cache after __qualname__.
    function.__qualname__ += "_" + _stamp(function)
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(function, **options)
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Let compiled code call `function`, which stays plain Python for every other caller."""
    register_jitable(error_model="numpy")(function)
    return function


def inline(function: Function) -> Function:
    """Like `helper`, for a function that allocates nothing and is merged into its caller's loop.

    It keeps no reference counts, which would cost more than its work and block vectorising.
    """
    if function not in _INLINED:
        _INLINED.add(function)
        register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function)
    return function


def _stamp(function: Callable[..., Any]) -> str:
    """A hash of each of this project's files that holds a function which `function` can reach."""
    seen, pending = {function}, [function]
    while pending:
        caller = pending.pop()
        for name in caller.__code__.co_names:
            callee = caller.__globals__.get(name)
            callee = getattr(callee, "py_func", callee)
            ours = inspect.isfunction(callee) and callee.__module__.startswith("committed_")
            if ours and callee not in seen:
                seen.add(cast(Any, callee))
                pending.append(cast(Any, callee))
    digests = sorted({_digest(reached.__code__.co_filename) for reached in seen})
    return hashlib.sha256(b"".join(digests)).hexdigest()[:8]


@functools.cache
def _digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()
