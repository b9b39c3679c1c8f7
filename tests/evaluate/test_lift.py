from functools import partial

import numpy as np
import pytest

from benchmarks.intervals import market, rare_loss, rates, true_lift
from floorwise.replay.intervals import Paired, gain_interval, spreads, totals


def pairs(earned, baseline):
    nothing = np.zeros(len(earned))
    return Paired(earned, baseline, nothing > 0, nothing, nothing)


def interval(found, day=None):
    day = np.zeros(len(found.earned), int) if day is None else day
    whole = totals(found, day, day.max() + 1)
    return gain_interval(whole, spreads(found, whole))


def test_with_plenty_of_light_data_it_is_the_normal_interval():
    difference = np.random.default_rng(0).normal(0.1, 1, 100_000)
    gain, low, high = interval(pairs(5 + difference, np.full(100_000, 5.0)))
    assert [gain - low, high - gain] == pytest.approx([1.96 * np.sqrt(100_000)] * 2, rel=0.02)


def test_equal_policies_have_no_gain_and_no_doubt():
    earned = np.arange(10.0)
    assert interval(pairs(earned, earned), np.arange(10)) == (0, 0, 0)


def test_unseen_lost_sales_are_not_taken_for_a_gain():
    _, adopted, _, plain = rates(partial(rare_loss, count=200, rate=0.005), 0.0, runs=200)
    assert adopted <= 0.02
    assert plain > 0.25


def test_days_are_blocks():
    covered, _, plain, _ = rates(partial(market, count=3000, floor=0.8, shock=0.3, days=10), true_lift(0.8, 0.3), 200)
    assert covered >= 0.9
    assert plain < 0.8
