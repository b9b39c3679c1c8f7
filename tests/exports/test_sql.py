"""SQL exports on real engines, against ``predict``."""

import itertools
import sqlite3
from contextlib import closing
from functools import partial

import adbc_driver_postgresql.dbapi
import duckdb
import numpy as np
import pyarrow as pa
import pytest
import sqlglot

import floorwise as fw
from floorwise.policy.policy import table_policy
from floorwise.policy.rules import RuleTable
from floorwise.policy.scale import Scale
from tests.servers import mysql_server

NAMES = ["o'neil", 'a"b', "back\\", "a\\nb", "*/ 1 --", "é", "москва", "東京", "`x`", "100%", "007"]
ODD = 'odd "`name'
TABLE = RuleTable(
    fields=["site", ODD],
    keys=[*((each, "*") for each in NAMES), ("é", "7"), ("*", "7"), ("*", "12000000")],
    floors=[0.01 * each for each in range(1, len(NAMES) + 4)],
    default=0.25,
)
CELLS = list(itertools.product([*NAMES, "É", "Москва", "\té ", "e", "7", None], [7.0, 7.5, 12e6, None]))
ROWS = pa.table(
    {
        "id": range(len(CELLS)),
        "site": [a for a, _ in CELLS],
        ODD: [b for _, b in CELLS],
        "estimate": np.resize(np.array([100.0, None, 3.0, 900.0, -5.0]), len(CELLS)).tolist(),
    }
)
BANDED = RuleTable(
    fields=["site", "seen"],
    keys=[("é", "x >= 0.7"), ("é", "*"), ("*", "x < -0.5"), ("*", "0 <= x < 0.30000000000000004"), ("*", "x >= 0.7")],
    floors=[1.0, 2.0, 3.0, 4.0, 5.0],
    default=0.25,
)
EDGES = BANDED.bands["seen"].edges
SEEN = [*EDGES, *np.nextafter(EDGES, -1), None, np.nan, np.inf, -np.inf, 1e300]
ROWS = ROWS.append_column("seen", pa.array(itertools.islice(itertools.cycle(SEEN), len(ROWS)), pa.float64()))


def check(dialect, query, folder):
    """Run both forms, with plain floors, capped multiples and bands. ``query`` gives rows of an id and a reserve."""
    scales = (
        None,
        Scale(multiple_of="estimate", lowest=1, highest=50),
        Scale(multiple_of="estimate", capped_by=["estimate"], winner="lowest"),
    )
    tables = [*(TABLE.changed(scale=scale) for scale in scales), BANDED]
    for table, join in itertools.product(tables, (None, "contexts")):
        policy = table_policy(table)
        fw.export(policy, folder / "out.sql", target="sql", dialect=dialect, join=join)
        text = (folder / "out.sql").read_bytes().decode()
        found = query(
            f"SELECT id, reserve FROM ({text}) AS found ORDER BY id"
            if join
            else f"SELECT id, {text} FROM contexts ORDER BY id"
        )
        assert np.array([each for _, each in found], float) == pytest.approx(policy.predict(ROWS), nan_ok=True)


def test_duckdb(tmp_path):
    with duckdb.connect() as connection:
        connection.register("contexts", ROWS)
        check("duckdb", lambda sql: connection.execute(sql).fetchall(), tmp_path)


def test_sqlite(tmp_path):
    with closing(sqlite3.connect(":memory:")) as connection:
        ROWS.to_pandas().to_sql("contexts", connection)
        check("sqlite", lambda sql: connection.execute(sql).fetchall(), tmp_path)


def test_postgres(postgres, tmp_path):
    with adbc_driver_postgresql.dbapi.connect(postgres) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("contexts", ROWS)
        check("postgres", lambda sql: (cursor.execute(sql), cursor.fetchall())[1], tmp_path)


@pytest.mark.slow
def test_mysql(program, tmp_path):
    """Its default collation takes é for e, and a client may talk to it in latin1."""

    def literal(cell):
        if isinstance(cell, str):
            return f"x'{cell.encode().hex()}'"
        return repr(cell) if cell is not None and np.isfinite(cell) else "NULL"  # it has neither NaN nor infinity

    columns = 'id INT, site VARCHAR(40), `odd "``name` DOUBLE, estimate DOUBLE, seen DOUBLE'
    rows = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in ROWS.to_pylist())
    with mysql_server(program("mysqld"), program("mysql")) as query:

        def reserves(sql, character_set):
            return [(key, None if cell == "NULL" else float(cell)) for key, cell in query(sql, character_set)]

        query(f"CREATE TABLE contexts ({columns}); INSERT INTO contexts VALUES {rows}")
        for character_set in ("utf8mb4", "latin1"):
            check("mysql", partial(reserves, character_set=character_set), tmp_path)


