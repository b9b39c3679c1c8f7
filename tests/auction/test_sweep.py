from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import floorwise as fw
from floorwise.auction.buckets import promising_window
from floorwise.auction.sweep import sweep_window

prices = st.one_of(st.integers(0, 5).map(float), st.floats(1e-6, 1e12), st.floats(1, 1.001))
weights = st.one_of(st.just(1.0), st.just(0.0), st.floats(1e-3, 1e3))
auctions = st.lists(st.tuples(prices, prices, weights), min_size=1, max_size=25).filter(
    lambda rows: any(row[2] for row in rows)
)


def arrays(rows):
    first, other, weight = map(np.array, zip(*rows, strict=True))
    return np.maximum(first, other), np.minimum(first, other), weight


def exact_gain(reserve, top, second, weight, gamma):
    """Total surrogate revenue beyond no reserve's, in rational arithmetic."""
    r, g, total = Fraction(reserve), Fraction(gamma), Fraction(0)
    for b1, b2, w in zip(*(map(Fraction, each) for each in (top, second, weight)), strict=True):
        earned = max(r, b2) if r <= b1 else max(((1 + g) * b1 - r) / g, 0) if g else 0
        total += w * (earned - b2)
    return total


def assert_best(reserve, top, second, weight, gamma, cap):
    candidates = {0.0, *top, *second, *((1 + gamma) * top), *([] if cap is None else [cap])}
    gains = {r: exact_gain(r, top, second, weight, gamma) for r in candidates if cap is None or r <= cap}
    best = max(gains, key=gains.get)
    # Rounding is relative to the reserves compared, not to the largest bid in the sample.
    slack = Fraction(1e-14 * max(best, reserve) * weight.sum())
    assert cap is None or reserve <= cap
    assert exact_gain(reserve, top, second, weight, gamma) >= gains[best] - slack


@given(auctions, st.sampled_from([0, 1e-12, 1e-6, 0.001, 0.1, 0.5, 1, 3]), st.none() | prices, st.booleans())
def test_sweep_matches_brute_force(rows, gamma, cap, weighted):
    top, second, weight = arrays(rows)
    weight = weight if weighted else np.ones(len(top))
    found = fw.best_reserve(top, second, gamma, sample_weight=weight if weighted else None, cap=cap)
    assert_best(found.reserve, top, second, weight, gamma, cap)
    assert found.reserve in (*top, cap)
    total = exact_gain(found.reserve, top, second, weight, gamma) + Fraction(float(weight @ second))
    assert found.objective == pytest.approx(float(total) / weight.sum(), rel=1e-9)
    assert found.revenue == pytest.approx(np.average(fw.revenue(found.reserve, top, second), weights=weight))


@given(auctions, st.none() | prices, st.booleans())
def test_bucket_pruning_matches_brute_force(rows, cap, weighted):
    top, second, weight = arrays(rows)
    limit = np.inf if cap is None else cap
    window = promising_window(top, second, weight if weighted else None, limit, chunk=7)
    assert_best(sweep_window(window, 0.0, limit)[0], top, second, weight if weighted else np.ones(len(top)), 0, cap)


@pytest.mark.parametrize("shape", ["lognormal", "cents", "equal", "zeros", "outlier", "huge range"])
def test_pruning_agrees_with_the_full_sweep_on_large_samples(shape):
    rng = np.random.default_rng(3)
    bids = rng.lognormal(0, 9 if shape == "huge range" else 1, (2, 50_000))
    bids = {"cents": bids.round(2), "equal": bids * 0 + 2, "zeros": -0.0 * bids}.get(shape, bids)
    if shape == "outlier":
        bids[0, 1] = 1e12
    top, second = bids.max(axis=0), bids.min(axis=0)
    found, full = fw.best_reserve(top, second), fw.best_reserve(top, second, gamma=1e-300)
    assert (found.reserve, found.revenue) == (full.reserve, pytest.approx(full.revenue))


def test_pruning_leaves_few_bids_to_sort():
    bids = np.random.default_rng(0).lognormal(size=(2, 200_000))
    assert len(promising_window(bids.max(axis=0), bids.min(axis=0), None, np.inf).tops) < 20_000


def test_a_huge_bid_does_not_drown_a_small_gain():
    assert fw.best_reserve([1e12, 1e-6, 3e-6, 3e-6], [1e12, 0, 0, 0], cap=1.0).reserve == 3e-6


@pytest.mark.parametrize("size", [3, 30_000])
@pytest.mark.parametrize(("top", "second"), [(np.nan, 0), (np.inf, 0), (1, -1), (1, 2), (1, np.nan)])
def test_bad_bids_are_refused_by_position(size, top, second):
    tops, seconds = np.ones(size), np.zeros(size)
    tops[2], seconds[2] = top, second
    with pytest.raises(fw.InputError, match="Auction 2 "):
        fw.best_reserve(tops, seconds)


@pytest.mark.parametrize("options", [{"gamma": -1}, {"cap": -1}, {"sample_weight": [0]}, {"sample_weight": [1, 1]}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(fw.InputError):
        fw.best_reserve([1], [0], **options)
