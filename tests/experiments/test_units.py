"""A live test counts what was drawn at random, and divides by opportunities."""

import json

import numpy as np
import pandas as pd
import pytest

from floorwise.experiments.clusters import UnitSums

START = pd.Timestamp("2026-01-01")


@pytest.fixture
def read(cli):
    def result(more="", days=14, **columns):
        count = len(columns["arm"])
        time = START + pd.to_timedelta(np.arange(count) * days * 86_400 // count, "s")
        pd.DataFrame({"time": time} | columns).to_csv("log.csv", index=False)
        return cli(f"experiment read log.csv --revenue revenue --json {more}").json

    return result


def named(is_new):
    return np.where(is_new, "new", "control")


def noise(rng, count):
    return rng.lognormal(0, 0.5, count) * (rng.random(count) < 0.9)


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_the_jackknife_is_that_of_leaving_each_unit_out(rng):
    unit, stratum = rng.integers(12, size=900), rng.integers(3, size=900)
    revenue, weight, arm = rng.exponential(size=900), rng.uniform(1, 2, 900), unit % 2

    def lift(kept):
        sums = np.zeros(2)
        for each in range(3):
            rows = [kept & (stratum == each) & (arm == side) for side in (0, 1)]
            common = 1 / sum(1 / weight[own].sum() for own in rows)
            sums += [common * np.average(revenue[own], weights=weight[own]) for own in rows]
        return sums[1] / sums[0] - 1

    found = UnitSums.of(revenue, weight, arm, 2, unit=unit, stratum=stratum, span=rng.integers(4, size=900)).contrast(
        1, 0
    )
    without = np.array([lift(unit != each) for each in range(12)])
    assert found.lift == pytest.approx(lift(unit >= 0))
    assert found.error == pytest.approx((11 / 12 * ((without - lift(unit >= 0)) ** 2).sum()) ** 0.5)
    assert 9 < found.degrees_of_freedom <= 10


@pytest.mark.parametrize("column", ["category", "user_id", "shop"])
def test_a_column_that_fixes_the_arm_is_the_unit(read, rng, column):
    value = rng.integers(24, size=20_000)
    level = rng.lognormal(0, 0.3, 24) * np.tile([1, 1.1], 12)
    columns = {column: value if column == "shop" else np.char.add("v", value.astype(str)), "arm": named(value % 2)}
    found = read(**columns, revenue=level[value] * noise(rng, 20_000))
    assert (found["verdict"], found["unit"], found["units"]) == ("experiment", column, 24)
    found = read(**columns, revenue=(1 + 0.2 * (value % 2)) * noise(rng, 20_000))
    assert (found["verdict"], found["lift"]) == ("adopt", pytest.approx(0.2, abs=0.03))


def test_one_site_against_another_is_no_test(read, rng):
    is_new = rng.random(9000) < 0.5
    columns = {"site": np.where(is_new, "a", "b"), "arm": named(is_new), "revenue": (1 + is_new) * noise(rng, 9000)}
    assert read(**columns)["reason"] == "few-units"
    assert read("--unit auction", **columns)["verdict"] == "adopt"


@pytest.mark.parametrize(("days", "periods"), [(56, 56), (14, 56)])
def test_a_switchback_counts_its_periods(read, rng, days, periods):
    period = np.arange(28_000) * periods // 28_000
    is_new = rng.permutation(np.arange(periods) % 2)[period]
    revenue = rng.lognormal(0, 0.03, periods)[period] * (1 + 0.1 * is_new) * noise(rng, 28_000)
    found = read(days=days, arm=named(is_new), revenue=revenue)
    assert (found["verdict"], found["unit"], found["units"]) == ("adopt", "period", periods)
    assert found["lift_interval"][0] < 0.1 < found["lift_interval"][1]


@pytest.mark.parametrize("periods", [2, 28])
def test_before_and_after_or_day_and_night_have_no_winner(read, rng, periods):
    is_new = np.arange(14_000) * periods // 14_000 % 2
    found = read(arm=named(is_new), revenue=(1 + is_new) * noise(rng, 14_000))
    assert found["verdict"] != "adopt"
    assert "few-units" in codes(found)


def two_nights(rng, first, second, is_control):
    """Floors gain 20%, and the second night's prices are 30% higher. Each night has its own name for the floors."""
    is_second = np.arange(len(is_control)) >= len(is_control) / 2
    arm = np.where(is_control, "control", np.where(is_second, second, first))
    return {"arm": arm, "revenue": (1 + 0.3 * is_second) * (1 + 0.2 * (arm != "control")) * noise(rng, len(arm))}


def test_floors_that_change_overnight_make_no_switchback(read, rng):
    found = read(days=2, **two_nights(rng, "old", "new", rng.random(30_000) < 0.05))
    assert (found["verdict"], found["unit"]) == ("adopt", "auction")
    assert [arm["lift"] for arm in found["arms"]] == pytest.approx([0, 0.2, 0.2], abs=0.06)


def test_floors_that_change_overnight_hide_no_clusters(read, rng):
    shop = rng.integers(100, size=30_000)
    found = read(days=2, shop=shop, **two_nights(rng, "old", "new", shop < 5))
    assert (found["unit"], found["units"]) == ("shop", 100)


def test_new_floors_cannot_win_by_beating_the_control_where_two_tables_were_in_force(read, rng):
    arm = rng.choice(["control", "current-a", "current-b", "new"], 30_000)
    revenue = np.where(arm == "control", 1.0, 1.2 + 0.2 * (arm == "current-b")) * noise(rng, 30_000)
    assert "--current" in read(days=2, arm=arm, revenue=revenue)["error"]["message"]
    assert read("--current current-b", days=2, arm=arm, revenue=revenue)["verdict"] == "keep"


def test_segments_are_compared_with_the_same_arm_as_the_headline(cli, read, rng):
    arm = rng.choice(["control", "current-a", "new"], 30_000)
    revenue = np.where(arm == "control", 1.0, 2.0) * noise(rng, 30_000)
    read(days=2, arm=arm, site=rng.choice(["north", "south"], 30_000), revenue=revenue)
    table = cli("experiment read log.csv --revenue revenue --by site").out.rpartition("new over current-a")[2]
    lifts = [float(line.split()[1].rstrip("%")) for line in table.splitlines() if line.startswith(("north", "south"))]
    assert lifts == pytest.approx([0, 0], abs=5)


def test_a_night_of_one_arm_before_a_split_needs_the_unit(read, rng):
    columns = two_nights(rng, "control", "new", rng.random(30_000) < 0.08)
    assert read(days=2, **columns)["error"]["code"] == "unit-unclear"
    assert read("--unit auction", days=2, **columns)["lift"] == pytest.approx(0.2, abs=0.06)
    assert read("--unit period", days=2, **columns)["lift_interval"] is None


def test_a_switchback_whose_switches_miss_some_traffic_still_counts_its_periods(read, rng):
    is_new = rng.permutation(np.arange(28) % 2)[np.arange(14_000) // 500] ^ (rng.random(14_000) < 0.03)
    found = read(days=28, arm=named(is_new), revenue=noise(rng, 14_000))
    assert found["unit"] == "period" and found["units"] <= 28


def test_what_settling_leaves_of_a_switchback_is_no_split_by_auction(read, rng):
    bid = rng.lognormal(0, 0.5, 1000)
    columns = {"auction_id": np.arange(1000), "bid": bid, "bidder": "a", "floor": 0.0, "revenue": bid}
    found = read("--auction first-price --strategy volume", days=2, arm=named(np.arange(1000) >= 500), **columns)
    assert found["error"]["code"] == "empty-log"


def test_shares_that_change_at_noon_fake_no_lift(read, rng):
    when = np.arange(60_000) / 20_000
    is_new = rng.random(60_000) < np.where(when >= 1.5, 0.9, 0.1)
    found = read(days=3, arm=named(is_new), revenue=noise(rng, 60_000) * (1 + (when % 1 >= 0.5)))
    assert (found["verdict"], found["lift"], len(found["days"])) == ("experiment", pytest.approx(0, abs=0.03), 3)


def test_shares_that_differ_by_site_fake_no_winner(read, rng):
    is_dear = rng.random(20_000) < 0.5
    is_new = rng.random(20_000) < np.where(is_dear, 0.7, 0.3)
    found = read(site=np.where(is_dear, "a", "b"), arm=named(is_new), revenue=(1 + is_dear) * noise(rng, 20_000))
    assert found["reason"] == "arms-unlike"


def test_a_log_of_filled_auctions_needs_the_planned_shares(read, rng):
    is_new, price = rng.random(16_000) < 0.5, rng.lognormal(2, 0.6, 16_000)
    is_filled = ~is_new | (price >= 7)
    columns = {"arm": named(is_new)[is_filled], "revenue": price[is_filled]}
    assert read(**columns)["reason"] == "filled-only"
    found = read("--shares control=1,new=1", **columns)
    assert (found["reason"], found["lift"]) == ("live-loss", pytest.approx(-0.25, abs=0.04))
    assert read("--shares control=1", **columns)["error"]["code"] == "bad-option"


def test_a_switchback_of_filled_auctions_counts_its_sales(cli, rng):
    time = START + pd.to_timedelta(np.arange(28_000) * 86.4, "s")
    is_new, price = rng.permutation(np.arange(28) % 2)[np.arange(28_000) // 1000] == 1, rng.lognormal(2, 0.6, 28_000)
    pd.DataFrame({"time": time, "arm": named(is_new), "revenue": price})[~is_new | (price >= 7)].to_csv("log.csv")
    assert cli("experiment read log.csv --revenue revenue --json").json["reason"] == "filled-only"


def test_rows_of_totals_are_divided_by_their_requests(cli, rng):
    days = pd.date_range(START, periods=28).date
    day, arm, country = (each.ravel() for each in np.meshgrid(days, ["control", "new"], list("abcdefgh")))
    asked = rng.poisson(np.where(arm == "new", 18_000, 2000))
    revenue = asked * 0.004 * np.where(arm == "new", 0.94, 1) * rng.lognormal(0, 0.03, len(day))
    rows = pd.DataFrame({"date": day, "arm": arm, "country": country, "asked": asked, "revenue": revenue})
    rows.to_csv("odd.csv", index=False)
    rows.rename(columns={"asked": "Ad requests"}).to_csv("plain.csv", index=False)
    line = "experiment read --revenue revenue --json"
    assert "--requests" in cli(f"{line} odd.csv").json["error"]["message"]
    for more in ("plain.csv", "odd.csv --requests asked", "odd.csv --shares control=0.1,new=0.9"):
        found = cli(f"{line} {more}").json
        assert (found["reason"], found["lift"], found["units"]) == ("live-loss", pytest.approx(-0.06, abs=0.01), 28)
    subtotals = rows.groupby(["date", "arm"], as_index=False).sum().assign(country="Alle")
    late = rows.assign(revenue=rows.revenue.where((rows.date < days[-1]) | (rows.arm == "new")))
    for name, table, units in (("subtotals", pd.concat([rows, subtotals]), 28), ("late", late, 27)):
        table.to_csv(f"{name}.csv", index=False)
        found = cli(f"{line} {name}.csv --requests asked").json
        assert (found["lift"], found["units"]) == (pytest.approx(-0.06, abs=0.01), units)
        assert found["auctions"] == rows.asked[rows.date <= days[units - 1]].sum()
    found = cli(f"{line} plain.csv --report report.html").json
    assert (found["auctions"], found["baseline_revenue"]) == (asked.sum(), pytest.approx(4, rel=0.01))


def test_withheld_revenue_is_unknown_and_not_zero(read, rng):
    is_new = rng.random(30_000) < 0.5
    revenue = np.where(rng.random(30_000) < np.where(is_new, 0.15, 0.3), np.nan, rng.lognormal(0, 0.6, 30_000))
    found = read(arm=named(is_new), revenue=revenue)
    assert (found["verdict"], found["lift"]) == ("experiment", pytest.approx(0, abs=0.03))
    assert "blank-revenue" in codes(found)
    assert read(arm=named(is_new), revenue=revenue * (1 + 0.2 * is_new))["verdict"] == "adopt"


def auction_end(number, arm, code, bids):
    floor = {"top": 2.4, "side": 1.0}[code] * (arm == "new")
    met = {"floorData": {"floorValue": floor, "floorCurrency": "USD"}} if floor else {}
    full = [{"adUnitCode": code, "bidderCode": f"b{at}", "currency": "USD"} | met | bid for at, bid in enumerate(bids)]
    low = [bid for bid in full if bid["cpm"] < floor and "dealId" not in bid]
    floors = {"location": "fetch", "modelVersion": arm, "skipped": not floor, "skippedReason": "random"}
    return {
        "auctionId": f"a{number}",
        "timestamp": 1_767_225_600_000 + 120_000 * number,
        "adUnitCodes": [code],
        "bidderRequests": [{"bids": [{"adUnitCode": code, "floorData": floors}]}],
        "bidsReceived": [bid for bid in full if bid not in low],
        "bidsRejected": [bid | {"rejectionReason": "Bid does not meet price floor"} for bid in low],
    }


@pytest.mark.parametrize("fate", ["a deal wins", "never shown"])
def test_an_arm_earns_what_its_slots_earned(cli, write, rng, fate):
    """On 'top', bidders meet the floor, but nine in ten of their bids come to nothing. On 'side' they ignore it."""
    events, money = [], {"control": [], "new": []}
    for number in range(3000):
        code, arm = ("top", "side")[number % 2], str(rng.choice(["control", "new"]))
        bid = (2.4 if arm == "new" else rng.uniform(1.2, 1.8)) if code == "top" else rng.uniform(0.6, 1.6)
        is_lost = code == "top" and rng.random() < 0.9
        deal = [{"cpm": 4.0, "dealId": "d"}] if is_lost and fate == "a deal wins" else []
        ended = auction_end(number, arm, code, [{"cpm": bid}, {"cpm": 0.6 * bid}, *deal])
        earned = 4.0 if deal else bid * (not is_lost and (arm == "control" or bid >= 1))
        events.append({"eventType": "auctionEnd", "args": ended})
        if earned and fate == "never shown":
            events.append({"eventType": "bidWon", "args": ended["bidsReceived"][0] | {"auctionId": f"a{number}"}})
        money[arm].append(earned)
    write("log.jsonl", "".join(json.dumps(event) + "\n" for event in events))
    found = cli("experiment read log.jsonl --auction first-price --json").json
    assert [arm["revenue"] for arm in found["arms"]] == pytest.approx([np.mean(own) for own in money.values()])
    assert found["lift"] < 0
    assert ("showing-unknown" in codes(found)) == (fate == "a deal wins")
