"""Reading a chunk's prices, and bringing them to the currency and the unit of the results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from floorwise.auction.bids import Bids
from floorwise.core.arrays import Floats, Ints, Mask, starts_of
from floorwise.core.numbers import LARGEST_NUMBER
from floorwise.read.columns.numbers import NO_PRICE, Numbers, read_numbers
from floorwise.read.columns.schema import LogSchema
from floorwise.read.options import PRICE_UNITS
from floorwise.read.sources.cells import Cells, Field, is_among

#: What ad SDKs give as the precision of a revenue that the network withheld, and that they then write as 0.
WITHHELD = ("unknown", "precision_unknown", "undefined", "0")


class ListedBids(NamedTuple):
    """The bids of rows that each list several: their ``amounts``, highest first within a row, and their ``rows``."""

    amounts: Floats
    rows: Ints


class Prices:
    """The prices of a chunk, as they were written.

    Attributes
    ----------
    numbers : dict
        Those of ``top``, ``second``, ``floor`` and ``revenue`` that the log has. With a row for each bid, ``top`` is
        the bid.
    rates : dict
        For each of them, the rate of every row's currency.
    """

    def __init__(self, cells: Cells, schema: LogSchema) -> None:
        self._cells = cells
        self._schema = schema
        self._per_unit = PRICE_UNITS[schema.options.money.price_unit][1]

        roles = schema.roles
        columns = {
            "top": roles.bid or roles.top,
            "second": roles.second,
            "floor": roles.floor,
            "revenue": roles.revenue,
        }
        numbers = {
            name: read_numbers(cells[column], schema.marks[column], NO_PRICE)
            for name, column in columns.items()
            if column
        }
        if "floor" in numbers:
            numbers["floor"] = schema.layout.floor_cells(cells, numbers["floor"])
        if "revenue" in numbers and roles.precision:
            numbers["revenue"] = _blank_withheld(numbers["revenue"], cells[roles.precision])

        self._listed = _read_listed_bids(cells, schema) if roles.bids else None
        if self._listed:
            numbers = _top_two(self._listed, len(cells)) | numbers
        self.numbers = numbers
        self.rates = {name: schema.money.rates_for(cells, columns[name], is_floor=name == "floor") for name in numbers}

    def convert(self, is_used: Mask, is_deal: Mask | None) -> dict[str, Any]:
        """Return every column of money that has a role, in the results' terms. A bid that is not used is 0."""
        cells = self._cells
        schema = self._schema
        read: dict[str, Any] = {
            name: _convert(numbers.values, self.rates[name], self._per_unit) for name, numbers in self.numbers.items()
        }
        if schema.roles.bid and schema.layout.deals(cells) is not None:
            is_deal = np.zeros(len(cells), np.bool_) if is_deal is None else is_deal
            read["deal"] = _zero_unless(read["top"], is_deal & (read["top"] <= LARGEST_NUMBER))
        for name in read.keys() & {"top", "second"}:  # a floor or a revenue that is not stated stays unknown
            read[name] = _zero_unless(read[name], is_used)

        if self._listed:
            read["bids"] = self._bid_lists(self._listed)
        if schema.roles.paid:
            read["paid"] = self._read_paid(schema.roles.paid)
        return read

    def read_budgets(self, column: Field) -> Floats:
        """Return each row's budget. It is a sum, so it may be in micros, but is never for a thousand impressions."""
        budgets = read_numbers(self._cells[column], self._schema.marks[column]).values
        per_unit = 1e6 if self._per_unit > 1 else 1.0
        return _convert(budgets, self._schema.money.rates_for(self._cells, column), per_unit)

    def read_least_floors(self, column: Field) -> Floats:
        """Return each row's minimum that no floors file can lower, or 0 if it has none."""
        floors = read_numbers(self._cells[column]).values
        rates = self._schema.money.rates_for(self._cells, column, is_floor=True)
        floors = _convert(floors, rates, self._per_unit)
        return np.where(floors > 0, floors, 0.0)

    def convert_features(self, read: Mapping[str, Any]) -> dict[str, Any]:
        """Return each row's ``rate`` for its features of money, and bring any in another currency to the row's own."""
        money = self._schema.money
        if self._per_unit == 1 and set(money.rates.values()) <= {0.0, 1.0}:
            return {}
        own_rates = {
            reader.key: money.rates_for(self._cells, reader.column)
            for reader in self._schema.columns
            if reader.column in money.signed
        }

        # A row's currency is that of its bid, or else that of the first feature which names one.
        rate = _nan_if_unknown(self.rates["top"] if money.is_by_auction else 1.0)
        for own in own_rates.values():
            rate = np.where(np.isnan(rate), _nan_if_unknown(own), rate)
        rate = np.broadcast_to(rate, len(self._cells))

        converted = {key: read[key].to_numpy() * np.where(own == 0, 1.0, own / rate) for key, own in own_rates.items()}
        return converted | {"rate": rate / self._per_unit}

    def _read_paid(self, column: Field) -> Floats:
        """Return each price paid, or NaN. An outcome that cannot be read is no reason to drop a bid."""
        paid = read_numbers(self._cells[column], self._schema.marks[column]).values
        is_price = (paid >= 0) & (paid <= LARGEST_NUMBER)
        rates = self._schema.money.rates_for(self._cells, column)
        return np.where(is_price, _convert(paid, rates, self._per_unit), np.nan)

    def _bid_lists(self, listed: ListedBids) -> pa.Array:
        count = len(self._cells)
        is_bid = listed.amounts > 0
        rows = listed.rows[is_bid]
        rates = np.broadcast_to(self.rates["top"], count)[rows]
        starts = starts_of(np.bincount(rows, minlength=count)).astype(np.int32)
        return pa.ListArray.from_arrays(starts, _convert(listed.amounts[is_bid], rates, self._per_unit))


