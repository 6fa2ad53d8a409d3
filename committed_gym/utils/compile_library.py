"""Optimises and makes machine code only for the functions that Python calls.

numba puts each function in a library of its own, links its callees into that, optimises the whole
and makes machine code of it. So a function that is five calls deep is compiled six times, though
only the last copy needs to run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding
from numba.core import codegen
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_Base: Any = codegen.JITCodeLibrary
# How the name begins of the variable in which a function finds its Python objects.
_ENVIRONMENT = "_ZN08NumbaEnv"


@contextmanager
def lazy_libraries() -> Iterator[None]:
    """Within this block, which needs numba's lock, numba makes `_LazyLibrary`s."""
    context: Any = cpu_target.target_context
    context.refresh()  # numba's own runtime stays as it is
    maker = context.codegen()
    before, maker._library_class = maker._library_class, _LazyLibrary
    try:
        yield
    finally:
        maker._library_class = before


class _LazyLibrary(_Base):  # type: ignore[misc]
    """Stays LLVM's intermediate code, for its callers to link, until machine code is asked for."""

    _waiting = False

    def _optimize_final_module(self) -> None:
        self._waiting = True

    def _finalize_final_module(self) -> None:
        names = [variable.name for variable in self._final_module.global_variables]
        if not self._waiting:  # it comes from the cache
            super()._finalize_final_module()
        elif any(name.startswith(codegen.RuntimeLinker.PREFIX) for name in names):
            self._emit()  # functions that call each other do so by address
        else:
            self._define([name for name in names if name.startswith(_ENVIRONMENT)])
            self._finalized = True

    def _define(self, environments: list[str]) -> None:
        """numba fills these variables at once. Its callers' copies of them will be the same."""
        module, context = self._codegen._create_empty_module(self.name), cpu_target.target_context
        for name in environments:
            if not self._codegen._engine.is_symbol_defined(name):
                context.declare_env_global(module, name)
        self._codegen._add_module(binding.parse_assembly(str(module)))

    def _emit(self) -> None:
        with global_compiler_lock:
            if not self._waiting:
                return
            super()._optimize_final_module()
            self._waiting, self._finalized = False, True
            self._get_module_for_linking()
            # numba numbers its own functions anew in each process, so code from the cache may have
            # another function of the same name. Each library keeps to its own callees.
            for function in self.get_defined_functions():
                if function.linkage == binding.Linkage.linkonce_odr:
                    function.linkage = binding.Linkage.internal
            super()._finalize_final_module()

    def get_pointer_to_function(self, name: str) -> Any:
        self._ensure_finalized()
        if any(function.name == name for function in self.get_defined_functions()):
            self._emit()
        return super().get_pointer_to_function(name)

    @property
    def has_dynamic_globals(self) -> Any:
        """numba asks this before it stores a library's machine code."""
        self._ensure_finalized()
        self._emit()
        return super().has_dynamic_globals
