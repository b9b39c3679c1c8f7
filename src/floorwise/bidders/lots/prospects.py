"""What a lot can expect at any reserve before it is offered, and the curves that reserves are learned from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.auction.curves import KnottedCurves
from floorwise.bidders.lots.distribution import (
    GRID,
    SHOCKS,
    STEP,
    ValueDistribution,
    locate_on_grid,
    shock_probabilities,
)
from floorwise.bidders.lots.ensemble import ENSEMBLE_SIZE, Ensemble
from floorwise.bidders.lots.likelihood import parameters_by_group
from floorwise.core.arrays import Floats

#: Points that fill the unit cube evenly, for a lot's shock and its two highest values. The number solves x⁴ = x + 1.
_POINTS = (0.5 + np.arange(1, 4097) * 1.2207440846057594 ** -np.arange(1.0, 4.0)[:, None]) % 1
_BUY_NOW_STEP = 0.2  # units: buy-now prices this close share a table
_KNOTS = np.linspace(-5.0, 4.0, 28)  # units about a lot's level
#: What a change of reserve must gain to be worth making, in sds of that gain over the members.
_CAUTION = 0.7


class Prospect(NamedTuple):
    """The chance that a lot sells, the mean of what is paid for it, 0 included, and the mean of its square."""

    sold: Floats
    paid: Floats
    squared: Floats


def prospects(bidding: Ensemble, member: int, reserves: Floats) -> Prospect:
    """Return each lot's prospect under these reserves, which are log prices with the lots on their last axis."""
    levels = bidding.levels
    buy_now = bidding.observations.buy_now
    centre = bidding.centres(member)

    # Lots share a table if they have the same group and a like buy-now price. A complex number sorts such pairs.
    buy_now_step = np.rint((buy_now - centre) / levels.unit / _BUY_NOW_STEP)
    cells, cell = np.unique(levels.group + 1j * np.minimum(buy_now_step, len(GRID)), return_inverse=True)
    cell_buy_now = np.bincount(cell, buy_now - centre) / np.bincount(cell) / levels.unit
    tables = _tabulate(bidding, member, cells.real.astype(np.int64), cell_buy_now)

    # Nothing sells just past the buy-now price, so a reserve that does not pass it must not be blended with there.
    last_step, _ = locate_on_grid(cell_buy_now)
    last_that_sells = np.where(np.isinf(cell_buy_now), np.inf, GRID[last_step])[cell]
    positions = (reserves - centre) / levels.unit
    positions = np.where(reserves <= buy_now, np.minimum(positions, last_that_sells), positions)
    step, along = locate_on_grid(positions)
    step += cell * len(GRID)

    def interpolate(table: Floats) -> Floats:
        return table.take(step) * (1 - along) + table.take(step + 1) * along

    price = bidding.log_scale.prices(centre)
    return Prospect(
        sold=interpolate(tables.sold),
        paid=interpolate(tables.paid) * price,
        squared=interpolate(tables.squared) * price**2,
    )


