"""Gain curves: what each auction earns and sells, as a function of its reserve r.

Any curve of straight pieces is a sum over *knots* of (level + slope r) [r <= at]. A second-price
auction needs only two: r [r <= top] + (second - r) [r <= second]. That pair is the fast path, on which the paper's
algorithms work.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from floorwise.auction.losses import second_price_revenue, sells
from floorwise.core.arrays import Floats, Ints, Mask, Rows, owners, starts_of, take_runs
from floorwise.core.compiled import kernel

#: Where a knot lies that holds at any reserve, however high. It is the most that ``in_units`` keeps.
ENDLESS = 1e30


def weight_at_or_above(values: Floats, weight: Floats, prices: Floats) -> Floats:
    """Return, for each price, the weight of the values that are at least that price."""
    order = np.argsort(values, kind="stable")
    tail = np.append(np.cumsum(weight[order][::-1])[::-1], 0.0)
    return tail[np.searchsorted(values[order], prices, side="left")]


def revenue_curve(prices: Floats, top: Floats, second: Floats, weight: Floats | None = None) -> Floats:
    """Return mean revenue at each reserve in ``prices``, in O((m + prices) log m).

    By appendix A.1, E Revenue(r) is the integral from r up of P[second > t], plus r P[top >= r]. The
    integral is E (second - r)+.
    """
    weight = np.ones(len(top)) if weight is None else weight
    prices = np.maximum(prices, 0.0)
    excess = weight_at_or_above(second, weight * second, prices)
    excess -= prices * weight_at_or_above(second, weight, prices)
    return (excess + prices * weight_at_or_above(top, weight, prices)) / weight.sum()


def in_units(prices: Floats, unit: float) -> Floats:
    """Divide by the unit and round to single precision, so that a rescaled log gives the very same numbers."""
    return np.minimum(prices / unit, ENDLESS).astype(np.float32).astype(np.float64)


class Knots(NamedTuple):
    """Up to the reserve ``at``, a knot adds ``level + slope * reserve`` to its auction's revenue, and ``sales`` to
    the share sold. The knots of auction i lie from ``starts[i]`` up to ``starts[i + 1]``."""

    starts: Ints
    at: Floats
    level: Floats
    slope: Floats
    sales: Floats


@dataclass(frozen=True)
class GainCurves:
    """The curves of second-price auctions with these two bids."""

    top: Floats
    second: Floats

    def earned(self, floors: Floats | float) -> Floats:
        """Return each auction's revenue under its floor."""
        return second_price_revenue(floors, self.top, self.second)

    def sold(self, floors: Floats | float) -> Floats | Mask:
        """Return the share of each auction's offer that sells under its floor."""
        return sells(floors, self.top)

    def mean_earned(self, prices: Floats, weight: Floats) -> Floats:
        """Return the mean revenue at each of these single floors."""
        return revenue_curve(prices, self.top, self.second, weight)

    def total_sold(self, prices: Floats, weight: Floats) -> Floats:
        """Return the weight that sells at each of these single floors."""
        auction, at, share = self.sale_points()
        return weight_at_or_above(at, weight[auction] * share, prices)

    def sale_points(self) -> tuple[Rows, Floats, Floats | Mask]:
        """Return the points past which sales are lost: each one's auction, its reserve, and the share at stake."""
        return slice(None), self.top, self.top > 0

    def kinks(self) -> list[Floats]:
        """Return, for each auction, the reserves at which its curve may jump or bend."""
        return [self.top, self.second]

    @property
    def peaks(self) -> Floats:
        """The most that any reserve earns in each auction."""
        return self.top

    def at_stake(self, floors: Floats) -> Floats:
        """Return about what each auction would lose if its floor just missed the sale."""
        return np.minimum(floors, self.top)

    def take(self, rows: Rows) -> GainCurves:
        """Return the curves of those auctions."""
        return GainCurves(self.top[rows], self.second[rows])

    def where(self, chosen: Mask, other: GainCurves) -> GainCurves:
        """Return these curves for the chosen auctions, and ``other`` ones of the same kind for the rest."""
        return GainCurves(np.where(chosen, self.top, other.top), np.where(chosen, self.second, other.second))

    def without(self, void: Mask) -> GainCurves:
        """Return the curves with nothing to earn in those auctions."""
        return GainCurves(self.top * ~void, self.second * ~void)

    def over(self, size: Floats) -> GainCurves:
        """Return the curves with each auction's prices divided by its ``size``."""
        return GainCurves(self.top / size, self.second / size)

    def in_units(self, unit: float) -> GainCurves:
        """Return the curves with prices as ``in_units`` gives them."""
        return GainCurves(in_units(self.top, unit), in_units(self.second, unit))

    def capped(self, cap: float) -> GainCurves:
        """Return the curves with nothing to gain from a reserve above ``cap``."""
        return GainCurves(np.minimum(self.top, cap), np.minimum(self.second, cap))

    def within_bids(self) -> GainCurves:
        """Return the curves up to the highest reserve at which any of them bends. Some rules sell at any reserve."""
        return self

    def above(self, worth: Floats) -> GainCurves:
        """Return what a reserve of ``worth + x`` earns beyond the worth of what it sells, as a curve in x."""
        return GainCurves(np.maximum(self.top - worth, 0.0), np.maximum(self.second - worth, 0.0))


