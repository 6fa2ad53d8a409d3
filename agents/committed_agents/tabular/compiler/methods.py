"""Compiles ordinary methods and helper functions, which carry no decorator, with bounds checks.

A pass of ours runs before numba infers types. It turns `self.method(x)` into a call of that
method's compiled twin, and does the same for `super()`, parent classes and plain functions.
"""

import inspect
from collections.abc import Collection
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import compiler, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.errors import NumbaError
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.untyped_passes import InlineClosureLikes

from committed_agents.tabular.compiler import guards
from committed_agents.tabular.compiler.bundles import Bundle
from committed_agents.tabular.compiler.shortcuts import SHORTCUTS
from committed_agents.tabular.mistakes import is_library, is_ours
from committed_agents.tabular.reach import is_random, plain

_UNKNOWN = object()
# With these, compiled code could reach memory that no bounds check covers.
_UNCHECKED = ("as_strided", "ctypes", "flat", "itemset")
_OWN_TWINS: dict[FunctionType, Any] = {}


class Method(NamedTuple):
    """A member of a `Bundle` that takes the bundle as its first argument."""

    function: FunctionType


class Twins:
    """The compiled twins of one agent's functions.

    Args:
        key: A hash of all that the code depends on. It keeps the symbols of two versions apart.
        classes: The agent's class and its parents, for `super()`.
        trusted: Functions that need no bounds checks.
    """

    def __init__(self, key: str, classes: tuple[type, ...], trusted: Collection[Any]) -> None:
        self.key, self.classes, self.trusted = key, classes, trusted
        self.twins: dict[FunctionType, Any] = {}

    def __call__(self, function: FunctionType) -> Any:
        """A function's twin. It is compiled when it is first called from compiled code."""
        # Those of our functions that take no `self` are the same for every agent.
        shared = is_ours(function.__module__) and "." not in function.__qualname__
        twins = _OWN_TWINS if shared else self.twins
        if function not in twins:
            code, closure = function.__code__, function.__closure__
            copy = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
            copy.__kwdefaults__, copy.__module__ = function.__kwdefaults__, __name__
            copy.__qualname__ = f"{function.__name__}_{self.key}_{len(twins)}"
            twins[function] = numba.njit(  # type: ignore[call-overload]
                copy,
                pipeline_class=type("Pipeline", (_Pipeline,), {"twins": self}),
                boundscheck=function not in self.trusted,
                error_model="numpy",
                forceinline=True,
                no_cpython_wrapper=True,
                no_cfunc_wrapper=True,
            )
        return twins[function]


class _Pipeline(compiler.CompilerBase):
    twins: Twins

    def define_pipelines(self) -> list[Any]:
        self.state.twins = self.twins
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_ResolveMembers, InlineClosureLikes)
        passes.finalize()
        return [passes]


@register_pass(mutates_CFG=False, analysis_only=False)
class _ResolveMembers(FunctionPass):
    _name = "resolve_members"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        code._definitions = build_definitions(code.blocks)
        resolver = _Resolver(state)
        # Each statement is judged by the code as it was.
        bodies = [
            [new for s in b.body for new in resolver.resolved(s)] for b in code.blocks.values()
        ]
        for block, body in zip(code.blocks.values(), bodies, strict=True):
            block.body = body
        guards.for_unset_variables(code)
        code._definitions = build_definitions(code.blocks)
        state.typingctx.refresh()  # for the guards that were just made
        return True


class _Bound(NamedTuple):
    """`receiver.method`."""

    function: Any
    receiver: Any


class _Super(NamedTuple):
    """`super()`: the classes in which to look."""

    classes: tuple[type, ...]
    receiver: Any


