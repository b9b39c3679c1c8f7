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
    table = pq.read_table(folder / "all.parquet")
    for count in (10, 1000):
        (folder / str(count)).mkdir()
        for index in range(count):
            pyarrow.csv.write_csv(
                table.slice(index * len(table) // count, len(table) // count), folder / str(count) / f"{index}.csv"
            )
    rng = np.random.default_rng(0)
    for width in (5, 100, 1000):
        x = pd.DataFrame(rng.random((20_000, width)).round(3)).add_prefix("x")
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
            "20M bids in 10 CSV files": read(10, "8GB"),
            "in 1,000 CSV files": read(1000, "8GB"),
            "a fit on 100 columns": fit(100),
            "on 1,000 columns": fit(1000),
            "a small file, 200MB limit": read("small.parquet", "200MB"),
            "20M bids, 200MB limit": read("all.parquet", "200MB"),
            "the same, half with one id": read("half.parquet", "200MB"),
            "the same, sorted by DuckDB": f"sorted_by_duckdb('{folder}/all.parquet', '200MB')",
        }
        warm = {name: fit(5) if "columns" in name else read("small.parquet", "200MB") for name in works}
        found = [in_own_process(__name__, "measure", code, warm[name]) for name, code in works.items()]
    results.table(
        "Time and memory",
        ("", "seconds", "peak GiB"),
        ((n, f"{s:.1f}", f"{p:.2f}") for n, (s, p) in zip(works, found, strict=True)),
    )
    seconds, peaks = zip(*found, strict=True)
    results.at_most("No bidder column: our time / bare DuckDB's", seconds[0] / seconds[1], 1.5)
    results.at_most("1,000 files / 10 files", seconds[3] / seconds[2], 2)
    results.at_most("1,000 columns / 100 columns", seconds[5] / seconds[4], 10)
    results.at_most("1,000 columns: peak GB, under the default limit", peaks[5] * 2**30 / 1e9, 4)
    results.at_most("A placeholder id: MB above a small file's peak", (peaks[8] - peaks[6]) * 2**30 / 1e6, 200)
