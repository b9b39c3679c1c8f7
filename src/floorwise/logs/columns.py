"""A staged column as a feature: numbers, categories or times."""

from __future__ import annotations

import numpy as np

from floorwise.logs.log import Offers
from floorwise.logs.numbers import NumberReader
from floorwise.logs.staging import Field, Staged
from floorwise.logs.times import time_sql
from floorwise.policies.table import Categories, Column, Table

_NOT_A_TIME = np.iinfo(np.int64).min


def fetch_feature(
    staged: Staged, table: str, column: Field, numbers: NumberReader, categorical: bool = False
) -> Column:
    """Read a column of ``table``, as numbers if every cell is one and it is not ``categorical``."""
    db = staged.db
    if not categorical:
        if column.type.startswith(("TIMESTAMP", "DATE")):
            return fetch_times(staged, table, column, None)
        is_id = "INT" in column.type and column.is_numeric
        is_id = is_id and bool(db.row(f"SELECT 1 FROM {table} WHERE abs({column.sql}::DOUBLE) >= 1e15 LIMIT 1"))
        if (column.is_numeric and not is_id) or (column.untyped and numbers.holds_numbers(column)):
            return db.array(f"SELECT ({numbers.sql(column)})::DOUBLE FROM {table}")
    # A code that a dataframe turned into a float, because some are missing, comes back as 12.0.
    text = f"regexp_replace({column.text}, '^(\\d+)\\.0$', '\\1')"
    return fetch_labels(staged, table, text, column.sql)


def fetch_labels(staged: Staged, table: str, text: str, name: str) -> Categories:
    """Read the SQL ``text`` of each row as categories. ``name`` is used once for each table."""
    db, labels = staged.db, f"labels_{table}_{name}"
    db.run(f"CREATE TYPE {labels} AS ENUM (SELECT DISTINCT {text} AS label FROM {table} WHERE label IS NOT NULL)")
    (levels,) = db.row(f"SELECT enum_range(NULL::{labels})")
    if not levels:
        return Categories(np.full(db.row(f"SELECT count(*) FROM {table}")[0], -1, np.int32), [])
    return Categories.from_codes(db.array(f"SELECT enum_code({text}::{labels})::INTEGER FROM {table}", -1), levels)


def fetch_times(staged: Staged, table: str, column: Field, date_order: str | None) -> Column:
    """Read a column of ``table`` as times."""
    ticks = staged.db.array(f"SELECT ({time_sql(staged, column, date_order)})::BIGINT FROM {table}", _NOT_A_TIME)
    return ticks.view("M8[us]")


def fetch_offers(staged: Staged, columns: list[Field], bidder: Field | None, numbers: NumberReader) -> Offers:
    """Read every bid, with the ``columns`` that describe it."""
    db = staged.db
    db.run(
        "CREATE TABLE offers AS SELECT rowid AS auction, floor AS usual, unnest(offers, recursive := true) FROM "
        "auctions"
    )
    amount, names = db.array("SELECT bid FROM offers"), fetch_labels(staged, "offers", "bidder", "bidder")
    cells = {
        each.name: names if each is bidder else fetch_feature(staged, "offers", each, numbers, True) for each in columns
    }
    own = np.where(names.codes < 0, -1 - np.arange(len(amount)), names.codes)  # a bid with no bidder is its own
    floor = db.array("SELECT coalesce(floor, usual) FROM offers")
    return Offers(amount, db.array("SELECT auction FROM offers"), own, floor, Table(len(amount), cells))