class _Resolver:
    def __init__(self, state: Any) -> None:
        self.state, self.code = state, state.func_ir
        self.checked = state.flags.boundscheck

    def resolved(self, statement: Any) -> list[Any]:
        """The statements that stand for this one."""
        if isinstance(statement, ir.SetAttr):
            return guards.for_attribute(statement, self.code)
        if isinstance(statement, ir.SetItem | ir.StaticSetItem) and self.checked:
            return guards.for_item(statement)
        if not isinstance(statement, ir.Assign):
            return [statement]
        return self.assignment(statement)

    def assignment(self, statement: Any) -> list[Any]:
        value, loc, operation = statement.value, statement.loc, getattr(statement.value, "op", None)
        if operation in ("binop", "inplace_binop"):
            return guards.for_operator(statement, self.code)
        if operation == "getattr" and value.attr in _UNCHECKED:
            raise guards.Refusal(f"compiled code cannot check the bounds of .{value.attr}", loc)
        if operation == "call" and (short := self.shortcut(value)):
            callee = statement.target.scope.make_temp(loc)
            call = ir.Expr.call(callee, [short[1]], (), loc)
            named = ir.Assign(ir.Global("shortcut", short[0], loc), callee, loc)
            return [named, ir.Assign(call, statement.target, loc)]
        if operation == "call" and isinstance(called := self.known(value.func), _Bound):
            arguments = [called.receiver, *value.args]
            value = ir.Expr.call(value.func, arguments, value.kws, loc, vararg=value.vararg)
        elif not isinstance(value, ir.Arg | ir.Var):
            value = self.constant(self.known(value), loc) or value
        return [ir.Assign(value, statement.target, loc)]

    def shortcut(self, call: Any) -> tuple[Any, Any] | None:
        """A faster function for this call, and its argument."""
        access = guard(get_definition, self.code, call.func)
        if getattr(access, "op", None) != "getattr" or call.kws or call.vararg:
            return None
        owner = self.known(access.value)
        arguments = call.args if owner is np else [access.value, *call.args]
        fits = (
            access.attr in SHORTCUTS and len(arguments) == 1 and (owner is np or owner is _UNKNOWN)
        )
        return (SHORTCUTS[access.attr], arguments[0]) if fits else None

    def constant(self, known: Any, loc: Any) -> Any:
        """What a known value becomes in compiled code, or None if it stays as it is."""
        if is_random(known):
            raise guards.Refusal("only now.random() draws from the seed's own stream", loc)
        if function := known.function if isinstance(known, _Bound) else plain(known):
            return ir.Global(function.__name__, self.state.twins(function), loc)
        if known is _UNKNOWN or isinstance(known, ModuleType | Bundle):
            return None
        if known is None or type(known) in (bool, int, float, str):
            return ir.Const(known, loc)
        if _is_namespace(known):
            return ir.Const(None, loc)
        try:
            self.state.typingctx.resolve_value_type(known)
        except (ValueError, NumbaError):
            what = getattr(known, "__name__", None) or f"a {type(known).__name__}"
            raise guards.Refusal(f"numba does not know {what}", loc) from None
        return ir.Global("constant", known, loc)

    def known(self, value: Any) -> Any:
        """The Python object, or the `Bundle`, for which a variable or an expression stands."""
        if isinstance(value, ir.Var):
            value = guard(get_definition, self.code, value)
        if isinstance(value, ir.Global | ir.FreeVar):
            return value.value
        if isinstance(value, ir.Arg) and isinstance(self.state.args[value.index], Bundle):
            return self.state.args[value.index]
        operation = getattr(value, "op", None)
        if operation == "call" and self.known(value.func) is super:
            return self.parents(value)
        if operation == "getattr":
            return self.member(self.known(value.value), value)
        return _UNKNOWN

    def member(self, owner: Any, access: Any) -> Any:
        name = access.attr
        if isinstance(owner, Bundle):
            found = owner.members.get(name, _UNKNOWN)
            return _Bound(found.function, access.value) if isinstance(found, Method) else found
        if isinstance(owner, _Super):
            found = next((vars(cls)[name] for cls in owner.classes if name in vars(cls)), None)
            found = _Bound(found, owner.receiver) if inspect.isfunction(found) else _UNKNOWN
        elif isinstance(owner, ModuleType) or _is_namespace(owner):
            found = getattr(owner, name, _UNKNOWN)
        else:
            return _UNKNOWN
        # A bound method of another object would need that object.
        if found is _UNKNOWN or (inspect.ismethod(found) and not is_random(found)):
            raise guards.Refusal(f"numba cannot find or call .{name}", access.loc)
        return found

    def parents(self, call: Any) -> _Super:
        function, classes = self.code.func_id.func, self.state.twins.classes
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        own = self.known(call.args[0]) if call.args else cells["__class__"].cell_contents
        first = next(self.code.blocks[min(self.code.blocks)].find_insts(ir.Assign))
        return _Super(classes[classes.index(own) + 1 :], first.target)


def _is_namespace(value: Any) -> bool:
    """Whether compiled code can only read attributes from this: a class or a user's object."""
    if value is super or isinstance(value, _Super):
        return True
    cls = value if isinstance(value, type) else type(value)
    if value is _UNKNOWN or is_library(cls.__module__) or issubclass(cls, tuple | BaseException):
        return False
    return not issubclass(cls, types.Type | int) and not hasattr(cls, "class_type")
