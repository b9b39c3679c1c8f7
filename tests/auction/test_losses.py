import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import floorwise as fw
from floorwise.auction.curves import GainCurves, revenue_curve
from floorwise.auction.losses import loss, loss_parts, surrogate, surrogate_parts

price = st.integers(0, 8).map(float) | st.floats(1e-3, 100)
bids = st.tuples(price, price).map(lambda pair: (np.array([max(pair)]), np.array([min(pair)])))
reserves, gammas = st.floats(-5, 150) | price, st.floats(0.01, 2)


def test_revenue_by_hand():
    assert fw.revenue([0, 2, 3, 5, 5.01], [5] * 5, [2] * 5).tolist() == [2, 2, 3, 5, 0]
    assert fw.revenue(1, [0, 4], [0, 0]).tolist() == [0, 1]


def test_revenue_refuses_a_column_that_would_broadcast():
    with pytest.raises(fw.InputError, match="shape"):
        fw.revenue(np.ones((3, 1)), np.ones(3), np.zeros(3))


@given(reserves, bids)
def test_loss_is_l1_plus_l2(reserve, pair):
    assert sum(loss_parts(reserve, *pair)) == pytest.approx(loss(reserve, *pair))


@given(reserves, bids, gammas)
def test_surrogate_is_u_minus_v_and_below_the_loss(reserve, pair, gamma):
    u, v = surrogate_parts(reserve, *pair, gamma)
    assert u - v == pytest.approx(surrogate(reserve, *pair, gamma), abs=1e-9)
    assert surrogate(reserve, *pair, gamma) <= loss(reserve, *pair)


@given(reserves, reserves, bids, gammas)
def test_u_and_v_are_convex(left, right, pair, gamma):
    ends = np.add(surrogate_parts(left, *pair, gamma), surrogate_parts(right, *pair, gamma)) / 2
    assert (np.array(surrogate_parts((left + right) / 2, *pair, gamma)) <= ends + 1e-9).all()


@given(reserves, bids, gammas, st.sampled_from([0.25, 8.0]))
def test_surrogate_is_homogeneous(reserve, pair, gamma, t):
    scaled = surrogate(t * reserve, t * pair[0], t * pair[1], gamma)
    assert scaled == pytest.approx(t * surrogate(reserve, *pair, gamma))


@given(st.lists(st.tuples(price, price, st.floats(0.1, 5)), min_size=1, max_size=30))
def test_formula_a1_equals_direct_averaging(rows):
    first, other, weight = np.array(rows).T
    top, second = np.maximum(first, other), np.minimum(first, other)
    prices = np.concatenate([[0], top, second, top + 0.5])
    direct = [np.average(fw.revenue(r, top, second), weights=weight) for r in prices]
    sold = [np.average((top >= r) & (top > 0), weights=weight) for r in prices]
    assert revenue_curve(prices, top, second, weight) == pytest.approx(direct, abs=1e-9)
    assert GainCurves(top, second).total_sold(prices, weight) / weight.sum() == pytest.approx(sold)
