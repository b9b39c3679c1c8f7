"""The model of an ascending auction's bidders, against salerooms that share no code with it."""

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.salerooms import Saleroom
from floorwise.bidders.lots.distribution import (
    GRID,
    PARAMETERS,
    SHOCKS,
    STEP,
    CensoringPatterns,
    Parameter,
    ValueDistribution,
    shock_matrix,
    shock_probabilities,
)
from floorwise.bidders.lots.scenarios import fit_ensemble
from floorwise.policy.seller import Seller
from floorwise.replay.problem import pose

pytestmark = pytest.mark.usefixtures("no_comparison_forest")


def read(frame, **options):
    return fw.read_log(frame, auction="ascending", **{"floor": "opening"} | options)


def stated(log, multiple, **terms):
    return fw.backtest(multiple, log, multiple_of="estimate", **terms)


def true_lift(house, multiple, today):
    lots = house.lots(200_000, 2)
    return lots.hammer(multiple * lots.estimate).sum() / lots.hammer(today * lots.estimate).sum() - 1


def assert_holds(scenario, truth, widest):
    low, high = scenario.lift_interval
    assert low <= truth <= high and high - low < widest


@pytest.mark.parametrize("dispersion", [0.0, 1.0, 2.0])
def test_the_laws_chances_are_those_of_a_plain_simulation(dispersion):
    terms = np.zeros(PARAMETERS)
    terms[[Parameter.LOG_BIDDERS, Parameter.DISPERSION, Parameter.SHOWN]] = np.log(4), dispersion, 1
    terms[[Parameter.HIDDEN_VARIANCE, Parameter.HIDDEN_TAIL, Parameter.BENDS + 1]] = 0.3, 0.4, 0.3
    rng, count = np.random.default_rng(0), 200_000
    bidders = {0: np.full(count, 4), 1: rng.poisson(4, count), 2: rng.negative_binomial(4, 0.5, count)}[dispersion]
    law = ValueDistribution.of(terms[:, None, None])
    values = np.where(np.arange(24) < bidders[:, None], law.position(4 * rng.random((count, 24))), -np.inf)
    chances = shock_probabilities(terms)
    values += rng.choice(SHOCKS, count, p=chances / chances.sum())[:, None]
    top, second, third = -np.sort(-values)[:, :3].T
    assert (second[bidders > 1].mean(), second[bidders > 1].std()) == pytest.approx((0, 1), abs=0.04)

    at = len(GRID) // 2 + 8
    place, near = GRID[at], lambda values, place, width: (np.abs(values - place) < width / 2) / width
    expected = {
        (0, np.inf, 0): top < place,
        (-1, np.inf, 0): top >= place,
        (-2, np.inf, 0): second >= place,
        (1, np.inf, 0): (top >= place) & (second < place),
        (1, 0.8, 0): (top >= place) & (top < place + 0.8) & (second < place),
        (1, np.inf, -0.4): (top >= place) & (second < place + 0.4),
        (1, 0, 0): near(top, place, 4 * STEP),
        (2, np.inf, 0): near(second, place, 4 * STEP),
        (2, 0.8, 0): near(second, place, 4 * STEP) * (top < second + 0.8),
        (2, np.inf, 0.8): near(second, place, 4 * STEP) * (third < second - 0.8),
        (3, np.inf, 0.8): near(second, place, 4 * STEP) * near(third, np.maximum(second, -99) - 0.8, 4 * STEP),
    }
    seen, headroom, depth = np.array(list(expected)).T[:, :, None]
    found = law.likelihoods(CensoringPatterns(seen.astype(int), headroom, depth)) @ shock_matrix(terms)
    assert found[:, at] == pytest.approx([own.mean() for own in expected.values()], rel=0.05)


def test_a_draw_past_the_last_of_rare_and_crowded_bidders_does_not_overflow():
    terms = np.zeros(PARAMETERS)
    terms[[Parameter.LOG_BIDDERS, Parameter.DISPERSION]] = -4, 6
    law = ValueDistribution.of(terms[:, None])
    uniform = np.linspace(1e-4, 1 - 1e-4, 10_000)
    top = law.draw_next(np.zeros(1), 0, uniform)
    second = law.draw_next(top, 1, uniform[::-1])
    assert np.isfinite(second).all()
    no_bidder = (1 + law.k * law.bidders) ** (-1 / law.k)
    assert np.mean(law.position(top) == -np.inf) == pytest.approx(no_bidder[0], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("shock", "is_fixed"), [(0.4, False), (0.0, False), (0.25, True)])
