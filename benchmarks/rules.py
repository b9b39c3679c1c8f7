"""Rules against GROUP BY and the forest

Each table is learned from 200,000 simulated auctions, over three fields. Its figure is its share of the attainable lift
in the following week. The peer tries every subset of the fields, prices the 99 richest segments exactly and pools the
rest, and is credited with whichever subset does best in that week.

The first table has the simulator's own markets, where the share is computed exactly. Our 100 rules are exported as a
Prebid file and read back. Times are warm, beside one LightGBM median fit on those fields.

The second has the markets of the page `forest`, from their three largest categories, and a *wide* family with hundreds
of sites, twenty unlike bidders and heavy tails. None was used in tuning. The forest gets the very same fields. The
smooth family is scored exactly, and the others on 40,000 fresh contexts with 25 auctions each.

The large case has a million cells in 3 million auctions, and runs in a process of its own.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import floorwise as fw
from benchmarks import random_markets, rough_markets, wide_markets
from benchmarks.harness import Results, best_times, in_own_process, timed
from benchmarks.peers import boosted, group_by
from benchmarks.random_markets import random_market
from benchmarks.rough_markets import RoughMarket, SimulatedWeek
from benchmarks.trials import Week, features_of
from benchmarks.wide_markets import WideMarket
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Table
from floorwise.simulate.sample import draw

AUCTIONS = 200_000
FIELDS = ["site", "country", "size"]
MARKETS = ("level", "exchange", "campaigns", "drift")


def measure(market: str, seed: int = 0) -> tuple[float, float, str, int, float]:
    """Return our share, the peer's share and fields, our rules, and our time over LightGBM's."""
    sample, week = draw(market, AUCTIONS, seed), Week.of(market)
    x, bids = features_of(sample)[FIELDS], sample.bids
    model = fw.RuleReserve(fields=FIELDS).fit(x, bids)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "floors.json"
        fw.export(model, path, target="prebid-js", custom_fields=FIELDS, currency="USD", price_unit="cpm")
        shipped = fw.load(path)
    peers = dict(group_by.tables(x, bids, FIELDS, 100))
    ours, *theirs = 1 - week.regrets([shipped.predict(week.x), *(floors(week.x) for floors in peers.values())])
    seconds = best_times(lambda: model.fit(x, bids), lambda: boosted.boost(x, bids[:, 0], "q0.5"), repeats=2)
    return ours, max(theirs), list(peers)[np.argmax(theirs)], len(shipped.model.main.keys), seconds[0] / seconds[1]


class Shares(NamedTuple):
    """Shares of the attainable lift, and how many rules were kept of the 5,000 that were allowed."""

    group_by: float
    small: float
    large: float
    forest: float
    kept: int


class Trial(NamedTuple):
    """A market's log; and later contexts, with what gives each set of floors for them its share."""

    family: str
    name: str
    x: pd.DataFrame
    bids: Floats
    later: pd.DataFrame
    score: Callable[[list[Floats]], Floats]


def smooth_trial(seed: int) -> Trial:
    """Draw a market of the smooth family."""
    market = random_market(seed)
    sample, week = draw(market, AUCTIONS), Week.of(market)
    return Trial(
        "smooth", market.__name__, features_of(sample), sample.bids, week.x, lambda floors: 1 - week.regrets(floors)
    )


def simulated_trial(family: str, market: RoughMarket | WideMarket) -> Trial:
    """Draw a market whose revenue has no formula."""
    rng = np.random.default_rng(AUCTIONS)
    x = market.contexts(AUCTIONS, rng, (0, 28))
    bids = market.bids(x, rng)[:, 0]
    later = market.contexts(40_000, rng, (28, 35))
    fresh = SimulatedWeek(later, market.bids(later, rng, 25))
    attainable = SimulatedWeek.of(market).attainable_lift
    name = f"{market.name}: {market.habits}"
    return Trial(family, name, x, bids, later, lambda floors: fresh.lifts(floors) / attainable)


