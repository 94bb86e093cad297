"""Vector instructions on one block of float32 values, of which a bit mask selects some.

Bit 31 − k of the mask's 32-bit lane j belongs to row 16·k + j of the block. A shift thus moves the
bits of 16 consecutive rows into the sign bits, which a processor's blend instruction reads. LLVM's
vectoriser does not find that form, but LLVM translates it for any processor.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import extending, types

LANE_COUNT, LANE_BITS = 16, 32
BLOCK_SIZE = LANE_COUNT * LANE_BITS
WORDS_PER_BLOCK = BLOCK_SIZE // 64

# Numba's annotation keeps the parameter `typing_context`, which callers do not pass.
_intrinsic: Callable[[Any], Any] = extending.intrinsic
_FLOATS = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INTEGERS = ir.VectorType(ir.IntType(LANE_BITS), LANE_COUNT)
_ACCUMULATOR_COUNT = 4  # Independent sums hide the latency of an addition.


class _Block:
    """Emits the accesses of an intrinsic whose first two arguments are a mask and a block index."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self._context, self._builder = context, builder
        self._types, self._args = signature.args, args
        self._index = context.cast(builder, args[1], signature.args[1], types.intp)

    def get_mask_pointer(self, argument: int) -> Any:
        """Return the address of the block's lanes in a mask argument."""
        return self._builder.gep(self._get_data(argument, types.uint64, _INTEGERS), [self._index])

    def iter_conditions(self) -> Iterator[Any]:
        """Yield, for each vector of rows, which of them are in the first argument."""
        builder = self._builder
        lanes = builder.load(self.get_mask_pointer(0), align=4)
        # This is 1. LLVM would replace shifts by a constant with twice as many bit tests.
        one = builder.lshr(self._get_array(0).itemsize, self._index.type(3))
        step = _repeat_value(builder, builder.trunc(one, _INTEGERS.element))
        for _ in range(LANE_BITS):
            yield builder.icmp_signed("<", lanes, ir.Constant(_INTEGERS, 0))
            lanes = builder.shl(lanes, step)

    def get_pointers(self, argument: int) -> list[Any]:
        """Return the address of each vector of rows in a float32 argument."""
        builder, constant = self._builder, self._index.type
        offset = builder.mul(self._index, constant(LANE_BITS))
        first = builder.gep(self._get_data(argument, types.float32, _FLOATS), [offset])
        return [builder.gep(first, [constant(bit)]) for bit in range(LANE_BITS)]

    def broadcast_scalar(self, argument: int) -> Any:
        builder, value = self._builder, self._args[argument]
        scalar = self._context.cast(builder, value, self._types[argument], types.float32)
        return _repeat_value(builder, scalar)

    def _get_array(self, argument: int) -> Any:
        make_array = self._context.make_array(self._types[argument])
        return make_array(self._context, self._builder, self._args[argument])

    def _get_data(self, argument: int, dtype: Any, vector_type: Any) -> Any:
        array_type = self._types[argument]
        if array_type.copy(readonly=False) != types.Array(dtype, 1, "C"):
            raise TypeError(f"Argument {argument} must be a vector of {dtype}; got {array_type}.")
        return self._builder.bitcast(self._get_array(argument).data, vector_type.as_pointer())


def _repeat_value(builder: Any, scalar: Any) -> Any:
    undefined = ir.Constant(ir.VectorType(scalar.type, LANE_COUNT), None)
    first = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, 0))


def _sum_lanes(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        index_type = ir.VectorType(ir.IntType(32), half)
        halves = (ir.Constant(index_type, [*range(start, start + half)]) for start in (0, half))
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, x) for x in halves))
    return builder.extract_element(vector, ir.IntType(32)(0))


@_intrinsic
def sum_block(typing_context: Any, mask: Any, index: Any, values: Any) -> Any:
    """Return the sum of `values` over the rows of `mask` in the block `index`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block = _Block(context, builder, signature, args)
        sums: list[Any] = []
        for condition, pointer in zip(block.iter_conditions(), block.get_pointers(2), strict=True):
            # With +0, LLVM would choose a comparison and a conjunction instead of one blend.
            term = builder.select(
                condition, builder.load(pointer, align=4), ir.Constant(_FLOATS, -0.0)
            )
            sums.append(
                builder.fadd(sums.pop(0), term) if len(sums) == _ACCUMULATOR_COUNT else term
            )
        while len(sums) > 1:
            sums.append(builder.fadd(sums.pop(0), sums.pop(0)))
        return _sum_lanes(builder, sums[0])

    return types.float32(mask, index, values), generate_code


@_intrinsic
def add_to_block(
    typing_context: Any, mask: Any, index: Any, values: Any, inside: Any, outside: Any, weights: Any
) -> Any:
    """In the block `index` of `values`, add `inside` to the rows of `mask`, else `outside`.

    Each row's increment is multiplied by its item of `weights`, unless that argument is None.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        block = _Block(context, builder, signature, args)
        choices, pointers = (block.broadcast_scalar(3), block.broadcast_scalar(4)), []
        if weights != types.none:
            pointers = block.get_pointers(5)
        for condition, pointer in zip(block.iter_conditions(), block.get_pointers(2), strict=True):
            increment = builder.select(condition, *choices)
            if pointers:
                increment = builder.fmul(increment, builder.load(pointers.pop(0), align=4))
            builder.store(builder.fadd(builder.load(pointer, align=4), increment), pointer, align=4)

    return types.void(mask, index, values, inside, outside, weights), generate_code


@_intrinsic
def split_block(
    typing_context: Any, mask: Any, index: Any, a: Any, b: Any, c: Any, left: Any, right: Any
) -> Any:
    """In the block `index`, set `left` to mask ∩ (a ∪ (b ∩ c)), and `right` to the rest of `mask`.

    Either of them may be `mask` itself.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        block = _Block(context, builder, signature, args)
        rows, a, b, c = (builder.load(block.get_mask_pointer(k), align=4) for k in (0, 2, 3, 4))
        selected = builder.and_(rows, builder.or_(a, builder.and_(b, c)))
        builder.store(selected, block.get_mask_pointer(5), align=4)
        builder.store(builder.xor(rows, selected), block.get_mask_pointer(6), align=4)

    return types.void(mask, index, a, b, c, left, right), generate_code


@_intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """Return the number of bits of a uint64 that are 1."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.ctpop(args[0])
