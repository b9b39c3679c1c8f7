"""The job as someone meets it who exports a report once a week, and sets floors by hand."""

import shlex
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.report_markets import ReportMarket
from floorwise.core.words import amount
from tests.totals.owner import Owner

CHECKLIST = Path("floorwise-state/checklist.csv")
PAGE = Path("last-night.html")


def codes(night):
    return {warning["code"] for warning in night["warnings"]}


def follow_checklist(owner, floors):
    """Return the floors in the ad network, once the checklist's changes have been made to these."""
    changes = owner.market.labels.merge(pd.read_csv(CHECKLIST), how="left")
    return np.where(changes["to"].isna(), floors, changes["to"]).astype(float)


def test_init_writes_a_weekly_routine_and_a_cron_line_that_needs_no_path(cli):
    folder = Path("my 100% app")
    (folder / "the reports").mkdir(parents=True)
    market = ReportMarket("second price", 0, count=8)
    rows = pd.concat(market.trade(np.zeros(8))[0] for _ in range(7)).drop(columns="floor")
    rows["date"] += pd.Timestamp.now("UTC").tz_localize(None).normalize() - rows.date.max() - pd.Timedelta(days=1)
    rows.to_csv(folder / "the reports" / "week 1.csv", index=False)

    done = cli("init", folder / "the reports", "-o", folder / "floorwise.toml")
    settings = tomllib.loads((folder / "floorwise.toml").read_text())
    assert (settings["cadence"], settings["max_changes"]) == ("7d", 12)
    assert f"`floorwise run {shlex.quote(str(folder / 'floorwise.toml'))}`" in done.out

    command = done.out.splitlines()[-1].split(maxsplit=5)[-1]
    assert "%" not in command.replace("\\%", "")
    subprocess.run(["/bin/sh", "-c", "PATH=/usr/bin:/bin; " + command.replace("\\%", "%")], cwd="/", check=True)
    assert len(pd.read_csv(folder / CHECKLIST)) > 0


def test_settings_with_no_cadence_change_any_number_of_floors_each_day(cli):
    owner = Owner(cli, count=48)
    owner.nights(2)
    assert len(pd.read_csv(CHECKLIST)) > 12


@pytest.mark.slow
def test_weeks_of_exploring_then_settling_then_going_stale(cli):
    owner = Owner(cli, weekly=True, count=24)
    floors = owner.floors
    for _ in range(16):
        night = owner.run()
        if "time-to-settle" in codes(night):
            break
        assert 0 < len(pd.read_csv(CHECKLIST)) <= 12
        floors = follow_checklist(owner, floors)
        assert floors == pytest.approx(owner.floors)
        owner.trade(days=7)
    assert "time-to-settle" in codes(night) and owner.market.day >= 35
    low, high = night["ledger"]["total"]["gain_interval"]
    assert 0 < low < owner.gain() < high

    # The advice is taken at once, so the changes that came with it were never made.
    assert owner.run("--settle")["action"] == "publish"
    settled = owner.floors
    assert follow_checklist(owner, floors) == pytest.approx(settled)
    night = owner.trade(days=7).run()
    assert (night["action"], night["checklist"], codes(night)) == ("keep", None, set())
    assert owner.share_of_the_last_week() > 0.8 and "Nothing needs doing" in PAGE.read_text()

    owner.market.levels[:, owner.market.day :] *= 0.55
    assert "floors-stale" in codes(owner.trade(days=7).run()) and (owner.floors == settled).all()
    night = owner.run("--resume")
    assert night["action"] == "publish" and owner.floors.sum() < settled.sum() and "time-to-settle" not in codes(night)


def test_settling_with_no_proof_goes_back_to_the_old_floors(cli):
    owner = Owner(cli, weekly=True, kind="first price", bidders="never")
    owner.nights(1, days=7)
    floors = owner.floors
    assert "goes back" in owner.run("--settle")["message"]
    assert floors.any() and not owner.floors.any() and not follow_checklist(owner, floors).any()


def test_the_next_week_may_begin_at_an_earlier_hour(cli):
    owner = Owner(cli, weekly=True)
    owner.nights(1, days=6, at="15:00:00")
    assert "due on 2026-01-15" in owner.run(at="15:00:00")["message"]
    assert owner.trade().run(at="09:00:00")["action"] == "publish"


def test_the_checklist_is_by_ad_unit_and_a_group_is_one_row(cli):
    owner = Owner(cli, 'groups = [["C0", "C1", "C2"]]', weekly=True, count=24)
    has_listed_the_group = False
    for _ in range(3):
        owner.nights(1, days=7)
        rows = pd.read_csv(CHECKLIST)
        assert list(rows) == ["ad_unit", "country", "from", "to", "gain a month", "made"]
        assert (rows.ad_unit != rows.ad_unit.shift()).sum() == rows.ad_unit.nunique()
        assert all(own.is_monotonic_increasing for _, own in rows.groupby("ad_unit").country)
        assert not rows.country.isin(["C0", "C1", "C2"]).any()
        assert not np.ptp(owner.floors.reshape(3, 8)[:, :3], axis=1).any()
        has_listed_the_group |= "C0, C1, C2" in set(rows.country)
    assert has_listed_the_group


def test_a_cell_that_earns_next_to_nothing_is_never_listed(cli):
    owner = Owner(cli, weekly=True, count=8)
    owner.market.sizes[:] = [100, *[100_000] * 7]
    owner.reports.clear()
    owner.trade(days=7).run("--resume")
    for _ in range(4):
        assert owner.floors[0] == 0
        owner.trade(days=7).run()
    assert owner.floors[1:].any()


