"""Choices between revenue and sales, and protected sites

Each market is second price, with 300 sites of very unequal size, 150,000 auctions, and twenty unlike bidders. Each site
has its own price level and its own competition, and in a tenth of them bids are so spread that a usual floor does harm.
Today's floors are none, or one for each size that was set too low. Figures are true ones, on 1.5 million fresh
auctions, and are means over two seeds that were not used in development.

A fit's time is that of a warm process. The choices' share of it is that of picking and scoring them.
"""

from collections.abc import Callable
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import floorwise as fw
from benchmarks.harness import Results, timed
from floorwise import fitting
from floorwise.core.arrays import Floats
from floorwise.core.choices import CHOICES
from floorwise.learn import learning

SIZES = ("300x250", "728x90", "320x50", "160x600")
TODAY = pd.DataFrame({"size": [*SIZES, "*"], "floor": [0.5, 0.4, 0.25, 0.35, 0.3]})
METHODS: dict[str, dict[str, Any]] = {"the default": {}, "a table": {"target": "csv"}}


class UnevenSites:
    """A market in which no one shape of floors suits every site."""

    def __init__(self, seed: int, sites: int = 300) -> None:
        self.rng = np.random.default_rng(seed)
        rng = self.rng
        self.traffic = rng.lognormal(0, 1.5, sites)
        self.level = rng.lognormal(0, 0.5, sites)
        self.interest = rng.lognormal(0, 0.45, sites)
        self.shock = np.where(rng.random(sites) < 0.1, 1.0, 0.25)
        self.country_level = rng.lognormal(0, 0.4, 8)
        self.bidder_level = rng.lognormal(0, 0.35, 20)
        self.bidder_rate = rng.uniform(0.03, 0.22, 20)

    def auctions(self, count: int) -> pd.DataFrame:
        """Return auctions with their top two bids."""
        rng = self.rng
        site = rng.choice(len(self.traffic), count, p=self.traffic / self.traffic.sum())
        country = rng.integers(8, size=count)
        size = rng.integers(len(SIZES), size=count)
        level = self.level[site] * self.country_level[country] * np.array([1.2, 1.0, 0.6, 0.9])[size]
        level *= rng.lognormal(0, self.shock[site])
        bids = self.bidder_level * np.exp(0.45 * rng.standard_normal((count, 20), np.float32))
        bids *= rng.random((count, 20), np.float32) < self.bidder_rate * self.interest[site, None]
        second, top = (level[:, None] * np.sort(bids)[:, -2:]).round(4).T
        labels = {
            "site": pd.Categorical.from_codes(site, [f"site-{at}" for at in range(len(self.traffic))]),
            "country": pd.Categorical.from_codes(country, [f"C{at}" for at in range(8)]),
            "size": pd.Categorical.from_codes(size, SIZES),
        }
        return pd.DataFrame(labels | {"top": top, "second": second})


def payments(rows: pd.DataFrame, floors: Floats) -> Floats:
    """Return what each auction pays."""
    return np.where(rows.top >= floors, np.maximum(rows.second, floors), 0.0) * (rows.top > 0).to_numpy()


def sell_rate(rows: pd.DataFrame, floors: Floats) -> float:
    """Return the share of the auctions that sell."""
    return float(((rows.top >= floors) & (rows.top > 0)).mean())


def todays_floors(rows: pd.DataFrame, has_floors: bool) -> Floats:
    """Return the floor that each auction has today."""
    return rows["size"].map(TODAY.set_index("size").floor).to_numpy(float) * has_floors


def by_site(rows: pd.DataFrame, floors: Floats, today: Floats) -> tuple[float, float]:
    """Return the lift, and the share of the sites that lose over 2%."""
    new, old = (np.bincount(rows.site.cat.codes, payments(rows, own)) for own in (floors, today))
    return new.sum() / old.sum() - 1, float((new < 0.98 * old).mean())


def fit_with_clock(log: Any, **options: Any) -> tuple[Any, float]:
    """Return a fit, and the time that its choices took over that of all the rest."""
    spent = []

    def clocked(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            seconds, result = timed(lambda: function(*arguments))
            spent.append(seconds)
            return result

        return call

    with (
        patch.object(learning, "make_choices", clocked(learning.make_choices)),
        patch.object(fitting, "score_choices", clocked(fitting.score_choices)),
    ):
        seconds, result = timed(lambda: fw.fit(log, **options))
    return result, sum(spent) / (seconds - sum(spent))


def measure(seed: int, has_floors: bool, options: dict[str, Any]) -> dict[str, float]:
    """Fit one market in each way, and score the floors on fresh auctions."""
    market = UnevenSites(seed)
    log = fw.read_log(market.auctions(150_000), auction="second-price", top="top", second="second")
    fresh = market.auctions(1_500_000)
    today = todays_floors(fresh, has_floors)
    options = options | {"against": TODAY if has_floors else None}

    figures = {"today sold": sell_rate(fresh, today)}
    for name in CHOICES:
        result, figures["time"] = fit_with_clock(log, choose=name, **options)
        floors = result.policy.predict(fresh)
        figures[f"{name} lift"], figures[f"{name} losers"] = by_site(fresh, floors, today)
        figures[f"{name} sold"] = sell_rate(fresh, floors)
    protected = fw.fit(log, protect="site", **options).policy.predict(fresh)
    figures["protected lift"], figures["protected losers"] = by_site(fresh, protected, today)
    return figures


def run(results: Results) -> None:
    """Measure."""
    means = {}
    for (method, options), has_floors in product(METHODS.items(), (False, True)):
        name = f"{method}, against {'floors by size' if has_floors else 'no floors'}"
        means[name] = pd.DataFrame([measure(seed, has_floors, options) for seed in (1, 2)]).mean()

    rows = [
        (
            name,
            f"{own['today sold']:.1%}",
            *(f"{own[f'{choice} lift']:+.1%} at {own[f'{choice} sold']:.1%}" for choice in CHOICES),
        )
        for name, own in means.items()
    ]
    results.table("The lift and the sell rate of each choice", ("", "sold today", *CHOICES), rows)

    kept = {name: own["protected lift"] / own["most lift"] for name, own in means.items()}
    rows = [
        (name, f"{own['most losers']:.1%}", f"{own['protected losers']:.1%}", f"{kept[name]:.2f}")
        for name, own in means.items()
    ]
    results.table("Sites that lose over 2%", ("", "unprotected", "protected", "share of the gain that remains"), rows)

    all_means = pd.DataFrame(means).T
    results.at_most("Time that the choices add to a fit, at most", all_means["time"].max(), 0.2)
    results.at_most("Protected sites that lose over 2%, at most", all_means["protected losers"].max(), 0.02)
    results.at_least("Share of the gain that remains, at least", min(kept.values()), 0.75)