def test_the_interval_holds_the_lift_of_higher_and_of_lower_reserves(shock, is_fixed):
    house = Saleroom(3, shock, is_fixed)
    past = house.lots(6000, 1)
    log = read(past.results(0.8 * past.estimate))
    for multiple in (0.6, 1.0):
        assert_holds(stated(log, multiple).scenarios[0], true_lift(house, multiple, 0.8), 0.08)


def test_a_large_hidden_shock_is_found_and_lowers_the_reserves():
    house = Saleroom(1, 0.4, False)
    past, future = house.lots(6000, 1), house.lots(100_000, 2)
    log = read(past.results(0.8 * past.estimate))
    assert np.median(fit_ensemble(pose(log, Seller())).shock_sds) == pytest.approx(0.4, abs=0.06)
    reserves = fw.fit(log, "rules", multiple_of="estimate").policy.predict(future.catalogue)
    assert np.mean(reserves / future.estimate) < 0.75
    assert future.hammer(reserves).sum() > 1.01 * future.hammer(0.8 * future.estimate).sum()


def test_on_thin_evidence_reserves_stay_near_todays():
    def multiple(seed):
        past = Saleroom(seed, 0.3, False).lots(120, 1)
        result = fw.fit(read(past.results(0.7 * past.estimate)), "constant", multiple_of="estimate")
        return result.policy.predict({"estimate": 1})[0]

    assert np.median([abs(multiple(seed) - 0.7) for seed in range(3)]) < 0.05


def test_reserves_that_varied_at_random_show_what_lower_ones_earn_with_no_model():
    house = Saleroom(4, 0.4, False)
    past = house.lots(20_000, 1)
    multiples = np.where(np.random.default_rng(0).random(20_000) < 0.1, 0.6, 1.0)
    result = stated(read(past.results(multiples * past.estimate)), 0.6)
    truth = (1 + true_lift(house, 0.6, 1.0)) / (1 + 0.1 * true_lift(house, 0.6, 1.0)) - 1
    model, shown = result.scenarios
    assert shown.name == "reserves-varied" and result.lift == shown.lift > 0
    assert_holds(shown, truth, 0.07)
    assert_holds(model, truth, 0.04)


def test_reserves_that_a_specialist_chose_are_no_test():
    house = Saleroom(4, 0.1, False)
    lots, rng = house.lots(12_000, 1), np.random.default_rng(0)
    condition = rng.lognormal(0, 0.25, 12_000)
    lots.values[:] *= condition[:, None]
    reserves = 0.7 * condition * lots.estimate
    result = stated(read(lots.results(reserves)), 0.7)
    assert result.scenarios[1].name == "worst-case" and "reserves-not-random" in [own.code for own in result.notes]
    truth = lots.hammer(0.7 * lots.estimate).sum() / lots.hammer(reserves).sum() - 1
    assert result.scenarios[0].lift == pytest.approx(truth, abs=0.005) and truth < 0


def test_losing_bids_settle_what_prices_leave_open():
    house = Saleroom(6, 0.4, True)
    lots = house.lots(4000, 1)
    opening = 0.05 * lots.estimate
    results = lots.results(opening).assign(auction_id=np.arange(4000))
    bids = np.column_stack([results.hammer, lots.values[:, 1:] * (1 - 1e-9)])
    history = pd.concat(results.assign(bidder=at, bid=bids[:, at]) for at in range(3)).query("bid >= opening")
    by_prices, by_bids = (fit_ensemble(pose(read(frame), Seller())).shock_sds for frame in (results, history))
    assert by_bids.mean() == pytest.approx(0.4, abs=0.05) and by_bids.std() < by_prices.std() / 2


def test_a_log_with_no_unsold_lots_is_taken_to_lack_them():
    lots = Saleroom(2, 0.1, False).lots(10_000, 1)
    sold = lots.values[:, 0] >= 0.5 * lots.estimate
    result = stated(read(lots.results(0.5 * lots.estimate)[sold]), 0.8)
    assert_holds(
        result.scenarios[0], lots.hammer(0.8 * lots.estimate).sum() / lots.hammer(0.5 * lots.estimate).sum() - 1, 0.16
    )


