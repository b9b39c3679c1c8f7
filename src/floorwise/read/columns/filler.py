"""Rows that hold no data: blanks, repeated headers and totals."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Ints, Mask
from floorwise.read.files.delimited import TOTAL
from floorwise.read.sources.cells import Cells, Field, by_text, decoded, is_among, text_at, text_buffers

#: The bytes that a word for a total can start with, or that can come before one.
_MAY_START_A_TOTAL = np.isin(np.arange(256), list(b"tsgTSG \t"))
_LEADING_COLUMNS = 3  # of text, in which that word is looked for


def filler_rows(cells: Cells, columns: list[Field], ids: list[Field], suspects: Mask) -> dict[str, Mask]:
    """Return such rows by their reason. Only the ``suspects``, which have no bid, can be blanks or headers."""
    rows = np.flatnonzero(suspects)
    blank = _where_all(cells, rows, [(column, ("",)) for column in columns])
    words = [column for column in columns if column.untyped]
    if not words:
        return {"blank-row": blank}
    header = _where_all(cells, rows, [(column, (column.name.lower(),)) for column in columns[-2:]])
    return {"blank-row": blank, "repeated-header": header, "totals-row": _mark_totals(cells, words, ids[:1])}


def _where_all(cells: Cells, rows: Ints, tests: list[tuple[Field, tuple[str, ...]]]) -> Mask:
    """Mark those of the rows in which each column has one of its words."""
    for column, words in tests:
        if len(rows):
            rows = rows[is_among(cells[column].take(rows), words)]
    marked = np.zeros(len(cells), np.bool_)
    marked[rows] = True
    return marked


def _mark_totals(cells: Cells, words: list[Field], ids: list[Field]) -> Mask:
    """Mark the rows whose first text is a word for a total, among the columns of ``words``.

    A site or a bidder may be called Total. So the row must also lack an id, or stand alone at the end of its file.
    """
    lacks_id = _mark_lacking_id(cells, words, ids)
    rows = np.union1d(np.flatnonzero(lacks_id), cells.last).astype(np.int64)
    is_total = np.zeros(len(cells), np.bool_)
    for column in words[:_LEADING_COLUMNS]:
        if not len(rows):
            break
        texts = cells[column].take(rows)
        for row in rows[by_text(texts, _says_total)]:
            is_total[row] = lacks_id[row] or all(_stands_alone(cells, key, row) for key in (column, *ids))
        rows = rows[~by_text(texts, bool)]  # only those without a text so far go on
    return is_total


def _mark_lacking_id(cells: Cells, words: list[Field], ids: list[Field]) -> Mask:
    """Mark the rows whose id is empty or a word for a total; or in a table without ids, that have any empty text."""
    lacks_id = np.zeros(len(cells), np.bool_)
    for column in ids or words:
        if cells[column].null_count:
            lacks_id |= cells[column].is_null().to_numpy(zero_copy_only=False)

    for column in ids:
        if not column.untyped:
            continue
        starts, data = text_buffers(decoded(cells[column]))
        if len(data):  # the first byte rules out most ids, without a trip through Python
            rows = np.flatnonzero(_MAY_START_A_TOTAL[data.take(starts[:-1], mode="clip")])
            lacks_id[rows] |= by_text(cells[column].take(rows), _says_total)
    return lacks_id


def _says_total(text: str) -> bool:
    return bool(TOTAL.fullmatch(text))


def _stands_alone(cells: Cells, column: Field, row: int) -> bool:
    """Return whether a row's text in a column is found only in the last rows of files."""
    own = text_at(cells[column], row)
    return set(np.flatnonzero(by_text(cells[column], own.__eq__)).tolist()) <= set(cells.last)
