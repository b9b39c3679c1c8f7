"""What each part of the forest earns

The forest is fitted with one part off at a time, on 50,000 auctions of each of the first eight tuning markets of the
random family, and of seven markets that were written one by one. The figures are geometric means of regret over the
following week.
"""

from unittest.mock import patch

import numpy as np
from scipy.stats import gmean

import floorwise as fw
from benchmarks.other_markets import OTHERS
from benchmarks.random_markets import TUNING, random_market
from benchmarks.trials import Week, features_of
from floorwise.apps.simulate.sample import draw
from floorwise.learn.campaigns import Campaigns
from floorwise.learn.forest import stages


def _no_trees(*arguments, grow=stages.grow_forest):
    grown = grow(*arguments)
    return grown._replace(forest=grown.forest.model_copy(update={"values": 0 * grown.forest.values}))


PARTS = {
    "nothing": ("learn.forest.stages.fit_level", stages.fit_level),
    "campaigns' fixed prices": ("learn.forest.stages.Campaigns.of", lambda _: Campaigns(np.empty(0), np.empty(0))),
    "the demand model's curves": ("learn.forest.stages._trust", lambda *_: 0.0),
    "pairs of features": ("learn.forest.demand.telling_pairs", lambda *_: []),
    "the trees": ("learn.forest.stages.grow_forest", _no_trees),
    "the level's booster": ("bidders.level.booster._boost", lambda *_: []),
    "drift": ("bidders.level.estimate._drift_terms", lambda *_: ([], [])),
}


def run(results):
    regrets = []
    for market in (*map(random_market, TUNING[:8]), "exchange", "campaigns", "linear", "heavy", "drift", *OTHERS):
        sample, week, floors = draw(market, 50_000), Week(draw(market, 5000, seed=999, days=7, first_day=28)), []
        for name, substitute in PARTS.values():
            with patch(f"floorwise.{name}", substitute):
                floors.append(fw.ForestReserve().fit(features_of(sample), sample.bids).predict(week.x))
        regrets.append(week.regrets(floors))
    columns = (gmean(regrets[:8]), gmean(regrets[8:]))
    results.table(
        "Regret",
        ("part that is off", "random markets", "the other seven"),
        zip(PARTS, *(each.round(4) for each in columns), strict=True),
    )
    results.at_least(
        "Regret without the least useful part, over the whole forest's", min(gmean(regrets)[1:]) / gmean(regrets)[0], 1
    )
