"""Bidders' values from a first-price log.

Each bid is standardised, so that auctions with unlike prices and floors can be pooled::

    u = log((bid - floor) / scale)

The scale is the price level, times the usual margin over a floor of that height. Within each group of auctions with a
like floor and a like number of bidders, ``inversion.py`` then turns u into a value.

Assumptions: values are private and independent, given the features, and the features only scale them. ``findings``
reports where the log shows otherwise.

Source: Guerre, Perrigne and Vuong (2000).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves, in_units
from floorwise.auction.training import TrainingSet
from floorwise.bidders.first_price.inversion import InverseBidFunction, ReverseHazard
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.booster import boost_level
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import make_inputs
from floorwise.core.arrays import Floats, Ints, Mask, Rows, mix
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding

_FEWEST_CONTESTED = 40  # auctions in a group; with fewer, a bid is taken for its value
_GROUP_SIZE = 1200  # contested auctions, at least
_COMMON_COUNT = 200  # auctions; larger numbers of bidders join the largest number that is this common
_CROWD_STEP = 0.2  # in logs: auctions whose expected numbers of bids are this close are alike
_LEAST_CROWD = 0.1
_MOST_FLOOR_BANDS = 16
_LABELS_PER_CROWD = 100  # leaves room for the floor bands in a group's label
_MOST_RIVALS_EFFECT = 8  # bidders; more are taken to raise bids no further
_MOST_CROWD = 30.0  # bids; the level model takes the log of exp(count), which must stay finite

_FEWEST_FOR_TREND = 400  # bids over a floor
_BIDS_PER_KNOT = 200
_MOST_KNOTS = 20
_FEWEST_TIES = 5  # equal bids that make a round price
_BIDS_PER_TIE = 5000  # in a large log, it takes one bid in so many

_LEAST_RECOVERED = 0.8  # of the bids
_MOST_ADJUSTED = 0.1  # of the bins may have values that had to be made to rise
_LEAST_CORRELATION = 0.05  # between rivals' bids that is worth a warning
_CORRELATION_Z = 3
_FEWEST_FOR_CORRELATION = 30  # contested auctions


class Context(NamedTuple):
    """What the features say of each auction, out of fold: its price level, and how many bids it draws."""

    level: Floats
    crowd: Floats

    def take(self, rows: Rows) -> Context:
        """Return that of those auctions."""
        return Context(self.level[rows], self.crowd[rows])


def fit_context(auctions: TrainingSet, bids: Bids, sees_rivals: bool) -> Context:
    """Fit the level on the mean log of all an auction's bids, and the crowd on their number."""
    count = np.bincount(bids.auction, minlength=len(auctions))
    unit = auctions.price_unit()
    log_bids = np.log(in_units(bids.amount, unit) + 1e-30)
    mean_log = np.bincount(bids.auction, log_bids, len(auctions)) / np.maximum(count, 1)
    if sees_rivals:  # bids then rise with the number of bidders, which is no feature
        sizes = np.minimum(count, _MOST_RIVALS_EFFECT)
        mean_by_size = np.bincount(sizes, mean_log) / np.maximum(np.bincount(sizes), 1)
        mean_log = mean_log - mean_by_size[sizes]

    # The level model regresses the log of the top bid, so each target is passed as a top bid.
    inputs = make_inputs(auctions)
    fold = fold_of(auctions)
    no_second = np.zeros(len(auctions))
    weight = auctions.weight * np.maximum(count, 1)
    mean_bids = np.exp(mean_log) * _shows_values(count, sees_rivals)
    means = replace(auctions, curves=GainCurves(mean_bids, no_second), weight=weight / weight.mean())
    level = boost_level(means, inputs, fit_level(means, inputs, fold)).held_out

    crowds = replace(auctions, curves=GainCurves(np.exp(np.minimum(count, _MOST_CROWD)), no_second), time=None)
    crowd = fit_level(crowds, inputs, fold).held_out.astype(np.float64)
    return Context(level * unit, crowd)


def _shows_values(count: Ints, sees_rivals: bool) -> Mask:
    """Mark the auctions whose bids depend on values. A bidder who knows that it is alone just bids the floor."""
    return count >= (2 if sees_rivals else 1)


