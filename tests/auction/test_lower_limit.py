"""A lower limit that moves with the ceiling."""

import numpy as np
import pandas as pd
import pytest

import floorwise as fw

COUNT = 3000
RNG = np.random.default_rng(0)
COST = RNG.lognormal(10, 0.5, COUNT)
OFFERS = COST[:, None] * RNG.lognormal(-0.25, 0.15, (COUNT, 3))
ROWS = pd.DataFrame({"auction_id": np.repeat(np.arange(COUNT), 3), "bid": OFFERS.ravel(), "cost": np.repeat(COST, 3)})


def saving(ceiling, limit):
    total = 0.0
    for cost, offers in zip(COST, OFFERS, strict=True):
        valid = sorted(offer for offer in offers if limit * cost <= offer <= ceiling * cost)
        total += cost - [*valid, ceiling * cost][1] if valid else 0.0
    return total / COUNT


def read(**options):
    rows = ROWS.assign(ceiling=ROWS.cost, lower_limit=0.7 * ROWS.cost)
    return fw.read_log(rows, auction="second-price", winner="lowest", floor="ceiling", **options)


@pytest.mark.parametrize(("moves", "limit"), [(None, 0.7 * 0.85), ("yes", 0.7 * 0.85), ("no", 0.7)])
def test_a_lower_ceiling_lets_in_void_bids_only_if_the_limit_moves(moves, limit):
    result = fw.backtest(0.85, read(limit_moves=moves), unsold_value_column="cost", multiple_of="cost")
    assert (result.baseline_revenue, result.revenue) == pytest.approx((saving(1, 0.7), saving(0.85, limit)))
    assert result.verdict == ("adopt" if moves else "experiment")
    assert "ceiling-must-be-told" in [warning.code for warning in result.warnings]


def test_the_best_ceiling_allows_for_the_moving_limit():
    policy = fw.fit(read(limit_moves="yes"), "constant", unsold_value_column="cost", refit=True).policy
    ceiling = policy.predict({"cost": 1})[0]
    assert saving(ceiling, 0.7 * ceiling) >= 0.999 * max(saving(own, 0.7 * own) for own in np.arange(0.7, 1, 0.02))
