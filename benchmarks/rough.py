"""Revenue on markets that break the forest's assumptions

This is the measure of the page `forest`, on a second family of simulated markets, with seeds that tuning never saw.
Their features act through thresholds. Each draws its habits at random: the law of values, how bidders come, a hidden
shock to a whole auction, campaigns of which some change their price in mid-log, a blur on all prices, and rounding to
cents. One more market resamples and thins real timber sales.

Regret is the share of the attainable lift that floors leave behind in the following week. There is no formula for it,
so 600 contexts get 3,000 simulated auctions each. Their best floors are found on those same auctions, which adds a
little to every regret. The peer is whichever of twelve LightGBM recipes does best in that week. A table has at most 100
rules over three fields, and its peer is the best GROUP BY over any of them.

The last table blurs a market of the first family, by multiplying each auction's bids by one lognormal factor.
"""

import numpy as np
import pandas as pd
from scipy.stats import gmean

import floorwise as fw
from benchmarks.harness import Results
from benchmarks.peers import boosted, group_by
from benchmarks.random_markets import random_market
from benchmarks.rough_markets import UNSEEN, RoughMarket, SimulatedWeek, ThinTimber
from benchmarks.trials import features_of
from floorwise.apps.simulate.demand import Demand
from floorwise.apps.simulate.sample import draw
from floorwise.core.arrays import Floats

FIELDS = ["site", "country", "size"]
TARGETS = {20_000: (0.55, 0.9), 200_000: (0.4, 0.75)}
BLURRED = 1009


def contest(x: pd.DataFrame, bids: Floats, week: SimulatedWeek) -> tuple[str, float, float, str]:
    """Return the best recipe, its regret, that of the default fit, and the method which that chose."""
    spelled, later = boosted.prepared(x), boosted.prepared(week.x)
    models = {name: boosted.boost(spelled, bids[:, 0], name) for name in boosted.OBJECTIVES}
    recipes = {}
    for name, model in models.items():
        recipes |= boosted.recipes(spelled, bids, name, model)
    for relative in (False, True):
        recipes |= boosted.gain_recipes(spelled, bids, models["mean"], relative)
    auto = fw.AutoReserve().fit(x, bids)
    ours, *theirs = week.regrets([auto.predict(week.x), *(recipe(later) for recipe in recipes.values())])
    return list(recipes)[np.argmin(theirs)], min(theirs), ours, auto.method_


def table_lead(x: pd.DataFrame, bids: Floats, week: SimulatedWeek) -> float:
    """Return how much more of the attainable lift our table earns than the best GROUP BY."""
    tables = [
        fw.RuleReserve(fields=FIELDS).fit(x[[*FIELDS, "time"]], bids).predict,
        *dict(group_by.tables(x, bids, FIELDS, 100)).values(),
    ]
    ours, *theirs = week.regrets([table(week.x) for table in tables])
    return min(theirs) - ours


def blurred(blur: float) -> tuple[str, float, float, str]:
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


def run(results: Results) -> None:
    """Measure."""
    markets = [*map(RoughMarket, UNSEEN), ThinTimber()]
    results.table("The markets", ("market", "habits"), ((market.name, market.habits) for market in markets))
    weeks = [SimulatedWeek.of(market) for market in markets]
    header = ("best recipe", "its regret", "auto", "auto chose", "auto / peer")

    def row(found: tuple[str, float, float, str]) -> list[str]:
        return [found[0], f"{found[1]:.4f}", f"{found[2]:.4f}", found[3], f"{found[2] / found[1]:.2f}"]

    ratios = []
    for count, (mean, worst) in TARGETS.items():
        rows, leads = [], []
        for market, week in zip(markets, weeks, strict=True):
            rng = np.random.default_rng(count)
            x = market.contexts(count, rng, (0, 28))
            bids = market.bids(x, rng)[:, 0]
            found = contest(x.reset_index(drop=True), bids, week)
            ratios.append(found[2] / found[1])
            leads += [table_lead(x, bids, week)] if "site" in x else []
            rows.append([market.name, *row(found), f"{leads[-1]:+.3f}" if "site" in x else ""])
        results.table(f"Regret at {count:,} auctions", ("market", *header, "a table's lead"), rows)
        results.at_most(f"Regret / peer's at {count:,}, geometric mean", gmean(ratios[-len(markets) :]), mean)
        results.at_most(f"Regret / peer's at {count:,}, worst market", max(ratios[-len(markets) :]), worst)
    results.at_least("A table's mean lead at 200,000", float(np.mean(leads)), 0.1)

    blurs = {blur: blurred(blur) for blur in (0.005, 0.02, 0.05)}
    rows = [[f"{blur:.1%}", *row(found)] for blur, found in blurs.items()]
    results.table(f"Market {BLURRED}, blurred, at 200,000 auctions", ("blur", *header), rows)
    for blur, found in blurs.items():
        results.at_most(f"Regret / peer's, blurred by {blur:.1%}", found[2] / found[1], 0.5)
    results.at_most("Regret / peer's, anywhere", max(*ratios, *(own[2] / own[1] for own in blurs.values())), 1.05)
