import subprocess
import sys
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import floorwise as fw

MODEL = Path(__file__).parents[1] / "fixtures" / "v1" / "linear.json"


def test_the_whole_job(cli):
    assert cli("simulate exchange -n 6000 -o bids.csv.gz --json").json["attainable_lift"] > 0.2
    cli("simulate exchange -n 3000 --first-day 28 -o later.parquet --truth truth.csv")
    assert list(pd.read_csv("truth.csv")) == ["auction_id", "best_reserve"]
    audit = cli("audit bids.csv.gz --json").json
    assert {"rows", "top_sum", "second_sum", "dropped", "warnings"} < set(audit)
    assert audit["auctions"] == 6000

    fitted = cli("fit bids.csv.gz --auction second-price -o model.json --json").json
    assert fitted["lift"] == fw.fit(fw.read_log("bids.csv.gz", auction="second-price")).backtest.lift
    keys = "verdict reason baseline revenue baseline_revenue currency price_unit test_auctions lift_interval sell_rate"
    assert {*keys.split(), "features", "warnings"} < set(fitted)
    assert "Verdict: adopt" in cli("backtest model.json later.parquet --auction second-price").out

    assert cli("predict model.json later.parquet -o priced.parquet").status == 0
    priced = duckdb.read_parquet("priced.parquet").df()
    assert (priced.reserve == fw.load("model.json").predict(priced)).all()
    assert priced.drop(columns="reserve").equals(duckdb.read_parquet("later.parquet").df())


@pytest.mark.slow
def test_demo(cli):
    found = cli("demo --json").json
    assert Path(found["report"]).stat().st_size < 3e6
    assert (found["timber"]["fit"]["verdict"], found["timber"]["simulated"]) == ("keep", False)
    assert (found["exchange"]["fit"]["verdict"], found["exchange"]["simulated"]) == ("adopt", True)


def test_keep_exits_0_and_marks_the_model(cli, write):
    write("log.csv", "top,second\n2,1\n3,1\n")
    assert "not advised" in cli("fit log.csv --auction second-price -o model.json").out
    result = cli("predict model.json log.csv -o out.csv")
    assert (result.status, "verdict was keep" in result.err) == (0, True)


def test_predict_keeps_cells_as_they_were_and_formulas_as_text(cli, write):
    write("rows.csv", "id,note,n\n007,=1+1,-2.50\n9007199254740993,NA,\n")
    cli("predict 1.5 rows.csv -o out.csv")
    assert Path("out.csv").read_text() == "id,note,n,reserve\n007,'=1+1,-2.50,1.5\n9007199254740993,NA,,1.5\n"


def test_users_text_is_not_obeyed_by_the_terminal(cli, write):
    write("log.csv", "top,second,[red]x\x1b[2J\n2,1,a\n")
    assert "[red]x\\x1b[2J" in cli("audit log.csv").out


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("fit log.csv", "missing-auction-type"),
        ("fit log.csv --auction first-price --rivals known", "bad-option"),
        ("simulate campaigns --auction first-price -o out.csv", "bad-option"),
        ("fit *.csv --auction second-price -o ./log.csv", "output-is-input"),
        ("fit log.csv --auction second-price -o no/model.json", "bad-output"),
        ("fit log.csv --auction second-price --method liner", "bad-option"),
        ("fit log.csv --auction second-price --holdout 25", "bad-option"),
        ("fit log.csv --nonsense", "usage"),
        ("audit nothing.csv", "missing-file"),
        ("audit log.csv --rate EUR", "bad-option"),
        ("predict 1 log.csv -o log.csv", "output-is-input"),
        ("predict 1 log.csv -o out.doc", "bad-output"),
        ("predict log.csv log.csv -o out.csv", "bad-model"),
        (f"predict {MODEL} log.csv -o out.csv", "missing-column"),
        ("backtest nan log.csv --auction second-price", "bad-policy"),
        ("simulate moon -o out.csv", "bad-option"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, write, tmp_path, line, code):
    write("log.csv", "top,second\n2,1\n")
    result = cli(f"{line} --json")
    assert (result.status, result.json["error"]["code"]) == (2, code)
    assert result.err.startswith("Error: ")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["top,second\n2,1\n"]


@pytest.mark.parametrize(("fault", "status"), [(KeyboardInterrupt, 130), (OSError, 3), (ZeroDivisionError, 3)])
def test_other_failures_have_their_own_status(cli, monkeypatch, fault, status):
    def fail(*_):
        raise fault

    monkeypatch.setattr("floorwise.read.reading.read_with", fail)
    result = cli("audit log.csv --json")
    assert (result.status, list(result.json)) == (status, ["error"])


def test_help_and_loading_stay_light():
    code = (
        "import sys, pathlib, floorwise; from floorwise.cli.main import run; run(['--help']); "
        "run(['fit', '--help']);"
        f"[floorwise.load(path) for path in pathlib.Path({str(MODEL.parent)!r}).glob('*.json')];"
        "sys.exit(sorted({'numba', 'sklearn', 'duckdb', 'lightgbm', 'scipy'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "verdicts"),
    [
        ("position", {"listings": (True, "adopt")}),
        ("first-price", {"timber": (False, "keep"), "level": (True, "experiment")}),
        ("ascending", {"lots": (True, "experiment")}),
        ("procurement", {"tsuchiura": (False, "keep"), "tenders": (True, "adopt")}),
    ],
)
def test_the_demo_of_each_kind(cli, kind, verdicts):
    runs = cli(f"demo {kind} --json").json
    assert Path(runs.pop("report")).is_file()
    assert {name: (run["simulated"], run["fit"]["verdict"]) for name, run in runs.items()} == verdicts


def test_running_out_of_memory_is_called_so(cli, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr("floorwise.read.reading.read_with", fail)
    assert cli("audit log.csv").err.startswith("Error: Out of memory.")