def test_snowflake_gets_names_in_capitals_unless_they_need_quotes_or_are_given_in_them(tmp_path):
    table = RuleTable(fields=["adUnit", "order", "ad size", "geo"], keys=[("a", "b", "c", "d")], floors=[1.0])
    policy = table_policy(table.changed(scale=Scale(multiple_of="estimate")))
    options = {"dialect": "snowflake", "join": 'shop."Raw".contexts', "field_map": {"geo": '"geo"'}}
    fw.export(policy, tmp_path / "out.sql", target="sql", **options)
    tree = sqlglot.parse_one((tmp_path / "out.sql").read_text(), "snowflake")
    quoted = {each.name for each in tree.find_all(sqlglot.exp.Identifier) if each.quoted}
    assert quoted == {"ADUNIT", "ORDER", "ad size", "geo", "ESTIMATE", "SHOP", "Raw", "CONTEXTS"}


@pytest.mark.parametrize("join", [None, "shop.contexts"])
@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "mysql", "trino"])
def test_other_dialects_parse_with_their_names_and_labels_whole(dialect, join, tmp_path):
    fw.export(table_policy(TABLE), tmp_path / "out.sql", target="sql", dialect=dialect, join=join)
    tree = sqlglot.parse_one((tmp_path / "out.sql").read_bytes().decode(), dialect)
    assert {"SITE" if dialect == "snowflake" else "site", ODD} <= {
        each.name for each in tree.find_all(sqlglot.exp.Column)
    }
    in_bytes = {bytes.fromhex(each.this).decode() for each in tree.find_all(sqlglot.exp.HexString)}
    assert set(NAMES) <= {each.this for each in tree.find_all(sqlglot.exp.Literal)} | in_bytes
    assert ("'7.0e0'" in tree.sql()) == (dialect == "trino")


@pytest.mark.parametrize("join", [None, "contexts"])
@pytest.mark.parametrize("dialect", [None, "bigquery", "snowflake", "mysql", "trino", "spark"])
def test_bands_in_other_dialects_give_the_same_floors_once_translated(dialect, join, tmp_path):
    policy = table_policy(RuleTable(fields=["seen"], keys=BANDED.keys_over(["seen"])[2:], floors=[3.0, 4.0, 5.0]))
    fw.export(policy, tmp_path / "out.sql", target="sql", dialect=dialect, join=join)
    (text,) = sqlglot.transpile((tmp_path / "out.sql").read_text(), read=dialect, write="duckdb")
    with duckdb.connect() as connection:
        connection.register("contexts", ROWS)
        query = f"SELECT reserve FROM ({text}) ORDER BY id" if join else f"SELECT {text} FROM contexts ORDER BY id"
        assert [floor for (floor,) in connection.execute(query).fetchall()] == policy.predict(ROWS).tolist()


def test_an_empty_cell_that_sqlite_imported_is_in_no_band(tmp_path):
    fw.export(table_policy(BANDED), tmp_path / "out.sql", target="sql", dialect="sqlite")
    rows = "SELECT 'a' AS site, column1 AS seen FROM (VALUES (''), ('0'), ('0.7'))"
    with closing(sqlite3.connect(":memory:")) as connection:
        found = connection.execute(f"SELECT {(tmp_path / 'out.sql').read_text()} FROM ({rows})").fetchall()
    assert found == [(0.25,), (4.0,), (5.0,)]


@pytest.mark.parametrize("dialect", [None, "duckdb", "sqlite"])
def test_booleans_and_decimals_meet_their_rules_and_a_missing_column_is_an_error(dialect, tmp_path):
    table = RuleTable(fields=["paid", "size"], keys=[("true", "7.5"), ("false", "70")], floors=[2.0, 3.0], default=1.0)
    fw.export(table_policy(table), tmp_path / "out.sql", target="sql", dialect=dialect)
    text = (tmp_path / "out.sql").read_text()
    with closing(sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.connect()) as connection:
        connection.execute("CREATE TABLE rows (paid BOOLEAN, size DECIMAL(6, 2))")
        connection.execute("INSERT INTO rows VALUES (true, 7.5), (false, 70), (false, 7), (true, 70)")
        assert connection.execute(f"SELECT {text} FROM rows").fetchall() == [(2,), (3,), (1,), (1,)]
        with pytest.raises((sqlite3.Error, duckdb.Error), match="size"):
            connection.execute(f"SELECT {text} FROM (SELECT paid FROM rows)")


@pytest.mark.parametrize(("dialect", "is_too_long"), [("bigquery", True), ("postgres", False)])
def test_sql_past_an_engines_limit_gets_a_warning(dialect, is_too_long, tmp_path):
    keys = [(f"{number}-{'x' * 3000}",) for number in range(400)]
    policy = table_policy(RuleTable(fields=["site"], keys=keys, floors=[1.0] * 400))
    notices = fw.export(policy, tmp_path / "floors.sql", target="sql", dialect=dialect, force=True)
    assert ("sql-too-long" in [notice.code for notice in notices]) == is_too_long
