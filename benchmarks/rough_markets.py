"""A second family of random markets, which breaks what the forest supposes. It shares no code or law with floorwise.

The seeds of ``UNSEEN`` are for reports only. Once one has guided a change, replace it with a new one.
"""

from dataclasses import dataclass
from functools import cached_property
from importlib import resources

import numpy as np
import pandas as pd

from floorwise.core.arrays import Floats

TUNING, UNSEEN = range(6), range(2021, 2028)
_SEATS = 7
_CONTEXTS, _DRAWS = 600, 3000


class RoughMarket:
    """A seed fixes the market's habits. Its features act through thresholds, and its laws are gamma or log-logistic."""

    def __init__(self, seed: int) -> None:
        self.name = f"rough {seed}"
        self.seed = seed
        habits = np.random.default_rng([seed, 7])
        self.sizes = habits.integers([30, 6, 3], [400, 30, 6])
        self.law = habits.choice(["gamma", "heavy tail", "two humps"])
        self.crowd = habits.choice(["fixed", "overdispersed", "dominant buyers"])
        self.shock = habits.choice([0.0, 0.15, 0.35])
        self.campaigns = np.round(np.exp(habits.uniform(-0.4, 1.1, habits.choice([0, 3, 8]))), 2)
        self.repriced = habits.random(len(self.campaigns)) < 0.3
        self.blur = habits.choice([0.0, 0.005, 0.02, 0.05])
        self.in_cents = habits.random() < 0.4

    @property
    def habits(self) -> str:
        """The market in a few words."""
        words = [self.law, f"{self.crowd}", f"shock {self.shock:g}", f"{len(self.campaigns)} campaigns"]
        return ", ".join([*words, f"blur {self.blur:g}", *["cents"] * self.in_cents])

    def contexts(self, count: int, rng: np.random.Generator, days: tuple[int, int]) -> pd.DataFrame:
        """Draw what is known before each auction."""
        labels = {
            name: pd.Categorical.from_codes(
                (size * rng.random(count) ** 2.5).astype(int), [f"v{at}" for at in range(size)]
            )
            for name, size in zip(("site", "country", "size"), self.sizes, strict=True)
        }
        seconds = np.sort(rng.uniform(*days, count) * 86_400).astype("m8[s]")
        numbers = {"view": rng.random(count).round(2), "depth": rng.geometric(0.25, count).astype(float)}
        return pd.DataFrame(labels | numbers | {"time": np.datetime64("2026-01-01", "us") + seconds})

    def _steps(self, x: pd.DataFrame, which: int, rules: int) -> Floats:
        """Return a sum of rules, each of which holds where one to three conditions all do. Its spread is about 1."""
        world = np.random.default_rng([self.seed, which])
        total = np.zeros(len(x))
        for _ in range(rules):
            holds = np.ones(len(x), bool)
            for name in world.choice(["site", "site", "country", "size", "view", "depth"], world.integers(1, 4)):
                if name in ("view", "depth"):
                    holds &= x[name].to_numpy() > world.uniform(0.2, 0.8) * (1 if name == "view" else 6)
                else:
                    holds &= (world.random(len(x[name].cat.categories)) < 0.55)[x[name].cat.codes]
            total += world.uniform(-4, 4) * holds / np.sqrt(rules)
        return total

    def bids(self, x: pd.DataFrame, rng: np.random.Generator, draws: int = 1) -> Floats:
        """Draw the top two bids, by context and draw."""
        shape = (len(x), draws, _SEATS)
        level = np.exp(0.5 * self._steps(x, 1, 14))[:, None, None]
        interest = np.clip(0.3 + 0.1 * self._steps(x, 2, 5), 0.08, 0.8)[:, None, None]
        values = rng.gamma(5, 0.2, shape)
        if self.law == "heavy tail":
            values = (1 / rng.uniform(1e-6, 1, shape) - 1) ** 0.33
        if self.law == "two humps":
            values = rng.gamma(16, 0.04, shape) * np.where(rng.random(shape) < 0.6 * interest, 3.5, 1)
        is_there = np.broadcast_to(np.arange(_SEATS) < 2, shape)
        if self.crowd == "overdispersed":
            is_there = rng.random(shape) < interest * rng.exponential(size=(*shape[:2], 1))
        if self.crowd == "dominant buyers":
            is_there = rng.random(shape) < interest * np.where(np.arange(_SEATS) < 2, 1.4, 0.6)
            values[:, :, :2] *= [2.5, 1.6]
        bids = [level * values * is_there * np.exp(self.shock * rng.logistic(0, 0.55, (*shape[:2], 1)))]
        is_late = (x.time >= np.datetime64("2026-01-17")).to_numpy()
        for at, (price, repriced) in enumerate(zip(self.campaigns, self.repriced, strict=True)):
            chance = np.where(self._steps(x, 10 + at, 3) > 0.4, 0.45, 0.02)[:, None, None]
            own = np.where(is_late & repriced, round(0.8 * price, 2), price)[:, None, None]
            bids.append(own * (rng.random((*shape[:2], 1)) < chance))
        top_two = np.sort(np.concatenate(bids, axis=2))[:, :, :-3:-1]
        top_two = top_two * (1 + self.blur * rng.triangular(-2.45, 0, 2.45, (*shape[:2], 1)))
        return top_two.round(2 if self.in_cents else 6)


