"""Checks for the assignments in which numba would let a mistake pass, unlike NumPy or Python."""

import functools
import itertools
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import ir
from numba.core.analysis import compute_use_defs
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


def for_operator(statement: Any, code: Any) -> list[Any]:
    """`array += other`, and the operations on integers that numba lets give 0."""
    operation, checks = statement.value, []
    in_place = operation.op == "inplace_binop"
    function = operation.immutable_fn if in_place else operation.fn
    if in_place:
        checks.append(_check_operands)
    if function in (operator.floordiv, operator.mod):
        checks.append(_check_divisor)
    if function is operator.pow:
        power = guard(get_definition, code, operation.rhs)
        if not (isinstance(power, ir.Const) and isinstance(power.value, int) and power.value >= 0):
            checks.append(_check_power)
    calls = (_call(check, statement, operation.lhs, operation.rhs) for check in checks)
    return [*itertools.chain(*calls), statement]


def for_unset_variables(code: Any) -> None:
    """Give a flag to each variable that may be read before it is set. numba would read a zero."""
    entry = code.blocks[min(code.blocks)]
    for name in _perhaps_unset(code):
        flag = entry.scope.make_temp(entry.loc)
        for block in code.blocks.values():
            body = [ir.Assign(ir.Const(False, block.loc), flag, block.loc)] * (block is entry)
            for statement in block.body:
                assigns = isinstance(statement, ir.Assign) and statement.target.name == name
                if sum(variable.name == name for variable in statement.list_vars()) > assigns:
                    body += _call(_check_set, statement, flag)
                body.append(statement)
                body += [ir.Assign(ir.Const(True, block.loc), flag, block.loc)] * assigns
            block.body = body


def _perhaps_unset(code: Any) -> list[str]:
    """The function's own variables to whose use some path leads that does not set them."""
    reads, sets = compute_use_defs(code.blocks)
    live = {label: set(names) for label, names in reads.items()}
    for _ in code.blocks:  # no path without a loop is longer
        for label, block in code.blocks.items():
            for following in block.terminator.get_targets():
                live[label] |= live[following] - sets[label]
    own = code.func_id.code.co_varnames
    return sorted(name for name in live[min(code.blocks)] if name.partition(".")[0] in own)


def _is(value: Any, operation: str) -> bool:
    return getattr(value, "op", None) == operation


def _call(function: Any, statement: Any, *arguments: Any) -> list[Any]:
    scope, loc = arguments[0].scope, statement.loc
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


def _check_writable(target: Any) -> None:
    if isinstance(target, types.Array) and not target.mutable:
        raise Refusal("a setting or a constant cannot change. Return this array from tables()")


def _narrows(target: Any, value: Any) -> bool:
    """Whether a float goes into an array of integers."""
    whole = isinstance(target, types.Array) and isinstance(target.dtype, types.Integer)
    return whole and isinstance(getattr(value, "dtype", value), types.Float)


@intrinsic
def _check_whole(context: Any, target: Any, value: Any) -> Any:
    def check(target: Any, value: Any) -> None:
        if np.any(np.asarray(np.trunc(value) != value)):
            raise TypeError("a table of integers cannot hold a fraction")

    _check_writable(target)
    return _checking(check if _narrows(target, value) else None, target, value)


@intrinsic
def _check_operands(context: Any, left: Any, right: Any) -> Any:
    def check(left: Any, right: Any) -> None:
        for axis in range(1, right.ndim + 1):
            if right.shape[-axis] != 1 and right.shape[-axis] != left.shape[-axis]:
                raise ValueError("the operands' shapes do not fit")

    _check_writable(left)
    arrays = isinstance(left, types.Array) and isinstance(right, types.Array)
    if _narrows(left, right) or (arrays and right.ndim > left.ndim):
        raise Refusal(f"NumPy cannot put the result for {right} into {left}")
    return _checking(check if arrays and right.ndim else None, left, right)


@intrinsic
def _check_divisor(context: Any, left: Any, right: Any) -> Any:
    def check(left: Any, right: Any) -> None:
        if right == 0:
            raise ZeroDivisionError("integer division or modulo by zero")

    return _checking(check if isinstance(right, types.Integer) else None, left, right)


@intrinsic
def _check_power(context: Any, base: Any, power: Any) -> Any:
    if all(isinstance(kind, types.Integer | types.Boolean) for kind in (base, power)):
        raise Refusal("numba makes 0 of an integer to a negative power. Make one of them a float")
    return _checking(None, base, power)


@intrinsic
def _check_set(context: Any, flag: Any) -> Any:
    def check(flag: bool) -> None:
        if not flag:
            raise UnboundLocalError("a variable is read before it is set")

    return _checking(check, types.boolean)
