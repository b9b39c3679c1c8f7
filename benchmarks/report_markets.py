"""Markets whose daily totals are sums of simulated auctions.

They share no code or law with the curves that are fitted.
"""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr

from floorwise.core.arrays import Floats

START = np.datetime64("2026-01-01")
KINDS = ("second price", "hidden shocks", "campaigns", "first price")
DENSE = "eight bidders"
_POOL = 20_000  # auctions for each cell, from which its days are drawn
_JUMP = 0.05
_PRICES = np.append(0.0, np.geomspace(0.05, 30, 200))


class Cell:
    """One cell's auctions, at a price level of 1."""

    def __init__(self, kind: str, rng: np.random.Generator) -> None:
        self.kind = kind
        rate = rng.uniform(0.8, 3.0)
        spread = rng.uniform(0.4, 0.8)
        shape = (_POOL, 12)
        is_there = np.arange(shape[1]) < rng.poisson(rate, (_POOL, 1))
        values = rng.lognormal(0, spread, shape)
        if kind == "hidden shocks":
            values = (0.4 + rng.pareto(3.0, shape)) * rng.lognormal(0, 0.35, (_POOL, 1))
        if kind == "campaigns":  # two to four bidders with flat values, and one campaign at a nearly fixed price
            is_there = (np.arange(shape[1]) < rng.integers(2, 5)) & (rng.random(shape) < 0.6)
            values = rng.uniform(0.05, 2, shape)
            values[:, 0] = rng.uniform(1, 1.6) * rng.lognormal(0, 0.08, _POOL)
        if kind == DENSE:
            is_there = np.broadcast_to(np.arange(shape[1]) < 8, shape)
        self.second, self.top = np.sort(values * is_there)[:, -2:].T
        self.grid = np.linspace(0, self.top.max(), 4000)
        wins = np.exp(-rate * ndtr(-np.log(np.maximum(self.grid, 1e-9)) / spread))
        self.integral = np.cumsum(wins) * self.grid[1]
        self.at_top = np.interp(self.top, self.grid, self.integral), np.interp(self.top, self.grid, wins)

    def payments(self, floor: float, believed: float) -> Floats:
        """Return what each auction pays, or -1 if it is unsold.

        First-price bidders bid for the floor that they believe in.
        """
        if self.kind != "first price":
            return np.where((self.top >= floor) & (self.top > 0), np.maximum(self.second, floor), -1.0)
        integral, wins = self.at_top
        bid = self.top - np.maximum(integral - np.interp(believed, self.grid, self.integral), 0) / wins
        return np.where((bid >= floor) & (self.top > 0), bid, -1.0)

    def worth(self, floor: float, believed: float) -> float:
        """Return the mean payment."""
        return float(np.maximum(self.payments(floor, believed), 0).mean())


