import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.cli.demo import timber_log
from floorwise.replay.holdout import held_out


def read(rows, **options):
    return fw.read_log(rows, auction="second-price", **options)


@pytest.fixture(scope="module")
def result(exchange):
    return fw.fit(read(exchange))


def test_the_latest_auctions_are_held_out(result):
    training, backtest = result.policy.training, result.backtest
    assert training.last_time < backtest.first_time
    assert (training.auctions, backtest.test_auctions) == (6000, 2000)
    assert backtest.baseline_revenue < backtest.constant_revenue < backtest.revenue < backtest.ceiling_revenue
    assert result.policy.advice.verdict == "adopt"


def test_the_saved_model_is_the_one_scored(result, exchange):
    later = read(exchange[exchange.time >= result.backtest.first_time[:-1]])
    again = fw.backtest(result.policy, later)
    assert (again.revenue, again.lift_interval, again.verdict) == (
        result.backtest.revenue,
        result.backtest.lift_interval,
        "adopt",
    )
    refitted = fw.fit(read(exchange), refit=True)
    assert (refitted.backtest.gain, refitted.policy.training.auctions) == (result.backtest.gain, 8000)
    assert fw.backtest(refitted.policy, later).reason == "seen-in-training"


def test_held_out_bids_play_no_part_in_the_model(result, exchange):
    late = exchange.time >= result.backtest.first_time[:-1]
    changed = fw.fit(read(exchange.assign(bid=exchange.bid * np.where(late, 0.1, 1))))
    assert changed.policy.model.model_dump() == result.policy.model.model_dump()
    assert (changed.backtest.verdict, changed.policy.advice.verdict) == ("keep", "keep")


def test_shuffled_rows_and_other_thread_counts_give_the_same(result, exchange, monkeypatch):
    monkeypatch.setenv("FLOORWISE_THREADS", "3")
    assert fw.fit(read(exchange.sample(frac=1, random_state=0))) == result


def test_without_ids_or_times_the_split_still_repeats():
    bids = np.sort(np.random.default_rng(0).random((1000, 2)).round(2))
    rows = pd.DataFrame({"top": bids[:, 1], "second": bids[:, 0]})
    first = fw.fit(read(rows), "constant")
    assert fw.fit(read(rows[::-1]), "constant") == first
    assert fw.fit(read(rows * 1000), "constant").backtest.lift == pytest.approx(first.backtest.lift)
    assert fw.fit(read(rows), "constant", seed=1).backtest != first.backtest


def test_equal_times_stay_together():
    days = ["2026-01-01"] * 6 + ["2026-01-02"] * 4
    log = read(pd.DataFrame({"top": 1, "second": 0, "time": days}))
    assert held_out(log, 0.25, 0)(log.auctions).sum() == 4
    log = read(pd.DataFrame({"top": 1, "second": 0, "time": days[:1] * 8}))
    assert held_out(log, 0.25, 0)(log.auctions).sum() == 2


def test_a_suspected_leak_blocks_adopt_until_the_user_decides(exchange):
    rows = exchange.assign(outcome=exchange.groupby("auction_id").bid.transform("max"))
    assert fw.fit(read(rows), "constant").backtest.reason == "possible-leak"
    assert fw.fit(read(rows, exclude="outcome"), "constant", against=0).backtest.verdict == "adopt"
    assert read(rows, features="outcome").audit.warning("possible-leak") is None


@pytest.mark.parametrize("count", [1, 2, 60])
def test_tiny_logs_say_so(exchange, count):
    rows = exchange[exchange.auction_id < exchange.auction_id.min() + count]
    assert fw.fit(read(rows)).backtest.reason == "not-enough-data"


def test_timber_read_as_second_price_leaves_nothing_to_gain():
    log = timber_log(auction="second-price")
    assert (len(log), log.audit.rows) == (16_469, 60_758)
    assert "7203" in log.audit.warnings[0].message
    backtest = fw.fit(log).backtest
    assert (backtest.verdict, backtest.reason) == ("keep", "no-gain")
    assert backtest.constant_reserve < 1e7  # it does not chase the freak bid


def test_a_very_wide_log_is_fitted_on_the_columns_that_matter(rng):
    x = pd.DataFrame(rng.random((1500, 150))).add_prefix("x")
    top = rng.lognormal(x.x149, 0.3)
    features = fw.fit(read(x.assign(top=top, second=top / 3)), "linear").policy.features
    assert (len(features) <= 100, "x149" in features) == (True, True)
