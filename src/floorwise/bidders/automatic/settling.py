"""The settled replay: what floors earn once every campaign has corrected its bids.

Logged bids already hold today's factors, so all is relative to them, and no values are needed. Under new floors each
campaign moves one *control*, the logarithm of a factor on its bids, until its constraint holds again::

    budget:  spend = headroom * today's spend, or less if its bids can rise no further
    target:  spend / the logged bids with which it wins = today's ratio
    volume:  wins = today's wins

A campaign that throttles sits out a share of the auctions in place of bidding less. The model assumes that a campaign
scales all its bids alike, and that the log shows the campaigns at rest.

There may be several equilibria or none, so the search starts from today's, and reports a failure to settle.

Sources: Balseiro, Besbes and Weintraub (2015); Conitzer, Kroer, Sodomka and Stier-Moses (2022).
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
_LOWEST_CONTROL = math.log(0.02)

_ROUNDS = 40
_TOLERANCE = 0.001  # of all spending is still out of place, when the search stops
_FAILURE = 0.03  # is out of place, if it has failed
_FIRST_STEP = 0.3  # of the relative error, by which a control moves
_FIRST_STEP_FOR_TARGET = 0.8
_STEP_GROWTH = 1.15
_LARGEST_STEP = 2.0
_LARGEST_ERROR = 0.5

_ORIGIN = "origin"  # a number that each bid carries: its row in the log, which new factors do not reorder
#: The model's own error in a lift: a share of what reactions add or take away, and a share of revenue.
_ERROR_OF_REACTION = 0.08
_ERROR_OF_REVENUE = 0.002


def model_error(settled: float, plain: float) -> float:
    """Return how far a settled lift may be off because real campaigns have habits that are not modelled."""
    if settled == plain:
        return 0.0
    return math.hypot(_ERROR_OF_REACTION * (settled - plain), _ERROR_OF_REVENUE)


class Takings(NamedTuple):
    """For each cell: what it pays, the logged bids with which it wins, and the units that it wins.

    For each group of auctions: the seller's payoff, and the weight that sells.
    """

    spend: Floats
    value: Floats
    units: Floats
    earned: Floats
    sold: Floats

    @classmethod
    def zeros(cls, cells: int, groups: int) -> Takings:
        """Return the takings of no sales."""
        return cls(np.zeros(cells), np.zeros(cells), np.zeros(cells), np.zeros(groups), np.zeros(groups))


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
    cell, uniform : arrays
        Each bid's cell, and a random number that says how soon it sits out.
    strategy, headroom : arrays
        Each cell's.
    today : Takings
        What the cells took as the log ran.
    """

    replay: Replay
    group: Ints
    cell: Ints
    uniform: Floats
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

        # Bids are copied in every round, so they keep only what the auction's rules need.
        numbers = {name: values for name, values in bids.numbers.items() if name not in (STRATEGY, BUDGET)}
        lean = Bids(
            bids.amount,
            bids.starts,
            bids.bidder if bids.has_repeats else None,
            has_repeats=bids.has_repeats,
            numbers=numbers | {_ORIGIN: np.arange(len(campaign), dtype=np.float64)},
        )

        market = cls(
            replay=replace(replay, bids=lean),
            group=group,
            cell=group[bids.auction] * len(campaigns.strategy) + campaign,
            uniform=Draw.SITS_OUT.of(mix(problem.auctions.keys[bids.auction], campaign.astype(np.uint64))),
            strategy=np.tile(campaigns.strategy, groups),
            headroom=np.tile(campaigns.headroom, groups),
            today=Takings.zeros(0, 0),  # until the market itself has worked them out
        )
        logged_floors = as_logged(problem, problem.auctions.floors)
        return replace(market, today=market.takings(logged_floors, control=np.zeros(len(market.strategy))))

    def weighted(self, weight: Floats) -> ReactingMarket:
        """Return the market in which the auctions stand for all the traffic with these weights."""
        return replace(self, replay=replace(self.replay, weight=weight))

    @cached_property
    def _throttles(self) -> Mask:
        """Which cells keep to a budget by sitting out. That is the only way for a campaign with fixed bids."""
        return np.isin(self.strategy, [Strategy.THROTTLE, Strategy.FIXED, Strategy.UNKNOWN])

    def factors(self, control: Floats) -> Floats:
        """Return what each bid is multiplied by, which is 0 if it sits out."""
        factor = np.exp(np.where(self._throttles, np.maximum(control, 0.0), control))[self.cell]
        if (self._throttles & (control < 0)).any():
            share_entered = np.where(self._throttles, np.exp(control), 1.0)
            factor[self.uniform >= share_entered[self.cell]] = 0.0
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
        """Run the auctions with these controls, and add up the sales by cell and by group."""
        replay = self.replay
        logged = replay.bids.amount
        cells = len(self.strategy)
        groups = int(self.group.max(initial=0)) + 1

        spend, value, units, earned, sold = Takings.zeros(cells, groups)
        for sales, share in self._sales(floors, control):
            origin = sales.bids.numbers[_ORIGIN][sales.winners].astype(np.int64)
            cell = self.cell[origin]
            won = share * replay.weight[sales.auction] * sales.units
            spend += np.bincount(cell, won * sales.price, cells)
            value += np.bincount(cell, won * logged[origin], cells)
            units += np.bincount(cell, won, cells)

            weight = share * replay.weight
            has_sold = sales.sold
            earned += np.bincount(self.group, weight * replay.payoff.of(sales.revenue, has_sold), groups)
            sold += np.bincount(self.group, weight * has_sold, groups)
        return Takings(spend, value, units, earned, sold)

    def outcomes(self, floors: Mixture, settled: Settled) -> SideOutcomes:
        """Return what each auction comes to once the campaigns have settled."""
        weight = self.replay.weight
        sold = np.zeros(len(weight))
        paid = np.zeros(len(weight))
        for sales, share in self._sales(floors, settled.control):
            sold += share * sales.sold
            paid += share * sales.revenue
        # What ``_spend_remainders`` added to the whole is spread over the auctions by what is paid in them.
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
        budget = np.where(has_history, self.headroom, np.inf) * np.maximum(today.spend, 1e-300)
        return by_strategy, budget - takings.spend

    @cached_property
    def _highest_control(self) -> Floats:
        """Each cell's highest control. A campaign that has room in its budget bids its all already."""
        may_rise = (self.headroom == 1) | (self.strategy == Strategy.TARGET)
        is_volume = self.strategy == Strategy.VOLUME
        rise = np.select([is_volume, may_rise], [_MOST_RISE_FOR_VOLUME, self.most_rise], default=1.0)
        return np.where(self.today.spend > 0, np.log(rise), 0.0)

    def settle(self, floors: Mixture, start: Floats | None = None, rounds: int = _ROUNDS) -> Settled:
        """Search for the controls at which every constraint holds, by moving each by its campaign's error."""
        highest = self._highest_control
        control = np.zeros(len(self.strategy)) if start is None else np.minimum(start, highest)
        step = np.where(self.strategy == Strategy.TARGET, _FIRST_STEP_FOR_TARGET, _FIRST_STEP)
        last_error = np.zeros(len(control))

        for round_number in range(1, rounds + 1):
            takings = self.takings(floors, control)
            by_strategy, by_budget = self.shortfalls(takings)
            gap = np.minimum(by_strategy, by_budget)
            can_move = np.where(gap > 0, control < highest, control > _LOWEST_CONTROL)
            gap = np.where(can_move, np.minimum(gap, self.today.spend), 0.0)

            one_win = takings.spend / np.maximum(takings.units, 1e-300) * self.replay.weight.max(initial=0)
            misplaced_share = _misplaced_spend(gap, one_win) / (self.today.spend.sum() or 1.0)
            if misplaced_share < _TOLERANCE or round_number == rounds:
                break

            scale = np.maximum(takings.spend + np.maximum(gap, 0.0), 1e-300)
            error = np.clip(gap / scale, -_LARGEST_ERROR, _LARGEST_ERROR)
            # A step grows while the error keeps its sign, and halves when it has overshot.
            has_overshot = error * last_error < 0
            step = np.minimum(step * np.where(has_overshot, 0.5, _STEP_GROWTH), _LARGEST_STEP)
            control = np.clip(control + step * error, _LOWEST_CONTROL, highest)
            last_error = error

        budget_is_tighter = np.isfinite(by_budget) & (by_budget <= by_strategy)
        is_held_back = (control < 0) | (self.headroom == 1)
        at_budget = can_move & budget_is_tighter & is_held_back
        takings = self._spend_remainders(takings, gap * at_budget)
        return Settled(control, takings, at_budget, is_at_rest=bool(misplaced_share < _FAILURE))

    def _spend_remainders(self, takings: Takings, gap: Floats) -> Takings:
        """Add what is left of each budget. Wins come whole, so no control spends it exactly, but many days do."""
        extra = gap.reshape(len(takings.earned), -1).sum(axis=1) * np.mean(self.replay.payoff.share)
        return takings._replace(spend=takings.spend + gap, earned=takings.earned + extra)


def _misplaced_spend(gap: Floats, one_win: Floats) -> float:
    """Return the spending that is out of place, beyond what is explained by wins that come whole.

    Each cell may be off by the price of one win. But such errors cancel, so that their sum grows only as the root of
    their squares. Many small campaigns that all pay a little too much have not settled.
    """
    apart = np.maximum(np.abs(gap) - one_win, 0.0).sum()
    together = abs(gap.sum()) - np.linalg.norm(one_win[gap != 0]) / 2
    return float(max(apart, together))
