import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.core.columns import Categories
from floorwise.core.frames import as_table
from floorwise.nightly.estimates import RunningMean
from floorwise.nightly.migrations import STATE_FILE
from floorwise.nightly.store import Store
from floorwise.policy.rules import contexts_between
from floorwise.simulate.bidding import served
from floorwise.simulate.sample import draw

SETTINGS = """
logs = "logs/*.csv"
live = "floors.json"
target = "prebid-js"
fields = "size"
explore = 0.2
max_loss = 0.1

[log]
auction = "{}"
price_unit = "cpm"
"""


class Seller:
    def __init__(self, cli, behaviour=None):
        self.cli, self.behaviour, self.day = cli, behaviour, 0
        Path("logs").mkdir()
        Path("floorwise.toml").write_text(SETTINGS.format("first-price" if behaviour else "second-price"))

    @property
    def tables(self):
        return fw.load("floors.json").model.tables if Path("floors.json").exists() else []

    def trade(self, scale=1.0, spoil=lambda rows: rows, auctions=6000, unit_path=None):
        """Run a day under the live floors. With a ``unit_path``, each size is an ad unit under that path."""
        sample = draw("level", auctions, days=1, first_day=self.day)
        sample.value[:] *= scale
        if unit_path is not None:
            size = sample.features.columns.pop("size")
            sample.features.columns["adUnitCode"] = Categories(size.codes, [unit_path + each for each in size.levels])
        rows = frame_of(served(sample, self.tables, self.behaviour).rows()).assign(currency="USD")
        rows = pl.from_pandas(spoil(rows.drop(columns=["site", "country", "visits"])))  # which writes far faster
        rows.write_csv(f"logs/{self.day}.csv", datetime_format="%F %T%.6f")
        self.day += 1
        return self

    @property
    def line(self):
        return f"run floorwise.toml --json --as-of {np.datetime64('2026-01-01') + self.day}"

    def run(self, *more):
        return self.cli(self.line, *more)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(scope="session")
def after_the_first_night(tmp_path_factory):
    return tmp_path_factory.mktemp("first-night") / "job"


@pytest.fixture
def seller(cli, after_the_first_night):
    """A seller whose first night has published floors. That night runs once, and other tests get a copy of it."""
    found = Seller(cli)
    if after_the_first_night.exists():
        shutil.copytree(after_the_first_night, ".", dirs_exist_ok=True)
        found.day = 1
    else:
        assert found.trade().run().json["action"] == "publish"
        shutil.copytree(".", after_the_first_night)
    return found


def moves(before, after):
    contexts = contexts_between(before, after)
    return after.predict(contexts) / before.predict(contexts)


def set_also(text):
    Path("floorwise.toml").write_text(text + "\n" + Path("floorwise.toml").read_text())


def test_floors_follow_a_crash_down_at_once(seller):
    (before,) = seller.tables
    night = seller.trade(0.4, auctions=20_000).run().json
    (after,) = seller.tables
    assert (night["action"], after.share) == ("publish", 0.8)
    assert moves(before, after) == pytest.approx(0.4, abs=0.1)
    assert "changed" in set(pd.read_csv(night["diff"]).change)
    assert not fw.lint("floors.json", target="prebid-js")


def test_floors_rise_by_at_most_max_change_in_a_day(seller):
    (before,) = seller.tables
    seller.trade(2, auctions=20_000)
    rows = pd.read_csv("logs/1.csv")
    early = rows.time < "2026-01-02 23:50"
    rows[early].to_csv("logs/1.csv", index=False)
    seller.run()
    rows[~early].to_csv("logs/1-late.csv", index=False)
    assert seller.run().json["action"] == "keep"
    assert 1.1 < moves(before, seller.tables[0]).max() <= 1.2 + 1e-9


def test_a_calendar_lowers_floors_the_night_before(seller):
    (before,) = seller.tables
    set_also("calendar = { 2026-01-03 = 0.6 }")
    seller.trade().run()
    assert moves(before, seller.tables[0]) == pytest.approx(0.6, abs=0.13)


def test_floors_step_towards_a_tighter_maximum_and_stay_above_the_fallback(seller):
    set_also("max_floor = 0.5\nunsold_value = 0.45")
    for _ in range(4):
        (before,) = seller.tables
        assert seller.trade().run().status == 0
        assert moves(before, seller.tables[0]).min() >= 0.8 - 1e-9
    assert 0.45 <= seller.tables[0].prices.min() <= seller.tables[0].prices.max() <= 0.5


