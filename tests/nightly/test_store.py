"""A night's files appear together or not at all, and the states of earlier releases go on."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import floorwise as fw
from floorwise.core.dates import DAY
from floorwise.core.outputs import Output
from floorwise.nightly import states
from floorwise.nightly.migrations import STATE_FILE
from floorwise.nightly.store import StateFile, Store
from floorwise.policy.stored_file import checksum

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEXT_NIGHT = "run floorwise.toml --as-of 2026-01-10 --json"
OUTPUTS = ("floors.csv", "floorwise-state/checklist.csv", "page.html")


class Death(BaseException):
    pass


def stored_memory(live):
    return Store(Path(live), Path("floorwise-state")).memory()


def test_a_released_job_on_a_report_goes_on(cli):
    shutil.copytree(FIXTURES / "nightly-v3-report", ".", dirs_exist_ok=True)
    old = json.loads(Path("floorwise-state/state.json").read_text())["memory"]
    memory = stored_memory("floors.csv")
    assert isinstance(memory.state, states.Varying)
    assert memory.releases.stack == old["releases"]
    assert memory.releases.schedule == {int(day) * DAY: release for day, release in old["schedule"].items()}
    assert [day.gain for day in memory.ledger] == [day["gain"] for day in old["ledger"]]

    night = cli(NEXT_NIGHT).json
    printed = json.loads(Path("printed-ledger.json").read_text())
    assert night["action"] == "publish"
    assert [day["day"] for day in night["ledger"]["days"][:-1]] == [day["day"] for day in printed["days"]]
    assert list(pd.read_csv(OUTPUTS[1])) == ["ad_unit", "country", "from", "to", "gain a month", "made"]
    after = stored_memory("floors.csv").releases
    assert after.schedule == memory.releases.schedule | {pd.Timestamp("2026-01-10").value // 1000: after.stack[-1]}


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("nightly-*/floorwise-state/state.json")), ids=lambda path: path.parts[-3]
)
def test_the_state_of_every_release_opens(path):
    stored = json.loads(path.read_text())
    store = Store(path.parents[1] / Path(stored["live"]).name, path.parent)
    memory = store.memory()
    assert memory.releases.stack and not store.is_edited(memory) and not store.notices
    assert len(memory.ledger) == len(stored["memory"].get("ledger", []))


def test_a_released_job_goes_on_with_its_live_test(cli):
    shutil.copytree(FIXTURES / "nightly-v3-testing", ".", dirs_exist_ok=True)
    assert isinstance(stored_memory("floors.json").state, states.Testing)
    Path("logs").mkdir()
    cli("simulate level --auction first-price -n 20000 --days 1 --first-day 1 --under floors.json -o logs/1.csv")
    evidence = cli("run floorwise.toml --as-of 2026-01-03 --json").json["evidence"]
    assert evidence["best"] == fw.load(FIXTURES / "nightly-v3-testing" / "floors.json").model.tables[0].name


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({}, states.Steady()),
        ({"rest_until": 5}, states.Resting(5)),
        ({"rest_until": 5, "responses": {"buyer": []}}, states.Probing(5)),
        ({"rest_until": 5, "test_since": 7, "test_resized": True}, states.Testing(7, is_resized=True)),
        ({"rest_until": 5, "held": True}, states.Held(states.Resting(5))),
        ({"schedule": {"20454": 1}}, states.Varying()),
    ],
)
def test_the_fields_of_version_3_name_a_state(fields, state):
    body = {"live": "floors.csv", "memory": fields | {"lost_tests": 2}, "pending": fields | {"floors_level": 0.5}}
    stored = STATE_FILE.read(StateFile, {"version": 3, "checksum": checksum(body), **body}, "state.json")
    assert (stored.memory.state, stored.pending.state) == (state, state)
    assert (stored.memory.record.lost_tests, stored.pending.levels.of_floors) == (2, 0.5)


@pytest.mark.parametrize("writes", range(10))
def test_a_night_that_dies_at_any_write_is_finished_or_redone(cli, monkeypatch, writes):
    shutil.copytree(FIXTURES / "nightly-v3-report", ".", dirs_exist_ok=True)
    Path("floorwise.toml").write_text('report = "page.html"\n' + Path("floorwise.toml").read_text())
    Path("page.html").write_text("")
    before = [Path(name).read_bytes() for name in OUTPUTS]
    write = Output.write
    allowed = iter(range(writes))

    def write_or_die(output, content):
        if next(allowed, None) is None:
            raise Death
        write(output, content)

    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(Output, "write", write_or_die)
        cli(NEXT_NIGHT)
    has_decided = Path("floors.csv").read_bytes() != before[0]
    assert has_decided or [Path(name).read_bytes() for name in OUTPUTS] == before

    assert cli(NEXT_NIGHT).json["action"] == ("nothing-new" if has_decided else "publish")
    assert all(Path(name).read_bytes() != old for name, old in zip(OUTPUTS, before, strict=True))
    assert set(pd.read_csv(OUTPUTS[1])["to"]) <= set(pd.read_csv("floors.csv").floor)
    assert not list(Path("floorwise-state").glob("staged-*"))
