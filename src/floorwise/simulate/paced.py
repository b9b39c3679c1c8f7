"""A market of campaigns that correct their bids through the day, by feedback.

It shares no code with the settled replay, and its campaigns have habits which that does not model. They see their
results an hour late and with noise. Budgets run out, targets are missed, and campaigns join and leave.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.columns import BIDDER, Categories, Table
from floorwise.policy.rules import RuleTable
from floorwise.simulate.markets import named
from floorwise.simulate.sample import START

#: The shares of campaigns that are fixed, keep a budget, throttle, keep a target, and must deliver a volume.
USUAL_MIX = (0.4, 0.25, 0.1, 0.2, 0.05)
WORDS = np.array(["fixed", "budget", "throttle", "target", "volume"])
_FIXED, _BUDGET, _THROTTLE, _TARGET, _VOLUME = range(5)
_HOURS = 24
_TRAFFIC = 1 + 0.5 * np.sin(2 * np.pi * (np.arange(_HOURS) - 9) / _HOURS)
_MEMORY = 0.93  # of what a campaign knows of its results lasts from one hour to the next
_NOISE = 0.02  # of each correction, in logs
_TURNOVER = 0.004  # the chance that a campaign leaves on a day, or comes back
#: Given each auction's segment, the day and a generator, return floors (one for each auction, or each bid) and arms.
Pricing = Callable[[Ints, int, Generator], tuple[Floats, Any]]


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
    presence, worth : arrays
        By segment and campaign: the chance that it takes part, and its median value.
    goal : array
        A day's budget, the share of value to pay, or a day's wins, as the campaign's ``kind`` has it.
    recent : array
        Each campaign's recent spending, value won and wins, and the traffic that those came from.
    world : Generator
        Draws each day's prices and traffic, and who joins or leaves. A copy of the market has the same future.
    """

    daily: int
    slots: Floats
    sizes: Floats
    presence: Floats
    worth: Floats
    spread: float
    kind: Ints
    goal: Floats
    budget: Floats
    factor: Floats
    is_active: Mask
    recent: Floats
    last_hour: Floats
    world: Generator
    day: int = 0
    shock: float = 0.04

    @classmethod
    def drawn(
        cls,
        rng: Generator,
        daily: int,
        slots: Sequence[float] = (1.0,),
        mix: Sequence[float] = USUAL_MIX,
        count: int = 30,
        presence: Floats | None = None,
    ) -> PacedMarket:
        """Draw the campaigns, give them goals that suit what they would win unpaced, and let them settle."""
        segments = 8
        kind = rng.permutation(np.searchsorted(np.cumsum(mix) / sum(mix), (np.arange(count) + 0.5) / count))
        taste = rng.gamma(0.7, 1, (segments, count))
        crowd = (1.2 + 0.9 * len(slots)) * rng.lognormal(0, 0.2, (segments, 1))
        market = cls(
            daily=daily,
            slots=np.array(slots, np.float64),
            sizes=rng.dirichlet(np.full(segments, 4.0)),
            presence=np.minimum(crowd * taste / taste.sum(axis=1, keepdims=True), 0.6)
            if presence is None
            else presence,
            worth=rng.lognormal(0, 0.4, (segments, 1)) * rng.lognormal(0, 0.25, count),
            spread=rng.uniform(0.35, 0.6),
            kind=np.zeros(count, np.int64),
            goal=np.ones(count),
            budget=np.full(count, np.inf),
            factor=np.ones(count),
            is_active=np.ones(count, np.bool_),
            recent=np.zeros((4, count)),
            last_hour=np.zeros((4, count)),
            world=rng.spawn(1)[0],
        )
        spend, value, wins = np.sum([market._auctions(rng, daily, 1.0, _no_floors, True)[1] for _ in range(3)], 0) / 3
        market.kind = kind
        market.budget = np.where(np.isin(kind, [_BUDGET, _THROTTLE]), spend * rng.uniform(0.45, 1.15, count), np.inf)
        ratio = spend / np.maximum(value, 1e-9) * rng.uniform(0.85, 1.1, count)
        market.goal = np.select(
            [kind == _TARGET, kind == _VOLUME],
            [ratio, wins * rng.uniform(0.6, 1, count)],
            np.nan_to_num(market.budget, posinf=0),
        )
        for _ in market.run(rng, 4, _no_floors):
            pass
        market.day = 0
        return market

    def run(self, rng: Generator, days: int, pricing: Pricing) -> Iterator[Hour]:
        """Yield the next days' hours."""
        for _ in range(days):
            self.is_active ^= self.world.random(len(self.kind)) < np.where(self.is_active, _TURNOVER, 25 * _TURNOVER)
            level, traffic = self.world.lognormal(0, [self.shock, 0.05])
            spent = np.zeros(len(self.kind))
            for hour, share in enumerate(_TRAFFIC / _TRAFFIC.sum()):
                count = rng.poisson(self.daily * traffic * share)
                auctions, results = self._auctions(rng, count, level, pricing, self.is_active & (spent < self.budget))
                spent += results[0]
                self._correct(rng, np.vstack([results, np.full(len(spent), share)]))
                yield auctions._replace(seconds=(self.day * _HOURS + hour + auctions.seconds) * 3600)
            self.day += 1

    def _auctions(
        self, rng: Generator, count: int, level: float, pricing: Pricing, may_bid: Mask | bool
    ) -> tuple[Hour, Floats]:
        """Run some auctions. Also return each campaign's spending, value won and wins."""
        shape = (count, len(self.kind))
        segment = rng.choice(len(self.sizes), count, p=self.sizes)
        throttles = self.kind == _THROTTLE
        takes_part = rng.random(shape) < self.presence[segment] * np.where(throttles, self.factor, 1.0) * may_bid
        values = level * self.worth[segment] * np.exp(self.spread * rng.standard_normal(shape, np.float32))
        bids = takes_part * values * np.where(throttles, 1.0, self.factor)
        quality = np.exp(0.3 * rng.standard_normal(shape, np.float32)) if len(self.slots) > 1 else np.ones(shape)
        floors, arm = pricing(segment, self.day, np.random.default_rng(rng.integers(2**32)))
        least = np.broadcast_to(floors.reshape(count, -1) if count else 0.0, shape)
        scores = np.where(bids >= least, bids * quality, 0.0)
        order = np.argsort(-scores, axis=1)
        rows = np.arange(count)
        paid = np.zeros(shape)
        clicks = np.zeros(shape)
        for place, weight in enumerate(self.slots):
            winner = rows, order[:, place]
            clicks[winner] = weight * quality[winner] * (scores[winner] > 0)
            paid[winner] = clicks[winner] * np.maximum(
                scores[rows, order[:, place + 1]] / quality[winner], least[winner]
            )
        results = np.array([paid.sum(axis=0), (clicks * values).sum(axis=0), clicks.sum(axis=0)])
        return Hour(np.sort(rng.random(count)), segment, floors, arm, bids, quality, paid), results

    def _correct(self, rng: Generator, results: Floats) -> None:
        """Move each factor by what its campaign knew an hour ago."""
        self.recent = _MEMORY * self.recent + self.last_hour
        spend, value, wins, share = self.recent
        errors = [
            self.goal * share / np.maximum(spend, 1e-9) - 1,
            self.goal * value / np.maximum(spend, 1e-9) - 1,
            self.goal * share / np.maximum(wins, 1e-9) - 1,
        ]
        is_paced = np.isin(self.kind, [_BUDGET, _THROTTLE])
        error = np.select([is_paced, (self.kind == _TARGET) & (spend > 0), self.kind == _VOLUME], errors, 0.0)
        gain = np.where(self.kind == _TARGET, 0.12, 0.05)
        move = gain * np.clip(error, -0.5, 0.5) + _NOISE * rng.standard_normal(len(error)) * (self.kind != _FIXED)
        highest = np.where(is_paced | (self.kind == _FIXED), 1.0, 2.0)
        self.factor = np.where(self.is_active, np.clip(self.factor * np.exp(move), 0.05, highest), self.factor)
        self.last_hour = results

    def settled_revenue(self, pricing: Pricing, seed: int = 0, days: int = 6) -> float:
        """Return the mean revenue of an auction once the campaigns have had three days. The market stays as it is."""
        market = deepcopy(self)
        hours = list(islice(market.run(np.random.default_rng(seed), 3 + days, pricing), 3 * _HOURS, None))
        return float(sum(hour.paid.sum() for hour in hours) / max(sum(len(hour.segment) for hour in hours), 1))

    def rows(self, hours: Sequence[Hour], keeps_low_bids: bool = False) -> Table:
        """Return the log of those hours: a row for each bid, and an empty one where nobody bid."""
        seconds, segment, floors, bids, quality = (
            np.concatenate([getattr(hour, name) for hour in hours])
            for name in ("seconds", "segment", "floors", "bids", "quality")
        )
        least = np.broadcast_to(floors.reshape(len(segment), -1), bids.shape)
        is_bid = (bids > 0) & ((bids >= least) | keeps_low_bids)
        is_row = is_bid.copy()
        is_row[~is_bid.any(axis=1), 0] = True
        auction, campaign = np.nonzero(is_row)
        who = np.where(is_bid[is_row], campaign, -1)
        columns: dict[str, Any] = {
            "auction_id": int(seconds[0]) * 10**6 + auction,
            "time": (START + (seconds * 1e6).astype("m8[us]"))[auction],
            "category": named(segment[auction], "category", len(self.sizes)),
            BIDDER: named(who, "campaign", len(self.kind)),
            "bid": np.where(who < 0, np.nan, bids[is_row].round(6)),
            "strategy": Categories.from_codes(np.where(who < 0, -1, self.kind[campaign]), WORDS.tolist()),
            "daily_budget": np.where(
                (who < 0) | np.isinf(self.budget[campaign]), np.nan, self.budget.round(2)[campaign]
            ),
        }
        if len(self.slots) > 1:
            columns["quality"] = quality[is_row].round(5).astype(np.float64)
        if floors.any() or hours[0].arm is not None:
            columns["floor"] = least[is_row]
        if hours[0].arm is not None:
            columns["arm"] = Categories.from_values(np.concatenate([hour.arm for hour in hours]).tolist())[auction]
        return Table(len(auction), columns)

    def priced_by(self, tables: Sequence[RuleTable], schedule: Callable[[Ints, int], Any] | None = None) -> Pricing:
        """Return the pricing under which each auction draws a table or the control, or gets the ``schedule``'s arm."""
        segments, count = self.presence.shape
        pairs = np.indices((segments, count)).reshape(2, -1)
        contexts = Table(
            segments * count,
            {"category": named(pairs[0], "category", segments), BIDDER: named(pairs[1], "campaign", count)},
        )
        floors = np.array([*(table.predict(contexts) for table in tables), np.zeros(len(contexts))])
        floors = floors.reshape(-1, segments, count)[:, :, slice(None) if any(BIDDER in t.used for t in tables) else 0]
        names = [*(table.name or "(unnamed)" for table in tables), CONTROL]
        places = {name: at for at, name in enumerate(names)}
        shares = np.cumsum([table.share for table in tables])

        def pricing(segment: Ints, day: int, rng: Generator) -> tuple[Floats, Any]:
            if schedule:
                arm = np.array([places.get(name, -1) for name in schedule(segment, day)], np.int64)
            else:
                arm = np.searchsorted(shares, rng.random(len(segment)), "right")
            return floors[arm, segment], np.array(names)[arm]

        return pricing


def _no_floors(segment: Ints, day: int, rng: Generator) -> tuple[Floats, Any]:
    return np.zeros(len(segment)), None


def by_segment(floors: Floats) -> Pricing:
    """Return the pricing that gives each segment one floor."""
    return lambda segment, day, rng: (floors[segment], None)
