"""Floors from daily totals: reading reports, fitting a history, and the loop."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.report_markets import ReportMarket
from benchmarks.trials import frame_of
from floorwise.simulate.bidding import as_logged
from floorwise.simulate.sample import draw
from tests.totals.owner import Owner, admob_api

FIT = "fit report.csv --requests requests --currency USD --json"


def weekly_history(market, floors_of):
    floors = (floors_of(week).round(2) for week in range(8))
    return pd.concat([market.trade(each)[0] for each in floors for _ in range(7)], ignore_index=True)


def share_of_the_lift(market, floors):
    plain, ours, best = market.trade(floors)[1]
    return (ours - plain) / (best - plain)


@pytest.fixture(scope="module")
def varied():
    market, rng = ReportMarket("second price", 0, count=16), np.random.default_rng(0)
    return market, weekly_history(market, lambda week: 0.6 * market.scale * rng.lognormal(0, 0.6, 16))


def google_api(rows):
    return pd.DataFrame(
        {
            "Dimension.DATE": rows.date,
            "Dimension.AD_UNIT_NAME": rows.ad_unit,
            "Dimension.COUNTRY_NAME": rows.country,
            "Column.TOTAL_AD_REQUESTS": rows.requests,
            "Column.TOTAL_LINE_ITEM_LEVEL_IMPRESSIONS": rows.impressions,
            "Column.TOTAL_LINE_ITEM_LEVEL_ALL_REVENUE": (1e6 * rows.revenue).round().astype(int),
        }
    ).to_csv(index=False)


def interface(rows):
    titles = {"date": "Date", "requests": "Ad requests", "revenue": "Estimated earnings (USD)", "ad_unit": "Ad unit"}
    rows = rows.assign(eCPM=(1000 * rows.revenue / rows.impressions).round(2), date=rows.date.dt.strftime("%d/%m/%Y"))
    rows = rows.assign(**{"Match rate": "93.1%"}, requests=rows.requests.map("{:,}".format))
    total = pd.DataFrame({"ad_unit": ["Total"], "revenue": [rows.revenue.sum()]})
    return "Report,Daily\n\n" + pd.concat([rows, total]).rename(columns=titles).to_csv(index=False)


def applovin(rows):
    return rows.rename(columns={"date": "day", "ad_unit": "max_ad_unit", "revenue": "estimated_revenue"}).to_csv(
        index=False
    )


@pytest.mark.parametrize(
    ("layout", "name", "requests"),
    [
        (google_api, "report.csv", "Column.TOTAL_AD_REQUESTS"),
        (interface, "report.csv", "Ad requests"),
        (admob_api, "report.json", "AD_REQUESTS"),
        (applovin, "report.csv", "requests"),
    ],
)
def test_each_layout_gives_the_same_totals(cli, write, varied, layout, name, requests):
    rows = varied[1].drop(columns="floor")
    write(name, layout(rows))
    assert cli(f"backtest 1 {name} --json").json["error"]["code"] == "report-of-totals"
    audit = cli(f"audit {name} --json --requests", requests).json
    assert cli(f"audit {name} --json").json["totals"] == audit["totals"]
    assert audit["totals"] == pytest.approx(rows[["requests", "impressions", "revenue"]].sum().to_dict())
    assert (len(audit["features"]), audit["last_time"][:10]) == (2, "2026-02-25")
    assert audit["rows"] - sum(audit["dropped"].values()) == len(rows)


def test_a_restated_day_counts_once_and_a_bad_cell_is_named(cli, varied):
    rows = varied[1]
    rows[:64].assign(revenue=99.0).to_csv("a.csv", index=False)
    rows.to_csv("b.csv", index=False)
    audit = cli("audit a.csv b.csv --requests requests --json").json
    assert (audit["dropped"], audit["totals"]["revenue"]) == ({"restated": 64}, pytest.approx(rows.revenue.sum()))
    rows.assign(revenue=rows.revenue.astype(object).where(rows.index != 5, "n/a")).to_csv("b.csv", index=False)
    assert "revenue is 'n/a'" in cli("audit b.csv --requests requests").err


def test_a_random_history_gives_good_floors_within_the_range_that_was_tried(cli, varied):
    market, rows = varied
    rows.to_csv("report.csv", index=False)
    assert (cli(FIT).json["verdict"], cli(FIT).json["reason"]) == ("experiment", "floors-not-random")
    result = cli(FIT, "--varied-at-random", "-o", "m.json", "--checklist", "do.csv", "--report", "r.html").json
    floors = fw.load("m.json").predict(market.labels)
    tried = rows.floor.to_numpy().reshape(-1, 16)
    assert result["verdict"] == "adopt" and (tried.min(axis=0) <= floors).all() and (floors <= tried.max(axis=0)).all()
    (plain, new, best), (plain_too, old, _) = market.trade(floors)[1], market.trade(tried[-1])[1]
    assert (new - plain) / (best - plain) > 0.85
    assert result["lift_interval"][0] < new / plain / (old / plain_too) - 1 < result["lift_interval"][1]
    assert pd.read_csv("do.csv").groupby("ad_unit", sort=False)["gain a month"].sum().is_monotonic_decreasing
    assert (
        '>Unit 0<td class="field">C0<' in Path("r.html").read_text()
        and cli("export m.json --for csv -o f.csv").status == 0
    )


def test_a_dated_file_of_floors_serves_as_the_column_would(cli, varied):
    rows = varied[1]
    rows[rows.date.dt.day_of_week == 3][["date", "ad_unit", "country", "floor"]].to_csv("floors.csv", index=False)
    rows.drop(columns="floor").to_csv("report.csv", index=False)
    assert cli(FIT, "--floor-history", "floors.csv").json["lift"] == pytest.approx(
        fw.fit(fw.read_log(rows, requests="requests")).backtest.lift, abs=0.002
    )


def test_limits_hold_in_a_fit(varied):
    log = fw.read_log(varied[1], requests="requests")
    result = fw.fit(log, min_sell_rate=0.7, max_floor=2, unsold_value=0.2, price_step=0.05)
    floors = result.to_frame("cells").floor
    assert result.backtest.sell_rate >= 0.695 and 0.2 <= floors.min() <= floors.max() <= 2
    assert (floors / 0.05).to_numpy() == pytest.approx((floors / 0.05).round().to_numpy())


def test_floors_that_followed_a_season_are_never_adopted(cli):
    market = ReportMarket("first price", 0, count=16, bidders="never")
    market.levels *= 1 + np.arange(400) // 7 / 8
    weekly_history(market, lambda week: 0.05 * (1 + week) * market.scale).to_csv("report.csv", index=False)
    result = cli(FIT, "--varied-at-random").json
    assert result["verdict"] != "adopt" and "moved together" in result["warnings"][0]["message"]


def test_floors_that_never_varied_get_a_first_plan(cli, varied):
    varied[1].drop(columns="floor").to_csv("report.csv", index=False)
    result = cli(FIT).json
    assert (result["verdict"], result["reason"], result["lift"]) == ("experiment", "floors-never-varied", None)
    assert sum(cell["floor"] > 0 for cell in result["cells"]) == 8


@pytest.mark.slow
def test_the_loop_earns_though_reports_come_late_and_its_ledger_holds_the_truth(cli):
    owner = Owner(cli, late=2)
    ledger = owner.nights(24)["ledger"]
    plain, ours, best = np.sum(owner.truths[-7:], axis=0)
    assert (ours - plain) / (best - plain) > 0.8
    plain, ours, _ = np.sum(owner.truths[9:-3], axis=0)
    assert (
        len(ledger["days"]) == 21
        and ledger["total"]["gain_interval"][0] < ours - plain < ledger["total"]["gain_interval"][1]
    )
    assert "the estimate for one row of the table" in Path("last-night.html").read_text()


@pytest.mark.slow
def test_the_loop_costs_little_where_floors_cannot_pay(cli):
    owner = Owner(cli, kind="first price", bidders="never")
    owner.nights(14)
    plain, ours, _ = np.sum(owner.truths[7:], axis=0)
    assert ours > 0.99 * plain


def test_floors_are_not_called_live_before_a_person_has_set_them(cli):
    owner = Owner(cli)
    night = owner.run()
    page = Path("last-night.html").read_text()
    assert "<h1>New floors are ready for you to set</h1>" in page and night["checklist"] in page
    assert "by hand" in owner.run("--rollback")["message"]


def test_by_hand_once_a_week(cli):
    owner = Owner(cli, 'cadence = "7d"\nmax_changes = 5\nmax_floor = 0.9')
    for _ in range(2):
        before, night = owner.floors, owner.run()
        assert 0 < (owner.floors != before).sum() == len(pd.read_csv(night["checklist"])) <= 5
        assert owner.floors.max() <= 0.9 and owner.run()["action"] == "nothing-new"
        assert [owner.trade().run()["action"] for _ in range(6)] == ["keep"] * 6
        owner.trade()


@pytest.mark.slow
def test_a_change_that_was_not_made_is_noticed(cli):
    owner = Owner(cli)
    owner.nights(10)
    owner.run()
    floors, largest = owner.floors, owner.market.sizes.argmax()
    edited = pd.read_csv("floors.csv")
    edited.loc[edited.floor == floors[largest], "floor"] *= 2.5
    edited.to_csv("floors.csv", index=False)
    assert owner.run()["error"]["code"] == "live-file-edited"
    owner.run("--resume")
    warnings = {warning["code"]: warning["message"] for warning in owner.trade(floors).run()["warnings"]}
    assert " | ".join(owner.market.labels.iloc[largest]) in warnings["change-not-made"]


def test_guards_and_rollback_work_on_reports(cli):
    owner = Owner(cli)
    owner.nights(1)
    first = owner.floors
    owner.nights(1)
    assert owner.run("--rollback")["action"] == "rollback" and (owner.floors == first).all()
    assert (owner.trade().run()["action"], owner.run("--resume")["action"]) == ("held", "publish")
    owner.market.sizes /= 10
    assert owner.trade().run()["error"]["code"] == "volume-collapse"
    owner.market.day += 6
    assert owner.run()["error"]["code"] == "stale-logs"


def test_winning_prices_alone_give_an_experiment_at_best(cli):
    sample = as_logged(draw("level", 4000), 0.2)
    top, second = sample.bids.T
    rows = frame_of(sample.features.only(["size", "floor"]))
    rows.assign(price=np.where(top > 0, np.maximum(second, 0.2), np.nan)).to_csv("prices.csv", index=False)
    result = cli("fit prices.csv --auction second-price --for csv --json").json
    assert result["verdict"] != "adopt" and "prices-alone" in [warning["code"] for warning in result["warnings"]]
    assert cli("fit prices.csv --auction first-price --json").json["error"]["code"] == "prices-paid-only"


def test_a_later_correction_wins_and_yen_and_results_are_not_mistaken(cli, write):
    header = "DATE,Zone ID,REQUESTS,REVENUE,Average bid\n"
    os.utime(write("old.csv", header + "2026-01-06,7,90000,15000,1.21\n2026-01-07,7,90000,16000,1.3\n"), (1e9, 1e9))
    write("new.csv", header + "2026-01-06,7,90000,19000,1.4\n")
    audit = cli("audit old.csv new.csv --requests REQUESTS --json").json
    assert (audit["totals"]["revenue"], audit["features"]) == (pytest.approx(35_000), ["Zone ID"])


def test_new_limits_hold_at_once_and_for_cells_that_are_yet_to_come(cli):
    owner = Owner(cli, 'cadence = "7d"\nmax_changes = 2')
    owner.nights(1)
    Path("floorwise.toml").write_text("min_floor = 0.3\n" + Path("floorwise.toml").read_text())
    assert owner.run()["action"] == "publish" and fw.load("floors.csv").model.main.prices.min() >= 0.3


def test_reports_that_would_mislead_are_refused(cli, varied):
    rows = varied[1]
    rows.to_csv("report.csv", index=False)
    assert "only what was filled" in cli("fit report.csv --requests impressions").err
    pd.concat([rows.assign(network=name) for name in "ab"]).to_csv("report.csv", index=False)
    assert "split by 'network'" in cli(FIT).err


@pytest.mark.parametrize("option", [{"holdout": 0.5}, {"refit": True}, {"max_rules": 5}])
def test_options_that_a_report_cannot_use_are_refused(varied, option):
    with pytest.raises(fw.InputError, match="Leave out"):
        fw.fit(fw.read_log(varied[1], requests="requests"), **option)


def test_max_change_outranks_the_range_that_was_tried(varied):
    cells = fw.fit(fw.read_log(varied[1], requests="requests"), against=0.1, max_change=0.2).to_frame("cells")
    assert cells.floor.between(0.08, 0.12).all()


def test_a_sell_rate_that_cannot_be_met_wipes_out_no_floors(cli):
    owner = Owner(cli, "min_floor = 0.5\nmin_sell_rate = 0.97")
    owner.market.labels.assign(floor=(2 * owner.market.scale).clip(0.5)).to_csv("floors.csv", index=False)
    before, night = owner.floors, owner.run()
    assert (owner.floors > 0.55 * before).all() and "limit-not-met" in [each["code"] for each in night["warnings"]]


def test_a_max_change_of_zero_keeps_every_floor(cli, varied):
    rows = varied[1]
    rows.to_csv("report.csv", index=False)
    latest = rows[rows.date == rows.date.max()]
    cli(f"{FIT} --max-change 0 -o model.json")
    assert fw.load("model.json").predict(latest) == pytest.approx(latest.floor)
    assert cli(f"{FIT} --max-change -0.1").json["error"]["code"] == "bad-option"
