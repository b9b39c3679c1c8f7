"""Price peaks: the prices that are bid again and again, as by a buyer who pays a fixed price.

A currency rate or a fee spreads such a price by a percent or two. So a peak is a narrow range of prices, whose width is
fitted (``peak_search.py``) and may be zero. The best floor for it lies at its lower edge.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import xlogy

from floorwise.auction.curves import GainCurves
from floorwise.auction.fixed_prices import fixed_prices
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.dates import DAY
from floorwise.learn.peak_search import Peak, find_peaks

_MOST_PEAKS = 24  # each costs a column in every leaf of a forest
_MOST_BIDS = 400_000  # that are searched for peaks
_LEAST_OTHER_SHARE = 0.03  # of the bids must lie in no peak, since the price level is fitted to those

_NEIGHBOURHOOD = 0.025  # of a price, which reaches the next cent from 0.40 up
_COMMON_NEIGHBOUR = 0.35  # times a price's count, from which a neighbour shows that the price is not exact

_PERIODS = 56  # in which a peak may begin or end: half days in four weeks
_CHANGE_PENALTY = 15.0  # the log-likelihood ratio by which a change of rate must beat none, given how many are tried
_INACTIVE_RATE = 0.35  # of its active rate. It is not 0, since other bids still fall within the peak
_LEAST_SCORE = 0.01  # a span that scores less is no better than the whole log, but for rounding
_LEAST_SPAN_SHARE = 1e-9  # of the auctions, inside a span and outside it, so that neither rate is 0 / 0


@dataclass(frozen=True)
class ActiveSpans:
    """When each peak began and ended. An end that lies outside the log is infinite."""

    start: Floats
    end: Floats

    @property
    def has_ended(self) -> Mask:
        """Which peaks were no longer bid by the end of the log."""
        return self.end < np.inf

    def is_active(self, auctions: TrainingSet) -> Mask:
        """Mark, for each auction and peak, whether the peak was being bid at the time."""
        timestamps = np.zeros(len(auctions)) if auctions.time is None else auctions.time.astype(np.float64)
        return (timestamps[:, None] > self.start) & (timestamps[:, None] <= self.end)


@dataclass(frozen=True)
class PricePeaks:
    """Each peak's bids lie from its price in ``low`` to the one in ``high``. The ranges rise, and do not overlap."""

    low: Floats
    high: Floats

    @classmethod
    def none(cls) -> PricePeaks:
        """Return no peaks."""
        return cls(np.empty(0), np.empty(0))

    @classmethod
    def find(cls, auctions: TrainingSet) -> PricePeaks:
        """Find the exact prices that recur, and then peaks of some width among the other bids."""
        bids = np.append(auctions.top, auctions.second)
        bids = bids[bids > 0]
        recurring, _ = fixed_prices(bids, _MOST_PEAKS)
        stands_alone = _stands_alone(recurring, _thin(bids))
        peaks = cls(recurring[stands_alone], recurring[stands_alone])

        # A wide peak is used by moving its bids to its lower edge, so the curves must follow from the bids.
        if auctions.curves.follows_from_two_bids:
            other_bids = bids[~np.isin(bids, peaks.low)]
            for peak in find_peaks(np.log(_thin(other_bids))):
                peaks = peaks._with_wide_peak(peak, other_bids)

        peaks = peaks._with_exact_prices(recurring[~stands_alone])
        other_count = (~peaks.contains(bids)).sum()
        return peaks if other_count > _LEAST_OTHER_SHARE * len(bids) else cls.none()

    def _with_wide_peak(self, peak: Peak, bids: Floats) -> PricePeaks:
        """Add a peak, cut to fit between its neighbours, unless there is no room or one is there already."""
        overlaps = (self.low <= np.exp(peak.centre + peak.width)) & (self.high >= np.exp(peak.centre - peak.width))
        if len(self.low) >= _MOST_PEAKS or overlaps.any():
            return self

        start, stop = np.exp([peak.centre - peak.radius, peak.centre + peak.radius])
        start = bids[bids >= start].min()  # bids that bunch on a floor have none under it
        place = np.searchsorted(self.low, np.exp(peak.centre))
        if place > 0:
            start = max(start, np.nextafter(self.high[place - 1], np.inf))
        if place < len(self.low):
            stop = min(stop, np.nextafter(self.low[place], 0))
        return PricePeaks(np.insert(self.low, place, start), np.insert(self.high, place, stop))

    def _with_exact_prices(self, prices: Floats) -> PricePeaks:
        """Add those of the prices that no peak covers, while there is room."""
        added = prices[~self.contains(prices)][: _MOST_PEAKS - len(self.low)]
        return PricePeaks(np.sort(np.append(self.low, added)), np.sort(np.append(self.high, added)))

    def _snap(self, bids: Floats) -> Floats:
        """Move each bid that lies in a peak to the peak's lowest price."""
        peak = np.searchsorted(self.low, bids, "right") - 1
        # A bid under all peaks gets the index -1, and so the appended range, which holds no bid.
        is_inside = bids <= np.append(self.high, -1.0)[peak]
        return np.where(is_inside, np.append(self.low, 0.0)[peak], bids)

    def contains(self, bids: Floats) -> Mask:
        """Mark the bids that lie in a peak."""
        return np.isin(self._snap(bids), self.low)

    @property
    def are_all_exact(self) -> bool:
        """Whether no peak has any width."""
        return bool((self.low == self.high).all())

    def snap_bids(self, auctions: TrainingSet) -> TrainingSet:
        """Return the auctions with both bids, where they lie in a peak, at its lowest price."""
        if self.are_all_exact:
            return auctions
        return replace(auctions, curves=GainCurves(self._snap(auctions.top), self._snap(auctions.second)))

    def snap_top_bids(self, auctions: TrainingSet) -> TrainingSet:
        """Return the auctions with each peak's top bids at its lowest price, so that no floor is set inside a peak.

        Second bids stay, since lowering them would understate what is earned with no floor.
        """
        if self.are_all_exact:
            return auctions
        top = np.maximum(self._snap(auctions.top), auctions.second)
        return replace(auctions, curves=GainCurves(top, auctions.second))

    def remove_bids(self, auctions: TrainingSet) -> TrainingSet:
        """Return the auctions with only those of their top two bids that lie in no peak."""
        top = np.where(self.contains(auctions.top), 0.0, auctions.top)
        second = np.where(self.contains(auctions.second), 0.0, auctions.second)
        return replace(auctions, curves=GainCurves(np.maximum(top, second), np.minimum(top, second)))

    def active_spans(self, auctions: TrainingSet) -> ActiveSpans:
        """Return when each peak was bid. A buyer who changes price gives two peaks, one ending as the other begins."""
        start = np.full(len(self.low), -np.inf)
        end = np.full(len(self.low), np.inf)
        if auctions.time is None:
            return ActiveSpans(start, end)

        timestamps = auctions.time.astype(np.float64)
        cuts = np.unique(np.quantile(timestamps, np.arange(1, _PERIODS) / _PERIODS))
        edges = np.array([-np.inf, *cuts, np.inf])
        period = np.searchsorted(cuts, timestamps)
        auction_counts = np.bincount(period, minlength=len(cuts) + 1)

        top = self._snap(auctions.top)
        second = self._snap(auctions.second)
        for peak, price in enumerate(self.low):
            has_bid = (top == price) | (second == price)
            bid_counts = np.bincount(period, has_bid, len(auction_counts)).astype(np.float64)
            first, stop = _active_periods(bid_counts, auction_counts)
            start[peak] = edges[first]
            end[peak] = edges[stop]
        return ActiveSpans(start, end)

    def latest_prices(self, auctions: TrainingSet) -> Floats:
        """Return each peak's own price, or if it has ended, the nearest lasting peak's that began within a day."""
        spans = self.active_spans(auctions)
        latest = self.low.copy()
        for peak in np.flatnonzero(spans.has_ended):
            began_then = np.abs(spans.start - spans.end[peak]) <= DAY
            successors = self.low[began_then & ~spans.has_ended]
            if len(successors):
                latest[peak] = successors[np.abs(np.log(successors / self.low[peak])).argmin()]
        return latest

    def move_bids(self, auctions: TrainingSet, prices: Floats) -> TrainingSet:
        """Return what ``snap_top_bids`` does, but with each peak's bids moved to its new price in ``prices``."""
        if (prices == self.low).all() or not auctions.curves.follows_from_two_bids:
            return self.snap_top_bids(auctions)

        bids = np.array([auctions.top, auctions.second])
        snapped = self._snap(bids)
        peak = np.searchsorted(self.low, snapped).clip(max=len(prices) - 1)
        is_in_peak = self.low[peak] == snapped

        # A move can swap the two bids. The higher goes to its peak's lower edge, and the lower keeps its place within.
        top = np.where(is_in_peak, prices[peak], bids).max(axis=0)
        second = (bids * np.where(is_in_peak, prices[peak] / self.low[peak], 1.0)).min(axis=0)
        return replace(auctions, curves=GainCurves(np.maximum(top, second), second))


