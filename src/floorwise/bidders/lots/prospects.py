"""What a lot can expect at any reserve before it is offered, and the curves that reserves are learned from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.auction.curves import KnottedCurves
from floorwise.bidders.lots.bidding import ACCOUNTS, Bidding
from floorwise.bidders.lots.law import GRID, SHOCKS, STEP, Law, on_grid, shock_chances
from floorwise.bidders.lots.likelihood import terms_of
from floorwise.core.arrays import Floats

#: Points that fill the unit cube evenly, for a lot's shock and its two strongest values. The number solves x⁴ = x + 1.
_POINTS = (0.5 + np.arange(1, 4097) * 1.2207440846057594 ** -np.arange(1.0, 4.0)[:, None]) % 1
_BUY_NOW_STEP = 0.2  # units: buy-now prices this close share a table
_KNOTS = np.linspace(-5.0, 4.0, 28)  # units about a lot's level
#: What a change of reserve must gain to be worth making, in sds of that gain over the accounts.
_CAUTION = 0.7


class Prospect(NamedTuple):
    """The chance that a lot sells, the mean of what is paid for it, 0 included, and the mean of its square."""

    sold: Floats
    paid: Floats
    squared: Floats


def prospects(bidding: Bidding, account: int, reserves: Floats) -> Prospect:
    """Return each lot's prospect under these reserves, which are strengths with the lots on their last axis."""
    levels = bidding.levels
    centre = bidding.centres(account)
    buy_now = np.rint((bidding.sightings.buy_now - centre) / levels.unit / _BUY_NOW_STEP)
    cells, cell = np.unique(levels.group + 1j * np.minimum(buy_now, len(GRID)), return_inverse=True)
    limits = np.bincount(cell, bidding.sightings.buy_now - centre) / np.bincount(cell) / levels.unit
    tables = _tables(bidding, account, cells.real.astype(np.int64), limits)
    # Nothing sells just past the buy-now price, so a reserve that does not pass it must not be blended with there.
    last_that_sells = np.where(np.isinf(limits), np.inf, GRID[on_grid(limits)[0]])[cell]
    places = (reserves - centre) / levels.unit
    step, along = on_grid(np.where(reserves <= bidding.sightings.buy_now, np.minimum(places, last_that_sells), places))
    step += cell * len(GRID)
    sold, paid, squared = (table.take(step) * (1 - along) + table.take(step + 1) * along for table in tables)
    price = bidding.strengths.prices(centre)
    return Prospect(sold, paid * price, squared * price**2)


def _tables(bidding: Bidding, account: int, groups: np.ndarray, buy_now: Floats) -> Prospect:
    """Simulate a lot of each cell, and return its prospect at each place of the grid, in prices over its centre's."""
    law = Law.of(terms_of(bidding.accounts[account])[..., None])
    reach = law.next_reach(np.zeros(1), 0, _POINTS[0])
    shock = np.interp(_POINTS[2], np.cumsum(shock_chances(bidding.accounts[account])), SHOCKS + STEP / 2)
    top, second = ((shock + law.place(own))[groups] for own in (reach, law.next_reach(reach, 1, _POINTS[1])))
    is_bought = top >= buy_now[:, None]
    top, second = (np.where(is_bought, buy_now[:, None], values) for values in (top, second))

    def price(places: Floats) -> Floats:
        return bidding.strengths.prices(bidding.levels.unit * np.clip(places, GRID[0], GRID[-1]))

    def reaching(values: Floats, weight: Floats | None = None) -> Floats:
        bins = np.searchsorted(GRID, values, "right") + (len(GRID) + 1) * np.arange(len(groups))[:, None]
        counts = np.bincount(bins.ravel(), None if weight is None else weight.ravel(), (len(GRID) + 1) * len(groups))
        return np.cumsum(counts.reshape(len(groups), -1)[:, :0:-1], axis=1)[:, ::-1] / _POINTS.shape[1]

    sold = reaching(top)
    lone = sold - reaching(second)
    paid, squared = (reaching(second, price(second) ** power) + lone * price(GRID) ** power for power in (1, 2))
    return Prospect(sold, paid, squared)


def cautious_curves(bidding: Bidding, unsold: Floats, offsets: Floats, values: tuple[Floats, Floats]) -> KnottedCurves:
    """Return each lot's mean revenue over the accounts, less a margin for their disagreement.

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
    strengths = bidding.strengths
    levels = bidding.levels
    knots = strengths.amounts(levels.level + levels.unit * (_KNOTS[:, None] + offsets * (_KNOTS[1] - _KNOTS[0])))
    reserves = np.vstack([strengths.amounts(bidding.sightings.reserve), np.zeros(len(offsets)), knots])
    as_strengths = strengths.of(reserves)
    sums = np.zeros((3, *reserves.shape))
    for account in range(ACCOUNTS):
        prospect = prospects(bidding, account, as_strengths)
        payoff = strengths.revenue(prospect.sold, prospect.paid) - unsold * prospect.sold
        sums[0] += prospect.sold
        sums[1] += payoff
        sums[2] += (payoff - payoff[0]) ** 2
    sold, payoff, squared_gain = sums / ACCOUNTS
    payoff -= _CAUTION * np.sqrt(np.maximum(squared_gain - (payoff - payoff[0]) ** 2, 0.0))
    order = np.argsort(reserves, axis=0)
    reserves, payoff, sold = (np.take_along_axis(rows, order, axis=0) for rows in (reserves, payoff, sold))
    width = np.diff(reserves, axis=0)
    is_wide = width > 1e-9 * reserves[1:]
    slope = np.diff(payoff, axis=0) / np.where(is_wide, width, np.inf)
    sales = (sold[1:] + sold[:-1]) / 2
    level = payoff[1:] - slope * reserves[1:] + unsold * sales
    steps = (-np.diff(pieces, axis=0, append=0.0) for pieces in (level, slope, sales))
    return KnottedCurves.of_rows(*values, reserves[1:].T, *(step.T for step in steps))
