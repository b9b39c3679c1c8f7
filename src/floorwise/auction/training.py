"""What a learner is given: features, and a gain curve for each auction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.auction.curves import GainCurves
from floorwise.auction.payoff import Payoff
from floorwise.core.arrays import Floats, Keys, Mask, Rows, Times, weighted_quantile
from floorwise.core.columns import Table
from floorwise.core.dataset import Parts
from floorwise.core.draws import Draw


@dataclass(frozen=True)
class FullLog:
    """Every auction of a log that is too large for memory, of which a learner holds a sample.

    Attributes
    ----------
    parts, undrawn : Parts
        All the auctions, and those that are not in the sample.
    chance : array
        How likely each auction of the sample was to be drawn. Its weight is divided by that.
    """

    parts: Parts[TrainingSet]
    undrawn: Parts[TrainingSet]
    chance: Floats

    def then(self, step: Callable[[TrainingSet], TrainingSet]) -> FullLog:
        """Return the auctions with each part put through ``step``."""
        return FullLog(self.parts.then(step), self.undrawn.then(step), self.chance)


@dataclass(frozen=True)
class TrainingSet:
    """Auctions in an order of their own, each array with one entry per auction.

    Attributes
    ----------
    floor : array
        The floor that was in force, under which bids may be missing; 0 for none.
    unsold : array
        What the item is worth to the seller if it does not sell.
    keys : array
        What random splits and samples are drawn from. The seed is already mixed in.
    whole : FullLog or None
        If these are a sample of a larger log, the way to all of it.
    """

    features: Table
    curves: GainCurves
    weight: Floats
    floor: Floats
    unsold: Floats
    keys: Keys
    time: Times | None = None
    whole: FullLog | None = None

    def __len__(self) -> int:
        return len(self.top)

    @property
    def top(self) -> Floats:
        """The highest reserve at which each auction sells."""
        return self.curves.top

    @property
    def second(self) -> Floats:
        """The second bid of a second-price auction with the same curve, or the nearest."""
        return self.curves.second

    def take(self, rows: Rows) -> TrainingSet:
        """Return those auctions, apart from any whole log."""
        return TrainingSet(
            features=self.features.take(rows),
            curves=self.curves.take(rows),
            weight=self.weight[rows],
            floor=self.floor[rows],
            unsold=self.unsold[rows],
            keys=self.keys[rows],
            time=None if self.time is None else self.time[rows],
        )

    def then(self, step: Callable[[TrainingSet], TrainingSet]) -> TrainingSet:
        """Return the auctions put through ``step``, and likewise any larger log that they are a sample of."""
        return replace(step(self), whole=None if self.whole is None else self.whole.then(step))

    def draw(self, draw: Draw) -> Floats:
        """Return a number from [0, 1) for each auction. Those of different draws are independent."""
        return draw.of(self.keys)

    def at_most(self, count: int, draw: Draw) -> TrainingSet:
        """Return about ``count`` of the auctions, or all of them if there are no more."""
        return self if len(self) <= count else self.take(self.draw(draw) < count / len(self))

    def payoff(self, floors: Floats | float) -> Floats:
        """Return what the seller gets from each auction under these floors."""
        return Payoff(self.unsold).of(self.curves.earned(floors), self.curves.sold(floors))

    def payoff_curve(self, prices: Floats) -> Floats:
        """Return the seller's mean payoff at each of these single floors."""
        worth = self.weight * self.unsold
        kept = worth.sum() - self.curves.total_sold(prices, worth)
        return self.curves.mean_earned(prices, self.weight) + kept / self.weight.sum()

    def mean(self, values: Floats | Mask) -> float:
        """Return a weighted mean over the auctions."""
        return float((values * self.weight).sum() / self.weight.sum())

    def sell_rate(self, floors: Floats | float) -> float:
        """Return the share that sells under these floors."""
        return self.mean(self.curves.sold(floors))

    def sell_rate_curve(self, prices: Floats) -> Floats:
        """Return the share that sells at each of these single floors."""
        return self.curves.total_sold(prices, self.weight) / self.weight.sum()

    @cached_property
    def effective_size(self) -> float:
        """Kish's effective sample size: how many equally weighted auctions would say as much."""
        return float(self.weight.sum() ** 2 / (self.weight**2).sum())

    def price_unit(self) -> float:
        """Return a typical top bid. Learners divide by it, so that the log's unit cannot matter."""
        bid = self.top > 0
        return weighted_quantile(self.top[bid], self.weight[bid], 0.5) if bid.any() else 1.0

    def above_unsold(self) -> TrainingSet:
        """Return the same problem with nothing to gain from keeping the item, in floors less the unsold value."""
        return replace(self, curves=self.curves.above(self.unsold), unsold=np.zeros(len(self)))
