"""The two likelihoods of the demand model: one for the bids at price peaks, and one for all other bids.

Read from the top down, an auction shows every bid until its second. So an auction is *observed* at each price that is
at or above both its second bid and any logged floor. Only those prices enter its likelihood, so that missing low bids
are not mistaken for weak demand.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit

from floorwise.core.arrays import Codes, Floats, Ints, Mask, Singles
from floorwise.core.compiled import kernel
from floorwise.core.simd import add_row
from floorwise.policy.forest.demand import HIGHEST_LOGIT, between_knots

#: Places along the multiples at which a context may have more or fewer bids. Between them it is interpolated.
_KNOTS = 10
#: A curvature is never less than this share of its slope, which keeps an outlier from throwing a logit far off.
_LEAST_CURVATURE = 0.2
_WIDEST_BANDWIDTH = 3.0  # cells
_PSEUDO_COUNT = 1e-3  # added to each cell, so that no rate is 0 or 0 / 0
_WITHIN_LAST_CELL = 0.1  # how far short of the last cell's end a place stays, so that it still falls in a cell


class Arrivals:
    """The bids outside the price peaks, as a Poisson process over the cells between the level's multiples.

    In cell c, auction i expects m[i, c] = rates[c] * factor[i, c] bids. The factor is exp(logit) at each knot, and a
    straight line between knots. Bidders are assumed to come independently, so the log-likelihood of an auction is::

        sum of log m[i, c] over its bids  -  sum of m[i, c] over the cells in which it is observed

    Parameters
    ----------
    bids : array of shape (auctions, 2)
        The top two bids, over the level.
    is_used : array of shape (auctions, 2)
        Which of those to learn from.
    observed_from : array of shape (auctions,)
        The lowest price at which each auction is observed, over the level.
    """

    correlation = 0.6  # assumed at first between neighbouring knots
    steps = 7  # of Newton's method, after which floors no longer improve

    def __init__(self, bids: Floats, is_used: Mask, observed_from: Floats, weight: Singles, multiples: Floats) -> None:
        cell_count = len(multiples)
        self.start = np.zeros(min(_KNOTS, cell_count))
        self.rates = np.ones(cell_count)
        self._weight = weight
        self._bid_cells = np.where(is_used, np.searchsorted(multiples, bids, "right") - 1, -1).astype(np.int32)

        # A place is a cell and a fraction of it. The last cell is taken to end at twice its price.
        cell_edges = np.append(multiples, 2 * multiples[-1])
        self._first_places = np.interp(observed_from, cell_edges, [*range(cell_count), cell_count - _WITHIN_LAST_CELL])

        self._bandwidth = min(25 * len(bids) ** -0.3, _WIDEST_BANDWIDTH)  # 1.3 cells at 20,000 auctions
        bid_weights = np.broadcast_to(weight[:, None], bids.shape)
        self._bid_counts = self._smooth(np.bincount(self._bid_cells[is_used], bid_weights[is_used], cell_count))

        # Smoothing couples the cells, so the rates take more than one update to settle.
        neutral_logits = np.zeros((len(bids), len(self.start)), np.float32)
        self.newton(neutral_logits)
        self.newton(neutral_logits)

    def newton(self, logits: Singles) -> tuple[Singles, Singles]:
        """Return the slope and the curvature of each auction's log-likelihood in its logits, and update ``rates``."""
        knot, share = between_knots(len(self.start), len(self.rates))
        cells = np.arange(len(self.rates))
        # The bids that a factor of 1 at each knot adds to each cell, and to that cell and all above it.
        in_cell = np.zeros((len(cells), len(self.start)))
        in_cell[cells, knot] = self.rates * (1 - share)
        in_cell[cells, knot + 1] = self.rates * share
        from_cell_up = np.cumsum(in_cell[::-1], axis=0)[::-1].copy()

        factors = np.exp(np.clip(logits, -HIGHEST_LOGIT, HIGHEST_LOGIT))
        slope = np.zeros_like(factors)
        curvature = np.empty_like(factors)
        _add_observed_bids(factors, knot, share, self._bid_cells, self._weight, slope)
        _subtract_expected_bids(factors, in_cell, from_cell_up, self._first_places, self._weight, slope, curvature)

        self._update_rates(factors, in_cell)
        return slope, curvature

    def _update_rates(self, factors: Singles, in_cell: Floats) -> None:
        """Multiply each cell's rate by the ratio of its observed bids to its expected ones."""
        entering = np.zeros(in_cell.shape)
        unobserved = np.zeros(in_cell.shape)
        _tally_exposure(factors, self._first_places, self._weight, entering, unobserved)
        exposure = np.cumsum(entering, axis=0) - unobserved
        expected = (exposure * in_cell).sum(axis=1)
        self.rates = self.rates * (self._bid_counts / self._smooth(expected))

    def _smooth(self, counts: np.ndarray) -> Floats:
        return gaussian_filter1d(counts, self._bandwidth, mode="nearest") + _PSEUDO_COUNT


