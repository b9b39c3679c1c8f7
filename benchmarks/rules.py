"""Rules against GROUP BY

Each table has at most 100 rules over the same three fields, and is learned from 200,000 simulated auctions. Ours is
exported as a Prebid file and read back. The figure is the share of the attainable lift in the following week, computed
exactly. The peer tries every subset of the fields, prices the 99 richest segments exactly and pools the rest, and is
credited with whichever subset does best in that week. Times are warm, beside one LightGBM median fit on those fields.

The second table has the same lead on the markets of the page `forest`, from their three largest categories.

The large case has a million cells in 3 million auctions, and runs in a process of its own.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import floorwise as fw
from benchmarks.forest import logs
from benchmarks.harness import Results, best_times, in_own_process, timed
from benchmarks.peers import boosted, group_by
from benchmarks.rough_markets import SimulatedWeek
from benchmarks.trials import Week, features_of
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Table
from floorwise.simulate.sample import draw

FIELDS = ["site", "country", "size"]
MARKETS = ("level", "exchange", "campaigns", "drift")


def measure(market: str, seed: int = 0) -> tuple[float, float, str, int, float]:
    """Return our share, the peer's share and fields, our rules, and our time over LightGBM's."""
    sample, week = draw(market, 200_000, seed), Week.of(market)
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


def lead(x: pd.DataFrame, bids: Floats, week: Week | SimulatedWeek) -> float:
    """Return how much more of the attainable lift our table earns than the best GROUP BY."""
    fields = list(x.select_dtypes("category").nunique().nlargest(3).index)
    tables = [
        fw.RuleReserve(fields=fields).fit(x[[*fields, "time"]], bids).predict,
        *dict(group_by.tables(x, bids, fields, 100)).values(),
    ]
    ours, *theirs = week.regrets([table(week.x) for table in tables])
    return min(theirs) - ours


def both_families(results: Results) -> None:
    """Measure the lead on markets that tuning never saw."""
    found = [(family, name, lead(*rest)) for family, name, _, *rest in logs([200_000]) if "time" in rest[0]]
    results.table("Our lead on both families", ("market", "lead"), ((name, f"{own:+.3f}") for _, name, own in found))
    means = {name: np.mean([own for family, _, own in found if family == name]) for name in ("smooth", "rough")}
    results.at_least("Lead, mean of both families", np.mean(list(means.values())), 0.1)
    results.at_least("Lead, mean of the rough family", means["rough"], 0.1)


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
    both_families(results)
    (cells, rules, seconds), peak = in_own_process("benchmarks.rules", "large")
    results.table(
        "The large case", ("cells", "rules", "seconds", "GiB"), [(cells, rules, round(seconds), f"{peak:.2f}")]
    )
    leads = [ours - theirs for ours, theirs, *_ in found.values()]
    results.at_least("Lead, worst market", min(leads), 0)
    results.at_least("Lead, mean", float(np.mean(leads)), 0.05)
    results.at_most("Time / one LightGBM fit, worst market", max(each[-1] for each in found.values()), 1)
    results.at_most("GiB in the large case", peak, 2)
