"""Each cell's revenue curve, built on its fill curve.

Raising a floor a little does two things. It loses the sales that fall away, each of which paid just that floor. And it
raises the price of the sales that sit on the floor. The fill curve gives the first, and the shapes that the second can
have. So revenue, which is far noisier than fill, has only to show how much there is of each shape. If bidders pay their
own bids and ignore floors, there is none.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.linalg import block_diag
from scipy.special import xlogy

from floorwise.core.arrays import Floats
from floorwise.totals.fill import NO_FLOOR, FillCurves
from floorwise.totals.history import History
from floorwise.totals.panel import Block, Solution, independent, robust_weights, scale_of, solve

_PLACES = np.linspace(-4, 3, 176)
# The four shapes are the lost sales, the gain from lone bidders if bidders come at random, the gain on sales near the
# floor, and the gain on all sales.
_PRIOR = np.array([1.0, 0.6, 0.0, 0.0])
_SDS = np.array([0.15, 0.35, 0.3, 0.05])
_WITHOUT_FILL = 3  # times as unsure, since the shapes then rest on a supposed fill curve
_OWN_SHAPES = 2  # a cell may have more or less of the first two
_KNOTS = 5  # of a cell's own drift
_DRIFT = 0.02  # its standard deviation over one day


def shapes_at(fill: FillCurves, place: Floats) -> Floats:
    """Return each shape at these places on each cell's fill curve, as CPM."""
    prices = np.exp(fill.midpoint[:, None] + _PLACES)
    kept = fill.kept(_PLACES[None])
    sold = fill.height[:, None] * kept
    slopes = np.dstack([-xlogy(1 - sold, 1 - sold), sold * (1 - kept), sold])
    gained = cumulative_trapezoid(slopes, prices[:, :, None], axis=1, initial=0) + slopes[:, :1] * prices[:, :1, None]
    table = np.dstack([cumulative_trapezoid(prices, sold, axis=1, initial=0), gained])
    at = np.clip((place - _PLACES[0]) / (_PLACES[1] - _PLACES[0]), 0, len(_PLACES) - 1.001)
    cell = np.arange(len(place))[:, None]
    low = at.astype(np.int64)
    share = (at - low)[:, :, None]
    below_the_table = np.exp(np.minimum(place - _PLACES[0], 0)) * (place > NO_FLOOR)
    return (table[cell, low] * (1 - share) + table[cell, low + 1] * share) * below_the_table[:, :, None]


