"""From a log's columns and signs to what is known of each campaign."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.strategies import BUDGET, STRATEGY, Strategy
from floorwise.bidders.automatic.diary import Diary
from floorwise.bidders.automatic.signs import Signs
from floorwise.core.arrays import Floats, Ints
from floorwise.core.prices import as_money
from floorwise.pose.campaigns import Campaigns, places_among
from floorwise.pose.problem import Problem

_SPENT = 0.9  # of a budget; programs aim a little under it


def with_campaigns(problem: Problem, learned: Mapping[str, Strategy] | None = None) -> Problem:
    """Return the problem with its ``campaigns``, if any may react. ``learned`` has strategies that were not stated."""
    bids = problem.auctions.demand
    stated = problem.terms.strategy
    is_settled = stated is Strategy.FIXED and BUDGET not in bids.numbers
    if is_settled or not (problem.mechanism and problem.stated.volume.has_campaigns and bids.bidder and bids.top.any()):
        return problem
    diary = Diary.of(problem)
    strategy = _strategies(bids, diary.names, stated)
    headroom = _headroom(problem, diary)
    # A budget that is spent decides, whatever else its campaign aims at.
    is_paced = np.isin(strategy, [Strategy.BUDGET, Strategy.THROTTLE])
    if BUDGET not in bids.numbers:
        headroom[is_paced] = 1.0
    strategy[(headroom == 1) & ~is_paced] = Strategy.BUDGET
    is_doubted = np.isin(strategy, [Strategy.UNKNOWN, Strategy.FIXED]) & (stated is Strategy.UNKNOWN)
    signs = Signs.of(diary, is_doubted)
    strategy[is_doubted & signs.shown] = Strategy.UNKNOWN
    for at, name in enumerate(diary.names):
        if learned and name in learned and strategy[at] == Strategy.UNKNOWN:
            strategy[at] = learned[name]
            headroom[at] = 1.0 if learned[name] is Strategy.BUDGET else headroom[at]
    spend = diary.spend.sum(axis=(1, 2))
    in_words = signs.in_words(spend * (strategy == Strategy.UNKNOWN))
    if not in_words and any(shown > Strategy.FIXED for shown in (learned or {}).values()):
        in_words = "some have changed their bids with the floors"
    if not in_words and STRATEGY in bids.numbers and (strategy > Strategy.FIXED).any():
        in_words = "some have a strategy, and theirs is not stated"
    feared = np.where(signs.spends_evenly | signs.vanishes, Strategy.BUDGET, Strategy.TARGET)
    campaigns = Campaigns(
        diary.names,
        np.append(strategy, Strategy.FIXED),
        np.append(headroom, np.inf),
        np.append(feared if in_words else np.full(len(feared), Strategy.FIXED), Strategy.FIXED),
        in_words,
    )
    return replace(problem, campaigns=campaigns if campaigns.are_known_to_react or campaigns.may_react else None)


def _strategies(bids: Bids, names: list[str], stated: Strategy) -> Ints:
    """Return each campaign's strategy, as its last bid that names one has it."""
    strategy = np.full(len(names) + 1, int(stated))
    if STRATEGY in bids.numbers:
        is_named = bids.numbers[STRATEGY] >= 0
        strategy[places_among(names, bids)[is_named]] = bids.numbers[STRATEGY][is_named]
    return strategy[:-1]


def _headroom(problem: Problem, diary: Diary) -> Floats:
    """Return each campaign's budget over its spending. Where luck could hide that the budget is spent, it is 1."""
    bids = problem.auctions.demand
    count = len(diary.names)
    if BUDGET not in bids.numbers:
        return np.full(count, np.inf)
    is_known = bids.numbers[BUDGET] > 0
    day = np.zeros(len(bids), np.int64) if problem.auctions.day is None else problem.auctions.day
    is_known &= (day >= diary.days[0])[bids.auction]
    budgets = np.full((count + 1, len(diary.days)), np.inf)
    places = places_among(diary.names, bids)[is_known], np.searchsorted(diary.days, day)[bids.auction[is_known]]
    budgets[places] = bids.numbers[BUDGET][is_known] / as_money(1.0, problem.price_unit)
    budgets = budgets[:-1]
    has_budget = np.isfinite(budgets).any(axis=1)
    if not diary.is_whole.any():  # no day's spending is known
        return np.where(has_budget, 1.0, np.inf)
    counts = np.isfinite(budgets) & diary.is_whole
    spend, squares, allowed = (
        np.where(counts, values, 0.0) for values in (diary.spend.sum(axis=2), diary.spend_squares.sum(axis=2), budgets)
    )
    total = spend.sum(axis=1)
    is_spent = total + 1.5 * np.sqrt(squares.sum(axis=1)) >= _SPENT * allowed.sum(axis=1)
    room = np.maximum(allowed, spend).sum(axis=1) / np.maximum(total, 1e-300)
    return np.where(has_budget, np.where(is_spent & (total > 0), 1.0, np.where(total > 0, room, np.inf)), np.inf)
