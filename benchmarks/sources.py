"""Reading logs where they live

About two million simulated bids are read from a PostgreSQL table and from 200 Parquet objects in an S3-compatible
store, both on loopback. The peer fetches them first, with ADBC into one Parquet file or with Arrow's `copy_files`, and
then has floorwise read the local copy. Times are the best of two.
"""

import shutil
import tempfile
from pathlib import Path

import adbc_driver_postgresql.dbapi
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import copy_files

import floorwise as fw
from benchmarks.harness import best_times
from benchmarks.trials import frame_of
from floorwise.simulate.sample import draw
from tests.servers import postgres_server, s3_server


def run(results):
    frame = frame_of(draw("exchange", 900_000).rows())
    rows, times = pa.table(frame.astype(dict.fromkeys(frame.select_dtypes("category"), object))), {}
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    with (
        tempfile.TemporaryDirectory() as folder,
        postgres_server(initdb) as url,
        s3_server(shutil.which("weed")) as (system, _),
    ):
        with adbc_driver_postgresql.dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("bids", rows)

            def queried():
                cursor.execute("SELECT * FROM bids")
                pq.write_table(cursor.fetch_arrow_table(), f"{folder}/bids.parquet")
                fw.read_log(f"{folder}/bids.parquet")

            times["PostgreSQL"] = best_times(lambda: fw.read_log(url, table="bids"), queried, repeats=2)
        for index, batch in enumerate(rows.combine_chunks().to_batches(1 + len(rows) // 200)):
            pq.write_table(pa.table(batch), f"logs/bids/{index}.parquet", filesystem=system)

        def copied():
            copy_files("logs/bids", f"{folder}/copy", source_filesystem=system)
            fw.read_log(f"{folder}/copy")

        Path(folder, "copy").mkdir()
        times["S3"] = best_times(lambda: fw.read_log("s3://logs/bids"), copied, repeats=2)
    results.table(
        "Seconds",
        ("source", "by URL", "fetched, then read"),
        ((name, *(f"{each:.1f}" for each in row)) for name, row in times.items()),
    )
    for name, (ours, theirs) in times.items():
        results.at_most(f"{name}: by URL / fetched first", ours / theirs, 1.5)
