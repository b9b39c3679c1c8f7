"""Bringing prices to one currency, at rates that the user gave."""

from __future__ import annotations

from typing import NamedTuple

from floorwise.core.errors import InputError
from floorwise.read.database import literal
from floorwise.read.layouts import Layout
from floorwise.read.numbers import NumberReader
from floorwise.read.raw_table import RawTable
from floorwise.read.roles import Roles

_CODES = {"€": "EUR", "£": "GBP", "₹": "INR"}  # signs that, unlike $, name one currency


class Conversion(NamedTuple):
    """The results' currency; SQL for the rates of a row's bid and floor, 0 where unknown; and SQL for a new code."""

    currency: str | None
    rate: str = "1"
    floor_rate: str = "1"
    doubt: str = "false"


def conversion(raw: RawTable, roles: Roles, layout: Layout, numbers: NumberReader, left_out: str) -> Conversion:
    """Find the log's currencies, among the rows for which the SQL ``left_out`` is NULL."""
    options = layout.options
    if options.money.rate and not options.money.currency:
        raise InputError("bad-option", "--rate needs --currency, to say what the rates convert to.")
    if roles.currency is None:
        prices = filter(None, (roles.bid, roles.top, roles.second, roles.floor, roles.revenue))
        signs = {_CODES.get(sign, sign) for price in prices for sign in numbers.currency_signs(price)}
        if len(signs) > 1:
            raise InputError(
                "mixed-currencies",
                f"The prices in {raw.name} carry different currency signs ({', '.join(sorted(signs))}). Put "
                "each row's currency in a column, and pass --currency and --rate.",
            )
        sign = signs.pop() if signs else ""
        is_foreign = (
            sign != options.money.currency
            if sign.isalpha()
            else bool(sign) and options.money.currency in _CODES.values()
        )
        if not (options.money.currency and is_foreign):
            return Conversion(options.money.currency)
        if sign not in options.money.rate:
            remedy = f"Pass --rate {sign}=<its worth in {options.money.currency}>, or check --currency."
            raise InputError("mixed-currencies", f"The prices in {raw.name} are marked {sign}. {remedy}")
        return Conversion(options.money.currency, *[f"{options.money.rate[sign]!r}::DOUBLE"] * 2)
    code = f"upper({roles.currency.text})"
    floor_code = f"coalesce(upper({layout.floor_currency.text}), {code})" if layout.floor_currency else code
    codes = f"SELECT unnest([{code}, {floor_code}]) AS code FROM (SELECT * FROM raw WHERE {left_out} IS NULL)"
    query = f"SELECT code FROM ({codes}) GROUP BY code ORDER BY count(*) DESC, code"
    found = [each for (each,) in raw.db.rows(query) if each not in (None, roles.currency.name.upper())]
    currency = options.money.currency or (found[0] if found else None)
    rates = options.money.rate | {currency: 1.0}
    unknown = [each for each in found if each not in rates]
    if unknown:
        flags = " ".join(f"--rate {each}=<its worth in {currency}>" for each in unknown[:5])
        raise InputError(
            "mixed-currencies",
            f"{raw.name} has prices in {', '.join(found[:10])} (column {roles.currency.name!r}), and no rate "
            f"is ever guessed. Pass --currency {currency} {flags}.",
        )
    known = ", ".join(map(literal, ["", *sorted(found)]))
    doubt = f"({roles.currency.sql}::VARCHAR NOT IN ({known}) AND {code} NOT IN ({known}))"
    if len(found) <= 1:
        rate = f"{rates[found[0]] if found else 1.0!r}::DOUBLE"
        return Conversion(currency, rate, rate, doubt)
    cases = " ".join(f"WHEN {literal(each)} THEN {rates[each]!r}::DOUBLE" for each in sorted(found))
    return Conversion(currency, f"(CASE {code} {cases} ELSE 0 END)", f"(CASE {floor_code} {cases} ELSE 0 END)", doubt)
