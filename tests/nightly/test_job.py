"""The job from Python: starting it, its status, and ticking off its checklist."""

import tomllib
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise import job
from floorwise.core.dates import DAY
from floorwise.nightly import report_night
from floorwise.nightly.ledger import Day
from floorwise.nightly.result import Run
from floorwise.nightly.settings import read_settings
from floorwise.nightly.states import Memory
from floorwise.nightly.store import Store
from floorwise.policy.rules import RuleTable
from floorwise.serve.running import _events_folder
from floorwise.totals.history import History
from tests.totals.owner import Owner

JOB = "floorwise.toml"
CHECKLIST = Path("floorwise-state/checklist.csv")


def ticks():
    return [row.made for row in job.status(JOB).checklist]


def listed():
    return {tuple(row.cells[:2]): row.cells[2:4] for row in job.status(JOB).checklist}


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def owner(cli):
    return Owner(cli, weekly=True, count=24)


@pytest.fixture
def fitted(monkeypatch):
    """The floors that each night's curves were fitted to."""
    floors = []
    fit = report_night.fit_floors_that_ran

    def recording(*arguments):
        curves = fit(*arguments)
        floors.append(pd.DataFrame(curves.reported.floor, curves.reported.names))
        return curves

    monkeypatch.setattr(report_night, "fit_floors_that_ran", recording)
    return floors


def test_init_writes_further_settings_once_and_todays_floors(owner, write):
    Path("app").mkdir()
    current = write("today.csv", "country,floor\nC1,0.25\n*,0.1\n")
    wanted = {"min_floor": 0.05, "unsold_value": 0.02, "max_changes": 5, "time_zone": "Asia/Tokyo", "choose": "careful"}
    job.init(Path("reports"), "app/job.toml", current=current, settings=wanted | {"max_floor": None}, currency="USD")
    text = Path("app/job.toml").read_text()
    assert tomllib.loads(text).items() >= wanted.items() and "max_floor" not in text
    assert [text.count(f"{name} = ") for name in wanted] == [1] * len(wanted)

    status = job.status("app/job.toml")
    assert (status.message, status.ran_at, status.earned, status.checklist, status.report) == (
        None,
        None,
        None,
        [],
        None,
    )
    assert fw.load(status.live).predict(pd.DataFrame({"country": ["C1", "C2"]})).tolist() == [0.25, 0.1]
    job.run("app/job.toml", as_of=datetime(2026, 1, 8))
    rows = [row.cells for row in job.status("app/job.toml").checklist]
    assert 0 < len(rows) <= 5 and all(row[2] == ("0.25" if row[1] == "C1" else "0.10") for row in rows)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"settings": {"min_flor": 1}}, "Did you mean 'min_floor'"),
        ({"settings": {"min_floor": 2, "max_floor": 1}}, "floor"),
        ({"settings": {"max_changes": 0}}, "max_changes is 0"),
        ({"settings": {"unsold_value": float("nan")}}, "unsold_value is nan"),
        ({"settings": {"time_zone": "Mars"}}, "no time zone"),
        ({"settings": {"groups": [["Atlantis"]]}}, "no label of the group"),
        ({"settings": {"target": "gam"}}, "Give target"),
        ({"current": "missing.csv"}, "missing.csv"),
        ({"current": "by-device.csv"}, "device"),
        ({"current": "today.csv", "settings": {"live": "by-device.csv"}}, "left as it is"),
    ],
)
def test_init_writes_nothing_if_anything_is_refused(owner, write, arguments, said):
    write("today.csv", "country,floor\nC1,0.25\n")
    write("by-device.csv", "device,floor\nphone,0.25\n")
    before = files()
    with pytest.raises(fw.InputError, match=said):
        job.init("reports", "new.toml", **{"current": "today.csv"} | arguments, currency="USD")
    assert files() == before


@pytest.mark.parametrize("settings", ["", 'groups = [["C0", "C1", "C2", "C3"]]'])
def test_changes_that_were_not_made_are_never_credited_and_are_listed_again(cli, fitted, settings):
    owner = Owner(cli, settings, weekly=True, count=24)
    floors = owner.floors
    stayed = []
    for week in range(3):
        owner.run()
        rows = listed()
        assert all(rows[cell][0] == floor for cell, floor, when in stayed if when == week - 1)
        assert ticks() == [None] * len(rows)
        groups = [at for at, cell in enumerate(rows) if "," in cell[1]]
        left_out = groups[:1] if settings else range(week, len(rows), 3)
        made = [at for at in range(len(rows)) if at not in left_out]
        stayed += [(cell, rows[cell][0], week) for at, cell in enumerate(rows) if at in left_out]
        job.tick_off(JOB, made)
        floors = owner.make_changes(floors, made)
        owner.trade(floors, days=7)

    night = owner.run()
    assert stayed
    for cell, floor, week in stayed:
        its_days = fitted[-1].loc[" | ".join(cell)].to_numpy()[7 * week + 7 : 7 * week + 14]
        assert its_days == pytest.approx(float(floor))
    assert owner.make_changes(floors, range(len(listed()))) == pytest.approx(owner.floors)
    status = job.status(JOB)
    assert (status.earned.gain, status.earned.currency) == (night["ledger"]["total"]["gain"], "USD")
    assert status.earned.days == 21 and status.earned.gain_interval[0] < owner.gain() < status.earned.gain_interval[1]


