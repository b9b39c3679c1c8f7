"""Only a mechanism knows its rules: one that is defined here works everywhere."""

import ast
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.apps.simulate.sample import draw
from floorwise.auction.bids import Bids
from floorwise.auction.first_price import FirstPrice
from floorwise.auction.mechanism import Mechanism, top_bid_wins
from floorwise.auction.mechanisms import MECHANISMS
from floorwise.auction.second_price import SecondPrice
from floorwise.pipeline.fit import METHODS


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


def test_only_mechanisms_name_a_kind_of_auction():
    for path in Path(fw.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Compare):
                assert not any(getattr(each, "value", None) in list(MECHANISMS) for each in ast.walk(node)), path
