"""Each cell's revenue curve, built on its fill curve.

For cell c on day t, the revenue of a thousand requests is::

    revenue = exp(level[c, t]) * (base[c] + sum over j of amount[c, j] * shape_j(floor / exp(level[c, t])))

where *base* is the revenue with no floor. Raising a floor a little does two things. It loses the sales that fall away,
each of which paid just that floor. And it raises the price of the sales that sit on the floor. With q(p) the fill under
a floor p, and every integral taken from 0 to the floor, the shapes are::

    shape_0 = integral of p dq(p)                      the lost sales, which is negative
    shape_1 = integral of -(1 - q) log(1 - q) dp       the gain from lone bidders, if bidders come at random (Poisson)
    shape_2 = the same for q / q(0), times q(0)        that gain, if what goes unfilled with no floor had bidders too
    shape_3 = integral of q dp                         a gain on all sales
    shape_4 = (q(0) - q) * what a request earns        what refused requests earn when they are made again
    shape_5 = base, under any floor above 0            what is lost with the vendor's own floors, if it had any

A second-price auction among such bidders has the amounts (1, 1, 0, 0, 0, 0). If bidders pay their own bids and ignore
floors, they are (1, 0, 0, 0, 0, 0). The fill gives the shapes, so revenue, which is far noisier, has only to show the
amounts.

Where requests are made again (see ``flow.py``), a cell's revenue is all the money that its floor moves. Cells that
have the same part in that flow share the amounts, though each may have more or less. The level is an effect for the
day, plus a slow drift of the cell's own. Every coefficient has a normal prior. The fit assumes that floors were not
changed in step with prices, or else a season can pass for their effect.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.linalg import block_diag
from scipy.special import xlogy

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.totals.fill import NO_FLOOR, FillCurves
from floorwise.totals.history import History
from floorwise.totals.panel import (
    Block,
    Solution,
    diagonal_precision,
    dispersion,
    effective_coefficients,
    robust_weights,
    solve,
)

LOST_SALES = 0  # the index of that shape
_GAIN_SHAPES = slice(1, 3)  # the two forms of the gain from lone bidders
_GRID = np.linspace(-4, 3, 176)  # the positions on the fill curve at which the shapes are tabulated
_LAST_INDEX = len(_GRID) - 1.001  # just short of the end, so that there is a next point to interpolate towards

# The columns of a cell's own coefficients.
_N_SHAPES = 6
_N_RAMPS = 4  # the pieces of its piecewise linear drift
_OWN_BASE = 0
_OWN_AMOUNTS = slice(1, 1 + _N_SHAPES)
_OWN_DRIFT = slice(1 + _N_SHAPES, None)

# The prior of the shared amounts: where requests stand still, and where floors move them.
_AMOUNT_MEANS = np.array([1.0, 0.35, 0.35, 0.0, 0.0, -0.1])
_AMOUNT_SDS = np.array([0.15, 0.5, 0.5, 0.05, 1.0, 0.1])
_MOVED_MEANS = np.array([1.0, 0.35, 0.35, 0.0, 1.0, -0.1])
_MOVED_SDS = np.array([0.5, 0.6, 0.5, 0.1, 0.7, 0.1])
_SD_FACTOR_WITHOUT_FILL = 3  # since the shapes then rest on a supposed fill curve

# The prior of a cell's own coefficients.
_LOG_BASE_SD = 2.0
_OWN_LOSS_SD = 0.1
_OWN_RECOVERY_SD = 0.15
_OWN_OPTIMIZED_SD = 0.05
_ONLY_SHARED_SD = 1e-4  # of the amounts that cells may not differ in
_MIN_OWN_GAIN_SD = 0.03
_OWN_GAIN_SD_PER_AMOUNT = 0.12  # of the shared gains, since cells differ only where floors do something
_DAILY_DRIFT_SD = 0.02  # of a random walk

# The prior of the days' levels has a slow season, a weekday's effect and noise.
_SEASON_SD = 0.3
_SEASON_DAYS = 30  # over which its correlation falls by a factor of e
_WEEKDAY_SD = 0.1
_DAY_SD = 0.04
_ZERO_MEAN_PRECISION = 1e6  # holds the levels' mean at 0, which the bases could otherwise trade against

# A row's relative variance.
_FIRST_SHOCK_VARIANCE = 0.07**2
_MIN_SHOCK_VARIANCE = 0.015**2
_FIRST_SALE_VARIANCE = 1.5
_SALE_VARIANCE_RANGE = (0.2, 50)
_MIN_SALES = 0.1  # keeps it finite in a row with no requests

_MIN_SCALE = 0.5  # residuals are shares of the predicted revenue, or of this much of the base if that is more
_MAX_RESIDUAL = 3
_MAX_STEP = 0.5  # of a coefficient in one round, since the linearised model holds only nearby


@dataclass(frozen=True)
class Roles:
    """Each cell's part in the flow of requests.

    Attributes
    ----------
    number : array
        Cells with the same number share their amounts.
    is_moved : array
        For each of those numbers, whether its cells' floors move requests.
    recovery : array
        For each cell, about what a refused request earns once it is made again, as a CPM.
    vendors_stake : array
        For each cell, its revenue under the vendor's own floors, or 0 if there are none.
    """

    number: Ints
    is_moved: Mask
    recovery: Floats
    vendors_stake: Floats

    @property
    def prior_means(self) -> Floats:
        """The prior's amounts, by number and shape."""
        return np.where(self.is_moved[:, None], _MOVED_MEANS, _AMOUNT_MEANS)

    @property
    def prior_sds(self) -> Floats:
        """Their standard deviations."""
        return np.where(self.is_moved[:, None], _MOVED_SDS, _AMOUNT_SDS)


