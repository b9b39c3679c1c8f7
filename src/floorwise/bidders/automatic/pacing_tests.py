"""Tests for automatic bidding. Each allows for prices and traffic that move the whole market.

* *Moves*: a campaign's mean log bid differs between days. Σ n (mean - usual mean)² / variance is chi-squared if not.
* *Spends evenly*: its daily spending varies less than it would if its wins were independent.
* *Vanishes*: it has no bid for hours in which it usually has many.

All three take the bids and wins of a campaign that is not automatic to be independent of each other.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtrc

from floorwise.bidders.automatic.statistics import CampaignStatistics, Moments
from floorwise.core.arrays import Floats, Ints, Mask

_SIGNIFICANCE = 1e-4
_LEAST_MOVE = 0.025  # the sd, in logs, of a campaign's moves; drift and floors make smaller ones
_LEAST_VARIANCE_RATIO = 1.15  # of the variance between days to that which luck gives
_FEWEST_BIDS = 5  # in a cell

_FEWEST_DAYS = 5  # to judge how daily totals vary
_EVEN_SIGNIFICANCE = 1e-3
_EVEN = 0.5  # times the variance that luck gives
_UNSTEADY = 1.7  # times the variance that luck gives. Over two weeks, luck alone passes that one time in twenty

_MISSED = 10  # bids that were to be expected in a quarter that has none
_FEWEST_GAPS = 3  # days with such a quarter
_LEAST_GAP_SHARE = 0.15  # of the campaign's days

_MATTERS = 0.1  # of all spending


class PacingTests(NamedTuple):
    """Which campaigns' bids move together, which spend the same each day, and which vanish for hours.

    ``all_move`` says that the campaigns move as a crowd, even if none is large enough to show it alone.
    """

    moves: Mask
    spends_evenly: Mask
    vanishes: Mask
    all_move: bool

    @classmethod
    def of(cls, stats: CampaignStatistics, among: Mask) -> PacingTests:
        """Test the campaigns. Only those ``among`` count towards the crowd."""
        by_quarter = _ChiSquared.between_days(stats.leads)
        by_day = _ChiSquared.between_days(stats.leads.by_day())
        all_move = bool(by_quarter.pooled(among).is_clear or by_day.pooled(among).is_clear)

        # A lead also moves when the rivals do, so the campaign's own bids must move apart from the market as well.
        own_by_quarter = _ChiSquared.between_days(_less_market(stats.log_bids))
        own_by_day = _ChiSquared.between_days(_less_market(stats.log_bids.by_day()))
        moves = (by_quarter.is_clear | by_day.is_clear) & (own_by_quarter.is_clear | own_by_day.is_clear)
        return cls(moves=moves, spends_evenly=_spends_evenly(stats), vanishes=_vanishes(stats), all_move=all_move)

    @property
    def shown(self) -> Mask:
        """Which campaigns show any sign by themselves."""
        return self.moves | self.spends_evenly | self.vanishes

    def in_words(self, spend: Floats) -> str:
        """Return the signs that matter, given what each campaign in question spends. It is empty if none does."""
        least = _MATTERS * spend.sum()
        if not (self.all_move or spend @ self.shown > least):
            return ""
        phrases = []
        if self.all_move or spend @ self.moves:
            phrases.append("all of a bidder's bids rise and fall together, apart from the market")
        if spend @ self.spends_evenly:
            phrases.append("some bidders spend the same each day")
        if spend @ self.vanishes:
            phrases.append("some bidders vanish for hours")
        return ", and ".join(phrases)


class _ChiSquared(NamedTuple):
    """A test for each campaign. Moves with the variance v add about v times ``information`` to the statistic."""

    statistic: Floats
    degrees_of_freedom: Ints
    information: Floats

    @classmethod
    def between_days(cls, moments: Moments) -> _ChiSquared:
        """Test whether each campaign's mean differs between days, at the same time of day."""
        days = moments.size.shape[1]
        if days < 2:  # then the quarters of the day must serve
            moments = Moments(*(values.reshape(len(values), -1, 1) for values in moments))
        count = np.where(moments.size >= _FEWEST_BIDS, moments.size, 0.0)
        usual = (count * moments.mean).sum(axis=1, keepdims=True) / np.maximum(count.sum(axis=1, keepdims=True), 1)
        return cls(
            statistic=(count * (moments.mean - usual) ** 2).sum(axis=(1, 2)) / moments.within_variance,
            degrees_of_freedom=np.maximum(np.count_nonzero(count, axis=1) - 1, 0).sum(axis=1),
            information=count.sum(axis=(1, 2)) / moments.within_variance,
        )

    def pooled(self, among: Mask) -> _ChiSquared:
        """Return one test of those campaigns together."""
        return _ChiSquared(self.statistic @ among, self.degrees_of_freedom @ among, self.information @ among)

    @property
    def is_clear(self) -> Mask:
        """Whether the moves are both significant and large enough to matter."""
        statistic, degrees_of_freedom, information = self
        is_significant = chdtrc(np.maximum(degrees_of_freedom, 1), statistic) < _SIGNIFICANCE
        is_large = statistic - degrees_of_freedom > _LEAST_MOVE**2 * information
        return is_significant & is_large & (statistic > _LEAST_VARIANCE_RATIO * degrees_of_freedom)


