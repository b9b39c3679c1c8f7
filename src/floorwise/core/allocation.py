"""New arrays inside kernels, at no cost in compiling.

numba compiles ``np.empty`` and ``np.zeros`` as up to three functions of their own for each dtype and kind of shape,
which would be a third of a first fit's compiling. These emit the same few instructions straight into the kernel.
"""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, types
from numba.core.types.containers import BaseTuple
from numba.extending import intrinsic

_ALIGNMENT = 32  # bytes, as in numba's own arrays


@intrinsic  # type: ignore[untyped-decorator]
def empty(_: Any, shape: Any, dtype: Any) -> Any:
    """``np.empty(shape, dtype)``."""
    return _allocator(shape, dtype, is_zeroed=False)


@intrinsic  # type: ignore[untyped-decorator]
def zeros(_: Any, shape: Any, dtype: Any) -> Any:
    """``np.zeros(shape, dtype)``."""
    return _allocator(shape, dtype, is_zeroed=True)


def _allocator(shape: Any, dtype: Any, is_zeroed: bool) -> Any:
    """Return the signature, and what emits the code, for these numba types of a shape and a dtype."""
    is_tuple = isinstance(shape, BaseTuple)
    length_kinds = list(shape) if is_tuple else [shape]
    kind = types.Array(dtype.dtype, len(length_kinds), "C")

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        given = cgutils.unpack_tuple(builder, arguments[0]) if is_tuple else [arguments[0]]
        lengths = [context.cast(builder, *each, types.intp) for each in zip(given, length_kinds, strict=True)]
        item = context.get_data_type(kind.dtype)
        item_size = context.get_constant(types.intp, context.get_abi_sizeof(item))

        # In C order, each axis strides over all the later ones.
        strides: list[Any] = []
        size = item_size
        for length in reversed(lengths):
            strides.insert(0, size)
            size = builder.mul(size, length)

        memory = context.nrt.meminfo_alloc_aligned(builder, size, _ALIGNMENT)  # or raises MemoryError
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), item.as_pointer())
        if is_zeroed:
            cgutils.memset(builder, data, size, 0)
        array = context.make_array(kind)(context, builder)
        context.populate_array(array, data=data, shape=lengths, strides=strides, itemsize=item_size, meminfo=memory)
        return array._getvalue()

    return kind(shape, dtype), emit
