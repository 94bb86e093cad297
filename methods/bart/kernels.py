"""Decorators for the tree sampler's kernels. `simd` vectorises them, so none needs fast math."""

from functools import partial

from tehbench.methods.numerics.compiled import kernel

_make_decorator = partial(kernel, _nrt=False, no_cfunc_wrapper=True, fastmath=False)

# For kernels that only other kernels call. A wrapper for Python takes long to compile.
inline_kernel = _make_decorator(no_cpython_wrapper=True)
# For long kernels with several callers. Their copies round alike, so they need not be inlined.
shared_kernel = _make_decorator(no_cpython_wrapper=True, forceinline=False)
# The same, with a wrapper.
shared_entry_kernel = _make_decorator(forceinline=False)