@dataclass(frozen=True)
class _Group:
    """Like auctions: the evidence on rival bids, the rows of their top two bids, and how many rivals those face."""

    hazard: ReverseHazard
    rows: Ints
    rivals: Ints


class RecoveredValues:
    """The top two values of each auction. A bid at or under the floor is taken for its value."""

    def __init__(self, auctions: TrainingSet, bids: Bids, context: Context, sees_rivals: bool) -> None:
        self._sees_rivals = sees_rivals
        self._auctions = auctions
        self._bids = bids
        self._rank = bids.rank
        floor = auctions.floor[bids.auction]
        self._is_above_floor = bids.amount > floor * (1 + 1e-9)
        self._count = np.bincount(bids.auction, bids.amount >= floor, len(auctions)).astype(np.int64)

        log_margin = self._log_margins(context.level)
        trend = _margin_trend(log_margin, bids.auction, auctions.floor / context.level)
        self._scale = context.level * np.exp(trend)
        self._u = log_margin - trend[bids.auction]

        labels = self._label_groups(context)
        self._label = labels[bids.auction]
        groups = [self._gather(label) for label in np.unique(labels)]
        self._groups = [group for group in groups if group is not None]

    def _log_margins(self, level: Floats) -> Floats:
        """Return log((bid - floor) / level), and minus infinity for a bid that is not above its floor."""
        bids = self._bids
        floor = self._auctions.floor[bids.auction]
        keys = mix(self._auctions.keys[bids.auction], self._rank.astype(np.uint64))
        jittered = _jitter_ties(bids.amount, Draw.TIED_BIDS.of(keys))
        margin = np.maximum(jittered - floor, (bids.amount - floor) / 100)  # jitter must not push it under the floor
        margin = np.where(self._is_above_floor, margin, 1.0)
        return np.where(self._is_above_floor, np.log(margin / level[bids.auction]), -np.inf)

    def _label_groups(self, context: Context) -> Ints:
        """Label each auction by its number of bidders, seen or expected, and then by how high its floor is."""
        floor = self._auctions.floor
        is_contested = self._count > 1
        if self._sees_rivals:
            common_counts = np.flatnonzero(np.bincount(self._count) >= _COMMON_COUNT)
            crowd = np.minimum(self._count, common_counts.max(initial=2))
        else:
            steps = np.log(np.maximum(context.crowd, _LEAST_CROWD)) / _CROWD_STEP
            crowd = _merge_small_steps(steps, is_contested)

        labels = crowd * _LABELS_PER_CROWD
        for size in np.unique(crowd[floor > 0]):
            rows = (crowd == size) & (floor > 0)
            bands = min(int(is_contested[rows].sum()) // _GROUP_SIZE, _MOST_FLOOR_BANDS)
            labels[rows] += 1 + _quantile_bins((floor / context.level)[rows], bands)
        return labels

    def _gather(self, label: int) -> _Group | None:
        """Return the group with this label, or None if its bids are too few or too alike to invert."""
        members = np.flatnonzero(self._label == label)
        hazard = self._reverse_hazard(members)
        if hazard is None or len(hazard.edges) <= 2:
            return None
        rows = members[(self._rank[members] < 2) & self._is_above_floor[members]]
        if self._sees_rivals:
            return _Group(hazard, rows, rivals=np.maximum(self._count[self._bids.auction[rows]] - 1, 1))
        return _Group(hazard, rows, rivals=np.ones_like(rows))

    def _reverse_hazard(self, members: Ints) -> ReverseHazard | None:
        """Lay out these bids as cases, in whichever of three ways uses most of what the log shows."""
        u = self._u[members]
        rank = self._rank[members]
        auction = self._bids.auction[members]
        auctions = auction[rank == 0]
        top = u[rank == 0]
        second = np.full(len(top), -np.inf)
        second[np.searchsorted(auctions, auction[rank == 1])] = u[rank == 1]
        top, second = np.maximum(top, second), np.minimum(top, second)  # jitter may have swapped them

        seconds = second[np.isfinite(second)]
        if len(seconds) < _FEWEST_CONTESTED or np.ptp(seconds) < 1e-9:
            return None

        # H is the distribution of a bidder's best rival bid, and h is its density.
        if self._sees_rivals:
            # H = G^(n - 1), so every bid is evidence on G, the distribution of one bid.
            return ReverseHazard.of(u, np.ones(len(u)), auction)
        if self._bids.complete:
            # The top bid is the best rival of every loser, and the second bid that of the winner.
            count = self._count[auctions]
            best_rival = np.append(top, second)
            facing = np.append(np.maximum(count - 1, 0), count > 0).astype(np.float64)
            is_faced = facing > 0
            return ReverseHazard.of(best_rival[is_faced], facing[is_faced], np.tile(auctions, 2)[is_faced])
        # For any number of independent bidders, H / h = P[second < b <= top] / the second bid's density.
        return ReverseHazard.of(second, np.ones(len(top)), auctions, stop=top)

    def values(self, resampled: Floats | None = None, detail: float = 1.0) -> Bids:
        """Return each auction's top two values. ``resampled`` reweights the evidence, for a bootstrap."""
        auctions = self._auctions
        bids = self._bids
        weight = auctions.weight if resampled is None else auctions.weight * resampled

        value = bids.amount.copy()
        for group in self._groups:
            log_rates = group.hazard.log_rates(weight, detail)
            for rivals in np.unique(group.rivals):
                rows = group.rows[group.rivals == rivals]
                auction = bids.auction[rows]
                inverse = InverseBidFunction.of(group.hazard.centres, log_rates, rivals)
                margin = self._scale[auction] * np.exp(inverse.at(self._u[rows]))
                value[rows] = np.maximum(auctions.floor[auction] + margin, value[rows])

        is_top_two = self._rank < 2
        pair = np.zeros((2, len(auctions)))
        pair[self._rank[is_top_two], bids.auction[is_top_two]] = value[is_top_two]
        top = pair.max(axis=0)
        second = pair.min(axis=0)
        if self._sees_rivals:
            top = self._impute_lone_bidders(top, second)
        return Bids.from_top_two(top, second)

    def _impute_lone_bidders(self, top: Floats, second: Floats) -> Floats:
        """Give each lone bidder, whose bid is only the floor, the value of someone in a two-bidder auction."""
        has_two = self._count == 2
        if not has_two.any():
            return top
        floor = self._auctions.floor
        margins = (np.array([top, second]) - floor) / self._scale
        donors = np.sort(margins[:, has_two].ravel())
        chosen = (self._auctions.draw(Draw.LONE_BIDDER) * len(donors)).astype(np.int64)
        borrowed = floor + self._scale * donors[chosen]
        return np.where(self._count == 1, np.maximum(top, borrowed), top)

    @property
    def recovered_share(self) -> float:
        """The share of the top two bids above the floor that could be inverted."""
        shows_value = _shows_values(self._count, self._sees_rivals)[self._bids.auction]
        wanted = self._is_above_floor & (self._rank < 2) & shows_value
        return sum(len(group.rows) for group in self._groups) / max(int(wanted.sum()), 1)

    def findings(self) -> Iterator[Finding]:
        """Check the assumptions, as far as the log allows."""
        if self.recovered_share < _LEAST_RECOVERED:
            yield Finding(
                "values-not-recovered",
                "Too few {auctions} have rival bids that meet the {floor} to show how far bidders shade, so "
                "{share:.0%} of bids were taken at face value. That understates what a {floor} can gain.",
                {"share": 1 - self.recovered_share},
            )
        if self._adjusted_share() > _MOST_ADJUSTED:
            yield Finding(
                "values-not-rising",
                "Over a range of prices, higher bids imply lower values, so these bidders are not all bidding their "
                "best against each other. The lift if bidders adjust is a rough guide only: confirm it by a live test.",
                allows="experiment",
            )
        if not self._bids.complete:
            yield Finding(
                "top-two-only",
                "The log has only the top two bids. Values can still be recovered, but less precisely, most of all the "
                "high ones, and whether rivals' bids move together cannot be checked. Export every bid if you can.",
                is_remark=True,
            )
            return
        correlation, standard_error = self._correlation_of_rivals()
        if correlation > max(_LEAST_CORRELATION, _CORRELATION_Z * standard_error):
            yield Finding(
                "bids-move-together",
                "Rivals' bids move together beyond what the features explain (correlation {correlation:.2f}): bidders "
                "know something that the log does not show. The recovered values are then too spread out, and the "
                "lift if bidders adjust may be far off. Add the missing feature, or confirm by a live test.",
                {"correlation": correlation},
                allows="experiment",
            )

    def _adjusted_share(self) -> float:
        """Return the share of the bins whose values had to be made to rise, over all the groups."""
        groups = [group for group in self._groups if len(group.rows)]
        if not groups:
            return 0.0
        shares = []
        for group in groups:
            log_rates = group.hazard.log_rates(self._auctions.weight)
            inverse = InverseBidFunction.of(group.hazard.centres, log_rates, float(np.median(group.rivals)))
            shares.append(inverse.adjusted_share)
        return float(np.average(shares, weights=[len(group.rows) for group in groups]))

    def _correlation_of_rivals(self) -> tuple[float, float]:
        """Return the correlation between the normal scores of two bids of one auction, and its standard error."""
        is_used = self._is_above_floor
        scores = np.zeros(len(self._u))
        for label in np.unique(self._label[is_used]):
            rows = np.flatnonzero((self._label == label) & is_used)
            ranks = np.argsort(np.argsort(self._u[rows]))
            scores[rows] = ndtri((ranks + 0.5) / len(rows))

        auction = self._bids.auction[is_used]
        counts = np.bincount(auction)
        sums = np.bincount(auction, scores[is_used])
        squares = np.bincount(auction, scores[is_used] ** 2)
        mean_products = ((sums**2 - squares) / np.maximum(counts * (counts - 1), 1))[counts > 1]
        if len(mean_products) < _FEWEST_FOR_CORRELATION:
            return 0.0, 1.0
        return float(mean_products.mean()), float(mean_products.std() / np.sqrt(len(mean_products)))


def _quantile_bins(values: Floats, bins: int) -> Ints:
    """Cut values into bins of about equal size, keeping equal values together."""
    bins = max(bins, 1)
    return np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)


