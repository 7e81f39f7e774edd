"""Vectors of `LANES` float32 for Numba kernels whose inner loops are short.

LLVM vectorises a loop only where it runs 32 times or more, and a logit often has fewer codes. These
are LLVM's portable vector operations, so they compile for any processor. A matrix must be `padded`,
as a masked store would stall the load that follows it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from tabveil.runtime.arrays import Array

LANES = 16
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


def padded(matrix: Array, fill: float = 0) -> Array:
    """In float32, and widened to a whole number of vectors."""
    rows, width = matrix.shape
    found = np.full((rows, width + -width % LANES), fill, np.float32)
    found[:, :width] = matrix
    return found


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, LANES), None))


def _call(builder: Any, name: str, returned: Any, *values: Any) -> Any:
    kind = ir.FunctionType(returned, [x.type for x in values])
    module, name = builder.module, f"llvm.{name}"
    function = module.globals.get(name) or ir.Function(module, kind, name)
    return builder.call(function, values, fastmath=("fast",))


def _address(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, start: Any) -> Any:
    assert kind.dtype == types.float32 and kind.ndim == 2 and kind.layout == "C"
    array = context.make_array(kind)(context, builder, matrix)
    at = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), start)
    return builder.bitcast(builder.gep(array.data, [at]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, start: Any) -> Any:
    """matrix[row, start : start + LANES]."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, matrix, *values), align=4)

    return _Lanes()(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, start: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, matrix, *values[:3]), align=4)

    return types.void(matrix, types.intp, types.intp, lanes), emit


def _unary(returned: Any, taken: Any, emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x: (returned(taken), lambda _, b, __, values: emit(b, *values)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x, y: (x(x, y), lambda _, b, __, values: emit(b, *values)))


full = _unary(_Lanes(), types.float32, _spread)
plus = _binary(lambda builder, x, y: builder.fadd(x, y))
times = _binary(lambda builder, x, y: builder.fmul(x, y))
larger = _binary(lambda builder, x, y: _call(builder, f"maxnum.v{LANES}f32", _VECTOR, x, y))
smaller = _binary(lambda builder, x, y: _call(builder, f"minnum.v{LANES}f32", _VECTOR, x, y))
total = _unary(
    types.float32,
    _Lanes(),
    lambda builder, x: _call(builder, f"vector.reduce.fadd.v{LANES}f32", _FLOAT, _FLOAT(0), x),
)
largest = _unary(
    types.float32,
    _Lanes(),
    lambda builder, x: _call(builder, f"vector.reduce.fmax.v{LANES}f32", _FLOAT, x),
)