class PeakBids:
    """Whether each price peak is bid, as one logistic regression for each peak: P[bid] = expit(logit).

    ``has_bid`` and ``weight`` have a row for each auction and a column for each peak. The weight is 0 where the peak
    was not active, or where the auction is not observed at its price.
    """

    correlation = 0.0  # peaks at neighbouring prices have nothing in common
    steps = 12  # of Newton's method. The logits must grow large before they draw a sharp edge

    def __init__(self, has_bid: Mask, weight: Singles) -> None:
        self._has_bid = has_bid
        self._weight = weight
        bids = (has_bid * weight).sum(axis=0, dtype=np.float64)
        auctions = weight.sum(axis=0, dtype=np.float64)
        self.start: Floats = logit((bids + 0.5) / (auctions + 1))  # Jeffreys' prior keeps it finite

    def newton(self, logits: Singles) -> tuple[Singles, Singles]:
        """Return the slope and the curvature of each auction's log-likelihood in its logits."""
        chance = expit(logits)
        slope = self._weight * (self._has_bid - chance)
        curvature = self._weight * chance * (1 - chance)
        return slope, np.maximum(curvature, _LEAST_CURVATURE * np.abs(slope))


@kernel
def _add_observed_bids(
    factors: Singles, knot: Ints, share: Floats, bid_cells: Codes, weight: Singles, slope: Singles
) -> None:
    """Credit each bid to the knots on either side of its cell. A cell of -1 is a bid that is not used."""
    for i in range(len(factors)):
        for rank in range(2):
            cell = bid_cells[i, rank]
            if cell >= 0:
                k = knot[cell]
                low = (1 - share[cell]) * factors[i, k]
                high = share[cell] * factors[i, k + 1]
                slope[i, k] += weight[i] * low / (low + high)
                slope[i, k + 1] += weight[i] * high / (low + high)


@kernel
def _subtract_expected_bids(
    factors: Singles,
    in_cell: Floats,
    from_cell_up: Floats,
    first_places: Floats,
    weight: Singles,
    slope: Singles,
    curvature: Singles,
) -> None:
    """Take from each slope the bids that its knot expects where the auction is observed, and set the curvature."""
    for i in range(len(factors)):
        cell = int(first_places[i])
        for k in range(factors.shape[1]):
            rate = from_cell_up[cell, k] - (first_places[i] - cell) * in_cell[cell, k]
            expected = weight[i] * factors[i, k] * rate
            slope[i, k] -= expected
            curvature[i, k] = max(expected, _LEAST_CURVATURE * abs(slope[i, k]))


@kernel
def _tally_exposure(
    factors: Singles, first_places: Floats, weight: Singles, entering: Floats, unobserved: Floats
) -> None:
    """Add up the factors of the auctions that are first observed in each cell, and the part of it that they miss."""
    for i in range(len(factors)):
        cell = int(first_places[i])
        add_row(entering, cell, factors, i, weight[i])
        add_row(unobserved, cell, factors, i, weight[i] * (first_places[i] - cell))
