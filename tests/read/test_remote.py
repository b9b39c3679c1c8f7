"""Logs in a database, in an object store, in a stream and on standard input."""

import gzip
import http.server
import io
import os
import select
import socket
import socketserver
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import adbc_driver_postgresql.dbapi
import onnxruntime
import pyarrow as pa
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.core.frames import as_table
from floorwise.exports.onnx.target import inputs_of
from floorwise.read.files.stores import get, is_hidden
from floorwise.simulate.sample import draw
from tests.servers import KEY, PASSWORD, SECRET, s3_server

pytestmark = pytest.mark.xdist_group("servers")
FIT = "--auction second-price --method rules -o model.json --report report.html --json"


@pytest.fixture(scope="module")
def exchange():
    return frame_of(draw("campaigns", 8000).rows())


@pytest.fixture(scope="module")
def store(program, exchange):
    with s3_server(program("weed")) as (system, port):

        def upload(part):
            with system.open_output_stream(f"logs/day=1/{part[0]}.csv") as stream:
                stream.write(part[1].to_csv(index=False).encode())

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(upload, exchange.groupby(exchange.auction_id % 1050)))
        with system.open_output_stream("logs/whole.csv") as stream:
            stream.write(exchange.to_csv(index=False).encode())
        yield system, port


@pytest.fixture(scope="module")
def database(postgres, exchange):
    with adbc_driver_postgresql.dbapi.connect(postgres, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("bids", pa.table(exchange.astype(dict.fromkeys(exchange.select_dtypes("category"), object))))
        cursor.execute(
            "ALTER TABLE bids ALTER bid TYPE numeric, ALTER visits TYPE numeric, ALTER auction_id TYPE uuid "
            "USING md5(auction_id::text)::uuid"
        )
        yield cursor


def runs_everywhere(cli, database, exchange):
    policy = fw.load("model.json")
    assert (
        cli("export model.json --for onnx -o m.onnx").status
        == cli("export model.json --for sql --dialect postgres -o m.sql").status
        == 0
    )
    database.execute(f"SELECT {', '.join(policy.features)}, {Path('m.sql').read_text()} AS reserve FROM bids")
    rows = database.fetch_arrow_table()
    expected = policy.predict(rows).tolist()
    assert len(expected) == len(exchange) and len(set(expected)) > 3
    assert rows["reserve"].to_pylist() == expected
    assert onnxruntime.InferenceSession("m.onnx").run(None, inputs_of(policy, as_table(rows)))[0].tolist() == expected


def test_from_postgres_to_floors_that_run_in_onnx_and_in_the_database(cli, postgres, database, exchange):
    fitted = cli(f"fit {postgres} --table bids {FIT}")
    assert fitted.json["verdict"] == "adopt"
    runs_everywhere(cli, database, exchange)
    log = fw.read_log(postgres, query="SELECT * FROM bids;")
    assert (log.audit.rows, log.audit.top_sum) == (len(exchange), pytest.approx(fw.read_log(exchange).audit.top_sum))
    assert log.columns.numbers("visits").max() == exchange.visits.max()
    assert not any(
        PASSWORD in each
        for each in (
            fitted.out,
            fitted.err,
            repr(log.audit),
            Path("model.json").read_text(),
            Path("report.html").read_text(),
        )
    )


def test_database_faults_are_errors_without_the_password(cli, postgres, database):
    breaks_off = "SELECT g AS auction_id, 1.0 / (900000 - g) AS bid FROM generate_series(1, 900000) g"
    for url, rest, words in (
        (postgres.replace(PASSWORD, f"{PASSWORD}x"), ["--table", "bids"], "authentication failed"),
        (postgres.replace(PASSWORD, f"{PASSWORD}%zz"), ["--table", "bids"], "Cannot read"),
        (postgres, ["--table", "absent"], "does not exist"),
        (postgres, ["--query", breaks_off], "division by zero"),
        (postgres, ["--query", "SELECT 1 AS other"], "has no column"),
        (postgres, [], "--table"),
    ):
        found = cli(f"audit {url} --json", *rest)
        assert (found.status, words in found.err, PASSWORD in found.out + found.err) == (2, True, False), found.err


def test_from_over_a_thousand_objects_to_the_same(cli, store, database, exchange):
    assert cli(f"fit s3://logs/day=1/*.csv {FIT}").json["verdict"] == "adopt"
    runs_everywhere(cli, database, exchange)
    assert cli("audit s3://logs/day=1/1[0-9].csv --json").json["files"][0] == "s3://logs/day=1/10.csv"


@contextmanager
def cutting_proxy(port):
    """Pass connections on to the store, and cut each once it has carried 100 kB back."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as far:
                sent = 0
                while sent < 100_000:
                    near = select.select([self.request, far], [], [], 5)[0][:1]
                    if not near or not (data := near[0].recv(8192)):
                        return
                    (self.request if near[0] is far else far).sendall(data)
                    sent += len(data) * (near[0] is far)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def test_store_faults_are_errors(cli, store):
    with cutting_proxy(store[1]) as port:
        cut = f"s3://logs/whole.csv?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
        for url in ("s3://absent/*.csv", "s3://logs/*.parquet", f"s3://{KEY}:{SECRET}x@logs/whole.csv", cut):
            found = cli(f"audit {url} --json")
            assert found.json["error"]["code"] in ("bad-source", "missing-file") and SECRET not in found.out + found.err


def test_the_nightly_job_reads_and_publishes_in_a_store(cli, write, store):
    write(
        "floorwise.toml",
        'logs = "s3://logs/whole.csv"\nlive = "s3://logs/live/floors.csv"\ntarget = "csv"\nwindow = "28d"\n'
        '[log]\nauction = "second-price"\n',
    )
    night = "run floorwise.toml --as-of 2026-01-29 --json"
    assert [cli(night).json["action"] for _ in range(2)] == ["publish", "nothing-new"]
    assert get("s3://logs/live/floors.csv").count(b"\n") > 3
    assert cli("export 1.5 --for csv -o s3://logs/live/floors.csv").status == 0
    assert cli(night).json["error"]["code"] == "live-file-edited"


def test_streams_sqlite_and_standard_input(cli, exchange, monkeypatch):
    table, expected = pa.table(exchange), fw.read_log(exchange).top
    assert (fw.read_log(table.to_reader(1000)).top == expected).all()

    def failing():
        yield from table.to_batches(1000)[:2]
        raise OSError("the warehouse went away")

    with pytest.raises(fw.InputError, match="broke off"):
        fw.read_log(pa.RecordBatchReader.from_batches(table.schema, failing()))
    with closing(sqlite3.connect("shop.db")) as connection:
        exchange.to_sql("bids", connection, index=False)
    assert (fw.read_log("sqlite:///shop.db", table="bids").top == expected).all()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(exchange.to_csv(index=False).encode()))))
    found = cli("audit - --json").json
    assert (found["files"], found["auctions"]) == (["standard input"], len(expected))


def test_postgres_types_read_as_they_would_in_an_export(postgres):
    query = (
        "SELECT (9223372036854775800 + g / 2)::numeric(19, 0) AS auction_id, (g + 1.25)::numeric::money AS bid, "
        "interval '1 day' AS wait, int4range(1, 5) AS span, point(1, 2) AS spot, 1.5::numeric AS size "
        "FROM generate_series(0, 3) g; -- all of them"
    )
    log = fw.read_log(postgres, query=query)
    assert (sorted(log.top), log.columns.numbers("size").tolist()) == ([2.25, 4.25], [1.5, 1.5])
    assert (log.columns.column("span").levels, log.columns.column("spot").levels) == (["[1,5)"], ["(1,2)"])


def test_sqlite_columns_may_change_their_type_and_the_file_is_never_written(tmp_path):
    path = tmp_path / "shop #1 100%.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE bids (top, second, floor, zip)")
        connection.executemany("INSERT INTO bids VALUES (?, 1, ?, '12')", [(2, None)] * 2000 + [(2.5, 0.5)])
    log = fw.read_log(f"sqlite:///{path}", table="bids")
    assert (log.top.max(), log.floor.max(), log.columns.column("zip").levels) == (2.5, 0.5, ["12"])
    with pytest.raises(fw.InputError, match="readonly"):
        fw.read_log(f"sqlite:///{path}", query="DELETE FROM bids RETURNING *")
    assert list(tmp_path.iterdir()) == [path]


def test_googles_store_gives_up(monkeypatch):
    class Unavailable(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(503)

    monkeypatch.setattr("floorwise.read.files.stores.RETRY_SECONDS", 1)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with http.server.HTTPServer(("127.0.0.1", 0), Unavailable) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            with pytest.raises(fw.InputError, match="Cannot reach"):
                fw.read_log(f"gs://anonymous@logs/a.csv?endpoint_override=127.0.0.1:{server.server_port}&scheme=http")
        finally:
            server.shutdown()


@pytest.mark.parametrize("path", ["logs/_raw", "logs/_raw/*", "logs/_raw/**"])
def test_a_folder_that_is_named_is_not_hidden(path):
    assert [is_hidden(f"logs/_raw/{name}", path) for name in ("a.csv", "_SUCCESS")] == [False, True]
