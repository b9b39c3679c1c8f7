"""No job writes over a file that it reads, and an option that cannot be used is refused before any work."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import floorwise as fw
from floorwise.present.show import raise_only_line


def test_a_priced_sheet_never_replaces_its_catalogue(write):
    log = fw.read_log(write("past.csv", "top,second\n2,1\n"), auction="second-price")
    lots = write("next.csv", "lot,estimate\n1,100\n")
    with pytest.raises(fw.InputError, match="also an input"):
        fw.price_catalogue(lots, log, sheet=lots, multiple_of="estimate")


def test_floors_that_are_nowhere_lower_never_replace_todays(cli, write, monkeypatch):
    write("log.csv", "top,second\n" + "2,1\n3,1\n" * 20)
    result = fw.fit("log.csv", "constant", auction="second-price")
    result.save("model-raise-only.json")
    monkeypatch.setattr(fw, "fit", lambda *_, **__: replace(result, raise_only=result))

    done = cli(
        "fit log.csv --auction second-price --method constant --against model-raise-only.json -o model.json --json"
    )
    assert done.json["error"]["code"] == "output-is-input"
    assert not Path("model.json").exists()


def test_a_report_has_no_statements(cli, write):
    days = "".join(f"2026-03-{day:02},US,50000,60,0.5\n" for day in range(1, 15))
    write("report.csv", f"date,country,requests,revenue,floor\n{days}")
    done = cli("fit report.csv --requests requests --statement out.csv -o model.json")
    assert (done.status, "--checklist" in done.err, Path("model.json").exists()) == (2, True, False)


def test_a_misspelled_design_is_refused_even_beside_a_unit():
    with pytest.raises(fw.InputError, match="no design 'budget_split'"):
        fw.experiment.read("live.csv", design="budget_split", unit="page")


@pytest.mark.parametrize("verdict", ["adopt", "experiment", "keep"])
def test_floors_that_are_nowhere_lower_are_recommended_only_by_their_own_verdict(verdict):
    scored = SimpleNamespace(verdict=verdict, lift=0.02, lift_interval=(0.01, 0.03))
    line = raise_only_line(SimpleNamespace(raise_only=SimpleNamespace(backtest=scored)), Path("model.json"))
    assert ("need no test" in line, "not shown to be safe" in line) == (verdict == "adopt", verdict != "adopt")
    assert f"verdict {verdict}. They are in model-raise-only.json" in line
