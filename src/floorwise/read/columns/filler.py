"""Rows that hold no data: blanks, repeated headers and totals."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Ints, Mask
from floorwise.read.files.delimited import TOTAL
from floorwise.read.sources.cells import Cells, Field, by_text, decoded, is_among, text_at, text_buffers

#: The bytes that a word for a total can start with, or that can come before one.
_MAY_START_A_TOTAL = np.isin(np.arange(256), list(b"tsgTSG \t"))


def filler_rows(cells: Cells, columns: list[Field], ids: list[Field], suspects: Mask) -> dict[str, Mask]:
    """Return such rows by their reason. Only the ``suspects``, which have no bid, can be blanks or headers."""
    rows = np.flatnonzero(suspects)
    blank = _where_all(cells, rows, [(column, ("",)) for column in columns])
    words = [column for column in columns if column.untyped]
    if not words:
        return {"blank-row": blank}
    header = _where_all(cells, rows, [(column, (column.name.lower(),)) for column in columns[-2:]])
    return {"blank-row": blank, "repeated-header": header, "totals-row": _totals(cells, words, ids[:1])}


def _where_all(cells: Cells, rows: Ints, tests: list[tuple[Field, tuple[str, ...]]]) -> Mask:
    """Mark those of the rows in which each column has one of its words."""
    for column, words in tests:
        if len(rows):
            rows = rows[is_among(cells[column].take(rows), words)]
    marked = np.zeros(len(cells), np.bool_)
    marked[rows] = True
    return marked


def _totals(cells: Cells, words: list[Field], ids: list[Field]) -> Mask:
    """A site or a bidder may be called Total.

    So the row must also lack an id, or stand alone at the end of its file.
    """
    has_gap = np.zeros(len(cells), np.bool_)
    for column in ids or words:
        if cells[column].null_count:
            has_gap |= cells[column].is_null().to_numpy(zero_copy_only=False)
    for column in (column for column in ids if column.untyped):
        starts, data = text_buffers(decoded(cells[column]))
        rows = np.flatnonzero(_MAY_START_A_TOTAL[data.take(starts[:-1], mode="clip")]) if len(data) else np.arange(0)
        has_gap[rows] |= by_text(cells[column].take(rows), lambda text: bool(TOTAL.fullmatch(text)))
    marked = np.zeros(len(cells), np.bool_)
    rows = np.union1d(np.flatnonzero(has_gap), cells.last).astype(np.int64)
    for column in words[:3]:  # the word is the first text of its row
        texts = cells[column].take(rows)
        for row in rows[by_text(texts, lambda text: bool(TOTAL.fullmatch(text)))] if len(rows) else ():
            marked[row] = has_gap[row] or all(_stands_alone(cells, key, row) for key in (column, *ids))
        rows = rows[~by_text(texts, bool)]
    return marked


def _stands_alone(cells: Cells, column: Field, row: int) -> bool:
    own = text_at(cells[column], row)
    return set(np.flatnonzero(by_text(cells[column], own.__eq__)).tolist()) <= set(cells.last)
