import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import floorwise as fw

every_learner = pytest.mark.parametrize(
    "learner", [fw.ConstantReserve, fw.LinearReserve, fw.ForestReserve, fw.AutoReserve], ids=lambda each: each.__name__
)


def lone_bids(count, seed=0):
    """One bidder, uniform from 0 to 1 or to 2. The best floor is halfway from the unsold value to that."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"most": rng.choice([1.0, 2.0], count), "worth": rng.choice([0.0, 0.6], count)})
    return x, np.column_stack([x.most * rng.random(count), np.zeros(count)])


@given(
    st.integers(0, 10**6), st.sampled_from([None, 0.3, 0.5]), st.sampled_from([None, 1.5]), st.sampled_from([None, 4.5])
)
def test_constant_is_exact_under_every_limit(seed, rate, lowest, highest):
    rng = np.random.default_rng(seed)
    second, top = np.sort(rng.integers(0, 8, (2, 12)), axis=0).astype(float)
    top[:6] += 2
    x, bids = {"worth": rng.integers(0, 6, 12)}, np.column_stack([top, second])
    model = fw.ConstantReserve(unsold_value_column="worth", min_sell_rate=rate, min_floor=lowest, max_floor=highest)
    prices = np.arange(lowest or 0, (highest or 11) + 0.01, 0.25)
    allowed = [r for r in prices if np.mean((top >= r) & (top > 0)) >= (rate or 0)]
    assert model.fit(x, bids).score(x, bids) == pytest.approx(
        max(np.where((top >= r) & (top > 0), np.maximum(r, second), x["worth"]).mean() for r in allowed)
    )


@every_learner
def test_range(learner):
    x, bids = lone_bids(3000)
    floors = learner(min_floor=0.6, max_floor=0.7).fit(x, bids).predict(x)
    assert 0.6 <= floors.min() <= floors.max() <= 0.7


@pytest.mark.parametrize("learner", [fw.LinearReserve, fw.ForestReserve, fw.AutoReserve])
def test_unsold_value_raises_floors_to_where_theory_says(learner):
    x, bids = lone_bids(12_000)
    for options, worth in (({"unsold_value": 0.6}, 0.6), ({"unsold_value_column": "worth"}, x.worth)):
        floors = learner(**options).fit(x, bids).predict(x)
        assert np.abs(floors - (x.most + worth) / 2).mean() < 0.08


@every_learner
@pytest.mark.parametrize("unsold", [None, 0.6])
def test_sell_rate_is_met_on_new_auctions_without_much_slack(learner, unsold):
    model = learner(min_sell_rate=0.85, unsold_value=unsold).fit(*lone_bids(6000))
    x, bids = lone_bids(40_000, 1)
    assert 0.84 < np.mean(bids[:, 0] >= model.predict(x)) < 0.88


@pytest.mark.parametrize("learner", [fw.LinearReserve, fw.ForestReserve])
def test_a_sell_rate_between_two_price_clusters_wastes_little(learner):
    rng = np.random.default_rng(0)
    top = np.where(rng.random(8000) < 0.5, rng.uniform(1, 1.2, 8000), rng.uniform(3, 3.1, 8000))
    x, bids = rng.random((8000, 1)), np.column_stack([top, 0 * top])
    exact = fw.ConstantReserve(min_sell_rate=0.6).fit(x, bids).score(x, bids)
    model = learner(min_sell_rate=0.6).fit(x, bids)
    assert model.score(x, bids) > 0.97 * min(exact, 1.0)
    assert np.mean(top >= model.predict(x)) > 0.59


@every_learner
def test_half_life_favours_recent_auctions(learner):
    x, bids = lone_bids(4000)
    time = np.datetime64("2026-01-01") + np.arange(4000) * np.timedelta64(1, "m")
    bids[:3000] *= 3
    floors = [learner(half_life=half).fit(x, bids, time=time).predict(x).mean() for half in (None, "3h")]
    assert floors[1] < 1.05 < 1.2 < floors[0]


@every_learner
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"min_floor": 2, "max_floor": 1}, "above max_floor="),
        ({"min_floor": 1, "min_sell_rate": 0.5}, "cannot be met"),
        ({"min_sell_rate": 80}, "fraction"),
        ({"unsold_value": -1}, "at least 0"),
        ({"unsold_value_column": "wroth"}, "Did you mean 'worth'"),
        ({"half_life": "7d"}, "time="),
        ({"half_life": "7"}, "unit"),
    ],
)
def test_limits_that_cannot_be_met(learner, options, words):
    with pytest.raises(fw.InputError, match=words):
        learner(**options).fit(*lone_bids(100))


def test_the_backtest_honours_the_limits():
    log = fw.read_log(pd.DataFrame({"top": [5, 2] * 200, "second": [1, 1] * 200}), auction="second-price")
    assert fw.backtest(4, log, unsold_value=1.5).revenue == (4 + 1.5) / 2
    assert fw.backtest(4, log, max_floor=2).revenue == 2
    assert fw.backtest(4, log, min_sell_rate=0.8).reason == "limit-not-met"
