from functools import partial

import numpy as np
import pytest
from scipy import stats

from benchmarks.intervals import market, rare_loss, rates, true_lift
from floorwise.replay.intervals import PairedEarnings, daily_spread, daily_totals, gain_interval, residual_moments


def pairs(earned, baseline):
    nothing = np.zeros(len(earned))
    return PairedEarnings(earned, baseline, nothing > 0, nothing, nothing)


def interval(found, day=None):
    day = np.zeros(len(found.earned), int) if day is None else day
    whole = daily_totals(found, day, day.max() + 1)
    return gain_interval(whole, residual_moments(found, whole))


def test_with_plenty_of_light_data_it_is_the_normal_interval():
    difference = np.random.default_rng(0).normal(0.1, 1, 100_000)
    gain, low, high = interval(pairs(5 + difference, np.full(100_000, 5.0)))
    assert [gain - low, high - gain] == pytest.approx([1.96 * np.sqrt(100_000)] * 2, rel=0.02)


def test_equal_policies_have_no_gain_and_no_doubt():
    earned = np.arange(10.0)
    assert interval(pairs(earned, earned), np.arange(10)) == (0, 0, 0)


def test_the_interval_is_the_same_in_a_unit_whose_cubes_overflow():
    earned, baseline = np.random.default_rng(0).random((2, 50))
    huge = interval(pairs(1e120 * earned, 1e120 * baseline))
    assert np.divide(huge, 1e120) == pytest.approx(interval(pairs(earned, baseline)))


def test_unseen_lost_sales_are_not_taken_for_a_gain():
    _, adopted, _, plain = rates(partial(rare_loss, count=200, rate=0.005), 0.0, runs=200)
    assert adopted <= 0.02
    assert plain > 0.25


def test_days_are_blocks():
    covered, _, plain, _ = rates(partial(market, count=3000, floor=0.8, shock=0.3, days=10), true_lift(0.8, 0.3), 200)
    assert covered >= 0.9
    assert plain < 0.8


def gamma_limit(sizes, level, unseen=0.0):
    mean, variance = sum(sizes) + unseen, sum(size**2 for size in sizes) + unseen**2
    return stats.gamma.ppf(level, mean**2 / variance, scale=variance / mean) - sum(sizes) if mean else 0.0


def naive_interval(found, day, slump):
    """The method as the manual states it, one auction at a time."""
    base = found.baseline.sum()
    gain = found.earned.sum() - base
    shares = found.baseline / base if base else np.full(len(day), 1 / len(day))
    plain = found.earned - found.baseline - gain * shares
    kinds = {(is_up, flipped): [] for is_up in (True, False) for flipped in (True, False)}
    for residual, share, flipped in zip(plain, shares, found.flipped, strict=True):
        kinds[residual > 0, flipped].append(abs(residual) / max(1 - share, 0.1))

    def typical(sizes):
        return sum(size**3 for size in sizes) / (sum(size**2 for size in sizes) or 1.0)

    below = above = 0.0
    for (is_up, flipped), sizes in kinds.items():
        unseen = max(typical(sizes), typical(found.to_win if is_up == flipped else found.at_risk))
        more, fewer = gamma_limit(sizes, 0.975, unseen), gamma_limit(sizes, 0.025)
        below += (fewer if is_up else more) ** 2
        above += (more if is_up else fewer) ** 2

    days = len(set(day))
    if days >= 7:
        t = stats.t.ppf(0.975, days - 1)
        by_day = [plain[day == one].sum() / max(1 - shares[day == one].sum(), 0.1) for one in set(day)]
        between = t**2 * sum(np.square(by_day)) * (days - 1) / days - 1.959964**2 * sum(plain**2)
        below += max(between, 0) + (t * slump / days) ** 2
        above += max(between, 0)
    return gain, gain - np.sqrt(below), gain + np.sqrt(above)


@pytest.mark.parametrize("seed", range(40))
def test_the_interval_equals_a_naive_one(seed):
    rng = np.random.default_rng(seed)
    count = rng.choice([8, 60])
    day = np.arange(count) % rng.choice([1, 6, 7, 8])
    baseline = rng.lognormal(0, 1, count) * rng.choice([0, 1, 1, 1e-3])
    baseline[0] *= rng.choice([1, 1000])
    earned = baseline * rng.uniform(0, 2, count) + rng.random(count) * rng.choice([1, 10]) ** (day % 2)
    stakes = rng.lognormal(1, 1, (2, count)) * rng.integers(2, size=(2, 1))
    found = PairedEarnings(earned, baseline, rng.random(count) < 0.3, *stakes)
    whole = daily_totals(found, day, 10)
    assert gain_interval(whole, residual_moments(found, whole), 5.0) == pytest.approx(
        naive_interval(found, day, 5.0), rel=1e-5
    )


@pytest.mark.parametrize(
    ("days", "spread"),
    [
        ([[1, 3], [5, 7], []], np.sqrt(7)),  # the mean squares are 16 between days and 2 within, for days of two
        ([[0, 0, 3], [7]], np.sqrt(12)),
        ([[0, 0], [1, 1], [2, 2]], 1),
        ([[1, 3], [2, 2]], 0),
        ([[1, 9]], 0),
        ([[1], [9]], 0),
    ],
)
def test_the_spread_between_days_leaves_out_sampling_noise(days, spread):
    sums = (np.array([np.sum(np.power(values, power)) for values in days], float) for power in range(3))
    assert daily_spread(*sums) == pytest.approx(spread)