@pytest.mark.parametrize("width", [390, 1100])
def test_the_page_has_the_money_and_then_what_to_do(cli, browser, width):
    owner = Owner(cli, weekly=True)
    night = owner.nights(3, days=7)
    page = browser.new_page(viewport={"width": width, "height": 800}, java_script_enabled=False)
    page.goto(PAGE.resolve().as_uri())
    headline, first, *_ = page.locator("h1, h2").all_inner_texts()
    assert (headline, first) == (
        f"The floors have earned {amount(night['ledger']['total']['gain'], 'USD')} so far",
        "What to do now",
    )
    assert page.locator("#checklist tbody tr").count() == len(pd.read_csv(CHECKLIST))
    box = page.locator("#checklist").bounding_box()
    assert box["x"] + box["width"] <= width and box["y"] < 800
    page.close()


def test_floors_that_were_never_set_earn_nothing_until_they_are(cli):
    owner = Owner(cli, weekly=True, count=24)
    owner.run()
    for _ in range(2):
        night = owner.trade(np.zeros(24), days=7).run()
        assert "floors-not-set" in codes(night) and not night["ledger"]["days"]
        assert "seem not to have been set" in PAGE.read_text().partition("What this rests on")[0]
        assert len(pd.read_csv(CHECKLIST)) <= 12
        assert follow_checklist(owner, np.zeros(24)) == pytest.approx(owner.floors)

    night = owner.trade(days=7).run()
    assert not codes(night) & {"floors-not-set", "change-not-made"}
    gains = [day["gain"] for day in night["ledger"]["days"]]
    assert sum(gains[:-7]) == pytest.approx(0, abs=0.1 * owner.gain()) and sum(gains[-7:]) > 0


def test_a_week_that_was_skipped_is_asked_for_again(cli):
    owner = Owner(cli, weekly=True, count=24)
    owner.nights(2, days=7)
    floors = owner.floors
    owner.run()
    night = owner.trade(floors, days=3).run()
    assert night["action"] == "keep" and "change-not-made" in codes(night)
    assert follow_checklist(owner, floors) == pytest.approx(owner.floors) and night["checklist"]


@pytest.mark.parametrize(
    "zone", [{"settings": 'time_zone = "Asia/Tokyo"'}, {"admob": {"reportingTimeZone": "Asia/Tokyo"}}]
)
def test_floors_that_are_set_in_mid_day_are_credited_for_the_rest_of_it(cli, zone):
    """It is 18:00 in Tokyo, and 09:00 in UTC, which would leave them most of the day."""
    owner = Owner(cli, weekly=True, hour=18, **zone)
    night = owner.nights(3, days=7, at="18:00:00+0900")
    first, second = night["ledger"]["days"][:2]
    assert first["day"] == "2026-01-08" and first["gain"] / second["gain"] == pytest.approx(1 / 4, abs=0.1)
    assert not codes(night) & {"floors-not-set", "change-not-made"}


@pytest.mark.slow
def test_admob_is_compared_with_its_own_floors_and_keeps_a_control_on_them(cli):
    owner = Owner(cli, weekly=True, admob={}, is_optimized=True, count=24)
    assert tomllib.loads(Path("floorwise.toml").read_text())["log"]["baseline"] == "as-it-was"
    assert owner.nights(1, days=7)["evidence"]["baseline"] == "as-it-was"
    rows = pd.read_csv(CHECKLIST)
    assert list(rows)[:2] == ["AD_UNIT", "COUNTRY"] and set(rows["from"]) == {"as it was"}

    has_gone_back = False
    for week in range(7):
        night = owner.nights(1, days=7)
        assert not owner.floors.all() and (week < 2 or "floors-not-set" not in codes(night))
        has_gone_back |= "as it was" in set(pd.read_csv(CHECKLIST)["to"])
    low, high = owner.run()["ledger"]["total"]["gain_interval"]
    assert has_gone_back and low < owner.gain() < high


def test_admobs_own_floors_are_not_taken_for_the_jobs(cli):
    owner = Owner(cli, weekly=True, admob={}, is_optimized=True, count=24)
    owner.run()
    for _ in range(2):
        night = owner.trade(np.zeros(24), days=7).run()
        assert "floors-not-set" in codes(night) and not night["ledger"]["days"]


def test_a_small_admob_account_gets_a_first_floor(cli):
    owner = Owner(cli, weekly=True, admob={}, is_optimized=True)
    for _ in range(4):  # each day has its own random draw
        owner.trade()
        assert any(cell["floor"] for cell in owner.run("--dry-run")["evidence"]["cells"])


def test_the_job_says_when_no_floor_can_be_tried_and_does_not_wait_a_week(cli):
    owner = Owner(cli, weekly=True, admob={}, is_optimized=True, count=2)
    settings = Path("floorwise.toml")
    text = settings.read_text()
    settings.write_text(text.replace("max_loss = 0.02", "max_loss = 0.0001"))
    night = owner.run()
    assert "nothing-to-try" in codes(night) and night["checklist"] is None
    assert "<h1>The floors stay as they are</h1>" in PAGE.read_text()
    settings.write_text(text.replace("max_loss = 0.02", "max_loss = 0.5"))
    assert owner.run()["checklist"] and owner.floors.any()


def test_the_page_asks_for_a_faulty_report_to_be_mended(cli):
    owner = Owner(cli, weekly=True)
    owner.nights(1, days=7)
    for report in owner.reports[7:]:
        report["revenue"] = report.revenue.where(owner.floors == 0, report.impressions * owner.floors / 1000)
    night = owner.trade(days=0).run()
    assert night["action"] == "keep" and "booked-at-floor" in codes(night) and not night["ledger"]["days"]
    assert "Mend the report" in PAGE.read_text()
