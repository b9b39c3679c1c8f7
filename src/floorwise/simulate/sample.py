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
from floorwise.simulate.markets import MARKETS, Market, Setting

START = np.datetime64("2026-01-01", "us")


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
        pairs[self.auction[rank < 2], rank[rank < 2]] = self.value[rank < 2]
        return pairs

    def rows(self) -> Table:
        """Return the log as a seller would have it: a row per bid, and an empty one where nobody bid."""
        silent = np.setdiff1d(np.arange(len(self.ids)), self.auction)
        auction = np.concatenate([self.auction, silent])
        order = np.argsort(auction, kind="stable")
        rank = np.concatenate([self.rank, np.full(len(silent), -1)])[order]
        seats = int(rank.max()) + 1
        seat = np.where(rank < 0, -1, (rank + auction[order]) % max(seats, 1))
        head: dict[str, Column] = {"auction_id": self.ids, "time": self.time}  # type: ignore[dict-item]
        table = Table(len(self.ids), head | self.features.columns).take(auction[order])
        bid = np.append(np.arange(len(self.value)), np.full(len(silent), -1))[order]
        seats_named = Categories.from_codes(seat, (f"buyer-{index}" for index in range(seats)))
        own = {name: take_or_missing(column, bid) for name, column in (self.per_bid | {"bid": self.value}).items()}
        return table.with_columns({BIDDER: seats_named} | own)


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
    rng = np.random.default_rng([seed, round(first_day * 1440)])
    seconds = np.sort(np.floor((first_day + days * rng.random(auctions)) * 86_400))
    world = np.random.default_rng(zlib.crc32(market.__name__.encode()))
    columns, demand = market(Setting(world, rng, seconds / 86_400))
    if shock:
        factor = rng.lognormal(0, shock, auctions)
        demand = Demand([replace(buyer, price=buyer.price * factor) for buyer in demand.buyers])
    drawn = [buyers.draw(rng) for buyers in demand.buyers]
    auction, value = (np.concatenate(part) for part in zip(*drawn, strict=True))
    value = np.maximum(value.round(6), 1e-6)
    order = np.lexsort((-value, auction))
    ids = int(rng.integers(1, 9000)) * 10**11 + np.arange(auctions)
    time = START + (seconds.astype(np.int64) * (DAY // 86_400)).astype("m8[us]")
    kind = np.repeat(np.arange(len(drawn)), [len(owners) for owners, _ in drawn])
    names = [buyer.name for buyer in demand.buyers]
    per_bid: dict[str, Column] = {BIDDER: Categories.from_codes(kind[order], names)} if any(names) else {}
    return Sample(ids, time, Table(auctions, columns), demand, auction[order], value[order], per_bid)