def _blank_withheld(revenue: Numbers, precision: pa.Array) -> Numbers:
    is_withheld = is_among(precision, WITHHELD) & (revenue.values == 0)
    return Numbers(np.where(is_withheld, np.nan, revenue.values), revenue.is_empty | is_withheld)


def _read_listed_bids(cells: Cells, schema: LogSchema) -> ListedBids:
    """Read the bids that each row lists, in one cell or in several columns."""
    columns = schema.roles.bids
    if schema.lists:
        amounts, rows = schema.lists.read(cells[columns[0]])
    else:
        numbers = [read_numbers(cells[column], schema.marks[column], NO_PRICE) for column in columns]
        table = np.column_stack([column.values for column in numbers])
        is_bid = ~np.column_stack([column.is_empty for column in numbers])
        if all(column.is_numeric for column in columns):  # in a dataframe, NaN is how a shorter row is padded
            is_bid &= ~np.isnan(table)
        amounts = table[is_bid]
        rows = np.nonzero(is_bid)[0]

    # An unreadable or negative bid comes first, so that it spoils its row.
    flaw = np.select([np.isnan(amounts), amounts < 0], [-2, -1], 0)
    order = np.lexsort((-amounts, flaw, rows))
    return ListedBids(amounts[order], rows[order])


def _top_two(listed: ListedBids, count: int) -> dict[str, Numbers]:
    bids = Bids(listed.amounts, starts_of(np.bincount(listed.rows, minlength=count)))
    return {
        name: Numbers(bids.at_rank(rank, bids.amount, np.nan), bids.counts <= rank)
        for rank, name in enumerate(("top", "second"))
    }


def _convert(prices: Floats, rates: Floats | float, per_unit: float) -> Floats:
    if per_unit == 1 and isinstance(rates, float) and rates == 1:
        return prices
    with np.errstate(invalid="ignore", over="ignore"):
        return prices * rates / per_unit


def _nan_if_unknown(rates: Floats | float) -> Floats:
    return np.where(np.greater(rates, 0), rates, np.nan)


def _zero_unless(prices: Floats, is_kept: Mask) -> Floats:
    """Return the prices with 0 for any that is missing, negative or not kept."""
    return np.where((prices > 0) & is_kept, prices, 0.0)
