"""How the cost of reading grows

Each figure comes from a process of its own, after a warm-up on a small file, and the memory is that process's peak. All
bids are simulated. The last row asks whether DuckDB's own spilling could replace the grouping on disk: it brings each
auction's rows together by sorting on the id's hash, and does nothing more.
"""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet as pq

import floorwise as fw
from benchmarks.bid_files import write_bids
from benchmarks.harness import Results, in_own_process, timed
from benchmarks.peers import scripts


def measure(code: str, warm: str) -> float:
    """Return the seconds that a line of Python takes, after another has run."""
    names = {"fw": fw, "scripts": scripts, "sorted_by_duckdb": sorted_by_duckdb}
    exec(warm, names)
    return timed(lambda: exec(code, names))[0]


def sorted_by_duckdb(path: str, limit: str) -> None:
    """Stream a file's rows in order of their ids' hashes."""
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={"memory_limit": limit, "temp_directory": folder}) as db,
    ):
        for _ in db.sql(f"FROM '{path}' ORDER BY hash(auction_id)").to_arrow_reader(1 << 16):
            pass


def _write(folder: Path) -> None:
    write_bids(folder / "small.parquet", 300_000)
    write_bids(folder / "all.parquet", 20_000_000)
    rows = f"'{folder}/all.parquet'"
    duckdb.sql(f"COPY (SELECT * EXCLUDE bidder FROM {rows}) TO '{folder}/unnamed.parquet'")
    duckdb.sql(
        f"COPY (SELECT * REPLACE (CASE WHEN auction_id % 2 = 0 THEN auction_id ELSE 0 END AS auction_id) FROM "
        f"{rows}) TO '{folder}/half.parquet'"
    )
    duckdb.sql(f"COPY (FROM {rows} ORDER BY hash(auction_id, bid)) TO '{folder}/shuffled.parquet'")
    table = pq.read_table(folder / "all.parquet")
    for name, rows in (("large", table), ("small", table.slice(0, 2_000_000))):
        for count in (10, 1000):
            (part := folder / f"{name}-{count}").mkdir()
            for index in range(count):
                pyarrow.csv.write_csv(
                    rows.slice(index * len(rows) // count, len(rows) // count), part / f"{index:04}.csv"
                )
    rng = np.random.default_rng(0)
    for length, width in ((20_000, 5), (20_000, 100), (20_000, 1000), (20, 198), (20, 1998)):
        x = pd.DataFrame(rng.random((length, width)).round(3)).add_prefix("x")
        top = rng.lognormal(x.x0, 0.4)
        x.assign(top=top, second=top * rng.random(len(x))).to_csv(folder / f"wide-{width}.csv", index=False)


def run(results: Results) -> None:
    """Measure."""
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder))
        read, fit = (
            f"fw.read_log('{folder}/{{}}', memory_limit='{{}}')".format,
            f"fw.fit(fw.read_log('{folder}/wide-{{}}.csv', auction='second-price'))".format,
        )
        works = {
            "20M bids with no bidder": read("unnamed.parquet", "8GB"),
            "the same, bare DuckDB": f"scripts.with_bare_duckdb('{folder}/unnamed.parquet')",
            "the same, under the default limit": read("unnamed.parquet", "4GB"),
            "20M bids, shuffled": read("shuffled.parquet", "8GB"),
            "the same, DuckDB with distinct bidders": f"scripts.with_duckdb('{folder}/shuffled.parquet')",
            "20M bids in 10 CSV files": read("large-10", "8GB"),
            "20M in 1,000": read("large-1000", "8GB"),
            "2M bids in 10 CSV files": read("small-10", "8GB"),
            "2M in 1,000": read("small-1000", "8GB"),
            "20 rows, 200 wide": read("wide-198.csv", "4GB"),
            "20 rows, 2,000 wide": read("wide-1998.csv", "4GB"),
            "a fit on 100 columns": fit(100),
            "on 1,000 columns": fit(1000),
            "a small file, 200MB limit": read("small.parquet", "200MB"),
            "20M bids, 200MB limit": read("all.parquet", "200MB"),
            "the same, half with one id": read("half.parquet", "200MB"),
            "the same, sorted by DuckDB": f"sorted_by_duckdb('{folder}/all.parquet', '200MB')",
        }
        warm = f"{fit(5)}; {read('small.parquet', '200MB')}"
        small = f"{read('small.parquet', '200MB')}; {read('small-10/0000.csv', '200MB')}"
        runs = {
            name: in_own_process(__name__, "measure", code, warm if "columns" in name else small)
            for name, code in works.items()
        }
    rows = ((name, f"{seconds:.2f}", f"{peak:.2f}") for name, (seconds, peak) in runs.items())
    results.table("Time and memory", ("", "seconds", "peak GiB"), rows)
    for title, ours, other, most in (
        ("No bidder column: our time / bare DuckDB's", "20M bids with no bidder", "the same, bare DuckDB", 1.1),
        ("Shuffled: our time / DuckDB's", "20M bids, shuffled", "the same, DuckDB with distinct bidders", 1.2),
        ("1,000 files / 10 files", "20M in 1,000", "20M bids in 10 CSV files", 2),
        ("1,000 small files / 10 files", "2M in 1,000", "2M bids in 10 CSV files", 2),
        ("20 rows: 2,000 columns / 200", "20 rows, 2,000 wide", "20 rows, 200 wide", 10),
        ("A fit: 1,000 columns / 100", "on 1,000 columns", "a fit on 100 columns", 10),
    ):
        results.at_most(title, runs[ours][0] / runs[other][0], most)
    results.at_most("1,000 columns: peak GB, under the default limit", runs["on 1,000 columns"][1] * 2**30 / 1e9, 4)
    extra = runs["the same, half with one id"][1] - runs["a small file, 200MB limit"][1]
    results.at_most("A placeholder id: MB above a small file's peak", extra * 2**30 / 1e6, 200)