def shapes_at(fill: FillCurves, roles: Roles, floors: Floats, level: Floats | float) -> Floats:
    """Return the shapes under these floors at that price level, as CPM at a level of 0, by cell, floor and shape."""
    position = fill.position(floors, level)
    refused = fill.height[:, None] * (1 - fill.survival(position))
    recovered = roles.recovery[:, None] * refused
    return np.dstack([_auction_shapes(fill, position), recovered, roles.vendors_stake[:, None] * (floors > 0)])


def _auction_shapes(fill: FillCurves, position: Floats) -> Floats:
    """Return the first four shapes at these positions on the fill curves, as CPM, by cell, position and shape."""
    table = _tabulate_shapes(fill)

    index = np.clip((position - _GRID[0]) / (_GRID[1] - _GRID[0]), 0, _LAST_INDEX)
    left = index.astype(np.int64)
    fraction = (index - left)[:, :, None]
    cell = np.arange(len(position))[:, None]
    interpolated = table[cell, left] * (1 - fraction) + table[cell, left + 1] * fraction

    # Under the grid the fill is all but flat, so the shapes shrink in proportion to the floor.
    shrinkage = np.exp(np.minimum(position - _GRID[0], 0)) * (position > NO_FLOOR)
    return interpolated * shrinkage[:, :, None]


@lru_cache(maxsize=1)  # every forecast asks for it, with the same curves
def _tabulate_shapes(fill: FillCurves) -> Floats:
    """Return the integrals of the module's docstring, by cell, point of the grid and shape."""
    prices = np.exp(fill.midpoint[:, None] + _GRID)
    survival = fill.survival(_GRID[None])
    sold = fill.height[:, None] * survival
    lost_sales = cumulative_trapezoid(prices, sold, axis=1, initial=0)

    alone_if_thin = -xlogy(1 - sold, 1 - sold)
    alone_if_dense = -fill.height[:, None] * xlogy(1 - survival, 1 - survival)
    integrands = np.dstack([alone_if_thin, alone_if_dense, sold])
    under_the_grid = integrands[:, :1] * prices[:, :1, None]
    gains = cumulative_trapezoid(integrands, prices[:, :, None], axis=1, initial=0) + under_the_grid
    return np.dstack([lost_sales, gains])


