"""Gain curves: what each auction earns and sells, as a function of its reserve r.

Any curve of straight pieces is a sum over *knots*::

    revenue(r) = sum of (level + slope * r) over the knots with r <= at

``KnottedCurves`` holds curves in that form. A second-price auction needs only two knots::

    revenue(r) = r [r <= top] + (second - r) [r <= second]

``GainCurves`` holds just those two bids. It is the fast path, and the form on which the algorithms of Mohri and
Muñoz Medina (2014) work. Both classes have the same methods, so a learner need not know which it was given.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from floorwise.auction.losses import second_price_revenue, sells
from floorwise.core.arrays import Floats, Ints, Mask, Rows, owners, starts_of, take_runs

if TYPE_CHECKING:  # the methods import the compiled loops themselves, so that loading a model needs no numba
    from floorwise.auction.curve_sums import Groups, PlacedCurves

#: Where a knot lies that holds at any reserve, however high. It is the most that ``in_units`` keeps.
ENDLESS = 1e30

_SAME_KINK = 1e-9  # kinks that differ by less than this share are taken for one
# With more knots than this, the mean curve is smooth. Its peak is then sought only near the best of a coarse grid.
_MOST_KNOTS_TO_TRY = 200_000
_COARSE_PRICES = 500
_BEST_COARSE_PRICES = 5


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
    """The knots of many auctions. Those of auction i lie from ``starts[i]`` up to ``starts[i + 1]``.

    At any reserve up to and including ``at``, a knot adds ``level + slope * reserve`` to its auction's revenue, and
    ``sales`` to the share sold.
    """

    starts: Ints
    at: Floats
    level: Floats
    slope: Floats
    sales: Floats

    def select(self, positions: Ints | Mask, starts: Ints) -> Knots:
        """Return the knots at those positions, parted into auctions by new ``starts``."""
        return Knots(starts, self.at[positions], self.level[positions], self.slope[positions], self.sales[positions])

    def join(self, other: Knots) -> Knots:
        """Return the knots of these auctions, and after them those of the other's."""
        return Knots(
            starts=np.append(self.starts[:-1], other.starts + self.starts[-1]),
            at=np.append(self.at, other.at),
            level=np.append(self.level, other.level),
            slope=np.append(self.slope, other.slope),
            sales=np.append(self.sales, other.sales),
        )


