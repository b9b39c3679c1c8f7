"""Only a mechanism knows its rules: one that is defined here works everywhere."""

from dataclasses import dataclass

import numpy as np
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.auction.bids import Bids
from floorwise.auction.first_price import FirstPrice
from floorwise.auction.mechanism import BidColumn, Mechanism
from floorwise.auction.sales import Sales, top_bid_wins
from floorwise.auction.second_price import SecondPrice
from floorwise.backtesting.learners import METHODS
from floorwise.simulate.sample import draw

pytestmark = pytest.mark.usefixtures("no_comparison_forest")


@dataclass(frozen=True)
class SoftFloor(Mechanism):
    """Under the soft floor, the winner pays its own bid. Above it, at least the soft floor."""

    name = "soft-floor"
    soft: float = 1.0

    def clear(self, bids, reserves):
        price = np.minimum(bids.top, np.maximum(self.soft, np.maximum(reserves, bids.second)))
        return top_bid_wins(bids, reserves, price)

    def kinks(self, bids):
        return [bids.top, bids.second, np.minimum(self.soft, bids.top)]


def by_hand(floors, top, second):
    return np.where((top >= floors) & (top > 0), np.minimum(top, np.maximum(0.2, np.maximum(floors, second))), 0).mean()


@pytest.mark.parametrize("method", METHODS)
def test_a_new_mechanism_gets_a_fit_a_backtest_and_a_report(exchange, tmp_path, method):
    result = fw.fit(fw.read_log(exchange, auction=SoftFloor(0.2)), method)
    later = fw.read_log(frame_of(draw("exchange", 3000, seed=2).rows()), auction=SoftFloor(0.2))
    result.policy.save(tmp_path / "model.json")
    scored = fw.backtest(tmp_path / "model.json", later)
    assert scored.revenue == pytest.approx(by_hand(result.policy.predict(later.columns), later.top, later.second))
    assert (scored.auction, scored.lift > 0) == ("soft-floor", True)
    if method == "constant":
        fw.write_report(result, tmp_path / "report.html")
        assert "soft-floor auctions" in (tmp_path / "report.html").read_text()


def test_its_best_constant_is_exact_in_memory_and_in_parts(exchange):
    whole, parts = (fw.read_log(exchange, auction=SoftFloor(0.2), memory_limit=limit) for limit in ("4GB", "3MB"))
    best = max(by_hand(floor, whole.top, whole.second) for floor in whole.top)
    earned = [fw.backtest(fw.fit(log, "constant", refit=True).policy, whole).revenue for log in (whole, parts)]
    assert earned == [pytest.approx(best), pytest.approx(best, rel=1e-3)]


@pytest.mark.parametrize("mechanism", [SoftFloor(3), SecondPrice(), SecondPrice(0.5), FirstPrice()])
def test_gain_curves_equal_clearing(rng, mechanism):
    second, top = np.sort(rng.integers(0, 7, (2, 500)), axis=0).astype(float)
    bids = Bids.from_top_two(top, second)
    for reserves in rng.integers(0, 16, (10, 500)) / 2:
        curves, sales = mechanism.gain_curves(bids), mechanism.clear(bids, reserves)
        assert (curves.earned(reserves), curves.sold(reserves) * 1.0) == (
            pytest.approx(sales.revenue, abs=1e-9),
            pytest.approx(sales.sold),
        )


@dataclass(frozen=True)
class UniformPrice(Mechanism):
    """So many units go to the highest bids, each for its quantity. All pay the best bid that is not filled in full."""

    name = "uniform-price"
    supply: float = 10.0

    def bid_columns(self):
        return [BidColumn("quantity", "quantity")]

    def merit(self, amount, numbers):
        return None  # all of a bidder's bids count

    @property
    def depth(self):
        return int(self.supply) + 1

    def clear(self, bids, reserves):
        wanted = np.nan_to_num(bids.numbers["quantity"], nan=self.supply) * (bids.amount >= reserves[bids.auction])
        before = np.append(0.0, np.cumsum(wanted))
        units = np.clip(self.supply - (before[:-1] - before[bids.starts[bids.auction]]), 0, wanted)
        price = reserves.copy()
        np.maximum.at(price, bids.auction[units < wanted], bids.amount[units < wanted])
        winners = np.flatnonzero(units)
        return Sales(bids, winners, price[bids.auction[winners]], units[winners], units[winners] / self.supply)


def uniform_price_by_hand(offers, reserve, supply=10):
    left, price = supply, reserve
    for bid, quantity in sorted(offers, reverse=True):
        if bid >= reserve:
            price = max(price, bid) if quantity > left else price
            left -= min(quantity, left)
    return price * (supply - left)


@pytest.mark.parametrize("method", METHODS)
def test_a_sale_of_many_units_in_which_a_bidder_has_several_bids(rng, by_bid, method):
    size = rng.integers(0, 2, 3000)
    bids, quantity = rng.lognormal(size[:, None], 0.4, (3000, 4)), rng.integers(1, 4, (3000, 4))
    frame = by_bid(bids, False, quantity=quantity, size=np.array(["small", "large"])[size])
    log = fw.read_log(frame.assign(bidder=np.tile(list("aabb"), 3000)), auction=UniformPrice())
    result = fw.fit(log, method)
    floors = result.policy.predict(frame.groupby("auction_id")[["size"]].first())
    earned = [
        uniform_price_by_hand(zip(*offers, strict=True), floor)
        for *offers, floor in zip(bids, quantity, floors, strict=True)
    ]
    assert fw.backtest(result.policy, log).revenue == pytest.approx(np.mean(earned))
    assert (result.backtest.verdict, log.audit.repeat_bids) == ("adopt", 0)


@dataclass(frozen=True)
class LearnedSoftFloor(Mechanism):
    """The reserve is the soft floor. Every item sells, and a winner under it pays a share of its own bid."""

    name = "learned-soft-floor"

    def clear(self, bids, reserves):
        price = np.where(bids.top >= reserves, np.maximum(reserves, bids.second), 0.4 * bids.top)
        return top_bid_wins(bids, np.zeros(len(bids)), price)


@pytest.mark.parametrize("method", METHODS)
def test_a_soft_floor_that_is_itself_learned(exchange, method):
    log = fw.read_log(exchange, auction=LearnedSoftFloor()).take(np.arange(2500))

    def earned(floors):
        return np.where(log.top >= floors, np.maximum(floors, log.second), 0.4 * log.top).mean()

    policy = fw.fit(log, method, refit=True).policy
    scored = fw.backtest(policy, log)
    assert scored.revenue == pytest.approx(earned(policy.predict(log.columns)))
    assert scored.revenue >= 0.995 * max(map(earned, log.top[::3]))
    assert scored.sell_rate == scored.baseline_sell_rate


def test_a_mechanism_whose_curves_are_wrong_is_refused(exchange):
    class Forgetful(SoftFloor):
        def kinks(self, bids):
            return [bids.top]

    with pytest.raises(fw.InputError, match="gain curves of Forgetful differ from its clear"):
        fw.fit(fw.read_log(exchange, auction=Forgetful(0.2)))
