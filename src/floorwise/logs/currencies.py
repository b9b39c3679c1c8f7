"""Bringing prices to one currency, at rates that the user gave."""

from __future__ import annotations

from typing import NamedTuple

from floorwise.errors import InputError
from floorwise.logs.database import literal
from floorwise.logs.layouts import Layout
from floorwise.logs.numbers import NumberReader
from floorwise.logs.roles import Roles
from floorwise.logs.staging import Staged


class Conversion(NamedTuple):
    """The results' currency; SQL for the rates of a row's bid and floor, 0 where unknown; and SQL for a new code."""

    currency: str | None
    rate: str = "1"
    floor_rate: str = "1"
    doubt: str = "false"


def conversion(staged: Staged, roles: Roles, layout: Layout, numbers: NumberReader, left_out: str) -> Conversion:
    """Find the log's currencies, among the rows for which the SQL ``left_out`` is NULL."""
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
        return Conversion(options.currency)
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
    known = ", ".join(map(literal, ["", *found]))
    doubt = f"({roles.currency.sql}::VARCHAR NOT IN ({known}) AND {code} NOT IN ({known}))"
    if len(found) <= 1:
        rate = f"{rates[found[0]] if found else 1.0!r}::DOUBLE"
        return Conversion(currency, rate, rate, doubt)
    cases = " ".join(f"WHEN {literal(each)} THEN {rates[each]!r}::DOUBLE" for each in found)
    return Conversion(currency, f"(CASE {code} {cases} ELSE 0 END)", f"(CASE {floor_code} {cases} ELSE 0 END)", doubt)
