"""Revenue against LightGBM

Regret is the share of the attainable lift that floors leave behind in the week after a four-week training log. The peer
is whichever of twelve early-stopped LightGBM recipes does best in that week, given the hour, weekday and day. No market
here was used in tuning. The figure for both families gives each family the same weight.

The *smooth* family is simulated with independent bidders, and campaigns at exact prices. Its regret is computed
exactly.

The *rough* family shares no code or law with floorwise. Its features act through thresholds. Each market draws its
habits at random: the law of values, how bidders come, a hidden shock to a whole auction, campaigns of which some change
their price in mid-log, a blur on all prices, and rounding to cents. Its last market resamples and thins real timber
sales. There is no formula for the best floor, so 600 contexts get 3,000 auctions each. Their best floors are found on
those same auctions, which adds a little to every regret.

A blurred market has each auction's bids multiplied by one lognormal factor.

Thin timber is real data: the timber sales without those whose top bid is over 10 times the appraisal, each bid kept
with probability 0.5, and read as second-price. Five random splits hold out 30% each.
"""

from collections.abc import Iterator, Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean

import floorwise as fw
from benchmarks import random_markets, rough_markets
from benchmarks.harness import Results
from benchmarks.peers import boosted
from benchmarks.random_markets import random_market
from benchmarks.rough_markets import RoughMarket, SimulatedWeek, ThinTimber
from benchmarks.trials import Week, features_of
from floorwise.core.arrays import Floats
from floorwise.simulate.demand import Demand
from floorwise.simulate.sample import draw

SIZES = (2000, 20_000, 200_000)
BLURRED = 1009
HEADER = ("best recipe", "its regret", "ours", "we chose", "ours / peer")


class Contest(NamedTuple):
    recipe: str
    theirs: float
    ours: float
    method: str

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    def cells(self) -> list[str]:
        return [self.recipe, f"{self.theirs:.4f}", f"{self.ours:.4f}", self.method, f"{self.ratio:.2f}"]


def logs(sizes: Sequence[int] = SIZES) -> Iterator[tuple[str, str, int, pd.DataFrame, Floats, Week | SimulatedWeek]]:
    """Yield each log's family, market, size, features and bids, and the week after it."""
    for market in map(random_market, random_markets.UNSEEN):
        week = Week.of(market)
        for count in sizes:
            sample = draw(market, count)
            yield "smooth", market.__name__, count, features_of(sample), sample.bids, week
    for market in (*map(RoughMarket, rough_markets.UNSEEN), ThinTimber()):
        week = SimulatedWeek.of(market)
        for count in sizes:
            rng = np.random.default_rng(count)
            x = market.contexts(count, rng, (0, 28))
            name = f"{market.name}: {market.habits}"
            yield "rough", name, count, x.reset_index(drop=True), market.bids(x, rng)[:, 0], week


def contest(x: pd.DataFrame, bids: Floats, week: Week | SimulatedWeek) -> Contest:
    """Return the best recipe, its regret, that of the default fit, and the method which that chose."""
    spelled, later = boosted.prepared(x), boosted.prepared(week.x)
    models = {name: boosted.boost(spelled, bids[:, 0], name) for name in boosted.OBJECTIVES}
    floors = {}
    for objective, model in models.items():
        floors |= {name: recipe(later) for name, recipe in boosted.recipes(spelled, bids, objective, model).items()}
    for relative in (False, True):
        floors |= boosted.gain_floors(spelled, bids, models["mean"], relative, later)
    auto = fw.AutoReserve().fit(x, bids)
    ours, *theirs = week.regrets([auto.predict(week.x), *floors.values()])
    return Contest(list(floors)[np.argmin(theirs)], min(theirs), ours, auto.method_)


def blurred(blur: float) -> Contest:
    """Hold the contest on 200,000 auctions of the first family, with their bids blurred."""
    rng = np.random.default_rng(0)
    sample = draw(random_market(BLURRED), 200_000)
    later = draw(random_market(BLURRED), 600, seed=999, days=7, first_day=28)
    again = _top_two(later.demand.take(np.repeat(np.arange(600), 3000)), rng)
    bids, again = (own * rng.lognormal(0, blur, (len(own), 1)) for own in (sample.bids, again))
    return contest(features_of(sample), bids, SimulatedWeek(features_of(later), again.reshape(600, -1, 2)))