@dataclass(frozen=True)
class GainCurves:
    """The curves of second-price auctions with these two bids."""

    top: Floats
    second: Floats

    #: Whether the two bids say all there is to say, so that a model of bids, or a change to them, gives the curves.
    follows_from_two_bids: ClassVar[bool] = True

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

    def best_reserve(self, weight: Floats, cap: float = math.inf) -> float:
        """Return the single reserve, of at most ``cap``, that earns most."""
        from floorwise.auction.sweep import best_reserve

        return best_reserve(self.top, self.second, sample_weight=weight, cap=cap).reserve

    def add_gains(self, sums: np.ndarray, groups: Groups, prices: Floats, worth: Floats) -> None:
        """Add each auction's gain over no reserve to ``sums``, which has a row per group and a column per price.

        ``worth`` is what the seller gets from each auction if it does not sell.
        """
        from floorwise.auction import curve_sums

        curve_sums.add_pair_gains(groups, self.top, self.second, worth, prices, sums)

    def add_sales(self, sums: np.ndarray, group: Ints, weight: Floats, prices: Floats) -> None:
        """Add the weight that sells to ``sums``, which has a row per group and a column per price."""
        from floorwise.auction import curve_sums

        auction, at, share = self.sale_points()
        curve_sums.add_sales(group[auction], weight[auction] * share, at, prices, sums)

    def place(self, multiples: list[Floats], bases: Floats, weight: Floats) -> PlacedCurves:
        """Place the curves among lists of ``multiples``, each of one column of ``bases``, to sum them many times."""
        from floorwise.auction import curve_sums

        has_bid = self.top > 0
        return curve_sums.PlacedPairs(
            multiples=multiples,
            relative_bases=curve_sums.relative_bases(bases),
            weight=weight.astype(np.float32),
            top_cells=curve_sums.find_cells(self.top, has_bid, multiples, bases),
            second_cells=curve_sums.find_cells(self.second, has_bid, multiples, bases),
            second=curve_sums.relative_amounts(self.second, bases),
        )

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

    follows_from_two_bids: ClassVar[bool] = False

    @classmethod
    def traced(
        cls, top: Floats, second: Floats, kinks: list[Floats], outcome: Callable[[Floats], tuple[Floats, Floats]]
    ) -> KnottedCurves:
        """Find the curves by trying two reserves between each kink and the next. Above the highest, nothing sells.

        ``outcome`` gives each auction's revenue and its share sold, under a reserve for each.
        """
        falling = -np.sort(-np.column_stack([*kinks, np.zeros(len(top))]), axis=1)

        # A piece is a level, a slope and a share sold. A knot is the change from the piece above it to the one below.
        piece_above = np.zeros((3, len(top)))
        changes = list[Floats]()
        for high, low in pairwise(falling.T):
            has_width = high > low * (1 + _SAME_KINK)
            quarter = (high - low) / 4
            upper_revenue, sold = outcome(high - quarter)
            lower_revenue, _ = outcome(low + quarter)
            slope = (upper_revenue - lower_revenue) / np.where(has_width, 2 * quarter, 1.0)
            level = upper_revenue - slope * (high - quarter)
            piece = np.where(has_width, [level, slope, sold], piece_above)
            changes.append(piece - piece_above)
            piece_above = piece

        levels, slopes, sales = np.stack(changes, axis=2)
        return cls.of_rows(top, second, falling[:, :-1], levels, slopes, sales)

    @classmethod
    def of_rows(cls, top: Floats, second: Floats, *columns: Floats) -> KnottedCurves:
        """Build from the knots' ``at``, ``level``, ``slope`` and ``sales``, each with a row for each auction."""
        at, level, slope, sales = columns
        used = (at > 0) & np.any([level, slope, sales], axis=0)
        starts = starts_of(used.sum(axis=1))
        return cls(top, second, Knots(starts, at[used], level[used], slope[used], sales[used]))

    @cached_property
    def auction(self) -> Ints:
        """Each knot's auction."""
        return owners(self.knots.starts)

    def earned(self, floors: Floats | float) -> Floats:
        return self._sum_at(self.knots.level, self.knots.slope, floors)

    def sold(self, floors: Floats | float) -> Floats:
        return self._sum_at(self.knots.sales, np.empty(0), floors)

    def mean_earned(self, prices: Floats, weight: Floats) -> Floats:
        level, slope = self._sums_at_or_above(prices, weight, self.knots.level, self.knots.slope)
        return (level + slope * prices) / weight.sum()

    def total_sold(self, prices: Floats, weight: Floats) -> Floats:
        return self._sums_at_or_above(prices, weight, self.knots.sales)[0]

    def _sums_at_or_above(self, prices: Floats, weight: Floats, *values: Floats) -> list[Floats]:
        """Return, for each price, the weighted sums of these values over the knots at or above it."""
        # Knots are counted into the gaps between the prices, since there are far too many to sort.
        ordered = np.sort(prices)
        gap_of_knot = np.searchsorted(ordered, self.knots.at, "right")
        gap_of_price = np.searchsorted(ordered, prices, "right")
        knot_weight = weight[self.auction]

        sums = []
        for value in values:
            in_gap = np.bincount(gap_of_knot, knot_weight * value, len(prices) + 1)
            from_gap_up = np.cumsum(in_gap[::-1], dtype=float)[::-1]
            sums.append(from_gap_up[gap_of_price])
        return sums

    def best_reserve(self, weight: Floats, cap: float = math.inf) -> float:
        prices = np.append(0.0, np.clip(self.knots.at, 0.0, cap))
        if len(prices) > _MOST_KNOTS_TO_TRY:
            coarse = np.unique(prices[:: len(prices) // _COARSE_PRICES])
            is_promising_gap = np.zeros(len(coarse) + 1, np.bool_)
            for best in np.argsort(-self.mean_earned(coarse, weight))[:_BEST_COARSE_PRICES]:
                is_promising_gap[best : best + 2] = True
            prices = prices[is_promising_gap[np.searchsorted(coarse, prices)]]
        prices = np.unique(prices)
        return float(prices[np.argmax(self.mean_earned(prices, weight))])

    def add_gains(self, sums: np.ndarray, groups: Groups, prices: Floats, worth: Floats) -> None:
        from floorwise.auction import curve_sums

        starts, at, level, slope, sales = self.knots
        curve_sums.add_knot_gains(groups, starts, at, level, slope, sales, worth, prices, sums)

    def place(self, multiples: list[Floats], bases: Floats, weight: Floats) -> PlacedCurves:
        from floorwise.auction import curve_sums

        knots = self.knots
        knot_bases = bases[self.auction]
        return curve_sums.PlacedKnots(
            multiples=multiples,
            relative_bases=curve_sums.relative_bases(bases),
            weight=weight.astype(np.float32),
            cells=curve_sums.find_cells(knots.at, knots.at > 0, multiples, knot_bases),
            starts=knots.starts,
            level=curve_sums.relative_amounts(knots.level, knot_bases),
            slope=knots.slope,
            sales=knots.sales,
        )

    def sale_points(self) -> tuple[Rows, Floats, Floats]:
        return self.auction, self.knots.at, self.knots.sales

    def kinks(self) -> list[Floats]:
        at = self.knots.at
        starts = self.knots.starts[:-1]
        counts = np.diff(self.knots.starts)
        ranks = np.arange(counts.max(initial=0))[:, None]
        positions = np.minimum(starts + ranks, len(at) - 1)
        return list(at[positions] * (ranks < counts))  # an auction with fewer knots is padded with 0

    @property
    def peaks(self) -> Floats:
        return reduce(np.maximum, map(self.earned, self.kinks()), self.earned(0.0))

    def at_stake(self, floors: Floats) -> Floats:
        return self.earned(np.minimum(floors, self.top))

    def take(self, rows: Rows) -> KnottedCurves:
        positions, starts = take_runs(self.knots.starts, rows)
        return self._with(super().take(rows), self.knots.select(positions, starts))

    def where(self, chosen: Mask, other: GainCurves) -> GainCurves:
        assert isinstance(other, KnottedCurves)
        both = self.knots.join(other.knots)
        count = len(self.top)
        rows = np.arange(count) + np.where(chosen, 0, count)
        positions, starts = take_runs(both.starts, rows)
        return self._with(super().where(chosen, other), both.select(positions, starts))

    def without(self, void: Mask) -> KnottedCurves:
        kept = ~void[self.auction]
        knots = self.knots.select(kept, starts_of(kept)[self.knots.starts])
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

    def _sum_at(self, level: Floats, slope: Floats, floors: Floats | float) -> Floats:
        from floorwise.auction import curve_sums

        reserves = np.maximum(floors, np.zeros(len(self.top)))
        return curve_sums.sum_knots(self.knots.starts, self.knots.at, level, slope, reserves)

    @staticmethod
    def _with(summary: GainCurves, knots: Knots) -> KnottedCurves:
        return KnottedCurves(summary.top, summary.second, knots)
