"""Every decision on how to read a log, as plain data that another process can follow."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.prebid_fields import BID_FIELDS, SERVER_FIELDS
from floorwise.read.checks.leaks import is_personal
from floorwise.read.columns import Kind, reading_of
from floorwise.read.formats.events import READERS
from floorwise.read.layouts import Layout, layout_of
from floorwise.read.numbers import NumberReader
from floorwise.read.options import LogOptions
from floorwise.read.outcomes import first_rows, with_outcomes
from floorwise.read.query import RowQuery, row_query
from floorwise.read.raw_table import HEAD_ROWS, Field, RawTable
from floorwise.read.roles import Roles, assign_roles

_UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__")
NEARLY_UNIQUE = "different in nearly every auction"


@dataclass(frozen=True)
class LogSchema:
    """How to read a log.

    Attributes
    ----------
    columns : list
        The columns without a role that are read, each with its kind.
    unwanted : dict
        Why each column that cannot be a feature is none, as far as its name and the options tell.
    named : list
        The columns that ``--features`` names.
    per_bid, always_per_bid : lists
        The columns whose rules would apply to each bid if they vary within an auction, and those that always do.
    placeholders : dict
        Ids that stand in for a missing one, by their hashes.
    """

    options: LogOptions
    roles: Roles
    query: RowQuery
    columns: list[tuple[Field, Kind]]
    unwanted: dict[str, str]
    named: list[Field]
    per_bid: list[Field]
    always_per_bid: list[Field]
    layout: Layout
    placeholders: dict[int, str] = field(default_factory=dict)


def schema_of(raw: RawTable, codes: Collection[str]) -> LogSchema:
    """Decide from ``raw``. ``codes`` name further columns to read as categories, if they are there."""
    if not sum(raw.counts):
        raise InputError("empty-log", f"{raw.name} has no rows of data. Check the export.")
    raw = raw.view()
    for column in [column for column in raw.fields.values() if column.holds_objects]:
        raw.forget(column)
    layout = layout_of(raw, raw.options)
    options = layout.options
    roles = with_outcomes(raw, assign_roles(raw, options), options)
    findings = [*layout.findings, *(options.mechanism or PLAIN_SALE).review(first_rows(raw, roles))]
    named = [raw.need(name, "--features") for name in options.inputs.features or ()]
    categorical = [raw.need(name, "--categorical") for name in options.inputs.categorical or ()]
    categorical += filter(None, map(raw.get, (*codes, *(SERVER_FIELDS if raw.format in READERS else ()))))
    taken = roles.taken()
    excluded = [*map(raw.get, options.inputs.exclude or ())]
    for column in named:
        if column in taken and column not in (*roles.ids, roles.time, roles.floor, roles.currency):
            raise InputError(
                "bad-feature", f"{column.name!r} is not known before the auction. Remove it from --features."
            )
    others = [
        column
        for column in raw.fields.values()
        if (column not in taken or (column not in (roles.time, roles.bidder) and column in (*named, *categorical)))
        and not _UNNAMED.fullmatch(column.name)
    ]
    numbers = NumberReader(raw, options.files.decimal)
    readings = {}
    unwanted = {}
    numbers.survey(others)
    for column in filter(None, (roles.bid, roles.top, roles.second, roles.floor, roles.revenue, roles.weight)):
        with suppress(InputError):  # prices have the first say on the decimal mark, and one may settle it for another
            numbers.sql(column)
    for column in others:
        is_asked = column in (*named, *categorical)
        if column not in named and is_personal(column.name):
            unwanted[column.name] = "looks like personal data or markup"
        if is_asked or column.name not in unwanted:
            found = reading_of(raw, column, numbers, "category" if column in categorical else None)
            if found.kind == "category" and not is_asked and _is_nearly_unique(raw, column, roles.ids):
                unwanted[column.name] = NEARLY_UNIQUE  # its labels alone could fill memory
            else:
                readings[column.sql] = found
        if column in excluded:
            unwanted[column.name] = "excluded"
    stray = "The column {column!r} holds numbers, and text in a few cells. Those were read as missing values."
    findings += [Finding("text-among-numbers", stray, {"column": name}) for name in numbers.strays]
    layout = replace(layout, findings=findings)
    read = [column for column in others if column.sql in readings]
    described = [*filter(None, map(raw.get, BID_FIELDS)), *categorical] if roles.bid else []
    return LogSchema(
        options,
        roles,
        row_query(raw, roles, layout, numbers, readings),
        [(column, readings[column.sql].kind) for column in read],
        unwanted,
        named,
        [column for column in (*read, roles.bidder) if column and column in described],
        [*filter(None, map(raw.get, layout.per_bid))],
        layout,
    )


def _is_nearly_unique(raw: RawTable, column: Field, ids: list[Field]) -> bool:
    """Return whether, among a large log's first rows, nearly every auction has a label of its own."""
    auction = f"hash({', '.join(each.sql for each in ids) or 'rowid'})"
    rows, labels, auctions = raw.db.row(
        f"SELECT count(*), count(DISTINCT {column.sql}::VARCHAR), count(DISTINCT {auction}) FROM raw "
        f"WHERE rowid < {HEAD_ROWS} AND {column.sql} IS NOT NULL"
    )
    return bool(rows >= HEAD_ROWS // 2 and labels > max(0.95 * auctions, 1000))
