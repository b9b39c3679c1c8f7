"""From 20 million bids to each segment's best reserve

The file has an auction id, a site, a bidder and a bid, for 8 million simulated auctions. We run `read_log`, with its
checks and audit, and then `best_reserve` on each of 200 sites. The pandas script gives the same reserves, which is
checked. DuckDB only makes a table of the top two bids: bare, or from distinct bidders as the others do. Each runs in a
process of its own, after a warm-up on a small file. The time is the best of two, and the memory is the process's peak.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.bid_files import write_bids
from benchmarks.harness import Results, in_own_process, timed
from benchmarks.peers import scripts


def with_floorwise(path: str) -> dict[str, float]:
    """Return each site's best reserve."""
    import floorwise as fw

    log = fw.read_log(path, memory_limit="8GB")
    site = log.columns.categories("site")
    groups = np.split(np.argsort(site.codes.astype(np.uint8), kind="stable"), np.cumsum(np.bincount(site.codes))[:-1])
    return {
        name: fw.best_reserve(log.top[rows], log.second[rows]).reserve
        for name, rows in zip(site.levels, groups, strict=True)
    }


WAYS = {
    "floorwise": with_floorwise,
    "pandas": scripts.with_pandas,
    "DuckDB, bare": scripts.with_bare_duckdb,
    "DuckDB, distinct bidders": scripts.with_duckdb,
}


def measure(way: str, small: str, path: str) -> tuple[float, dict[str, float]]:
    """Return the seconds and the reserves."""
    WAYS[way](small)
    return timed(lambda: WAYS[way](path))


def run(results: Results) -> None:
    """Measure."""
    rows = []
    for suffix, lead in (("csv", 3), ("parquet", 6)):
        with tempfile.TemporaryDirectory() as folder:
            small, path = Path(folder) / f"small.{suffix}", Path(folder) / f"bids.{suffix}"
            write_bids(small, 1_500_000)
            write_bids(path, 20_000_000)
            runs = {
                way: [in_own_process(__name__, "measure", way, str(small), str(path)) for _ in range(2)] for way in WAYS
            }
        seconds, peak = (
            {way: min(each[0][0] for each in own) for way, own in runs.items()},
            {way: own[0][1] for way, own in runs.items()},
        )
        assert runs["floorwise"][0][0][1] == runs["pandas"][0][0][1]
        rows += [(suffix, way, f"{seconds[way]:.1f}", f"{peak[way]:.2f}") for way in WAYS]
        results.at_least(f"{suffix}: pandas' time / ours", seconds["pandas"] / seconds["floorwise"], lead)
        results.at_most(f"{suffix}: our memory / pandas'", peak["floorwise"] / peak["pandas"], 0.25)
        results.at_most(f"{suffix}: our time / bare DuckDB's", seconds["floorwise"] / seconds["DuckDB, bare"], 1.5)
    results.table("Time and memory", ("file", "", "seconds", "peak GiB"), rows)
