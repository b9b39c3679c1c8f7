"""The likelihood of the bids that are no campaign's, in cells between multiples of the price level.

Read from the top down, an auction shows every bid until its second. So each price at or above the second bid, and
above any logged floor, is an observation, and missing low bids are not mistaken for weak demand.

The top bid comes at some rate in each cell. Below it, the second comes at that rate times ``rivalry``. That is 1 if
bidders come independently, (n - 1) / n if there are always n of them, and over 1 if they come in crowds or share a
shock.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d

from floorwise.core.arrays import Codes, Floats, Ints, Mask, Singles
from floorwise.core.compiled import kernel
from floorwise.core.simd import add_row
from floorwise.policy.forest.demand import HIGHEST_LOGIT, between_knots

_KNOTS = 10  # along the multiples, at which a context may have more or fewer bids. Between them it is interpolated
_RIVALRY = (0.4, 3.0)  # two bidders give 0.5. Beyond these, the trees correct the curves better than the formula does
_PRIOR_BIDS = 30.0  # second bids at a rivalry of 1, which keep a small log near independent bidders
#: A curvature is never less than this share of its slope, which keeps a surprise from throwing a logit far off.
LEAST_CURVATURE = 0.2


class Arrivals:
    """The ``rates`` and the ``rivalry`` that all contexts share. Each call of ``newton`` improves them.

    ``bids`` are the top two over the level, of which ``is_used`` marks those to learn from. An auction is observed from
    ``seen_from`` up, which is over the level too.
    """

    correlation = 0.6  # assumed at first between knots next to each other
    steps = 7  # of Newton's method, after which floors no longer improve

    def __init__(self, bids: Floats, is_used: Mask, seen_from: Floats, weight: Singles, multiples: Floats) -> None:
        count = len(multiples)
        self.start = np.zeros(min(_KNOTS, count))
        self.rates = np.ones(count)
        self.rivalry = 1.0
        self._weight = weight
        self._cells = np.where(is_used, np.searchsorted(multiples, bids, "right") - 1, -1).astype(np.int32)
        ends = np.column_stack([np.maximum((bids * is_used).max(axis=1), seen_from), seen_from])
        # The last cell is taken to end at twice its price.
        self._places = np.interp(ends, np.append(multiples, 2 * multiples[-1]), [*range(count), count - 0.1])
        self._seconds = float(weight[is_used.all(axis=1)].sum(dtype=np.float64))
        self._blur = min(25 * len(bids) ** -0.3, 3.0)  # in cells; 1.3 at 20,000 auctions
        weights = np.broadcast_to(weight[:, None], bids.shape)
        self._events = self._smoothed(np.bincount(self._cells[is_used], weights[is_used], count))
        self.newton(np.zeros((len(bids), len(self.start)), np.float32))
        self.newton(np.zeros((len(bids), len(self.start)), np.float32))

    def _smoothed(self, counts: np.ndarray) -> Floats:
        return gaussian_filter1d(counts, self._blur, mode="nearest") + 1e-3

    def newton(self, logits: Singles) -> tuple[Singles, Singles]:
        """Return the slope and the curvature of each auction's log-likelihood in its logits."""
        knot, share = between_knots(len(self.start), len(self.rates))
        cells = np.arange(len(self.rates))
        inside = np.zeros((len(cells), len(self.start)))  # the bids that a factor of 1 at each knot adds to each cell
        inside[cells, knot] = self.rates * (1 - share)
        inside[cells, knot + 1] = self.rates * share
        onwards = np.cumsum(inside[::-1], axis=0)[::-1].copy()

        factors = np.exp(np.clip(logits, -HIGHEST_LOGIT, HIGHEST_LOGIT))
        slope = np.zeros_like(factors)
        curvature = np.empty_like(factors)
        joining, missed = np.zeros((2, 2, *inside.shape))
        _add_bids(factors, knot, share, self._cells, self._weight, slope)
        _take_exposure(factors, inside, onwards, self._places, self._weight, self.rivalry, slope, curvature)
        for end in range(2):
            _tally_watching(factors, self._places[:, end].copy(), self._weight, joining[end], missed[end])

        above_top, in_all = ((np.cumsum(joining, axis=1) - missed) * inside).sum(axis=2)
        under_top = in_all - above_top
        change = self._events / self._smoothed(above_top + self.rivalry * under_top)
        self.rates = self.rates * change
        self.rivalry = float(np.clip((self._seconds + _PRIOR_BIDS) / (under_top @ change + _PRIOR_BIDS), *_RIVALRY))
        return slope, curvature


@kernel
def _add_bids(factors: Singles, knot: Ints, share: Floats, cells: Codes, weight: Singles, slope: Singles) -> None:
    """Credit each bid to the knots on either side of its cell."""
    for i in range(len(factors)):
        for place in range(2):
            cell = cells[i, place]
            if cell >= 0:
                k = knot[cell]
                low = (1 - share[cell]) * factors[i, k]
                high = share[cell] * factors[i, k + 1]
                slope[i, k] += weight[i] * low / (low + high)
                slope[i, k + 1] += weight[i] * high / (low + high)


@kernel
def _take_exposure(
    factors: Singles,
    inside: Floats,
    onwards: Floats,
    places: Floats,
    weight: Singles,
    rivalry: float,
    slope: Singles,
    curvature: Singles,
) -> None:
    """Take off the bids that were expected. A place is a cell and a fraction of it: the top bid's, then the lowest."""
    for i in range(len(factors)):
        top = int(places[i, 0])
        last = int(places[i, 1])
        for k in range(factors.shape[1]):
            above_top = onwards[top, k] - (places[i, 0] - top) * inside[top, k]
            in_all = onwards[last, k] - (places[i, 1] - last) * inside[last, k]
            exposed = weight[i] * factors[i, k] * (above_top + rivalry * (in_all - above_top))
            slope[i, k] -= exposed
            curvature[i, k] = max(exposed, LEAST_CURVATURE * abs(slope[i, k]))


@kernel
def _tally_watching(factors: Singles, places: Floats, weight: Singles, joining: Floats, missed: Floats) -> None:
    """Add up the factors of the auctions whose place is in each cell, and the part of that cell under their place."""
    for i in range(len(factors)):
        cell = int(places[i])
        add_row(joining, cell, factors, i, weight[i])
        add_row(missed, cell, factors, i, weight[i] * (places[i] - cell))
