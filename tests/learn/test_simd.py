import numba
import numpy as np
import pytest

from floorwise.core.simd import add_product, add_row
from floorwise.learn.forest.demand import _arrivals
from floorwise.policy.demand import DemandModel


@numba.njit
def scaled(into, source):
    add_row(into, 1, source, 2, -0.3)


@numba.njit
def multiplied(into, first, second):
    add_product(into, 1, first, 0, second, 2)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_rows_add_up_exactly_as_in_numpy_and_nothing_else_is_touched(precision):
    rng = np.random.default_rng(0)
    for width in range(21):
        first, second = rng.normal(size=(2, 3, width)).astype(np.float32)
        into = rng.normal(size=(3, width + 2)).astype(precision)
        expected = into.copy()
        expected[1, :width] += first[2] * np.float32(-0.3)
        expected[1, :width] += first[0] * second[2]
        scaled(into, first)
        multiplied(into, first, second)
        assert np.array_equal(into, expected)


def test_a_table_that_lies_otherwise_in_memory_is_refused():
    with pytest.raises(numba.TypingError):
        scaled(np.zeros((3, 4)), np.ones((3, 4), np.float32, order="F"))


def test_the_slopes_of_arrivals_are_those_of_the_likelihood():
    rng = np.random.default_rng(0)
    rates, weight = rng.uniform(0.1, 1, 12), rng.uniform(0.5, 2, 30).astype(np.float32)
    knot, share = DemandModel(rates=rates, knots=4, prices=np.empty(0), coarse_of=np.zeros(1, np.uint8)).between
    logits, start = rng.normal(size=(30, 4)), rng.uniform(0, 11.9, 30)
    cells, watched = rng.integers(-1, 12, (30, 2)).astype(np.int32), np.clip(np.arange(1, 13) - start[:, None], 0, 1)

    def means(logits):
        return rates * ((1 - share) * np.exp(logits[:, knot]) + share * np.exp(logits[:, knot + 1]))

    def likelihood(logits):
        seen = np.log(np.take_along_axis(means(logits), cells, 1)) * (cells >= 0)
        return weight * (seen.sum(axis=1) - (means(logits) * watched).sum(axis=1))

    slope, _, expected = _arrivals(np.exp(logits).astype(np.float32), knot, share, rates, cells, start, weight)
    steps = np.array([likelihood(logits + step) - likelihood(logits - step) for step in 1e-5 * np.eye(4)]).T
    assert slope == pytest.approx(steps / 2e-5, abs=1e-4)
    assert expected == pytest.approx(weight @ (means(logits) * watched), rel=1e-5)