def test_every_arm_and_the_control_keep_to_the_contracts(cli, write):
    seller = Seller(cli, "adjust")
    write("least.csv", "size,floor\n300x250,0.9\n*,0.05\n")
    set_also('min_floor = "least.csv"')
    assert seller.trade(auctions=40_000).run().json["action"] == "start-test"
    assert sum(table.share for table in seller.tables) == pytest.approx(1)
    for table in seller.tables:
        assert (table.predict(as_table({"size": ["300x250", "1x1"]})) >= [0.9, 0.05]).all()


def test_a_new_user_starts_from_the_logged_floors(cli):
    seller = Seller(cli)
    fw.export(0.3, "floors.json", target="prebid-js", currency="USD")
    seller.trade(spoil=lambda rows: rows.drop(columns="arm"), auctions=20_000)
    Path("floors.json").unlink()
    night = seller.run().json
    assert (night["evidence"]["baseline"], {change["before"] for change in night["changes"]}) == (
        "logged-floors",
        {0.3},
    )
    assert seller.tables[0].prices.max() <= 0.36
    total = seller.trade(auctions=20_000).run().json["ledger"]["total"]
    assert abs(total["over_replaced"]["lift"]) < 0.02 < total["lift"]


@pytest.mark.parametrize("logged", [0.0, 0.2])
def test_only_the_user_can_rule_out_a_floor_that_the_logs_lack(cli, rng, logged):
    seller = Seller(cli)
    seller.day = 1
    bids = np.sort((1 + rng.lognormal(0, 0.7, (8000, 2))) * (rng.random((8000, 2)) < [1, 0.3]))
    time = pd.date_range("2026-01-01", periods=8000, freq="10s")
    rows = pd.DataFrame({"time": time, "top": bids[:, 1], "second": bids[:, 0], "floor": logged})
    rows.assign(size=rng.choice(["1x1", "2x2"], 8000), currency="USD").to_csv("logs/0.csv", index=False)
    night = seller.run("--dry-run").json
    assert (night["action"], night["evidence"]["reason"]) == ("keep", "unlogged-floor")
    assert "no_other_floors = true" in night["message"] and "--against" not in json.dumps(night)
    set_also("no_other_floors = true")
    trusting = seller.run().json
    assert (trusting["action"], trusting["evidence"]["lift"]) == ("publish", night["evidence"]["lift"])


def test_a_floor_that_the_logs_lack_is_still_feared_once_a_control_runs(cli, rng):
    seller = Seller(cli)
    for day in range(3):
        bids = np.sort((1 + rng.exponential(0.5, (8000, 2))) * (rng.random((8000, 2)) < [1, 0.3]))
        time = pd.date_range(f"2026-01-0{day + 1}", periods=8000, freq="10s")
        is_control = rng.random(8000) < 0.2 * bool(day)
        rows = pd.DataFrame({"time": time, "top": bids[:, 1], "second": bids[:, 0], "floor": 0.5 * ~is_control})
        rows["arm"] = np.where(is_control, "(control)", seller.tables[0].name if day else "before")
        rows.assign(size=rng.choice(["1x1", "2x2"], 8000), currency="USD").to_csv(f"logs/{day}.csv", index=False)
        seller.day += 1
        night = seller.run().json
        assert (night["action"], night["evidence"]["reason"]) == ("keep", "unlogged-floor")


def test_a_step_that_stops_short_of_the_lowest_bids_is_judged_by_where_it_leads(cli, rng):
    seller = Seller(cli)
    seller.day = 1
    bids = np.sort(rng.lognormal(0, 0.5, (8000, 2)) * (rng.random((8000, 2)) < [1, 0.3]))
    time = pd.date_range("2026-01-01", periods=8000, freq="10s")
    rows = pd.DataFrame({"time": time, "top": bids[:, 1], "second": bids[:, 0], "floor": 0.1})
    rows.assign(size=rng.choice(["1x1", "2x2"], 8000), currency="USD").to_csv("logs/0.csv", index=False)
    night = seller.run().json
    assert night["action"] == "publish" and "a step towards" in night["message"]
    assert seller.tables[0].prices.max() == pytest.approx(0.12)


