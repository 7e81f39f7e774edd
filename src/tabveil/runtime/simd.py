"""Vectors of `LANES` float32 for Numba kernels whose inner loops are short.

LLVM vectorises a loop only where it runs 32 times or more, and a logit often has fewer codes. These
are LLVM's portable vector operations, so they compile for any processor.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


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
    return builder.call(function, values, fastmath=() if "masked" in name else ("fast",))


def _place(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, start: Any) -> Any:
    """The address of matrix[row, start], its alignment, and the lanes that lie within the row."""
    assert kind.dtype == types.float32 and kind.ndim == 2 and kind.layout == "C"
    array = context.make_array(kind)(context, builder, matrix)
    width = builder.extract_value(array.shape, 1)
    address = builder.gep(array.data, [builder.add(builder.mul(row, width), start)])
    left = _spread(builder, builder.trunc(builder.sub(width, start), _INT))
    mask = builder.icmp_signed("<", ir.Constant(left.type, list(range(LANES))), left)
    return address, _INT(4), mask


@intrinsic
def load(_: Any, matrix: Any, row: Any, start: Any, fill: Any) -> Any:
    """matrix[row, start : start + LANES], with `fill` beyond the row's end."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        place, rest = _place(context, builder, matrix, *values[:3]), _spread(builder, values[3])
        return _call(builder, f"masked.load.v{LANES}f32.p0", _VECTOR, *place, rest)

    return _Lanes()(matrix, types.intp, types.intp, types.float32), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, start: Any, lanes: Any) -> Any:
    """The lanes beyond the row's end are dropped."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        place = _place(context, builder, matrix, *values[:3])
        _call(builder, f"masked.store.v{LANES}f32.p0", ir.VoidType(), values[3], *place)

    return types.void(matrix, types.intp, types.intp, lanes), emit


def _unary(returned: Any, taken: Any, emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x: (returned(taken), lambda _, b, __, values: emit(b, *values)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x, y: (x(x, y), lambda _, b, __, values: emit(b, *values)))


full = _unary(_Lanes(), types.float32, _spread)
plus = _binary(lambda builder, x, y: builder.fadd(x, y))
times = _binary(lambda builder, x, y: builder.fmul(x, y))
larger = _binary(lambda builder, x, y: _call(builder, f"maxnum.v{LANES}f32", _VECTOR, x, y))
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
