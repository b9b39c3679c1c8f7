import numpy as np
import pytest

from floorwise.experiments.sequences import ArmDays, boundary, pooled, split_fits


def summary(revenue, day, arm, cluster=None):
    count = len(revenue)
    return ArmDays.of(
        revenue, np.zeros(count), np.ones(count), day, arm, 2, np.arange(count) if cluster is None else cluster
    )


def test_one_day_is_the_usual_difference_of_means():
    rng = np.random.default_rng(0)
    revenue, arm = rng.exponential(size=20_000), rng.integers(2, size=20_000)
    found = summary(revenue, 0 * arm, arm).contrast(1, 0)
    assert found.lift == pytest.approx(revenue[arm == 1].mean() / revenue[arm == 0].mean() - 1)
    assert found.error == pytest.approx((2 / 10_000) ** 0.5, rel=0.05)


def test_shares_that_change_with_prices_fake_no_lift():
    day, arm = np.repeat([0, 1], 1000), np.arange(2000) % 10 >= np.repeat([9, 1], 1000)
    assert summary(1.0 + day, day, arm.astype(int)).contrast(1, 0).lift == pytest.approx(0)


def test_slots_of_one_page_count_as_one_draw():
    rng = np.random.default_rng(0)
    revenue, arm, page = rng.exponential(size=3000), rng.integers(2, size=3000), np.repeat(np.arange(3000), 4)
    single, repeated = summary(revenue, 0 * arm, arm), summary(revenue[page], 0 * page, arm[page], page)
    assert repeated.contrast(1, 0) == pytest.approx(single.contrast(1, 0))


def test_the_boundary_holds_at_every_look_together():
    steps = np.arange(1, 501)
    scores = np.abs(np.random.default_rng(0).normal(size=(4000, 500)).cumsum(axis=1)) / steps**0.5
    assert 0.02 < (scores > [boundary(each / 7, 0.05) for each in steps]).any(axis=1).mean() <= 0.05


def test_split():
    arm, page = (np.random.default_rng(0).random(20_000) < 0.1).astype(int), np.repeat(np.arange(20_000), 10)
    assert split_fits(arm[page], page, np.array([0.9, 0.1]), 1.0)
    assert not split_fits(arm, np.arange(20_000), np.array([0.88, 0.12]), 1.0)


def test_pooling_moves_a_thin_segment_and_spares_a_sure_one():
    found = pooled(np.array([0.1, 0.12, -0.1, 3.0]), np.array([1e-5, 1e-5, 1e-5, 9.0]))
    assert found == pytest.approx([0.1, 0.12, -0.1, 0.04], abs=0.01)
