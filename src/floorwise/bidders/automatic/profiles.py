"""What is known of each campaign, from a log's columns and from the pacing tests.

A stated strategy is believed unless the campaign's behaviour contradicts it. A campaign of unknown strategy is taken to
keep its bids, unless the log shows signs of automatic bidding. A campaign's *headroom* is its budget over its spending.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.strategies import BUDGET, STRATEGY, Strategy
from floorwise.bidders.automatic.pacing_tests import PacingTests, is_overdispersed
from floorwise.bidders.automatic.statistics import CampaignStatistics
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.prices import as_money
from floorwise.replay.campaigns import Campaigns, places_among
from floorwise.replay.problem import Problem

_PACED = (Strategy.BUDGET, Strategy.THROTTLE)
_SPENT = 0.9  # of a budget; programs aim a little under it
_SHORTFALL_SDS = 1.5  # sds by which a campaign's spending may fall short of a budget that it does spend
_FAR_FROM_SPENT = 1.25  # budget over spending. If every campaign has so much room, the log may be a sample
_WORTH_DOUBTING = 0.02  # of all spending must be by campaigns that contradict their strategy, or it cannot matter


def with_campaigns(problem: Problem, learned: Mapping[str, Strategy] | None = None) -> Problem:
    """Return the problem with its ``campaigns``, if any may react. ``learned`` has strategies that were not stated."""
    bids = problem.auctions.demand
    all_are_fixed = problem.terms.strategy is Strategy.FIXED and BUDGET not in bids.numbers
    has_campaigns = problem.mechanism and problem.stated.volume.has_campaigns and bids.bidder and bids.top.any()
    if all_are_fixed or not has_campaigns:
        return problem

    campaigns = _profile_campaigns(problem, learned or {})
    if problem.unfiltered is not None and problem.unfiltered.sample.demand.top.any():
        whole = _profile_campaigns(replace(problem, dataset=problem.unfiltered), learned or {})
        campaigns = _as_in_the_whole_log(campaigns, whole)
    reacts = campaigns.are_known_to_react or campaigns.may_react
    return replace(problem, campaigns=campaigns if reacts else None)


def _profile_campaigns(problem: Problem, learned: Mapping[str, Strategy]) -> Campaigns:
    """Work out each campaign's strategy, its headroom, and what to suspect where the strategy is in doubt."""
    bids = problem.auctions.demand
    stated = problem.terms.strategy
    stats = CampaignStatistics.of(problem)
    budgets = _Budgets.of(problem, stats)

    # What the columns and options say.
    strategy = _stated_strategies(bids, stats.names, stated)
    headroom = budgets.headroom()
    is_paced = np.isin(strategy, _PACED)
    if BUDGET not in bids.numbers:
        headroom[is_paced] = 1.0
    strategy[(headroom == 1) & ~is_paced] = Strategy.BUDGET  # a spent budget decides, whatever else is aimed at

    # What the log shows.
    is_doubted = np.isin(strategy, [Strategy.UNKNOWN, Strategy.FIXED]) & (stated is Strategy.UNKNOWN)
    tests = PacingTests.of(stats, among=is_doubted)
    strategy[is_doubted & tests.shown] = Strategy.UNKNOWN
    is_contradicted = _contradict_their_strategy(strategy, budgets.are_stated, headroom, stats, tests)

    # What earlier changes of floors have shown.
    for index, name in enumerate(stats.names):
        if name in learned and (strategy[index] == Strategy.UNKNOWN or is_contradicted[index]):
            strategy[index] = learned[name]
            is_contradicted[index] = False
            if learned[name] is Strategy.BUDGET:
                headroom[index] = 1.0

    # What is left to suspect.
    spend = stats.spend.sum(axis=(1, 2))
    is_unknown = strategy == Strategy.UNKNOWN
    signs = tests.in_words(spend * is_unknown) or _indirect_signs(bids, strategy, learned)
    is_suspect = is_unknown & bool(signs)
    if spend @ is_contradicted > _WORTH_DOUBTING * spend.sum():
        is_suspect |= is_contradicted
    worst_case = np.where(tests.spends_evenly | tests.vanishes, Strategy.BUDGET, Strategy.TARGET)
    suspected = np.where(is_suspect, worst_case, Strategy.FIXED)

    # A user who gives a weight has said how much of the traffic the log holds.
    thinning = budgets.most_thinning() if problem.weight is None else 1.0
    return Campaigns(  # each array gets a last entry, for all other bids
        names=stats.names,
        strategy=np.append(strategy, Strategy.FIXED),
        headroom=np.append(headroom, np.inf),
        suspected=np.append(suspected, Strategy.FIXED),
        signs=signs if is_unknown.any() else "",
        headroom_if_sampled=np.append(budgets.headroom(thinning), np.inf) if thinning > _FAR_FROM_SPENT else None,
    )


