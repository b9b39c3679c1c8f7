"""The query that turns cells into prices, times and features, or gives the reason why a row is left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from floorwise.core.errors import InputError
from floorwise.read.columns import ColumnReader, label_sql
from floorwise.read.currencies import conversion
from floorwise.read.database import literal
from floorwise.read.formats.events import READERS
from floorwise.read.layouts import Layout
from floorwise.read.numbers import NO_PRICE, NumberReader, is_empty
from floorwise.read.options import PRICE_UNITS
from floorwise.read.outcomes import won_sql
from floorwise.read.raw_table import Field, RawTable
from floorwise.read.roles import Roles, is_list
from floorwise.read.sources import TOTAL
from floorwise.read.times import in_range, time_sql

_HIGHEST = 1e100  # beyond this a price is a placeholder for infinity, and its square would overflow
_SIGNED = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")

#: Such a bid is no demand, but its auction did take place.
NOT_DEMAND = ("deal", "ineligible-bid")


@dataclass(frozen=True)
class RowQuery:
    """A query on ``raw``, with a row for each of its rows, and the currency of its prices.

    Its columns: ``file``; ``id0`` and so on; ``top`` (the bid, with one row per bid); those of ``second``, ``bids``,
    ``floor``, ``revenue``, ``paid``, ``won``, ``accepted``, ``weight``, ``time``, ``bidder`` and ``arm``
    that the log has; the features, by their SQL names; and ``dropped``, which is NULL for a row in use. A row that
    might change how the log is read has its kind in ``doubt``, and the text of the columns ``kept`` in ``cells``.
    """

    sql: str
    currency: str | None
    kept: list[str]


def row_query(
    raw: RawTable, roles: Roles, layout: Layout, numbers: NumberReader, features: dict[str, ColumnReader]
) -> RowQuery:
    """Write the query."""
    options = layout.options
    left_out = layout.left_out
    if options.columns.deals == "leave-out":
        left_out = f"coalesce({left_out}::VARCHAR, CASE WHEN {layout.deal} THEN 'deal' END)"
    given = {"top": roles.bid or roles.top, "second": roles.second, "floor": roles.floor, "revenue": roles.revenue}
    prices = {name: column for name, column in given.items() if column}
    read = {name: numbers.sql(column) for name, column in prices.items()}
    if roles.bids:
        read["bids"] = f"list_reverse_sort({_bid_lists(raw, roles, numbers)})"
        read |= {"top": "read_bids[1]", "second": "read_bids[2]"}
    money = conversion(raw, roles, layout, numbers, left_out)
    rates = {name: money.floor_rate if name == "floor" else money.rate for name in read if name != "bids"}
    if roles.paid:
        read["paid"] = numbers.sql(roles.paid)
    for role, column in roles.numbers.items():
        read[f"number_{role}"] = f"({numbers.sql(column)})::DOUBLE"
    if roles.weight:
        read["weight"] = numbers.sql(roles.weight)
    if roles.time:
        read["time"] = f"({time_sql(raw, roles.time, options.files.date_order)})::BIGINT"
    read |= {name: feature.sql for name, feature in features.items()}

    def converted(price: str, rate: str) -> str:
        return f"{price}::DOUBLE * {rate} / {PRICE_UNITS[options.money.price_unit][1]!r}::DOUBLE + 0"

    selected = {f"id{at}": each.sql if each.type in _SIGNED else label_sql(each) for at, each in enumerate(roles.ids)}
    for name, rate in rates.items():
        selected[name] = converted(f"read_{name}" if name == "floor" else f"coalesce(read_{name}, 0)", rate)
    if roles.bids:
        selected["bids"] = (
            f"list_transform(list_filter(read_bids, lambda b: b > 0), lambda b: {converted('b', money.rate)})"
        )
    if roles.paid:  # an outcome that cannot be read is no reason to drop a bid
        selected["paid"] = converted("CASE WHEN read_paid BETWEEN 0 AND 1e100 THEN read_paid ELSE 0 END", money.rate)
    won = won_sql(raw, roles, roles.won) if roles.won else layout.won
    selected |= {name: sql for name, sql in (("won", won), ("accepted", layout.accepted)) if sql}
    selected |= {name: f"read_{name}" for name in read if name not in selected}
    selected |= {
        name: in_range(f"read_{name}")
        for name in read
        if name == "time" or (name in features and features[name].kind == "time")
    }
    selected |= {name: label_sql(column) for name, column in (("bidder", roles.bidder), ("arm", roles.arm)) if column}
    selected["dropped"] = _reasons(raw, roles, prices, rates, left_out)

    measures = {
        **prices,
        **({"weight": roles.weight} if roles.weight else {}),
        **({"time": roles.time} if roles.time else {}),
    }
    doubts = [
        (f"read_{name} IS NULL AND NOT {is_empty(column)}", _shape(column.sql)) for name, column in measures.items()
    ]
    doubts += [(numbers.doubt(column), _shape(column.sql)) for column in prices.values()]
    doubts += [(money.doubt, f"{roles.currency.sql}::VARCHAR")] if roles.currency else []
    doubts += [
        (test, "''") for test in (*map(_is_rounded, roles.ids), *["read_second > read_top"] * ("second" in read))
    ]
    doubts += [(f"read_top > 0 AND {_unusable(f'read_number_{role}')}", "''") for role in roles.numbers]
    doubts += [("isnan(read_top)", _shape(roles.bids[0].sql))] if roles.bids else []
    doubts += [(feature.doubt.replace("VALUE", f"read_{name}"), _shape(name)) for name, feature in features.items()]
    tests = " ".join(
        f"WHEN {test} THEN '{at} ' || coalesce({shape}, '')"
        for at, (test, shape) in enumerate(doubts)
        if test != "false" and not raw.complete
    )
    kept = list(dict.fromkeys([*(each.sql for each in roles.taken()), *features]))
    cells = ", ".join(f"{name}::VARCHAR" for name in kept)
    inner = ", ".join(f"{sql} AS read_{name}" for name, sql in read.items())
    outer = ", ".join(f"{sql} AS out_{name}" for name, sql in selected.items())
    sql = (
        f"SELECT {', '.join(f'out_{name} AS {name}' for name in selected)}, file, doubt, CASE WHEN doubt IS NOT NULL "
        f"THEN "
        f"[{cells}] END AS cells FROM (SELECT *, {outer}, CASE WHEN false THEN '' {tests} END AS doubt FROM "
        f"(SELECT *, {'rowid' if raw.complete else 'NULL'} AS at_row, {inner} FROM raw))"
    )
    _refuse_unreadable(raw, roles, sql)
    return RowQuery(sql, money.currency, kept)


def _shape(cell: str) -> str:
    """Return SQL for what a cell looks like, so that many faults of one kind cannot crowd out another."""
    return f"regexp_replace(regexp_replace(left({cell}::VARCHAR, 40), '\\d+', '9', 'g'), '\\pL+', 'a', 'g')"


def _unusable(quality: str) -> str:
    return f"NOT coalesce({quality} BETWEEN 0 AND {_HIGHEST}, false)"


def _bid_lists(raw: RawTable, roles: Roles, numbers: NumberReader) -> str:
    """Return SQL for each row's bids as a list, with NaN for one that is no number."""
    columns = roles.bids
    if (
        len(columns) == 1
        and columns[0] is not roles.revenue
        and (is_list(raw, columns[0]) or not columns[0].is_numeric)
    ):
        return numbers.lists(columns[0])
    cells = (
        f"CASE WHEN NOT {is_empty(column, NO_PRICE)} THEN coalesce({numbers.sql(column)}, 'nan'::DOUBLE) END"
        for column in columns
    )
    # In a dataframe, NaN is how a shorter row is padded.
    padding = " AND NOT isnan(bid)" * all(column.is_numeric for column in columns)
    return f"list_filter([{', '.join(cells)}], lambda bid: bid IS NOT NULL{padding})"


