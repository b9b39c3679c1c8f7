"""The simulated markets. Each is one fixed world; a seed only draws different auctions from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit

from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Categories, Column
from floorwise.simulate.demand import Buyers, Demand


@dataclass(frozen=True)
class Setting:
    """What a market is built from: a generator for its fixed traits, one for the auctions, and their times."""

    world: np.random.Generator
    rng: np.random.Generator
    days: Floats  # since the start of 2026

    def __len__(self) -> int:
        return len(self.days)

    def zipf(self, levels: int, power: float = 1.0) -> Ints:
        """Draw a level for each auction, the k-th with a chance that falls like 1 / k^power."""
        sizes = np.arange(1.0, levels + 1) ** -power
        return self.rng.choice(levels, len(self), p=sizes / sizes.sum())

    def effect(self, codes: Ints, levels: int, sd: float) -> Floats:
        """Give each level a fixed normal effect."""
        return self.world.normal(0, sd, levels)[codes]

    def buyers(
        self,
        law: Literal["lognormal", "uniform", "lomax", "fixed"],
        price: Floats | float,
        spread: Floats | float,
        presence: Floats | float,
        seats: int | None = None,
    ) -> Buyers:
        """Describe a kind of buyer, repeating any single number for every auction."""
        return Buyers(law, *(np.full(len(self), setting, np.float64) for setting in (price, spread, presence)), seats)  # type: ignore[call-arg,arg-type]


Market = Callable[[Setting], tuple[dict[str, Column], Demand]]


def named(codes: Ints, prefix: str, levels: int) -> Categories:
    """Turn codes into labels such as site-12."""
    return Categories.from_codes(codes, (f"{prefix}-{index}" for index in range(levels)))


class _Traffic:
    """Display traffic: 200 sites and 30 countries of Zipf sizes, devices, formats, and two numbers."""

    def __init__(self, s: Setting) -> None:
        self.s = s
        self.site = s.zipf(200)
        self.country = s.zipf(30, 1.2)
        self.device = s.zipf(3, 0.7)
        self.format = s.zipf(5, 0.8)
        self.viewability = s.rng.beta(3, 2, len(s)).round(2)
        self.visits = np.floor(s.rng.lognormal(1, 1.1, len(s)))
        self.evening = np.sin(2 * np.pi * (s.days - 0.55))
        self.level = (
            self.by(0.45, 0.35, 0.2, 0.3)
            + 0.9 * (self.viewability - 0.6)
            + 0.12 * np.log1p(self.visits)
            + 0.12 * self.evening
        )

    def by(self, site: float, country: float, device: float, format: float) -> Floats:
        """Return a sum of fresh fixed effects with these sds."""
        s = self.s
        return (
            s.effect(self.site, 200, site)
            + s.effect(self.country, 30, country)
            + s.effect(self.device, 3, device)
            + s.effect(self.format, 5, format)
        )

    def columns(self) -> dict[str, Column]:
        return {
            "site": named(self.site, "site", 200),
            "country": named(self.country, "country", 30),
            "device": Categories.from_codes(self.device, ("phone", "desktop", "tablet")),
            "size": Categories.from_codes(self.format, ("300x250", "728x90", "320x50", "160x600", "970x250")),
            "viewability": self.viewability,
            "visits": self.visits,
        }


def uniform(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Two bidders with values uniform on 0 to 1, and no features. The best reserve is 1/2, and earns 5/12."""
    return {}, Demand([s.buyers("uniform", 0.5, 1.0, 1.0, seats=2)])


