"""Setting floors through the user's own program."""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.report_markets import START
from floorwise.nightly.store import Store
from tests.totals.owner import new_market

#: Notes what it was given and when it ended, and then ends as the file ``ending`` says.
PROGRAM = """
import json, pathlib, sys, time
ending = json.loads(pathlib.Path("ending").read_text())
call = json.load(sys.stdin) | {"arguments": sys.argv[1:]}
print("Setting floors")
time.sleep(ending.get("sleep", 0))
with open("calls", "a") as calls:
    print(json.dumps(call | {"ended": time.time()}), file=calls)
sys.exit(ending.get("status", 0))
"""
ARGUMENTS = ["a-key; echo > injected", "$HOME", "*"]
JOB = Path("job")
LIVE = JOB / "floors.csv"
STATE = JOB / "floorwise-state"


def write_report(countries=4):
    """Write a week without floors that ended last midnight."""
    market = new_market(count=countries)
    rows = pd.concat(market.trade(np.zeros(countries))[0] for _ in range(7)).drop(columns="floor")
    rows["date"] += np.datetime64(datetime.now(UTC).date() - timedelta(7)) - START
    rows.to_csv(JOB / "report.csv", index=False)


@pytest.fixture
def night(cli):
    """Run a job whose folder is not the current one."""
    JOB.mkdir()
    (JOB / "set_floors.py").write_text(PROGRAM)
    write_report()

    def run(flags="", command=(sys.executable, "set_floors.py", *ARGUMENTS), push="", settings="", **ending):
        (JOB / "ending").write_text(json.dumps(ending))
        (JOB / "floorwise.toml").write_text(
            f'logs = "report.csv"\nlive = "floors.csv"\ntarget = "csv"\n{settings}\n'
            f'[log]\nrequests = "requests"\ncurrency = "EUR"\n[push]\nCommand = {json.dumps(command)}\n{push}'
        )
        return cli(f"run job/floorwise.toml --json {flags}")

    return run


def calls():
    path = JOB / "calls"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def memory():
    return Store(LIVE, STATE).memory()


def by_cell(entries, key="floor"):
    return {(entry["labels"]["ad_unit"], entry["labels"]["country"]): entry[key] for entry in entries}


def live_floors():
    return pd.read_csv(LIVE).set_index(["ad_unit", "country"]).floor.to_dict()


def test_the_program_gets_the_floors_as_json_and_no_shell_runs(night):
    done = night().json
    assert (done["action"], done["checklist"]) == ("publish", None)
    (call,) = calls()
    assert (call["arguments"], call["currency"], call["price_unit"]) == (ARGUMENTS, "EUR", "cpm")
    assert by_cell(call["floors"]) == live_floors()
    assert by_cell(call["changes"]) == {cell: floor for cell, floor in live_floors().items() if floor} != {}
    assert {entry["before"] for entry in call["floors"]} == {0}
    assert not list(Path().rglob("injected"))

    assert (night().json["action"], len(calls())) == ("nothing-new", 1)


def test_the_programs_output_stays_out_of_the_json(night):
    night("--dry-run")
    job = [sys.executable, "-m", "floorwise", "run", "job/floorwise.toml", "--json"]
    done = subprocess.run(job, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["changed"] and "Setting floors" in done.stderr


def test_floors_count_as_set_from_when_the_program_ends(night):
    night(sleep=0.3)
    (set_at,) = memory().releases.schedule
    assert calls()[0]["ended"] <= set_at / 1e6 <= time.time()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 3}, "ended with the status 3"),
        ({"sleep": 60, "push": 'timeout = "0.3s"'}, "was stopped after 0.3s"),
        ({"command": ["./missing", *ARGUMENTS]}, "Cannot start ./missing"),
    ],
)
def test_a_failed_push_changes_nothing_and_is_made_again(night, fault, cause):
    done = night(**fault)
    assert (done.status, done.json["error"]["code"]) == (1, "push-failed")
    assert cause in done.json["error"]["message"] and "a-key" not in done.out + done.err
    assert not LIVE.exists() and not memory().releases.schedule

    assert night().json["changed"]
    assert by_cell(calls()[-1]["floors"]) == live_floors()


def test_a_dry_run_pushes_nothing(night):
    assert night("--dry-run").json["changed"] and not calls()
    night()
    assert night("--rollback --dry-run").json["changed"] and len(calls()) == 1


@pytest.mark.parametrize(("own_file", "floor"), [(None, 0), ("Country,floor\n*,0.25\nc1,0.25\n", 0.25)])
def test_a_rollback_sets_every_cell_back(night, own_file, floor):
    if own_file:
        LIVE.write_text(own_file)
    night()
    pushed = live_floors()
    assert by_cell(calls()[0]["floors"]) == pushed
    assert night("--rollback").json["action"] == "rollback"
    call = calls()[-1]
    assert (by_cell(call["floors"], "before"), by_cell(call["floors"])) == (pushed, dict.fromkeys(pushed, floor))
    assert call["changes"] and call["currency"] == "EUR"
    assert call["ended"] <= max(memory().releases.schedule) / 1e6


def test_a_rollback_whose_push_fails_changes_nothing(night):
    night()
    before = LIVE.read_bytes(), memory()
    assert night("--rollback", status=1).json["error"]["code"] == "push-failed"
    assert (LIVE.read_bytes(), memory()) == before


def test_a_rollback_pushes_though_the_state_is_lost(night):
    LIVE.write_text("country,floor\n*,0.25\n")
    night()
    for path in STATE.glob("state*.json"):
        path.write_text("{")
    assert night("--rollback").json["action"] == "rollback"
    assert set(by_cell(calls()[-1]["floors"]).values()) == {0.25}


def test_a_rollback_undoes_an_edit_of_the_restored_file(night):
    night()
    night("--rollback")
    LIVE.write_text("country,floor\n*,0.25\n")
    assert night("--rollback").json["action"] == "rollback"
    assert (len(calls()), set(by_cell(calls()[-1]["floors"]).values())) == (3, {0})


def test_a_live_file_that_was_edited_is_pushed_on_resume(night):
    night()
    pushed = live_floors()
    LIVE.write_text("country,floor\n*,0.25\n")
    assert night("--resume", status=1).json["error"]["code"] == "push-failed"
    assert len(memory().releases.schedule) == 1
    night("--resume")
    floors = calls()[-1]["floors"]
    assert (by_cell(floors, "before"), by_cell(floors)) == (pushed, dict.fromkeys(pushed, 0.25))
    assert len(memory().releases.schedule) == 2


@pytest.mark.parametrize("command", ["python set_floors.py", [], [""]])
def test_a_command_is_a_list_of_words(night, command):
    done = night(command=command)
    assert done.status == 2 and "[push] command" in done.json["error"]["message"]


@pytest.mark.parametrize("own_file", [None, "country,floor\n*,0.25\n"])
def test_floors_that_a_rollback_adjusted_are_the_ones_on_record(night, own_file):
    if own_file:
        LIVE.write_text(own_file)
    night()
    limit = "min_floor = 0.4"
    assert "within today's limits" in night("--rollback", settings=limit).json["message"]
    schedule = memory().releases.schedule
    assert Store(LIVE, STATE).kept(schedule[max(schedule)]).read_bytes() == LIVE.read_bytes()
    assert night("--rollback", settings=limit).json["error"]["code"] == "nothing-to-roll-back"

    LIVE.write_text("country,floor\n*,0.7\n")
    assert night("--resume", settings=limit).status == 0
    assert {entry["before"] for entry in calls()[-1]["floors"]} == {0.4}
