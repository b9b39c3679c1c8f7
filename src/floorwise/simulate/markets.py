"""The simulated markets. Each is one fixed world; a seed only draws different auctions from it.

A market is a function that returns the auctions' features and their demand. Its name seeds its fixed traits. The
numbers in it are the market's definition, and the effects are on the logarithm of what they move.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Categories, Column
from floorwise.simulate.demand import Buyers, Demand, Distribution

_SITES = 200
_COUNTRIES = 30
_DEVICES = ("phone", "desktop", "tablet")
_AD_SIZES = ("300x250", "728x90", "320x50", "160x600", "970x250")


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
        distribution: Distribution,
        price: Floats | float,
        spread: Floats | float,
        presence: Floats | float,
        seats: int | None = None,
    ) -> Buyers:
        """Describe a kind of buyer, repeating any single number for every auction."""
        count = len(self)
        return Buyers(
            distribution,
            price=np.full(count, price, np.float64),
            spread=np.full(count, spread, np.float64),
            presence=np.full(count, presence, np.float64),
            seats=seats,
        )


FeaturesAndDemand = tuple[dict[str, Column], Demand]
Market = Callable[[Setting], FeaturesAndDemand]


def named(codes: Ints, prefix: str, levels: int) -> Categories:
    """Turn codes into labels such as site-12."""
    return Categories.from_codes(codes, (f"{prefix}-{index}" for index in range(levels)))


class _Traffic:
    """Display traffic: sites, countries, devices and ad sizes with Zipf shares, viewability and past visits."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.site = setting.zipf(_SITES)
        self.country = setting.zipf(_COUNTRIES, 1.2)
        self.device = setting.zipf(len(_DEVICES), 0.7)
        self.size = setting.zipf(len(_AD_SIZES), 0.8)
        self.viewability = setting.rng.beta(3, 2, len(setting)).round(2)
        self.visits = np.floor(setting.rng.lognormal(1, 1.1, len(setting)))
        self.evening = np.sin(2 * np.pi * (setting.days - 0.55))
        self.log_price = (
            self.effects(site=0.45, country=0.35, device=0.2, size=0.3)
            + 0.9 * (self.viewability - 0.6)
            + 0.12 * np.log1p(self.visits)
            + 0.12 * self.evening
        )

    def effects(self, site: float = 0.0, country: float = 0.0, device: float = 0.0, size: float = 0.0) -> Floats:
        """Return a sum of fresh fixed effects, one for each feature, with these sds."""
        setting = self.setting
        return (
            setting.effect(self.site, _SITES, site)
            + setting.effect(self.country, _COUNTRIES, country)
            + setting.effect(self.device, len(_DEVICES), device)
            + setting.effect(self.size, len(_AD_SIZES), size)
        )

    def columns(self) -> dict[str, Column]:
        return {
            "site": named(self.site, "site", _SITES),
            "country": named(self.country, "country", _COUNTRIES),
            "device": Categories.from_codes(self.device, _DEVICES),
            "size": Categories.from_codes(self.size, _AD_SIZES),
            "viewability": self.viewability,
            "visits": self.visits,
        }


def uniform(setting: Setting) -> FeaturesAndDemand:
    """Two bidders with values uniform on 0 to 1, and no features. The best reserve is 1/2, and earns 5/12."""
    return {}, Demand([setting.buyers("uniform", 0.5, 1.0, 1.0, seats=2)])


def level(setting: Setting) -> FeaturesAndDemand:
    """Display traffic whose context moves the price level only."""
    traffic = _Traffic(setting)
    demand = Demand([setting.buyers("lognormal", np.exp(traffic.log_price), 0.5, 2.0)])
    return traffic.columns(), demand


def exchange(setting: Setting) -> FeaturesAndDemand:
    """Display traffic whose context also moves the spread, the competition, and a rich buyer's interest."""
    traffic = _Traffic(setting)
    spread = np.clip(0.45 * np.exp(traffic.effects(site=0.3, country=0.15, device=0.2)), 0.12, 1.0)
    bidders = np.clip(1.8 * np.exp(traffic.effects(site=0.25, country=0.3, size=0.2) + 0.15 * traffic.evening), 0.4, 6)
    interest = 0.75 * expit(-2.4 + traffic.effects(site=1.3, country=0.8, device=0.3) + 1.6 * (traffic.visits >= 6))
    rich_price = 3.5 * np.exp(traffic.log_price + traffic.effects(site=0.15))
    usual = setting.buyers("lognormal", np.exp(traffic.log_price), spread, bidders)
    rich = setting.buyers("lognormal", rich_price, 0.22, interest, seats=1)
    return traffic.columns(), Demand([usual, rich])


def campaigns(setting: Setting) -> FeaturesAndDemand:
    """Eight campaigns that each bid one fixed price on the traffic they target, over weak open demand."""
    traffic = _Traffic(setting)
    buyers = [setting.buyers("lognormal", 0.35 * np.exp(0.6 * traffic.log_price), 0.5, 1.0)]
    for price in (0.6, 0.85, 1.2, 1.75, 2.5, 3.2, 4.5, 7.0):
        targeting = traffic.effects(site=1.2, country=1.0, device=0.5, size=0.6)
        for_viewability = setting.world.normal(0, 2) * (traffic.viewability - 0.6)
        log_odds = -1.0 - 1.1 * np.log(price) + targeting + for_viewability
        buyers.append(setting.buyers("fixed", price, 0.0, 0.85 * expit(log_odds), seats=1))
    return traffic.columns(), Demand(buyers)


