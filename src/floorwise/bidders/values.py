"""Bidders' values from a first-price log. With independent private values, a floor earns what it would in a
second-price auction on those values, once bidders have adjusted to it. So every learner applies to them.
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
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.booster import boost_level
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import make_inputs
from floorwise.bidders.rivalry import Rivalry, read_off, rising_values, shared_movement
from floorwise.core.arrays import Floats, Ints, Rows, mix
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding

_FEWEST = 40  # contested auctions in a group; with fewer, a bid is taken for its value
_GROUP_SIZE = 1200  # contested auctions, at least


class Context(NamedTuple):
    """What the features say of each auction, out of fold: its price level, and how many bids it draws."""

    level: Floats
    crowd: Floats

    def take(self, rows: Rows) -> Context:
        """Return that of those auctions."""
        return Context(self.level[rows], self.crowd[rows])


def context_of(auctions: TrainingSet, bids: Bids, sees_rivals: bool) -> Context:
    """Fit the level on the mean log of all an auction's bids, and the crowd on their number."""
    count = np.bincount(bids.auction, minlength=len(auctions))
    unit = auctions.price_unit()
    mean = np.bincount(bids.auction, np.log(in_units(bids.amount, unit) + 1e-30), len(auctions)) / np.maximum(count, 1)
    weight = auctions.weight * np.maximum(count, 1)
    if sees_rivals:  # bids then rise with the number of bidders, which is no feature; a lone bid says nothing
        sizes = np.minimum(count, 8)
        mean = mean - (np.bincount(sizes, mean) / np.maximum(np.bincount(sizes), 1))[sizes]
    informative = count > sees_rivals
    nothing = np.zeros(len(auctions))
    inputs = make_inputs(auctions)
    fold = fold_of(auctions)
    means = replace(auctions, curves=GainCurves(np.exp(mean) * informative, nothing), weight=weight / weight.mean())
    level = boost_level(means, inputs, fit_level(means, inputs, fold)).held_out
    crowds = replace(auctions, curves=GainCurves(np.exp(np.minimum(count, 30.0)), nothing), time=None)
    return Context(level * unit, fit_level(crowds, inputs, fold).held_out.astype(np.float64))


@dataclass(frozen=True)
class _Group:
    """Like auctions: the evidence on their rivalry, their top two bids, and how many rivals those bidders face."""

    rivalry: Rivalry
    bids: Ints
    rivals: Ints


