"""Revenue and time against LightGBM

Regret is the share of the attainable lift that floors leave behind, computed exactly for 20,000 auctions of the week
after a four-week training log. The ten markets are simulated, and drawn at random from a wide family. The learner was
tuned on twelve other markets of that family, and never on these. The peer is whichever of twelve early-stopped LightGBM
recipes does best on the test week, given the hour, weekday and day. Intervals are 95% bootstrap ones over the markets.
Times are warm, on all cores, from the same dataframe.

Thin timber is real data: the timber sales without those whose top bid is over 10 times the appraisal, each bid kept
with probability 0.5, and read as second-price. Five random splits hold out 30% each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources

import numpy as np
import pandas as pd
from scipy.stats import gmean

import floorwise as fw
from benchmarks.harness import Results, best_times, timed
from benchmarks.peers import boosted
from benchmarks.random_markets import UNSEEN, random_market
from benchmarks.trials import Week, features_of
from floorwise.apps.simulate.markets import Market
from floorwise.apps.simulate.sample import draw
from floorwise.core.arrays import Floats

DRAWS = {2000: 3, 20_000: 1, 200_000: 1}


@dataclass(frozen=True)
class Trial:
    """Regrets, and our times over the peer's: forest fit, auto fit, batch prediction, one row."""

    auto: float
    forest: float
    recipes: dict[str, float]
    method: str
    times: tuple[float, ...]


def trial(market: Market, week: Week, count: int, seed: int) -> Trial:
    """Fit everyone on one log."""
    sample = draw(market, count, seed)
    x, bids = features_of(sample), sample.bids
    spelled, later = boosted.prepared(x), boosted.prepared(week.x)
    fits = {name: timed(lambda name=name: boosted.boost(spelled, bids[:, 0], name)) for name in boosted.OBJECTIVES}
    recipes = {}
    for name, (_, model) in fits.items():
        recipes |= boosted.recipes(spelled, bids, name, model)
    for relative in (False, True):
        recipes |= boosted.gain_recipes(spelled, bids, fits["mean"][1], relative)
    forest_seconds, forest = timed(lambda: fw.ForestReserve().fit(x, bids))
    auto_seconds, auto = timed(lambda: fw.AutoReserve().fit(x, bids))
    regrets = week.regrets([auto.predict(week.x), forest.predict(week.x), *(each(later) for each in recipes.values())])

    times: tuple[float, ...] = ()
    if count == max(DRAWS):
        peer, row, peer_row = fits["q0.5"][1], week.x[:1], later[:1]
        batch = best_times(lambda: forest.predict(week.x), lambda: peer.predict(later), repeats=3)
        single = best_times(lambda: forest.predict(row), lambda: peer.predict(peer_row), repeats=50)
        seconds = [each for each, _ in fits.values()]
        times = (
            forest_seconds / np.mean(seconds[1:]),
            auto_seconds / sum(seconds),
            batch[0] / batch[1],
            single[0] / single[1],
        )
    return Trial(regrets[0], regrets[1], dict(zip(recipes, regrets[2:], strict=True)), auto.method_, times)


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


def _with_interval(values: list[float], summary: Callable[..., Floats]) -> str:
    low, high = np.quantile(
        summary(np.random.default_rng(0).choice(values, (2000, len(values))), axis=1), [0.025, 0.975]
    )
    return f"{summary(values):.2f} ({low:.2f} to {high:.2f})"


def run(results: Results) -> None:
    """Measure."""
    weeks = {market: Week.of(market) for market in map(random_market, UNSEEN)}
    fw.AutoReserve().fit(next(iter(weeks.values())).x[:3000], next(iter(weeks.values())).sample.bids[:3000])
    ratios: dict[int, list[float]] = {}
    for count, draws in DRAWS.items():
        rows, times = [], []
        for market, week in weeks.items():
            trials = [trial(market, week, count, seed) for seed in range(draws)]
            recipes = {name: np.mean([each.recipes[name] for each in trials]) for name in trials[0].recipes}
            best = min(recipes, key=recipes.__getitem__)
            auto, forest = np.mean([(each.auto, each.forest) for each in trials], axis=0)
            ratios.setdefault(count, []).append(auto / recipes[best])
            chosen = ", ".join(dict.fromkeys(each.method for each in trials))
            figures = (f"{each:.4f}" for each in (recipes[best], forest, auto))
            rows.append((market.__name__, best, *figures, chosen, f"{ratios[count][-1]:.2f}"))
            times.append(trials[0].times)
        header = ("market", "best recipe", "its regret", "forest", "auto", "auto chose", "auto / peer")
        results.table(f"Regret at {count:,} auctions", header, rows)
    kinds = ("forest fit / mean quantile fit", "auto fit / five fits", "batch prediction", "one row")
    results.table(
        "Our time over LightGBM's, at 200,000 auctions",
        ("market", *kinds),
        ((market.__name__, *(f"{each:.2f}" for each in row)) for market, row in zip(weeks, times, strict=True)),
    )
    timber = np.mean([thin_timber(seed) for seed in range(5)], axis=0)
    results.table(
        "Thin timber: share of the top bids", ("no reserve", "the appraisal", "forest", "auto"), [timber.round(4)]
    )

    results.table(
        "Our regret over the best recipe's",
        ("auctions", "geometric mean", "median", "worst"),
        (
            (f"{count:,}", _with_interval(found, gmean), _with_interval(found, np.median), f"{max(found):.2f}")
            for count, found in ratios.items()
        ),
    )
    results.at_most("Regret / peer's at 200,000, geometric mean", gmean(ratios[200_000]), 0.333)
    for count, limit in ((200_000, 0.45), (20_000, 1), (2000, 0.8)):
        results.at_most(f"Regret / peer's at {count:,}, worst market", max(ratios[count]), limit)
    results.at_least("Thin timber: auto less the appraisal", timber[3] - timber[1], -0.002)
    for kind, worst, limit in zip(kinds, np.max(times, axis=0), (1.5, 1, 2, 2), strict=True):
        results.at_most(f"Time: {kind}, worst market", worst, limit)
