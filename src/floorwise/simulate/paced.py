"""A market of campaigns that correct their bids through the day, by feedback.

A campaign bids its value times a pacing factor, or if it throttles, takes part with that chance. Each hour it moves
the factor by an integral controller:

    log factor += gain * (goal / recent result - 1) + noise.

The market shares no code with the settled replay, and its campaigns have habits which that does not model. They see
their results an hour late and with noise. Budgets run out, targets are missed, and campaigns join and leave.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.columns import BIDDER, Categories, Column, Table
from floorwise.policy.rules import RuleTable
from floorwise.simulate.markets import named
from floorwise.simulate.sample import START

#: Campaigns bid their value, pace a budget, throttle to a budget, keep a target cost, or must deliver a volume.
STRATEGIES = np.array(["fixed", "budget", "throttle", "target", "volume"])
_FIXED, _BUDGET, _THROTTLE, _TARGET, _VOLUME = range(len(STRATEGIES))
#: The share of campaigns with each strategy.
USUAL_MIX = (0.4, 0.25, 0.1, 0.2, 0.05)
#: The time that campaigns are given to settle under new floors.
SETTLING_DAYS = 3

_SEGMENTS = 8
_MOST_PRESENCE = 0.6
_QUALITY_SPREAD = 0.3  # in logs
_UNPACED_DAYS = 3  # whose results the goals are made to suit
_BURN_IN_DAYS = 4
_HOURS = 24
_HOURLY_TRAFFIC = 1 + 0.5 * np.sin(2 * np.pi * (np.arange(_HOURS) - 9) / _HOURS)  # peaks at 15:00
_TRAFFIC_SHOCK = 0.05  # the sd of a day's traffic, in logs
_RETURNING = 25  # times as likely as leaving

# The controllers.
_MEMORY = 0.93  # of what a campaign knows of its results lasts from one hour to the next
_GAIN = 0.05
_TARGET_GAIN = 0.12
_LARGEST_ERROR = 0.5
_NOISE = 0.02  # of each correction, in logs
_LOWEST_FACTOR = 0.05
_HIGHEST_FACTOR = 2.0  # for a target or a volume; other campaigns never bid above their value
_TINY = 1e-9  # stands in for a divisor of 0

#: Given each auction's segment, the day and a generator, return floors (one for each auction, or each bid) and arms.
Pricing = Callable[[Ints, int, Generator], tuple[Floats, Any]]
#: Given each auction's segment and the day, return the name of each auction's arm.
Schedule = Callable[[Ints, int], Any]


class Hour(NamedTuple):
    """An hour's auctions. ``bids``, ``paid`` and ``quality`` have a column for each campaign."""

    seconds: Floats
    segment: Ints
    floors: Floats
    arm: Any
    bids: Floats
    quality: Floats
    paid: Floats


