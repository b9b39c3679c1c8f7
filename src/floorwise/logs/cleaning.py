"""``raw`` to ``clean``: each row's prices and time, or the reason why it is left out."""

from __future__ import annotations

from floorwise.errors import InputError
from floorwise.logs.database import literal
from floorwise.logs.formats.events import READERS
from floorwise.logs.layouts import Layout
from floorwise.logs.numbers import NumberReader, is_empty
from floorwise.logs.options import PRICE_UNITS
from floorwise.logs.roles import Roles
from floorwise.logs.staging import Field, Staged
from floorwise.logs.times import time_sql

_TOTAL = literal(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt):?")
_HIGHEST = 1e100  # beyond this a price is a placeholder for infinity, and its square would overflow


#: Such a bid is no demand, but its auction did take place.
NOT_DEMAND = "('deal', 'ineligible-bid')"


def clean(staged: Staged, roles: Roles, layout: Layout, numbers: NumberReader) -> str | None:
    """Create the table ``clean``, and return the currency of its prices.

    Its columns: ``at_row`` (the rowid in ``raw``), ``id``, ``bidder``, ``top`` (the bid, with one row per bid),
    ``second``, ``floor``, ``revenue``, ``weight``, ``time``, ``arm``, and ``dropped``, which is NULL for a row in use.
    """
    options = layout.options
    prices = {"top": roles.bid or roles.top, "second": roles.second, "floor": roles.floor, "revenue": roles.revenue}
    read = {name: numbers.sql(column) for name, column in prices.items() if column}
    left_out = layout.left_out
    if options.deals == "leave-out":
        left_out = f"coalesce({left_out}::VARCHAR, CASE WHEN {layout.deal} THEN 'deal' END)"
    currency, rate, floor_rate = _conversion(staged, roles, layout, numbers, left_out)
    per_unit = PRICE_UNITS[options.price_unit][1]
    selected = [
        f"coalesce({read.get(name, 'NULL')}, {'NULL' if name == 'floor' else 0})::DOUBLE * "
        f"{floor_rate if name == 'floor' else rate} "
        f"/ {per_unit!r}::DOUBLE + 0 AS {name}"
        for name in prices
    ]
    weight = numbers.sql(roles.weight) if roles.weight else "1"
    time = time_sql(staged, roles.time, options.date_order) if roles.time else "NULL"

    reasons = filler_rows(staged) if staged.format not in READERS else []
    first = [f"WHEN {left_out} NOT IN {NOT_DEMAND} THEN {left_out}"]
    if roles.bid:
        reasons.append((f"{_id_sql(roles.ids)} IS NULL", "missing-auction-id"))
    before = len(reasons)
    for name, column in prices.items():
        if column:
            what = name if name in ("floor", "revenue") else "bid"
            reasons += [
                (f"({read[name]} IS NULL AND NOT {is_empty(column)}) OR isnan({read[name]})", f"{what}-not-a-number"),
                (f"abs({read[name]}) > {_HIGHEST}", f"infinite-{what}"),
                (f"{read[name]} < 0", f"negative-{what}"),
            ]
    if roles.currency:
        unknown = (f"({sql} > 0 AND {floor_rate if name == 'floor' else rate} = 0)" for name, sql in read.items())
        reasons.append((" OR ".join(unknown), "missing-currency"))
    if roles.weight:
        reasons.append((f"NOT coalesce({weight} > 0 AND {weight} < {_HIGHEST}, false)", "bad-weight"))
    tests = [f"WHEN {condition} THEN {literal(reason)}" for condition, reason in reasons]
    cases = " ".join([*first, *tests[:before], f"WHEN {left_out} IS NOT NULL THEN {left_out}", *tests[before:]])
    staged.db.run(
        f"CREATE TABLE clean AS SELECT rowid AS at_row, {_id_sql(roles.ids)}::VARCHAR AS id, "
        f"{roles.bidder.text if roles.bidder else 'NULL'}::VARCHAR AS bidder, "
        f"{roles.arm.text if roles.arm else 'NULL'}::VARCHAR AS arm, "
        f"({weight})::DOUBLE AS weight, ({time})::BIGINT AS time, CASE {cases} END AS dropped, "
        f"{', '.join(selected)} FROM raw"
    )
    _refuse_unreadable(staged, roles)
    return currency


def filler_rows(staged: Staged) -> list[tuple[str, str]]:
    """Return the conditions and names of rows that hold no data: blanks, totals and repeated headers."""
    columns = list(staged.fields.values())
    blank = " AND ".join(f"{column.text} IS NULL" for column in columns)
    words = [column for column in columns if column.type == "VARCHAR" and column.untyped]
    if not words:
        return [(blank, "blank-row")]
    header = " AND ".join(f"lower({each.text}) = lower({literal(each.name)})" for each in columns[-2:])
    ends = ", ".join(str(sum(staged.counts[: index + 1]) - 1) for index in range(len(staged.counts)))
    near_end = f"(rowid IN ({ends}) OR rowid + 1 IN ({ends}) OR {' OR '.join(f'{c.sql} IS NULL' for c in words)})"
    total = f"{near_end} AND regexp_full_match(coalesce({', '.join(each.text for each in words[:3])}), {_TOTAL})"
    return [(blank, "blank-row"), (header, "repeated-header"), (total, "totals-row")]


