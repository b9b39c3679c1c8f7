"""``raw`` to ``clean``: each row's prices and time, or the reason why it is left out."""

from __future__ import annotations

from floorwise.errors import InputError
from floorwise.logs.database import literal
from floorwise.logs.numbers import NumberReader, is_empty
from floorwise.logs.options import PRICE_UNITS, LogOptions
from floorwise.logs.roles import Roles
from floorwise.logs.staging import Field, Staged
from floorwise.logs.times import time_sql

_TOTAL = literal(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt):?")
_HIGHEST = 1e100  # beyond this a price is a placeholder for infinity, and its square would overflow


def clean(staged: Staged, roles: Roles, options: LogOptions, numbers: NumberReader) -> str | None:
    """Create the table ``clean``, and return the currency of its prices.

    Its columns: ``at_row`` (the rowid in ``raw``), ``id``, ``bidder``, ``top`` (the bid, with one row per
    bid), ``second``, ``floor``, ``weight``, ``time``, and ``dropped``, which is NULL for a row that is used.
    """
    prices = {"top": roles.bid or roles.top, "second": roles.second, "floor": roles.floor}
    read = {name: numbers.sql(column) for name, column in prices.items() if column}
    currency, rate = _conversion(staged, roles, options, numbers)
    per_unit = PRICE_UNITS[options.price_unit][1]
    selected = [
        f"coalesce({read.get(name, 'NULL')}, 0)::DOUBLE * {rate} / {per_unit!r}::DOUBLE + 0 AS {name}"
        for name in prices
    ]
    weight = numbers.sql(roles.weight) if roles.weight else "1"
    time = time_sql(staged, roles.time, options.date_order) if roles.time else "NULL"

    reasons = filler_rows(staged)
    if roles.bid:
        reasons.append((f"{_id_sql(roles.ids)} IS NULL", "missing-auction-id"))
    for name, column in prices.items():
        if column:
            what = "floor" if name == "floor" else "bid"
            reasons += [
                (f"({read[name]} IS NULL AND NOT {is_empty(column)}) OR isnan({read[name]})", f"{what}-not-a-number"),
                (f"abs({read[name]}) > {_HIGHEST}", f"infinite-{what}"),
                (f"{read[name]} < 0", f"negative-{what}"),
            ]
    if roles.currency:
        priced = " OR ".join(f"{sql} > 0" for sql in read.values())
        reasons.append((f"{rate} = 0 AND ({priced})", "missing-currency"))
    if roles.weight:
        reasons.append((f"NOT coalesce({weight} > 0 AND {weight} < {_HIGHEST}, false)", "bad-weight"))
    cases = " ".join(f"WHEN {condition} THEN {literal(reason)}" for condition, reason in reasons)
    staged.db.run(
        f"CREATE TABLE clean AS SELECT rowid AS at_row, {_id_sql(roles.ids)}::VARCHAR AS id, "
        f"{roles.bidder.text if roles.bidder else 'NULL'}::VARCHAR AS bidder, "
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


def _conversion(staged: Staged, roles: Roles, options: LogOptions, numbers: NumberReader) -> tuple[str | None, str]:
    """Return the currency of the results, and SQL for each row's rate, which is 0 where it is unknown."""
    if options.rate and not (options.currency and roles.currency):
        raise InputError(
            "bad-option",
            "--rate needs --currency, to say what the rates convert to, and a column of each row's currency "
            "(--currency-column).",
        )
    if roles.currency is None:
        signs = set().union(*(numbers.currency_signs(each) for each in (roles.bid, roles.top, roles.second) if each))
        if len(signs) > 1:
            raise InputError(
                "mixed-currencies",
                f"The prices in {staged.name} carry different currency signs ({', '.join(sorted(signs))}). Put "
                "each row's currency in a column, and pass --currency and --rate.",
            )
        return options.currency, "1"
    code = f"upper({roles.currency.text})"
    query = f"SELECT DISTINCT {code} FROM raw WHERE {code} <> upper({literal(roles.currency.name)}) ORDER BY 1"
    found = [each for (each,) in staged.db.rows(query)]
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
        return currency, f"{rates[found[0]] if found else 1.0!r}::DOUBLE"
    cases = " ".join(f"WHEN {literal(each)} THEN {rates[each]!r}::DOUBLE" for each in found)
    return currency, f"(CASE {code} {cases} ELSE 0 END)"


def _refuse_unreadable(staged: Staged, roles: Roles) -> None:
    """Stop where the fault lies with a whole column, or with what the columns mean, and not with a few rows."""
    db = staged.db
    for column, unread, remedy in (
        (roles.bid or roles.top, "dropped = 'bid-not-a-number'", "numbers. Check --bid, or --top and --second"),
        (roles.time, "time IS NULL", "times. Write them like 2026-03-04T15:00:00Z, or --exclude the column"),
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