def _thin(bids: Floats) -> Floats:
    return bids[:: 1 + len(bids) // _MOST_BIDS]


def _stands_alone(prices: Floats, bids: Floats) -> Mask:
    """Mark the prices with no common neighbour. A wide peak whose bids are rounded to cents has several."""
    distinct, counts = np.unique(bids, return_counts=True)
    is_alone = np.zeros(len(prices), np.bool_)
    for index, price in enumerate(prices):
        nearby = counts[np.abs(distinct / price - 1) < _NEIGHBOURHOOD]
        runner_up, commonest = np.sort(np.append(nearby, [0, 0]))[-2:]
        is_alone[index] = runner_up < _COMMON_NEIGHBOUR * commonest
    return is_alone


def _active_periods(bid_counts: Floats, auction_counts: Ints) -> tuple[int, int]:
    """Return the first period in which a peak was bid, and the one after its last.

    Each span is scored by the Poisson log-likelihood ratio of two rates, inside and outside it, against one.
    """
    periods = len(auction_counts)
    first, stop = np.triu_indices(periods + 1, 1)

    def sum_over_spans(values: Floats) -> Floats:
        running = np.append(0, np.cumsum(values))
        return running[stop] - running[first]

    total = bid_counts.sum()
    inside = sum_over_spans(bid_counts)
    outside = total - inside
    share = sum_over_spans(auction_counts / auction_counts.sum()).clip(_LEAST_SPAN_SHARE, 1 - _LEAST_SPAN_SHARE)
    log_ratio = xlogy(inside, inside / share) + xlogy(outside, outside / (1 - share)) - xlogy(total, total)

    changes = (first > 0).astype(int) + (stop < periods)
    score = log_ratio - _CHANGE_PENALTY * changes
    is_still_bid_outside = outside / (1 - share) > _INACTIVE_RATE * inside / share
    score[is_still_bid_outside] = -np.inf

    best = score.argmax()
    if score[best] > _LEAST_SCORE:
        return int(first[best]), int(stop[best])
    return 0, periods
