"""Columns on their way from SQL, through Arrow, to a table."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from floorwise.core.columns import Categories, Column
from floorwise.read.numbers import NumberReader, is_code, is_empty
from floorwise.read.raw_table import Field, RawTable
from floorwise.read.times import time_sql

Kind = Literal["number", "category", "time"]
NOT_A_TIME = np.iinfo(np.int64).min


class ColumnReader(NamedTuple):
    """A column's kind and SQL; and SQL, in which ``VALUE`` is the result, for a cell that puts the kind in doubt."""

    kind: Kind
    sql: str
    doubt: str = "false"


def reading_of(raw: RawTable, column: Field, numbers: NumberReader, kind: Kind | None = None) -> ColumnReader:
    """Read a column as that ``kind``; or else as numbers if every cell is one."""
    if kind == "time" or (kind is None and column.type.startswith(("TIMESTAMP", "DATE"))):
        return ColumnReader("time", f"({time_sql(raw, column, raw.options.files.date_order)})::BIGINT")
    if kind is None and column.is_numeric:
        is_id = f"abs({column.sql}::DOUBLE) >= 1e15" if "INT" in column.type else "false"
        if not raw.db.row(f"SELECT 1 FROM raw WHERE {is_id} LIMIT 1"):
            return ColumnReader("number", numbers.sql(column), is_id)
    elif kind is None and column.untyped:
        if numbers.holds_numbers(column):
            value = numbers.sql(column)
            unread = f"(VALUE IS NULL AND NOT {is_empty(column)})"
            return ColumnReader("number", value, f"({unread} OR {is_code(column)} OR {numbers.doubt(column)})")
        if not raw.db.row(f"SELECT 1 FROM raw WHERE NOT {is_empty(column)} LIMIT 1"):
            return ColumnReader("category", label_sql(column), f"NOT {is_empty(column)}")
    return ColumnReader("category", _code_sql(raw, column))


def _code_sql(raw: RawTable, column: Field) -> str:
    """Labels keep their text, but whole numbers lose the .0 that a dataframe adds when some are missing."""
    db = raw.db
    cell = column.text
    if column.type != "VARCHAR" or db.row(
        f"SELECT 1 FROM raw WHERE NOT regexp_full_match({cell}, '\\d+(\\.0)?') LIMIT 1"
    ):
        return label_sql(column)
    is_floated = db.row(f"SELECT 1 FROM raw WHERE {cell} IS NULL OR NOT ends_with({cell}, '.0') LIMIT 1")
    return f"regexp_replace({cell}, '\\.0$', '')" if is_floated else label_sql(column)


def label_sql(column: Field) -> str:
    """Return SQL for a category's text. It is trimmed later, once for each distinct value."""
    return column.sql if column.type == "VARCHAR" else column.text


def as_column(chunks: list[pa.Array], kind: Kind) -> Column:
    """Join a column's chunks."""
    if kind == "category":
        return as_labels(chunks)
    whole = pa.chunked_array(chunks)
    return whole.fill_null(NOT_A_TIME).to_numpy().view("M8[us]") if kind == "time" else whole.to_numpy()


def as_labels(chunks: list[pa.Array]) -> Categories:
    """Join chunks of text, be they dictionary-encoded or not."""
    coded = [chunk.dictionary_encode() for chunk in chunks]
    texts = pa.concat_arrays([each.dictionary for each in coded]).dictionary_encode()
    known = Categories.from_codes(texts.indices.to_numpy(), texts.dictionary.to_pylist())
    codes = np.empty(sum(map(len, coded)), np.int32)
    start = 0
    at = 0
    for each in coded:
        own = known.codes[start : start + len(each.dictionary)]
        indices = each.indices
        codes[at : at + len(each)] = np.append(own, -1)[
            (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
        ]
        start = start + len(own)
        at = at + len(each)
    return Categories(codes, known.levels)
