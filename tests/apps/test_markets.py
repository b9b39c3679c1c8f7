import numpy as np
import pytest

import floorwise as fw
from floorwise.simulate.markets import MARKETS
from floorwise.simulate.sample import draw


def test_two_uniform_bidders_match_the_textbook():
    demand = draw("uniform", 3).demand
    assert demand.best_reserves() == pytest.approx(0.5, abs=1e-5)
    assert demand.revenue(np.array([0, 0.5, 2])) == pytest.approx([1 / 3, 5 / 12, 0], abs=1e-9)


@pytest.mark.parametrize("market", MARKETS)
def test_formula_matches_the_drawn_bids_and_no_reserve_beats_the_best(market):
    sample = draw(market, 3000, seed=5)
    best = sample.demand.best_reserves()
    tried = best[:, None] * [1, 0, 0.5, 0.98, 1.02, 2]
    expected = sample.demand.revenue(tried)
    assert (expected <= expected[:, :1] * (1 + 1e-4)).all()
    for floors, mean in zip(tried.T, expected.T, strict=True):
        error = (fw.revenue(floors, *sample.bids.T) - mean) / expected[:, 0]
        assert abs(error.mean()) < 4 * error.std() / np.sqrt(len(error)) + 1e-5


def test_a_seed_repeats_and_another_does_not():
    first, again, other = (draw("exchange", 50, seed).bids for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
