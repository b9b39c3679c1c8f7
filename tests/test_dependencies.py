"""A quick use of every dependency, which CI repeats on the newest Python and with the lowest stated versions.

There it runs without ``conftest.py``, and with no package beside floorwise's own but pytest and openpyxl.
"""

import http.client
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, nullcontext
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest
import sqlglot
from pyarrow.fs import LocalFileSystem
from xopen import xopen

import floorwise as fw
from floorwise.cli.main import run
from floorwise.exports.sql import DIALECTS
from floorwise.policy.policy import table_policy
from floorwise.policy.rules import RuleTable
from floorwise.policy.scale import Scale
from floorwise.read.files import stores
from tests.ui.served import served

pytestmark = pytest.mark.slow

COMMAND = [sys.executable, "-m", "floorwise"]
CITIES = ["Москва", "Санкт-Петербург", "Новосибирск", "Екатеринбург"]
ROWS = [
    {"auction_id": row // 2, "time": f"{1 + row // 100} March 2024", "city": CITIES[row // 2 % 4], "bid": 1.5 + row % 7}
    for row in range(400)
]
CSV = "".join(",".join(map(str, row)) + "\n" for row in [ROWS[0], *(row.values() for row in ROWS)])
TABLE = RuleTable(
    fields=["site", "seen"],
    keys=[("é", "x >= 0.7"), ("o'neil\\", "*"), ("7", "*"), ("*", "x < 0.7")],
    floors=[1.0, 2.0, 3.0, 4.0],
    default=0.25,
    scale=Scale(multiple_of="estimate", lowest=1, highest=35),
)
CONTEXTS = [("É", 0.7, 10.0), (" o'neil\\", 0.9, 10.0), ("7.0", 0.9, 10.0), ("a", 0.1, 10.0), (None, None, 10.0)]
RESERVES = [10, 20, 30, 35, 2.5]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLOORWISE_DEBUG", "1")


def ask(url, method="GET", body=None, origin=None):
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request(method, url.partition(parts.netloc)[2], body, {"Origin": origin or f"http://{parts.netloc}"})
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_the_default_fit_finds_the_gain_and_its_floors_price_a_file():
    assert run(["simulate", "exchange", "--auctions", "4000", "-o", "bids.parquet"]) == 0
    result = fw.fit("bids.parquet", auction="second-price")
    assert "lightgbm" in sys.modules and result.verdict != "keep"
    fw.write_report(result, "report.html")
    assert Path("report.html").stat().st_size > 10**6  # with plotly.js in it
    assert result.backtest.plot().data

    result.save("model.json")
    assert run(["predict", "model.json", "bids.parquet", "-o", "priced.parquet"]) == 0
    expected = result.policy.predict(pq.read_table("bids.parquet"))
    assert pq.read_table("priced.parquet")["reserve"].to_numpy() == pytest.approx(expected)


def test_an_estimator_takes_arrays():
    features = np.linspace(1, 2, 200)[:, None]
    assert fw.ConstantReserve().fit(features, np.tile([3.0, 1.0], (200, 1))).predict(features) == pytest.approx(3, 0.1)


@pytest.mark.parametrize("name", ["old.csv", "bids.csv.gz", "bids.csv.zst", "bids.json", "bids.xlsx"])
def test_each_kind_of_file_is_read(name):
    if name == "bids.xlsx":
        book = openpyxl.Workbook()
        for row in [ROWS[0], *(row.values() for row in ROWS)]:
            book.active.append(list(row))
        book.save(name)
    else:
        with xopen(name, "wt", encoding="cp1251" if name == "old.csv" else "utf-8") as file:
            file.write(json.dumps(ROWS) if name == "bids.json" else CSV)
    log = fw.read_log(name, auction="second-price", time="time", where="city = 'Москва'")
    assert len(log) == 50


def test_an_array_of_events_is_read():
    lines = (Path(__file__).parent / "fixtures" / "events-v1" / "events.jsonl").read_bytes().splitlines()
    Path("lines.jsonl").write_bytes(b"\n".join(lines))
    Path("array.json").write_bytes(b"[" + b",\n".join(lines) + b"]")
    assert len(fw.read_log("array.json")) == len(fw.read_log("lines.jsonl")) > 0


def test_a_pattern_finds_objects_in_a_store(tmp_path, monkeypatch):
    (tmp_path / "bucket").mkdir()
    (tmp_path / "bucket" / "bids.csv").write_text(CSV, encoding="utf-8")
    monkeypatch.setattr(stores, "_opened", lambda _: nullcontext((LocalFileSystem(), f"{tmp_path}/bucket/*.csv")))
    (copy,) = stores.download("s3://bucket/*.csv", tmp_path / "copies")
    assert copy.read_text(encoding="utf-8") == CSV


def test_a_command_that_used_duckdb_ends_quietly_on_a_console_that_is_not_utf_8():
    Path("bids.json").write_text(json.dumps(ROWS).replace("city", "город"), encoding="utf-8")
    command = [*COMMAND, "audit", "bids.json", "--auction", "second-price", "--where", "bid > 0"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and ascii("город").strip("'") in done.stdout.decode("cp1252")
    assert b"leak" not in done.stderr


@pytest.mark.parametrize("join", [None, "contexts"])
@pytest.mark.parametrize("dialect", [None, *DIALECTS])
def test_sql_is_written_in_every_dialect(dialect, join):
    fw.export(table_policy(TABLE), "out.sql", target="sql", dialect=dialect, join=join)
    text = Path("out.sql").read_text(encoding="utf-8")
    assert {"site", "seen"} <= {
        each.name.lower() for each in sqlglot.parse_one(text, dialect).find_all(sqlglot.exp.Column)
    }
    if dialect in (None, "duckdb", "sqlite"):
        with closing(sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.connect()) as connection:
            connection.execute("CREATE TABLE contexts (site TEXT, seen DOUBLE, estimate DOUBLE)")
            connection.executemany("INSERT INTO contexts VALUES (?, ?, ?)", CONTEXTS)
            found = connection.execute(text if join else f"SELECT {text} FROM contexts").fetchall()
        assert sorted(row[-1] for row in found) == sorted(RESERVES)


def test_the_page_takes_a_file_and_reads_it(tmp_path):
    with served(tmp_path) as server:
        assert ask(server.url)[0] == 200 and ask(f"{server.url}nothing")[0] == 404
        study = f"{server.url}study/0123456789abcdef"
        assert ask(f"{study}/files/logs?name=bids.csv", "PUT", CSV.encode())[0] == 200
        assert ask(f"{study}/limits", "POST", "auction=second-price&winner=highest")[0] == 204
        while 'id="waiting"' in (text := ask(f"{study}/columns")[1]):
            time.sleep(0.2)
        assert "Москва" in text


def test_the_collector_stores_an_event():
    site = "https://shop.example"
    Path("job.toml").write_text(
        f'logs = "logs"\nlive = "floors.json"\ntarget = "prebid-js"\n[serve]\norigins = ["{site}"]\n'
    )
    event = (Path(__file__).parent / "fixtures" / "events-v1" / "events.jsonl").read_bytes().splitlines()[0]
    with subprocess.Popen(
        [*COMMAND, "serve", "job.toml", "--port", "0", "--json"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert ask(f"{url}/events", "POST", event, site)[0] == 204
        finally:
            server.terminate()
    assert len(list(Path("logs").glob("events-*.jsonl"))) == 1
