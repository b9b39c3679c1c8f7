"""From a log's columns and signs to what is known of each campaign."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.strategies import BUDGET, STRATEGY, Strategy
from floorwise.bidders.automatic.diary import Diary
from floorwise.bidders.automatic.signs import Signs, swings
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.prices import as_money
from floorwise.replay.campaigns import Campaigns, places_among
from floorwise.replay.problem import Problem

_SPENT = 0.9  # of a budget; programs aim a little under it
_LUCK = 1.5  # sds by which a campaign's spending may fall short of a budget that it does spend
_FAR_FROM_SPENT = 1.25  # budget over spending. If every campaign has so much room, the log may be a sample
_WORTH_DOUBTING = 0.02  # of all spending must be by campaigns that belie their strategy, or it cannot matter


def with_campaigns(problem: Problem, learned: Mapping[str, Strategy] | None = None) -> Problem:
    """Return the problem with its ``campaigns``, if any may react. ``learned`` has strategies that were not stated."""
    bids = problem.auctions.demand
    is_settled = problem.terms.strategy is Strategy.FIXED and BUDGET not in bids.numbers
    if is_settled or not (problem.mechanism and problem.stated.volume.has_campaigns and bids.bidder and bids.top.any()):
        return problem
    campaigns = _campaigns(problem, learned or {})
    if problem.unfiltered is not None and problem.unfiltered.sample.demand.top.any():
        whole = _campaigns(replace(problem, dataset=problem.unfiltered), learned or {})
        campaigns = _as_in_the_whole_log(campaigns, whole)
    return replace(problem, campaigns=campaigns if campaigns.are_known_to_react or campaigns.may_react else None)


def _campaigns(problem: Problem, learned: Mapping[str, Strategy]) -> Campaigns:
    bids = problem.auctions.demand
    stated = problem.terms.strategy
    diary = Diary.of(problem)
    strategy = _strategies(bids, diary.names, stated)
    budgets = _Budgets.of(problem, diary)
    headroom = budgets.headroom()
    is_paced = np.isin(strategy, [Strategy.BUDGET, Strategy.THROTTLE])
    if BUDGET not in bids.numbers:
        headroom[is_paced] = 1.0
    # A budget that is spent decides, whatever else its campaign aims at.
    strategy[(headroom == 1) & ~is_paced] = Strategy.BUDGET

    is_doubted = np.isin(strategy, [Strategy.UNKNOWN, Strategy.FIXED]) & (stated is Strategy.UNKNOWN)
    signs = Signs.of(diary, is_doubted)
    strategy[is_doubted & signs.shown] = Strategy.UNKNOWN
    is_belied = _belie_their_strategy(strategy, budgets.are_stated, headroom, diary, signs)
    for at, name in enumerate(diary.names):
        if name in learned and (strategy[at] == Strategy.UNKNOWN or is_belied[at]):
            strategy[at] = learned[name]
            headroom[at] = 1.0 if learned[name] is Strategy.BUDGET else headroom[at]
            is_belied[at] = False

    spend = diary.spend.sum(axis=(1, 2))
    is_unknown = strategy == Strategy.UNKNOWN
    in_words = signs.in_words(spend * is_unknown)
    if not in_words and any(shown > Strategy.FIXED for shown in learned.values()):
        in_words = "some have changed their bids with the floors"
    if not in_words and STRATEGY in bids.numbers and (strategy > Strategy.FIXED).any():
        in_words = "some have a strategy, and theirs is not stated"
    is_feared = is_unknown & bool(in_words)
    if spend @ is_belied > _WORTH_DOUBTING * spend.sum():
        is_feared |= is_belied
    feared = np.where(signs.spends_evenly | signs.vanishes, Strategy.BUDGET, Strategy.TARGET)

    # A user who gives a weight has said how much of the traffic the log holds.
    thinning = budgets.most_thinning() if problem.weight is None else 1.0
    return Campaigns(
        names=diary.names,
        strategy=np.append(strategy, Strategy.FIXED),
        headroom=np.append(headroom, np.inf),
        suspected=np.append(np.where(is_feared, feared, Strategy.FIXED), Strategy.FIXED),
        signs=in_words if is_unknown.any() else "",
        headroom_if_sampled=np.append(budgets.headroom(thinning), np.inf) if thinning > _FAR_FROM_SPENT else None,
    )


def _belie_their_strategy(strategy: Ints, has_budget: Mask, headroom: Floats, diary: Diary, signs: Signs) -> Mask:
    """Mark the campaigns that do not hold steady what their strategy says, where the truth could be worse for floors.

    A target is the worst already. And a budget that the log shows to be spent needs no further proof.
    """
    is_paced = np.isin(strategy, [Strategy.BUDGET, Strategy.THROTTLE])
    # With room in its budget, a campaign has no reason to move its bids.
    moves_for_no_reason = is_paced & (headroom > _FAR_FROM_SPENT) & signs.moves
    spending_swings = is_paced & ~has_budget & (headroom == 1) & swings(diary, diary.spend, diary.spend_squares)
    wins_swing = (strategy == Strategy.VOLUME) & swings(diary, diary.wins, diary.win_squares)
    return np.asarray(moves_for_no_reason | spending_swings | wins_swing)


def _as_in_the_whole_log(scored: Campaigns, whole: Campaigns) -> Campaigns:
    """Describe the campaigns of the scored auctions as the whole log shows them, since they spend in all of it.

    Each is then settled on the scored auctions alone, as if floors moved its other spending in the same proportion.
    """
    place = {name: at for at, name in enumerate(whole.names)}
    is_known = np.array([*(name in place for name in scored.names), True])
    at = np.array([*(place.get(name, -1) for name in scored.names), -1])
    # A campaign that the sample of the whole log missed may have spent its budget anywhere.
    if_unknown = np.where(np.isfinite(scored.headroom), 1.0, np.inf)
    headroom = np.where(is_known, whole.headroom[at], if_unknown)
    if_sampled = whole.headroom_if_sampled
    return Campaigns(
        names=scored.names,
        strategy=np.where(is_known, whole.strategy[at], scored.strategy),
        headroom=headroom,
        suspected=np.where(is_known, whole.suspected[at], scored.suspected),
        signs=whole.signs or scored.signs,
        headroom_if_sampled=None if if_sampled is None else np.where(is_known, if_sampled[at], if_unknown),
    )


def _strategies(bids: Bids, names: list[str], stated: Strategy) -> Ints:
    """Return each campaign's strategy, as its last bid that names one has it."""
    strategy = np.full(len(names) + 1, int(stated))
    if STRATEGY in bids.numbers:
        is_named = bids.numbers[STRATEGY] >= 0
        strategy[places_among(names, bids)[is_named]] = bids.numbers[STRATEGY][is_named]
    return strategy[:-1]