@dataclass
class ReportMarket:
    """Cells of very unequal size, whose prices have a weekly season, drift together and apart, and jump each day.

    ``bidders`` adjust to a first-price floor ``at once``, ``slowly`` or ``never``. Prices fall by 35% on the day
    ``crash``. If it ``is_optimized``, a cell with no floor runs on one that the vendor chooses, near its best. Each
    day's floors are set at that ``hour``, and the earlier ones run until then.
    """

    kind: str
    seed: int
    count: int = 48
    bidders: str = "at once"
    crash: int | None = None
    is_optimized: bool = False
    hour: float = 0.0
    day: int = 0
    believed: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng([self.seed, (*KINDS, DENSE).index(self.kind)])
        rng = self.rng
        self.cells = [Cell(self.kind, rng) for _ in range(min(self.count, 48))]
        self.sizes = np.clip(rng.lognormal(np.log(3000), 1.4, self.count), 100, 200_000)
        self.scale = rng.lognormal(0.3, 0.7, self.count)
        self.shown = rng.uniform(0.85, 1.0, self.count)
        days = np.arange(400)
        common = np.cumsum(rng.normal(0, 0.015, len(days))) + 0.08 * np.sin(2 * np.pi * days / 7)
        common += np.log(0.65) * (days >= (self.crash or len(days)))
        self.levels = self.scale[:, None] * np.exp(common + np.cumsum(rng.normal(0, 0.01, (self.count, len(days))), 1))
        self.believed = np.zeros(self.count)
        self.earlier = np.zeros(self.count)
        adjusts = self.bidders != "never"
        curves = np.array([[cell.worth(price, price * adjusts) for price in _PRICES] for cell in self.cells])
        # The best floors know the price level, but not the day's jump.
        curves[:, 1:] = gaussian_filter1d(curves[:, 1:], _JUMP / np.log(_PRICES[2] / _PRICES[1]), mode="nearest")
        self.best_floors = np.resize(_PRICES[curves.argmax(axis=1)], self.count)
        self.plain, self.most = (np.resize(values, self.count) for values in (curves[:, 0], curves.max(axis=1)))
        self.vendors_floors = np.zeros(self.count)
        if self.is_optimized:
            self.vendors_floors = 0.6 * self.best_floors * rng.lognormal(0, 0.3, self.count)
            self.plain = np.array([self.cell(at).worth(own, own) for at, own in enumerate(self.vendors_floors)])
        self.labels = pd.DataFrame(
            {
                "ad_unit": [f"Unit {at // 8}" for at in range(self.count)],
                "country": [f"C{at % 8}" for at in range(self.count)],
            }
        )

    def cell(self, at: int) -> Cell:
        """Return a cell's auctions. A large market repeats them."""
        return self.cells[at % len(self.cells)]

    def money(self, each: Floats) -> float:
        """Return today's revenue, given each cell's mean payment at a price level of 1."""
        return float((self.sizes * self.shown * self.levels[:, self.day]) @ each / 1000)

    def trade(self, floors: Floats) -> tuple[pd.DataFrame, tuple[float, float, float]]:
        """Run a day. Return its report, and the expected revenue with no floors, with these and with the best."""
        rng = self.rng
        speed = {"at once": 1.0, "slowly": 0.3, "never": 0.0}[self.bidders]
        self.believed = self.believed + speed * (floors - self.believed)
        shocks = rng.lognormal(0, _JUMP, self.count)
        levels = self.levels[:, self.day] * shocks
        requests = rng.poisson(self.sizes)
        rows = []
        for at, level in enumerate(levels):
            paid = self._payments(at, floors[at] / level, self.believed[at] / level)
            if self.hour:
                early = round(_POOL * self.hour / 24)
                paid[:early] = self._payments(at, self.earlier[at] / level, self.earlier[at] / level)[:early]
            drawn = paid[rng.integers(_POOL, size=rng.binomial(requests[at], self.shown[at]))]
            rows.append(
                (np.count_nonzero(drawn >= 0), level * drawn[drawn > 0].sum() / 1000, np.maximum(paid, 0).mean())
            )
        impressions, revenue, expected = np.array(rows).T
        report = self.labels.assign(
            date=START + self.day,
            requests=requests,
            impressions=impressions.astype(int),
            revenue=revenue.round(2),
            floor=floors,
        )
        truth = self.money(shocks * self.plain), self.money(shocks * expected), self.money(shocks * self.most)
        self.day += 1
        self.earlier = floors
        return report, truth

    def _payments(self, at: int, floor: float, believed: float) -> Floats:
        if not floor:
            floor = self.vendors_floors[at]
            believed = believed or floor
        return self.cell(at).payments(floor, believed)


