from dataclasses import replace

import numpy as np
import pytest

import floorwise as fw
from benchmarks.trials import features_of, frame_of, inference_of
from floorwise.core.arrays import mix
from floorwise.simulate.bidding import as_logged, equilibrium_bids
from floorwise.simulate.sample import draw


def read(sample, **options):
    return fw.read_log(frame_of(sample.rows()), auction="first-price", **options)


def codes(result):
    return {notice.code for notice in result.warnings}


@pytest.fixture(scope="module")
def sample():
    return draw("level", 16_000, seed=3)


@pytest.fixture(scope="module")
def log(sample):
    return read(as_logged(sample, 0.0, "adjust"))


@pytest.mark.parametrize("floor", [0.0, 0.3])
def test_simulated_bids_are_the_textbook_equilibrium(floor):
    two = draw("uniform", 500)
    above = two.value > max(floor, 0.01)
    expected = (two.value**2 + floor**2) / (2 * two.value)
    assert equilibrium_bids(two, np.full(500, floor))[above] == pytest.approx(expected[above], rel=1e-6)


def test_simulated_bidders_ignore_adjust_or_catch_on_late():
    two = draw("uniform", 20_000)
    sold = {how: as_logged(two, 0.4, how).bids[:, 0] > 0 for how in ("ignore", "partial", "adjust")}
    assert (sold["ignore"].mean(), sold["adjust"].mean()) == pytest.approx((1 - 0.8**2, 1 - 0.4**2), abs=0.02)
    assert sold["ignore"].mean() < sold["partial"][:2000].mean() < sold["partial"][-2000:].mean() < 0.8


@pytest.mark.parametrize("rivals", ["hidden", "known"])
def test_two_uniform_bidders_values_are_twice_their_bids(rivals):
    found = read(as_logged(draw("uniform", 10_000), 0.0, "adjust"), rivals=rivals)
    ratio = inference_of(found).values().top / found.top
    assert np.quantile(ratio, [0.1, 0.9]) == pytest.approx([2, 2], rel=0.06)


@pytest.mark.parametrize("case", ["plain", "floor", "known", "steps", "top-two"])
def test_recovered_values_are_near_the_true_ones(sample, case):
    bids = as_logged(sample, 0.3 * (case == "floor"), "adjust", case == "known")
    if case == "steps":
        bids = replace(bids, value=np.round(bids.value, 1))
    if case == "top-two":
        rows = features_of(bids).assign(auction_id=bids.ids, top=bids.bids[:, 0], second=bids.bids[:, 1])
        found = fw.read_log(rows, auction="first-price")
    else:
        found = read(bids, rivals="known" if case == "known" else "hidden")
    recovery = inference_of(found)
    truth = sample.bids[np.lexsort((mix(sample.ids.astype(np.uint64)), sample.time)), 1]  # in the log's order
    contested = found.second > 0
    assert np.median(recovery.values().second[contested] / truth[contested]) == pytest.approx(1, abs=0.07)
    assert ("top-two-only" in {notice.code for notice in recovery.findings()}) == (case == "top-two")


@pytest.mark.parametrize(
    "method",
    [
        "constant",
        "linear",
        pytest.param("kernel", marks=pytest.mark.slow),
        "forest",
        pytest.param("auto", marks=pytest.mark.slow),
    ],
)
def test_every_learner_is_told_apart_by_the_two_scenarios(sample, log, method):
    result = fw.fit(log, method)
    test, held = result.backtest, slice(result.policy.training.auctions, None)
    floors = result.policy.predict(features_of(sample)[held])
    before, after = sample.demand.take(held).revenue(np.column_stack([0 * floors, floors])).mean(axis=0)
    assert test.lift < 0 < test.lift_if_bidders_adjust
    assert test.lift_if_bidders_adjust == pytest.approx(after / before - 1, abs=0.04)
    assert (test.verdict, test.reason) == ("experiment", "gain-if-bidders-adjust")
    assert result.policy.advice.verdict == "experiment"
    assert "bids-move-together" not in codes(test)


def test_the_sellers_limits_hold(sample, log):
    result = fw.fit(log, "forest", min_floor=0.2, max_floor=0.9, min_sell_rate=0.8, unsold_value=0.05)
    floors = result.policy.predict(features_of(sample))
    assert 0.2 <= floors.min() < floors.max() <= 0.9
    assert np.mean(sample.bids[:, 0] >= floors) >= 0.78


def test_removing_a_good_floor_replays_as_a_gain_and_is_not_adopted():
    two = draw("uniform", 20_000)
    bids = as_logged(two, 0.5, "adjust", rejected_too=True)
    result = fw.backtest(0, read(bids))
    assert result.lift_interval[0] > 0.1
    assert result.lift_if_bidders_adjust == pytest.approx((1 / 3) / (5 / 12) - 1, abs=0.04)
    assert (result.verdict, result.reason) == ("experiment", "gain-if-bidders-ignore")


def test_a_floor_that_gains_either_way_is_adopted():
    result = fw.backtest(0.2, read(as_logged(draw("uniform", 20_000), 0.0, "adjust")), against=0.9)
    assert result.verdict == "adopt"


def test_a_shock_that_the_log_does_not_show_is_warned_of():
    assert "bids-move-together" in codes(fw.backtest(0.5, read(as_logged(draw("level", 8000, shock=0.3), 0, "adjust"))))


def test_the_real_crawl_is_too_small(shared_data):
    options = {"auction_id": "auctionId,adUnitCode", "bid": "cpm", "currency": "USD", "rate": "EUR=1.1"}
    found = fw.read_log(shared_data / "prebid-crawl" / "bids.csv", auction="first-price", floor="none", **options)
    assert (len(found), fw.fit(found).backtest.reason) == (69, "not-enough-data")


def test_a_single_ceiling_lies_on_the_curve_of_single_ceilings_if_bidders_adjust(cli):
    cli("simulate tenders -n 6000 --auction first-price -o tenders.csv")
    rules = {"auction": "first-price", "winner": "lowest", "unsold_value_column": "outside_cost"}
    result = fw.fit("tenders.csv", "constant", **rules).backtest
    curve = result.detail.curves[0]
    on_the_curve = np.interp(curve.proposed[0], curve.prices, curve.revenue_if_adjusted)
    assert on_the_curve == pytest.approx(result.revenue_if_bidders_adjust, rel=0.01)
