"""Operations on 64 bytes at once, for numba. LLVM maps them to the CPU's widest vectors."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, register_model

from hetbench.jit import intrinsic

LANES = 64
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)


class _LanesType(numba.types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="motif_pb.Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BYTES))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _BYTES.as_pointer())


@intrinsic
def load(_typing: Any, array: Any, _index: Any) -> Any:
    """array[index : index + 64], unchecked."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1, typ=_BYTES)

    return _lanes(array, numba.int64), emit


@intrinsic
def store(_typing: Any, array: Any, _index: Any, _value: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=1)

    return numba.void(array, numba.int64, _lanes), emit


@intrinsic
def splat(_typing: Any, _byte: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        index = ir.IntType(32)
        first = builder.insert_element(ir.Constant(_BYTES, None), arguments[0], index(0))
        return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, LANES), None))

    return _lanes(numba.uint8), emit


def _binary(result: Any, operation: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return operation(builder, *arguments)

    return intrinsic(lambda _typing, _left, _right: (result(_lanes, _lanes), emit))


add = _binary(_lanes, lambda builder, left, right: builder.add(left, right))
subtract = _binary(_lanes, lambda builder, left, right: builder.sub(left, right))
minimum = _binary(
    _lanes, lambda builder, a, b: builder.select(builder.icmp_unsigned("<", a, b), a, b)
)
# 1 where the bytes are equal, and 0 elsewhere.
equal = _binary(
    _lanes, lambda builder, a, b: builder.zext(builder.icmp_unsigned("==", a, b), _BYTES)
)
# A bit for each lane, set where the left byte is the smaller as a signed number.
less = _binary(
    numba.uint64,
    lambda builder, a, b: builder.bitcast(builder.icmp_signed("<", a, b), ir.IntType(LANES)),
)


@intrinsic
def least(_typing: Any, _value: Any) -> Any:
    """The smallest byte."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(8), [_BYTES])
        name = f"llvm.vector.reduce.umin.v{LANES}i8"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return numba.uint8(_lanes), emit


@intrinsic
def spread(_typing: Any, _bits: Any) -> Any:
    """Bit i of a word as byte i."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], _FLAGS), _BYTES)

    return _lanes(numba.uint64), emit