@pytest.mark.parametrize("last_bid", ["top", "second"])
@pytest.mark.parametrize("has_status", [False, True])
def test_bids_under_a_secret_reserve_show_what_a_lower_one_would_earn(last_bid, has_status):
    house = Saleroom(2, 0.2, False)
    lots = house.lots(4000, 1)
    frame = lots.results(0.2 * lots.estimate).assign(secret=1.3 * lots.estimate)
    hammer = lots.hammer(frame.secret)
    failed_at = lots.values[:, 0] * (frame.hammer > 0) if last_bid == "top" else frame.hammer
    frame = frame.assign(hammer=np.where(hammer > 0, hammer, failed_at))
    if has_status:
        frame["status"] = np.where(hammer > 0, "sold", "reserve not met")
    log = read(frame, secret_reserve="secret")
    result = stated(log, 0.8)
    assert "secret" not in log.audit.features and result.baseline_sell_rate == pytest.approx(np.mean(hammer > 0))
    assert result.scenarios[0].lift == pytest.approx(
        lots.hammer(0.8 * lots.estimate).sum() / hammer.sum() - 1, abs=0.025
    )
    assert result.verdict == "experiment"


@pytest.mark.usefixtures("small_ensemble")
def test_a_column_of_reserves_above_the_opening_price_is_a_secret_one():
    frame = pd.DataFrame({"opening": 10, "reserve": [50, 50, 50, np.nan], "hammer": [70, 50, 40, 20]})
    log = read(frame)
    assert fw.backtest(0, log).baseline_revenue == 35 and log.audit.warning("secret-reserve-found")
    assert fw.backtest(0, read(frame, secret_reserve="none")).baseline_revenue == 45


@pytest.mark.parametrize("is_history", [False, True])
def test_a_lot_that_is_bought_outright_gains_nothing_from_a_reserve(is_history):
    lots, future = (Saleroom(2, 0.1, False).lots(*sample) for sample in ((5000, 1), (200_000, 2)))
    is_bought = lots.values[:, 0] >= lots.estimate

    def hammer(lots, multiple):
        return np.where(lots.values[:, 0] >= lots.estimate, lots.estimate, lots.hammer(multiple * lots.estimate))

    frame = lots.results(0.4 * lots.estimate).assign(hammer=hammer(lots, 0.4), buy_now_price=lots.estimate)
    if is_history:
        frame = frame.assign(auction_id=np.arange(5000), bidder="a", bid=frame.hammer.where(frame.hammer > 0))
        rivals = frame[~is_bought & (frame.hammer > frame.opening)].assign(bidder="b", bid=lambda own: own.bid - 1e-6)
        frame = pd.concat([frame, rivals])
    result = stated(read(frame), 0.9)
    assert result.verdict == "keep" and result.reason == "no-gain"
    assert_holds(result.scenarios[0], hammer(future, 0.9).sum() / hammer(future, 0.4).sum() - 1, 0.04)


@pytest.mark.usefixtures("small_ensemble")
def test_a_buy_now_price_that_bids_pass_is_refused():
    lots = Saleroom(2, 0.1, False).lots(400, 1)
    frame = lots.results(0.4 * lots.estimate).assign(buy_now_price=lots.estimate)
    assert stated(read(frame), 0.5).reason == "replay-mismatch"


def test_a_reverse_auction_is_the_same_auction_for_a_buyer():
    def tenders(count, seed):
        rng = np.random.default_rng(seed)
        cost = rng.lognormal(10, 0.5, count)
        offers = cost[:, None] * rng.lognormal(-0.25, 0.15, (count, 10)) * rng.lognormal(0, 0.08, (count, 1))
        low, second = np.sort(np.where(np.arange(10) < rng.poisson(2, count)[:, None], offers, np.inf))[:, :2].T
        return cost, lambda ceilings: np.where(low <= ceilings, np.minimum(second, ceilings), np.nan)

    cost, price = tenders(5000, 0)
    frame = pd.DataFrame({"cost": cost, "ceiling": cost, "price": price(cost)})
    result = fw.fit(read(frame, floor="ceiling", winner="lowest"), "constant", unsold_value_column="cost", holdout=0.5)
    assert result.backtest.verdict == "experiment" and "ceilings" in result.backtest.why
    assert result.backtest.baseline_sell_rate == pytest.approx(frame.price.notna().mean(), abs=0.02)
    cost, price = tenders(200_000, 1)
    ours, today, *others = (
        np.nansum(cost - price(own))
        for own in (result.policy.predict({"cost": cost}), *(multiple * cost for multiple in (1, 0.75, 0.8, 0.85, 0.9)))
    )
    assert ours - today > 0.9 * (max(others) - today)
    assert_holds(result.backtest.scenarios[0], ours / today - 1, 0.3)


def test_bid_steps_are_not_taken_for_a_lack_of_bidders_under_the_reserve():
    house = Saleroom(7, 0.3, False, "gamma", has_steps=True)
    past = house.lots(6000, 1)
    assert_holds(stated(read(past.results(past.estimate)), 0.7).scenarios[0], true_lift(house, 0.7, 1.0), 0.09)