def linear(setting: Setting) -> FeaturesAndDemand:
    """Ten numbers, in which values and the best reserve are linear."""
    x = setting.rng.uniform(0, 1, (10, len(setting))).round(4)
    worth = 0.3 + (setting.world.exponential(0.5, (10, 1)) * x).sum(axis=0)
    columns: dict[str, Column] = {f"x{index}": values for index, values in enumerate(x)}
    return columns, Demand([setting.buyers("uniform", worth, 0.3, 0.6, seats=3)])


def heavy(setting: Setting) -> FeaturesAndDemand:
    """Lots of very unequal size, 2,000 sellers, missing values, and bids with a power-law tail."""
    seller = setting.zipf(2000, 0.9)
    kind = setting.zipf(12, 0.6)
    size = setting.rng.lognormal(3, 1.1, len(setting)).round(1) + 1
    quality = setting.rng.normal(0, 1, len(setting)).round(2)
    quality[setting.rng.random(len(setting)) < 0.2] = np.nan
    quality_effect = np.where(np.isnan(quality), -0.3, 0.25 * quality)
    worth = size**0.9 * np.exp(setting.effect(seller, 2000, 0.4) + setting.effect(kind, 12, 0.6) + quality_effect)
    usual = setting.buyers("lognormal", worth, 0.4, 1.3 * np.exp(setting.effect(kind, 12, 0.3)))
    columns: dict[str, Column] = {
        "seller": named(seller, "seller", 2000),
        "kind": named(kind, "kind", 12),
        "size": size,
        "quality": quality,
    }
    return columns, Demand([usual, setting.buyers("lomax", 2 * worth, 0.4, 0.4)])


def drift(setting: Setting) -> FeaturesAndDemand:
    """Display traffic in which all prices sink by about 1% a day, and each site's wander."""
    traffic = _Traffic(setting)
    amplitude = traffic.effects(site=0.25, country=0.1)
    phase = setting.effect(traffic.site, _SITES, 1.0)
    wander = amplitude * np.sin(2 * np.pi * (setting.days / 120 + phase))
    trend = 0.3 * np.cos(2 * np.pi * (setting.days + 25) / 180)
    demand = Demand([setting.buyers("lognormal", np.exp(traffic.log_price + wander + trend), 0.4, 1.8)])
    return traffic.columns(), demand


def buyers(setting: Setting) -> FeaturesAndDemand:
    """Eight named buyers of very unequal means, on three devices."""
    device = setting.zipf(len(_DEVICES), 0.7)
    price_level = np.exp(setting.effect(device, len(_DEVICES), 0.3))
    prices = np.geomspace(0.4, 5, 8)
    spreads = setting.world.uniform(0.2, 0.5, 8)
    presences = np.linspace(0.45, 0.1, 8)  # the richest come least often
    kinds = [
        setting.buyers("lognormal", price * price_level, spread, presence, seats=1)
        for price, spread, presence in zip(prices, spreads, presences, strict=True)
    ]
    columns: dict[str, Column] = {"device": Categories.from_codes(device, _DEVICES)}
    return columns, Demand([replace(kind, name=f"buyer-{index}") for index, kind in enumerate(kinds)])


def listings(setting: Setting) -> FeaturesAndDemand:
    """Sponsored listings in twelve categories, which differ in their price per click and in competition."""
    category = setting.zipf(12, 0.6)
    price = 0.6 * np.exp(setting.effect(category, 12, 0.6))
    spread = 0.45 * np.exp(setting.effect(category, 12, 0.25))
    bidders = 4 * np.exp(setting.effect(category, 12, 0.35))
    demand = Demand([setting.buyers("lognormal", price, spread, bidders)])
    return {"category": named(category, "category", 12)}, demand


def lots(setting: Setting) -> FeaturesAndDemand:
    """An auction house's lots, with an estimate, in four departments that differ in how many bidders come."""
    department = setting.zipf(4, 0.3)
    estimate = np.maximum(setting.rng.lognormal(6, 0.8, len(setting)).round(-1), 10.0)
    worth = np.array([1.0, 0.8, 1.2, 0.9])[department]  # as a multiple of the estimate
    spread = np.array([0.45, 0.3, 0.6, 0.4])[department]
    bidders = np.array([1.5, 2.5, 1.2, 3.5])[department]
    names = Categories.from_codes(department, ("furniture", "jewellery", "paintings", "wine"))
    demand = Demand([setting.buyers("lognormal", worth * estimate, spread, bidders)])
    return {"department": names, "estimate": estimate}, demand


def tenders(setting: Setting) -> FeaturesAndDemand:
    """Three kinds of public work. A bidder's value is what its cost saves on ``outside_cost``."""
    kind = setting.zipf(3, 0.3)
    cost = setting.rng.lognormal(11, 0.7, len(setting)).round(-2)
    saving = np.array([0.2, 0.3, 0.25])[kind]  # as a share of the cost
    spread = np.array([0.9, 0.5, 0.7])[kind]
    bidders = np.array([1.8, 2.5, 1.3])[kind]
    names = Categories.from_codes(kind, ("roads", "water", "buildings"))
    demand = Demand([setting.buyers("uniform", saving * cost, spread, bidders)])
    return {"kind": names, "outside_cost": cost}, demand


MARKETS: dict[str, Market] = {
    market.__name__: market
    for market in (exchange, level, campaigns, linear, heavy, drift, uniform, buyers, listings, lots, tenders)
}