def _top_two(demand: Demand, rng: np.random.Generator) -> Floats:
    auction, value = (np.concatenate(part) for part in zip(*(own.draw(rng) for own in demand.buyers), strict=True))
    order = np.lexsort((-value, auction))
    auction, value = auction[order], value[order].round(6)
    rank = np.arange(len(auction)) - np.searchsorted(auction, auction)
    bids = np.zeros((len(demand), 2))
    bids[auction[rank < 2], rank[rank < 2]] = value[rank < 2]
    return bids


def thin_timber(seed: int) -> Floats:
    """Return held-out shares of the top bids: no reserve, the appraisal, the forest, and auto."""
    rng = np.random.default_rng(seed)
    rows = pd.read_csv(str(resources.files("floorwise") / "data" / "timber.csv.xz"))
    rows = rows[rows.groupby("auction_id").bid.transform("max") <= 10 * rows.adv_value]
    rows = rows.assign(bid=rows.bid * (rng.random(len(rows)) < 0.5)).sort_values(
        ["auction_id", "bid"], ascending=[True, False]
    )
    sales = rows.groupby("auction_id")
    x = sales.first().drop(columns="bid").astype({"forest": "category", "state": "category"})
    bids, test = np.column_stack([sales.bid.nth(0), sales.bid.nth(1)]), rng.random(len(x)) < 0.3
    learned = (each.fit(x[~test], bids[~test]).predict(x[test]) for each in (fw.ForestReserve(), fw.AutoReserve()))
    earned = [fw.revenue(floors, *bids[test].T).sum() for floors in (0, x.adv_value[test], *learned)]
    return np.array(earned) / bids[test, 0].sum()


def run(results: Results) -> None:
    """Measure."""
    rows: dict[int, list[list[str]]] = {count: [] for count in SIZES}
    ratios: dict[int, dict[str, list[float]]] = {count: {"smooth": [], "rough": []} for count in SIZES}
    for family, name, count, x, bids, week in logs():
        found = contest(x, bids, week)
        ratios[count][family].append(found.ratio)
        rows[count].append([name, *found.cells()])

    means = {count: {family: gmean(own) for family, own in found.items()} for count, found in ratios.items()}
    both = {count: gmean(list(found.values())) for count, found in means.items()}
    worst = {count: max(map(max, found.values())) for count, found in ratios.items()}
    figures = {count: (*means[count].values(), both[count], worst[count]) for count in SIZES}
    results.table(
        "Our regret over the best recipe's, as geometric means",
        ("auctions", "smooth", "rough", "both", "worst market"),
        ((f"{count:,}", *(f"{figure:.2f}" for figure in own)) for count, own in figures.items()),
    )
    for count, own in rows.items():
        results.table(f"Regret at {count:,} auctions", ("market", *HEADER), own)
    blurs = {blur: blurred(blur) for blur in (0.005, 0.02, 0.05)}
    cells = [[f"{blur:.1%}", *found.cells()] for blur, found in blurs.items()]
    results.table(f"Market {BLURRED}, blurred, at 200,000 auctions", ("blur", *HEADER), cells)
    timber = np.mean([thin_timber(seed) for seed in range(5)], axis=0)
    results.table(
        "Thin timber: share of the top bids", ("no reserve", "the appraisal", "forest", "auto"), [timber.round(4)]
    )

    for count, mean, most in ((200_000, 0.4, 0.75), (20_000, 0.55, 0.9)):
        results.at_most(f"Both families at {count:,}, geometric mean", both[count], mean)
        results.at_most(f"Both families at {count:,}, worst market", worst[count], most)
    for blur, found in blurs.items():
        results.at_most(f"Blurred by {blur:.1%}", found.ratio, 0.5)
    results.at_most("Any market at any size", max(*worst.values(), *(found.ratio for found in blurs.values())), 1.05)
    results.at_most("The smooth family at 200,000, geometric mean", means[200_000]["smooth"], 0.333)
    for count, most in ((200_000, 0.45), (20_000, 1), (2000, 0.8)):
        results.at_most(f"The smooth family at {count:,}, worst market", max(ratios[count]["smooth"]), most)
    results.at_least("Thin timber: auto less the appraisal", timber[3] - timber[1], -0.002)