@dataclass(frozen=True)
class RevenueCurves:
    """The curves on the last day, at a price level of 0.

    Attributes
    ----------
    own : array
        For each cell: the logarithm of its base, what it adds to the amounts, and its drift.
    shared, daily : arrays
        The amount of each shape in each role, and each day's price level.
    shock_variance, sale_variance : float
        A row's relative variance is about the first, plus the second over its impressions.
    last_step : Solution or None
        It holds the coefficients' covariance.
    """

    roles: Roles
    own: Floats
    shared: Floats
    daily: Floats
    shock_variance: float = _FIRST_SHOCK_VARIANCE
    sale_variance: float = _FIRST_SALE_VARIANCE
    last_step: Solution | None = None

    @classmethod
    def first_guess(cls, history: History, fill: FillCurves, roles: Roles) -> RevenueCurves:
        """Return the curves that are supposed before any floor has been seen to pay."""
        return cls(roles=roles, own=_own_prior_mean(fill), shared=roles.prior_means, daily=np.zeros(len(history.days)))

    @property
    def base(self) -> Floats:
        """Each cell's revenue with no floor."""
        return np.exp(self.own[:, _OWN_BASE])

    @property
    def amounts(self) -> Floats:
        """How much each cell has of each shape."""
        return self.shared[self.roles.number] + self.own[:, _OWN_AMOUNTS]

    def draw_amounts(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw amounts from the posterior in antithetic pairs, by cell, shape and draw."""
        assert self.last_step is not None
        own, shared = self.last_step.draw_errors(rng, count // 2)
        errors = shared.reshape(*self.shared.shape, -1)[self.roles.number] + own[:, _OWN_AMOUNTS]
        return self.amounts[:, :, None] + np.concatenate([errors, -errors], axis=2)

    def levels(self, history: History) -> Floats:
        """Return the price level of each cell and day."""
        return self.daily + self.own[:, _OWN_DRIFT] @ _drift_ramps(history).T

    def shapes_as_run(self, history: History, fill: FillCurves) -> Floats:
        """Return the shapes under the floors of each cell and day."""
        levels = fill.levels(history, self.levels(history))
        return history.over_the_day(lambda floor: shapes_at(fill, self.roles, floor, levels))

    def effects(self, history: History, fill: FillCurves) -> Floats:
        """Return what the floors of each cell and day added to its revenue."""
        at_level_0 = np.einsum("ctj,cj->ct", self.shapes_as_run(history, fill), self.amounts)
        return at_level_0 * np.exp(self.levels(history))

    def refine(self, history: History, fill: FillCurves, recency: Floats) -> RevenueCurves:
        """Return the curves after one Gauss-Newton step. ``recency`` is how much each row counts."""
        levels = self.levels(history)
        predicted = fill.predict(history, levels)
        shapes = self.shapes_as_run(history, fill)
        base = self.base[:, None]
        mean = base + np.einsum("ctj,cj->ct", shapes, self.amounts)
        scale = np.maximum(mean, _MIN_SCALE * base)
        residual = np.clip((history.revenue / np.exp(levels) - mean) / scale, -_MAX_RESIDUAL, _MAX_RESIDUAL)

        # A shock to prices moves revenue all the more where the floor costs many sales.
        leverage = history.floor / np.exp(levels) * predicted.level_slope * (1 - predicted.survival) / scale
        from_shocks = self.shock_variance * (1 + leverage**2)
        sales = np.maximum(history.requests * fill.height[:, None], _MIN_SALES)
        from_sampling = self.sale_variance * (1 / sales)
        variance = from_shocks + from_sampling

        # The derivatives of the scaled revenue, in the order of the coefficients.
        amount_slopes = shapes / scale[:, :, None]
        level_slope = np.maximum(mean, 0) / scale
        drift_slopes = level_slope[:, :, None] * _drift_ramps(history)
        own_slopes = np.dstack([base / scale, amount_slopes, drift_slopes])
        has_role = self.roles.number[:, None] == np.arange(len(self.shared))
        shared_slopes = (has_role[:, None, :, None] * amount_slopes[:, :, None]).reshape(*residual.shape, -1)

        sd_factor = _SD_FACTOR_WITHOUT_FILL if history.fill is None else 1
        shared_precision = diagonal_precision(*sd_factor * self.roles.prior_sds.ravel())
        step = solve(
            residual,
            robust_weights(residual, variance, recency),
            own=Block(own_slopes, _own_prior_mean(fill) - self.own, self._own_precision(history, sd_factor)),
            shared=Block(shared_slopes, (self.roles.prior_means - self.shared).ravel(), shared_precision),
            daily=[Block(level_slope, -self.daily, _daily_precision(history))],
        )

        shock_variance = self.shock_variance * _dispersion_of_part(from_shocks, residual, variance, recency)
        sale_variance = self.sale_variance * _dispersion_of_part(from_sampling, residual, variance, recency)
        return replace(
            self,
            own=self.own + np.clip(step.own, -_MAX_STEP, _MAX_STEP),
            shared=self.shared + step.shared.reshape(self.shared.shape),
            daily=self.daily + np.clip(step.daily[0], -_MAX_STEP, _MAX_STEP),
            shock_variance=max(shock_variance, _MIN_SHOCK_VARIANCE),
            sale_variance=float(np.clip(sale_variance, *_SALE_VARIANCE_RANGE)),
            last_step=step,
        )

    def _own_precision(self, history: History, sd_factor: float) -> Floats:
        """Return the prior precision of a cell's own coefficients."""
        gain_sd = _MIN_OWN_GAIN_SD + _OWN_GAIN_SD_PER_AMOUNT * np.abs(self.shared[:, _GAIN_SHAPES].sum(axis=1)).max()
        ramp_sd = _DAILY_DRIFT_SD * np.sqrt(_span_in_days(history) / _N_RAMPS)
        only_shared = (_ONLY_SHARED_SD, _ONLY_SHARED_SD)
        amount_sds = (_OWN_LOSS_SD * sd_factor, gain_sd, *only_shared, _OWN_RECOVERY_SD, _OWN_OPTIMIZED_SD)
        of_curve = diagonal_precision(_LOG_BASE_SD, *amount_sds)
        return block_diag(of_curve, np.eye(_N_RAMPS) / ramp_sd**2)


def _dispersion_of_part(part: Floats, residual: Floats, variance: Floats, recency: Floats) -> float:
    """Return the factor that corrects one part of the variance, judged on the rows where it is the larger part."""
    rows = recency * (2 * part > variance)
    n_fitted = effective_coefficients(*residual.shape) * np.count_nonzero(rows) / np.count_nonzero(recency)
    return dispersion(residual, variance, rows, round(n_fitted))


def _own_prior_mean(fill: FillCurves) -> Floats:
    """Return the coefficients of cells whose base is what their lowest floors earned, and which are otherwise alike."""
    own = np.zeros((len(fill.base_fill), 1 + _N_SHAPES + _N_RAMPS))
    own[:, _OWN_BASE] = fill.log_price + np.log(fill.base_fill)
    return own


def _span_in_days(history: History) -> int:
    return max(int(np.ptp(history.days)), 1)


def _drift_ramps(history: History) -> Floats:
    """Return ramps, each of which rises by 1 over one stretch of the days, going back from the last."""
    stretches_back = (history.days[-1] - history.days) / _span_in_days(history) * _N_RAMPS
    return np.clip(stretches_back[:, None] - np.arange(_N_RAMPS), 0, 1)


def _daily_precision(history: History) -> Floats:
    """Return the prior precision of the days' levels.

    Days that are close or share a weekday are alike, but so loosely that a season is not put down to floors.
    """
    days_apart = np.abs(history.days[:, None] - history.days)
    season = _SEASON_SD**2 * np.exp(-days_apart / _SEASON_DAYS)
    weekday = _WEEKDAY_SD**2 * (days_apart % 7 == 0)
    noise = _DAY_SD**2 * (days_apart == 0)
    return np.linalg.inv(season + weekday + noise) + _ZERO_MEAN_PRECISION / len(history.days)