class Waterfall:
    """A market in which a request that goes unfilled is made again.

    Each of ``count // tiers`` places has that many ad units, one behind the other, and each is asked up to ``tries``
    times. A further request meets the same bids with the chance ``persistence``, and otherwise new ones. The number of
    users moves by 5% from day to day. The report counts them too.
    """

    def __init__(
        self, kind: str, seed: int, count: int = 48, tiers: int = 1, tries: int = 1, persistence: float = 0.0
    ) -> None:
        self.places = ReportMarket(kind, seed, count // tiers)
        self.seed = seed
        self.count = count
        self.tiers = tiers
        self.tries = tries
        self.persistence = persistence
        self.labels = pd.DataFrame(
            {
                "ad_unit": [f"Unit {at // 8} {'ABC'[tier]}" for at in range(count // tiers) for tier in range(tiers)],
                "country": [f"C{at % 8}" for at in range(count // tiers) for _ in range(tiers)],
            }
        )
        # The auction that each request of each user meets.
        rng = np.random.default_rng(seed)
        self.met = [np.arange(_POOL)]
        for _ in range(tiers * tries - 1):
            self.met.append(np.where(rng.random(_POOL) < persistence, self.met[-1], rng.permutation(_POOL)))
        best = [self._best(place) for place in range(count // tiers)]
        self.best_floors = np.concatenate([floors for floors, _ in best])
        self.most = np.array([worth for _, worth in best])
        self.plain = np.array([self._worth(place, np.zeros(tiers)) for place in range(count // tiers)])
        self.scale = np.repeat(self.places.scale, tiers)

    @property
    def day(self) -> int:
        return self.places.day

    def _outcomes(self, place: int, floors: Floats) -> Floats:
        """Return the requests, the impressions and the payment of each tier, for each user."""
        outcomes = np.zeros((self.tiers, 3, _POOL))
        is_waiting = np.ones(_POOL, bool)
        for tier, floor in enumerate(floors):
            payments = self.places.cell(place).payments(floor, floor)
            for met in self.met[tier * self.tries : (tier + 1) * self.tries]:
                paid = payments[met]
                is_sold = is_waiting & (paid >= 0)
                outcomes[tier] += is_waiting, is_sold, paid * is_sold
                is_waiting &= ~is_sold
        return outcomes

    def _worth(self, place: int, floors: Floats) -> float:
        """Return a user's mean payment, at a price level that is not known exactly."""
        return float(
            np.mean([self._outcomes(place, floors * np.exp(jump))[:, 2].sum() for jump in (-_JUMP, _JUMP)]) / _POOL
        )

    def _best(self, place: int) -> tuple[Floats, float]:
        """Return the best floors and their worth, by ever finer steps in one floor at a time."""
        floors = np.linspace(1.6, 0.8, self.tiers) if self.tiers > 1 else np.ones(1)
        most = self._worth(place, floors)
        for step in (0.4, 0.4, 0.2, 0.2, 0.1, 0.1, 0.05, 0.025):
            for tier, sign in product(range(self.tiers), (1, -1)):
                tried = floors * np.exp(sign * step * (np.arange(self.tiers) == tier))
                if (worth := self._worth(place, tried)) > most:
                    floors, most = tried, worth
        return floors, most

    def trade(self, floors: Floats) -> tuple[pd.DataFrame, tuple[float, float, float]]:
        """Run a day. Return its report, and the expected revenue with no floors, with these and with the best."""
        places = self.places
        rng = places.rng
        shocks = rng.lognormal(0, _JUMP, places.count)
        busy = rng.lognormal(0, 0.05, places.count)
        users = rng.poisson(places.sizes * busy)
        rows = []
        expected = []
        for place, own in enumerate(floors.reshape(-1, self.tiers)):
            level = places.levels[place, places.day] * shocks[place]
            outcomes = self._outcomes(place, own / level)
            sums = outcomes @ np.bincount(rng.integers(_POOL, size=users[place]), minlength=_POOL)
            rows.append(sums * [1, places.shown[place], places.shown[place] * level / 1000])
            expected.append(outcomes[:, 2].sum() / _POOL)
        requests, impressions, revenue = np.concatenate(rows).T
        report = self.labels.assign(
            date=START + places.day,
            requests=requests.astype(int),
            impressions=impressions.astype(int),
            revenue=revenue.round(2),
            users=np.repeat(users, self.tiers),
            floor=floors,
        )
        plain, ours, best = (places.money(shocks * busy * each) for each in (self.plain, expected, self.most))
        places.day += 1
        return report, (plain, ours, best)
