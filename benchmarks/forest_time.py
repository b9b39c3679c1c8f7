"""Time against LightGBM

Each figure is our time over LightGBM's, on 200,000 simulated auctions from each of the smooth markets of the page
`forest`. Times are warm, on all cores, from the same dataframe. The five fits are those for the mean and four
quantiles.
"""

import numpy as np

import floorwise as fw
from benchmarks.harness import Results, best_times, timed
from benchmarks.peers import boosted
from benchmarks.random_markets import UNSEEN, random_market
from benchmarks.trials import features_of
from floorwise.simulate.markets import Market
from floorwise.simulate.sample import draw

LIMITS = {"forest fit / mean quantile fit": 1.5, "auto fit / five fits": 1, "batch prediction": 2, "one row": 2}


def ratios(market: Market) -> list[float]:
    """Time everyone on one log."""
    sample = draw(market, 200_000)
    x, bids = features_of(sample), sample.bids
    spelled = boosted.prepared(x)
    fits = {name: timed(lambda name=name: boosted.boost(spelled, bids[:, 0], name)) for name in boosted.OBJECTIVES}
    seconds = [own for own, _ in fits.values()]
    forest_seconds, forest = timed(lambda: fw.ForestReserve().fit(x, bids))
    auto_seconds, _ = timed(lambda: fw.AutoReserve().fit(x, bids))

    def prediction(rows: int, repeats: int) -> float:
        own, peer = x[:rows], spelled[:rows]
        ours, theirs = best_times(lambda: forest.predict(own), lambda: fits["q0.5"][1].predict(peer), repeats=repeats)
        return ours / theirs

    return [
        forest_seconds / np.mean(seconds[1:]),
        auto_seconds / sum(seconds),
        prediction(20_000, 3),
        prediction(1, 50),
    ]


def run(results: Results) -> None:
    """Measure."""
    small = draw("campaigns", 6000)
    fw.AutoReserve().fit(features_of(small), small.bids)
    found = {market.__name__: ratios(market) for market in map(random_market, UNSEEN)}
    rows = ((name, *(f"{ratio:.2f}" for ratio in own)) for name, own in found.items())
    results.table("Our time over LightGBM's", ("market", *LIMITS), rows)
    for (kind, limit), worst in zip(LIMITS.items(), np.max(list(found.values()), axis=0), strict=True):
        results.at_most(f"Time: {kind}, worst market", worst, limit)