@dataclass(frozen=True)
class KnottedCurves(GainCurves):
    """Curves of any shape. ``top`` and ``second`` are then only a summary, from which price levels are judged."""

    knots: Knots

    @classmethod
    def traced(
        cls, top: Floats, second: Floats, kinks: list[Floats], outcome: Callable[[Floats], tuple[Floats, Floats]]
    ) -> KnottedCurves:
        """Find the curves by trying two reserves between each kink and the next. Above the highest, nothing sells.

        ``outcome`` gives each auction's revenue and its share sold, under a reserve for each.
        """
        points = -np.sort(-np.column_stack([*kinks, np.zeros(len(top))]), axis=1)
        line = np.zeros((3, len(top)))
        steps = list[Floats]()
        for high, low in pairwise(points.T):
            is_wide = high > low * (1 + 1e-9)
            gap = (high - low) / 4
            upper, sold = outcome(high - gap)
            lower, _ = outcome(low + gap)
            slope = (upper - lower) / np.where(is_wide, 2 * gap, 1.0)
            below = np.where(is_wide, [upper - slope * (high - gap), slope, sold], line)
            line, steps = below, [*steps, below - line]
        return cls.of_rows(top, second, points[:, :-1], *np.stack(steps, axis=2))

    @classmethod
    def of_rows(cls, top: Floats, second: Floats, *columns: Floats) -> KnottedCurves:
        """Build from the knots' ``at``, ``level``, ``slope`` and ``sales``, each with a row for each auction."""
        used = (columns[0] > 0) & np.any(columns[1:], axis=0)
        return cls(top, second, Knots(starts_of(used.sum(axis=1)), *(column[used] for column in columns)))

    @cached_property
    def auction(self) -> Ints:
        """Each knot's auction."""
        return owners(self.knots.starts)

    def earned(self, floors: Floats | float) -> Floats:
        return self._summed(self.knots.level, self.knots.slope, floors)

    def sold(self, floors: Floats | float) -> Floats:
        return self._summed(self.knots.sales, np.empty(0), floors)

    def mean_earned(self, prices: Floats, weight: Floats) -> Floats:
        level, slope = self._reaching(prices, weight, self.knots.level, self.knots.slope)
        return (level + slope * prices) / weight.sum()

    def total_sold(self, prices: Floats, weight: Floats) -> Floats:
        return self._reaching(prices, weight, self.knots.sales)[0]

    def _reaching(self, prices: Floats, weight: Floats, *values: Floats) -> list[Floats]:
        """Return, for each price, the weighted sums of these values over the knots at or above it."""
        ordered = np.sort(prices)
        own = weight[self.auction]
        place = np.searchsorted(ordered, self.knots.at, "right")
        asked = np.searchsorted(ordered, prices, "right")
        return [
            np.cumsum(np.bincount(place, own * value, len(prices) + 1)[::-1], dtype=float)[::-1][asked]
            for value in values
        ]

    def sale_points(self) -> tuple[Rows, Floats, Floats]:
        return self.auction, self.knots.at, self.knots.sales

    def kinks(self) -> list[Floats]:
        at = self.knots.at
        starts = self.knots.starts[:-1]
        counts = np.diff(self.knots.starts)
        ranks = np.arange(counts.max(initial=0))[:, None]
        return list(at[np.minimum(starts + ranks, len(at) - 1)] * (ranks < counts))

    @property
    def peaks(self) -> Floats:
        return reduce(np.maximum, map(self.earned, self.kinks()), self.earned(0.0))

    def at_stake(self, floors: Floats) -> Floats:
        return self.earned(np.minimum(floors, self.top))

    def take(self, rows: Rows) -> KnottedCurves:
        positions, starts = take_runs(self.knots.starts, rows)
        return self._with(super().take(rows), Knots(starts, *(knot[positions] for knot in self.knots[1:])))

    def where(self, chosen: Mask, other: GainCurves) -> GainCurves:
        assert isinstance(other, KnottedCurves)
        ours = self.knots
        theirs = other.knots
        count = len(self.top)
        both = np.append(ours.starts[:-1], theirs.starts + ours.starts[-1])
        positions, starts = take_runs(both, np.arange(count) + count * ~chosen)
        arrays = (np.append(a, b)[positions] for a, b in zip(ours[1:], theirs[1:], strict=True))
        return self._with(super().where(chosen, other), Knots(starts, *arrays))

    def without(self, void: Mask) -> KnottedCurves:
        kept = ~void[self.auction]
        knots = Knots(starts_of(kept)[self.knots.starts], *(knot[kept] for knot in self.knots[1:]))
        return self._with(super().without(void), knots)

    def over(self, size: Floats) -> KnottedCurves:
        knots = self.knots
        own = size[self.auction]
        return self._with(super().over(size), knots._replace(at=knots.at / own, level=knots.level / own))

    def in_units(self, unit: float) -> KnottedCurves:
        knots = self.knots._replace(at=in_units(self.knots.at, unit), level=self.knots.level / unit)
        return self._with(super().in_units(unit), knots)

    def capped(self, cap: float) -> KnottedCurves:
        return self._with(super().capped(cap), self.knots._replace(at=np.minimum(self.knots.at, cap)))

    def within_bids(self) -> KnottedCurves:
        return self.capped(self.knots.at[self.knots.at < ENDLESS].max(initial=0))

    def above(self, worth: Floats) -> KnottedCurves:
        knots = self.knots
        own = worth[self.auction]
        level = knots.level + (knots.slope - knots.sales) * own
        return self._with(super().above(worth), knots._replace(at=knots.at - own, level=level))

    def gains_over(self, size: Floats) -> KnottedCurves:
        """Return the curves with what each auction earns divided by its ``size``, at the same reserves."""
        sizes = size[self.auction]
        return replace(self, knots=self.knots._replace(level=self.knots.level / sizes, slope=self.knots.slope / sizes))

    def _summed(self, level: Floats, slope: Floats, floors: Floats | float) -> Floats:
        from floorwise.auction.curves import sum_knots

        reserves = np.maximum(floors, np.zeros(len(self.top)))
        return sum_knots(self.knots.starts, self.knots.at, level, slope, reserves)

    @staticmethod
    def _with(summary: GainCurves, knots: Knots) -> KnottedCurves:
        return KnottedCurves(summary.top, summary.second, knots)


@kernel
def sum_knots(starts: Ints, at: Floats, level: Floats, slope: Floats, reserves: Floats) -> Floats:
    """Add up the knots that each auction's reserve does not pass. An empty ``slope`` is 0."""
    total = np.zeros(len(reserves))
    for i in range(len(reserves)):
        for j in range(starts[i], starts[i + 1]):
            total[i] += (level[j] + (slope[j] * reserves[i] if len(slope) else 0.0)) * (reserves[i] <= at[j])
    return total