def test_floors_for_ad_manager_are_live_only_after_the_night_of_its_setup(cli):
    seller = Seller(cli)
    settings = Path("floorwise.toml").read_text().replace("prebid-js", "gam").replace('"size"', '"adUnitCode"')
    Path("floorwise.toml").write_text('report = "night.html"\n' + settings)
    pages = []
    for scale in (1.0, 0.4):
        seller.trade(scale, unit_path="")
        assert seller.run().json["action"] == "publish"
        pages.append(Path("night.html").read_text())
    assert "<h1>New floors are ready for you to set</h1>" in pages[0] and "floors-setup.md" in pages[0]
    assert "<h1>New floors are live</h1>" in pages[1]


def test_a_damaged_state_neither_blocks_a_rollback_nor_loses_a_release(seller):
    first = Path("floors.json").read_bytes()
    seller.trade(0.4).run()
    for path in Path("floorwise-state").glob("state*.json"):
        cut(path, 30)
    assert (seller.run("--rollback").status, Path("floors.json").read_bytes()) == (0, first)
    kept = {path: content for path, content in files().items() if path.name.startswith("0000")}
    assert seller.trade(0.4).run("--resume").json["changed"]
    assert kept.items() < files().items()


def test_a_ledger_is_converted_when_the_currency_changes(seller):
    dollars = seller.trade().run().json["ledger"]["days"][0]["gain"]
    Path("floorwise.toml").write_text(Path("floorwise.toml").read_text() + 'currency = "JPY"\nrate = { USD = 150 }\n')
    ledger = seller.trade().run("--resume").json["ledger"]
    assert (ledger["currency"], ledger["days"][0]["gain"]) == ("JPY", pytest.approx(150 * dollars))


REPORTS = {
    "other keys": lambda rows: pd.concat([rows, rows.assign(fw_arm="layout=control", revenue=900.0)]),
    "joined pairs": lambda rows: rows.assign(fw_arm="layout=control;fw_arm=" + rows.fw_arm),
    "micros": lambda rows: pd.DataFrame(
        {
            "Dimension.DATE": rows.date,
            "Dimension.CUSTOM_CRITERIA": "fw_arm=" + rows.fw_arm,
            "Column.TOTAL_LINE_ITEM_LEVEL_ALL_REVENUE": (rows.revenue * 1e6).astype(int),
        }
    ),
    "a total": lambda rows: pd.concat([rows, pd.DataFrame({"date": ["Total"], "revenue": [rows.revenue.sum()]})]),
}


def test_the_ad_servers_report_however_it_comes(seller):
    Path("floorwise.toml").write_text(Path("floorwise.toml").read_text() + '[revenue]\nfiles = "reports"')
    Path("reports").mkdir()
    seller.trade()
    rows = pd.DataFrame({"date": "2026-01-02", "fw_arm": ["current", "control"], "revenue": [4.0, 0.75]})

    def night(report):
        report.to_csv("reports/new.csv", index=False)
        return seller.run("--dry-run").json

    gain = night(rows)["ledger"]["total"]["gain"]
    assert gain == pytest.approx(1, abs=0.2)
    for spoil in REPORTS.values():
        assert night(spoil(rows))["ledger"]["total"]["gain"] == pytest.approx(gain)
    for doubtful in (rows[:1], *(rows.assign(revenue=own) for own in (["n/a", 1], [4, None], rows.revenue * 1e4))):
        done = night(doubtful)
        assert (done["ledger"]["days"], "day-left-out" in [each["code"] for each in done["warnings"]]) == ([], True)
    rows.assign(revenue=1.0).to_csv("reports/old.csv", index=False)
    os.utime("reports/old.csv", (1e9, 1e9))
    assert night(rows)["ledger"]["total"]["gain"] == pytest.approx(gain)


def test_a_rerun_and_a_dry_run_write_nothing(seller):
    before = files()
    assert (seller.run().json["action"], files()) == ("nothing-new", before)
    before = seller.trade(0.4) and files()
    assert (seller.run("--dry-run").json["changed"], files()) == (True, before)


def test_a_rollback_keeps_to_todays_contracts(seller):
    seller.trade(scale=0.5).run()
    Path("contracts.csv").write_text("size,floor\n300x250,9\n")
    Path("floorwise.toml").write_text('min_floor = "contracts.csv"\n' + Path("floorwise.toml").read_text())
    assert "within today's limits" in seller.run("--rollback").json["message"]
    rows = as_table(pd.DataFrame({"size": ["300x250"]}))
    assert {table.predict(rows)[0] for table in seller.tables} == {9}


