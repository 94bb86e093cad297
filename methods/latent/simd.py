"""A Numba type for SIMD arithmetic: one float32 value for each unit of a block.

A `Pack` stays in registers, takes +, −, * and / with packs and scalars, and becomes the widest
instructions of the processor. Loops over units would depend on LLVM's vectoriser, which is slow to
compile and passes every intermediate result through memory.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from tehbench.core.arrays import Matrix
from tehbench.methods.numerics.alignment import allocate_aligned

BLOCK_SIZE = 32
# The width of the partial sums that `accumulate_product` keeps.
SUM_SIZE = 8

type Pack = Any
# Numba's annotation keeps the parameter `typing_context`, which callers do not pass.
intrinsic: Callable[[Any], Any] = extending.intrinsic

_FLOATS = ir.VectorType(ir.FloatType(), BLOCK_SIZE)
_INTEGERS = ir.VectorType(ir.IntType(32), BLOCK_SIZE)
_MANTISSA_BITS = ir.Constant(_INTEGERS, 23)
_BITS_OF_ROOT_HALF = ir.Constant(_INTEGERS, int(np.float32(math.sqrt(0.5)).view(np.int32)))


class _PackType(types.Type):
    def __init__(self) -> None:
        super().__init__("Pack")


@register_model(_PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_PACK = _PackType()


def allocate_packs(*shape: int) -> Matrix:
    """Return aligned float32 zeros."""
    return allocate_aligned(shape, np.float32)


def _select_lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, mask)


def _convert_to_pack(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _PACK:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(ir.Constant(_FLOATS, None), scalar, ir.IntType(32)(0))
    return _select_lanes(builder, first, [0] * BLOCK_SIZE)


def _fold_lanes(builder: Any, vector: Any, size: int) -> Any:
    """Add the halves of `vector` until `size` lanes are left."""
    while (half := vector.type.count // 2) >= size:
        halves = (_select_lanes(builder, vector, [*range(i, i + half)]) for i in (0, half))
        vector = builder.fadd(*halves)
    return vector


def _call_llvm(builder: Any, name: str, vector: Any) -> Any:
    function_type = ir.FunctionType(_FLOATS, [_FLOATS])
    name = f"llvm.{name}.v{BLOCK_SIZE}f32"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), [vector]
    )


def _get_row_pointer(context: Any, builder: Any, signature: Any, args: Any, size: int) -> Any:
    """Return a pointer to `size` floats at array[index], which are the first two of `args`."""
    array_type, index_type = signature.args[:2]
    indices = [
        context.cast(builder, value, numba_type, types.intp)
        for value, numba_type in (
            zip(cgutils.unpack_tuple(builder, args[1]), signature.args[1], strict=True)
            if isinstance(index_type, types.BaseTuple)
            else [(args[1], index_type)]
        )
    ]
    if array_type.copy(readonly=False) != types.Array(types.float32, len(indices) + 1, "C"):
        raise TypeError(f"array must be contiguous float32 with a row at index; got {array_type}.")
    array = context.make_array(array_type)(context, builder, args[0])
    indices.append(context.get_constant(types.intp, 0))
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
    return builder.bitcast(pointer, ir.VectorType(ir.FloatType(), size).as_pointer())


def _make_generator(emit_instructions: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator for `emit_instructions(builder, *packs)`. Scalars are broadcast."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit_instructions(
            builder, *(_convert_to_pack(context, builder, *pair) for pair in pairs)
        )

    return generate_code


def _register_operator(function: Any, emit_instructions: Callable[..., Any]) -> None:
    @type_callable(function)
    def infer_type(context: Any) -> Any:
        return lambda left, right: _PACK if _PACK in (left, right) else None

    for pair in ((_PackType, _PackType), (_PackType, types.Number), (types.Number, _PackType)):
        lower_builtin(function, *pair)(_make_generator(emit_instructions))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _register_operator(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, _instruction))


@intrinsic
def broadcast_scalar(typing_context: Any, value: Any) -> Any:
    """Return a pack of copies of the scalar `value`."""
    return _PACK(value), _make_generator(lambda builder, pack: pack)


@intrinsic
def load_pack(typing_context: Any, array: Any, index: Any) -> Any:
    """Return array[index], which has `BLOCK_SIZE` values."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _get_row_pointer(context, builder, signature, args, BLOCK_SIZE)
        return builder.load(pointer, align=4)

    return _PACK(array, index), generate_code