def level(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Display traffic whose context moves the price level only."""
    traffic = _Traffic(s)
    return traffic.columns(), Demand([s.buyers("lognormal", np.exp(traffic.level), 0.5, 2.0)])


def exchange(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Display traffic whose context also moves the spread, the competition, and a rich buyer's interest."""
    t = _Traffic(s)
    spread = np.clip(0.45 * np.exp(t.by(0.3, 0.15, 0.2, 0.0)), 0.12, 1.0)
    crowd = np.clip(1.8 * np.exp(t.by(0.25, 0.3, 0.0, 0.2) + 0.15 * t.evening), 0.4, 6)
    interest = 0.75 * expit(-2.4 + t.by(1.3, 0.8, 0.3, 0.0) + 1.6 * (t.visits >= 6))
    rich = s.buyers("lognormal", 3.5 * np.exp(t.level + t.by(0.15, 0, 0, 0)), 0.22, interest, seats=1)
    return t.columns(), Demand([s.buyers("lognormal", np.exp(t.level), spread, crowd), rich])


def campaigns(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Eight campaigns that each bid one fixed price on the traffic they target, over weak open demand."""
    t = _Traffic(s)
    buyers = [s.buyers("lognormal", 0.35 * np.exp(0.6 * t.level), 0.5, 1.0)]
    for price in (0.6, 0.85, 1.2, 1.75, 2.5, 3.2, 4.5, 7.0):
        taste = -1.0 - 1.1 * np.log(price) + t.by(1.2, 1.0, 0.5, 0.6) + s.world.normal(0, 2) * (t.viewability - 0.6)
        buyers.append(s.buyers("fixed", price, 0.0, 0.85 * expit(taste), seats=1))
    return t.columns(), Demand(buyers)


def linear(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Ten numbers, in which values and the best reserve are linear."""
    x = s.rng.uniform(0, 1, (10, len(s))).round(4)
    worth = 0.3 + (s.world.exponential(0.5, (10, 1)) * x).sum(axis=0)
    columns: dict[str, Column] = {f"x{index}": values for index, values in enumerate(x)}
    return columns, Demand([s.buyers("uniform", worth, 0.3, 0.6, seats=3)])


def heavy(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Lots of very unequal size, 2,000 sellers, missing values, and bids with a power-law tail."""
    seller = s.zipf(2000, 0.9)
    kind = s.zipf(12, 0.6)
    size = s.rng.lognormal(3, 1.1, len(s)).round(1) + 1
    quality = s.rng.normal(0, 1, len(s)).round(2)
    quality[s.rng.random(len(s)) < 0.2] = np.nan
    worth = size**0.9 * np.exp(
        s.effect(seller, 2000, 0.4) + s.effect(kind, 12, 0.6) + np.where(np.isnan(quality), -0.3, 0.25 * quality)
    )
    usual = s.buyers("lognormal", worth, 0.4, 1.3 * np.exp(s.effect(kind, 12, 0.3)))
    columns: dict[str, Column] = {
        "seller": named(seller, "seller", 2000),
        "kind": named(kind, "kind", 12),
        "size": size,
        "quality": quality,
    }
    return columns, Demand([usual, s.buyers("lomax", 2 * worth, 0.4, 0.4)])


def drift(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Display traffic in which all prices sink by about 1% a day, and each site's wander."""
    t = _Traffic(s)
    wander = t.by(0.25, 0.1, 0, 0) * np.sin(2 * np.pi * (s.days / 120 + s.effect(t.site, 200, 1.0)))
    trend = 0.3 * np.cos(2 * np.pi * (s.days + 25) / 180)
    return t.columns(), Demand([s.buyers("lognormal", np.exp(t.level + wander + trend), 0.4, 1.8)])


def buyers(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Eight named buyers of very unequal means, on three devices."""
    device = s.zipf(3, 0.7)
    level = np.exp(s.effect(device, 3, 0.3))
    traits = zip(np.geomspace(0.4, 5, 8), s.world.uniform(0.2, 0.5, 8), np.linspace(0.45, 0.1, 8), strict=True)
    kinds = [s.buyers("lognormal", price * level, spread, presence, seats=1) for price, spread, presence in traits]
    columns: dict[str, Column] = {"device": Categories.from_codes(device, ("phone", "desktop", "tablet"))}
    return columns, Demand([replace(kind, name=f"buyer-{index}") for index, kind in enumerate(kinds)])


def listings(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Sponsored listings in twelve categories, which differ in their price per click and in competition."""
    category = s.zipf(12, 0.6)
    price, spread, crowd = (
        usual * np.exp(s.effect(category, 12, sd)) for usual, sd in ((0.6, 0.6), (0.45, 0.25), (4, 0.35))
    )
    return {"category": named(category, "category", 12)}, Demand([s.buyers("lognormal", price, spread, crowd)])


def lots(s: Setting) -> tuple[dict[str, Column], Demand]:
    """An auction house's lots, with an estimate, in four departments that differ in how many bidders come."""
    department = s.zipf(4, 0.3)
    estimate = np.maximum(s.rng.lognormal(6, 0.8, len(s)).round(-1), 10.0)
    worth, spread, crowd = np.array([[1.0, 0.45, 1.5], [0.8, 0.3, 2.5], [1.2, 0.6, 1.2], [0.9, 0.4, 3.5]])[department].T
    names = Categories.from_codes(department, ("furniture", "jewellery", "paintings", "wine"))
    return {"department": names, "estimate": estimate}, Demand([s.buyers("lognormal", worth * estimate, spread, crowd)])


def tenders(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Three kinds of public work. A bidder's value is what its cost saves on ``outside_cost``."""
    kind = s.zipf(3, 0.3)
    cost = s.rng.lognormal(11, 0.7, len(s)).round(-2)
    saving, spread, crowd = np.array([[0.2, 0.9, 1.8], [0.3, 0.5, 2.5], [0.25, 0.7, 1.3]])[kind].T
    names = Categories.from_codes(kind, ("roads", "water", "buildings"))
    return {"kind": names, "outside_cost": cost}, Demand([s.buyers("uniform", saving * cost, spread, crowd)])


MARKETS: dict[str, Market] = {
    market.__name__: market
    for market in (exchange, level, campaigns, linear, heavy, drift, uniform, buyers, listings, lots, tenders)
}
