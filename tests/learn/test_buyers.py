"""A reserve for each buyer."""

import itertools

import numpy as np
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.auction.bids import Bids
from floorwise.auction.buyer_rules import BUYER_RULES
from floorwise.auction.curves import GainCurves
from floorwise.auction.second_price import SecondPrice
from floorwise.auction.training import TrainingSet
from floorwise.backtesting.learners import METHODS
from floorwise.core.arrays import starts_of
from floorwise.core.columns import Categories, Table
from floorwise.learn.buyers import best_table
from floorwise.policy.seller import Limits
from floorwise.simulate.sample import draw

pytestmark = pytest.mark.usefixtures("no_comparison_forest")


def naive(bids, reserves, rule):
    """Each row of bids has a column for each buyer, with 0 where it is absent."""
    total = 0.0
    for row in bids:
        ranked = sorted(
            ((bid, own) for bid, own in zip(row, reserves, strict=False) if bid and (rule == "lazy" or bid >= own)),
            reverse=True,
        )
        if ranked and ranked[0][0] >= ranked[0][1]:
            total += max(ranked[0][1], ranked[1][0] if len(ranked) > 1 else 0)
    return total / len(bids)


def ragged(bids):
    order = np.argsort(-bids, axis=1)
    amount = np.take_along_axis(bids, order, axis=1)
    return Bids(
        amount[amount > 0],
        starts_of((amount > 0).sum(axis=1)),
        Categories(order[amount > 0].astype(np.int32), [*"abc"]),
    )


def unequal(rng, count):
    return rng.lognormal([0, 0.5, 1], 0.4, (count, 3)) * (rng.random((count, 3)) < 0.7)


@pytest.mark.parametrize("rule", ["lazy", "eager"])
def test_clearing_and_each_bids_curve_equal_a_naive_loop(rng, rule):
    table, reserves = unequal(rng, 300), np.array([0.8, 1.5, 2.4])
    bids, mechanism = ragged(table), SecondPrice(per_buyer=rule)
    own = reserves[bids.bidder.codes]
    assert mechanism.clear_by_bid(bids, own).revenue.mean() == pytest.approx(naive(table, reserves, rule))
    assert mechanism.clear_by_bid(bids, own * 0 + 1.2).revenue == pytest.approx(
        mechanism.clear(bids, np.full(300, 1.2)).revenue
    )
    curves = BUYER_RULES[rule].own_curves(bids, own).take(bids.bidder.codes == 1)
    change = naive(table, [0.8, 2.0, 2.4], rule) - naive(table, reserves, rule)
    assert (curves.earned(2.0) - curves.earned(1.5)).sum() / 300 == pytest.approx(change)


@pytest.mark.parametrize("rule", ["lazy", "eager"])
def test_the_search_against_brute_force(rng, rule):
    shares = []
    for _ in range(25):
        table = unequal(rng, 6)
        bids, ones = ragged(table), np.ones(6)
        auctions = TrainingSet(
            Table(6), GainCurves(bids.top, bids.second), ones, 0 * ones, 0 * ones, np.arange(6, dtype=np.uint64)
        )
        found = naive(table, best_table(auctions, bids, BUYER_RULES[rule], Limits()).floors, rule)
        choices = ([*np.unique(column), np.inf] for column in table.T)
        shares.append(found / max(naive(table, each, rule) for each in itertools.product(*choices)))
    assert (
        shares == pytest.approx([1] * 25)
        if rule == "lazy"
        else np.mean(shares) > 0.99 and 0.9 < min(shares) <= max(shares) < 1 + 1e-9
    )


@pytest.fixture(scope="module")
def frame():
    return frame_of(draw("buyers", 2000).rows())


@pytest.mark.parametrize(
    ("method", "rule"), [*((each, "eager") for each in METHODS), ("constant", "lazy"), ("forest", "lazy")]
)
def test_every_method_beats_one_reserve_and_falls_back_for_strangers(frame, method, rule, tmp_path):
    result = fw.fit(fw.read_log(frame, auction="second-price", per_buyer=rule), method)
    assert result.backtest.verdict == "adopt"
    assert result.backtest.revenue > 1.2 * result.backtest.constant_revenue
    result.policy.save(tmp_path / "model.json")
    poor, rich, new, unnamed = fw.load(tmp_path / "model.json").predict(
        {"device": ["phone"] * 4, "time": ["2026-02-01"] * 4, "bidder": ["buyer-1", "buyer-7", "new", None]}
    )
    assert poor < rich and new == unnamed


def test_a_backtest_remembers_the_rule_and_a_sell_rate_is_met(frame):
    log, later = fw.read_log(frame, auction="second-price"), draw("buyers", 1000, seed=5)
    result = fw.fit(log, "constant", per_buyer="lazy", min_sell_rate=0.85)
    assert result.backtest.sell_rate > 0.83
    table = np.zeros((1000, 8))
    table[later.auction, later.per_bid["bidder"].codes] = later.value
    reserves = result.policy.predict({"bidder": [f"buyer-{each}" for each in range(8)]})
    scored = fw.backtest(result.policy, fw.read_log(frame_of(later.rows()), auction="second-price"))
    assert scored.revenue == pytest.approx(naive(table, reserves, "lazy"))


def test_exports_and_refusals(frame, tmp_path):
    policy = fw.fit(
        fw.read_log(frame, auction="second-price", currency="USD", price_unit="cpm", per_buyer="eager"), "constant"
    ).policy
    for target in ("prebid-js", "prebid-server"):
        with pytest.raises(fw.InputError, match="custom_fields="):
            fw.export(policy, tmp_path / "floors.json", target=target)
        fw.export(policy, tmp_path / "floors.json", target=target, custom_fields="bidder")
        assert fw.load(tmp_path / "floors.json").predict({"bidder": "buyer-5"}) == pytest.approx(
            policy.predict({"bidder": "buyer-5"}), abs=1e-4
        )
    with pytest.raises(fw.InputError, match="bidder="):
        fw.read_log(frame.drop(columns="bidder"), auction="second-price", per_buyer="eager")