def _less_market(moments: Moments) -> Moments:
    """Take out what the median campaign's bids did in each period."""
    usual = moments.total.sum(axis=1, keepdims=True) / np.maximum(moments.size.sum(axis=1, keepdims=True), 1)
    moved = np.where(moments.size < _FEWEST_BIDS, np.nan, moments.mean - usual)
    is_empty = np.isnan(moved).all(axis=0)
    market = np.nanmedian(np.where(is_empty, 0.0, moved), axis=0)

    # Σ(x - m)² = Σx² - m (Σx + Σ(x - m))
    total = moments.total - market * moments.size
    return Moments(moments.size, total, moments.squares - market * (moments.total + total))


def _daily_dispersion(stats: CampaignStatistics, totals: Floats, squares: Floats) -> tuple[Floats, Ints]:
    """Return how much each campaign's daily total varies, and on how many whole days it was active.

    The first is a chi-squared statistic. It is about the days less one if only the luck of the auctions moves the
    total, less if the campaign holds it steady, and more if it follows traffic and prices.
    """
    totals = totals.sum(axis=2)[:, stats.is_whole]
    squares = squares.sum(axis=2)[:, stats.is_whole]
    traffic = stats.traffic.sum(axis=1)[stats.is_whole]
    is_active = totals > 0
    days = np.maximum(is_active.sum(axis=1), 1)

    variance_by_luck = (squares - totals**2 / np.maximum(traffic, 1)).sum(axis=1) / days
    mean = totals.sum(axis=1) / days
    sum_of_squares = (is_active * (totals - mean[:, None]) ** 2).sum(axis=1)
    statistic = sum_of_squares / np.maximum(variance_by_luck, 1e-300)
    return np.where(variance_by_luck > 0, statistic, days - 1), days


def _spends_evenly(stats: CampaignStatistics) -> Mask:
    """Test whether daily spending varies less than the luck of the auctions alone would make it."""
    statistic, days = _daily_dispersion(stats, stats.spend, stats.spend_squares)
    is_significant = chdtr(np.maximum(days - 1, 1), statistic) < _EVEN_SIGNIFICANCE
    return np.asarray(is_significant & (days >= _FEWEST_DAYS) & (statistic < _EVEN * days))


def is_overdispersed(stats: CampaignStatistics, totals: Floats, squares: Floats) -> Mask:
    """Mark the campaigns whose daily total varies so much that they cannot be holding it steady."""
    statistic, days = _daily_dispersion(stats, totals, squares)
    return np.asarray((days >= _FEWEST_DAYS) & (statistic > _UNSTEADY * (days - 1)))


def _vanishes(stats: CampaignStatistics) -> Mask:
    """Test whether a campaign often has no bid at an hour at which it bids on other days."""
    bids = stats.bids[:, stats.is_whole]
    traffic = stats.traffic[stats.is_whole]
    is_active = bids.any(axis=2, keepdims=True)
    rate = bids.sum(axis=1, keepdims=True) / np.maximum((traffic * is_active).sum(axis=1, keepdims=True), 1e-300)

    is_gap = (bids == 0) & is_active & (rate * traffic >= _MISSED)
    days_with_gaps = is_gap.any(axis=2).sum(axis=1)
    active_days = is_active.sum(axis=(1, 2))
    return np.asarray((days_with_gaps >= _FEWEST_GAPS) & (days_with_gaps >= _LEAST_GAP_SHARE * active_days))
