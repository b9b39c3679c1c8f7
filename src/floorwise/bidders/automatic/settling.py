"""The settled replay: what floors earn once every campaign has corrected its bids.

Logged bids already hold today's factors, so all is relative to them, and no values are needed. Under new floors each
campaign moves one *control*, the logarithm of a factor on its bids, until it again holds what it held in the log: its
spending, its spending over the logged bids with which it wins, or its wins. A campaign that throttles sits out a share
of the auctions in place of bidding less. There may be several such states or none, so the search starts from today's.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.sales import Sales
from floorwise.auction.strategies import BUDGET, STRATEGY, Strategy
from floorwise.core.arrays import Floats, Ints, Mask, mix
from floorwise.core.draws import Draw
from floorwise.replay.campaigns import Campaigns
from floorwise.replay.outcomes import SideOutcomes
from floorwise.replay.pricing import as_logged
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Mixture, Replay

#: How far bids are taken to be able to rise. A paced bid stops at its unpaced one, which no log shows.
MOST_RISE = 1.6
_MOST_RISE_FOR_VOLUME = 2.0
_LOWEST = math.log(0.02)
_ROUNDS = 40
_CLOSE = 0.001  # of all spending is still amiss, when the search stops
_FAR = 0.03  # is amiss, if it has failed
_ORIGIN = "origin"
#: The model's own error in a lift: a share of what reactions add or take away, and a share of revenue.
_MODEL_ERRORS = (0.08, 0.002)


def model_error(settled: float, plain: float) -> float:
    """Return how far a settled lift may be off because real campaigns have habits that are not modelled."""
    return math.hypot(_MODEL_ERRORS[0] * (settled - plain), _MODEL_ERRORS[1] * (settled != plain))


class Takings(NamedTuple):
    """For each cell: what it pays, the logged bids with which it wins, and the units that it wins.

    For each group of auctions: the seller's payoff, and the weight that sells.
    """

    spend: Floats
    value: Floats
    units: Floats
    earned: Floats
    sold: Floats


class Settled(NamedTuple):
    """Each cell's control, what comes of them, which cells stop at their budget, and whether all came to rest."""

    control: Floats
    takings: Takings
    at_budget: Mask
    is_at_rest: bool


