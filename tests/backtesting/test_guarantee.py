import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise import bounds
from floorwise.simulate.sample import draw


@pytest.fixture(scope="module")
def rows():
    return pd.DataFrame(draw("uniform", 20_000).bids, columns=["top", "second"]).assign(x=np.arange(20_000) % 7 + 1)


def read(rows, **options):
    return fw.read_log(rows, auction="second-price", **options)


@pytest.mark.parametrize(
    ("size", "max_bid", "best"), [(20_000, 10, bounds.empirical_bernstein), (100, 1, bounds.hoeffding)]
)
def test_the_better_held_out_bound_is_named_and_delta_is_split(rows, size, max_bid, best):
    part = rows[:size]
    expected = best(fw.revenue(0.5, part.top, part.second), max_bid=max_bid, delta=0.025)
    found = fw.backtest(0.5, read(part), max_bid=max_bid).bound
    assert (found.name, found.value, found.delta) == (expected.name, pytest.approx(expected.value), 0.05)
    assert 0 < found.value < 5 / 12


def test_on_training_data_only_theorem_1_for_a_constant_applies(rows):
    log = read(rows)
    constant = fw.backtest(fw.fit(log, "constant").policy, log, max_bid=1).bound
    assert (constant.name, 0.3 < constant.value < 5 / 12) == ("Theorem 1", True)
    linear = fw.backtest(fw.fit(log, fw.LinearReserve(solver="ridge")).policy, log, max_bid=1)
    assert (linear.bound, "bound-refused" in [notice.code for notice in linear.warnings]) == (None, True)


def test_weights_and_bids_above_the_limit_are_refused(rows):
    assert fw.backtest(0.5, read(rows, weight="x"), max_bid=1).bound is None
    with pytest.raises(fw.InputError, match="has a bid of"):
        fw.backtest(0.5, read(rows), max_bid=0.9)


def test_the_command_says_when_a_bound_is_empty(rows, cli):
    rows.to_csv("log.csv", index=False)
    assert "earn at least 0.40" in cli("backtest 0.5 log.csv --auction second-price --max-bid 1").out
    assert "says nothing" in cli("backtest 0.5 log.csv --auction second-price --max-bid 1e6").out