def _merge_small_steps(values: Floats, is_contested: Mask) -> Ints:
    """Group values by steps of 1 around their median, joining neighbours until each group is large enough."""
    _, step = np.unique(np.rint(values - np.median(values)), return_inverse=True)
    sizes = np.bincount(step, is_contested)
    group_of_step = np.zeros(len(sizes), np.int64)
    group = 0
    filled = 0.0
    for index, size in enumerate(sizes):
        remaining = sizes[index:].sum()
        if filled >= _GROUP_SIZE and remaining >= _GROUP_SIZE:
            group += 1
            filled = 0.0
        group_of_step[index] = group
        filled += size
    return group_of_step[step]


def _jitter_ties(amounts: Floats, uniforms: Floats) -> Floats:
    """Spread bids that bunch at a round price evenly over the prices that would round to it."""
    distinct, index, counts = np.unique(amounts, return_inverse=True, return_counts=True)
    is_round = counts >= max(_FEWEST_TIES, len(amounts) / _BIDS_PER_TIE)
    if is_round.sum() < 2:
        return amounts

    gaps = np.diff(distinct[is_round])
    nearest_gap = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))
    width = np.zeros(len(distinct))
    width[is_round] = np.minimum(nearest_gap, distinct[is_round])
    return amounts + (uniforms - 0.5) * width[index]


def _margin_trend(log_margin: Floats, auction: Ints, relative_floor: Floats) -> Floats:
    """Return, for each auction, the median log margin over a floor that is so high for the price level."""
    is_used = np.isfinite(log_margin) & (relative_floor[auction] > 0)
    if is_used.sum() < _FEWEST_FOR_TREND:
        return np.zeros(len(relative_floor))

    floors = relative_floor[auction][is_used]
    margins = log_margin[is_used]
    bins = _quantile_bins(floors, min(len(floors) // _BIDS_PER_KNOT, _MOST_KNOTS))
    knots = [np.median(floors[bins == label]) for label in np.unique(bins)]
    medians = [np.median(margins[bins == label]) for label in np.unique(bins)]
    return np.where(relative_floor > 0, np.interp(relative_floor, knots, medians), 0.0)
