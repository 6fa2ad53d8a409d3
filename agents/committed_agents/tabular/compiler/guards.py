"""Checks for the assignments in which numba would let a mistake pass, unlike NumPy or Python."""

import functools
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.core.errors import TypingError
from numba.core.ir_utils import get_definition, guard

from committed_agents.tabular.compiler.bundles import Bundle, intrinsic


class Refusal(TypingError):
    """Code that must run as plain Python."""

    def __init__(self, reason: str, loc: Any = None) -> None:
        super().__init__(f"Refused: {reason}", loc=loc)


def for_attribute(statement: Any, code: Any) -> list[Any]:
    """`tables.name = value`. After `tables.name += change`, an array is assigned to itself."""
    value = guard(get_definition, code, statement.value)
    left: Any = guard(get_definition, code, value.lhs) if _is(value, "inplace_binop") else None
    own = _is(left, "getattr") and left.attr == statement.attr
    setter = _setter(statement.attr, in_place=own)
    return _call(setter, statement, statement.target, statement.value)


def for_item(statement: Any) -> list[Any]:
    """`array[index] = value`."""
    return [*_call(_check_whole, statement, statement.target, statement.value), statement]


def for_operator(statement: Any) -> list[Any]:
    """`array += other`."""
    operation = statement.value
    return [*_call(_check_operands, statement, operation.lhs, operation.rhs), statement]


def _is(value: Any, operation: str) -> bool:
    return getattr(value, "op", None) == operation


def _call(function: Any, statement: Any, *arguments: Any) -> list[Any]:
    scope, loc = statement.target.scope, statement.loc
    callee, result = scope.make_temp(loc), scope.make_temp(loc)
    return [
        ir.Assign(ir.Global("guard", function, loc), callee, loc),
        ir.Assign(ir.Expr.call(callee, list(arguments), (), loc), result, loc),
    ]


def _nothing(context: Any, *_: Any) -> Any:
    return context.get_dummy_value()


@functools.cache
def _setter(name: str, in_place: bool) -> Any:
    def set_attribute(context: Any, owner: Any, value: Any) -> Any:
        if not (isinstance(owner, Bundle) and owner.writable and name in owner.fields):
            raise Refusal(f"only what tables() returned can be changed, and {name!r} is not that")
        kind = owner.fields[name]
        if isinstance(kind, types.Array):
            if in_place and value == kind:
                return types.none(owner, value), _nothing
            raise Refusal(f"the array {name!r} is replaced. Write tables.{name}[:] = ... instead")
        ranks: list[Any] = [types.Boolean, types.Integer, types.Float]
        given = next((rank for rank in ranks if isinstance(value, rank)), None)
        if given is None or ranks.index(given) > ranks.index(type(kind)):
            raise Refusal(f"tables.{name} starts as {kind}, and so cannot take {value}")

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            context.get_setattr(name, signature)(builder, arguments)
            return context.get_dummy_value()

        return types.none(owner, value), generate

    return intrinsic(set_attribute)


def _checking(check: Any, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.compile_internal(builder, check, signature, arguments)

    return types.none(*kinds), _nothing if check is None else generate


def _narrows(target: Any, value: Any) -> bool:
    """Whether a float goes into an array of integers."""
    whole = isinstance(target, types.Array) and isinstance(target.dtype, types.Integer)
    return whole and isinstance(getattr(value, "dtype", value), types.Float)


@intrinsic
def _check_whole(context: Any, target: Any, value: Any) -> Any:
    def check(target: Any, value: Any) -> None:
        if np.any(np.asarray(np.trunc(value) != value)):
            raise TypeError("a table of integers cannot hold a fraction")

    return _checking(check if _narrows(target, value) else None, target, value)


@intrinsic
def _check_operands(context: Any, left: Any, right: Any) -> Any:
    def check(left: Any, right: Any) -> None:
        for axis in range(1, right.ndim + 1):
            if right.shape[-axis] != 1 and right.shape[-axis] != left.shape[-axis]:
                raise ValueError("the operands' shapes do not fit")

    arrays = isinstance(left, types.Array) and isinstance(right, types.Array)
    if _narrows(left, right) or (arrays and right.ndim > left.ndim):
        raise Refusal(f"NumPy cannot put the result for {right} into {left}")
    return _checking(check if arrays and right.ndim else None, left, right)
