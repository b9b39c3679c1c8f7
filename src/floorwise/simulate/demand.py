"""Who bids in each auction, and from that the exact expected revenue of any reserve.

In a second-price auction whose bidders bid their values, a reserve r earns on average

    r P[top >= r] + the integral of P[second > t] from r upward.

Both chances follow from the buyers' value distributions, since buyers are independent given the auction.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from floorwise.core.arrays import Floats, Ints

Distribution = Literal["lognormal", "uniform", "lomax", "fixed"]

_KNOT_MULTIPLES = np.geomspace(0.004, 250, 140)  # of the first buyer's price
_KNOT_Z_SCORES = np.linspace(-3.5, 3.5, 15)  # of each lognormal buyer, whose values may lie between two of those
_GAUSS_NODES = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)  # the two-point Gauss-Legendre rule, on 0 to 1
_REFINEMENTS = 8  # of the best reserve, each on a grid four times as fine
_CHUNK = 2048  # auctions at a time, which bounds the memory


@dataclass(frozen=True)
class Buyers:
    """One kind of buyer. Each array has a value for each auction.

    Attributes
    ----------
    distribution : str
        How values spread around ``price``: ``lognormal`` (its median, with sd ``spread`` in logs),
        ``uniform`` (within ``spread`` times it either way), ``lomax`` (its scale, with tail index
        1 / ``spread``) or ``fixed``.
    presence : array
        The mean of a Poisson number of such buyers; or, with ``seats``, the chance that each seat is filled.
    name : str or None
        What the log calls this buyer, if it is one that comes again and again.
    """

    distribution: Distribution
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
        if self.distribution == "lognormal":
            return ndtr(-np.log(np.maximum(ratio, 1e-300)) / spread)
        if self.distribution == "uniform":
            return np.clip((1 + spread - ratio) / (2 * spread), 0, 1)
        if self.distribution == "lomax":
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
        """Return the prices at which the survival function jumps or bends."""
        if self.distribution == "uniform":
            return [self.price * (1 - self.spread), self.price * (1 + self.spread)]
        return [self.price] if self.distribution == "fixed" else []

    def draw(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Return the auction and the value of each buyer who turns up."""
        counts = rng.poisson(self.presence) if self.seats is None else rng.binomial(self.seats, self.presence)
        auction = np.repeat(np.arange(len(counts)), counts)
        # Each value is drawn by inverting the survival function.
        chance = 1 - rng.random(len(auction))
        price = self.price[auction]
        spread = self.spread[auction]
        if self.distribution == "lognormal":
            return auction, price * np.exp(-spread * ndtri(chance))
        if self.distribution == "uniform":
            return auction, price * (1 + spread - 2 * spread * chance)
        if self.distribution == "lomax":
            return auction, price * (chance**-spread - 1)
        return auction, price


@dataclass(frozen=True)
class Demand:
    """All the buyers of a run of auctions. Kinds of buyer are independent, given the auction."""

    buyers: list[Buyers]

    def __len__(self) -> int:
        return len(self.buyers[0].price)

    def take(self, rows: slice | Ints) -> Demand:
        """Return the demand in those auctions."""
        return Demand([buyer.take(rows) for buyer in self.buyers])

    def draw(self, rng: np.random.Generator) -> tuple[Ints, Floats, Ints]:
        """Return the auction, the value and the kind of each buyer who turns up."""
        auctions = []
        values = []
        for buyer in self.buyers:
            auction, value = buyer.draw(rng)
            auctions.append(auction)
            values.append(value)
        kind = np.repeat(np.arange(len(self.buyers)), [len(auction) for auction in auctions])
        return np.concatenate(auctions), np.concatenate(values), kind

    def top_two_survival(self, prices: Floats) -> tuple[Floats, Floats]:
        """Return P[top >= price] and P[second >= price], for a row of prices per auction."""
        # The chances that no value, and that exactly one, reaches the price among the buyers so far.
        none = np.ones_like(prices)
        one = np.zeros_like(prices)
        for buyer in self.buyers:
            its_none, its_one = buyer.none_or_one(prices)
            one = none * its_one + one * its_none
            none = none * its_none
        return 1 - none, np.maximum(1 - none - one, 0.0)

    def revenue(self, reserves: Floats) -> Floats:
        """Return the expected revenue of one reserve per auction or a row of them."""
        table = np.asarray(reserves, np.float64).reshape(len(self), -1)
        parts = [_RevenueCurve(self.take(rows)).revenue(table[rows]) for rows in self._chunks()]
        return np.concatenate(parts).reshape(np.shape(reserves))

    def best_reserves(self) -> Floats:
        """Return the reserve that earns most in each auction."""
        return np.concatenate([_RevenueCurve(self.take(rows)).peak() for rows in self._chunks()])

    def _chunks(self) -> list[slice]:
        return [slice(start, start + _CHUNK) for start in range(0, len(self), _CHUNK)]


class _RevenueCurve:
    """Each auction's expected revenue, as a function of the reserve.

    P[second > t] is integrated by Gauss' rule, between knots that include every kink. ``above`` has the integral from
    each knot upward.
    """

    def __init__(self, demand: Demand) -> None:
        self.demand = demand
        level = demand.buyers[0].price
        zeros = np.zeros(len(level))
        knots = [zeros, *(level * multiple for multiple in _KNOT_MULTIPLES)]
        for buyer in demand.buyers:
            knots += buyer.kinks()
            if buyer.distribution == "lognormal":
                knots += [buyer.price * np.exp(buyer.spread * z) for z in _KNOT_Z_SCORES]
        self.knots = np.sort(np.column_stack(knots), axis=1)

        pieces = self._integrate(self.knots[:, :-1], self.knots[:, 1:])
        from_the_top = np.cumsum(pieces[:, ::-1], axis=1)
        self.above = np.column_stack([from_the_top[:, ::-1], zeros])

    def _integrate(self, low: Floats, high: Floats) -> Floats:
        width = high - low
        heights = [self.demand.top_two_survival(low + node * width)[1] for node in _GAUSS_NODES]
        return width * sum(heights) / 2

    def _sell_rate(self, reserves: Floats) -> Floats:
        return self.demand.top_two_survival(reserves)[0]

    def revenue(self, reserves: Floats) -> Floats:
        """Return the expected revenue of a row of reserves per auction."""
        reserves = np.maximum(reserves, 0.0)
        within_knots = np.minimum(reserves, self.knots[:, -1:])
        next_knot = (self.knots[:, None, :] < within_knots[:, :, None]).sum(axis=2)
        integral = np.take_along_axis(self.above, next_knot, 1)
        integral += self._integrate(within_knots, np.take_along_axis(self.knots, next_knot, 1))
        return integral + reserves * self._sell_rate(reserves)

    def peak(self) -> Floats:
        """Return each auction's best reserve: take the best knot, then close in between its neighbours."""
        prices = self.knots
        earned = self.above + self.knots * self._sell_rate(self.knots)
        rows = np.arange(len(prices))
        for _ in range(_REFINEMENTS):
            best = prices[rows, earned.argmax(axis=1)]
            below = np.where(prices < best[:, None], prices, 0.0).max(axis=1)
            above = np.where(prices > best[:, None], prices, prices[:, -1:]).min(axis=1)
            # The best price so far stays on the grid, since a peak may be a jump.
            prices = np.column_stack([*np.linspace(below, best, 5)[:-1], *np.linspace(best, above, 5)])
            earned = self.revenue(prices)
        return prices[rows, earned.argmax(axis=1)]