class ThinTimber:
    """Real timber sales, drawn again and again.

    Each real bid is kept with probability 0.5, and read as second-price.
    """

    name = "timber"
    habits = "real contexts and bids"

    @cached_property
    def _sales(self) -> tuple[pd.DataFrame, Floats]:
        rows = pd.read_csv(str(resources.files("floorwise") / "data" / "timber.csv.xz"))
        rows = rows[rows.groupby("auction_id").bid.transform("max") <= 10 * rows.adv_value]
        sales = rows.groupby("auction_id")
        bids = rows.assign(seat=sales.cumcount()).pivot(index="auction_id", columns="seat", values="bid").fillna(0)
        x = sales.first().drop(columns="bid").astype({"forest": "category", "state": "category"})
        return x.reset_index(drop=True), bids.to_numpy()

    def contexts(self, count: int, rng: np.random.Generator, days: tuple[int, int]) -> pd.DataFrame:
        """Draw sales. Those of the later week are none of the earlier ones."""
        x = self._sales[0]
        rows = x[(np.arange(len(x)) % 4 == 0) == (days[0] > 0)]
        return rows.iloc[rng.integers(len(rows), size=count)]

    def bids(self, x: pd.DataFrame, rng: np.random.Generator, draws: int = 1) -> Floats:
        """Draw the top two bids, by context and draw."""
        bids = self._sales[1][x.index][:, None]
        return np.sort(bids * (rng.random((len(x), draws, bids.shape[2])) < 0.5))[:, :, :-3:-1]


@dataclass(frozen=True)
class SimulatedWeek:
    """Contexts from the week after a log, each with so many simulated auctions that its best floor can be read off."""

    x: pd.DataFrame
    bids: Floats

    @classmethod
    def of(cls, market: RoughMarket | ThinTimber) -> "SimulatedWeek":
        """Draw the week."""
        rng = np.random.default_rng(999)
        x = market.contexts(_CONTEXTS, rng, (28, 35))
        return cls(x, market.bids(x, rng, _DRAWS))

    @cached_property
    def attainable_lift(self) -> float:
        """The lift over no floor, if each context had its best."""
        best = np.mean([_best_revenue(*own.T) for own in self.bids])
        return float(best / self.bids[:, :, 1].mean() - 1)

    def lifts(self, floors: list[Floats]) -> Floats:
        """Return the lift over no floor of each set of floors."""
        top, second = self.bids[:, :, 0], self.bids[:, :, 1]
        earned = [np.mean((top >= own[:, None]) * np.maximum(second, own[:, None])) for own in floors]
        return np.array(earned) / second.mean() - 1

    def regrets(self, floors: list[Floats]) -> Floats:
        """Return the share of the attainable lift that each set of floors leaves behind."""
        return 1 - self.lifts(floors) / self.attainable_lift


def _best_revenue(top: Floats, second: Floats) -> float:
    floors = np.sort(top)
    second = np.sort(second)
    under = np.searchsorted(second, floors)
    paid_above = np.append(np.cumsum(second[::-1])[::-1], 0.0)[under]
    return float((paid_above + floors * (under - np.searchsorted(floors, floors))).max() / len(top))