def test_a_persons_word_is_believed_though_the_report_says_otherwise(owner):
    owner.nights(1, days=7)
    assert owner.run("--dry-run")["ledger"]["days"]
    job.tick_off(JOB, [])
    before = listed()
    night = owner.run()
    assert not night["ledger"]["days"] and listed().items() >= before.items()
    assert "change-not-made" in [warning.code for warning in job.status(JOB).warnings]


def test_a_change_that_is_ticked_as_made_must_still_show(owner):
    owner.run()
    job.tick_off(JOB, range(len(listed())))
    owner.trade(np.zeros(24), days=7).run()
    status = job.status(JOB)
    assert status.earned is None and "floors-not-set" in [warning.code for warning in status.warnings]


def test_a_change_that_is_made_in_mid_week_counts_from_then(owner, fitted):
    owner.run()
    (cell, (old, new)), *others = listed().items()
    made = range(1, len(others) + 1)
    job.tick_off(JOB, made)
    assert owner.trade(owner.make_changes(np.zeros(24), made), days=3).run()["action"] == "keep"
    assert listed() == {cell: [old, new]}
    job.tick_off(JOB, [0])
    owner.trade(days=4).run()
    assert fitted[-1].loc[" | ".join(cell)].tolist()[7:] == [float(old)] * 3 + [float(new)] * 4


def test_the_status_and_its_ticks_outlast_a_second_run(owner):
    night = owner.run()
    first = job.status(JOB)
    assert (first.message, first.ran_at) == (night["message"], datetime(2026, 1, 8, 3, 30, tzinfo=UTC))
    assert (first.next_change, first.is_settled, first.should_settle) == (date(2026, 1, 15), False, False)
    assert (first.live, first.report, first.checklist_file) == (Path("floors.csv"), Path("last-night.html"), CHECKLIST)
    assert first.checklist_header == ["ad_unit", "country", "from", "to", "gain a month"]

    job.tick_off(JOB, [0])
    assert owner.run()["action"] == "nothing-new" and job.status(JOB).message == "The report has no new day."
    assert job.status(JOB).checklist == [replace(row, made=at == 0) for at, row in enumerate(first.checklist)]
    job.tick_off(JOB, {1})
    Path("reports/all.csv").unlink()
    assert ticks()[:3] == [False, True, False]


@pytest.mark.slow
def test_the_advice_to_settle_stays_until_it_is_taken(owner):
    for _ in range(16):
        owner.run()
        if job.status(JOB).should_settle:
            break
        owner.trade(days=7)
    assert owner.trade().run()["action"] == "keep" and job.status(JOB).should_settle
    owner.run("--settle")
    status = job.status(JOB)
    assert (status.is_settled, status.should_settle, status.next_change) == (True, False, None) and status.checklist
    owner.trade(days=7).run()
    assert not job.status(JOB).checklist


def test_ticks_are_refused_outside_the_list_and_during_a_run(owner):
    owner.run()
    with pytest.raises(fw.InputError, match="position 99"):
        job.tick_off(JOB, [0, 99])
    with Store(Path("floors.csv"), CHECKLIST.parent).locked(), pytest.raises(fw.InputError, match="Another run"):
        job.tick_off(JOB, [0])
    assert set(ticks()) == {None}