def _indirect_signs(bids: Bids, strategy: Ints, learned: Mapping[str, Strategy]) -> str:
    """Return why campaigns of unknown strategy may be automatic, going by the others. It may be empty."""
    if any(shown > Strategy.FIXED for shown in learned.values()):
        return "some have changed their bids with the floors"
    if STRATEGY in bids.numbers and (strategy > Strategy.FIXED).any():
        return "some have a strategy, and theirs is not stated"
    return ""


def _contradict_their_strategy(
    strategy: Ints, has_budget: Mask, headroom: Floats, stats: CampaignStatistics, tests: PacingTests
) -> Mask:
    """Mark the campaigns that do not hold steady what their strategy says, where the truth could be worse for floors.

    A target is the worst already. And a budget that the log shows to be spent needs no further proof.
    """
    is_paced = np.isin(strategy, _PACED)
    # With room in its budget, a campaign has no reason to move its bids.
    moves_for_no_reason = is_paced & (headroom > _FAR_FROM_SPENT) & tests.moves
    spending_swings = (
        is_paced & ~has_budget & (headroom == 1) & is_overdispersed(stats, stats.spend, stats.spend_squares)
    )
    wins_swing = (strategy == Strategy.VOLUME) & is_overdispersed(stats, stats.wins, stats.win_squares)
    return np.asarray(moves_for_no_reason | spending_swings | wins_swing)


def _as_in_the_whole_log(scored: Campaigns, whole: Campaigns) -> Campaigns:
    """Describe the campaigns of the scored auctions as the whole log shows them, since they spend in all of it.

    Each is then settled on the scored auctions alone, as if floors moved its other spending in the same proportion.
    """
    index_of = {name: index for index, name in enumerate(whole.names)}
    # The last entry, for all other bids, comes from the whole log's last.
    is_known = np.array([name in index_of for name in scored.names] + [True])
    at = np.array([index_of.get(name, -1) for name in scored.names] + [-1])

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


def _stated_strategies(bids: Bids, names: list[str], stated: Strategy) -> Ints:
    """Return each campaign's strategy, as its last bid that names one has it."""
    strategy = np.full(len(names) + 1, int(stated))
    if STRATEGY in bids.numbers:
        is_named = bids.numbers[STRATEGY] >= 0
        strategy[places_among(names, bids)[is_named]] = bids.numbers[STRATEGY][is_named]
    return strategy[:-1]


@dataclass(frozen=True)
class _Budgets:
    """Each campaign's budget and spending, on the whole days on which it had a budget.

    ``allowed`` and ``spend`` have a column for each day, and ``spend_sd`` is the sd of each campaign's total spending.
    """

    are_stated: Mask
    allowed: Floats
    spend: Floats
    spend_sd: Floats

    @classmethod
    def of(cls, problem: Problem, stats: CampaignStatistics) -> _Budgets:
        """Read each campaign's budget on each day from its last bid that has one."""
        bids = problem.auctions.demand
        budgets = np.full((len(stats.names) + 1, len(stats.days)), np.inf)
        if BUDGET in bids.numbers:
            day = np.zeros(len(bids), np.int64) if problem.auctions.day is None else problem.auctions.day
            is_known = (bids.numbers[BUDGET] > 0) & (day >= stats.days[0])[bids.auction]
            campaign = places_among(stats.names, bids)[is_known]
            column = np.searchsorted(stats.days, day)[bids.auction[is_known]]
            budgets[campaign, column] = bids.numbers[BUDGET][is_known] / as_money(1.0, problem.price_unit)
        budgets = budgets[:-1]

        is_counted = np.isfinite(budgets) & stats.is_whole
        return cls(
            are_stated=np.asarray(np.isfinite(budgets).any(axis=1)),
            allowed=np.where(is_counted, budgets, 0.0),
            spend=stats.spend.sum(axis=2) * is_counted,
            spend_sd=np.sqrt((stats.spend_squares.sum(axis=2) * is_counted).sum(axis=1)),
        )

    def headroom(self, thinning: float = 1.0) -> Floats:
        """Return each budget over its spending, if the log has one auction in ``thinning``.

        It is 1 where luck could hide that the budget is spent, and where no whole day shows the spending.
        """
        spend = thinning * self.spend
        total = spend.sum(axis=1)
        is_spent = total + _SHORTFALL_SDS * thinning * self.spend_sd >= _SPENT * self.allowed.sum(axis=1)
        room = np.maximum(self.allowed, spend).sum(axis=1) / np.maximum(total, 1e-300)
        return np.select([~self.are_stated, is_spent, total > 0], [np.inf, 1.0, room], default=np.inf)

    def most_thinning(self) -> float:
        """Return the most that all spending could be multiplied by, before some campaign clearly passed its budget."""
        least_spend = self.spend.sum(axis=1) - _SHORTFALL_SDS * self.spend_sd
        is_telling = least_spend > 0
        if not is_telling.any():
            return 1.0
        return float((self.allowed.sum(axis=1)[is_telling] / least_spend[is_telling]).min())
