"""Row sums for kernels, in the processor's vector registers.

The compiler leaves a loop over a dozen numbers as it is, one number at a time. These do eight at a time, with the same
results. With ordinary loops in their place, a forest on 200,000 auctions takes a quarter to a half longer. They add
single-precision products to a C-ordered table of either precision. They go as far along a row as the narrowest table
reaches, and check no row numbers.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_WIDTHS = (8, 2, 1)


@intrinsic  # type: ignore[untyped-decorator]
def add_row(_: Any, into: Any, row: Any, source: Any, other: Any, factor: Any) -> Any:
    """``into[row] += source[other] * factor``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        scale = context.cast(builder, arguments[4], factor, source.dtype)
        _emit_sum(context, builder, signature.args[:4], arguments[:4], scale)

    return (types.void(into, row, source, other, factor), emit) if _are_tables(into, source) else None


@intrinsic  # type: ignore[untyped-decorator]
def add_product(_: Any, into: Any, row: Any, first: Any, i: Any, second: Any, j: Any) -> Any:
    """``into[row] += first[i] * second[j]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _emit_sum(context, builder, signature.args, arguments, None)

    return (types.void(into, row, first, i, second, j), emit) if _are_tables(into, first, second) else None


def _are_tables(into: Any, *sources: Any) -> bool:
    is_laid_out = all(kind.ndim == 2 and kind.layout == "C" for kind in (into, *sources))
    return is_laid_out and into.dtype in types.real_domain and all(source.dtype == types.float32 for source in sources)


def _emit_sum(context: Any, builder: Any, kinds: Any, arguments: Any, scale: Any) -> None:
    """Add to the first row the second, times the third or else ``scale``. Tables and row numbers come in turns."""
    tables = [
        context.make_array(kind)(context, builder, argument)
        for kind, argument in zip(kinds[::2], arguments[::2], strict=True)
    ]
    lengths = [builder.extract_value(table.shape, 1) for table in tables]
    length = reduce(lambda a, b: builder.select(builder.icmp_signed("<", a, b), a, b), lengths)
    rows = [
        builder.gep(table.data, [builder.mul(context.cast(builder, row, kind, types.intp), own)])
        for table, own, row, kind in zip(tables, lengths, arguments[1::2], kinds[1::2], strict=True)
    ]
    start = length.type(0)
    for width in _WIDTHS:
        stop = builder.and_(length, length.type(-width))
        vectors = [ir.VectorType(context.get_data_type(kind.dtype), width) for kind in kinds[::2]]
        with cgutils.for_range_slice(builder, start, stop, length.type(width)) as (at, _):
            places = [
                builder.bitcast(builder.gep(row, [at]), vector.as_pointer())
                for row, vector in zip(rows, vectors, strict=True)
            ]
            total, term, *factor = (builder.load(place, align=4) for place in places)
            term = builder.fmul(term, factor[0] if factor else _repeated(builder, scale, width))
            builder.store(builder.fadd(total, builder.fpext(term, total.type)), places[0], align=4)
        start = stop


def _repeated(builder: Any, value: Any, width: int) -> Any:
    vector = ir.VectorType(value.type, width)(ir.Undefined)
    for lane in range(width):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector
