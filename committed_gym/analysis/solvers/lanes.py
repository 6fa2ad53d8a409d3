"""A row of `LANES` floats as one value, which compiled code keeps in SIMD registers.

As plain Python such a value is a NumPy array. Both forms round each sum and product in the same
way. In an array of one dimension, a row is a single float.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from committed_gym.utils.checks import Floats

#: Two such values take half of the registers of AVX2.
LANES = 16


def zeros(rows: int, lanes: int) -> Floats:
    """An array for 1 lane or `LANES`, whose rows do not straddle the processor's cache lines."""
    if lanes == 1:
        return np.zeros(rows)
    spare = np.zeros((rows + 1) * LANES)
    return spare[-spare.ctypes.data % 64 // 8 :][: rows * LANES].reshape(rows, lanes)


def row(array: Any, index: Any) -> Any:
    """`array[index]`, for an array from `zeros`. Compiled code checks no bounds."""
    return array[index]


def set_row(array: Any, index: Any, value: Any) -> None:
    """`array[index] = value`, for the same arrays."""
    array[index] = value


def filled(array: Any, number: float) -> Any:
    """What stands for a row of `array` that has this number in each lane."""
    return number


_lower: Callable[..., Callable[[Any], Any]] = extending.lower_builtin


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(f"{LANES} lanes")


_LANES, _VECTOR = _Lanes(), ir.VectorType(ir.DoubleType(), LANES)


@extending.register_model(_Lanes)
class _Vector(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _VECTOR)  # type: ignore[no-untyped-call]


def _row_of(array: Any) -> Any:
    return _LANES if array.ndim == 2 else types.float64


extending.type_callable(row)(lambda context: lambda array, index: _row_of(array))
extending.type_callable(set_row)(lambda context: lambda array, index, value: types.none)
extending.type_callable(filled)(lambda context: lambda array, number: _row_of(array))


def _address(context: Any, builder: Any, array: Any, value: Any, index: Any) -> Any:
    data = cgutils.create_struct_proxy(array)(context, builder, value).data
    rows = builder.bitcast(data, context.get_value_type(_row_of(array)).as_pointer())
    return builder.gep(rows, [index])


@_lower(row, types.Array, types.int64)
def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_address(context, builder, signature.args[0], *arguments), align=8)


@_lower(set_row, types.Array, types.int64, types.Any)
def _set_row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, index, value = arguments
    builder.store(value, _address(context, builder, signature.args[0], array, index), align=8)
    return context.get_dummy_value()


@_lower(filled, types.Array, types.float64)
def _filled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    if signature.return_type != _LANES:
        return arguments[1]
    first = builder.insert_element(_VECTOR(None), arguments[1], ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _define(operation: Any, instruction: str) -> None:
    @extending.type_callable(operation)
    def result(context: Any) -> Any:
        return lambda left, right: _LANES if left == right == _LANES else None

    @_lower(operation, _Lanes, _Lanes)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
