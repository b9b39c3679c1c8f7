"""Each cell's fill curve: the share of its requests that sell, at any floor.

For cell c on day t, it is a falling logistic curve in the floor's logarithm::

    fill     = height[c, t] * survival
    survival = 1 / (1 + exp(integral from 0 to position of steepness[c]))
    position = log(floor) - level[c, t] - midpoint[c]

The *height* is the fill with no floor. The *midpoint* is the logarithm of the floor that halves it, and the *level* is
the logarithm of the day's prices. The steepness has one value on each of six segments of the positions, so that a curve
can have a plateau or a cliff. The cells are partly pooled::

    log height[c, t] = own height[c] + own drift[c] * age[t] + daily height[t]
    level[c, t]      = level of revenue[c, t] + own drift[c] * age[t] + daily shift[t]
    midpoint[c]      = log price[c] + shared offset + shared slope * (1 - base fill[c]) + own offset[c]
    log steepness[c] = shared steepness + own steepness[c]

Where a floor of 0 stands for the vendor's own floors, the log height has one more term there, partly shared.
Every coefficient has a normal prior. So until a cell's own floors have shown its curve, it is like the other cells',
scaled to the cell's price for an impression. The model assumes that a change in prices slides a curve along without
changing its shape, and that a day's fill depends on that day's floor alone.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from floorwise.core.arrays import Floats
from floorwise.totals.history import TINY, History
from floorwise.totals.panel import Block, diagonal_precision, dispersion, effective_coefficients, robust_weights, solve

NO_FLOOR = -30.0  # the position of a floor of 0

_KNOTS = np.array([-0.9, -0.55, -0.3, -0.1, 0.2])  # the positions at which segments meet
_CORNER_WIDTH = 0.06  # over which one segment's steepness blends into the next
_SEGMENTS = len(_KNOTS) + 1
_LOG_STEEPNESS_RANGE = (-1.0, 3.2)
_DAYS_PER_AGE = 30  # so that a drift is a change in a month

# The columns of a cell's own coefficients, and the entries of the shared ones.
_OWN_HEIGHT, _OWN_OFFSET, _OWN_HEIGHT_DRIFT, _OWN_LEVEL_DRIFT, _OWN_OPTIMIZED = range(5)
_OWN_STEEPNESS = slice(5, None)
_SHARED_OFFSET, _SHARED_SLOPE, _SHARED_OPTIMIZED = range(3)
_SHARED_STEEPNESS = slice(3, None)


def _steepness_precision(overall_sd: float, local_sd: float) -> Floats:
    """Return the prior precision of log steepness: a part for all segments, and one that neighbours partly share."""
    neighbour_correlation = 0.5
    segments_apart = np.abs(np.arange(_SEGMENTS)[:, None] - np.arange(_SEGMENTS))
    return np.linalg.inv(overall_sd**2 + local_sd**2 * neighbour_correlation**segments_apart)


# The priors, in the same order.
_OWN_PRECISION = block_diag(
    diagonal_precision(1.0, 0.4, 0.04, 0.08, 0.07), _steepness_precision(overall_sd=0.2, local_sd=0.25)
)
_SHARED_MEAN = np.array([0.1, 0.0, 0.0, *[np.log(3)] * _SEGMENTS])
_SHARED_PRECISION = block_diag(diagonal_precision(0.6, 0.8, 0.1), _steepness_precision(overall_sd=0.35, local_sd=0.3))
_DAILY_SD = 0.06  # of a day's height, and of its prices beyond what revenue shows

# The first guess.
_NEAR_LOWEST_FLOOR = 1.3  # days on up to this multiple of a cell's lowest floor give its base fill and price
_TYPICAL_FILL = 0.7  # supposed where a report does not count impressions
_MIN_BASE_FILL = 0.005

# A row's variance is binomial, plus that of shocks to the cell's prices and height on that day.
_MIN_UNFILLED = 0.02  # this and the next keep the binomial part above 0 where all requests sell, or none
_MIN_REQUEST_VARIANCE = 0.002
_PRICE_SHOCK_SD = 0.05
_HEIGHT_SHOCK_SD = 0.01
_SHOCK_SCALE_RANGE = (0.05, 100)

_FINITE_DIFFERENCE = 0.03  # in the position, for the curve's slope
_MAX_STEP = 0.3  # of a coefficient in one round, since the linearised model holds only nearby


class FillPrediction(NamedTuple):
    """What the curves say of each cell and day. ``level_slope`` is the fill's derivative in the price level."""

    fill: Floats
    survival: Floats
    level_slope: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class FillCurves:
    """The curves on the last day, at a price level of 0.

    Attributes
    ----------
    log_price, base_fill : arrays
        For each cell, the logarithm of an impression's CPM and the fill, both under its lowest floors.
    own, shared : arrays
        The coefficients.
    daily_height, daily_shift : arrays
        What each day adds to the logarithms of all heights, and to all midpoints.
    shock_scale : float
        The variance of the shocks, over what was first supposed.
    """

    log_price: Floats
    base_fill: Floats
    own: Floats
    shared: Floats
    daily_height: Floats
    daily_shift: Floats
    shock_scale: float = 1.0

    @classmethod
    def first_guess(cls, history: History) -> FillCurves:
        """Return the curves that are supposed before any floor has been seen to cost fill."""
        lowest, _ = history.floor_range
        weights = history.requests * (history.floor <= _NEAR_LOWEST_FLOOR * lowest[:, None])
        weights /= weights.sum(axis=1, keepdims=True)

        fill = np.full(len(history), _TYPICAL_FILL) if history.fill is None else (weights * history.fill).sum(axis=1)
        fill = np.clip(fill, _MIN_BASE_FILL, 1.0)

        price = (weights * history.revenue).sum(axis=1) / fill
        typical_price = np.median(price[price > 0]) if price.any() else history.revenue.max()
        price = np.where(price > 0, price, typical_price)

        return cls(
            log_price=np.log(price),
            base_fill=fill,
            own=_own_prior_mean(fill),
            shared=_SHARED_MEAN,
            daily_height=np.zeros(len(history.days)),
            daily_shift=np.zeros(len(history.days)),
        )

    @property
    def height(self) -> Floats:
        """Each cell's fill with no floor."""
        return np.minimum(np.exp(self.own[:, _OWN_HEIGHT]), 1.0)

    @property
    def midpoint(self) -> Floats:
        """The logarithm of the floor that halves each cell's fill."""
        pooled = self.log_price + self.shared[_SHARED_OFFSET] + self.shared[_SHARED_SLOPE] * (1 - self.base_fill)
        return pooled + self.own[:, _OWN_OFFSET]

    @property
    def steepness(self) -> Floats:
        """How fast the log-odds of survival fall, by cell and segment."""
        return np.exp(np.clip(self.shared[_SHARED_STEEPNESS] + self.own[:, _OWN_STEEPNESS], *_LOG_STEEPNESS_RANGE))

    def position(self, floors: Floats, level: Floats | float) -> Floats:
        """Return the logarithm of each floor less its cell's midpoint, at that price level."""
        return np.maximum(np.log(np.maximum(floors, TINY)) - level - self.midpoint[:, None], NO_FLOOR)

    def survival(self, position: Floats) -> Floats:
        """Return the share of the height that is left at these positions."""
        integral = _segment_lengths(position) @ self.steepness[:, :, None]
        return expit(-integral[:, :, 0])

    def share_sold(self, floors: Floats, level: Floats | float) -> Floats:
        """Return the share of the height that sells under these floors."""
        under_the_vendors = np.exp(self.shared[_SHARED_OPTIMIZED] + self.own[:, _OWN_OPTIMIZED, None])
        return np.where(floors > 0, self.survival(self.position(floors, level)), under_the_vendors)

    def levels(self, history: History, revenue_levels: Floats) -> Floats:
        """Return the price level of each cell and day, given the one that revenue shows."""
        return revenue_levels + self.daily_shift + self.own[:, _OWN_LEVEL_DRIFT, None] * _age(history)

    def heights(self, history: History) -> Floats:
        """Return what the fill of each cell and day would have been with no floor."""
        drift = self.own[:, _OWN_HEIGHT_DRIFT, None] * _age(history)
        return np.exp(self.own[:, _OWN_HEIGHT, None] + drift + self.daily_height)

    def predict(self, history: History, revenue_levels: Floats) -> FillPrediction:
        """Return what the curves say of each cell and day, under the floor that it had."""
        levels = self.levels(history, revenue_levels)
        survival = history.over_the_day(lambda floor: self.share_sold(floor, levels))
        if_dearer = history.over_the_day(lambda floor: self.share_sold(floor, levels + _FINITE_DIFFERENCE))
        heights = self.heights(history)
        fill = heights * survival
        level_slope = heights * (if_dearer - survival) / _FINITE_DIFFERENCE

        request_variance = fill * np.maximum(1 - fill, _MIN_UNFILLED) + _MIN_REQUEST_VARIANCE
        sampling = request_variance / np.maximum(history.requests, 1)
        shocks = (_PRICE_SHOCK_SD * level_slope) ** 2 + (_HEIGHT_SHOCK_SD * self.base_fill[:, None]) ** 2
        return FillPrediction(fill, survival, level_slope, sampling + self.shock_scale * shocks)

    def refine(self, history: History, revenue_levels: Floats, recency: Floats) -> FillCurves:
        """Return the curves after one Gauss-Newton step. ``recency`` is how much each row counts."""
        if history.fill is None:
            return self
        fill, _, level_slope, variance = self.predict(history, revenue_levels)
        residual = history.fill - fill

        # The fill's derivatives, in the order of the coefficients. That in the log height is the fill itself.
        age = _age(history)
        levels = self.levels(history, revenue_levels)
        per_height = history.over_the_day(lambda floor: self._steepness_slopes(self.position(floor, levels)))
        steepness_slopes = self.heights(history)[:, :, None] * per_height
        optimized_slope = np.zeros_like(fill)
        if history.is_optimized:
            optimized_slope = history.over_the_day(lambda floor: fill * (floor == 0))
        own_slopes = np.dstack([fill, level_slope, fill * age, level_slope * age, optimized_slope, steepness_slopes])
        shared_slopes = np.dstack(
            [level_slope, level_slope * (1 - self.base_fill[:, None]), optimized_slope, steepness_slopes]
        )

        daily_precision = np.eye(len(history.days)) / _DAILY_SD**2
        step = solve(
            residual,
            robust_weights(residual, variance, recency),
            own=Block(own_slopes, _own_prior_mean(self.base_fill) - self.own, _OWN_PRECISION),
            shared=Block(shared_slopes, _SHARED_MEAN - self.shared, _SHARED_PRECISION),
            daily=[
                Block(fill, -self.daily_height, daily_precision),
                Block(level_slope, -self.daily_shift, daily_precision),
            ],
        )
        height_step, shift_step = step.daily

        n_fitted = effective_coefficients(*residual.shape)
        shock_scale = self.shock_scale * dispersion(residual, variance, recency, n_fitted)
        return replace(
            self,
            own=self.own + np.clip(step.own, -_MAX_STEP, _MAX_STEP),
            shared=self.shared + np.clip(step.shared, -_MAX_STEP, _MAX_STEP),
            daily_height=self.daily_height + height_step,
            daily_shift=self.daily_shift + shift_step,
            shock_scale=float(np.clip(shock_scale, *_SHOCK_SCALE_RANGE)),
        )

    def _steepness_slopes(self, position: Floats) -> Floats:
        """Return the survival's derivative in the log steepness of each segment."""
        survival = self.survival(position)
        return -(survival * (1 - survival))[:, :, None] * _segment_lengths(position) * self.steepness[:, None]


def _own_prior_mean(base_fill: Floats) -> Floats:
    """Return the coefficients of cells whose height is their base fill, and which are otherwise all alike."""
    own = np.zeros((len(base_fill), len(_OWN_PRECISION)))
    own[:, _OWN_HEIGHT] = np.log(base_fill)
    return own


def _age(history: History) -> Floats:
    """Return the months from each day to the last."""
    return (history.days[-1] - history.days) / _DAYS_PER_AGE


def _segment_lengths(position: Floats) -> Floats:
    """Return how much of each segment lies between the midpoint and each position. Under the midpoint it is negative.

    For example, a position of 0.5 has about 0.2 in the segment that ends at 0.2, and 0.3 in the last one.
    """
    position = position[:, :, None]
    # Softplus is a hinge with a rounded corner. Each is shifted so that it is 0 at the midpoint.
    hinges = np.logaddexp(0, (position - _KNOTS) / _CORNER_WIDTH) - np.logaddexp(0, -_KNOTS / _CORNER_WIDTH)
    return -np.diff(_CORNER_WIDTH * hinges, prepend=position, append=0.0)