def test_a_rollback_holds_until_it_is_lifted(seller):
    first = Path("floors.json").read_bytes()
    seller.trade(0.4).run()
    assert seller.run("--rollback").status == 0
    assert (seller.trade(0.4).run().json["action"], Path("floors.json").read_bytes()) == ("held", first)
    assert seller.run("--resume").json["action"] == "publish"
    seller.run("--rollback")
    seller.run("--rollback")
    assert not seller.tables[0].prices.any()
    assert seller.run("--rollback").json["error"]["code"] == "nothing-to-roll-back"


def cut(path, keep):
    Path(path).write_bytes(Path(path).read_bytes()[:keep])


@pytest.mark.parametrize(
    ("code", "trouble"),
    [
        ("volume-collapse", lambda s: s.trade(auctions=600)),
        ("price-shift", lambda s: s.trade(100)),
        ("price-shift", lambda s: Path("logs/0.csv").unlink() or s.trade(100)),
        ("mixed-currencies", lambda s: s.trade(spoil=lambda rows: rows.assign(currency="EUR"))),
        (
            "new-currency",
            lambda s: Path("logs/0.csv").unlink() or s.trade(spoil=lambda rows: rows.assign(currency="EUR")),
        ),
        ("stale-logs", lambda s: setattr(s, "day", 5)),
        ("half-written", lambda s: s.trade() and cut("logs/1.csv", -2)),
        ("missing-column", lambda s: s.trade(spoil=lambda rows: rows.drop(columns="size"))),
        ("missing-column", lambda s: s.trade(spoil=lambda rows: rows.drop(columns="floor"))),
        ("missing-column", lambda s: s.trade(spoil=lambda rows: rows.drop_duplicates("auction_id"))),
        ("live-file-edited", lambda s: s.trade() and cut("floors.json", -1)),
    ],
)
def test_guards_leave_everything_as_it_was(seller, code, trouble):
    trouble(seller)
    before, result = files(), seller.run()
    assert (result.status, result.json["error"]["code"], files()) == (1, code, before)


def test_resume_takes_over_an_edited_file_and_keeps_a_copy(seller):
    fw.export(0.01, "floors.json", target="prebid-js", currency="USD")
    edited = Path("floors.json").read_bytes()
    assert seller.trade().run("--resume").status == 0
    assert seller.tables[0].prices.max() <= 0.012
    seller.run("--rollback")
    assert Path("floors.json").read_bytes() == edited


def test_one_resume_accepts_a_lasting_change(seller):
    assert seller.trade().trade().trade(100).run().status == 1
    assert seller.run("--resume").status == seller.trade(100).run().status == 0


def test_no_floors_gain_traffic_without_evidence(cli, write):
    seller = Seller(cli, "ignore")
    for name, shares in [("candidate-abc", [0]), ("mine", [0.03])]:
        group = {"modelVersion": name, "modelWeight": 100, "schema": {"fields": ["size"]}, "values": {"*": 9}}
        write("floors.json", json.dumps({"floorsSchemaVersion": 2, "skipRate": 97, "modelGroups": [group]}))
        assert seller.trade(auctions=300).run("--resume").status == 0
        assert [each.share * each.prices.any() for each in seller.tables] == pytest.approx(shares)


def test_two_jobs_cannot_share_their_state(seller, write):
    write("other.toml", Path("floorwise.toml").read_text().replace("floors.json", "other.json"))
    assert "of its own" in seller.cli("run other.toml --rollback").err


def test_a_second_run_at_once_is_refused(seller):
    with Store(Path("floors.json"), Path("floorwise-state")).locked():
        second = subprocess.run(
            [sys.executable, "-m", "floorwise", *seller.line.split()], capture_output=True, text=True
        )
    assert (second.returncode, "already-running" in second.stdout) == (1, True)


KILLED = """
import os, signal, sys
from floorwise.cli.main import run
left, replace = int(sys.argv[1]), os.replace
def dying(*paths):
    global left
    left -= 1
    left or os.kill(os.getpid(), signal.SIGKILL)
    replace(*paths)
os.replace = dying
run(sys.argv[2:])
"""


