"""Cells to prices, times and features; and for each row that is left out, the reason why."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.auction.strategies import BUDGET, STRATEGY
from floorwise.core.arrays import Floats, Keys, Mask
from floorwise.core.numbers import LARGEST_NUMBER
from floorwise.read.columns.campaigns import read_strategies
from floorwise.read.columns.faults import Fault, check_bids, check_ids, check_statuses
from floorwise.read.columns.filler import filler_rows
from floorwise.read.columns.layouts import WHERE
from floorwise.read.columns.numbers import read_numbers
from floorwise.read.columns.prices import Prices
from floorwise.read.columns.roles import Roles
from floorwise.read.columns.schema import LogSchema
from floorwise.read.columns.statuses import VOID, Statuses
from floorwise.read.gaps import SOLD_WITHOUT_PRICE
from floorwise.read.grouping.hashing import hash_together
from floorwise.read.sources.cells import Cells, Field, as_text

#: What the hash of a row without an id leaves out.
_NOT_HASHED = ("bids", "won", "paid", "sold", "unpaid", "rate")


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
        if not rows.any():
            return
        rows = rows & self.is_used
        if rows.any():
            self.rows[reason] = rows | self.rows.get(reason, False)
            self.is_used &= ~rows

    def overrule(self, reason: str, rows: Mask) -> None:
        """Leave those rows out, even if they would have stayed as part of their auction."""
        for kept in self._rows_without_demand():
            self.is_used |= kept & rows
            kept &= ~rows
        self.add(reason, rows)

    @property
    def stays(self) -> Mask:
        """Which rows go on to be grouped: those in use, and those whose auction counts though their bid does not."""
        return reduce(np.logical_or, self._rows_without_demand(), self.is_used)

    def _rows_without_demand(self) -> list[Mask]:
        return [self.rows[reason] for reason in self._not_demand if reason in self.rows]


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
        ``number`` and the attributes of ``Auctions``; the mechanism's numbers; and each other column under its
        reader's ``key``.
    top : array
        The top bid of every row of the chunk, 0 for one that is left out.
    """

    rows: pa.RecordBatch
    top: Floats
    reasons: Reasons
    faults: list[Fault]


def clean(cells: Cells, ids: Keys, columns: list[Field], schema: LogSchema) -> Cleaned:
    """Read a chunk of a log that has these ``columns``. ``ids`` hash each row's auction id."""
    roles = schema.roles
    layout = schema.layout
    prices = Prices(cells, schema)
    top = prices.numbers["top"]

    # A row keeps its first reason, so the order of these steps decides how it is counted.
    reasons = _drop_unwanted_rows(cells, columns, np.isnan(top.values), schema)
    others = _read_others(cells, top.values > 0, schema)
    if roles.weight:
        reasons.overrule("bad-weight", ~((others["weight"] > 0) & (others["weight"] < LARGEST_NUMBER)))
    _drop_bad_prices(prices, reasons)

    faults = list(check_ids(cells, roles.ids))
    if layout.statuses:
        faults += check_statuses(cells, layout.statuses, reasons.is_used)

    if schema.placeholders:
        reasons.overrule("placeholder-id", _is_placeholder(ids, schema))
    if roles.bid:
        reasons.overrule("missing-auction-id", ids == 0)
    elif "won" in others:
        reasons.add(SOLD_WITHOUT_PRICE, others["won"] & top.is_empty)

    # A row without an id is known by the hash of these columns, so their order must not change.
    read = prices.convert(reasons.is_used, is_deal=reasons.rows.get("deal"))
    if roles.strategy:
        read[f"number_{STRATEGY}"] = read_strategies(cells[roles.strategy])
    if roles.budget:
        read[f"number_{BUDGET}"] = prices.read_budgets(roles.budget)
    if layout.least_floor:
        read["least_floor"] = prices.read_least_floors(layout.least_floor)
    read |= others
    read |= prices.convert_features(read)

    faults += check_bids(cells, read, roles)
    return Cleaned(_rows_to_group(read, cells, ids, reasons, schema), read["top"], reasons, faults)


def _drop_unwanted_rows(cells: Cells, columns: list[Field], lacks_bid: Mask, schema: LogSchema) -> Reasons:
    """Return the reasons of the rows that hold no data, that ``--where`` rejects, or that are no open demand."""
    layout = schema.layout
    not_demand = ["deal", "ineligible-bid"]
    if not (layout.statuses and layout.statuses.is_of_lots):  # a void lot is no auction, but a void bid shows one
        not_demand += VOID

    reasons = Reasons(len(cells), not_demand)
    if layout.has_filler_rows:
        for reason, rows in filler_rows(cells, columns, schema.roles.ids, lacks_bid).items():
            reasons.add(reason, rows)
    for reason, rows in layout.left_out(cells).items():
        reasons.add(reason, rows)
    return reasons


