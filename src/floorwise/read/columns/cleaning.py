"""Cells to prices, times and features; and for each row that is left out, the reason why."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from floorwise.auction.bids import Bids
from floorwise.auction.strategies import BUDGET, STRATEGY
from floorwise.core.arrays import Floats, Ints, Keys, Mask, starts_of
from floorwise.read.columns.campaigns import read_strategies
from floorwise.read.columns.filler import filler_rows
from floorwise.read.columns.layouts import WHERE
from floorwise.read.columns.numbers import NO_PRICE, Numbers, read_numbers
from floorwise.read.columns.roles import Roles
from floorwise.read.columns.schema import LogSchema
from floorwise.read.columns.statuses import VOID, Statuses
from floorwise.read.gaps import SOLD_WITHOUT_PRICE
from floorwise.read.grouping.hashing import hash_together
from floorwise.read.options import PRICE_UNITS
from floorwise.read.sources.cells import Cells, Field, as_text, by_text, decoded, is_among, text_at, text_buffers

#: What ad SDKs give as the precision of a revenue that the network withheld, and that they then write as 0.
WITHHELD = ("unknown", "precision_unknown", "undefined", "0")
_HIGHEST = 1e100  # beyond this a price is a placeholder for infinity, and its square would overflow


class Fault(NamedTuple):
    """A row that stops the reading: its number among all, the error's code, and the message after its place."""

    number: int
    code: str
    message: str


class Reasons:
    """Why each row of a chunk is left out. The first reason that a row is given stands.

    A bid that is left out as ``not_demand`` still shows that its auction took place.
    """

    def __init__(self, count: int, not_demand: Collection[str]) -> None:
        self._not_demand = not_demand
        self.rows: dict[str, Mask] = {}
        self.is_used = np.ones(count, np.bool_)

    def add(self, reason: str, rows: Mask) -> None:
        """Leave those rows out, unless they already are."""
        if rows.any() and (rows := rows & self.is_used).any():
            self.rows[reason] = rows | self.rows.get(reason, False)
            self.is_used &= ~rows

    def overrule(self, reason: str, rows: Mask) -> None:
        """Leave those rows out, even if they would have stayed as part of their auction."""
        for kept in (self.rows[old] for old in self._not_demand if old in self.rows):
            self.is_used |= kept & rows
            kept &= ~rows
        self.add(reason, rows)

    @property
    def stays(self) -> Mask:
        """Which rows go on to be grouped: those in use, and those whose auction counts though their bid does not."""
        return reduce(
            np.logical_or, (self.rows[reason] for reason in self._not_demand if reason in self.rows), self.is_used
        )


@dataclass(frozen=True)
class Cleaned:
    """A chunk once it has been read.

    Attributes
    ----------
    rows : pyarrow.RecordBatch
        The rows to group. ``id`` hashes the auction's id, or the whole row if there is none. ``top`` is the bid, with
        one row for each bid. ``counted`` marks the rows that are in use, and ``unwanted`` those for which
        ``--where`` leaves out their whole auction. The others are those that the log has of
        ``second``, ``bids``, ``bidder``, ``won``, ``accepted``, ``revenue``, ``shown``, ``sold``, ``unpaid``, ``file``,
        ``number`` and the attributes of ``Auctions``; the mechanism's numbers; and each other column under
        ``column_key``.
    top : array
        The top bid of every row of the chunk, 0 for one that is left out.
    """

    rows: pa.RecordBatch
    top: Floats
    reasons: Reasons
    faults: list[Fault]


def column_key(column: Field) -> str:
    """Return what cleaned rows call a column that has no role."""
    return f"column{column.index}"


