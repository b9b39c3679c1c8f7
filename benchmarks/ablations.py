"""What each part of the forest earns

The forest is fitted with one part off at a time, on 50,000 auctions of each of six tuning markets from each family of
the page `forest`, and of seven markets that were written one by one. The figures are geometric means of regret over the
following week.
"""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from scipy.stats import gmean

import floorwise as fw
from benchmarks import rough_markets
from benchmarks.other_markets import OTHERS
from benchmarks.random_markets import TUNING, random_market
from benchmarks.rough_markets import RoughMarket, SimulatedWeek
from benchmarks.trials import Week, features_of
from floorwise.learn.forest import correction
from floorwise.learn.price_peaks import PricePeaks
from floorwise.simulate.sample import draw


def _no_trees(*arguments, grow=correction.grow_forest):
    grown = grow(*arguments)
    return grown._replace(forest=grown.forest.model_copy(update={"values": 0 * grown.forest.values}))


NO_CURVES = {"learn.forest.correction._estimate_trust": lambda *_: 0.0}
PARTS = {
    "nothing": {},
    "price peaks": {"learn.forest.stages.PricePeaks.find": lambda _: PricePeaks.none()},
    "their width": {"learn.price_peaks.find_peaks": lambda _: []},
    "the demand model's curves": NO_CURVES,
    "those, and all but one step of its fit": NO_CURVES
    | {"learn.forest.likelihoods.Arrivals.steps": 1, "learn.forest.likelihoods.PeakBids.steps": 1},
    "pairs of features": {"learn.forest.demand.informative_pairs": lambda *_: []},
    "the trees": {"learn.forest.correction.grow_forest": _no_trees},
    "stacking": {"learn.forest.correction.formula_share": lambda *_: 0.0},
    "the level's booster": {"bidders.level.booster._boost": lambda *_: []},
    "drift": {"bidders.level.estimate._drift_terms": lambda *_: ([], [])},
}


def _regrets(x, bids, week):
    floors = []
    for patches in PARTS.values():
        with ExitStack() as stack:
            for name, substitute in patches.items():
                stack.enter_context(patch(f"floorwise.{name}", substitute))
            floors.append(fw.ForestReserve().fit(x, bids).predict(week.x))
    return week.regrets(floors)


def _simulated(market):
    sample = draw(market, 50_000)
    return _regrets(features_of(sample), sample.bids, Week(draw(market, 5000, seed=999, days=7, first_day=28)))


def _rough(market):
    rng = np.random.default_rng(0)
    x = market.contexts(50_000, rng, (0, 28))
    return _regrets(x, market.bids(x, rng)[:, 0], SimulatedWeek.of(market))


def run(results):
    families = {
        "smooth": [_simulated(random_market(seed)) for seed in TUNING[:6]],
        "rough": [_rough(RoughMarket(seed)) for seed in rough_markets.TUNING],
        "the other seven": [_simulated(own) for own in ("exchange", "campaigns", "linear", "heavy", "drift", *OTHERS)],
    }
    means = np.array([gmean(regrets) for regrets in families.values()])
    results.table("Regret", ("part that is off", *families), zip(PARTS, *means.round(4), strict=True))
    overall = gmean(means)
    results.at_least("Regret without the least useful part, over the whole forest's", min(overall[1:]) / overall[0], 1)
