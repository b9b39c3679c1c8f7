"""The curves that are fitted to daily totals, beside naive versions."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from floorwise.totals.fill import FillCurves
from floorwise.totals.panel import Block, solve
from floorwise.totals.revenue import Roles, shapes_at


@pytest.mark.parametrize(("cells", "days"), [(1, 3), (4, 1), (5, 6)])
def test_the_solver_equals_one_large_regression(rng, cells, days):
    def block(count, *shape):
        root = rng.normal(size=(count, count))
        return rng.normal(size=(cells, days, *shape)), root @ root.T + np.eye(count)

    own, shared, first, second = block(3, 3), block(2, 2), block(days), block(days)
    pulls = [rng.normal(size=size) for size in ((cells, 3), 2, days, days)]
    blocks = [
        Block(slopes, pull, precision)
        for (slopes, precision), pull in zip((own, shared, first, second), pulls, strict=True)
    ]
    residual, weight = rng.normal(size=(cells, days)), rng.random((cells, days))
    found = solve(residual, weight, blocks[0], blocks[1], blocks[2:])

    by_day = (np.vstack([np.diag(row) for row in each[0]]) for each in (first, second))
    design = np.hstack([block_diag(*own[0]), shared[0].reshape(-1, 2), *by_day])
    precision = block_diag(*[own[1]] * cells, shared[1], first[1], second[1])
    information = design.T @ (weight.reshape(-1, 1) * design) + precision
    pull = np.concatenate([each.ravel() for each in pulls])
    steps = np.linalg.solve(information, design.T @ (weight * residual).ravel() + precision @ pull)
    assert np.concatenate([found.own.ravel(), found.shared, *found.daily]) == pytest.approx(steps)
    least = np.sqrt(np.linalg.inv(information).diagonal()[: 3 * cells])
    assert (found.draw_errors(rng, 4000)[0].std(axis=2).ravel() > 0.94 * least).all()


def test_the_first_two_shapes_are_second_price_revenue_if_bidders_come_at_random(rng):
    """Draw bidders whose top bid has the fill curve. Their revenue must then follow from that curve alone."""
    own = np.array([[np.log(0.8), 0, 0, 0, 0, 0.3, -0.2, 0.1, 0.4, -0.3, 0.2]])
    fill = FillCurves(np.zeros(1), np.ones(1), own, np.array([0, 0, 0, *[1.1] * 6]), np.zeros(1), np.zeros(1))
    grid = np.linspace(-8, 4, 3000)
    rivals_above = -np.log1p(-0.8 * fill.survival(grid[None])[0])
    arrivals = np.cumsum(rng.exponential(size=(400_000, 2)), axis=1)
    top, second = np.interp(arrivals, rivals_above[::-1], np.exp(grid[::-1]), right=0).T
    floors = np.array([[0, 0.3, 0.7, 1.0, 1.6]])
    gains = [np.mean(np.maximum(second, floor) * (top >= floor) - second) for floor in floors[0]]
    alone = Roles(np.zeros(1, int), np.zeros(1, bool), recovery=np.zeros(1), vendors_stake=np.zeros(1))
    assert shapes_at(fill, alone, floors, 0.0)[0, :, :2].sum(axis=1) == pytest.approx(gains, abs=0.003)
