"""A 16-lane vector type for kernels.

LLVM vectorises long, simple loops well and short or dependent ones badly, so hot loops name their
vectors. Only generic LLVM is emitted: the same kernel builds for AVX-512, AVX2, NEON or plain SSE.

Vectors hold float32 or float64 and support `+ - * /`, `-v` and `abs(v)`; a number on either side
is spread over the lanes. Comparing gives an integer whose bit k is lane k's answer. Loads and
stores take a flat index into a C-contiguous array, and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
ALL_LANES = (1 << LANES) - 1

Vector = Any  # a `Lanes` value inside a kernel
_INDEX = ir.IntType(32)
_MASK = ir.VectorType(ir.IntType(1), LANES)


class Lanes(types.Type):  # type: ignore[misc]
    """The numba type of `LANES` numbers of one dtype."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _operation(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make an intrinsic of `define(typing, *types) -> (signature, emit)`."""
    operation: Callable[..., Any] = intrinsic(define)
    return operation


def _call(builder: Any, name: str, *values: Any, result: Any = None) -> Any:
    """Call an LLVM intrinsic that is overloaded on its first argument's vector type."""
    vector = values[0].type
    signature = ir.FunctionType(result or vector, [value.type for value in values])
    name = f"llvm.{name}.v{LANES}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, LANES)(list(order)))


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    number = context.cast(builder, value, given, lanes.dtype)
    return _shuffle(builder, builder.insert_element(empty, number, _INDEX(0)), empty, [0] * LANES)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _as_mask(builder: Any, bits: Any) -> Any:
    return builder.bitcast(builder.trunc(bits, ir.IntType(LANES)), _MASK)


def _common_type(*operands: Any) -> Lanes | None:
    """Return the one vector type among the operands; None for none or a mix of dtypes."""
    found = {operand for operand in operands if isinstance(operand, Lanes)}
    return found.pop() if len(found) == 1 else None


def _lanewise(build: Callable[..., Any], *operands: Any, result: Any = None) -> Any:
    """Define `build(builder, *vectors)`, spreading those operands that are numbers."""
    if (lanes := _common_type(*operands)) is None:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return build(builder, *(_as_lanes(context, builder, *pair, lanes) for pair in pairs))

    return (result or lanes)(*operands), emit