def trials() -> Iterator[Trial]:
    """Yield the markets that tuning never saw."""
    yield from map(smooth_trial, random_markets.UNSEEN)
    yield from (simulated_trial("rough", RoughMarket(seed)) for seed in rough_markets.UNSEEN)
    yield from (simulated_trial("wide", WideMarket(seed)) for seed in wide_markets.UNSEEN)


def shares(trial: Trial) -> Shares:
    """Fit every method on one market's three largest categories."""
    _, _, x, bids, later, score = trial
    fields = list(x.select_dtypes("category").nunique().nlargest(3).index)
    methods = [fw.RuleReserve(fields=fields, max_rules=rules) for rules in (100, 5000)] + [fw.ForestReserve()]
    ours = [method.fit(x[fields], bids, time=x.time).predict(later[fields]) for method in methods]
    peers = [table(later) for _, table in group_by.tables(x, bids, fields, 100)]
    small, large, forest, *theirs = score(ours + peers)
    return Shares(max(theirs), small, large, forest, len(methods[1].policy_.model.main.keys))


def three_families(results: Results) -> None:
    """Measure on markets that tuning never saw."""
    found = [(trial.family, trial.name, shares(trial)) for trial in trials()]
    results.table(
        "Share of the attainable lift, in three families",
        ("market", "GROUP BY", "100 rules", "up to 5,000", "the forest", "rules kept"),
        ((name, *(f"{share:.3f}" for share in own[:-1]), f"{own.kept:,}") for _, name, own in found),
    )
    over_forest = [own.large / own.forest for *_, own in found]
    results.at_least("5,000 rules over the forest, mean", float(np.mean(over_forest)), 0.97)
    results.at_least("5,000 rules over the forest, worst market", min(over_forest), 0.93)

    leads = pd.Series([own.small - own.group_by for *_, own in found], [family for family, *_ in found])
    for family, mean in leads.groupby(level=0, sort=False).mean().items():
        results.at_least(f"Lead of 100 rules over GROUP BY, mean of the {family} family", mean, 0)
    results.at_least("Lead of 100 rules over GROUP BY, worst market of the families", leads.min(), -0.01)


def large() -> tuple[int, int, float]:
    """Return the cells, the rules and the seconds."""
    rng, count = np.random.default_rng(0), 3_000_000
    sizes = {"site": 1500, "country": 70, "size": 10}
    codes = {name: rng.integers(size, size=count, dtype=np.int32) for name, size in sizes.items()}
    level = sum(rng.normal(0, 0.6, size)[codes[name]] for name, size in sizes.items())
    bids = np.sort(np.exp(level[:, None] + rng.normal(0, 0.4, (count, 2))) * (rng.random((count, 2)) < 0.8))[:, ::-1]
    table = Table(count, {name: Categories.from_codes(codes[name], range(size)) for name, size in sizes.items()})
    cells = len(np.unique((codes["site"] * 70 + codes["country"]) * 10 + codes["size"]))
    seconds, model = timed(lambda: fw.RuleReserve(fields=FIELDS, max_rules=5000).fit(table, bids))
    return cells, len(model.policy_.model.main.keys), seconds


def run(results: Results) -> None:
    """Measure."""
    found = {market: measure(market) for market in MARKETS}
    results.table(
        "Share of the attainable lift",
        ("market", "floorwise", "GROUP BY", "its fields", "our rules", "our time / LightGBM's"),
        ((name, f"{a:.3f}", f"{b:.3f}", c, d, f"{e:.2f}") for name, (a, b, c, d, e) in found.items()),
    )
    three_families(results)
    (cells, rules, seconds), peak = in_own_process("benchmarks.rules", "large")
    results.table(
        "The large case", ("cells", "rules", "seconds", "GiB"), [(cells, rules, round(seconds), f"{peak:.2f}")]
    )
    leads = [ours - theirs for ours, theirs, *_ in found.values()]
    results.at_least("Lead, worst of the simulator's markets", min(leads), 0)
    results.at_least("Lead, mean of the simulator's markets", float(np.mean(leads)), 0.05)
    results.at_most("Time / one LightGBM fit, worst market", max(each[-1] for each in found.values()), 1)
    results.at_most("GiB in the large case", peak, 2)
