"""Bringing prices to one currency, at rates that the user gave."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError
from floorwise.core.numbers import currency_of_sign, currency_signs_in, plain_float
from floorwise.read.columns.layouts import Layout
from floorwise.read.columns.numbers import NumberFormat, sign_of_number
from floorwise.read.columns.roles import Roles
from floorwise.read.columns.survey import Sample, count_distinct
from floorwise.read.options import MoneyOptions
from floorwise.read.sources.cells import Cells, Field, by_text, count_texts

_STRAY = 0.01  # of the prices may be in currencies that have no rate. Those are left out, where more are refused
_MIXED_AUCTIONS = 0.02  # of the auctions may have bids in several currencies, in a log that has one for each auction
_TEXTS_CHECKED = 200  # a column's commonest, to tell whether it holds money
_NAMED_CODES = 10  # in a message


@dataclass(frozen=True)
class Conversion:
    """How each price gets to the results' ``currency``.

    Attributes
    ----------
    rates : dict
        The worth of each currency that is known. The empty code is for a price that names none, and its rate is 0 if
        the log has several currencies.
    column, floor_column : Field or None
        The columns that name each row's currency, and its floor's if that may differ.
    signed : tuple of Field
        Without those: the columns of prices whose own cells carry a symbol or a code.
    is_by_auction : bool
        Whether an auction's bids share a currency. Its other money is then in that one too, and else in the results'.
    """

    currency: str | None
    rates: Mapping[str, float]
    column: Field | None = None
    floor_column: Field | None = None
    signed: tuple[Field, ...] = ()
    is_by_auction: bool = True

    def rates_for(self, cells: Cells, prices: Field | None, is_floor: bool = False) -> Floats | float:
        """Return each row's rate for a column of prices. It is NaN where the currency has none."""
        if self.column is None:
            if prices and prices in self.signed:
                return by_text(cells[prices], self._by_sign, np.float64)
            return self.rates[""]

        rates = by_text(cells[self.column], self._by_code, np.float64)
        if is_floor and self.floor_column:
            own = cells[self.floor_column]
            return np.where(by_text(own, bool), by_text(own, self._by_code, np.float64), rates)
        return rates

    def _by_code(self, text: str) -> float:
        return self.rates.get(text.upper(), math.nan)

    def _by_sign(self, text: str) -> float:
        sign = sign_of_number(text)
        return self.rates.get(currency_of_sign(sign), math.nan)


def infer_conversion(
    sample: Sample, roles: Roles, layout: Layout, numbers: NumberFormat, columns: list[Field]
) -> Conversion:
    """Find the log's currencies, and refuse any for which the user gave no rate. Any ``columns`` may be money too."""
    options = layout.options.money
    prices = [
        column for column in (roles.bid, roles.top, roles.second, roles.floor, roles.revenue, roles.paid) if column
    ]
    if options.rate and not roles.currency:
        others = [column for column in columns if column.untyped and column not in roles.taken()]
        prices += [column for column in others if _holds_money(sample, column, options)]

    if roles.currency:
        money = _from_column(sample, layout, roles.currency)
    else:
        signs = {column: numbers.currency_signs(column) for column in prices}
        signs |= _signs_of_listed_bids(sample, [column for column in roles.bids if column not in signs])
        money = _from_signs(signs, options, sample.raw.name)

    if options.rate and roles.bid:
        return replace(money, is_by_auction=_bids_share_a_currency(sample, roles.bid, money))
    return money


def _signs_of_listed_bids(sample: Sample, columns: list[Field]) -> dict[Field, Counter[str]]:
    """Count the currencies of bids that lie side by side. They are ranked as they are written, so must share one."""
    signs = {column: Counter[str]() for column in columns if column.type == pa.string()}
    for column, counts in signs.items():
        if all(plain_float(text) is not None for text in sample.examples(column)):
            continue  # most columns are ruled out at once
        for text, count in sample.texts(column).items():
            for sign in currency_signs_in(text):
                counts[currency_of_sign(sign)] += count

    codes = sorted(set().union(*signs.values()))
    if len(codes) > 1:
        raise InputError(
            "mixed-currencies",
            f"The bids in {sample.raw.name} are marked {', '.join(codes[:_NAMED_CODES])}, and bids that share a row "
            "cannot be converted one by one. Export one row for each bid, or give each row's currency a column.",
        )
    return signs


def _bids_share_a_currency(sample: Sample, bid: Field, money: Conversion) -> bool:
    """Return whether nearly every auction has all its bids in one currency."""
    rates = np.broadcast_to(money.rates_for(sample.cells, bid), len(sample))
    is_known = rates > 0
    rate_codes = np.unique(rates[is_known], return_inverse=True)[1]
    currencies = count_distinct(sample.auction[is_known], rate_codes)
    return bool(np.count_nonzero(currencies > 1) <= _MIXED_AUCTIONS * np.count_nonzero(currencies))