def _reasons(raw: RawTable, roles: Roles, prices: dict[str, Field], rates: dict[str, str], left_out: str) -> str:
    """Return SQL for why a row is left out."""
    blank, header, total = filler_rows(raw, "at_row", roles.ids)
    no_bid = "(read_top IS NULL OR isnan(read_top))"  # true of blanks and headers, and quick to test
    reasons = [
        (f"{no_bid} AND {blank}", "blank-row"),
        (f"{no_bid} AND {header}", "repeated-header"),
        (total, "totals-row"),
    ]
    tests = [f"WHEN {condition} THEN '{reason}'" for condition, reason in reasons if raw.format not in READERS]
    reasons = [("read_bids[-1] < 0", "negative-bid")] * bool(roles.bids)
    for name in rates:
        what = name if name in ("floor", "revenue") else "bid"
        value = f"read_{name}"
        unread = f"({value} IS NULL AND NOT {is_empty(prices[name], NO_PRICE)}) OR " if name in prices else ""
        reasons += [
            (f"{unread}isnan({value})", f"{what}-not-a-number"),
            (f"abs({value}) > {_HIGHEST}", f"infinite-{what}"),
            (f"{value} < 0", f"negative-{what}"),
        ]
    if roles.currency:
        reasons.append(
            (" OR ".join(f"(read_{name} > 0 AND {rate} = 0)" for name, rate in rates.items()), "missing-currency")
        )
    if roles.weight:  # a deal's auction stays, so it needs a weight too
        stays = f"coalesce({left_out}::VARCHAR, 'deal') IN {NOT_DEMAND}"
        tests.append(
            f"WHEN NOT coalesce(read_weight > 0 AND read_weight < {_HIGHEST}, false) AND {stays} THEN 'bad-weight'"
        )
    tests += [f"WHEN {left_out} IS NOT NULL THEN {left_out}", *(f"WHEN {test} THEN '{why}'" for test, why in reasons)]
    return f"CASE {' '.join(tests)} END"


