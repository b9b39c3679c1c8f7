"""Drawing a log from a market."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from floorwise.core.arrays import Floats, Ints, Times
from floorwise.core.columns import BIDDER, Categories, Column, Table, take_or_missing
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError, suggestion
from floorwise.simulate.demand import Demand
from floorwise.simulate.markets import MARKETS, Market, Setting, named

START = np.datetime64("2026-01-01", "us")
LEAST_BID = 1e-6  # values have six decimals, and none is 0
_MINUTES_IN_A_DAY = 1440
_SECONDS_IN_A_DAY = 86_400


@dataclass(frozen=True)
class Sample:
    """Simulated auctions in order of time, with the truth behind them.

    ``auction``, ``value`` and the columns ``per_bid`` have an entry for each bidder, by auction and then from the
    highest value down.
    """

    ids: Ints
    time: Times
    features: Table
    demand: Demand
    auction: Ints
    value: Floats
    per_bid: dict[str, Column] = field(default_factory=dict)

    @property
    def rank(self) -> Ints:
        """Each bidder's place in its auction, from 0."""
        return np.arange(len(self.auction)) - np.searchsorted(self.auction, self.auction)

    @property
    def bids(self) -> Floats:
        """The top two values of each auction, as an (n, 2) array."""
        pairs = np.zeros((len(self.ids), 2))
        rank = self.rank
        in_top_two = rank < 2
        pairs[self.auction[in_top_two], rank[in_top_two]] = self.value[in_top_two]
        return pairs

    def rows(self) -> Table:
        """Return the log as a seller would have it: a row per bid, and an empty one where nobody bid."""
        without_bids = np.setdiff1d(np.arange(len(self.ids)), self.auction)
        missing = np.full(len(without_bids), -1)
        auction = np.concatenate([self.auction, without_bids])
        order = np.argsort(auction, kind="stable")
        auction = auction[order]
        bid = np.concatenate([np.arange(len(self.value)), missing])[order]
        rank = np.concatenate([self.rank, missing])[order]

        # Unless the market names its buyers, names rotate from one auction to the next, so that none tells a rank.
        seats = int(rank.max()) + 1
        seat = np.where(rank < 0, -1, (rank + auction) % max(seats, 1))
        bid_columns: dict[str, Column] = {BIDDER: named(seat, "buyer", seats)}
        for name, column in (self.per_bid | {"bid": self.value}).items():
            bid_columns[name] = take_or_missing(column, bid)

        head: dict[str, Column] = {"auction_id": self.ids, "time": self.time}  # type: ignore[dict-item]
        return Table(len(self.ids), head | self.features.columns).take(auction).with_columns(bid_columns)


def draw(
    market: str | Market, auctions: int, seed: int = 0, days: float = 28, first_day: float = 0, shock: float = 0.0
) -> Sample:
    """Draw auctions spread over ``days``, from ``first_day`` days after the start of 2026.

    ``shock`` is the sd, in logs, of a factor on each auction's values that its bidders see and the log does not.
    """
    if isinstance(market, str):
        if market not in MARKETS:
            raise InputError("bad-option", f"There is no market {market!r}. {suggestion(market, MARKETS)}")
        market = MARKETS[market]

    rng = np.random.default_rng([seed, round(first_day * _MINUTES_IN_A_DAY)])
    world = np.random.default_rng(zlib.crc32(market.__name__.encode()))  # the same for every seed
    seconds = np.sort(np.floor((first_day + days * rng.random(auctions)) * _SECONDS_IN_A_DAY))
    columns, demand = market(Setting(world, rng, seconds / _SECONDS_IN_A_DAY))
    if shock:
        factor = rng.lognormal(0, shock, auctions)
        demand = Demand([replace(buyer, price=buyer.price * factor) for buyer in demand.buyers])

    auction, value, kind = demand.draw(rng)
    value = np.maximum(value.round(6), LEAST_BID)
    order = np.lexsort((-value, auction))
    per_bid: dict[str, Column] = {}
    names = [buyer.name for buyer in demand.buyers]
    if any(names):
        per_bid[BIDDER] = Categories.from_codes(kind[order], names)

    first_id = int(rng.integers(1, 9000)) * 10**11  # so that two samples seldom share an id
    microseconds = seconds.astype(np.int64) * (DAY // _SECONDS_IN_A_DAY)
    return Sample(
        ids=first_id + np.arange(auctions),
        time=START + microseconds.astype("m8[us]"),
        features=Table(auctions, columns),
        demand=demand,
        auction=auction[order],
        value=value[order],
        per_bid=per_bid,
    )