@dataclass(frozen=True)
class RevenueCurves:
    """The curves on the last day, at a price level of 0.

    Attributes
    ----------
    own : array
        For each cell: the logarithm of its revenue with no floor, its own amounts of the shapes, and its drift.
    shared, daily : arrays
        How much there is of each shape, and the logarithm of each day's price level.
    shocks, sampling : float
        A row's relative variance is the first, plus the second over its impressions.
    last_step : Solution or None
        It knows how sure the coefficients are.
    """

    own: Floats
    shared: Floats
    daily: Floats
    shocks: float = 0.07**2
    sampling: float = 1.5
    last_step: Solution | None = None

    @classmethod
    def first_guess(cls, history: History, fill: FillCurves) -> RevenueCurves:
        """Return the curves that are supposed before any floor has been seen to pay."""
        own = np.zeros((len(history), _OWN_SHAPES + _KNOTS))
        own[:, 0] = fill.price + np.log(fill.plain_fill)
        return cls(own, _PRIOR, np.zeros(len(history.days)))

    @property
    def plain(self) -> Floats:
        """Each cell's revenue with no floor."""
        return np.exp(self.own[:, 0])

    @property
    def amounts(self) -> Floats:
        """How much each cell has of each shape."""
        return self.shared + _padded(self.own[:, 1 : 1 + _OWN_SHAPES])

    def drawn_amounts(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw amounts that fit the report, by cell, shape and draw. They come in opposite pairs."""
        assert self.last_step is not None
        own, shared = self.last_step.errors(rng, count // 2)
        errors = shared + _padded(own[:, 1 : 1 + _OWN_SHAPES])
        return self.amounts[:, :, None] + np.concatenate([errors, -errors], axis=2)

    def levels(self, history: History) -> Floats:
        """Return the price level of each cell and day."""
        return self.daily + self.own[:, 1 + _OWN_SHAPES :] @ _drift_shapes(history).T

    def refined(self, history: History, fill: FillCurves, counts: Floats) -> RevenueCurves:
        """Take one step towards the curves that fit best."""
        levels = self.levels(history)
        expected = fill.expected(history, levels)
        shapes = shapes_at(fill, expected.place)
        plain = self.plain[:, None]
        mean = plain + np.einsum("ctj,cj->ct", shapes, self.amounts)
        scale = np.maximum(mean, plain / 2)  # residuals are shares of this
        residual = np.clip((history.revenue / np.exp(levels) - mean) / scale, -3, 3)
        by_shape = shapes / scale[:, :, None]
        by_level = np.maximum(mean, 0) / scale
        # A day's prices move revenue all the more where the floor costs many sales.
        of_shocks = 1 + (history.floor / np.exp(levels) * expected.by_price * (1 - expected.kept) / scale) ** 2
        of_sampling = 1 / np.maximum(history.requests * fill.height[:, None], 0.1)
        variance = self.shocks * of_shocks + self.sampling * of_sampling

        own = np.dstack([plain / scale, by_shape[:, :, :_OWN_SHAPES], by_level[:, :, None] * _drift_shapes(history)])
        own_prior = np.zeros_like(self.own)
        own_prior[:, 0] = fill.price + np.log(fill.plain_fill)
        doubt = _WITHOUT_FILL if history.fill is None else 1
        differences = 0.03 + 0.12 * abs(self.shared[1:3].sum())  # cells differ only where floors do something
        drift_sd = _DRIFT * np.sqrt(max(int(np.ptp(history.days)), 1) / (_KNOTS - 1))
        own_precision = block_diag(independent(2.0, 0.1 * doubt, differences), np.eye(_KNOTS - 1) / drift_sd**2)
        step = solve(
            residual,
            robust_weights(residual, variance, counts),
            Block(own, own_prior - self.own, own_precision),
            Block(by_shape, _PRIOR - self.shared, independent(*doubt * _SDS)),
            [Block(by_level, -self.daily, _daily_precision(history))],
        )

        def rescaled(part: Floats) -> float:
            rows = counts * (2 * part > variance)
            fitted = (2 * len(history) + len(history.days)) * np.count_nonzero(rows) / np.count_nonzero(counts)
            return scale_of(residual, variance, rows, round(fitted))

        return replace(
            self,
            own=self.own + np.clip(step.own, -0.5, 0.5),
            shared=self.shared + step.shared,
            daily=self.daily + np.clip(step.daily[0], -0.5, 0.5),
            shocks=max(self.shocks * rescaled(self.shocks * of_shocks), 0.015**2),
            sampling=float(np.clip(self.sampling * rescaled(self.sampling * of_sampling), 0.2, 50)),
            last_step=step,
        )


def _padded(own: Floats) -> Floats:
    return np.concatenate([own, np.zeros((len(own), len(_PRIOR) - _OWN_SHAPES, *own.shape[2:]))], axis=1)


def _drift_shapes(history: History) -> Floats:
    """Return ramps, each of which rises by 1 over one stretch of the days, going back from the last."""
    stretches = (history.days[-1] - history.days) / max(int(np.ptp(history.days)), 1) * (_KNOTS - 1)
    return np.clip(stretches[:, None] - np.arange(_KNOTS - 1), 0, 1)


def _daily_precision(history: History) -> Floats:
    """Days that are close or share a weekday are alike, but so loosely that a season is not put down to floors."""
    apart = np.abs(history.days[:, None] - history.days)
    covariance = 0.3**2 * np.exp(-apart / 30) + 0.1**2 * (apart % 7 == 0) + 0.04**2 * (apart == 0)
    return np.linalg.inv(covariance) + 1e6 / len(apart)  # the last term holds their mean at 0
