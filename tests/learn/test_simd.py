import numba
import numpy as np
import pytest

from floorwise.core.simd import add_product, add_row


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
