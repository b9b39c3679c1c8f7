"""The signs of automatic bidding in a log. Each test allows for prices and traffic that move the whole market."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtr, chdtrc

from floorwise.bidders.automatic.diary import Diary, Levels
from floorwise.core.arrays import Floats, Ints, Mask

_CHANCE = 1e-4
_LEAST_MOVE = 0.025  # the sd, in logs, of a campaign's moves; drift and floors make smaller ones
_FEWEST_BIDS = 5  # in a cell
_FEWEST_DAYS = 5
_MISSED = 10  # bids that were to be expected in a quarter that has none
_UNSTEADY = 1.7  # times the variance that luck gives. Over two weeks, luck alone passes that one time in twenty
_MATTERS = 0.1  # of all spending


class Signs(NamedTuple):
    """Which campaigns' bids move together, which spend the same each day, and which vanish for hours.

    ``all_move`` says that the campaigns move as a crowd, even if none is large enough to show it alone.
    """

    moves: Mask
    spends_evenly: Mask
    vanishes: Mask
    all_move: bool

    @classmethod
    def of(cls, diary: Diary, among: Mask) -> Signs:
        """Look at the campaigns. Only those ``among`` count towards the crowd."""
        tests = [_moves(levels, among) for levels in (diary.leads, diary.leads.by_day())]
        plain = [_moves(_beside_market(levels), among) for levels in (diary.levels, diary.levels.by_day())]
        moves = (tests[0][0] | tests[1][0]) & (plain[0][0] | plain[1][0])
        return cls(moves, _spends_evenly(diary), _vanishes(diary), any(crowd for _, crowd in tests))

    @property
    def shown(self) -> Mask:
        """Which campaigns show any sign by themselves."""
        return self.moves | self.spends_evenly | self.vanishes

    def in_words(self, spend: Floats) -> str:
        """Return the signs that matter, given what each campaign in question spends. It is empty if none does."""
        least = _MATTERS * spend.sum()
        if not (self.all_move or spend @ self.shown > least):
            return ""
        phrases = {
            "all of a bidder's bids rise and fall together, apart from the market": self.all_move or spend @ self.moves,
            "some bidders spend the same each day": spend @ self.spends_evenly,
            "some bidders vanish for hours": spend @ self.vanishes,
        }
        return ", and ".join(phrase for phrase, is_seen in phrases.items() if is_seen)


def _beside_market(levels: Levels) -> Levels:
    """Take out what the middle campaign's bids did in each period."""
    usual = levels.total.sum(axis=1, keepdims=True) / np.maximum(levels.size.sum(axis=1, keepdims=True), 1)
    moved = np.where(levels.size < _FEWEST_BIDS, np.nan, levels.mean - usual)
    market = np.nanmedian(np.where(np.isnan(moved).all(axis=0), 0.0, moved), axis=0)
    total = levels.total - market * levels.size
    return Levels(levels.size, total, levels.squares - market * (levels.total + total))


def _moves(levels: Levels, among: Mask) -> tuple[Mask, bool]:
    """Test whether each campaign's level differs between days, at the same time of day; and whether all together do."""
    if levels.size.shape[1] < _FEWEST_DAYS // 2:  # then the quarters of the day must serve
        levels = Levels(*(values.reshape(len(values), -1, 1) for values in levels))
    count = levels.size * (levels.size >= _FEWEST_BIDS)
    totals = np.maximum(count.sum(axis=1, keepdims=True), 1)
    usual = (count * levels.mean).sum(axis=1, keepdims=True) / totals
    statistic = (count * (levels.mean - usual) ** 2).sum(axis=(1, 2)) / levels.noise
    freedom = np.maximum(np.count_nonzero(count, axis=1) - 1, 0).sum(axis=1)
    information = count.sum(axis=(1, 2)) / levels.noise

    def is_clear(statistic: Any, freedom: Any, information: Any) -> Any:
        is_large = statistic - freedom > _LEAST_MOVE**2 * information
        return is_large & (statistic > 1.15 * freedom) & (chdtrc(np.maximum(freedom, 1), statistic) < _CHANCE)

    crowd = is_clear(statistic @ among, freedom @ among, information @ among)
    return is_clear(statistic, freedom, information), bool(crowd)


def _daily_variation(diary: Diary, totals: Floats, squares: Floats) -> tuple[Floats, Ints]:
    """Return how much each campaign's daily total varies, and on how many whole days it was active.

    The first is a chi-squared statistic. It is about the days less one if only the luck of the auctions moves the
    total, less if the campaign holds it steady, and more if it follows traffic and prices.
    """
    totals, squares = (values.sum(axis=2)[:, diary.is_whole] for values in (totals, squares))
    is_active = totals > 0
    days = np.maximum(is_active.sum(axis=1), 1)
    luck = (squares - totals**2 / np.maximum(diary.traffic.sum(axis=1)[diary.is_whole], 1)).sum(axis=1) / days
    spread = (is_active * (totals - (totals.sum(axis=1) / days)[:, None]) ** 2).sum(axis=1)
    return np.where(luck > 0, spread / np.maximum(luck, 1e-300), days - 1), days


def _spends_evenly(diary: Diary) -> Mask:
    """Test whether daily spending varies less than the luck of the auctions alone would make it."""
    statistic, days = _daily_variation(diary, diary.spend, diary.spend_squares)
    is_sure = chdtr(np.maximum(days - 1, 1), statistic) < 10 * _CHANCE
    return np.asarray(is_sure & (days >= _FEWEST_DAYS) & (statistic < 0.5 * days))


def swings(diary: Diary, totals: Floats, squares: Floats) -> Mask:
    """Mark the campaigns whose daily total varies so much that they cannot be holding it steady."""
    statistic, days = _daily_variation(diary, totals, squares)
    return np.asarray((days >= _FEWEST_DAYS) & (statistic > _UNSTEADY * (days - 1)))


def _vanishes(diary: Diary) -> Mask:
    """Test whether a campaign often has no bid at an hour at which it bids on other days."""
    bids = diary.bids[:, diary.is_whole]
    traffic = diary.traffic[diary.is_whole]
    is_active = bids.any(axis=2, keepdims=True)
    rate = bids.sum(axis=1, keepdims=True) / np.maximum((traffic * is_active).sum(axis=1, keepdims=True), 1e-300)
    days = ((bids == 0) & is_active & (rate * traffic >= _MISSED)).any(axis=2).sum(axis=1)
    return np.asarray((days >= 3) & (days >= 0.15 * is_active.sum(axis=(1, 2))))
