"""The prices that campaigns bid again and again.

A currency rate or a fee blurs such a price by a percent or two. So a campaign is a narrow peak in the logarithm of
price, whose width is fitted and may be zero. The best floor for it lies at the peak's lower edge.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_opening
from scipy.special import xlogy

from floorwise.auction.curves import GainCurves, KnottedCurves
from floorwise.auction.fixed_prices import fixed_prices
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.dates import DAY

_MOST = 24  # campaigns; each costs a column in every leaf
_MOST_BIDS = 400_000  # that are searched for peaks
_WIDTHS = 0.002 * 1.4 ** np.arange(11)  # standard deviations in logs. Past 0.06, the price level follows a peak as well
_WIDEST = 1.25  # times the width that found it; a wider peak is left to a larger one, or is no peak
_BIN = 0.0005
_AT_STAKE = 0.6  # the share of a campaign's price that a lost sale costs, since rivals would have paid some of it
_CLEAR = 5.0  # standard errors by which a peak must stand out, since thousands of places are tried
_HEIGHT = 1.3  # times the bids around it; a lower bump is mostly other bidders
_LEAST_SHARE = 0.002  # of all bids
_NEAR = 0.025  # of a price, which reaches the next cent from 0.40 up
_PERIODS = 56  # in which a campaign may begin or end: half days in four weeks
_SURPRISE = 15.0  # the log-likelihood by which a change of rate must beat none, given how many are tried
_GONE = 0.35  # of its rate, since other bids still fall within its peak
_LEFT_FOR_THE_LEVEL = 0.03  # the share of bids that must belong to no campaign


class _Peak(NamedTuple):
    clearness: float
    centre: float
    width: float

    @property
    def reach(self) -> float:
        """How far from the centre the best floor lies: 2.8 widths if they are 0.5%, and 1.8 if they are 5%.

        There, the sales that a higher floor loses cost as much as the others gain.
        """
        return self.width * math.sqrt(-2 * math.log(self.width * math.sqrt(2 * math.pi) / _AT_STAKE))


@dataclass(frozen=True)
class CampaignPrices:
    """Each campaign's bids lie from its price in ``low`` to the one in ``high``. These rise, and do not overlap."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, auctions: TrainingSet) -> CampaignPrices:
        """Find the exact prices, and then peaks among the other bids."""
        bids = np.append(auctions.top, auctions.second)
        bids = bids[bids > 0]
        exact = fixed_prices(bids, _MOST)[0]
        is_sharp = _stand_alone(exact, bids[:: 1 + len(bids) // _MOST_BIDS])
        low = high = exact[is_sharp]
        # Only curves that follow from two bids can be given a peak's cliff.
        others = bids[:0] if isinstance(auctions.curves, KnottedCurves) else bids[~np.isin(bids, low)]
        for peak in _finest(list(_peaks(np.log(others[:: 1 + len(others) // _MOST_BIDS])))):
            start, stop = np.exp(peak.centre + peak.reach * np.array([-1, 1]))
            is_taken = (low <= np.exp(peak.centre + peak.width)) & (high >= np.exp(peak.centre - peak.width))
            if len(low) < _MOST and not is_taken.any():
                at = np.searchsorted(low, np.exp(peak.centre))
                start = others[others >= start].min()  # bids that bunch on a floor have none under it
                start = max(start, np.nextafter(high[at - 1], np.inf) if at else 0.0)
                stop = min(stop, np.nextafter(low[at], 0) if at < len(low) else np.inf)
                low, high = np.insert(low, at, start), np.insert(high, at, stop)
        rest = [price for price in exact[~is_sharp] if not ((low <= price) & (price <= high)).any()]
        found = cls(*(np.sort(np.append(ends, rest[: _MOST - len(low)])) for ends in (low, high)))
        is_left = ~np.isin(found._sharpened(bids), low)
        return found if is_left.sum() > _LEFT_FOR_THE_LEVEL * len(bids) else cls(low[:0], high[:0])

    def _sharpened(self, bids: Floats) -> Floats:
        at = np.searchsorted(self.low, bids, "right") - 1
        return np.where(bids <= np.append(self.high, -1.0)[at], np.append(self.low, 0.0)[at], bids)

    def sharpened(self, auctions: TrainingSet) -> TrainingSet:
        """Return the auctions with each campaign's bids at its lowest price."""
        if (self.low == self.high).all():
            return auctions
        return replace(auctions, curves=GainCurves(self._sharpened(auctions.top), self._sharpened(auctions.second)))

    def with_cliffs(self, auctions: TrainingSet) -> TrainingSet:
        """Return the auctions with each campaign's top bids at its lowest price, so that no floor lies inside a peak.

        Second bids stay, since lowering them would understate what is earned with no floor.
        """
        if (self.low == self.high).all():
            return auctions
        top = np.maximum(self._sharpened(auctions.top), auctions.second)
        return replace(auctions, curves=GainCurves(top, auctions.second))

    def spans(self, auctions: TrainingSet) -> Floats:
        """Return when each campaign began and ended, with infinities for one that ran before or after the log.

        One that changes its price counts as two, of which the first ends as the second begins.
        """
        spans = np.tile([-np.inf, np.inf], (len(self.low), 1))
        if auctions.time is None:
            return spans
        timestamps = auctions.time.astype(np.float64)
        cuts = np.unique(np.quantile(timestamps, np.arange(1, _PERIODS) / _PERIODS))
        period = np.searchsorted(cuts, timestamps)
        sizes = np.bincount(period, minlength=len(cuts) + 1)
        edges = np.array([-np.inf, *cuts, np.inf])
        top, second = map(self._sharpened, (auctions.top, auctions.second))
        for at, price in enumerate(self.low):
            counts = np.bincount(period, (top == price) | (second == price), len(sizes)).astype(np.float64)
            spans[at] = edges[_active_periods(counts, sizes)]
        return spans

    def at_todays_prices(self, auctions: TrainingSet) -> Callable[[TrainingSet], TrainingSet]:
        """Return what gives any of the log's auctions their cliffs, with each campaign at the price it has moved to."""
        spans = self.spans(auctions)
        today = self.low.copy()
        for at in np.flatnonzero(spans[:, 1] < np.inf):
            heirs = self.low[(np.abs(spans[:, 0] - spans[at, 1]) <= DAY) & (spans[:, 1] == np.inf)]
            if len(heirs):
                today[at] = heirs[np.abs(np.log(heirs / self.low[at])).argmin()]

        def moved(part: TrainingSet) -> TrainingSet:
            if (today == self.low).all() or isinstance(part.curves, KnottedCurves):
                return self.with_cliffs(part)
            bids = np.array([part.top, part.second])
            edges = self._sharpened(bids)
            at = np.searchsorted(self.low, edges).clip(max=len(today) - 1)
            change = np.where(self.low[at] == edges, today[at] / self.low[at], 1.0)
            second = (bids * change).min(axis=0)
            top = np.where(self.low[at] == edges, today[at], bids).max(axis=0)
            return replace(part, curves=GainCurves(np.maximum(top, second), second))

        return moved

    def taken_out(self, auctions: TrainingSet) -> TrainingSet:
        """Return the auctions with only those of their top two bids that are no campaign's."""
        own = (auctions.top, auctions.second)
        top, second = (np.where(np.isin(self._sharpened(bids), self.low), 0.0, bids) for bids in own)
        return replace(auctions, curves=GainCurves(np.maximum(top, second), np.minimum(top, second)))


def _active_periods(counts: Floats, sizes: Ints) -> Ints:
    """Return the first period in which a campaign ran and the one after its last, given its bids and the auctions."""
    ends = np.array(np.triu_indices(len(sizes) + 1, 1))
    inside, share = (np.diff(np.append(0, np.cumsum(own))[ends], axis=0)[0] for own in (counts, sizes / sizes.sum()))
    share = share.clip(1e-9, 1 - 1e-9)
    outside = counts.sum() - inside
    surprise = xlogy(inside, inside / share) + xlogy(outside, outside / (1 - share)) - xlogy(counts.sum(), counts.sum())
    # An end that lies inside the log has to earn its place.
    surprise -= _SURPRISE * ((ends[0] > 0).astype(int) + (ends[1] < len(sizes)))
    surprise[outside / (1 - share) > _GONE * inside / share] = -np.inf
    return ends[:, surprise.argmax()] if surprise.max() > 0.01 else np.array([0, len(sizes)])


def _stand_alone(prices: Floats, bids: Floats) -> Mask:
    """Mark the prices with no common neighbour. A blurred price that is rounded to cents has several."""
    distinct, counts = np.unique(bids, return_counts=True)
    near = (np.sort(np.append(counts[np.abs(distinct / price - 1) < _NEAR], [0, 0])) for price in prices)
    return np.array([own[-2] < _GONE * own[-1] for own in near], np.bool_)


def _finest(peaks: list[_Peak]) -> list[_Peak]:
    """Return the peaks, clearest first, without any that is only two narrower ones side by side."""

    def is_split(peak: _Peak) -> bool:
        inside = [own for own in peaks if own.width < peak.width / 2 and abs(own.centre - peak.centre) < peak.reach]
        return any(high.centre - low.centre > low.reach + high.reach for low in inside for high in inside)

    return sorted((peak for peak in peaks if not is_split(peak)), reverse=True)


def _peaks(logs: Floats) -> Iterator[_Peak]:
    """Yield the bumps of each width that stand out. A peak is clearest at about its own width."""
    if len(logs) < 200:
        return
    start, stop = np.quantile(logs, [0.001, 0.9995]) + np.array([-0.5, 0.5])
    start = max(start, stop - 12)
    counts = np.histogram(logs, round((stop - start) / _BIN), (start, stop))[0].astype(np.float64)
    centres = start + (stop - start) * (np.arange(len(counts)) + 0.5) / len(counts)
    distinct = np.unique(logs)
    for width in _WIDTHS:
        spread = width / _BIN
        smooth = gaussian_filter1d(counts, 0.7 * spread)
        ground = gaussian_filter1d(grey_opening(smooth, 2 * round(3.5 * spread) + 1), spread)
        clearness = (smooth - ground) / np.sqrt((smooth + 0.01) / (2.5 * spread))
        is_top = (smooth > np.roll(smooth, 1)) & (smooth >= np.roll(smooth, -1))
        is_large = 3 * spread * (smooth - ground) > _LEAST_SHARE * len(logs)
        for at in np.flatnonzero(is_top & is_large & (clearness > _CLEAR) & (smooth > _HEIGHT * ground)):
            # On a grid of cents, every price is a peak if one looks closely enough.
            if np.ptp(np.searchsorted(distinct, centres[at] + 2.5 * width * np.array([-1, 1]))) < 5:
                continue
            centre, own = _centre_and_width(logs, centres[at], width)
            if own < _WIDEST * width and _falls_on_both_sides(counts, round((centre - start) / _BIN), own / _BIN):
                yield _Peak(float(clearness[at]), centre, own)


def _falls_on_both_sides(counts: Floats, centre: int, width: float) -> bool:
    """Tell a peak from the edge of a plateau."""
    smooth = gaussian_filter1d(counts, 0.7 * width)
    flank = np.arange(round(1.5 * width), round(3 * width) + 1)
    return all(_HEIGHT * smooth.take(centre + side * flank, mode="clip").min() < smooth[centre] for side in (-1, 1))


def _centre_and_width(logs: Floats, centre: float, width: float) -> tuple[float, float]:
    """Fit a normal peak on level ground to the bids near a bump, by expectation and maximisation."""
    reach = 3.5 * width
    near = logs[np.abs(logs - centre) < reach]
    near = near[:: 1 + len(near) // 5000]
    share = 0.5
    for _ in range(30):
        density = share * np.exp(-0.5 * ((near - centre) / width) ** 2) / (width * np.sqrt(2 * np.pi))
        belongs = density / (density + (1 - share) / (2 * reach))
        share = min(float(belongs.mean()), 0.999)
        centre = float(np.average(near, weights=belongs))
        width = float(np.clip(np.sqrt(np.average((near - centre) ** 2, weights=belongs)), _BIN, reach / 2))
    return centre, width


def running(spans: Floats, auctions: TrainingSet) -> Mask:
    """Mark, for each auction and campaign, whether that was running."""
    timestamps = np.zeros(len(auctions)) if auctions.time is None else auctions.time.astype(np.float64)
    return (timestamps[:, None] > spans[:, 0]) & (timestamps[:, None] <= spans[:, 1])
