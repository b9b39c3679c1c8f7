"""Nested objects as columns with dotted names, and a nested list of bids as a row for each."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from floorwise.core.arrays import Ints
from floorwise.core.columns import fold


def is_list(kind: pa.DataType) -> bool:
    """Return whether a column's cells are lists."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def flattened(batch: pa.RecordBatch, names: list[str], bid: str) -> pa.RecordBatch:
    """Return a batch under these names, with each key of its objects as a column too, such as ``page.site``.

    Where the column ``bid`` lies inside a list of objects, as ``bids.price`` does, each object gets a row. An empty
    list gets one empty row.
    """
    columns = list(zip(names, batch.columns, strict=True))
    at = 0
    while at < len(columns):
        name, array = columns[at]
        holds_bids = fold(bid).startswith(fold(name) + ".") or fold(bid) == fold(name)
        if holds_bids and is_list(array.type) and pa.types.is_struct(array.type.value_type):
            parents, array = _one_row_each(array)
            columns = [
                (known, array if index == at else old.take(parents)) for index, (known, old) in enumerate(columns)
            ]
        if pa.types.is_struct(array.type):
            columns += [(f"{name}.{key.name}", inner) for key, inner in zip(array.type, array.flatten(), strict=True)]
        at += 1
    return pa.record_batch([array for _, array in columns], names=[name for name, _ in columns])


def _one_row_each(lists: pa.Array) -> tuple[Ints, pa.Array]:
    """Return, for each new row, the old row that it comes from and its object."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    parents = np.repeat(np.arange(len(lists)), np.maximum(lengths, 1))
    is_real = lengths[parents] > 0
    return parents, lists.flatten().take(pa.array(np.cumsum(is_real) - 1, mask=~is_real))
