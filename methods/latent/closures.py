"""Calls of a kernel by its address, which keep the engine's compilation short.

Numba optimises a copy of a kernel within each of its callers, and passes each field of each array
as an argument of its own. The two large kernels are therefore compiled once, and called through a
closure: an int64 array of the kernel's address, followed by its arguments in Numba's memory layout.
"""

from typing import Any

import numba
import numpy as np
from numba import types

from tehbench.core.arrays import Labels
from tehbench.methods.latent.simd import intrinsic

type Closure = Labels
# In a kernel, `pointer[0]` is the tuple of arguments that was given to `make_closure`.
type Pointer = Any

_addresses: dict[Any, int] = {}


def _append_fields(words: list[Any], values: tuple[Any, ...]) -> None:
    """Append the 64-bit fields of `values`: arrays, floats, integers and tuples of them."""
    for value in values:
        if isinstance(value, np.ndarray):
            # The first two fields are the owners of the data, which a borrowed array does not have.
            words += 0, 0, value.size, value.itemsize, value.ctypes.data
            words += value.shape + value.strides
        elif isinstance(value, tuple):
            _append_fields(words, value)
        else:
            words.append(np.float64(value).view(np.int64) if isinstance(value, float) else value)


def make_closure(function: Any, *arguments: object) -> Closure:
    """Bind `arguments` to the kernel `function(arguments: Pointer, request: int) -> float`.

    The closure borrows the arrays, so the caller must keep them alive. Numba takes milliseconds to
    type the arguments, so their types must be the same in every call.
    """
    if function not in _addresses:
        signature = types.float64(types.CPointer(numba.typeof(arguments)), types.int64)
        compiled = function.get_compile_result(signature)
        name = compiled.fndesc.llvm_func_name
        _addresses[function] = compiled.library.get_pointer_to_function(name)
    words = [_addresses[function]]
    _append_fields(words, arguments)
    return np.array(words, np.int64)


@intrinsic
def call_closure(typing_context: Any, closure: Any, request: Any) -> Any:
    """Return the result of the kernel of `closure`, for its arguments and `request`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = context.make_array(closure)(context, builder, args[0]).data
        arguments = builder.gep(words, [context.get_constant(types.intp, 1)])
        callee_types = types.float64, (types.CPointer(types.int64), types.int64)
        pointer_type = context.call_conv.get_function_type(*callee_types).as_pointer()
        callee = builder.inttoptr(builder.load(words), pointer_type)
        call = context.call_conv.call_function
        return call(builder, callee, *callee_types, [arguments, args[1]])[1]

    return types.float64(closure, types.int64), generate_code
