"""What other reserves would earn, with no model of bidders, where past reserves were drawn at random.

With v1 and v2 the two highest values::

    revenue(r) = E[v2; v2 ≥ r] + r (P[v1 ≥ r] - P[v2 ≥ r])

The share of lots that sold at each reserve gives P[v1 ≥ r], and the prices of the lots with lower reserves show v2.
This assumes that reserves are independent of values, which ``looks_random`` tests, but not that values are independent
of each other. Everything here is measured against each lot's size.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.curves import weight_at_or_above
from floorwise.auction.training import TrainingSet
from floorwise.bidders.hidden_bids import depends_on
from floorwise.bidders.level.inputs import make_inputs
from floorwise.bidders.lots.ensemble import Ensemble
from floorwise.bidders.lots.observations import AT_LEAST_ONE, TIE
from floorwise.core.arrays import Floats, Ints, Mask

_FEWEST = 40  # lots at each end of the range
_LOTS_PER_TRIMMED = 50  # in a large log, one lot in so many is left aside at each end
_LEAST_RANGE = 0.1  # in log prices
_NEAR = 0.04  # in log prices: reserves this close count as the same
_COVERED = 0.95  # of the lots must have both sides' reserves within the range
_MOST_BANDS = 6
_PERIODS = 8
_Z = 2.58  # a difference of so many standard errors is no chance


@dataclass(frozen=True)
class ReserveVariation:
    """Lots, and how their reserves vary."""

    bidding: Ensemble

    @property
    def multiples(self) -> Floats:
        """The log of each reserve over its lot's size, which is minus infinity for a lot with no reserve."""
        return self.bidding.observations.reserve - self.bidding.levels.size

    @property
    def range(self) -> tuple[float, float] | None:
        """From where to where the multiples run, leaving the few furthest aside; or None if they hardly vary."""
        ordered = np.sort(self.multiples)
        end = max(_FEWEST, len(ordered) // _LOTS_PER_TRIMMED)
        if len(ordered) <= 2 * end or not np.isfinite(ordered[end]) or ordered[-end] - ordered[end] < _LEAST_RANGE:
            return None
        return float(ordered[end]), float(ordered[-end])

    def looks_random(self, lots: TrainingSet) -> bool:
        """Return whether low reserves go with no feature and no period, and foretell nothing of the price."""
        assert self.range is not None
        low, high = self.range
        is_low = self.multiples < (low + high) / 2
        groupings = [feature.bin_of[feature.slots].astype(np.int64) for feature in make_inputs(lots)]
        if lots.time is not None:
            groupings.append(np.searchsorted(np.sort(lots.time), lots.time) * _PERIODS // len(lots))
        if any(depends_on(is_low, groups) for groups in groupings):
            return False

        # Any lot in the range shows a second value above the range, so the share that do must not go with the reserve.
        in_range = self.multiples <= high
        passes = self._seconds > high + _NEAR
        if_low = passes[in_range & is_low]
        if_high = passes[in_range & ~is_low]
        standard_error = np.sqrt(passes[in_range].var() * (1 / len(if_low) + 1 / len(if_high)))
        return bool(abs(if_low.mean() - if_high.mean()) <= _Z * standard_error)

    def covers(self, reserves: Floats) -> bool:
        """Return whether nearly all these log reserves lie within the range."""
        if self.range is None:
            return False
        multiples = reserves - self.bidding.levels.size
        return bool(np.mean((multiples >= self.range[0] - _NEAR) & (multiples <= self.range[1] + _NEAR)) >= _COVERED)

    def outcome(self, reserves: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """Return each lot's mean revenue and its chance of selling at these log reserves, going by its group."""
        levels = self.bidding.levels
        log_scale = self.bidding.log_scale
        logged = self.multiples
        seconds = self._seconds
        bands = self._bands()
        has_sold = self._has_sold
        sold = np.zeros(len(reserves))
        paid = np.zeros(len(reserves))
        for group in np.unique(levels.group):
            own = levels.group == group
            known = own & np.isfinite(logged)
            if not known.any():
                continue
            wanted = np.clip((reserves - levels.size)[own], logged[known].min(), logged[known].max())

            # P[v1 ≥ r] is interpolated between the bands' sell rates.
            band_weight = np.bincount(bands[known], weight[known])
            band_reserve = np.bincount(bands[known], (weight * logged)[known])
            band_sales = np.bincount(bands[known], (weight * has_sold)[known])
            filled = band_weight > 0
            band_weight = band_weight[filled]
            sold[own] = np.interp(wanted, band_reserve[filled] / band_weight, band_sales[filled] / band_weight)

            # A second value is seen only in the lots whose reserve lies under it, and so stands for the others too.
            shown = known & np.isfinite(seconds)
            could_show = weight_at_or_above(-logged[known], weight[known], -seconds[shown] - 1e-9)
            share = weight[shown] / could_show
            contested = weight_at_or_above(seconds[shown], share, wanted)
            from_rivals = weight_at_or_above(seconds[shown], share * log_scale.prices(seconds[shown]), wanted)
            paid[own] = from_rivals + (sold[own] - contested) * log_scale.prices(wanted)
        return log_scale.revenue(sold, paid * log_scale.prices(levels.size)), sold

    @property
    def _has_sold(self) -> Mask:
        observations = self.bidding.observations
        return (observations.seen != 0) & (observations.at >= observations.reserve - TIE)

    @property
    def _seconds(self) -> Floats:
        """The price over the lot's size where a rival or a buy-now price set it, and else minus infinity."""
        observations = self.bidding.observations
        is_set = self._has_sold & (observations.is_contested | (observations.seen == AT_LEAST_ONE))
        return np.where(is_set, observations.at - self.bidding.levels.size, -np.inf)

    def _bands(self) -> Ints:
        """Sort the lots by their multiple. The bands at both ends are narrow, so that their means lie near the ends."""
        assert self.range is not None
        low, high = self.range
        return np.rint(np.clip((self.multiples - low) / (high - low), 0, 1) * (_MOST_BANDS - 1)).astype(np.int64)