@_operation
def load(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index : index + LANES]`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return (Lanes(array.dtype)(array, types.intp), emit) if array.layout == "C" else None


@_operation
def load_padded(_: Any, array: Any, index: Any, padding: Any) -> Any:
    """Like `load` from a 1-D array, with a number in the lanes that would lie past its end."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        left = builder.sub(source.nitems, values[1])
        vector = cgutils.alloca_once(builder, context.get_value_type(lanes))
        whole = builder.icmp_signed(">=", left, left.type(LANES))
        with builder.if_else(whole, likely=True) as (inside, at_end):
            with inside:
                address = _address(context, builder, array, *values[:2])
                builder.store(builder.load(address, align=1), vector)
            with at_end:
                spare = cgutils.alloca_once(builder, context.get_value_type(lanes))
                builder.store(_as_lanes(context, builder, values[2], padding, lanes), spare)
                items = builder.bitcast(spare, source.data.type)
                cgutils.memcpy(builder, items, builder.gep(source.data, [values[1]]), left)
                builder.store(builder.load(spare), vector)
        return builder.load(vector)

    return (lanes(array, types.intp, padding), emit) if array.layout == "C" else None


@_operation
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Set `array[index : index + LANES]`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)

    fits = array.layout == "C" and vector == Lanes(array.dtype)
    return (types.none(array, types.intp, vector), emit) if fits else None


@_operation
def spread(_: Any, number: Any) -> Any:
    """Return a vector of the number's dtype, with the number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_lanes(context, builder, values[0], number, signature.return_type)

    return Lanes(number)(number), emit


@_operation
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Change a vector's precision: `convert(v, np.float32)`."""
    lanes = Lanes(dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        resize = builder.fpext if lanes.dtype == types.float64 else builder.fptrunc
        return resize(values[0], context.get_value_type(lanes))

    return lanes(vector, dtype), emit


@_operation
def muladd(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c, fused where the CPU can."""
    return _lanewise(lambda builder, *vectors: _call(builder, "fmuladd", *vectors), a, b, c)


@_operation
def sqrt(_: Any, vector: Any) -> Any:
    """Return each lane's square root."""
    return _lanewise(lambda builder, v: _call(builder, "sqrt", v), vector)


def _pick(builder: Any, relation: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(relation, a, b), a, b)


@_operation
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Return each lane's lesser value; `b` where either is NaN."""
    return _lanewise(lambda builder, *vectors: _pick(builder, "<", *vectors), a, b)


@_operation
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return each lane's greater value; `b` where either is NaN."""
    return _lanewise(lambda builder, *vectors: _pick(builder, ">", *vectors), a, b)


@_operation
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes where a < b, and `otherwise` in the rest."""

    def build(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _lanewise(build, a, b, then, otherwise)


@_operation
def select(_: Any, bits: Any, then: Any, otherwise: Any) -> Any:
    """Return `then` in the lanes whose bit is set, and `otherwise` in the rest."""
    if (lanes := _common_type(then, otherwise)) is None:
        return None

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(
            _as_mask(builder, values[0]),
            _as_lanes(context, builder, values[1], then, lanes),
            _as_lanes(context, builder, values[2], otherwise, lanes),
        )

    return lanes(types.intp, then, otherwise), emit


@_operation
def lane(_: Any, vector: Any, index: Any) -> Any:
    """Return one lane's number."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.intp), emit


def _folded(vector: Any, combine: Callable[..., Any]) -> Any:
    """Define a reduction by halves, whose order is the same on every CPU."""

    def build(builder: Any, value: Any) -> Any:
        half = LANES
        while half := half // 2:
            upper = _shuffle(builder, value, value, (k % half + half for k in range(LANES)))
            value = combine(builder, value, upper)
        return builder.extract_element(value, _INDEX(0))

    return _lanewise(build, vector, result=vector.dtype)


@_operation
def total(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    return _folded(vector, ir.IRBuilder.fadd)


@_operation
def least(_: Any, vector: Any) -> Any:
    """Return the least lane of a vector without NaN."""
    return _folded(vector, lambda builder, a, b: _pick(builder, "<", a, b))


@_operation
def greatest(_: Any, vector: Any) -> Any:
    """Return the greatest lane of a vector without NaN."""
    return _folded(vector, lambda builder, a, b: _pick(builder, ">", a, b))


@_operation
def count_bits(_: Any, bits: Any) -> Any:
    """Count the lanes that a comparison chose."""
    return types.intp(types.intp), lambda _, builder, __, values: builder.ctpop(values[0])


@_operation
def first_bit(_: Any, bits: Any) -> Any:
    """Return the lowest lane that a comparison chose; `bits &= bits - 1` moves to the next."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.intp(types.intp), emit


def _define_operator(symbol: Any, build: Callable[..., Any], result: Any = None) -> None:
    """Emit an operator in place. `overload` would compile a function for each mix of types."""

    def result_of(a: Any, b: Any = None) -> Any:
        return (lanes := _common_type(a, b)) and (result or lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(build, *signature.args)[1](context, builder, signature, values)

    type_callable(symbol)(lambda _: result_of)
    for operands in ((Lanes,), (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(symbol, *operands)(emit)


def _define_comparison(symbol: Any, relation: str) -> None:
    def build(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(relation, a, b), ir.IntType(LANES))
        return builder.zext(bits, cgutils.intp_t)

    _define_operator(symbol, build, types.intp)


for _symbol in (operator.add, operator.iadd):
    _define_operator(_symbol, ir.IRBuilder.fadd)
for _symbol in (operator.sub, operator.isub):
    _define_operator(_symbol, ir.IRBuilder.fsub)
for _symbol in (operator.mul, operator.imul):
    _define_operator(_symbol, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.neg, ir.IRBuilder.fneg)
_define_operator(abs, lambda builder, vector: _call(builder, "fabs", vector))
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
