"""Real executor processes on loopback give what one machine does."""

import os
import shutil
import sys
from pathlib import PurePosixPath, PureWindowsPath

import pandas as pd
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.simulate.sample import draw
from floorwise.simulate.venues import venue_for
from tests.docstrings import PUBLIC, run_example
from tests.exports.test_sql import ROWS, check
from tests.read.test_large import same

OPTIONS = {"auction": "second-price", "memory_limit": "18MB"}
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("spark"), pytest.mark.usefixtures("no_comparison_forest")]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not shutil.which("java") and not os.environ.get("CI"):
        pytest.skip("Java is not installed, so Spark cannot run")
    import pyspark

    with pytest.MonkeyPatch.context() as patch:
        settings = {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": pyspark.__path__[0], "SPARK_SCALA_VERSION": "2.13"}
        for name, value in (settings | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}).items():
            patch.setenv(name, value)
        config = {"spark.ui.enabled": False, "spark.sql.shuffle.partitions": 2, "spark.ui.showConsoleProgress": False}
        config |= dict.fromkeys(
            ("spark.executor.extraJavaOptions", "spark.driver.extraJavaOptions"),
            "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        )
        config |= {"spark.locality.wait": 0, "spark.sql.codegen.wholeStage": False}  # neither pays on so few rows
        config["spark.sql.warehouse.dir"] = str(tmp_path_factory.mktemp("warehouse"))
        session = pyspark.sql.SparkSession.builder.master("local-cluster[2,1,1024]").config(map=config).getOrCreate()
        yield session
        session.stop()


@pytest.fixture(scope="module")
def rows():
    """One auction has thousands of bids, and some rows are faulty."""
    plain = frame_of(draw("exchange", 25_000).rows()).drop(columns=["visits", "viewability", "country"])
    skewed = plain.iloc[[0] * 9000].assign(bid=[index / 9000 for index in range(9000)], bidder=None)
    return pd.concat([plain, skewed, plain[:5].assign(bid=-1.0)]).sample(frac=1, random_state=0)


def test_results_equal_the_local_ones(spark, rows, tmp_path):
    rows.to_parquet(tmp_path / "log.parquet", index=False)
    mark = str(tmp_path / "failed")

    def fails_once(batches):
        from pyspark import TaskContext

        for batch in batches:
            if TaskContext.get().attemptNumber() == 0 and not os.path.exists(mark):  # noqa: PTH110
                os.mkdir(mark)  # noqa: PTH102
                raise OSError("a passing fault")
            yield batch

    frame = spark.read.parquet(f"file:{tmp_path}/log.parquet").repartition(
        6, "device"
    )  # three devices, so some are empty
    there, here = fw.spark.read_log(frame.mapInArrow(fails_once, frame.schema), **OPTIONS), fw.read_log(rows, **OPTIONS)
    assert (tmp_path / "failed").exists()
    assert there.sample_share < 0.9
    assert same(there.audit.to_dict() | {"files": []}, here.audit.to_dict() | {"files": []})
    for method, more in [("rules", {"fields": "site,size"}), ("forest", {})]:
        ours, theirs = (fw.fit(log, method, **more) for log in (there, here))
        assert ours.backtest.lift_interval == pytest.approx(theirs.backtest.lift_interval, rel=1e-4)
        assert ours.policy.predict(rows) == pytest.approx(theirs.policy.predict(rows), rel=1e-3)
    priced = fw.spark.predict(ours.policy, frame).toPandas()
    assert (len(priced), priced.reserve.tolist()) == (len(rows), ours.policy.predict(priced).tolist())


def test_the_command_line_takes_paths(spark, rows, cli, write):
    rows[:4000].to_csv("a.csv", index=False, sep=";", decimal=",")
    rows[4000:6000].iloc[:, ::-1].to_csv("b.csv.gz", index=False, sep=";", decimal=",")
    write("floors.csv", "device,floor\nphone,1.2\n*,0.7\n")
    line = "backtest floors.csv a.csv b.csv.gz --auction second-price --json"
    assert same(cli(line, "--engine", "spark").json, cli(line).json)
    assert cli("predict floors.csv a.csv -o priced.parquet --engine spark --json").json["rows"] == 4000
    assert set(pd.read_parquet("priced.parquet").rule) == {"phone", "*"}
    write("bare.csv", "a;1,5\nb;\nc;2,5\n")
    write("lots.csv", "lot,floor_multiple,multiple_of\n*,0.5,estimate\n")
    bare = cli("predict lots.csv bare.csv --columns lot,estimate -o lots.parquet --engine spark --json").json
    assert (bare["rows"], [warning["code"] for warning in bare["warnings"]]) == (3, ["no-estimate"])
    assert pd.read_parquet("lots.parquet").set_index("lot").reserve.dropna().to_dict() == {"a": 0.75, "c": 1.25}
    assert "names its own" in cli("audit lots.parquet --columns a,b --engine spark --json").json["error"]["message"]
    write("cut.csv", "auction_id,site,bid\n1,a,2\n2,b")
    assert cli("audit cut.csv --engine spark --json").json["error"]["code"] == "bad-file"


@pytest.mark.parametrize("option", ["table", "query", "sheet"])
def test_options_for_databases_and_workbooks_are_refused(spark, option):
    with pytest.raises(fw.InputError, match=f"leave out .*{option}="):
        fw.read_log("bids.csv", engine="spark", **{option: "bids"})


def test_exported_sql_runs_on_spark(spark, tmp_path):
    spark.createDataFrame(ROWS.rename_columns(list("abcde"))).toDF(*ROWS.column_names).createOrReplaceTempView(
        "contexts"
    )
    check("spark", lambda sql: spark.sql(sql).collect(), tmp_path)


def test_slots_and_buyers_score_as_on_one_machine(spark):
    frame = frame_of(venue_for("buyers", {"auction": "position"}).rows(draw("buyers", 6000)))
    for options in (
        {"auction": "position", "slots": [1, 0.55, 0.3]},
        {"auction": "second-price", "per_buyer": "eager", "won": "none", "exclude": "position,clicks,quality"},
    ):
        there = fw.spark.fit(spark.createDataFrame(frame), "constant", memory_limit="4MB", **options)
        here = fw.fit(fw.read_log(frame, memory_limit="4MB", **options), "constant")
        assert there.backtest.revenue == pytest.approx(here.backtest.revenue)


def test_a_local_path_is_written_as_hadoop_takes_it():
    from floorwise.read.spark.frames import file_url

    assert file_url(PurePosixPath("/logs/a b.csv")) == "file:/logs/a b.csv"
    assert file_url(PureWindowsPath(r"C:\logs\a b.csv")) == "file:/C:/logs/a b.csv"


def test_spark_connect_is_refused(monkeypatch):
    monkeypatch.setenv("SPARK_REMOTE", "sc://127.0.0.1:1")
    with pytest.raises(fw.InputError, match="Spark Connect is not supported"):
        fw.read_log("bids.parquet", engine="spark")


def test_nanosecond_times_are_read_and_no_setting_is_left_changed(spark, tmp_path):
    times = pd.date_range("2026-01-01", periods=3, unit="ns")
    pd.DataFrame({"top": 2.0, "second": 1.0, "time": times}).to_parquet(tmp_path / "a.parquet")
    before = dict(spark.conf.getAll)
    assert (fw.read_log(tmp_path / "a.parquet", engine="spark").time == times).all()
    assert dict(spark.conf.getAll) == before


@pytest.mark.parametrize("name", [name for name in PUBLIC if name.startswith("spark.")])
def test_the_example_runs(spark, name):
    run_example(name, spark=spark)