@dataclass(frozen=True)
class _Budgets:
    """Each campaign's budget and spending, on the whole days on which it had a budget.

    ``allowed`` and ``spend`` have a column for each day, and ``luck`` is the sd of each campaign's total spending.
    """

    are_stated: Mask
    allowed: Floats
    spend: Floats
    luck: Floats

    @classmethod
    def of(cls, problem: Problem, diary: Diary) -> _Budgets:
        bids = problem.auctions.demand
        budgets = np.full((len(diary.names) + 1, len(diary.days)), np.inf)
        if BUDGET in bids.numbers:
            day = np.zeros(len(bids), np.int64) if problem.auctions.day is None else problem.auctions.day
            is_known = (bids.numbers[BUDGET] > 0) & (day >= diary.days[0])[bids.auction]
            campaign = places_among(diary.names, bids)[is_known]
            column = np.searchsorted(diary.days, day)[bids.auction[is_known]]
            budgets[campaign, column] = bids.numbers[BUDGET][is_known] / as_money(1.0, problem.price_unit)
        budgets = budgets[:-1]
        counts = np.isfinite(budgets) & diary.is_whole
        return cls(
            are_stated=np.asarray(np.isfinite(budgets).any(axis=1)),
            allowed=np.where(counts, budgets, 0.0),
            spend=diary.spend.sum(axis=2) * counts,
            luck=np.sqrt((diary.spend_squares.sum(axis=2) * counts).sum(axis=1)),
        )

    def headroom(self, thinning: float = 1.0) -> Floats:
        """Return each budget over its spending, if the log has one auction in ``thinning``.

        It is 1 where luck could hide that the budget is spent, and where no whole day shows the spending.
        """
        spend = thinning * self.spend
        total = spend.sum(axis=1)
        is_spent = total + _LUCK * thinning * self.luck >= _SPENT * self.allowed.sum(axis=1)
        room = np.maximum(self.allowed, spend).sum(axis=1) / np.maximum(total, 1e-300)
        headroom = np.where(is_spent, 1.0, np.where(total > 0, room, np.inf))
        return np.where(self.are_stated, headroom, np.inf)

    def most_thinning(self) -> float:
        """Return the most that all spending could be multiplied by, before some campaign clearly passed its budget."""
        least_spend = self.spend.sum(axis=1) - _LUCK * self.luck
        is_telling = least_spend > 0
        return (
            float((self.allowed.sum(axis=1)[is_telling] / least_spend[is_telling]).min()) if is_telling.any() else 1.0
        )