@dataclass
class PacedMarket:
    """The campaigns' traits, and where their controllers stand.

    Attributes
    ----------
    daily : int
        The mean number of auctions in a day.
    slots, sizes : arrays
        Each slot's relative click rate, and each segment's share of the auctions.
    presence, worth : arrays
        By segment and campaign: the chance that it takes part, and its median value.
    spread : float
        The sd of values around that median, in logs.
    strategy : array
        Each campaign's place in ``STRATEGIES``.
    goal : array
        A day's budget, the share of value to pay, or a day's wins, as the strategy has it.
    budget, factor : arrays
        The spending at which a campaign stops for the day, and its pacing factor.
    recent, last_hour : arrays
        Four rows: each campaign's spending, value won and wins, and the share of a day's traffic that those came
        from. ``recent`` is a decaying sum of the hours before the last.
    world : Generator
        Draws each day's prices and traffic, and who joins or leaves. A copy of the market has the same future.
    shock : float
        The sd of a day's price level, in logs.
    leaving : float
        The chance that a campaign leaves on a day. At 0, none leaves or returns.
    """

    daily: int
    slots: Floats
    sizes: Floats
    presence: Floats
    worth: Floats
    spread: float
    strategy: Ints
    goal: Floats
    budget: Floats
    factor: Floats
    is_active: Mask
    recent: Floats
    last_hour: Floats
    world: Generator
    day: int = 0
    shock: float = 0.04
    leaving: float = 0.004

    @classmethod
    def draw(
        cls,
        rng: Generator,
        daily: int,
        slots: Sequence[float] = (1.0,),
        mix: Sequence[float] = USUAL_MIX,
        count: int = 30,
        presence: Floats | None = None,
    ) -> PacedMarket:
        """Draw ``count`` campaigns, give them goals that suit what they would win unpaced, and let them settle."""
        quantiles = (np.arange(count) + 0.5) / count
        strategy = rng.permutation(np.searchsorted(np.cumsum(mix) / sum(mix), quantiles))
        taste = rng.gamma(0.7, 1, (_SEGMENTS, count))
        mean_bidders = (1.2 + 0.9 * len(slots)) * rng.lognormal(0, 0.2, (_SEGMENTS, 1))
        if presence is None:
            presence = np.minimum(mean_bidders * taste / taste.sum(axis=1, keepdims=True), _MOST_PRESENCE)

        market = cls(
            daily=daily,
            slots=np.array(slots, np.float64),
            sizes=rng.dirichlet(np.full(_SEGMENTS, 4.0)),
            presence=presence,
            worth=rng.lognormal(0, 0.4, (_SEGMENTS, 1)) * rng.lognormal(0, 0.25, count),
            spread=rng.uniform(0.35, 0.6),
            strategy=np.full(count, _FIXED, np.int64),
            goal=np.ones(count),
            budget=np.full(count, np.inf),
            factor=np.ones(count),
            is_active=np.ones(count, np.bool_),
            recent=np.zeros((4, count)),
            last_hour=np.zeros((4, count)),
            world=rng.spawn(1)[0],
        )
        market._set_goals(rng, strategy)
        market.settle(rng, _BURN_IN_DAYS, _no_floors)
        market.day = 0
        return market

    def _set_goals(self, rng: Generator, strategy: Ints) -> None:
        """Run some days unpaced. Then give the campaigns their strategies, and goals near what they won."""
        unpaced = []
        for _ in range(_UNPACED_DAYS):
            _, results = self._run_auctions(rng, self.daily, level=1.0, pricing=_no_floors, may_bid=True)
            unpaced.append(results)
        spend, value, wins = np.sum(unpaced, axis=0) / _UNPACED_DAYS

        count = len(strategy)
        budget = spend * rng.uniform(0.45, 1.15, count)
        target = spend / np.maximum(value, _TINY) * rng.uniform(0.85, 1.1, count)
        volume = wins * rng.uniform(0.6, 1, count)
        self.strategy = strategy
        self.budget = np.where(self._has_budget, budget, np.inf)
        self.goal = np.select([self._has_budget, strategy == _TARGET, strategy == _VOLUME], [budget, target, volume])

    @property
    def _has_budget(self) -> Mask:
        return np.isin(self.strategy, [_BUDGET, _THROTTLE])

    def run(self, rng: Generator, days: int, pricing: Pricing) -> Iterator[Hour]:
        """Yield the next days' hours."""
        campaigns = len(self.strategy)
        for _ in range(days):
            self.is_active ^= self.world.random(campaigns) < self.leaving * np.where(self.is_active, 1, _RETURNING)
            level, traffic = self.world.lognormal(0, [self.shock, _TRAFFIC_SHOCK])
            spent = np.zeros(campaigns)
            for hour, share in enumerate(_HOURLY_TRAFFIC / _HOURLY_TRAFFIC.sum()):
                count = rng.poisson(self.daily * traffic * share)
                may_bid = self.is_active & (spent < self.budget)
                auctions, results = self._run_auctions(rng, count, level, pricing, may_bid)
                spent += results[0]
                self._correct_factors(rng)
                self.last_hour = np.vstack([results, np.full(campaigns, share)])
                yield auctions._replace(seconds=(self.day * _HOURS + hour + auctions.seconds) * 3600)
            self.day += 1

    def settle(self, rng: Generator, days: int, pricing: Pricing) -> None:
        """Run some days, and keep nothing of them but where the controllers stand."""
        for _ in self.run(rng, days, pricing):
            pass

    def _run_auctions(
        self, rng: Generator, count: int, level: float, pricing: Pricing, may_bid: Mask | bool
    ) -> tuple[Hour, Floats]:
        """Run some auctions, whose times are fractions of the hour.

        Also return three rows: each campaign's spending, value won and wins.
        """
        shape = (count, len(self.strategy))
        segment = rng.choice(len(self.sizes), count, p=self.sizes)
        throttles = self.strategy == _THROTTLE
        chance = self.presence[segment] * np.where(throttles, self.factor, 1.0) * may_bid
        takes_part = rng.random(shape) < chance
        values = level * self.worth[segment] * np.exp(self.spread * rng.standard_normal(shape, np.float32))
        bids = takes_part * values * np.where(throttles, 1.0, self.factor)
        if len(self.slots) > 1:
            quality = np.exp(_QUALITY_SPREAD * rng.standard_normal(shape, np.float32))
        else:
            quality = np.ones(shape)

        # The pricing has a generator of its own, so that its draws do not change the auctions that follow.
        floors, arm = pricing(segment, self.day, np.random.default_rng(rng.integers(2**32)))
        floor_of_bid = np.broadcast_to(floors.reshape(count, -1) if count else 0.0, shape)
        clicks, paid = self._clear(bids, quality, floor_of_bid)

        results = np.array([paid.sum(axis=0), (clicks * values).sum(axis=0), clicks.sum(axis=0)])
        times = np.sort(rng.random(count))
        return Hour(times, segment, floors, arm, bids, quality, paid), results

    def _clear(self, bids: Floats, quality: Floats, floors: Floats) -> tuple[Floats, Floats]:
        """Return each bid's expected clicks and payment, in generalised second-price auctions."""
        scores = np.where(bids >= floors, bids * quality, 0.0)
        ranking = np.argsort(-scores, axis=1)
        rows = np.arange(len(bids))
        clicks = np.zeros(bids.shape)
        paid = np.zeros(bids.shape)
        for place, click_rate in enumerate(self.slots):
            winner = rows, ranking[:, place]
            runner_up = rows, ranking[:, place + 1]
            price = np.maximum(scores[runner_up] / quality[winner], floors[winner])
            clicks[winner] = click_rate * quality[winner] * (scores[winner] > 0)
            paid[winner] = clicks[winner] * price
        return clicks, paid

    def _correct_factors(self, rng: Generator) -> None:
        """Move each pacing factor by what its campaign knew an hour ago."""
        self.recent = _MEMORY * self.recent + self.last_hour
        spend, value, wins, share_of_day = self.recent
        has_budget = self._has_budget
        has_target = self.strategy == _TARGET
        has_volume = self.strategy == _VOLUME

        # An error is positive where a campaign should bid more.
        budget_error = self.goal * share_of_day / np.maximum(spend, _TINY) - 1
        target_error = self.goal * value / np.maximum(spend, _TINY) - 1
        volume_error = self.goal * share_of_day / np.maximum(wins, _TINY) - 1
        error = np.select(
            [has_budget, has_target & (spend > 0), has_volume], [budget_error, target_error, volume_error], 0.0
        )

        gain = np.where(has_target, _TARGET_GAIN, _GAIN)
        noise = _NOISE * rng.standard_normal(len(error)) * (self.strategy != _FIXED)
        move = gain * np.clip(error, -_LARGEST_ERROR, _LARGEST_ERROR) + noise
        highest = np.where(has_target | has_volume, _HIGHEST_FACTOR, 1.0)
        moved = np.clip(self.factor * np.exp(move), _LOWEST_FACTOR, highest)
        self.factor = np.where(self.is_active, moved, self.factor)

    def settled_revenue(self, pricing: Pricing, seed: int = 0, days: int = 6) -> float:
        """Return the mean revenue of an auction once the campaigns have settled. The market stays as it is."""
        market = deepcopy(self)
        rng = np.random.default_rng(seed)
        market.settle(rng, SETTLING_DAYS, pricing)
        hours = list(market.run(rng, days, pricing))
        revenue = sum(hour.paid.sum() for hour in hours)
        auctions = sum(len(hour.segment) for hour in hours)
        return float(revenue / max(auctions, 1))

    def rows(self, hours: Sequence[Hour], keeps_low_bids: bool = False) -> Table:
        """Return the log of those hours: a row for each bid, and an empty one where nobody bid."""
        seconds = np.concatenate([hour.seconds for hour in hours])
        segment = np.concatenate([hour.segment for hour in hours])
        floors = np.concatenate([hour.floors for hour in hours])
        bids = np.concatenate([hour.bids for hour in hours])
        floor_of_bid = np.broadcast_to(floors.reshape(len(segment), -1), bids.shape)

        is_bid = bids > 0
        if not keeps_low_bids:
            is_bid &= bids >= floor_of_bid
        is_row = is_bid.copy()
        is_row[~is_bid.any(axis=1), 0] = True
        auction, campaign = np.nonzero(is_row)
        is_empty = ~is_bid[is_row]
        budget = self.budget.round(2)[campaign]

        columns: dict[str, Any] = {
            "auction_id": int(seconds[0]) * 10**6 + auction,
            "time": (START + (seconds * 1e6).astype("m8[us]"))[auction],
            "category": named(segment[auction], "category", len(self.sizes)),
            BIDDER: named(np.where(is_empty, -1, campaign), "campaign", len(self.strategy)),
            "bid": np.where(is_empty, np.nan, bids[is_row].round(6)),
            "strategy": Categories.from_codes(np.where(is_empty, -1, self.strategy[campaign]), STRATEGIES.tolist()),
            "daily_budget": np.where(is_empty | np.isinf(budget), np.nan, budget),
        }
        if len(self.slots) > 1:
            quality = np.concatenate([hour.quality for hour in hours])
            columns["quality"] = quality[is_row].round(5).astype(np.float64)
        has_arms = hours[0].arm is not None
        if floors.any() or has_arms:
            columns["floor"] = floor_of_bid[is_row]
        if has_arms:
            arms = np.concatenate([hour.arm for hour in hours])
            columns["arm"] = Categories.from_values(arms.tolist())[auction]
        return Table(len(auction), columns)

    def priced_by(self, tables: Sequence[RuleTable], schedule: Schedule | None = None) -> Pricing:
        """Return the pricing under which each auction draws a table or the control, or gets the ``schedule``'s arm."""
        floors = self._floors_by_arm(tables)
        names = [*(table.name or "(unnamed)" for table in tables), CONTROL]
        arm_named = {name: arm for arm, name in enumerate(names)}
        cumulative_shares = np.cumsum([table.share for table in tables])

        def pricing(segment: Ints, day: int, rng: Generator) -> tuple[Floats, Any]:
            if schedule:
                arm = np.array([arm_named.get(name, -1) for name in schedule(segment, day)], np.int64)
            else:
                arm = np.searchsorted(cumulative_shares, rng.random(len(segment)), "right")
            return floors[arm, segment], np.array(names)[arm]

        return pricing

    def _floors_by_arm(self, tables: Sequence[RuleTable]) -> Floats:
        """Return floors by arm and segment, and also by campaign if a table needs that. The control comes last."""
        segments, campaigns = self.presence.shape
        segment, campaign = np.indices((segments, campaigns)).reshape(2, -1)
        columns: dict[str, Column] = {
            "category": named(segment, "category", segments),
            BIDDER: named(campaign, "campaign", campaigns),
        }
        contexts = Table(segments * campaigns, columns)
        floors = np.array([*(table.predict(contexts) for table in tables), np.zeros(len(contexts))])
        floors = floors.reshape(-1, segments, campaigns)
        return floors if any(BIDDER in table.used for table in tables) else floors[:, :, 0]


def _no_floors(segment: Ints, day: int, rng: Generator) -> tuple[Floats, Any]:
    return np.zeros(len(segment)), None


def by_segment(floors: Floats) -> Pricing:
    """Return the pricing that gives each segment one floor."""
    return lambda segment, day, rng: (floors[segment], None)
