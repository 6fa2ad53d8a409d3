"""Run small jobs as plain Python, so that a first answer does not wait for the compiler."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import typeof_impl

from committed_gym.analysis.solvers.clock import now
from committed_gym.utils.compile_notice import leave_out
from committed_gym.utils.compiled import is_cached, jit

Function = TypeVar("Function", bound=Callable[..., Any])

# The passes through its inner loop that a function makes as plain Python before its machine code is
# loaded from the cache, or else compiled. A pass takes about a microsecond, and compiling from half
# a second to ten.
_BEFORE_LOADING, _BEFORE_COMPILING = 4000, 500_000


class LazyJit:
    """A function that is compiled only once it has had enough work to repay that.

    Both forms do the same floating-point operations in the same order, so no result depends on
    which of them ran. Like compiling, plain Python does not count against a search's `seconds`.
    """

    def __init__(self, function: Callable[..., Any], work: Callable[..., float]) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self.compiled = function, jit(function)
        self._work, self._passes, self._cached = work, 0.0, functools.cache(is_cached)
        self._warm = False

    @property
    def is_plain(self) -> bool:
        """Whether it still runs as plain Python."""
        return not self._warm

    def __call__(self, *arguments: Any) -> Any:
        """The function's result."""
        if not self._warm:
            self._passes += 10 + self._work(*arguments)
            self._warm = self._passes > _BEFORE_LOADING and (
                self._passes > _BEFORE_COMPILING or self._cached(self.compiled)
            )
        if not self._warm:
            began = now()
            with np.errstate(all="ignore"):
                result = self.py_func(*arguments)
            leave_out(now() - began)
            return result
        try:
            return self.compiled(*arguments)
        except SystemError as error:  # how numba reports a Ctrl-C while it wraps up its results
            cause: BaseException = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise

    def __reduce__(self) -> str:
        """By name: numba pickles the globals around an `objmode` block, or it cannot cache it."""
        return self.py_func.__name__


def lazy_jit(work: Callable[..., float]) -> Callable[[Function], Function]:
    """Like `jit`, for a function whose call with some arguments takes `work(*arguments)` passes."""
    return lambda function: cast(Any, LazyJit(function, work))


def by_edges(process: Any, *_: Any) -> float:
    """The work of one pass over a process."""
    return len(process.target) + len(process.stopping)


@typeof_impl.register(LazyJit)
def _type_of(function: LazyJit, _: object) -> Any:
    """Compiled code always calls the compiled form."""
    return numba.typeof(function.compiled)