def clean(cells: Cells, ids: Keys, columns: list[Field], schema: LogSchema) -> Cleaned:
    """Read a chunk of a log that has these ``columns``. ``ids`` hash each row's auction id."""
    roles = schema.roles
    statuses = schema.layout.statuses
    reasons = Reasons(len(cells), ("deal", "ineligible-bid", *(() if statuses and statuses.is_of_lots else VOID)))
    prices, listed = _read_prices(cells, schema)
    if schema.layout.has_filler_rows:
        for reason, rows in filler_rows(cells, columns, roles.ids, np.isnan(prices["top"].values)).items():
            reasons.add(reason, rows)
    for reason, rows in schema.layout.left_out(cells).items():
        reasons.add(reason, rows)
    others = _read_others(cells, prices["top"].values > 0, schema)
    if roles.weight:
        reasons.overrule("bad-weight", ~((others["weight"] > 0) & (others["weight"] < _HIGHEST)))
    for name, numbers in prices.items():
        _check_prices(numbers, name if name in ("floor", "revenue") else "bid", reasons)
    rates = {name: schema.money.rates_for(cells, _price_columns(roles).get(name), name == "floor") for name in prices}
    _check_currencies(prices, rates, reasons)
    faults = list(_check_ids(cells, roles.ids))
    if statuses and (question := statuses.unknown_words(cells, reasons.is_used)):
        faults.append(
            Fault(cells.numbers[np.argmax(reasons.is_used & (statuses.read(cells) < 0))], "unknown-status", question)
        )
    if schema.placeholders:
        reasons.overrule("placeholder-id", np.isin(ids, np.array(list(schema.placeholders), np.uint64)))
    if roles.bid:
        reasons.overrule("missing-auction-id", ids == 0)
    elif "won" in others:
        reasons.add(SOLD_WITHOUT_PRICE, others["won"] & prices["top"].is_empty)

    per_unit = PRICE_UNITS[schema.options.money.price_unit][1]
    read = {name: _converted(numbers.values, rates[name], per_unit) for name, numbers in prices.items()}
    if roles.bid and schema.layout.deals(cells) is not None:
        read["deal"] = _zero_unless(
            read["top"], reasons.rows.get("deal", np.zeros(len(cells), np.bool_)) & (read["top"] <= _HIGHEST)
        )
    for name in read.keys() & {"top", "second"}:  # a floor or a revenue that is not stated stays unknown
        read[name] = _zero_unless(read[name], reasons.is_used)
    if listed:
        read["bids"] = _bid_lists(listed, rates["top"], per_unit, len(cells))
    if roles.paid:  # an outcome that cannot be read is no reason to drop a bid
        paid = read_numbers(cells[roles.paid], schema.marks[roles.paid]).values
        is_price = (paid >= 0) & (paid <= _HIGHEST)
        read["paid"] = np.where(is_price, _converted(paid, schema.money.rates_for(cells, roles.paid), per_unit), np.nan)
    if roles.strategy:
        read[f"number_{STRATEGY}"] = read_strategies(cells[roles.strategy])
    if roles.budget:
        budgets = read_numbers(cells[roles.budget], schema.marks[roles.budget]).values
        in_micros = 1e6 if per_unit > 1 else 1.0
        read[f"number_{BUDGET}"] = _converted(budgets, schema.money.rates_for(cells, roles.budget), in_micros)
    if least := schema.layout.least_floor:
        floors = read_numbers(cells[least]).values
        read["least_floor"] = _zero_unless(
            _converted(floors, schema.money.rates_for(cells, least, True), per_unit), None
        )
    read |= others
    read |= _in_the_rows_currency(read, cells, rates["top"], schema)
    faults += _check_bids(cells, read, roles)
    return Cleaned(_to_group(read, cells, ids, reasons, schema), read["top"], reasons, faults)


def _price_columns(roles: Roles) -> dict[str, Field]:
    columns = {"top": roles.bid or roles.top, "second": roles.second, "floor": roles.floor, "revenue": roles.revenue}
    return {name: column for name, column in columns.items() if column}


def _read_prices(cells: Cells, schema: LogSchema) -> tuple[dict[str, Numbers], tuple[Floats, Ints] | None]:
    """Return each column of prices. If a row lists its bids, also return them, highest first, and the row of each."""
    columns = _price_columns(schema.roles)
    prices = {name: read_numbers(cells[column], schema.marks[column], NO_PRICE) for name, column in columns.items()}
    if "floor" in prices:
        prices["floor"] = schema.layout.floor_cells(cells, prices["floor"])
    if "revenue" in prices and schema.roles.precision:
        is_withheld = is_among(cells[schema.roles.precision], WITHHELD) & (prices["revenue"].values == 0)
        prices["revenue"] = Numbers(
            np.where(is_withheld, np.nan, prices["revenue"].values), prices["revenue"].is_empty | is_withheld
        )
    if not schema.roles.bids:
        return prices, None
    bids, rows = _listed_bids(cells, schema)
    flaw = np.select([np.isnan(bids), bids < 0], [-2, -1], 0)  # such a bid comes first, and so spoils its row
    order = np.lexsort((-bids, flaw, rows))
    listed = Bids(bids[order], starts_of(np.bincount(rows, minlength=len(cells))))
    for rank, name in enumerate(("top", "second")):
        prices[name] = Numbers(listed.at_rank(rank, listed.amount, np.nan), listed.counts <= rank)
    return {"top": prices["top"], "second": prices["second"]} | prices, (listed.amount, rows[order])


