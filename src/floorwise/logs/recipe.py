"""Every decision on how to read a log, as plain data that another process can follow."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from floorwise.core.errors import InputError, Notice
from floorwise.logs.cleaning import Cleaning, cleaning
from floorwise.logs.columns import Kind, reading_of
from floorwise.logs.formats.events import READERS
from floorwise.logs.layouts import layout_of
from floorwise.logs.leaks import is_personal
from floorwise.logs.numbers import NumberReader
from floorwise.logs.options import LogOptions
from floorwise.logs.roles import Roles, assign_roles
from floorwise.logs.staging import HEAD_ROWS, Field, Staged
from floorwise.policies.targets import BID_FIELDS, SERVER_FIELDS

_UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__")
NEARLY_UNIQUE = "different in nearly every auction"


@dataclass(frozen=True)
class Recipe:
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
    """

    options: LogOptions
    roles: Roles
    cleaning: Cleaning
    columns: list[tuple[Field, Kind]]
    unwanted: dict[str, str]
    named: list[Field]
    per_bid: list[Field]
    always_per_bid: list[Field]
    notices: list[Notice]


def recipe_of(staged: Staged, codes: Collection[str]) -> Recipe:
    """Decide from ``raw``. ``codes`` name further columns to read as categories, if they are there."""
    if not sum(staged.counts):
        raise InputError("empty-log", f"{staged.name} has no rows of data. Check the export.")
    staged = staged.view()
    layout = layout_of(staged, staged.options)
    options = layout.options
    roles = assign_roles(staged, options)
    named = [staged.need(name, "--features") for name in options.features or ()]
    categorical = [staged.need(name, "--categorical") for name in options.categorical or ()]
    categorical += filter(None, map(staged.get, (*codes, *(SERVER_FIELDS if staged.format in READERS else ()))))
    taken, excluded = roles.taken(), [*map(staged.get, options.exclude or ())]
    for column in named:
        if column in taken and column not in (*roles.ids, roles.time, roles.floor, roles.currency):
            raise InputError(
                "bad-feature", f"{column.name!r} is not known before the auction. Remove it from --features."
            )
    others = [
        column
        for column in staged.fields.values()
        if (column not in taken or (column not in (roles.time, roles.bidder) and column in (*named, *categorical)))
        and not _UNNAMED.fullmatch(column.name)
    ]
    numbers, readings, unwanted = NumberReader(staged, options.decimal), {}, {}
    for column in filter(None, (roles.bid, roles.top, roles.second, roles.floor, roles.revenue, roles.weight)):
        numbers.sql(column)  # prices have the first say on the decimal mark
    for column in others:
        is_asked = column in (*named, *categorical)
        if column not in named and is_personal(column.name):
            unwanted[column.name] = "looks like personal data or markup"
        if is_asked or column.name not in unwanted:
            found = reading_of(staged, column, numbers, "category" if column in categorical else None)
            if found.kind == "category" and not is_asked and _is_nearly_unique(staged, column, roles.ids):
                unwanted[column.name] = NEARLY_UNIQUE  # its labels alone could fill memory
            else:
                readings[column.sql] = found
        if column in excluded:
            unwanted[column.name] = "excluded"
    read = [column for column in others if column.sql in readings]
    described = [*filter(None, map(staged.get, BID_FIELDS)), *categorical] if roles.bid else []
    return Recipe(
        options,
        roles,
        cleaning(staged, roles, layout, numbers, readings),
        [(column, readings[column.sql].kind) for column in read],
        unwanted,
        named,
        [column for column in (*read, roles.bidder) if column and column in described],
        [*filter(None, map(staged.get, layout.per_bid))],
        layout.notices,
    )


def _is_nearly_unique(staged: Staged, column: Field, ids: list[Field]) -> bool:
    """Return whether, among a large log's first rows, nearly every auction has a label of its own."""
    auction = f"hash({', '.join(each.sql for each in ids) or 'rowid'})"
    rows, labels, auctions = staged.db.row(
        f"SELECT count(*), count(DISTINCT {column.sql}::VARCHAR), count(DISTINCT {auction}) FROM raw "
        f"WHERE rowid < {HEAD_ROWS} AND {column.sql} IS NOT NULL"
    )
    return bool(rows >= HEAD_ROWS // 2 and labels > max(0.95 * auctions, 1000))
