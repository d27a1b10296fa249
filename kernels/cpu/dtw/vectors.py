"""The vector operations that only DTW needs.

Most take float32 or uint16 lanes alike, so that one sweep serves for estimates and for bounds.
Costs are never negative, and those in uint16 stop at its greatest value.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from shapewatch.kernels.cpu.lanes import LANES, Lanes

_INDEX = ir.IntType(32)
_SHORTS, _WORDS = ir.VectorType(ir.IntType(16), LANES), ir.VectorType(_INDEX, LANES)


def _of_two(build: Callable[..., Any], result: Any = None) -> Any:
    def define(_: Any, a: Any, b: Any) -> Any:
        return (result or a)(a, b), lambda _, builder, __, values: build(builder, *values)

    return intrinsic(define)


def _call(builder: Any, name: str, *values: Any) -> Any:
    signature = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _pick(builder: Any, relation: str, a: Any, b: Any) -> Any:
    compare = builder.icmp_unsigned if a.type == _SHORTS else builder.fcmp_ordered
    return builder.select(compare(relation, a, b), a, b)


def _as_integers(builder: Any, *costs: Any) -> list[Any]:
    """Costs are ordered as their bits are, and comparing integers is the quicker."""
    return [cost if cost.type == _SHORTS else builder.bitcast(cost, _WORDS) for cost in costs]


def _cheaper(builder: Any, a: Any, b: Any) -> Any:
    x, y = _as_integers(builder, a, b)
    return builder.bitcast(builder.select(builder.icmp_unsigned("<", x, y), x, y), a.type)


def _within(builder: Any, a: Any, b: Any) -> Any:
    answers = builder.icmp_unsigned("<=", *_as_integers(builder, a, b))
    return builder.zext(builder.bitcast(answers, ir.IntType(LANES)), cgutils.intp_t)


def _plus(builder: Any, a: Any, b: Any) -> Any:
    if a.type == _SHORTS:
        return _call(builder, f"llvm.uadd.sat.v{LANES}i16", a, b)
    return builder.fadd(a, b)


def _add_gap(_: Any, cost: Any, point: Any, interval: Any, shift: Any) -> Any:
    """Return the cost plus the square of the gap between two intervals, each a pair of ends.

    In float32 they are just their lower ends. In uint16 the square is (gap·2^shift)²/2¹⁶, rounded
    down. Where the shift overflows that comes out smaller still, so it is always a lower bound.
    """

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        cost, *intervals, shift = values
        (bottom, top), (low, high) = (cgutils.unpack_tuple(builder, ends) for ends in intervals)
        if cost.type != _SHORTS:
            gap = builder.fsub(low, bottom)
            return _call(builder, f"llvm.fmuladd.v{LANES}f32", gap, gap, cost)
        excess = f"llvm.usub.sat.v{LANES}i16"
        gap = builder.or_(_call(builder, excess, low, top), _call(builder, excess, bottom, high))
        count = builder.insert_element(
            _SHORTS(None), builder.trunc(shift, _SHORTS.element), _INDEX(0)
        )
        counts = builder.shuffle_vector(count, count, _WORDS(None))
        gap = builder.zext(builder.shl(gap, counts), _WORDS)
        square = builder.lshr(builder.mul(gap, gap), _WORDS([16] * LANES))
        return _plus(builder, cost, builder.trunc(square, _SHORTS))

    return cost(cost, point, interval, types.intp), emit


def _truncate(_: Any, vector: Any) -> Any:
    """Turn float32 lanes from 0 to 65,535 into uint16, rounding down."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.fptoui(values[0], _SHORTS)

    return Lanes(types.uint16)(vector), emit


def _gather_four(_: Any, array: Any, slots: Any, offset: Any) -> Any:
    """Return four vectors: lane k of the j-th is `array[slots[k] + offset + j]`."""
    result = types.UniTuple(Lanes(array.dtype), 4)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[2]])
        indices = context.make_array(slots)(context, builder, values[1]).data

        def four(lane: int) -> Any:
            first = builder.gep(data, [builder.load(builder.gep(indices, [_INDEX(lane)]))])
            vector = ir.VectorType(first.type.pointee, 4)
            return builder.load(builder.bitcast(first, vector.as_pointer()), align=1)

        def shuffle(a: Any, b: Any, order: Any) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(order))(list(order)))

        def row(lane: int) -> Any:
            halves = (shuffle(four(k), four(k + 4), range(8)) for k in (lane, lane + 8))
            return shuffle(next(halves), next(halves), range(LANES))

        def mix(a: Any, b: Any, picks: tuple[int, ...]) -> list[Any]:
            """Take the picks from each block of four, and then those two further on."""
            blocks = range(0, LANES, 4)
            return [shuffle(a, b, [k + p + on for k in blocks for p in picks]) for on in (0, 2)]

        # A 4 × 4 transposition in each block, which is how every CPU's shuffles work.
        zipped = (0, LANES, 1, LANES + 1)
        pairs = zip(mix(row(0), row(1), zipped), mix(row(2), row(3), zipped), strict=True)
        columns = [column for a, b in pairs for column in mix(a, b, (0, 1, LANES, LANES + 1))]
        return context.make_tuple(builder, result, columns)

    return result(array, slots, types.intp), emit


def _last_bit(_: Any, bits: Any) -> Any:
    """Return the highest lane that a comparison chose."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.xor(builder.ctlz(values[0], cgutils.true_bit), cgutils.intp_t(63))

    return types.intp(types.intp), emit


lesser = _of_two(lambda builder, a, b: _pick(builder, "<", a, b))
greater = _of_two(lambda builder, a, b: _pick(builder, ">", a, b))
cheaper = _of_two(_cheaper)  # `lesser`, for costs
within = _of_two(_within, types.intp)  # a bit for each lane whose first cost is at most the second
plus = _of_two(_plus)
add_gap: Any = intrinsic(_add_gap)
last_bit: Any = intrinsic(_last_bit)
truncate: Any = intrinsic(_truncate)
gather_four: Any = intrinsic(_gather_four)