def infer_price_conversion(
    sample: Sample, layout: Layout, numbers: NumberFormat, named_in: Field | None, prices: list[Field]
) -> Conversion:
    """Return how to convert some ``prices``. Their currency is ``named_in`` a column, or else in their cells."""
    money = layout.options.money
    if named_in:
        return _from_column(sample, layout, named_in)
    return _from_signs({column: numbers.currency_signs(column) for column in prices}, money, sample.raw.name)


def _stated_rates(money: MoneyOptions) -> dict[str, float]:
    """Return the worth of each currency that the user named, that of the results among them."""
    if money.rate and not money.currency:
        raise InputError("bad-option", "--rate needs --currency, to say what the rates convert to.")
    return money.rate | ({money.currency: 1.0} if money.currency else {})


def _from_column(sample: Sample, layout: Layout, named_in: Field) -> Conversion:
    """Return the conversion of prices whose currency is ``named_in`` a column."""
    money = layout.options.money
    rates = _stated_rates(money)
    used = layout.used(sample.cells)
    counts = Counter[str]()
    for column in filter(None, (named_in, layout.floor_currency)):
        for text, count in count_texts(sample[column].filter(used)).items():
            counts[text.upper()] += count
    del counts[named_in.name.upper()]  # a repeated header

    currency = money.currency or next(iter(_commonest_first(counts)), None)
    if currency:
        rates[currency] = 1.0
    codes = _without_strays(counts, rates)
    if unknown := [code for code in codes if code not in rates]:
        raise InputError(
            "mixed-currencies",
            f"{sample.raw.name} has prices in {', '.join(codes[:_NAMED_CODES])} (column {named_in.name!r}), and no "
            f"rate is ever guessed. {_ask_for_rates(currency, unknown)}",
        )
    return Conversion(currency, rates | {"": _unnamed_rate(codes, rates)}, named_in, layout.floor_currency)


def _ask_for_rates(currency: str | None, codes: list[str]) -> str:
    rates = ",".join(f"{code}=<its worth in {currency}>" for code in codes[:5])
    return f"Pass --currency {currency} --rate {rates}."


def _commonest_first(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda code: (-counts[code], code))


def _without_strays(counts: Counter[str], known: Collection[str]) -> list[str]:
    """Return the currencies, the commonest first, without those that have no rate if they are only a few strays."""
    codes = _commonest_first(counts)
    strays = sum(counts[code] for code in codes if code not in known)
    return [code for code in codes if code in known] if strays <= _STRAY * counts.total() else codes


def _holds_money(sample: Sample, column: Field, money: MoneyOptions) -> bool:
    """Return whether most of a column's cells are sums in currencies that the user named."""
    known = (money.currency, *money.rate)
    texts = sample.texts(column).most_common(_TEXTS_CHECKED)
    sums = sum(count for text, count in texts if currency_of_sign(sign_of_number(text)) in known)
    return 2 * sums > sum(count for _, count in texts)


def _unnamed_rate(codes: Collection[str], rates: Mapping[str, float]) -> float:
    """Return the rate of a price that names no currency: the log's, or 0 if the log has several."""
    return 0.0 if len(codes) > 1 else next((rates[code] for code in codes), 1.0)


def _from_signs(signs: Mapping[Field, Counter[str]], money: MoneyOptions, name: str) -> Conversion:
    """Return the conversion of prices whose own cells carry a symbol or a code, given each column's count of those."""
    counts = sum(signs.values(), Counter[str]())
    rates = _stated_rates(money)
    commonest = [code for code, _ in counts.most_common(1)]
    codes = sorted(_without_strays(counts, [*rates, *commonest]))
    if len(codes) == 1 and not _is_foreign(codes[0], money.currency):
        rates |= {codes[0]: 1.0}
    if unknown := [code for code in codes if code not in rates]:
        currency = money.currency or "<a currency>"
        raise InputError(
            "mixed-currencies",
            f"The prices in {name} are marked {', '.join(codes[:_NAMED_CODES])}, and no rate is ever guessed. "
            f"{_ask_for_rates(currency, unknown)}",
        )
    signed = tuple(column for column, own in signs.items() if own)
    return Conversion(money.currency, rates | {"": _unnamed_rate(codes, rates)}, signed=signed)


def _is_foreign(sign: str, currency: str | None) -> bool:
    """Return whether a sign rules out a currency. A symbol such as $ may stand for any that has none of its own."""
    if currency is None:
        return False
    return sign != currency if sign.isalpha() else currency in ("EUR", "GBP", "INR")