@intrinsic
def store_pack(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Set array[index] to `value`, a pack or a scalar."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _get_row_pointer(context, builder, signature, args, BLOCK_SIZE)
        builder.store(_convert_to_pack(context, builder, args[2], value), pointer, align=4)

    return types.void(array, index, value), generate_code


@intrinsic
def accumulate_product(typing_context: Any, array: Any, index: Any, left: Any, right: Any) -> Any:
    """Add the inner product of `left` and `right` to the `SUM_SIZE` sums in array[index]."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _get_row_pointer(context, builder, signature, args, SUM_SIZE)
        product = _make_generator(ir.IRBuilder.fmul)(context, builder, _PACK(left, right), args[2:])
        total = builder.load(pointer, align=4)
        for start in range(0, BLOCK_SIZE, SUM_SIZE):
            lanes = [*range(start, start + SUM_SIZE)]
            total = builder.fadd(total, _select_lanes(builder, product, lanes))
        builder.store(total, pointer, align=4)

    return types.void(array, index, left, right), generate_code


@intrinsic
def pop_sum(typing_context: Any, array: Any, index: Any) -> Any:
    """Return the total of the `SUM_SIZE` sums in array[index], and reset them to 0."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _get_row_pointer(context, builder, signature, args, SUM_SIZE)
        sums = builder.load(pointer, align=4)
        builder.store(ir.Constant(sums.type, None), pointer, align=4)
        return builder.extract_element(_fold_lanes(builder, sums, 1), ir.IntType(32)(0))

    return types.float32(array, index), generate_code


@intrinsic
def take_maximum(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the larger value of each lane, or `right` if either is NaN."""

    def emit_instructions(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), left, right)

    return _PACK(left, right), _make_generator(emit_instructions)


@intrinsic
def select_by_sign(typing_context: Any, value: Any, if_positive: Any, otherwise: Any) -> Any:
    """Return `if_positive` in the lanes where `value` > 0, and `otherwise` in the others."""

    def emit_instructions(builder: Any, value: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", value, _FLOATS(None)), *choices)

    return _PACK(value, if_positive, otherwise), _make_generator(emit_instructions)


@intrinsic
def take_absolute(typing_context: Any, value: Any) -> Any:
    return _PACK(value), _make_generator(lambda builder, pack: _call_llvm(builder, "fabs", pack))


@intrinsic
def round_to_integer(typing_context: Any, value: Any) -> Any:
    return _PACK(value), _make_generator(lambda builder, pack: _call_llvm(builder, "rint", pack))


@intrinsic
def scale_by_power_of_two(typing_context: Any, value: Any, exponent: Any) -> Any:
    """Return `value` · 2^`exponent`, for an integer `exponent` and a result that is normal."""

    def emit_instructions(builder: Any, value: Any, exponent: Any) -> Any:
        increment = builder.shl(builder.fptosi(exponent, _INTEGERS), _MANTISSA_BITS)
        return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), increment), _FLOATS)

    return _PACK(value, exponent), _make_generator(emit_instructions)


@intrinsic
def extract_exponent(typing_context: Any, value: Any) -> Any:
    """Return the integer k for which `value` / 2^k is between √½ and √2."""

    def emit_instructions(builder: Any, value: Any) -> Any:
        bits = builder.sub(builder.bitcast(value, _INTEGERS), _BITS_OF_ROOT_HALF)
        return builder.sitofp(builder.ashr(bits, _MANTISSA_BITS), _FLOATS)

    return _PACK(value), _make_generator(emit_instructions)