@dataclass(frozen=True)
class ReactingMarket:
    """Auctions whose campaigns react. They lie in groups that settle apart, and a *cell* is one campaign in one group.

    Attributes
    ----------
    cell, turn : arrays
        Each bid's cell, and a random number that says how soon it sits out.
    strategy, headroom : arrays
        Each cell's.
    today : Takings
        What the cells took as the log ran.
    """

    replay: Replay
    group: Ints
    cell: Ints
    turn: Floats
    strategy: Ints
    headroom: Floats
    today: Takings
    most_rise: float = MOST_RISE

    @classmethod
    def of(cls, problem: Problem, campaigns: Campaigns, group: Ints | None = None) -> ReactingMarket:
        """Return the problem's auctions in memory, in one group unless each auction's is given."""
        replay = Replay.of(problem)
        bids = replay.bids
        group = np.zeros(len(bids), np.int64) if group is None else group
        groups = int(group.max(initial=0)) + 1
        campaign = campaigns.of_bids(bids)
        numbers = {name: values for name, values in bids.numbers.items() if name not in (STRATEGY, BUDGET)}
        lean = Bids(
            bids.amount,
            bids.starts,
            bids.bidder if bids.has_repeats else None,
            has_repeats=bids.has_repeats,
            numbers=numbers | {_ORIGIN: np.arange(len(campaign), dtype=np.float64)},
        )
        turn = Draw.SITS_OUT.of(mix(problem.auctions.keys[bids.auction], campaign.astype(np.uint64)))
        cell = group[bids.auction] * len(campaigns.strategy) + campaign
        strategy = np.tile(campaigns.strategy, groups)
        headroom = np.tile(campaigns.headroom, groups)
        nothing = np.zeros(len(strategy))
        market = cls(replace(replay, bids=lean), group, cell, turn, strategy, headroom, Takings(*[nothing] * 5))
        return replace(market, today=market.takings(as_logged(problem, problem.auctions.floors), nothing))

    def weighted(self, weight: Floats) -> ReactingMarket:
        """Return the market in which the auctions stand for all the traffic with these weights."""
        return replace(self, replay=replace(self.replay, weight=weight))

    @cached_property
    def _throttles(self) -> Mask:
        """A campaign with fixed bids can keep to a budget only by sitting out."""
        return np.isin(self.strategy, [Strategy.THROTTLE, Strategy.FIXED, Strategy.UNKNOWN])

    def factors(self, control: Floats) -> Floats:
        """Return what each bid is multiplied by, which is 0 if it sits out."""
        factor = np.exp(np.where(self._throttles, np.maximum(control, 0.0), control))[self.cell]
        if (self._throttles & (control < 0)).any():
            factor *= self.turn < np.where(self._throttles, np.exp(control), 1.0)[self.cell]
        return factor

    def _sales(self, floors: Mixture, control: Floats) -> Iterator[tuple[Sales, float]]:
        """Run the auctions with the campaigns' controls where they are. Yield each group's sales, and its share."""
        bids, before = self.replay.bids.with_amounts(self.replay.bids.amount * self.factors(control))
        if not bids.amount.all():
            before = before[bids.amount > 0]
            bids = bids.where(bids.amount > 0)
        for reserves, share in floors:
            yield self.replay.mechanism.sell(bids, reserves.following(bids, before)), share

    def takings(self, floors: Mixture, control: Floats) -> Takings:
        """Add up those sales by cell and by group."""
        replay = self.replay
        logged = replay.bids.amount
        cells = len(self.strategy)
        groups = int(self.group.max(initial=0)) + 1
        sums = [np.zeros(size) for size in (cells, cells, cells, groups, groups)]
        for sales, share in self._sales(floors, control):
            origin = sales.bids.numbers[_ORIGIN][sales.winners].astype(np.int64)
            units = share * replay.weight[sales.auction] * sales.units
            sold = sales.sold
            for total, values in zip(sums, (units * sales.price, units * logged[origin], units), strict=False):
                total += np.bincount(self.cell[origin], values, cells)
            for total, values in zip(sums[3:], (replay.payoff.of(sales.revenue, sold), sold), strict=True):
                total += np.bincount(self.group, share * replay.weight * values, groups)
        return Takings(*sums)

    def outcomes(self, floors: Mixture, settled: Settled) -> SideOutcomes:
        """Return what each auction comes to once the campaigns have settled."""
        weight = self.replay.weight
        sold = np.zeros(len(weight))
        paid = np.zeros(len(weight))
        for sales, share in self._sales(floors, settled.control):
            sold += share * sales.sold
            paid += share * sales.revenue
        # What ``_evened`` added to the whole is spread over the auctions by what is paid in them.
        earned = weight * self.replay.payoff.of(paid, sold)
        part_of_all = weight * paid / (weight @ paid or 1.0)
        earned += part_of_all * (settled.takings.earned.sum() - earned.sum())
        return SideOutcomes(earned, weight * sold, part_of_all * settled.takings.spend.sum())

    def shortfalls(self, takings: Takings) -> tuple[Floats, Floats]:
        """Return what each cell could still spend: by its strategy, and by its budget. Either may be infinite."""
        today = self.today
        by_target = today.spend / np.maximum(today.value, 1e-300) * takings.value - takings.spend
        by_volume = today.spend * (1 - takings.units / np.maximum(today.units, 1e-300))
        has_history = today.spend > 0
        by_strategy = np.select(
            [has_history & (self.strategy == Strategy.TARGET), has_history & (self.strategy == Strategy.VOLUME)],
            [by_target, by_volume],
            np.inf,
        )
        return by_strategy, np.where(has_history, self.headroom, np.inf) * np.maximum(
            today.spend, 1e-300
        ) - takings.spend

    @cached_property
    def _highest(self) -> Floats:
        """Return the highest control. A campaign that has room in its budget bids its all already."""
        may_rise = (self.headroom == 1) | (self.strategy == Strategy.TARGET)
        rise = np.where(self.strategy == Strategy.VOLUME, _MOST_RISE_FOR_VOLUME, np.where(may_rise, self.most_rise, 1))
        return np.log(rise) * (self.today.spend > 0)

    def settle(self, floors: Mixture, start: Floats | None = None, rounds: int = _ROUNDS) -> Settled:
        """Move each control by its campaign's error. Its step grows while the error lasts, and halves when it turns."""
        control = np.zeros(len(self.strategy)) if start is None else np.minimum(start, self._highest)
        step = np.where(self.strategy == Strategy.TARGET, 0.8, 0.3)
        last = np.zeros(len(control))
        for turn in range(rounds):
            takings = self.takings(floors, control)
            by_strategy, by_budget = self.shortfalls(takings)
            gap = np.minimum(by_strategy, by_budget)
            is_free = np.where(gap > 0, control < self._highest, control > _LOWEST)
            gap = np.where(is_free, np.minimum(gap, self.today.spend), 0.0)
            one_win = takings.spend / np.maximum(takings.units, 1e-300) * self.replay.weight.max(initial=0)
            amiss = _amiss(gap, one_win) / (self.today.spend.sum() or 1.0)
            if amiss < _CLOSE or turn == rounds - 1:
                break
            scale = np.maximum(takings.spend + np.maximum(gap, 0.0), 1e-300)
            error = np.clip(gap / scale, -0.5, 0.5)
            step = np.minimum(step * np.where(error * last < 0, 0.5, 1.15), 2.0)
            control = np.clip(control + step * error, _LOWEST, self._highest)
            last = error
        at_budget = (
            is_free & (by_budget <= by_strategy) & np.isfinite(by_budget) & ((control < 0) | (self.headroom == 1))
        )
        return Settled(control, self._evened(takings, gap * at_budget), at_budget, bool(amiss < _FAR))

    def _evened(self, takings: Takings, gap: Floats) -> Takings:
        """Wins come whole, so no control spends a budget exactly. Over many days it is spent."""
        extra = gap.reshape(len(takings.earned), -1).sum(axis=1) * np.mean(self.replay.payoff.share)
        return takings._replace(spend=takings.spend + gap, earned=takings.earned + extra)


def _amiss(gap: Floats, one_win: Floats) -> float:
    """Return the spending that is out of place, beyond what is explained by wins that come whole.

    Each cell may be off by the price of one win. But such errors cancel, so that their sum grows only as the root of
    their squares. Many small campaigns that all pay a little too much have not settled.
    """
    apart = np.maximum(np.abs(gap) - one_win, 0.0).sum()
    together = abs(gap.sum()) - np.linalg.norm(one_win[gap != 0]) / 2
    return float(max(apart, together))
