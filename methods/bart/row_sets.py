"""Sets of rows as bit masks, and sums over them.

Trees have two or three leaves, so a masked pass over all rows is faster than a list of indices.
A node's mask follows from its parent's at 64 rows per operation, so no tree stores its rows.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tehbench.core.arrays import Labels, Matrix, Vector
from tehbench.methods.bart.kernels import inline_kernel, shared_kernel
from tehbench.methods.bart.simd import (
    BLOCK_SIZE,
    LANE_BITS,
    LANE_COUNT,
    WORDS_PER_BLOCK,
    add_to_block,
    count_bits,
    split_block,
    sum_block,
)
from tehbench.methods.numerics.alignment import CACHE_LINE_BYTES, allocate_aligned
from tehbench.methods.numerics.compiled import inner_kernel

type RowSet = NDArray[np.uint64]
"""A bit for each row, in the layout of `simd`. The rows that pad the last block are 0."""
type CutIndex = NDArray[np.uint64]
"""Variables × 33 × words. A value's bin, the number of cut points below it, has two hexadecimal
digits. Set h ≤ 16 has the rows whose high digit is below h, and set 17 + l those whose low digit
is at most l. Three of these sets give the rows on the left of any cut."""

_RADIX = 16
_FIRST_LOW_SET = _RADIX + 1
_MIN_ORDERED_ROWS = 20_000


def allocate_rows(count: int, row_count: int) -> Matrix:
    """Return `count` vectors of at least `row_count` float32 zeros, in whole blocks."""
    # One more cache line maps the items of a column to different cache sets.
    width = -(-row_count // BLOCK_SIZE) * BLOCK_SIZE + CACHE_LINE_BYTES // 4
    return allocate_aligned((count, width), np.float32)


def allocate_row_sets(count: int, row_count: int) -> RowSet:
    """Return `count` empty sets."""
    return allocate_aligned((count, -(-row_count // BLOCK_SIZE) * WORDS_PER_BLOCK), np.uint64)


def order_rows(columns: Sequence[Vector]) -> Labels:
    """Return an order in which the rows of a block are similar, so that a leaf omits many blocks.

    It interleaves the bits of the columns' quantiles (Morton's order), from the last column.
    """
    if (row_count := len(columns[0])) < _MIN_ORDERED_ROWS:
        return np.arange(row_count)
    depth = (row_count // BLOCK_SIZE).bit_length()
    columns = columns[-depth:]
    bit_count = -(-depth // len(columns))
    levels = np.arange(1, 2**bit_count) / 2**bit_count
    cells = [np.searchsorted(np.quantile(x, levels, method="lower"), x) for x in columns]
    return np.lexsort([(cell >> bit & 1) > 0 for bit in range(bit_count) for cell in cells])


def build_cut_index(columns: Iterable[Vector], cuts: Sequence[Vector], row_count: int) -> CutIndex:
    """Return the index of `columns`, each of which has at most 255 ascending `cuts`."""
    set_count = _FIRST_LOW_SET + _RADIX
    sets = allocate_row_sets(len(cuts) * set_count, row_count)
    index = sets.reshape(len(cuts), set_count, sets.shape[1])
    for lanes, column, points in zip(index.view(np.uint32), columns, cuts, strict=True):
        _index_bins(np.searchsorted(points, column), lanes)
    return index


def make_full_set(row_count: int) -> RowSet:
    """Return the set of all rows."""
    return build_cut_index([np.zeros(row_count)], [np.empty(0)], row_count)[0, _RADIX]


@inner_kernel
def _index_bins(bins: NDArray[np.intp], lanes: NDArray[np.uint32]) -> None:
    for row in range(len(bins)):
        lane = row // BLOCK_SIZE * LANE_COUNT + row % LANE_COUNT
        bit = 1 << (LANE_BITS - 1 - row % BLOCK_SIZE // LANE_COUNT)
        lanes[1 + bins[row] // _RADIX, lane] |= bit
        lanes[_FIRST_LOW_SET + bins[row] % _RADIX, lane] |= bit
    for index in range(1, len(lanes)):
        if index != _FIRST_LOW_SET:
            for lane in range(lanes.shape[1]):
                lanes[index, lane] |= lanes[index - 1, lane]


@inline_kernel
def split_rows(rows: RowSet, sets: CutIndex, cut: int, left: RowSet, right: RowSet) -> None:
    """Set `left` to those `rows` whose bin is at most `cut`, and `right` to the others.

    `sets` is one variable's part of the index. `left` or `right` may be `rows`.
    """
    high, low = np.uint8(cut) >> 4, _FIRST_LOW_SET + (np.uint8(cut) & 15)
    for block in range(len(rows) // WORDS_PER_BLOCK):
        split_block(rows, block, sets[high], sets[high + 1], sets[low], left, right)


@inline_kernel
def count_rows(rows: RowSet) -> int:
    count = 0
    for block in range(len(rows) // WORDS_PER_BLOCK):
        for word in range(WORDS_PER_BLOCK):
            count += count_bits(rows[WORDS_PER_BLOCK * block + word])
    return count


@inline_kernel
def _has_rows(rows: RowSet, block: int) -> bool:
    union = np.uint64(0)
    for word in range(WORDS_PER_BLOCK):
        union |= rows[WORDS_PER_BLOCK * block + word]
    return union != 0


@shared_kernel
def sum_rows(rows: RowSet, values: Vector) -> float:
    """Return the sum of `values` over `rows`. It is float32 only within a block."""
    total = 0.0
    for block in range(len(rows) // WORDS_PER_BLOCK):
        if _has_rows(rows, block):
            total += sum_block(rows, block, values)
    return total


@shared_kernel
def add_to_rows(
    rows: RowSet, values: Vector, inside: float, outside: float, weights: Vector | None
) -> None:
    """Add `inside` to the `values` of `rows` and `outside` to the others, times any `weights`."""
    for block in range(len(rows) // WORDS_PER_BLOCK):
        if outside != 0 or _has_rows(rows, block):
            add_to_block(rows, block, values, inside, outside, weights)
