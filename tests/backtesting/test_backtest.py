import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.auction.bids import Bids
from floorwise.auction.payoff import Payoff
from floorwise.auction.second_price import SecondPrice
from floorwise.backtesting.figures.statement import at_each_end
from floorwise.replay.replay import Replay, for_all
from floorwise.simulate.sample import draw


def log_of(repeat=100, options=None, **columns):
    return fw.read_log(
        pd.DataFrame({k: v * repeat for k, v in columns.items()}), auction="second-price", **options or {}
    )


def codes(result):
    return [notice.code for notice in (*result.notes, *result.warnings)]


def test_figures_by_hand():
    result = fw.backtest(3, log_of(top=[5, 4, 2, 0], second=[4, 0, 1, 0]))
    assert (result.baseline, result.revenue, result.baseline_revenue) == ("no-reserve", 7 / 4, 5 / 4)
    assert (result.lift, result.sell_rate, result.baseline_sell_rate) == (0.4, 0.5, 0.75)
    assert (result.constant_reserve, result.constant_revenue, result.ceiling_revenue) == (2, 2, 11 / 4)
    assert (result.lift_interval[0] > 0, result.test_auctions) == (True, 400)


def test_weights_increment_and_against():
    log = log_of(top=[5, 4], second=[4.8, 1], n=[3, 1], options={"weight": "n", "increment": 0.5})
    result = fw.backtest(0, log, against=2)
    assert (result.revenue, result.baseline_revenue, result.reason) == ((15 + 1.5) / 4, (15 + 2) / 4, "no-gain")


def test_logged_floors_are_the_baseline():
    result = fw.backtest(3, log_of(top=[5, 4], second=[0, 0], floor=[2, 2]))
    assert (result.baseline, result.baseline_revenue, result.lift) == ("logged-floors", 2, 0.5)


def test_a_baseline_that_earns_nothing_has_no_lift():
    result = fw.backtest(1, log_of(top=[5, 4], second=[0, 0]))
    assert (result.lift, result.lift_interval, result.verdict) == (None, None, "keep")


def test_too_little_data_is_keep():
    result = fw.backtest(3, log_of(repeat=50, top=[5, 4], second=[1, 1]))
    assert (result.verdict, result.reason) == ("keep", "not-enough-data")


def test_no_gain_is_claimed_over_a_baseline_that_the_log_cannot_show():
    result = fw.backtest(2, log_of(top=[5, 0], second=[0, 0], floor=[2, 2]), against=0)
    assert (result.verdict, result.blind_share) == ("keep", 1)
    assert "blind-traffic" in codes(result)


def test_hidden_bids_never_make_the_real_gain_smaller_than_the_claimed():
    rng = np.random.default_rng(0)
    floor, ours, theirs, unsold, *bids = rng.integers(0, 7, (6, 50_000)).astype(float)
    top, second = np.max(bids, axis=0), np.min(bids, axis=0)
    seen = Bids.from_top_two(top * (top >= floor), second * (second >= floor))
    pairs = Replay(SecondPrice(), seen, floor, Payoff(unsold), np.ones(len(top))).compare(
        for_all(ours), for_all(theirs)
    )
    own, other = (np.where((r <= top) & (top > 0), np.maximum(r, second), unsold) for r in (ours, theirs))
    slack = own - other - (pairs.earned - pairs.baseline)
    assert slack.min() > -1e-9
    assert not slack[np.minimum(ours, theirs) >= floor].any()


@pytest.fixture(scope="module")
def fitted(exchange):
    return fw.fit(fw.read_log(exchange, auction="second-price", currency="USD", price_unit="cpm"), "linear").policy


def test_training_auctions_cannot_say_adopt(fitted, exchange):
    later = frame_of(draw("exchange", 6000, seed=2, first_day=28).rows())
    early = exchange[exchange.time < "2026-01-08"]
    seen = [
        exchange.sample(frac=1, random_state=0),
        early,
        pd.concat([early, later]),
        exchange.assign(auction_id=-exchange.auction_id),
    ]
    for rows in seen:
        result = fw.backtest(fitted, fw.read_log(rows, auction="second-price"))
        assert (result.verdict, result.reason) == ("keep", "seen-in-training")
    same_days = frame_of(draw("exchange", 6000, seed=3).rows())
    for rows in (later.rename(columns={"time": "when"}), same_days.rename(columns={"time": "when"})):
        assert fw.backtest(fitted, fw.read_log(rows, auction="second-price", time="when")).reason == "currency-unstated"
        stated = fw.read_log(rows, auction="second-price", time="when", currency="USD", price_unit="cpm")
        assert fw.backtest(fitted, stated).verdict == "adopt"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"currency": "EUR"}, "currency-mismatch"),
        ({"price_unit": "item"}, "price-unit-mismatch"),
        ({"auction": None}, "missing-auction-type"),
    ],
)
def test_a_mismatch_is_an_error(fitted, exchange, options, code):
    with pytest.raises(fw.InputError) as caught:
        fw.backtest(fitted, fw.read_log(exchange, **{"auction": "second-price"} | options))
    assert caught.value.code == code


def test_few_days_are_said(exchange):
    assert "few-days" in codes(
        fw.backtest(1, fw.read_log(exchange[exchange.time < "2026-01-07"], auction="second-price"))
    )
    assert "few-days" not in codes(fw.backtest(1, fw.read_log(exchange, auction="second-price")))


def test_a_backtest_reads_a_dataframe_as_a_fit_does(exchange):
    log = fw.read_log(exchange, auction="second-price")
    assert fw.backtest(0.5, exchange, auction="second-price").to_dict() == fw.backtest(0.5, log).to_dict()
    with pytest.raises(fw.InputError, match="already read"):
        fw.backtest(0.5, log, auction="second-price")


def test_a_limit_named_by_a_path_has_its_codes_read_as_they_are_written(write):
    log = write("log.csv", "site,top,second\n" + "007,5,1\n7,5,1\n" * 100)
    contracts = write("contracts.csv", "site,floor\n007,3\n")
    by_path, by_name = (
        fw.backtest(0, log, auction="second-price", min_floor=own) for own in (contracts, str(contracts))
    )
    assert by_path.to_dict() == by_name.to_dict()


def test_segments_are_ranked_by_money_in_a_weighted_log():
    log = log_of(site=["a", "b"], top=[5, 5], second=[1, 2], n=[1, 100], options={"weight": "n"})
    ranked = at_each_end(fw.backtest(3, log, by="site").segments, 1)
    assert [segment.name for segment in ranked] == ["b", "a"]
