import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.rough_markets import RoughMarket
from benchmarks.trials import Week, features_of
from floorwise.core.frames import as_table
from floorwise.learn.arrays import from_arrays
from floorwise.learn.linear.selection import fit_linear
from floorwise.learn.screening import any_feature_moves_prices
from floorwise.simulate.sample import draw


@pytest.mark.parametrize(("market", "method"), [("uniform", "constant"), ("campaigns", "forest")])
def test_it_chooses_what_suits_the_market(market, method):
    sample = draw(market, 8000)
    x = features_of(sample).assign(noise=np.random.default_rng(0).random(8000))
    assert fw.AutoReserve().fit(x, sample.bids).method_ == method


@pytest.mark.parametrize("seed", range(6))
def test_200_auctions_with_nothing_to_gain_get_no_harmful_floor(seed):
    rng = np.random.default_rng(seed)
    x, bids = (
        rng.normal(size=(2200, 8)),
        np.sort(rng.lognormal(0, 1, (2200, 1)) * rng.uniform(0.9, 1, (2200, 2)))[:, ::-1],
    )
    assert fw.AutoReserve().fit(x[:200], bids[:200]).score(x[200:], bids[200:]) > 0.995 * bids[200:, 1].mean()


def test_200_auctions_with_something_to_gain_do_gain():
    week, samples = Week(draw("exchange", 500, 99)), [draw("exchange", 200, seed) for seed in range(5)]
    regrets = week.regrets([fw.AutoReserve().fit(features_of(each), each.bids).predict(week.x) for each in samples])
    assert regrets.max() < 1.001
    assert regrets.mean() < 0.8


def test_linear_wins_where_bids_are_linear():
    rng = np.random.default_rng(0)
    x = rng.random((3000, 5))
    top = x @ [1, 2, 3, 4, 5] + rng.uniform(0, 0.1, 3000)
    assert fw.AutoReserve().fit(x, np.column_stack([top, top / 2])).method_ == "linear"


@pytest.fixture
def linear_sizes(monkeypatch):
    """Lower the size of the contest's sample, and list how many auctions each linear fit is given."""
    sizes = []

    def counted(auctions, *others):
        sizes.append(len(auctions))
        return fit_linear(auctions, *others)

    monkeypatch.setattr("floorwise.learn.contest._MOST_FOR_LINEAR", 1000)
    monkeypatch.setattr("floorwise.learn.contest.fit_linear", counted)
    return sizes


def test_linear_floors_that_win_on_a_sample_learn_from_every_auction(linear_sizes):
    rng = np.random.default_rng(0)
    x = rng.random((3000, 5))
    top = x @ [1, 2, 3, 4, 5] + rng.uniform(0, 0.1, 3000)
    assert fw.AutoReserve().fit(x, np.column_stack([top, top / 2])).method_ == "linear"
    assert linear_sizes == [pytest.approx(1000, abs=100), 3000]


def test_linear_floors_that_lose_on_a_sample_are_not_fitted_again(linear_sizes):
    sample = draw("campaigns", 8000)
    assert fw.AutoReserve().fit(features_of(sample), sample.bids).method_ == "forest"
    assert linear_sizes == [pytest.approx(1000, abs=100)]


@pytest.mark.usefixtures("linear_sizes")
def test_the_samples_depend_on_neither_the_order_of_rows_nor_the_threads(monkeypatch):
    monkeypatch.setattr("floorwise.learn.forest.correction._MOST_ROWS", 3000)
    sample = draw("campaigns", 8000)
    x = features_of(sample)
    monkeypatch.setenv("FLOORWISE_THREADS", "1")
    first = fw.AutoReserve().fit(x, sample.bids)
    monkeypatch.setenv("FLOORWISE_THREADS", "3")
    second = fw.AutoReserve().fit(x[::-1], sample.bids[::-1])
    assert first.scores_ == second.scores_
    assert np.array_equal(first.predict(x), second.predict(x))


def test_features_that_plainly_move_bids_need_only_a_small_lead_over_a_constant():
    market, rng = RoughMarket(90), np.random.default_rng([2000, 14])  # two bidders with heavy tails
    x = market.contexts(2000, rng, (0, 28))
    assert fw.AutoReserve().fit(x, market.bids(x, rng)[:, 0]).method_ == "forest"


def test_one_lucky_column_among_many_is_not_taken_to_move_prices(rng):
    bids = np.sort(rng.lognormal(0, 0.5, (1000, 2)))[:, ::-1]
    noise = as_table(pd.DataFrame(rng.random((1000, 2000))).add_prefix("x"))
    assert not any_feature_moves_prices(from_arrays(noise, bids, None, None, None, 0))


@pytest.mark.parametrize("seed", range(3, 7))
def test_useless_features_do_not_beat_a_constant_that_pays(seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"site": rng.integers(0, 40, 1000).astype(str)} | {f"x{at}": rng.random(1000) for at in range(6)})
    assert fw.AutoReserve().fit(x, np.sort(rng.random((1000, 2)))[:, ::-1]).method_ == "constant"
