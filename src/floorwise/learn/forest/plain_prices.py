"""Plain prices: fixed prices at which the forest keeps its curves, although no price peak lies there.

Blurred prices that lie close together merge into a plateau, in which no single peak stands out. Its edge is a cliff at
a fixed price, which a multiple of the level hits only by luck. Evenly spread fixed prices let the trees find it. But
their curves are not smoothed, and add noise. So they are listed only where the bids show such plateaus.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints
from floorwise.learn.forest.demand import DemandFit
from floorwise.learn.price_peaks import PricePeaks
from floorwise.policy.forest.demand import INACTIVE_LOGIT

_PRICES = 14
_RANKS = (0.03, 0.7)  # of the top bids, between which nearly all good floors lie

_MOST_AUCTIONS = 100_000  # which are plenty for a histogram
_SHUFFLES = 4
_BIN = 0.05  # in logs, and about the width of the widest peak
_BANDWIDTH = 5  # bins. A departure that is broader than this makes no cliff
_LEAST_EXCESS = 200  # of the chi-squared. Fewer bids than it takes to reach this cannot place a cliff
_LEAST_EXCESS_PER_BID = 0.025  # under which the cliffs gain less than the noise costs


def plain_prices(auctions: TrainingSet, peaks: PricePeaks, level: Floats) -> Floats:
    """Return prices outside the peaks, rising. There are none unless some peaks are blurred, and others seem hidden."""
    if peaks.are_all_exact:
        return np.empty(0)
    rows = np.flatnonzero((auctions.top > 0) & ~peaks.contains(auctions.top))[:: 1 + len(auctions) // _MOST_AUCTIONS]
    least = max(_LEAST_EXCESS, _LEAST_EXCESS_PER_BID * len(rows))
    if len(rows) < least or _excess_at_fixed_prices(auctions.top[rows], level[rows], peaks) < least:
        return np.empty(0)

    lowest, highest = np.quantile(auctions.top[auctions.top > 0], _RANKS)
    prices = np.geomspace(lowest, highest, _PRICES)
    return np.unique(prices[~peaks.contains(prices)])


def _excess_at_fixed_prices(bids: Floats, level: Floats, peaks: PricePeaks) -> float:
    """Return a chi-squared, less what chance gives, for how far the bids keep to fixed prices and not to the level.

    If each bid is its level times some noise, then giving it another auction's noise leaves the histogram as it was.
    """
    noise = bids / level
    shuffled = np.concatenate([level * np.roll(noise, shift) for shift in range(1, _SHUFFLES + 1)])
    shuffled = shuffled[~peaks.contains(shuffled)]

    log_bids = np.log(bids)
    edges = np.arange(log_bids.min(), log_bids.max() + 2 * _BIN, _BIN)
    observed = np.histogram(log_bids, edges)[0].astype(np.float64)
    expected = np.histogram(np.log(shuffled), edges)[0] / _SHUFFLES
    expected *= gaussian_filter1d(observed, _BANDWIDTH) / (gaussian_filter1d(expected, _BANDWIDTH) + 1e-9)

    variance = observed + expected / _SHUFFLES
    return float((((observed - expected) ** 2 - variance) / (expected + 1)).sum())


def with_unbid_prices(fit: DemandFit, places: Ints) -> DemandFit:
    """Return the fit with a peak that is never bid put before each of these ``places`` among its own peaks."""
    if not len(places):
        return fit
    model = fit.model
    columns = model.knots + places
    intercept_row = model.row_of[len(model.coarse_of) - 1]
    table = np.insert(model.table, columns, 0, axis=1)
    table[intercept_row] = np.insert(model.table[intercept_row], columns, INACTIVE_LOGIT)

    outside = np.insert(model.outside, places, 0)
    inside = np.insert(model.inside, places, 1)
    wider = model.model_copy(update={"table": table, "outside": outside, "inside": inside})
    return DemandFit(wider, np.insert(fit.held_out, columns, INACTIVE_LOGIT, axis=1))