def _listed_bids(cells: Cells, schema: LogSchema) -> tuple[Floats, Ints]:
    columns = schema.roles.bids
    if schema.lists:
        return schema.lists.read(cells[columns[0]])
    numbers = [read_numbers(cells[column], schema.marks[column], NO_PRICE) for column in columns]
    bids = np.column_stack([column.values for column in numbers])
    is_bid = ~np.column_stack([column.is_empty for column in numbers])
    if all(column.is_numeric for column in columns):  # in a dataframe, NaN is how a shorter row is padded
        is_bid &= ~np.isnan(bids)
    return bids[is_bid], np.nonzero(is_bid)[0]


def _bid_lists(listed: tuple[Floats, Ints], rates: Floats | float, per_unit: float, count: int) -> pa.Array:
    is_bid = listed[0] > 0
    bids = listed[0][is_bid]
    rows = listed[1][is_bid]
    amounts = _converted(bids, np.broadcast_to(rates, count)[rows], per_unit)
    return pa.ListArray.from_arrays(starts_of(np.bincount(rows, minlength=count)).astype(np.int32), amounts)


def _read_others(cells: Cells, is_priced: Mask, schema: LogSchema) -> dict[str, Any]:
    """Read every column that is not a price."""
    roles = schema.roles
    read: dict[str, Any] = {
        "won": schema.winners.read(cells) if schema.winners else schema.layout.won(cells),
        "accepted": schema.layout.accepted(cells),
        "shown": schema.layout.shown(cells),
    }
    if statuses := schema.layout.statuses:
        read |= _outcomes(statuses, cells, read["won"], is_priced, roles)
    measures = {f"number_{role}": column for role, column in roles.numbers.items()} | {"weight": roles.weight}
    for name, column in measures.items():
        read[name] = read_numbers(cells[column], schema.marks[column]).values if column else None
    if roles.time and schema.times:
        read["time"] = schema.times.read(cells[roles.time])
    read |= {column_key(reader.column): reader.read(cells) for reader in schema.columns}
    for name, column in (("bidder", roles.bidder), ("arm", roles.arm)):
        read[name] = as_text(cells[column]).dictionary_encode() if column else None
    return {name: values for name, values in read.items() if values is not None}


def _outcomes(statuses: Statuses, cells: Cells, won: Mask | None, is_priced: Mask, roles: Roles) -> dict[str, Any]:
    """Return what the statuses say of each row: whether it went unpaid, and whether its lot sold (1) or not (0)."""
    sold = np.select([statuses.having(cells, "sold", "unpaid"), statuses.having(cells, "unsold")], [1.0, 0.0], np.nan)
    outcomes = {"unpaid": statuses.having(cells, "unpaid"), "sold": sold}
    # A valid lot with a price has sold. One with a bid need not have, since the bid may lie under the floor.
    lists_bids = roles.second or roles.bids
    if roles.bid or won is not None or (lists_bids and not statuses.tells_of_sales):
        return outcomes
    return outcomes | {"won": (sold == 1) | (np.isnan(sold) & is_priced)}


def _in_the_rows_currency(
    read: Mapping[str, Any], cells: Cells, of_bids: Floats | float, schema: LogSchema
) -> dict[str, Any]:
    """Return each row's ``rate`` for its other columns of money, and those that are marked with another currency in
    its.
    """
    money = schema.money
    per_unit = PRICE_UNITS[schema.options.money.price_unit][1]
    if per_unit == 1 and {*money.rates.values()} <= {0.0, 1.0}:
        return {}
    marked = {
        column_key(reader.column): money.rates_for(cells, reader.column)
        for reader in schema.columns
        if reader.column in money.signed
    }
    known = [
        np.where(np.greater(rate, 0), rate, np.nan)
        for rate in (of_bids if money.is_by_auction else 1.0, *marked.values())
    ]
    rate = np.broadcast_to(reduce(lambda first, other: np.where(np.isnan(first), other, first), known), len(cells))
    converted = {key: read[key].to_numpy() * np.where(own == 0, 1.0, own / rate) for key, own in marked.items()}
    return converted | {"rate": rate / per_unit}


def _check_prices(numbers: Numbers, what: str, reasons: Reasons) -> None:
    values = numbers.values
    if len(values) and not (values.min() >= 0 and values.max() <= _HIGHEST):
        reasons.add(f"{what}-not-a-number", numbers.is_unreadable)
        reasons.add(f"infinite-{what}", np.abs(values) > _HIGHEST)
        reasons.add(f"negative-{what}", values < 0)


