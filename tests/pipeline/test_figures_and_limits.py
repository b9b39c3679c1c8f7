"""Logs and files of prices that mislead, each of which must give the true figure or withhold ``adopt``."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

FIT = "fit log.csv --auction second-price --json"
IN_DOLLARS = "--currency USD --price-unit cpm"
LOTS = "--auction ascending --floor reserve --multiple-of estimate"
COUNT = 6000
DAY = np.arange(COUNT) * 30 // COUNT
SITE = np.resize(["a", "b"], COUNT)


def bids_of(level=1.0, seed=0):
    """Four bidders, who each come to about half of the auctions."""
    rng = np.random.default_rng(seed)
    bids = np.reshape(level, (-1, 1)) * rng.lognormal(0, 0.5, (COUNT, 4))
    return np.where(rng.random(bids.shape) < 0.5, bids.round(4), np.nan)


@pytest.fixture
def save(cli, by_bid):
    def log(bids, path="log.csv", **columns):
        time = pd.date_range("2026-01-01", "2026-01-31", periods=COUNT + 1)[:-1].to_numpy()
        device = np.resize(["phone", "phone", "desktop", "desktop"], COUNT)
        by_bid(bids, time=time, site=SITE, device=device, **columns).to_csv(path, index=False)

    return log


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def floors_of(path, **columns):
    return fw.load(path).predict(pd.DataFrame(columns))


def test_a_gain_on_cheap_days_is_a_gain_in_money_too(cli, save):
    save(bids_of(np.where(DAY < 21, 1.0, 0.7)), floor=1.2)
    result = cli(f"{FIT} {IN_DOLLARS} --for csv --weight 1000").json
    assert result["lift"] > 0.05
    assert result["monthly_gain"] == pytest.approx(
        (result["revenue"] - result["baseline_revenue"]) * 200 * 30.44, rel=0.01
    )


def test_an_honest_log_that_keeps_its_rejected_bids_has_no_warning(cli, save):
    save(bids_of(), floor=1.5)
    result = cli(f"{FIT} --floor floor --method constant -o model.json").json
    assert (result["verdict"], result["blind_share"], codes(result)) == ("adopt", 0, [])
    assert floors_of("model.json", site=["a"])[0] < 1


@pytest.mark.parametrize("method", ["constant", "rules", "linear"])
def test_no_floor_goes_under_one_that_hides_bids_even_after_a_peak(cli, save, method):
    bids = bids_of(np.where((DAY > 8) & (DAY < 20), 1.6, 1.0))
    save(np.where(bids >= 1.3, bids, np.nan), floor=1.3)
    cli(f"{FIT} --floor floor --method {method} -o model.json")
    assert floors_of("model.json", site=["a", "b"], device=["phone", "desktop"], time="2026-02-01").min() >= 1.3


def test_a_sell_rate_still_holds_when_prices_dip(cli, save):
    save(bids_of(np.where(DAY < 22, 1.0, 0.96)))
    result = cli(f"{FIT} --for csv --min-sell-rate 0.85").json
    assert (result["verdict"], codes(result)) == ("adopt", [])
    assert result["sell_rate"] >= 0.85


def test_a_backtest_with_other_maximums_keeps_the_caps_that_a_fit_learned(cli, save):
    save(np.where((SITE == "a")[:, None] & (np.arange(4) > 1), np.nan, bids_of()))
    cli(f"{FIT} --method linear --min-sell-rate 0.68 --sell-rate-by site -o model.json")
    assert fw.load("model.json").seller.contracts.max_floors
    line = "backtest model.json log.csv --auction second-price --json"
    assert cli(line, "--max-floor", 99).json["sell_rate"] == cli(line).json["sell_rate"]


def test_a_filter_on_bids_keeps_the_auctions_with_none(cli, save):
    save(bids_of())
    plain = cli("backtest 0.8 log.csv --auction second-price --json").json
    filtered = cli("backtest 0.8 log.csv --auction second-price --json --where", "bid < 100").json
    assert (filtered["test_auctions"], filtered["sell_rate"]) == (COUNT, plain["sell_rate"])
    refused = cli("backtest 0.8 log.csv --auction second-price --json --where", "bid > 1").json
    assert "--where" in refused["error"]["message"]


def test_budgets_are_judged_on_all_that_a_campaign_spent(cli, save):
    bids = bids_of()
    ranked = np.sort(np.nan_to_num(bids), axis=1)
    spend = np.bincount(np.nan_to_num(bids).argmax(axis=1), ranked[:, -2]) / 30
    budgets = np.where(np.isnan(bids), np.nan, spend)
    line = "--auction second-price --json --strategy budget"
    save(bids, daily_budget=budgets)
    assert cli(f"backtest 0.3 log.csv {line}").json["verdict"] != "adopt"
    assert cli(f"backtest 0.3 log.csv {line} --where", "site = 'a'").json["verdict"] != "adopt"
    save(bids, daily_budget=2 * budgets)
    assert cli(f"backtest 0.3 log.csv {line}").json["reason"] == "may-be-a-sample"


@pytest.mark.parametrize(
    ("contracts", "option", "expected"),
    [
        ("site,floor,currency\na,1.3,EUR\n*,0.1,EUR", "--rate EUR=2", [2.6, 2.6]),
        ("site,floor,price_unit\na,1300000,micros", "", [1.3, 1.3]),
        ("site,device,floor\na,*,1.1\n*,phone,1.5", "", [1.5, 1.1]),
    ],
)
def test_every_minimum_binds_in_its_own_money(cli, save, write, contracts, option, expected):
    save(bids_of())
    write("contracts.csv", contracts)
    cli(f"{FIT} {IN_DOLLARS} --method constant --min-floor contracts.csv -o model.json {option}")
    assert floors_of("model.json", site="a", device=["phone", "desktop"]).tolist() == pytest.approx(expected)


def test_a_contract_that_cannot_be_applied_is_named(cli, save, write):
    save(bids_of())
    line = f"{FIT} {IN_DOLLARS} --method constant --min-floor contracts.csv"
    write("contracts.csv", "site,floor,currency\na,1.3,EUR")
    assert "--rate" in cli(line).json["error"]["message"]
    write("contracts.csv", "site,floor\nwww.a,1.3")
    result = cli(line).json
    assert (result["verdict"], result["reason"]) == ("keep", "limit-misspelled")
    assert "'www.a'" in result["why"] and "'a'" in result["why"]


def test_one_auction_in_a_stray_currency_is_left_out_and_counted(cli, save):
    bids = bids_of()
    bids[77] = 1.0
    save(bids, currency=np.where(np.arange(COUNT) == 77, "EUR", "USD"))
    audit = cli("audit log.csv --json").json
    assert (audit["auctions"], audit["dropped"]) == (COUNT - 1, {"stray-currency": 4})
    save(bids, currency=np.where(SITE == "a", "EUR", "USD"))
    assert cli("audit log.csv --json").json["error"]["code"] == "mixed-currencies"


@pytest.mark.parametrize("option", ["--top best --second next", "--bids best,next"])
def test_a_valid_status_does_not_say_that_a_bid_under_the_floor_won(cli, option):
    second, top = np.sort(np.nan_to_num(bids_of()), axis=1)[:, -2:].T
    pd.DataFrame({"best": top, "next": second, "floor": 0.8, "status": "valid"}).to_csv("log.csv", index=False)
    result = cli(f"backtest 0.9 log.csv --auction second-price --floor floor --json {option}").json
    assert (result["baseline_sell_rate"], codes(result)) == (pytest.approx(np.mean(top >= 0.8)), [])


@pytest.mark.parametrize(("key", "reason"), [("bidfloor", None), ("house_floors", "floor-in-extension")])
def test_a_floor_in_an_extension_is_read_or_withholds_adopt(cli, key, reason):
    def pair(number, bids):
        imp = {"id": "1", "banner": {"w": 300, "h": 250, "ext": {key: 0.4 if reason is None else {"300x250": "0.4"}}}}
        seats = [{"seat": f"b{at}", "bid": [{"impid": "1", "price": bid}]} for at, bid in enumerate(bids) if bid >= 0.4]
        return {
            "request": {"id": f"r{number}", "at": 2, "imp": [imp]},
            "response": {"id": f"r{number}", "seatbid": seats},
        }

    Path("log.jsonl").write_text("\n".join(json.dumps(pair(*row)) for row in enumerate(bids_of()[:1500])))
    result = cli("backtest 0.4 log.jsonl --json").json
    assert reason in codes(result) if reason else result["lift"] == 0


def test_a_zero_of_unknown_precision_is_no_zero(cli):
    rng = np.random.default_rng(0)
    arm = rng.choice(["new", "control"], 20_000)
    is_unknown = (arm == "control") & (rng.random(len(arm)) < 0.2)
    rows = {"time": pd.date_range("2026-01-01", periods=len(arm), freq="min"), "arm": arm}
    rows |= {"revenue": rng.random(len(arm)) * ~is_unknown, "precision": np.where(is_unknown, "unknown", "precise")}
    pd.DataFrame(rows).to_csv("log.csv", index=False)
    assert cli("experiment read log.csv --revenue revenue --control control --json").json["verdict"] != "adopt"


def save_lots(premium=0.0):
    rng = np.random.default_rng(0)
    estimate = rng.integers(10, 90, 1500) * 10
    second, top = np.sort(estimate * rng.lognormal(0, 0.5, (4, 1500)) * (rng.random((4, 1500)) < 0.5), axis=0)[-2:]
    reserve = 0.4 * estimate
    price = np.where(top >= reserve, np.maximum(second, reserve) * (1 + premium), np.nan).round(2)
    pd.DataFrame({"estimate": estimate, "reserve": reserve, "price": price}).to_csv("lots.csv", index=False)


@pytest.mark.usefixtures("small_ensemble")
def test_prices_that_include_a_premium_are_noticed(cli):
    save_lots(premium=0.26)
    result = cli(f"fit lots.csv {LOTS} --method constant --json").json
    assert (result["verdict"], result["reason"]) == ("keep", "premium-in-price")
    assert "26%" in result["why"]


@pytest.mark.usefixtures("small_ensemble")
def test_a_lot_gets_no_reserve_without_an_estimate_and_none_above_its_buy_now_price(cli, write):
    save_lots()
    write("next.csv", "lot,estimate,buy_now_price\n1,400,100\n2,POA,\n3,,\n4,400,\n")
    cli(f"fit lots.csv {LOTS} --method constant -o model.json")
    predicted = cli("predict model.json next.csv -o predicted.csv --force --json").json
    cli(f"catalogue next.csv lots.csv {LOTS} -o priced.csv")
    assert "no-estimate" in codes(predicted)
    for path in ("predicted.csv", "priced.csv"):
        reserves = pd.read_csv(path).reserve
        assert reserves[0] == 100 < reserves[3]
        assert reserves[1:3].isna().all()


def test_decimal_commas_do_not_split_a_file_with_no_header(cli, write):
    write("log.csv", "".join(f"{row};news;1,{row};0,5\n" for row in range(1, 9)))
    audit = cli("audit log.csv --columns id,site,top,second --top top --second second --json").json
    assert audit["top_sum"] == pytest.approx(11.6)