def filler_rows(raw: RawTable, rowid: str = "rowid", ids: Sequence[Field] = ()) -> tuple[str, str, str]:
    """Return the conditions for rows that hold no data: blanks, repeated headers and totals."""
    columns = list(raw.fields.values())
    blank = " AND ".join(f"{column.text} IS NULL" for column in columns)
    words = [column for column in columns if column.type == "VARCHAR" and column.untyped]
    if not words:
        return blank, "false", "false"
    header = " AND ".join(f"lower({column.text}) = lower({literal(column.name)})" for column in columns[-2:])
    first = f"coalesce({', '.join(word.text for word in words[:3])})"
    is_total = f"regexp_full_match({first}, {literal(TOTAL)})"
    # A site or a bidder may be called Total. So the row must also lack an id, or stand alone at the end of its file.
    gaps = [f"({each.sql} IS NULL OR {each.text} = {first})" for each in ids[:1]] or [
        f"{word.sql} IS NULL" for word in words
    ]
    if raw.complete:
        ends = ", ".join(str(end - back) for end in accumulate(raw.counts) for back in (1, 2))
        same = " OR ".join(
            f"{key} IN (SELECT {key} FROM raw WHERE rowid NOT IN (SELECT at_end FROM last))"
            for key in (first, *(each.sql for each in ids[:1]))
        )
        alone = (
            raw.db.rows(
                f"WITH last AS (SELECT rowid AS at_end FROM raw WHERE rowid IN ({ends}) AND {is_total}) SELECT rowid "
                f"FROM raw WHERE rowid IN (FROM last) AND NOT coalesce({same}, false)"
            )
            if raw.db.row(f"SELECT 1 FROM raw WHERE rowid IN ({ends}) AND {is_total}")
            else []
        )
        gaps += [f"{rowid} = {each}" for (each,) in alone]
    start = f"ascii({words[0].sql})"  # most rows start with an id, and no word for a total starts with 0-9 or a-f
    is_id = f"{start} BETWEEN 48 AND 70 OR {start} BETWEEN 97 AND 102"
    return blank, header, f"CASE WHEN {is_id} THEN false WHEN {' OR '.join(gaps)} THEN {is_total} ELSE false END"


def _is_rounded(column: Field) -> str:
    """Return SQL that is true for an id that has lost digits to a floating-point number."""
    if column.type in ("FLOAT", "DOUBLE"):
        return f"abs({column.sql}) > {2**24 if column.type == 'FLOAT' else 2**53}"
    return f"(contains({column.sql}, '+') AND {column.sql} ILIKE '_.%E+1_')" if column.untyped else "false"


def _refuse_unreadable(raw: RawTable, roles: Roles, sql: str) -> None:
    """Stop where the fault lies with a whole column, or with what the columns mean, and not with a few rows."""
    db = raw.db
    clean = f"(SELECT row_number() OVER () - 1 AS at_row, * FROM ({sql}))"
    for column, unread, remedy in (
        (
            roles.bid or roles.top or roles.bids[0],
            "dropped = 'bid-not-a-number'",
            "numbers. Check --bid, or --top and --second",
        ),
        (
            roles.time,
            "time IS NULL AND dropped IS NULL",
            "times. Write them like 2026-03-04T15:00:00Z, or --exclude the column",
        ),
    ):
        if column is None:
            continue
        faulty, total, rowid = db.row(
            f"SELECT count(*) FILTER ({unread}), count(*), min(at_row) FILTER ({unread}) FROM {clean}"
        )
        if total and faulty > max(total / 2, min(total - 1, 20)):
            (cell,) = db.row(f"SELECT {column.text} FROM raw WHERE rowid = {rowid}")
            raise InputError(
                "bad-column",
                f"{raw.place(rowid)}: {column.name} is {(cell or '')[:60]!r}, and most of the column does not read "
                f"as {remedy}.",
            )
    for column in roles.ids:
        for (rowid,) in db.rows(f"SELECT rowid FROM raw WHERE {_is_rounded(column)} LIMIT 1"):
            raise InputError(
                "bad-column",
                f"{raw.place(rowid)}: {column.name} was rounded to a floating-point number, so different "
                "auctions may share it. Export the ids as text or 64-bit integers.",
            )
    for role, column in roles.numbers.items():
        for (rowid,) in db.rows(
            f"SELECT at_row FROM {clean} WHERE dropped IS NULL AND top > 0 AND {_unusable(f'number_{role}')} "
            "ORDER BY 1 "
            "LIMIT 1"
        ):
            (cell,) = db.row(f"SELECT {column.text} FROM raw WHERE rowid = {rowid}")
            raise InputError(
                "bad-column",
                f"{raw.place(rowid)}: {column.name} is {repr(cell[:60]) if cell else 'missing'}. Every "
                f"bid needs a {role} of at least 0. Mend that row, or pass --{role} none.",
            )
    if roles.top and roles.second:
        query = f"SELECT at_row, top, second FROM {clean} WHERE dropped IS NULL AND second > top ORDER BY 1 LIMIT 1"
        for rowid, top, second in db.rows(query):
            raise InputError(
                "second-above-top",
                f"{raw.place(rowid)}: the second bid ({roles.second.name} = {second:g}) is above the top bid "
                f"({roles.top.name} = {top:g}). Check that --top and --second are not swapped, or mend the row.",
            )