def _tabulate(bidding: Ensemble, member: int, groups: np.ndarray, buy_now: Floats) -> Prospect:
    """Simulate a lot of each cell, and return its prospect at each position of the grid, in prices over its centre."""
    vector = bidding.members[member]
    distribution = ValueDistribution.of(parameters_by_group(vector)[..., None])
    top_intensity = distribution.draw_next(np.zeros(1), 0, _POINTS[0])
    second_intensity = distribution.draw_next(top_intensity, 1, _POINTS[1])
    shock = np.interp(_POINTS[2], np.cumsum(shock_probabilities(vector)), SHOCKS + STEP / 2)
    top = (shock + distribution.position(top_intensity))[groups]
    second = (shock + distribution.position(second_intensity))[groups]

    is_bought = top >= buy_now[:, None]
    top = np.where(is_bought, buy_now[:, None], top)
    second = np.where(is_bought, buy_now[:, None], second)

    def price(positions: Floats) -> Floats:
        return bidding.log_scale.prices(bidding.levels.unit * np.clip(positions, GRID[0], GRID[-1]))

    def survival(values: Floats, weight: Floats | None = None) -> Floats:
        """Return the mean of weight * (value ≥ t), for each cell and each t of the grid."""
        bins = np.searchsorted(GRID, values, "right") + (len(GRID) + 1) * np.arange(len(groups))[:, None]
        counts = np.bincount(bins.ravel(), None if weight is None else weight.ravel(), (len(GRID) + 1) * len(groups))
        from_the_top = counts.reshape(len(groups), -1)[:, :0:-1]
        return np.cumsum(from_the_top, axis=1)[:, ::-1] / _POINTS.shape[1]

    # The price is the second value if that meets the reserve, and else the reserve.
    sold = survival(top)
    at_reserve = sold - survival(second)
    return Prospect(
        sold=sold,
        paid=survival(second, price(second)) + at_reserve * price(GRID),
        squared=survival(second, price(second) ** 2) + at_reserve * price(GRID) ** 2,
    )


def cautious_curves(bidding: Ensemble, unsold: Floats, offsets: Floats, values: tuple[Floats, Floats]) -> KnottedCurves:
    """Return each lot's mean revenue over the members, less a margin for their disagreement.

    They all agree that today's reserve gains nothing over itself. So the margin is 0 there and grows with the change,
    and on thin evidence the curve peaks where the reserve already is.

    Parameters
    ----------
    unsold : array
        What each lot is worth if it fails, in revenue.
    offsets : array
        A number from [0, 1) for each lot, which shifts its knots, so that many lots' curves add up to a smooth one.
    values : pair of arrays
        One draw of the top two values, from which learners judge the level of prices.
    """
    log_scale = bidding.log_scale
    levels = bidding.levels
    knot_positions = _KNOTS[:, None] + offsets * (_KNOTS[1] - _KNOTS[0])
    knots = log_scale.amounts(levels.level + levels.unit * knot_positions)
    reserves = np.vstack([log_scale.amounts(bidding.observations.reserve), np.zeros(len(offsets)), knots])
    payoff, sold = _cautious_payoffs(bidding, log_scale.of(reserves), unsold)

    order = np.argsort(reserves, axis=0)
    reserves = np.take_along_axis(reserves, order, axis=0)
    payoff = np.take_along_axis(payoff, order, axis=0)
    sold = np.take_along_axis(sold, order, axis=0)

    # Join the knots by straight pieces.
    width = np.diff(reserves, axis=0)
    is_wide = width > 1e-9 * reserves[1:]
    slope = np.diff(payoff, axis=0) / np.where(is_wide, width, np.inf)
    sales = (sold[1:] + sold[:-1]) / 2
    intercept = payoff[1:] - slope * reserves[1:] + unsold * sales

    def drops(pieces: Floats) -> Floats:
        return -np.diff(pieces, axis=0, append=0.0).T

    top, second = values
    return KnottedCurves.of_rows(top, second, reserves[1:].T, drops(intercept), drops(slope), drops(sales))


def _cautious_payoffs(bidding: Ensemble, reserves: Floats, unsold: Floats) -> tuple[Floats, Floats]:
    """Return the mean payoff less its margin, and the chance of a sale. The first row of reserves is today's."""
    sums = np.zeros((3, *reserves.shape))
    for member in range(ENSEMBLE_SIZE):
        prospect = prospects(bidding, member, reserves)
        payoff = bidding.log_scale.revenue(prospect.sold, prospect.paid) - unsold * prospect.sold
        sums[0] += prospect.sold
        sums[1] += payoff
        sums[2] += (payoff - payoff[0]) ** 2

    sold, payoff, squared_gain = sums / ENSEMBLE_SIZE
    gain_sd = np.sqrt(np.maximum(squared_gain - (payoff - payoff[0]) ** 2, 0.0))
    return payoff - _CAUTION * gain_sd, sold
