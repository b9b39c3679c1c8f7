"""Row sums for kernels, in the processor's vector registers.

The compiler leaves a loop over a dozen numbers as it is, one number at a time. These do eight at a time, with the same
results. With ordinary loops in their place, a forest on 200,000 auctions takes a quarter to a half longer. They add
single-precision products to a C-ordered table of either precision. They go as far along a row as the narrowest table
reaches, and check no row numbers.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

#: A row is covered by vectors of each of these widths in turn, as many as still fit. Each is a power of 2.
_WIDTHS = (8, 2, 1)


@intrinsic  # type: ignore[untyped-decorator]
def add_row(_: Any, into: Any, row: Any, source: Any, other: Any, factor: Any) -> Any:
    """``into[row] += source[other] * factor``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        scale = context.cast(builder, arguments[4], factor, source.dtype)
        _emit_sum(context, builder, signature.args[:4], arguments[:4], scale)

    if not _are_tables(into, source):
        return None  # numba then reports a typing error
    return types.void(into, row, source, other, factor), emit


@intrinsic  # type: ignore[untyped-decorator]
def add_product(_: Any, into: Any, row: Any, first: Any, i: Any, second: Any, j: Any) -> Any:
    """``into[row] += first[i] * second[j]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _emit_sum(context, builder, signature.args, arguments, None)

    if not _are_tables(into, first, second):
        return None
    return types.void(into, row, first, i, second, j), emit


def _are_tables(into: Any, *sources: Any) -> bool:
    """Return whether these numba types are C-ordered tables: of floats to add into, and of singles to read."""
    is_laid_out = all(kind.ndim == 2 and kind.layout == "C" for kind in (into, *sources))
    return is_laid_out and into.dtype in types.real_domain and all(source.dtype == types.float32 for source in sources)


def _emit_sum(context: Any, builder: Any, kinds: Any, arguments: Any, scale: Any) -> None:
    """Emit code that adds to the first row the second, times the third or else ``scale``.

    ``arguments`` are the values, and ``kinds`` their numba types. In both, each table is followed by its row number.
    """
    table_kinds = kinds[::2]
    row_starts = []
    row_lengths = []
    for at in range(0, len(arguments), 2):
        table = context.make_array(kinds[at])(context, builder, arguments[at])
        row = context.cast(builder, arguments[at + 1], kinds[at + 1], types.intp)
        row_length = builder.extract_value(table.shape, 1)
        row_starts.append(builder.gep(table.data, [builder.mul(row, row_length)]))
        row_lengths.append(row_length)

    length = row_lengths[0]
    for other in row_lengths[1:]:
        length = builder.select(builder.icmp_signed("<", length, other), length, other)

    start = length.type(0)
    for width in _WIDTHS:
        stop = builder.and_(length, length.type(-width))  # the length, rounded down to a multiple of the width
        vectors = [ir.VectorType(context.get_data_type(kind.dtype), width) for kind in table_kinds]
        with cgutils.for_range_slice(builder, start, stop, length.type(width)) as (column, _):
            pointers = [
                builder.bitcast(builder.gep(row_start, [column]), vector.as_pointer())
                for row_start, vector in zip(row_starts, vectors, strict=True)
            ]
            # A row may start at any single's address, so no wider alignment can be assumed.
            total = builder.load(pointers[0], align=4)
            term = builder.load(pointers[1], align=4)
            factor = builder.load(pointers[2], align=4) if scale is None else _broadcast(builder, scale, width)
            product = builder.fpext(builder.fmul(term, factor), total.type)
            builder.store(builder.fadd(total, product), pointers[0], align=4)
        start = stop


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    """Emit a vector that has the value in every lane."""
    vector = ir.VectorType(value.type, width)(ir.Undefined)
    for lane in range(width):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector
