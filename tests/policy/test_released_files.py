"""What users stored with a release opens whole. Each fixture was written by the release that had its format."""

import json
import shutil
from pathlib import Path

import pytest

import floorwise as fw

FIXTURES = Path(__file__).parents[1] / "fixtures"
BACKTESTS = [
    pytest.param(path.parent, stored, id=f"{path.parent.name}-{stored['model']}")
    for path in sorted(FIXTURES.glob("*/backtests.jsonl"))
    for stored in map(json.loads, path.read_text().splitlines())
]


@pytest.mark.parametrize(("folder", "stored"), BACKTESTS)
def test_a_model_remembers_its_rules_its_terms_and_its_training_log(cli, folder, stored):
    found = cli(f"backtest {stored['options']} --json", folder / f"{stored['model']}.json", folder / "log.csv.gz").json
    assert (found["revenue"], found["reason"]) == (pytest.approx(stored["revenue"]), stored["reason"])


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_model_that_is_saved_again_is_the_same(path, tmp_path):
    fw.load(path).save(tmp_path / "model.json")
    assert fw.load(tmp_path / "model.json") == fw.load(path)


def test_the_nightly_job_goes_on_with_its_ledger(cli):
    shutil.copytree(FIXTURES / "nightly-v2-ledger", ".", dirs_exist_ok=True)
    Path("logs").mkdir()
    cli("simulate level --auction first-price -n 20000 --days 1 --first-day 3 --under floors.json -o logs/3.csv")
    *earlier, added = cli("run floorwise.toml --as-of 2026-01-05 --json").json["ledger"]["days"]
    printed = json.loads(Path("printed-ledger.json").read_text())["days"]
    assert [{key: day[key] for key in printed[0]} for day in earlier] == printed
    assert (len(earlier), added["day"]) == (2, "2026-01-04")


def test_collected_events_are_read():
    audit = fw.read_log(FIXTURES / "events-v1" / "events.jsonl", auction="first-price").audit
    assert (audit.rows, audit.auctions, audit.top_sum, audit.dropped) == (12, 6, pytest.approx(7.2), {})