class Recovery:
    """The top two values of each auction.

    Bids are measured above the floor in force, over the price level, and inverted within groups of auctions that
    have a like floor and crowd. A bid at or under the floor is taken for its value.
    """

    def __init__(self, auctions: TrainingSet, bids: Bids, context: Context, sees_rivals: bool) -> None:
        self._sees_rivals = sees_rivals
        self._auctions = auctions
        self._bids = bids
        self._level = context.level
        self._rank = bids.rank
        floor = auctions.floor[bids.auction]
        live = bids.amount > floor * (1 + 1e-9)
        self._count = np.bincount(bids.auction, bids.amount >= floor, len(auctions)).astype(np.int64)
        keys = mix(auctions.keys[bids.auction], self._rank.astype(np.uint64))
        margin = np.maximum(_spread_ties(bids.amount, Draw.TIED_BIDS.of(keys)) - floor, (bids.amount - floor) / 100)
        group = self._groups_of(context)
        u = np.where(live, np.log(np.where(live, margin, 1.0) / context.level[bids.auction]), -np.inf)
        trend = _trend(u, bids.auction, auctions.floor / context.level)
        self._scale = context.level * np.exp(trend)
        self._u = u - trend[bids.auction]
        self._group = group[bids.auction]
        self._live = live
        self._groups = [gathered for index in np.unique(group) if (gathered := self._gather(index))]

    def _groups_of(self, context: Context) -> Ints:
        floor = self._auctions.floor
        count = self._count
        if self._sees_rivals:
            sizes = np.bincount(count)
            common = np.flatnonzero(sizes >= 5 * _FEWEST)
            crowd = np.minimum(count, max(common[-1], 2) if len(common) else 2)
        else:
            crowd = _alike(np.log(np.maximum(context.crowd, 0.1)) / 0.2, count > 1)
        group = crowd * 100
        for size in np.unique(crowd[floor > 0]):
            rows = (crowd == size) & (floor > 0)
            parts = min(int((count[rows] > 1).sum()) // _GROUP_SIZE, 16)
            group[rows] += 1 + _ranked((floor / context.level)[rows], parts)
        return group

    def _gather(self, index: int) -> _Group | None:
        """Lay out a group's cases, in whichever of three ways uses most of what the log shows."""
        bids = self._bids
        members = np.flatnonzero(self._group == index)
        u = self._u[members]
        rank = self._rank[members]
        auction = bids.auction[members]
        first = rank == 0
        top = u[first]
        own = auction[first]
        second = np.full(len(top), -np.inf)
        second[np.searchsorted(own, auction[rank == 1])] = u[rank == 1]
        top, second = np.maximum(top, second), np.minimum(top, second)
        if np.isfinite(second).sum() < _FEWEST or np.ptp(second[np.isfinite(second)]) < 1e-9:
            return None
        if self._sees_rivals:  # H = G^(n - 1), so every bid is evidence on G
            rivalry = Rivalry.of(u, np.full(len(u), np.inf), np.ones(len(u)), auction)
        elif bids.complete:  # the winner's best rival is the second bid, and everyone else's the top
            sizes = np.stack([np.maximum(self._count[own] - 1, 0), self._count[own] > 0]).ravel().astype(np.float64)
            cases = np.append(top, second)[sizes > 0]
            rivalry = Rivalry.of(cases, np.full(len(cases), np.inf), sizes[sizes > 0], np.tile(own, 2)[sizes > 0])
        else:  # for any number of independent bidders, H / h = P[second < b <= top] / the second bid's density
            rivalry = Rivalry.of(second, top, np.ones(len(top)), own)
        priced = members[(rank < 2) & self._live[members]]
        rivals = np.maximum(self._count[bids.auction[priced]] - 1, 1) if self._sees_rivals else np.ones_like(priced)
        return _Group(rivalry, priced, rivals) if len(rivalry.edges) > 2 else None

    def values(self, resampled: Floats | None = None, detail: float = 1.0) -> Bids:
        """Return each auction's top two values. ``resampled`` reweights the evidence, for a bootstrap."""
        auctions = self._auctions
        bids = self._bids
        value = bids.amount.copy()
        weight = auctions.weight if resampled is None else auctions.weight * resampled
        for group in self._groups:
            centers = group.rivalry.centers
            rates = group.rivalry.log_rates(weight, detail)
            for rivals in np.unique(group.rivals):
                rows = group.bids[group.rivals == rivals]
                log_margin = read_off(self._u[rows], centers, rising_values(centers, rates, rivals)[0])
                at = bids.auction[rows]
                value[rows] = np.maximum(auctions.floor[at] + self._scale[at] * np.exp(log_margin), value[rows])
        pair = np.zeros((2, len(auctions)))
        pair[self._rank[self._rank < 2], bids.auction[self._rank < 2]] = value[self._rank < 2]
        top = pair.max(axis=0)
        second = pair.min(axis=0)
        if self._sees_rivals:
            top = self._with_lone_bidders(top, second)
        return Bids.from_top_two(top, second)

    def _with_lone_bidders(self, top: Floats, second: Floats) -> Floats:
        """A bidder who knows that it is alone bids the floor. Give it the value of someone in a two-bidder auction."""
        alone = self._count == 1
        pairs = self._count == 2
        if not pairs.any():
            return top
        floor = self._auctions.floor
        pool = np.sort(np.concatenate([((amounts - floor) / self._scale)[pairs] for amounts in (top, second)]))
        borrowed = floor + self._scale * pool[(self._auctions.draw(Draw.LONE_BIDDER) * len(pool)).astype(np.int64)]
        return np.where(alone, np.maximum(top, borrowed), top)

    @property
    def recovered_share(self) -> float:
        """The share of the top two bids above the floor that could be inverted."""
        wanted = self._live & (self._rank < 2) & (self._count[self._bids.auction] > self._sees_rivals)
        return sum(len(group.bids) for group in self._groups) / max(int(wanted.sum()), 1)

    def findings(self) -> Iterator[Finding]:
        """Check the assumptions, as far as the log allows."""
        if self.recovered_share < 0.8:
            yield Finding(
                "values-not-recovered",
                "Too few {auctions} have rival bids that meet the {floor} to show how far bidders shade, so "
                "{share:.0%} of bids were taken at face value. That understates what a {floor} can gain.",
                {"share": 1 - self.recovered_share},
            )
        moved = [
            rising_values(
                group.rivalry.centers, group.rivalry.log_rates(self._auctions.weight), float(np.median(group.rivals))
            )[1]
            for group in self._groups
            if len(group.bids)
        ]
        if moved and np.average(moved, weights=[len(group.bids) for group in self._groups if len(group.bids)]) > 0.1:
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
        scores = np.zeros(len(self._u))
        for index in np.unique(self._group[self._live]):
            rows = np.flatnonzero((self._group == index) & self._live)
            scores[rows] = ndtri((np.argsort(np.argsort(self._u[rows])) + 0.5) / len(rows))
        correlation, error = shared_movement(scores[self._live], self._bids.auction[self._live])
        if correlation > max(0.05, 3 * error):
            yield Finding(
                "bids-move-together",
                "Rivals' bids move together beyond what the features explain (correlation {correlation:.2f}): bidders "
                "know something that the log does not show. The recovered values are then too spread out, and the "
                "lift if bidders adjust may be far off. Add the missing feature, or confirm by a live test.",
                {"correlation": correlation},
                allows="experiment",
            )


def _ranked(values: Floats, parts: int) -> Ints:
    """Cut values into parts of about equal size, keeping equal values together."""
    return np.searchsorted(np.quantile(values, np.arange(1, max(parts, 1)) / max(parts, 1)), values)


def _alike(values: Floats, contested: np.ndarray) -> Ints:
    """Group values by steps of 1 around their median, joining neighbours until each group is large enough."""
    _, step = np.unique(np.rint(values - np.median(values)), return_inverse=True)
    sizes = np.bincount(step, contested)
    group = np.zeros(len(sizes), np.int64)
    index = 0
    filled = 0.0
    for at, size in enumerate(sizes):
        if min(filled, sizes[at:].sum()) >= _GROUP_SIZE:
            index = index + 1
            filled = 0.0
        group[at] = index
        filled = filled + size
    return group[step]


def _spread_ties(amounts: Floats, draws: Floats) -> Floats:
    """Spread bids that bunch at a round price evenly over the prices that would round to it."""
    distinct, index, counts = np.unique(amounts, return_inverse=True, return_counts=True)
    bunched = counts >= max(5, len(amounts) / 5000)
    if bunched.sum() < 2:
        return amounts
    gaps = np.diff(distinct[bunched])
    width = np.zeros(len(distinct))
    width[bunched] = np.minimum(np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1])), distinct[bunched])
    return amounts + (draws - 0.5) * width[index]


def _trend(u: Floats, auction: Ints, pressure: Floats) -> Floats:
    """Return, for each auction, the usual log margin over a floor that presses so hard on the price level."""
    used = np.isfinite(u) & (pressure[auction] > 0)
    if used.sum() < 10 * _FEWEST:
        return np.zeros(len(pressure))
    x = pressure[auction][used]
    y = u[used]
    part = _ranked(x, min(len(x) // (5 * _FEWEST), 20))
    knots = np.array([(np.median(x[part == label]), np.median(y[part == label])) for label in np.unique(part)])
    return np.where(pressure > 0, np.interp(pressure, *knots.T), 0.0)
