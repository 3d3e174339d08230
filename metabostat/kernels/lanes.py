"""A numba number type that holds eight floats, so that one pass of scalar-looking code fits eight folds.

Arrays of such numbers have a last axis of length `WIDTH` and are read and written with `get` and `put`.
LLVM maps the arithmetic onto whatever vector registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from metabostat.core.arrays import Array
from metabostat.kernels.compiling import compiled

WIDTH = 8
Lanes = Any
Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]
kernel: Compiler = compiled(error_model="numpy")
_intrinsic: Compiler = intrinsic
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _widen(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*(_widen(builder, arg) for arg in args), flags=("contract",))

    type_callable(symbol)(lambda context: lambda left, right: _LANES if (left, right) in pairs else None)
    for pair in pairs:
        lower_builtin(symbol, *pair)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index_kind = signature.args[:2]
    if isinstance(index_kind, types.BaseTuple):
        given = list(zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], strict=True))
    else:
        given = [(args[1], index_kind)]
    index = [context.cast(builder, value, of, types.intp) for value, of in given]
    array = context.make_array(kind)(context, builder, args[0])
    shape = cgutils.unpack_tuple(builder, array.shape)
    row = index[0]
    for length, position in zip(shape[1:], index[1:], strict=False):
        row = builder.add(builder.mul(row, length), position)
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [row])


@_intrinsic
def get(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` of a C-contiguous array, for an index of every axis but the last."""
    return _LANES(array, index), lambda *call: call[1].load(_address(*call), align=8)


@_intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(_widen(builder, args[2]), _address(context, builder, signature, args), align=8)

    return types.void(array, index, value), lower


@_intrinsic
def zero(typing: Any) -> Any:
    """Zero in every lane."""
    return _LANES(), lambda *call: _VECTOR(None)


@_intrinsic
def root(typing: Any, value: Any) -> Any:
    """The square root in every lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), args)

    return _LANES(value), lower


@_intrinsic
def if_above(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left > right else otherwise`, lane by lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (_widen(builder, arg) for arg in args)
        return builder.select(builder.fcmp_ordered(">", a, b), c, d)

    return _LANES(left, right, then, otherwise), lower


@_intrinsic
def any_above(typing: Any, left: Any, right: Any) -> Any:
    """Whether `left > right` in any lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(">", *(_widen(builder, arg) for arg in args))
        return builder.icmp_unsigned("!=", builder.bitcast(above, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))

    return types.boolean(left, right), lower


@kernel
def allocate(rows: int, columns: int) -> Array:
    """An uninitialised rows × columns array of lanes that starts on a cache line."""
    size = rows * columns * WIDTH
    memory = np.empty(size + WIDTH)
    start = (WIDTH - np.int64(memory.ctypes.data) // 8 % WIDTH) % WIDTH
    return memory[start : start + size].reshape((rows, columns, WIDTH))