@pytest.mark.parametrize(
    ("how", "write"),
    [
        *(("disk", each) for each in range(1, 6)),
        *(pytest.param("kill", each, marks=pytest.mark.slow) for each in (4, 5)),
    ],
)
def test_failing_at_any_write_leaves_a_whole_file_and_a_job_that_goes_on(seller, monkeypatch, how, write):
    old = Path("floors.json").read_bytes()
    planned = seller.trade(0.4).run("--dry-run").json["arms"]
    if how == "kill":
        assert (
            subprocess.run([sys.executable, "-c", KILLED, str(write), *seller.line.split()]).returncode
            == -signal.SIGKILL
        )
    else:
        calls = iter(range(1, 99))

        def full(_):
            if next(calls) >= write:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            assert seller.run().status == (3 if write < 5 else 0)
    assert (Path("floors.json").read_bytes() == old) == (write < 5)
    assert seller.run().json["action"] == ("publish" if write < 5 else "nothing-new")
    assert seller.tables[0].name in planned
    assert not list(Path().rglob("*.part"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("behaviour", "second", "third"), [("adjust", "publish", None), ("ignore", "end-test", "keep")]
)
def test_first_price_floors_go_live_only_through_a_test(cli, behaviour, second, third):
    seller = Seller(cli, behaviour)
    assert seller.trade(auctions=40_000).run().json["action"] == "start-test"
    assert seller.tables[0].share < 0.5
    assert seller.trade(auctions=40_000).run().json["action"] == second
    assert seller.tables[0].prices.any() == (behaviour == "adjust")
    assert third is None or seller.trade(auctions=40_000).run().json["action"] == third


def test_first_price_floors_that_lose_to_the_slice_step_down(cli):
    seller = Seller(cli, "ignore")
    fw.export(1.0, "floors.json", target="prebid-js", currency="USD")
    seller.trade().run()
    assert seller.trade().run().json["changes"][0]["after"] == 0.8


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("explore", "explor", "Did you mean 'explore'"),
        ("0.2", '"a fifth"', "explore is 'a fifth'"),
        ("price_unit", "price_units", "[log] price_units"),
        ("[log]", "", "It belongs under [log]"),
        ('live = "floors.json"', "", "live is missing"),
    ],
)
def test_a_mistyped_setting_is_named(cli, write, old, new, words):
    write("floorwise.toml", SETTINGS.format("second-price").replace(old, new))
    result = cli("run floorwise.toml")
    assert (result.status, words in result.err) == (2, True)


@pytest.mark.parametrize("version", range(1, STATE_FILE.version + 1))
def test_stored_state_and_settings_still_work(cli, version):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / f"nightly-v{version}", ".", dirs_exist_ok=True)
    assert cli("run floorwise.toml --rollback").status == 0
    assert Path("floors.json").read_bytes() == Path("floorwise-state/00001.json").read_bytes()


def test_a_replay_that_does_not_reproduce_the_log_is_a_guard(cli):
    seller = Seller(cli).trade(spoil=lambda rows: rows.assign(paid=rows.groupby("auction_id").bid.transform("max")))
    assert (seller.run().json["error"]["code"], seller.tables) == ("replay-mismatch", [])


def test_floors_that_pay_through_the_fallback_do_not_step_down(cli):
    seller = Seller(cli, "ignore")
    Path("floorwise.toml").write_text("unsold_value = 0.8\n" + Path("floorwise.toml").read_text())
    fw.export(0.8, "floors.json", target="prebid-js", currency="USD")
    for _ in range(3):
        assert seller.trade().run().status == 0
    assert max(seller.tables, key=lambda table: table.share).default >= 0.8


def test_the_ledger_holds_the_true_gain_and_comes_first(cli):
    seller = Seller(cli)
    Path("floorwise.toml").write_text('report = "night.html"\n' + Path("floorwise.toml").read_text())
    seller.trade(auctions=20_000).run()
    (table,), sample = seller.tables, draw("level", 20_000, days=1, first_day=1)
    top, second = sample.bids.T
    floors = table.predict(sample.features)
    truth = table.share * (np.where(top >= floors, np.maximum(floors, second), 0) - second).sum() / 1000
    night = seller.trade(auctions=20_000).run().json
    (day,) = night["ledger"]["days"]
    assert (next(iter(night)), day["day"]) == ("ledger", "2026-01-02")
    assert 0 < day["gain_interval"][0] < truth < day["gain_interval"][1]
    assert day["exploring_cost"] == pytest.approx(day["gain"] / 4, rel=0.1)
    assert "over the control" in Path("night.html").read_text()


