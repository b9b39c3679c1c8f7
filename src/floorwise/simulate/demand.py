"""Who bids in each auction, and from that the exact expected revenue of any reserve."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from floorwise.core.arrays import Floats, Ints

_MULTIPLES = np.geomspace(0.004, 250, 140)
_GAUSS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
_ROWS = 2048


@dataclass(frozen=True)
class Buyers:
    """One kind of buyer. Each array has a value for each auction.

    Attributes
    ----------
    law : str
        How values spread around ``price``: ``lognormal`` (its median, with sd ``spread`` in logs),
        ``uniform`` (within ``spread`` times it either way), ``lomax`` (its scale, with tail index
        1 / ``spread``) or ``fixed``.
    presence : array
        The mean of a Poisson number of such buyers; or, with ``seats``, the chance that each seat is filled.
    name : str or None
        What the log calls this buyer, if it is one that comes again and again.
    """

    law: Literal["lognormal", "uniform", "lomax", "fixed"]
    price: Floats
    spread: Floats
    presence: Floats
    seats: int | None = None
    name: str | None = None

    def take(self, rows: slice | Ints) -> Buyers:
        """Return the buyers of those auctions."""
        return replace(self, price=self.price[rows], spread=self.spread[rows], presence=self.presence[rows])

    def survival(self, prices: Floats) -> Floats:
        """Return P[value >= price], for a row of prices per auction."""
        ratio = prices / self.price[:, None]
        spread = self.spread[:, None]
        if self.law == "lognormal":
            return ndtr(-np.log(np.maximum(ratio, 1e-300)) / spread)
        if self.law == "uniform":
            return np.clip((1 + spread - ratio) / (2 * spread), 0, 1)
        if self.law == "lomax":
            return (1 + ratio) ** (-1 / spread)
        return (prices <= self.price[:, None]).astype(np.float64)

    def none_or_one(self, prices: Floats) -> tuple[Floats, Floats]:
        """Return the chances that none, and that exactly one, of these buyers values the item at each price."""
        chance = self.presence[:, None] * self.survival(prices)
        if self.seats is None:
            none = np.exp(-chance)
            return none, chance * none
        return (1 - chance) ** self.seats, self.seats * chance * (1 - chance) ** (self.seats - 1)

    def kinks(self) -> list[Floats]:
        """Return the prices at which the law jumps or bends."""
        if self.law == "uniform":
            return [self.price * (1 - self.spread), self.price * (1 + self.spread)]
        return [self.price] if self.law == "fixed" else []

    def draw(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Return the auction and the value of each buyer who turns up."""
        counts = rng.poisson(self.presence) if self.seats is None else rng.binomial(self.seats, self.presence)
        auction = np.repeat(np.arange(len(counts)), counts)
        chance = 1 - rng.random(len(auction))
        price = self.price[auction]
        spread = self.spread[auction]
        if self.law == "lognormal":
            return auction, price * np.exp(-spread * ndtri(chance))
        if self.law == "uniform":
            return auction, price * (1 + spread - 2 * spread * chance)
        return auction, price * (chance**-spread - 1) if self.law == "lomax" else price


@dataclass(frozen=True)
class Demand:
    """All the buyers of a run of auctions. Kinds of buyer are independent, given the auction."""

    buyers: list[Buyers]

    def __len__(self) -> int:
        return len(self.buyers[0].price)

    def take(self, rows: slice | Ints) -> Demand:
        """Return the demand in those auctions."""
        return Demand([buyer.take(rows) for buyer in self.buyers])

    def reach(self, prices: Floats) -> tuple[Floats, Floats]:
        """Return P[top >= price] and P[second >= price], for a row of prices per auction."""
        none = np.ones_like(prices)
        one = np.zeros_like(prices)
        for buyer in self.buyers:
            its_none, its_one = buyer.none_or_one(prices)
            none, one = none * its_none, none * its_one + one * its_none
        return 1 - none, np.maximum(1 - none - one, 0.0)

    def revenue(self, reserves: Floats) -> Floats:
        """Return expected revenue by appendix A.1, for one reserve per auction or a row of them."""
        table = np.asarray(reserves, np.float64).reshape(len(self), -1)
        parts = [_Integral(self.take(rows)).revenue(table[rows]) for rows in self._parts()]
        return np.concatenate(parts).reshape(np.shape(reserves))

    def best_reserves(self) -> Floats:
        """Return the reserve that earns most in each auction."""
        return np.concatenate([_Integral(self.take(rows)).peak() for rows in self._parts()])

    def _parts(self) -> list[slice]:
        return [slice(start, start + _ROWS) for start in range(0, len(self), _ROWS)]


class _Integral:
    """The integral of P[second > t], by Gauss' rule between knots that include every kink."""

    def __init__(self, demand: Demand) -> None:
        self.demand = demand
        level = demand.buyers[0].price
        knots = [np.zeros(len(level)), *(level * multiple for multiple in _MULTIPLES)]
        for buyer in demand.buyers:
            knots += buyer.kinks()
            if buyer.law == "lognormal":  # narrow laws need knots of their own
                knots += [buyer.price * np.exp(buyer.spread * z) for z in np.linspace(-3.5, 3.5, 15)]
        self.knots = np.sort(np.column_stack(knots), axis=1)
        pieces = self._between(self.knots[:, :-1], self.knots[:, 1:])
        self.above = np.column_stack([np.cumsum(pieces[:, ::-1], axis=1)[:, ::-1], np.zeros(len(level))])

    def _between(self, low: Floats, high: Floats) -> Floats:
        return (high - low) * sum(self.demand.reach(low + node * (high - low))[1] for node in _GAUSS) / 2

    def revenue(self, reserves: Floats) -> Floats:
        reserves = np.maximum(reserves, 0.0)
        inside = np.minimum(reserves, self.knots[:, -1:])
        after = (self.knots[:, None, :] < inside[:, :, None]).sum(axis=2)
        excess = np.take_along_axis(self.above, after, 1)
        excess += self._between(inside, np.take_along_axis(self.knots, after, 1))
        return excess + reserves * self.demand.reach(reserves)[0]

    def peak(self) -> Floats:
        """Take the best knot, then close in on the best price around it."""
        prices = self.knots
        earned = self.above + self.knots * self.demand.reach(self.knots)[0]
        rows = np.arange(len(prices))
        for _ in range(8):
            at = earned.argmax(axis=1)
            best = prices[rows, at]
            low = np.where(prices < best[:, None], prices, 0.0).max(axis=1)
            high = np.where(prices > best[:, None], prices, prices[:, -1:]).min(axis=1)
            prices = np.column_stack([*np.linspace(low, best, 5)[:-1], *np.linspace(best, high, 5)])
            earned = self.revenue(prices)
        return prices[rows, earned.argmax(axis=1)]