def _check_currencies(prices: Mapping[str, Numbers], rates: Mapping[str, Floats | float], reasons: Reasons) -> None:
    """Leave out prices that name no currency where the log has several, and the few in one that has no rate."""
    for name, rate in rates.items():
        if not np.all(rate > 0):
            is_priced = prices[name].values > 0
            reasons.add("missing-currency", is_priced & (rate == 0))
            reasons.add("stray-currency", is_priced & np.isnan(rate))


def _converted(prices: Floats, rates: Floats | float, per_unit: float) -> Floats:
    if per_unit == 1 and isinstance(rates, float) and rates == 1:
        return prices
    with np.errstate(invalid="ignore", over="ignore"):
        return prices * rates / per_unit


def _zero_unless(prices: Floats, kept: Mask | None) -> Floats:
    """Return the prices with 0 for any that is missing, negative or not ``kept``."""
    is_price = prices > 0
    return np.where(is_price if kept is None else is_price & kept, prices, 0.0)


def _check_ids(cells: Cells, ids: list[Field]) -> Iterator[Fault]:
    """Stop at an id that has lost digits to a floating-point number."""
    for column in ids:
        array = cells[column]
        if pa.types.is_floating(column.type):
            is_rounded = np.abs(array.to_numpy(zero_copy_only=False)) > 2 ** (24 if column.type.bit_width < 64 else 53)
        elif column.untyped and ord("+") in text_buffers(decoded(array))[1]:
            is_rounded = by_text(array, lambda text: bool(re.fullmatch(r"\d\.\d+[eE]\+1\d", text)))
        else:
            continue
        for row in np.flatnonzero(is_rounded)[:1]:
            yield Fault(
                cells.numbers[row],
                "bad-column",
                f"{column.name} was rounded to a floating-point number, so different auctions may share it. Export the "
                "ids as text or 64-bit integers.",
            )


def _check_bids(cells: Cells, read: Mapping[str, Any], roles: Roles) -> Iterator[Fault]:
    """Stop at a bid that lacks a number that the mechanism needs, and at a second bid above the top one."""
    top = read["top"]
    for role, column in roles.numbers.items():
        numbers = read[f"number_{role}"]
        for row in np.flatnonzero((top > 0) & ~((numbers >= 0) & (numbers <= _HIGHEST)))[:1]:
            cell = text_at(cells[column], row)[:60]
            yield Fault(
                cells.numbers[row],
                "bad-column",
                f"{column.name} is {repr(cell) if cell else 'missing'}. Every bid needs a {role} of at least "
                "0. Mend that "
                f"row, or pass --{role} none.",
            )
    if roles.top and roles.second:
        for row in np.flatnonzero(read["second"] > top)[:1]:
            yield Fault(
                cells.numbers[row],
                "second-above-top",
                f"the second bid ({roles.second.name} = {read['second'][row]:g}) is above the top bid "
                f"({roles.top.name} = "
                f"{top[row]:g}). Check that --top and --second are not swapped, or mend the row.",
            )


def _to_group(read: Mapping[str, Any], cells: Cells, ids: Keys, reasons: Reasons, schema: LogSchema) -> pa.RecordBatch:
    arrays = {name: values if isinstance(values, pa.Array) else pa.array(values) for name, values in read.items()}
    if not schema.roles.bid:
        content = [
            array for name, array in arrays.items() if name not in ("bids", "won", "paid", "sold", "unpaid", "rate")
        ]
        arrays["named"] = pa.array(ids != 0)
        ids = ids if ids.all() else np.where(ids == 0, hash_together(content, len(ids)), ids)
    elif cells.files is not None:
        arrays["file"] = pa.array(cells.files)
    arrays["id"] = pa.array(ids.view(np.int64))
    arrays["counted"] = pa.array(reasons.is_used)
    if schema.numbers_rows:
        arrays["number"] = pa.array(cells.numbers)
    stays = reasons.stays
    if (condition := schema.layout.condition) and condition.may_split:
        has_real_id = (ids != 0) & ~np.isin(ids, np.array(list(schema.placeholders), np.uint64))
        is_unwanted = reasons.rows.get(WHERE, False) & has_real_id & schema.layout.takes_part(cells)
        arrays["unwanted"] = pa.array(is_unwanted)
        stays = stays | is_unwanted
    rows = pa.record_batch(arrays)
    return rows if stays.all() else rows.filter(stays)
