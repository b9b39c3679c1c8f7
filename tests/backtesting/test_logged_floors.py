import numpy as np
import pytest

import floorwise as fw
from benchmarks.trials import Week, features_of
from floorwise.simulate.sample import draw


def run_under_floors(free_share, count=24_000, free_where=None):
    """A market run under floors far above the best ones, whose log shows no bid under them."""
    sample = draw("level", count)
    rows = features_of(sample)
    usual = np.where(rows.device == "phone", 2.5, 2.0)
    free = np.random.default_rng(0).random(count) < free_share if free_where is None else free_where(rows)
    floor = np.where(free, 0, usual)
    shown = sample.bids * (sample.bids >= floor[:, None])
    return fw.read_log(rows.assign(top=shown[:, 0], second=shown[:, 1], floor=floor), auction="second-price")


@pytest.fixture(scope="module")
def week():
    return Week(draw("level", 3000, 1, first_day=28))


def codes(result):
    return {notice.code for notice in (*result.notes, *result.warnings)}


def test_with_no_free_slice_nothing_is_claimed_for_lower_floors():
    log = run_under_floors(0)
    assert log.audit.blind_auctions == (log.second == 0).sum()
    result = fw.backtest(0.7, log)
    assert result.lift < 0
    assert result.blind_share > 0.7
    assert {"blind-traffic", "logged-floors"} <= codes(result)
    assert fw.fit(log, "constant").policy.predict({"any": 1}) >= 2


@pytest.mark.parametrize(("method", "regret"), [("constant", 0.62), ("linear", 0.15), ("forest", 0.15)])
def test_a_free_slice_lets_floors_fall_and_measures_the_gain(week, method, regret):
    result = fw.fit(run_under_floors(0.1), method)
    floors = result.policy.predict(week.x)
    assert week.regrets([floors])[0] < regret
    ours, usual = week.sample.demand.revenue(
        np.column_stack([floors, np.where(week.x.device == "phone", 2.5, 2)])
    ).mean(0)
    low, high = result.backtest.lift_interval
    assert 0 < low < ours / usual - 1 < high
    assert (result.backtest.verdict, result.backtest.blind_share) == ("adopt", 0)
    assert "floor-free-slice" in codes(result.backtest)


def test_a_segment_without_floors_is_no_random_slice():
    result = fw.backtest(0.7, run_under_floors(0, free_where=lambda rows: rows.site == "site-0"))
    assert "floor-free-slice" not in codes(result)
    assert result.blind_share > 0.5
