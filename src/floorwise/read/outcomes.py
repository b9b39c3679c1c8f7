"""Finding the columns that say how each auction ended, and reading which bids won."""

from __future__ import annotations

from dataclasses import replace

from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.core.arrays import Floats
from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.read.options import LogOptions
from floorwise.read.raw_table import Field, RawTable
from floorwise.read.roles import OFF, Roles

_WON = ("won", "winner", "win", "iswinner", "iswin", "iswon", "iswinningbid", "winning", "winflag", "awarded")
_POSITION = ("position", "adposition", "slotposition")
_PAID = (
    "paid",
    "pricepaid",
    "paidprice",
    "payprice",
    "clearingprice",
    "winprice",
    "hammer",
    "hammerprice",
    "finalprice",
)
_YES = "('1', '1.0', 'true', 't', 'yes', 'y', 'x', 'won', 'win', 'winner', 'awarded', 'sold')"
_NO = (
    "('', '0', '0.0', 'false', 'f', 'no', 'n', 'lost', 'loss', 'lose', 'loser', 'outbid', 'unsold', 'not sold', "
    "'passed', 'bought in')"
)
_LOOKED_AT = "(SELECT * FROM raw LIMIT 5000)"


def with_outcomes(raw: RawTable, roles: Roles, options: LogOptions) -> Roles:
    """Add the columns of winners and of prices paid: as the options name them, or by their names and content."""
    features = [*map(raw.get, options.inputs.features or ())]
    free = [column for column in raw.fields.values() if column not in (*roles.taken(), *features)]
    won, paid = (
        raw.need(name, f"--{option}") if name not in (None, OFF) else None
        for option, name in (("won", options.columns.won), ("paid", options.columns.paid))
    )
    mechanism = options.mechanism or PLAIN_SALE
    if options.columns.won is None:
        words = _WON + _POSITION + (() if roles.bid else mechanism.sold_columns)
        named = (each for each in free if fold(each.name) in words and won_sql(raw, roles, each))
        won = next(named, None) or _marks_an_end(raw, roles, free)
    elif won and not won_sql(raw, roles, won):
        raise InputError(
            "bad-column",
            f"{raw.name}: the column {won.name!r} does not show which bids won. --won takes 1 and 0, true and "
            f"false, "
            "the winning bidder's name, or each winner's position.",
        )
    if options.columns.paid is None:
        paid = next(
            (each for each in free if fold(each.name) in _PAID + mechanism.price_columns and _holds_prices(raw, each)),
            None,
        )
    return replace(roles, won=won, paid=None if paid is roles.top else paid)


def won_sql(raw: RawTable, roles: Roles, column: Field) -> str | None:
    """Return SQL for whether a row's bid won, or None if the column does not say.

    It may hold flags, names or places.
    """
    cell = _word(column)
    place = f"TRY_CAST({column.text} AS DOUBLE)"
    is_name = f"{cell} = lower({roles.bidder.text})" if roles.bidder else "false"
    is_listed = f"{cell} IN (SELECT lower({roles.bidder.text}) FROM raw)" if roles.bidder else "false"
    flags, names, places = raw.db.row(
        f"SELECT avg(({cell} IN {_YES} OR {cell} IN {_NO})::INT), avg(coalesce({is_listed}, false)::INT), "
        f"avg(coalesce({place} % 1 = 0 AND {place} < 1000, false)::INT) FROM {_LOOKED_AT} WHERE {cell} <> ''"
    )
    is_rank = fold(column.name) in _POSITION
    if flags is None or (is_rank and not _varies(raw, roles, column)):
        return None
    if is_rank:
        return f"coalesce({place} > 0, false)" if places > 0.9 else None
    if flags > 0.98:
        return f"{cell} IN {_YES}"
    if names > 0.5 and not _varies(raw, roles, column):
        return f"coalesce({is_name}, false)"
    return f"coalesce({place} > 0, false)" if places > 0.9 and roles.bid else None


def _word(column: Field) -> str:
    return f"coalesce(lower({column.text}), '')"


def _by_auction(roles: Roles, selected: str) -> str:
    return (
        f"(SELECT {selected} FROM {_LOOKED_AT} GROUP BY {', '.join(each.sql for each in roles.ids)} HAVING "
        f"count(*) > 1)"
    )


def _varies(raw: RawTable, roles: Roles, column: Field) -> bool:
    """Return whether a column describes bids. A ``position`` that does not is a place on the page."""
    differs = (
        f"count(DISTINCT {column.text}) > 1 OR count({column.text}) = 1"
        if fold(column.name) in _POSITION
        else f"count(DISTINCT {column.text}) > 1"
    )
    return bool(
        roles.bid and (raw.db.row(f"SELECT avg(own::INT) FROM {_by_auction(roles, f'{differs} AS own')}")[0] or 0) > 0.5
    )


def _marks_an_end(raw: RawTable, roles: Roles, columns: list[Field]) -> Field | None:
    """Return a column of flags, under any name, that marks each auction's highest bid, or else its lowest."""
    if roles.bid is None or not columns:
        return None
    tests = ", ".join(f"bool_and({_word(column)} IN {_YES} OR {_word(column)} IN {_NO})" for column in columns)
    are_flags = raw.db.row(f"SELECT {tests} FROM (SELECT * FROM raw LIMIT 200)")
    bid = f"TRY_CAST({roles.bid.text} AS DOUBLE)"
    for column in (each for each, is_flag in zip(columns, are_flags, strict=True) if is_flag):
        marked = f"{_word(column)} IN {_YES}"
        ends = (
            f"count_if({marked}) = 1 AS one, max({bid}) FILTER ({marked}) AS own, min({bid}) AS low, max({bid}) AS high"
        )
        count, lowest, highest = raw.db.row(
            f"SELECT count(*), count_if(one AND own = low), count_if(one AND own = high) FROM "
            f"{_by_auction(roles, ends)}"
        )
        if count >= 30 and max(lowest or 0, highest or 0) >= 0.9 * count:
            return column
    return None


def _holds_prices(raw: RawTable, column: Field) -> bool:
    """A column called ``paid`` may only mark paid traffic."""
    query = (
        f"SELECT 1 FROM {_LOOKED_AT} WHERE regexp_matches({column.text}, '\\d') AND NOT {_word(column)} IN "
        f"{_YES} AND NOT {_word(column)} IN {_NO} LIMIT 1"
    )
    return bool(raw.db.row(query))


def first_rows(raw: RawTable, roles: Roles) -> dict[str, Floats]:
    """Return the mechanism's columns and the winners' ``place`` as numbers, for ``Mechanism.review``."""
    columns = roles.numbers | roles.outcomes
    if columns and roles.won:
        columns["place"] = roles.won
    rows = {}
    for role, column in columns.items():
        number = f"coalesce(TRY_CAST({column.text} AS DOUBLE), TRY_CAST({column.text} AS BOOLEAN)::INT, 'nan')"
        rows[role] = raw.db.connection.execute(f"SELECT {number} AS number FROM raw").fetchnumpy()["number"]
    return rows