def _drop_bad_prices(prices: Prices, reasons: Reasons) -> None:
    """Leave out the rows with a price that is no finite, non-negative number, or whose currency is unknown."""
    for name, numbers in prices.numbers.items():
        values = numbers.values
        if len(values) and not (values.min() >= 0 and values.max() <= LARGEST_NUMBER):  # NaN fails this too
            what = name if name in ("floor", "revenue") else "bid"
            reasons.add(f"{what}-not-a-number", numbers.is_unreadable)
            reasons.add(f"infinite-{what}", np.abs(values) > LARGEST_NUMBER)
            reasons.add(f"negative-{what}", values < 0)

    for name, rate in prices.rates.items():
        if not np.all(rate > 0):
            is_priced = prices.numbers[name].values > 0
            reasons.add("missing-currency", is_priced & (rate == 0))
            reasons.add("stray-currency", is_priced & np.isnan(rate))


def _is_placeholder(ids: Keys, schema: LogSchema) -> Mask:
    return np.isin(ids, np.array(list(schema.placeholders), np.uint64))


def _read_others(cells: Cells, is_priced: Mask, schema: LogSchema) -> dict[str, Any]:
    """Read every column that is not a price."""
    roles = schema.roles
    read: dict[str, Any] = {
        "won": schema.winners.read(cells) if schema.winners else schema.layout.won(cells),
        "accepted": schema.layout.accepted(cells),
        "shown": schema.layout.shown(cells),
    }
    if statuses := schema.layout.statuses:
        read |= _read_statuses(statuses, cells, read["won"], is_priced, roles)

    measures = {f"number_{role}": column for role, column in roles.numbers.items()} | {"weight": roles.weight}
    for name, column in measures.items():
        read[name] = read_numbers(cells[column], schema.marks[column]).values if column else None
    if roles.time and schema.times:
        read["time"] = schema.times.read(cells[roles.time])
    read |= {reader.key: reader.read(cells) for reader in schema.columns}
    for name, column in (("bidder", roles.bidder), ("arm", roles.arm)):
        read[name] = as_text(cells[column]).dictionary_encode() if column else None
    return {name: values for name, values in read.items() if values is not None}


def _read_statuses(statuses: Statuses, cells: Cells, won: Mask | None, is_priced: Mask, roles: Roles) -> dict[str, Any]:
    """Return what the statuses say of each row: whether it went unpaid, and whether its lot sold (1) or not (0)."""
    sold = np.select([statuses.having(cells, "sold", "unpaid"), statuses.having(cells, "unsold")], [1.0, 0.0], np.nan)
    outcomes = {"unpaid": statuses.having(cells, "unpaid"), "sold": sold}
    # A valid lot with a price has sold. One with a bid need not have, since the bid may lie under the floor.
    lists_bids = roles.second or roles.bids
    if roles.bid or won is not None or (lists_bids and not statuses.tells_of_sales):
        return outcomes
    return outcomes | {"won": (sold == 1) | (np.isnan(sold) & is_priced)}


def _rows_to_group(
    read: Mapping[str, Any], cells: Cells, ids: Keys, reasons: Reasons, schema: LogSchema
) -> pa.RecordBatch:
    """Return the rows that go on to be grouped, with the columns that grouping needs."""
    arrays = {name: values if isinstance(values, pa.Array) else pa.array(values) for name, values in read.items()}
    if not schema.roles.bid:
        content = [array for name, array in arrays.items() if name not in _NOT_HASHED]
        arrays["has_id"] = pa.array(ids != 0)
        if not ids.all():
            ids = np.where(ids == 0, hash_together(content, len(ids)), ids)
    elif cells.files is not None:
        arrays["file"] = pa.array(cells.files)
    arrays["id"] = pa.array(ids.view(np.int64))
    arrays["counted"] = pa.array(reasons.is_used)
    if schema.numbers_rows:
        arrays["number"] = pa.array(cells.numbers)

    stays = reasons.stays
    condition = schema.layout.condition
    if condition and condition.may_split:  # a row that fails must reach grouping, to take its auction with it
        has_real_id = (ids != 0) & ~_is_placeholder(ids, schema)
        is_unwanted = reasons.rows.get(WHERE, False) & has_real_id & schema.layout.takes_part(cells)
        arrays["unwanted"] = pa.array(is_unwanted)
        stays = stays | is_unwanted

    rows = pa.record_batch(arrays)
    return rows if stays.all() else rows.filter(stays)
