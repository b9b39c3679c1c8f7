"""Tenders."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw

TERMS = {"auction": "second-price", "winner": "lowest"}


def naive_saving(costs, ceiling, elsewhere):
    low, runner_up, *_ = [*sorted(costs[~np.isnan(costs)]), np.inf, np.inf]
    ceiling = min(ceiling, elsewhere)
    return elsewhere - min(runner_up, ceiling) if low <= ceiling else 0.0


@pytest.fixture
def costs(rng):
    return np.where(rng.random((3000, 3)) < 0.6, rng.uniform(50, 110, (3000, 3)), np.nan)


def test_savings_and_the_best_ceiling_equal_a_naive_loop(costs, by_bid):
    log = fw.read_log(by_bid(costs, lower_limit=55.0), **TERMS)
    valid = np.where(costs < 55, np.nan, costs)
    saved = {each: np.mean([naive_saving(row, each, 100) for row in valid]) for each in range(60, 125, 2)}
    result = fw.backtest(80, log, unsold_value=100)
    assert (result.revenue, result.baseline_revenue) == pytest.approx((saved[80], saved[100]))
    assert result.outcomes[0].value == pytest.approx(100 - saved[80])
    assert max(saved.values()) * 0.999 <= result.constant_revenue < 1.02 * max(saved.values())
    assert f"{(costs < 55).sum():,} bids" in log.audit.notes[0].message


def test_a_bidders_lowest_bid_counts_and_the_replay_is_checked_in_real_prices():
    rows = [(1, "a", 90, 0, 85), (1, "a", 70, 1, 85), (1, "b", 85, 0, 85), (2, "b", 60, 1, 95)]
    frame = pd.DataFrame(rows, columns=["auction_id", "bidder", "bid", "won", "paid"]).assign(floor=95)
    check = fw.read_log(frame, **TERMS).audit.replay_check
    assert (check.winners, check.prices) == (1, 1)


def test_the_cost_of_buying_elsewhere_is_needed(costs, by_bid):
    with pytest.raises(fw.InputError, match="buying nothing would always look cheapest"):
        fw.fit(fw.read_log(by_bid(costs), **TERMS))


def test_ceilings_round_up_and_export_as_ceilings(costs, by_bid, tmp_path):
    log = fw.read_log(by_bid(costs), **TERMS)
    exact, stepped = (fw.fit(log, "rules", unsold_value=100, price_step=each).policy for each in (None, 7))
    assert 0 <= stepped.predict({})[0] - exact.predict({})[0] < 7 and stepped.predict({})[0] % 7 == 0
    fw.export(stepped, tmp_path / "ceilings.csv", target="csv")
    assert (tmp_path / "ceilings.csv").read_text().startswith("ceiling,")
    with pytest.raises(fw.InputError, match="ceilings for a buyer"):
        fw.backtest(tmp_path / "ceilings.csv", fw.read_log(by_bid(costs), auction="second-price"))


def test_first_price_tenders_are_never_adopted_from_a_replay(costs, by_bid):
    log = fw.read_log(by_bid(costs), auction="first-price", winner="lowest")
    result = fw.backtest(95, log, against=60, unsold_value=100)
    assert result.lift_interval[0] > 0 and result.verdict == "experiment"


def test_real_tenders_go_from_the_file_to_a_report_in_a_buyers_words(cli, tmp_path):
    line = (
        "fit --auction first-price --winner lowest --auction-id pid --bidder bidder_id --floor reserveprice "
        "--unsold-value-column reserveprice --report report.html"
    )
    path = Path(fw.__file__).parent / "data" / "tsuchiura.csv.xz"
    found, short, full = cli(f"{line} --json", path).json, cli(line, path), cli(f"{line} --verbose", path)
    assert found["verdict"] != "adopt" and found["replay_check"]["winners"] > 0.98
    page = re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", (tmp_path / "report.html").read_text())
    for text in (short.out + short.err, full.out + full.err, page):
        assert not re.findall(r"(?i)(?<![-\w])(?:floors?|revenue|sell rate)\b", text)


def test_a_ceiling_above_the_cost_of_buying_elsewhere_is_never_adopted(costs, by_bid):
    log = fw.read_log(by_bid(costs * 1.3), **TERMS)
    assert fw.backtest(250, log, against=70, unsold_value=100).reason == "ceiling-above-cost"
    for prices in ({"price_ladder": [70, 150]}, {"price_step": 70}):
        assert fw.fit(log, unsold_value=100, **prices).policy.predict({}) == [70]


def test_equal_ceilings_for_each_bidder_save_what_one_does(costs, by_bid, write):
    log = fw.read_log(by_bid(costs), **TERMS)
    tables = (write("own.csv", "bidder,ceiling\nb0,30\n*,30\n"), 30)
    by_bidder, for_all = (fw.backtest(table, log, unsold_value=100).revenue for table in tables)
    assert by_bidder == pytest.approx(for_all)


def test_of_a_firms_two_offers_the_cheaper_counts(write):
    rows = "auction_id,bidder,bid,size,outside_cost\n1,A,80,big,200\n1,A,100,small,200\n1,B,120,big,200\n"
    log = fw.read_log(write("offers.csv", rows), auction="first-price", winner="lowest")
    assert (log.audit.top_sum, log.audit.second_sum) == (80, 120)
    assert fw.backtest(200, log, unsold_value_column="outside_cost").revenue == 120