def _id_sql(ids: list[Field]) -> str:
    """Return SQL for the auction's id as text, NULL if a part is missing. Parts are joined by a control code."""
    return "(" + " || chr(31) || ".join(column.text for column in ids) + ")" if ids else "NULL"


def _conversion(
    staged: Staged, roles: Roles, layout: Layout, numbers: NumberReader, left_out: str
) -> tuple[str | None, str, str]:
    """Return the currency of the results, and SQL for the rate of each row's bid and floor: 0 where unknown."""
    options = layout.options
    if options.rate and not options.currency:
        raise InputError("bad-option", "--rate needs --currency, to say what the rates convert to.")
    if roles.currency is None:
        signs = set().union(*(numbers.currency_signs(each) for each in (roles.bid, roles.top, roles.second) if each))
        if len(signs) > 1:
            raise InputError(
                "mixed-currencies",
                f"The prices in {staged.name} carry different currency signs ({', '.join(sorted(signs))}). Put "
                "each row's currency in a column, and pass --currency and --rate.",
            )
        return options.currency, "1", "1"
    code = f"upper({roles.currency.text})"
    floor_code = f"coalesce(upper({layout.floor_currency.text}), {code})" if layout.floor_currency else code
    query = (
        f"SELECT DISTINCT unnest([{code}, {floor_code}]) FROM (SELECT * FROM raw WHERE {left_out} IS NULL) ORDER BY 1"
    )
    found = [each for (each,) in staged.db.rows(query) if each not in (None, roles.currency.name.upper())]
    currency = options.currency or (found[0] if found else None)
    rates = options.rate | {currency: 1.0}
    unknown = [each for each in found if each not in rates]
    if unknown:
        flags = " ".join(f"--rate {each}=<its worth in {currency}>" for each in unknown[:5])
        raise InputError(
            "mixed-currencies",
            f"{staged.name} has prices in {', '.join(found[:10])} (column {roles.currency.name!r}), and no rate "
            f"is ever guessed. Pass --currency {currency} {flags}.",
        )
    if len(found) <= 1:
        rate = f"{rates[found[0]] if found else 1.0!r}::DOUBLE"
        return currency, rate, rate
    cases = " ".join(f"WHEN {literal(each)} THEN {rates[each]!r}::DOUBLE" for each in found)
    return currency, f"(CASE {code} {cases} ELSE 0 END)", f"(CASE {floor_code} {cases} ELSE 0 END)"


def _refuse_unreadable(staged: Staged, roles: Roles) -> None:
    """Stop where the fault lies with a whole column, or with what the columns mean, and not with a few rows."""
    db = staged.db
    for column, unread, remedy in (
        (roles.bid or roles.top, "dropped = 'bid-not-a-number'", "numbers. Check --bid, or --top and --second"),
        (
            roles.time,
            "time IS NULL AND dropped IS NULL",
            "times. Write them like 2026-03-04T15:00:00Z, or --exclude the column",
        ),
    ):
        if column is None:
            continue
        faulty, total, rowid = db.row(
            f"SELECT count(*) FILTER ({unread}), count(*), min(at_row) FILTER ({unread}) FROM clean"
        )
        if total and faulty > max(total / 2, min(total - 1, 20)):
            (cell,) = db.row(f"SELECT {column.text} FROM raw WHERE rowid = {rowid}")
            raise InputError(
                "bad-column",
                f"{staged.place(rowid)}: {column.name} is {cell or ''!r}, and most of the column does not read "
                f"as {remedy}.",
            )
    for column in roles.ids:
        if column.type in ("FLOAT", "DOUBLE") or column.untyped:
            limit = 2**24 if column.type == "FLOAT" else 2**53
            rounded = f"abs({column.sql}) > {limit}" if column.is_numeric else f"{column.sql} LIKE '_.%E+1_'"
            for (rowid,) in db.rows(f"SELECT rowid FROM raw WHERE {rounded} LIMIT 1"):
                raise InputError(
                    "bad-column",
                    f"{staged.place(rowid)}: {column.name} was rounded to a floating-point number, so different "
                    "auctions may share it. Export the ids as text or 64-bit integers.",
                )
    if roles.top and roles.second:
        query = "SELECT at_row, top, second FROM clean WHERE dropped IS NULL AND second > top ORDER BY 1 LIMIT 1"
        for rowid, top, second in db.rows(query):
            raise InputError(
                "second-above-top",
                f"{staged.place(rowid)}: the second bid ({roles.second.name} = {second:g}) is above the top bid "
                f"({roles.top.name} = {top:g}). Check that --top and --second are not swapped, or mend the row.",
            )
