"""Small vector operations, which compile much faster than Numba's array expressions."""

from typing import Any

from numba import types
from numba.core import cgutils

from tehbench.core.arrays import Matrix, Vector
from tehbench.methods.latent.simd import Pack, broadcast_scalar, intrinsic, load_pack
from tehbench.methods.numerics.compiled import helper_kernel


@helper_kernel
def multiply_block(matrices: Matrix, block: int, vectors: Matrix, row: int) -> Pack:
    """Return vectors[row] · matrices[block], where each row of that matrix is a pack."""
    total = broadcast_scalar(0.0)
    for index in range(matrices.shape[1]):
        total += vectors[row, index] * load_pack(matrices, (block, index))
    return total


@helper_kernel
def compute_inner_product(left: Vector, right: Vector) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@intrinsic
def copy_array(typing_context: Any, out: Any, values: Any) -> Any:
    """Copy `values` to `out`. They are contiguous, have one dtype and size, and do not overlap."""
    if out.dtype != values.dtype or {out.layout, values.layout} != {"C"}:
        return None

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, source = (
            context.make_array(array_type)(context, builder, array)
            for array_type, array in zip(signature.args, args, strict=True)
        )
        cgutils.raw_memcpy(builder, target.data, source.data, target.nitems, target.itemsize)

    return types.void(out, values), generate_code
