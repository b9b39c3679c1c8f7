"""Larger than memory

`fit --fields site --memory-limit 2GB` on a Parquet file of simulated bids with times: it reads, learns a table and its
rival forest, and backtests. Each size runs
in a process of its own, and memory is that process's peak.

Then the forest is fitted under the same limit on a log of 8 million `exchange` auctions, and beside it in memory on 2
million of that market. Regret is exact, over the following week.
"""

import tempfile
from pathlib import Path

import floorwise as fw
from benchmarks.bid_files import write_bids
from benchmarks.harness import Results, in_own_process, timed
from benchmarks.trials import Week, features_of
from floorwise.core.outputs import Output
from floorwise.read.writers import write_table
from floorwise.simulate.sample import draw


def fit(path: str, method: str, model: str) -> float:
    """Return the seconds of the whole job."""
    options = {"fields": "site"} if method == "rules" else {}
    seconds, result = timed(
        lambda: fw.fit(fw.read_log(path, auction="second-price", memory_limit="2GB"), method, **options)
    )
    result.policy.save(model)
    return seconds


def run(results: Results) -> None:
    """Measure."""
    found, week = {}, Week.of("exchange")
    with tempfile.TemporaryDirectory() as folder:
        path, model, parts = f"{folder}/bids.parquet", f"{folder}/model.json", Path(folder) / "parts"
        for rows in (20_000_000, 200_000_000):
            write_bids(Path(path), rows, timed=True)
            found[f"{rows:,} bids, a table on one field"] = in_own_process(__name__, "fit", path, "rules", model)
        parts.mkdir()
        for seed in range(4):
            write_table(draw("exchange", 2_000_000, seed).rows(), Output(parts / f"{seed}.parquet"))
        found["8,000,000 auctions, forest"] = in_own_process(__name__, "fit", str(parts), "forest", model)
        sample = draw("exchange", 2_000_000, seed=9)
        ours, theirs = week.regrets(
            [
                each.predict(week.x)
                for each in (fw.load(model), fw.ForestReserve().fit(features_of(sample), sample.bids))
            ]
        )
    results.table(
        "Under 2GB", ("log", "seconds", "peak GiB"), ((k, round(s), f"{p:.2f}") for k, (s, p) in found.items())
    )
    results.table("The forest's regret", ("under the limit", "in memory"), [(f"{ours:.4f}", f"{theirs:.4f}")])
    (small, _), (large, peak), *_ = found.values()
    results.at_most("Peak GiB at 200M bids", peak, 3)
    results.at_most("Time at 200M / time at 20M", large / small, 12)
    results.at_most("Regret under the limit / in memory", ours / theirs, 1.1)
