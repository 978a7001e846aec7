"""Vectors of integers for numba. LLVM maps them to the CPU's widest registers.

A vector's type is that of its elements and its number of lanes, which must be a constant. Where an
operation takes two vectors, the second may be a number, which is then broadcast to every lane.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending
from numba.core import cgutils

from hetbench.jit import intrinsic

_INDEX = ir.IntType(32)


class _Lanes(numba.types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(name=f"Lanes({element}, {count})")

    def vector(self) -> Any:
        return ir.VectorType(ir.IntType(self.element.bitwidth), self.count)


extending.register_model(_Lanes)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, kind.vector())
)


def _address(context: Any, builder: Any, lanes: _Lanes, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), lanes.vector().as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(picks))(picks))


def _as_vector(context: Any, builder: Any, lanes: _Lanes, kind: Any, value: Any) -> Any:
    if kind == lanes:
        return value
    number = context.cast(builder, value, kind, lanes.element)
    first = builder.insert_element(lanes.vector()(None), number, _INDEX(0))
    return _shuffle(builder, first, first, [0] * lanes.count)


def _pick(relation: str, builder: Any, lanes: _Lanes, left: Any, right: Any) -> Any:
    compare = builder.icmp_signed if lanes.element.signed else builder.icmp_unsigned
    return builder.select(compare(relation, left, right), left, right)


@intrinsic
def load(_typing: Any, array: Any, _index: Any, count: Any) -> Any:
    """The vector array[index : index + count], with no bounds check."""
    if not isinstance(count, numba.types.IntegerLiteral):
        return None
    lanes = _Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, lanes, array, *arguments[:2])
        return builder.load(address, align=1, typ=lanes.vector())

    return lanes(array, numba.int64, count), emit


@intrinsic
def store(_typing: Any, array: Any, _index: Any, lanes: Any) -> Any:
    """Write a vector to the array from `index` on, with no bounds check."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = _address(context, builder, lanes, array, *arguments[:2])
        builder.store(arguments[2], address, align=1)

    return numba.void(array, numba.int64, lanes), emit


@intrinsic
def splat(_typing: Any, number: Any, count: Any) -> Any:
    """A vector with the number in every lane."""
    if not isinstance(count, numba.types.IntegerLiteral):
        return None
    lanes = _Lanes(number, count.literal_value)

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, lanes, number, arguments[0])

    return lanes(number, count), emit


def _binary(operation: Callable[..., Any]) -> Callable[..., Any]:
    def define(_typing: Any, lanes: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            right = _as_vector(context, builder, lanes, other, arguments[1])
            return operation(builder, lanes, arguments[0], right)

        return lanes(lanes, other), emit

    return intrinsic(define)


def _mask(relation: str) -> Callable[..., Any]:
    return _binary(
        lambda builder, lanes, *pair: builder.sext(
            builder.icmp_signed(relation, *pair), lanes.vector()
        )
    )


def _subtract_saturating(builder: Any, lanes: _Lanes, *pair: Any) -> Any:
    sign, bits = "us"[lanes.element.signed], lanes.element.bitwidth
    kind = ir.FunctionType(lanes.vector(), [lanes.vector()] * 2)
    name = f"llvm.{sign}sub.sat.v{lanes.count}i{bits}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), pair)


add = _binary(lambda builder, _, *pair: builder.add(*pair))
subtract = _binary(lambda builder, _, *pair: builder.sub(*pair))
# The difference stops at the limits of the type, so at 0 for unsigned numbers.
subtract_saturating = _binary(_subtract_saturating)
multiply = _binary(lambda builder, _, *pair: builder.mul(*pair))
both = _binary(lambda builder, _, *pair: builder.and_(*pair))
either = _binary(lambda builder, _, *pair: builder.or_(*pair))
shift_right = _binary(lambda builder, _, *pair: builder.lshr(*pair))  # zeros are shifted in
maximum = _binary(functools.partial(_pick, ">"))
minimum = _binary(functools.partial(_pick, "<"))
# These give all ones where the relation holds between signed numbers, and zero elsewhere.
equal, greater, less = map(_mask, ("==", ">", "<"))
# The second vector shifted up by one lane, with the first vector's last lane shifted in.
follow = _binary(
    lambda builder, lanes, below, above: _shuffle(
        builder, below, above, [*range(lanes.count - 1, 2 * lanes.count - 1)]
    )
)


@intrinsic
def reverse(_typing: Any, lanes: Any) -> Any:
    """The lanes in the opposite order."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _shuffle(builder, arguments[0], arguments[0], [*reversed(range(lanes.count))])

    return lanes(lanes), emit


@intrinsic
def last_everywhere(_typing: Any, lanes: Any) -> Any:
    """The last lane, broadcast to every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _shuffle(builder, arguments[0], arguments[0], [lanes.count - 1] * lanes.count)

    return lanes(lanes), emit


@intrinsic
def running_maximum(_typing: Any, lanes: Any) -> Any:
    """The inclusive prefix maximum over the lanes."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        value, width = arguments[0], 1
        while width < lanes.count:
            # In each run of twice the width, the upper half takes in the last of the lower half.
            picks = [n // width * width - 1 if n & width else n for n in range(lanes.count)]
            value = _pick(">", builder, lanes, value, _shuffle(builder, value, value, picks))
            width *= 2
        return value

    return lanes(lanes), emit


def _reduction(name: str) -> Callable[..., Any]:
    def define(_typing: Any, lanes: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            sign, bits = "us"[lanes.element.signed], lanes.element.bitwidth
            kind = ir.FunctionType(ir.IntType(bits), [lanes.vector()])
            full_name = f"llvm.vector.reduce.{sign}{name}.v{lanes.count}i{bits}"
            function = cgutils.get_or_insert_function(builder.module, kind, full_name)
            return builder.call(function, arguments)

        return lanes.element(lanes), emit

    return intrinsic(define)


greatest, least = map(_reduction, ("max", "min"))


@intrinsic
def to_bits(_typing: Any, mask: Any) -> Any:
    """Bit i is set where lane i of a mask is, for up to 64 lanes."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        flags = builder.icmp_signed("<", arguments[0], mask.vector()(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(mask.count)), ir.IntType(64))

    return numba.uint64(mask), emit


@intrinsic
def from_bits(_typing: Any, _bits: Any) -> Any:
    """A vector of 64 bytes in which byte i is bit i of the word."""
    lanes = _Lanes(numba.uint8, 64)

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(arguments[0], ir.VectorType(ir.IntType(1), lanes.count))
        return builder.zext(flags, lanes.vector())

    return lanes(numba.uint64), emit
