"""numba with this project's options, and a disk cache that can neither go stale nor mix up.

A compiled function is known by a hash of its code, of every function and constant that it can
reach, and of its argument types. The hash names its cache entry, and also its symbol in the machine
code: numba numbers symbols anew in each process, so two cached versions could otherwise collide.
"""

import enum
import gc
import signal
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import extending
from numba.core import sigutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from committed_gym.utils import sources
from committed_gym.utils.compile_cache import CacheEntry
from committed_gym.utils.compile_library import lazy_libraries
from committed_gym.utils.compile_notice import compiling, off_the_clock
from committed_gym.utils.identity import Hasher

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# A key has this many digits for the code, and as many for the types and the machine.
_STAMP = 12
# The options with which compiled code calls a plain function.
_CALLED_AS: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
# The hash that each function had when numba first fixed the values of its globals.
_FIXED: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()


def jit(function: Function, **options: Any) -> Function:
    """Compile on first use, release the GIL, and cache the result where a folder is writable.

    `function` may be a closure, and may reach a user's code. `options` are numba's.
    """
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return np.errstate(all="ignore")(function)  # as silent as compiled code about overflow
    return cast(Function, _Cached(function, {}, _OPTIONS | options))


def helper(function: Function, **options: Any) -> Function:
    """Let compiled code call `function`, which stays plain Python for every other caller."""
    if function not in _CALLED_AS:
        options = {"error_model": "numpy", "no_cfunc_wrapper": True, **options}
        _CALLED_AS[function] = options

        def implementation(*arguments: Any, **named: Any) -> Any:
            return _renamed(cast(FunctionType, function), _key(function, [arguments, named]))

        extending.overload(function, jit_options=cast(Any, options), strict=False)(implementation)
    return function


def lean(function: Function) -> Function:
    """Like `helper`, for a function that allocates nothing.

    It keeps no reference counts, which can cost more than its work and block vectorising.
    """
    return helper(function, _nrt=False)


def inline(function: Function) -> Function:
    """Like `lean`, for a function that is merged into its caller's loop."""
    return helper(function, forceinline=True, _nrt=False)


def is_cached(function: Any) -> bool:
    """Whether a `jit` function has machine code for any signature, in memory or on the disk."""
    if not isinstance(function, _Cached):
        return False
    stamp = _CodeHasher().digest(function.py_func)[:_STAMP]
    return bool(function.overloads) or CacheEntry(function.py_func.__name__, stamp).has_any()


class _Cached(CPUDispatcher):
    """A compiled function that looks each signature up in the cache before it compiles it."""

    def compile(self, sig: Any) -> Any:
        arguments = tuple(sigutils.normalize_signature(sig)[0])
        with global_compiler_lock, off_the_clock():
            if arguments in self.overloads:
                return cast(Any, self.overloads[arguments]).entry_point
            function, context = self.py_func, cast(Any, self.targetctx)
            machine = context.codegen().magic_tuple()
            key = _key(function, [arguments, self.targetoptions, machine, _configuration()])
            entry = CacheEntry(function.__name__, key)
            with _uninterrupted():
                if (result := entry.load(arguments, context)) is not None:
                    libraries = [result.library]
                    context.insert_user_function(result.entry_point, result.fndesc, libraries)
                    self.add_overload(result)
                    return result.entry_point
            name, function.__qualname__ = function.__qualname__, f"{function.__name__}_{key}"
            try:
                with compiling(), lazy_libraries(), _few_collections():
                    compiled = super().compile(sig)
            finally:
                function.__qualname__ = name
            if arguments in self.overloads and _is_current(function):
                entry.save(arguments, self.overloads[arguments])
            return compiled


class _CodeHasher(Hasher):
    """Reads all code that numba may compile, whoever's it is, and what numba makes of it."""

    def follows(self, module: str) -> bool:
        return not sources.is_core(module) or super().follows(module)

    def parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, types.BaseTuple):  # its name lacks the names of its fields
            return [value.name, getattr(value, "fields", None), tuple(cast(Any, value))]
        if isinstance(value, types.Dispatcher):
            return [value.dispatcher]
        if isinstance(value, types.Type) or type(value).__module__.startswith("llvmlite."):
            return [type(value), str(value), getattr(value, "instance_class", None)]
        parts = list(super().parts(value))
        if isinstance(value, FunctionType):
            return [*parts, value.__module__, _CALLED_AS.get(value)]
        if isinstance(value, enum.EnumMeta):
            members: Any = value.__members__
            return [*parts, {name: member.value for name, member in members.items()}]
        if isinstance(value, type):
            jitted = getattr(getattr(value, "class_type", None), "jit_methods", None)
            return [*parts, value.__module__, getattr(value, "_field_defaults", None), jitted]
        return parts


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back. LLVM's callbacks would swallow it, and leave code half loaded."""
    handler, held = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *details: held.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held[0])


@contextmanager
def _few_collections() -> Iterator[None]:
    """numba makes millions of objects that it keeps, and Python would look through them often."""
    first, *others = gc.get_threshold()
    gc.set_threshold(first and max(first, 100_000), *others)
    try:
        yield
    finally:
        gc.set_threshold(first, *others)


def _key(function: Callable[..., Any], details: Any) -> str:
    stamp = _CodeHasher().digest(function)
    _FIXED.setdefault(function, stamp)
    return stamp[:_STAMP] + _CodeHasher().digest(details)[:_STAMP]


def _is_current(function: Callable[..., Any]) -> bool:
    """Whether all that `function` calls was compiled from the values that its globals have now."""
    hasher = _CodeHasher()
    hasher.digest(function)
    reached = [callee for callee in hasher.functions if callee in _FIXED]
    return all(_CodeHasher().digest(callee) == _FIXED[callee] for callee in reached)


def _configuration() -> list[str]:
    names = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT"
    return [numba.__version__, *(repr(getattr(numba.config, name, None)) for name in names)]


def _renamed(function: FunctionType, key: str) -> FunctionType:
    code, scope = function.__code__, function.__globals__
    if "objmode" in code.co_names:
        return function  # its machine code holds a pickle that finds it by its real name
    copy = FunctionType(code, scope, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__qualname__ = f"{function.__name__}_{key}"
    return copy