@pytest.mark.parametrize(
    "saved", [{"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}, {"sep": "\t", "encoding": "utf-16"}]
)
def test_a_spreadsheet_may_sort_and_save_the_checklist(owner, saved):
    owner.run()
    rows = pd.read_csv(CHECKLIST).assign(made="")
    rows.loc[:1, "made"] = ["No ", "YES"]
    rows[::-1].to_csv(CHECKLIST, index=False, lineterminator="\r\n", **saved)
    assert ticks()[:3] == [False, True, None]


@pytest.mark.parametrize(("edit", "said"), [({"made": "later"}, "Write yes"), ({"made": "no", "to": 77}, "latest")])
def test_ticks_that_cannot_be_read_stop_a_run_but_no_rollback(owner, edit, said):
    owner.run()
    pd.read_csv(CHECKLIST).assign(**edit).to_csv(CHECKLIST, index=False)
    assert said in owner.run()["error"]["message"] and said in job.status(JOB).warnings[-1].message
    assert owner.run("--rollback")["action"] == "rollback"
    assert not job.status(JOB).checklist and job.status(JOB).message.startswith("Went back")


def test_a_run_names_an_option_as_its_settings_do(owner):
    with pytest.raises(fw.InputError, match="within max_age,"):
        job.run(JOB, as_of=datetime(2026, 6, 1))


def write_report(path, days=7):
    dates = pd.date_range("2026-03-01", periods=days)
    rows = pd.DataFrame({"date": dates, "country": "US", "requests": 9000, "impressions": 8000, "revenue": 9.5})
    Path(path).parent.mkdir(exist_ok=True)
    rows.to_csv(path, index=False)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("admob.2026-03-07.csv", "*.csv"), ("admob.march.csv", "*.csv"), ("admob.2026.03.07.csv.gz", "*.csv.gz")],
)
def test_init_names_the_later_files_too_though_a_name_has_dots(cli, name, pattern):
    write_report(f"reports/{name}")
    job.init(f"reports/{name}", currency="USD")
    assert tomllib.loads(Path(JOB).read_text())["logs"] == [f"reports/{pattern}"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('protect = "site"', "protect is not an option"),
        ('[log]\nprotect = "site"', "protect is not an option"),
        ('state = "s3://bucket/state"', "cannot be a URL"),
        ('[serve]\nevents = "s3://bucket/events"', "cannot be a URL"),
    ],
)
def test_a_setting_that_the_job_cannot_follow_is_refused(cli, line, said):
    Path(JOB).write_text(f'logs = "logs"\nlive = "floors.csv"\ntarget = "csv"\n{line}\n')
    with pytest.raises(fw.InputError, match=said):
        job.run(JOB)
    assert list(Path().iterdir()) == [Path(JOB)]


def test_no_option_of_a_job_with_a_report_is_passed_over_in_silence(cli):
    write_report("reports/report.csv")
    job.init("reports", settings={"max_rules": 5, "min_floor": 0.2}, currency="USD")
    assert "setting-unused" in [warning.code for warning in job.run(JOB, as_of=datetime(2026, 3, 8)).warnings]
    with pytest.raises(fw.InputError, match="--rebuild"):
        job.run(JOB, rollback=True, rebuild=True)
    job.run(JOB, rollback=True)
    held = job.run(JOB, dry_run=True)
    assert (held.action, held.dry_run) == ("held", True)


@pytest.mark.parametrize("rebuild", [False, True])
def test_only_a_rebuild_works_out_the_old_days_of_a_report_again(cli, rebuild):
    write_report("reports/report.csv", days=60)
    job.init("reports", currency="USD")
    report = fw.read_log("reports", requests="requests")
    history = History.of(report)
    first_day = int(history.days[0])
    old = Day.left_out(first_day, "As it was.").model_copy(update={"auctions": 1})
    schedule = {first_day * DAY: RuleTable.constant(0.0)}
    run = Run(now=(first_day + 60) * DAY, rebuild=rebuild)
    night = report_night.ReportNight(
        report, history, schedule, None, Memory(ledger=[old]), read_settings(Path(JOB)), run
    )
    assert (night.updated_memory.ledger[0] == old) is not rebuild


def test_events_go_to_a_folder_of_logs_whose_name_has_a_dot(cli):
    Path("example.com").mkdir()
    Path(JOB).write_text('logs = "example.com"\nlive = "floors.csv"\ntarget = "csv"\n')
    assert _events_folder(read_settings(Path(JOB))) == Path("example.com")


def test_origins_are_refused_for_a_report_and_asked_for_only_with_bids(cli, write):
    days = "".join(f"2026-03-{day:02},US,50000,40000,60\n" for day in range(1, 8))
    write("report.csv", f"date,country,requests,impressions,revenue\n{days}")
    refused = cli("init report.csv --currency USD --origins https://www.example.com")
    assert (refused.status, "Leave out --origins" in refused.err, Path(JOB).exists()) == (2, True, False)

    job.init("report.csv", origins=lambda: pytest.fail("A report needs no sites"), currency="USD")
    job.init(None, "page.toml", origins=lambda: ["https://www.example.com"])
    assert read_settings(Path("page.toml")).serve.origins == ["https://www.example.com"]


def test_a_revenue_report_has_an_offset_or_a_zone(write):
    text = 'logs = "logs"\nlive = "floors.csv"\ntarget = "csv"\n[revenue]\nfiles = "a.csv"\ntime_zone = "Asia/Tokyo"\n'
    assert read_settings(write(JOB, text)).revenue.time_zone == "Asia/Tokyo"
    with pytest.raises(fw.InputError, match="both utc_offset and time_zone"):
        read_settings(write(JOB, f"{text}utc_offset = 0\n"))