def test_floors_that_lose_in_the_ad_server_step_down(seller):
    Path("floorwise.toml").write_text(Path("floorwise.toml").read_text() + '[revenue]\nfiles = "report.csv"')
    (before,), arms = seller.tables, pd.read_csv(f"logs/{seller.trade(auctions=30_000).day - 1}.csv").groupby("arm")
    money = {
        name.strip("()"): count * (2.0 if "control" in name else 1.0) / 1000
        for name, count in arms.auction_id.nunique().items()
    }
    pd.DataFrame({"date": "2026-01-02", "fw_arm": [*money], "revenue": [*money.values()]}).to_csv("report.csv")
    night = seller.run().json
    assert (night["ledger"]["days"][0]["source"], night["ledger"]["total"]["lift"]) == (
        "ad-server",
        pytest.approx(-0.4, abs=0.03),
    )
    assert seller.tables[0].prices.sum() < 0.85 * before.prices.sum()


def test_forged_events_count_for_little_or_move_floors_by_at_most_max_change(seller):
    (before,) = seller.tables
    real = pd.read_csv(f"logs/{seller.trade().day - 1}.csv")
    forged = real.assign(auction_id=real.auction_id + 10**9, bid=real.bid * 3)
    honest = seller.run("--dry-run").json["ledger"]["total"]["lift"]
    forged.assign(time=real.time.iloc[100]).to_csv("logs/forged.csv", index=False)
    night = seller.run("--dry-run").json
    assert "odd-events" in [warning["code"] for warning in night["warnings"]]
    assert night["ledger"]["total"]["lift"] == pytest.approx(honest, abs=0.01)
    forged.to_csv("logs/forged.csv", index=False)  # spread over the day, they look like real traffic
    assert seller.run().status == 0
    assert np.abs(moves(before, seller.tables[0]) - 1).max() <= 0.2 + 1e-9


def test_a_running_estimate_may_be_looked_at_every_night(rng):
    wrong = 0
    for errors in rng.uniform(0.01, 0.2, (400, 30)):  # as the arms' shares change
        values = rng.normal(0, errors)
        looks = (RunningMean.of(zip(range(k, 0, -1), values, errors, strict=False), 14) for k in range(1, 31))
        wrong += any(each.interval[0] > 0 for each in looks)
    assert wrong <= 0.06 * 400
    assert RunningMean.of([(age, 0.05, 0.02) for age in range(10)], 14).interval[0] > 0


def test_a_test_that_cannot_finish_is_not_started(cli):
    seller = Seller(cli, "adjust")
    Path("floorwise.toml").write_text(
        'window = "2d"\n' + Path("floorwise.toml").read_text().replace("max_loss = 0.1", "max_loss = 0.005")
    )
    night = seller.trade(auctions=8000).run().json
    assert (night["action"], seller.tables) == ("keep", [])
    assert "auctions a day" in night["message"]


def test_init_writes_settings_that_run(cli):
    seller = Seller(cli).trade()
    assert "exists" in cli("init logs/0.csv --auction second-price").err
    Path("floorwise.toml").unlink()
    assert cli("init logs/0.csv --auction second-price --price-unit cpm --for prebid-js").status == 0
    assert seller.run().json["action"] == "publish"


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["min_floor = 3", "calendar = { 2026-01-03 = 0.7 }"])
def test_a_test_ends_when_its_floors_are_outdated(cli, setting):
    seller = Seller(cli, "adjust")
    assert seller.trade(auctions=40_000).run().json["action"] == "start-test"
    set_also(setting)
    assert seller.trade(auctions=20_000).run().json["action"] == "end-test"


def test_the_ledger_follows_corrected_arms_and_outlives_a_days_logs(seller):
    first = seller.trade().trade().run().json["ledger"]["days"][0]["gain"]
    rows = pd.read_csv("logs/1.csv")
    rows.assign(arm=rows.arm.where(rows.auction_id % 2 == 0, "(control)")).to_csv("logs/1.csv", index=False)
    assert seller.run("--dry-run").json["ledger"]["days"][0]["gain"] != pytest.approx(first)
    Path("logs/1.csv").unlink()
    assert seller.run("--rebuild").json["ledger"]["days"][0]["gain"] == first


def test_the_arm_of_an_earlier_test_is_not_taken_for_todays_floors(cli, write):
    seller = Seller(cli, "ignore")
    group = {"modelVersion": "candidate-abc", "modelWeight": 100, "schema": {"fields": ["size"]}, "values": {"*": 1}}
    write("floors.json", json.dumps({"floorsSchemaVersion": 2, "skipRate": 90, "modelGroups": [group]}))
    seller.trade(auctions=20_000)
    Path("floors.json").unlink()
    assert seller.run().status == 0
    assert sum(table.share for table in seller.tables if table.prices.any()) < 0.5
