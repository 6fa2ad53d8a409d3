"""Lets compiled functions pass a named tuple to each other as one pointer.

numba passes every word of every array in a tuple as an argument of its own. For a tuple of twenty
arrays, that makes both the calls and their compiling slow.
"""

from typing import Any, TypeVar

from numba import extending, types
from numba.core import cgutils, imputils
from numba.core.typing import templates

Fields = TypeVar("Fields")


def by_reference(fields: Fields) -> Fields:
    """Stands for a named tuple whose fields are only read by name.

    In compiled code it points into the caller's stack, and keeps no array alive. So `fields` must
    be an argument of a `jit` function that Python calls, and the result must not be returned.
    A loop that writes to an array reads a field anew in each pass, unless it is named beforehand.
    """
    return fields


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        super().__init__(f"&{target.name}{target.fields}")
        self.target = target


@extending.register_model(_Reference)
class _Pointer(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, reference: _Reference) -> None:
        pointer = manager.lookup(reference.target).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)  # type: ignore[no-untyped-call]


@extending.type_callable(by_reference)
def _type_of_reference(context: Any) -> Any:
    return lambda fields: _Reference(fields)


@extending.lower_builtin(by_reference, types.BaseNamedTuple)  # type: ignore[untyped-decorator]
def _reference(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.alloca_once_value(builder, arguments[0])


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:  # type: ignore[override]
        return dict(zip(reference.target.fields, reference.target, strict=True)).get(name)


@extending.lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    index = reference.target.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, pointer, 0, index))
    return imputils.impl_ret_borrowed(context, builder, reference.target[index], value)
