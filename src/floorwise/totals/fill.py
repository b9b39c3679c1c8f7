"""Each cell's fill curve: the share of its requests that sell, at any floor.

It is a falling logistic curve in the floor's logarithm, with a height, a midpoint, and a steepness for each stretch of
prices, so that it can have a plateau or a cliff. Until a cell's own floors have shown those, they are like other
cells', with the midpoint scaled to the cell's price for an impression.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from floorwise.core.arrays import Floats
from floorwise.totals.history import History
from floorwise.totals.panel import Block, independent, robust_weights, scale_of, solve

_KNOTS = np.array([-0.9, -0.55, -0.3, -0.1, 0.2])  # between the stretches, as logarithms of a floor over the midpoint
_ROUNDING = 0.06  # of the corners between them
_STRETCHES = len(_KNOTS) + 1
_APART = np.abs(np.arange(_STRETCHES)[:, None] - np.arange(_STRETCHES))


def _steepness_precision(overall: float, local: float) -> Floats:
    return np.linalg.inv(overall**2 + local**2 * 0.5**_APART)


#: A cell's height, how its midpoint differs from the shared one, the drift of both, and how its steepness differs.
_OWN_PRECISION = block_diag(independent(1.0, 0.4, 0.04, 0.08), _steepness_precision(0.2, 0.25))
#: The midpoint over the price, how that grows where few requests sell, and the steepness. All are logarithms.
_SHARED_PRIOR = np.array([0.1, 0.0, *[np.log(3)] * _STRETCHES])
_SHARED_PRECISION = block_diag(independent(0.6, 0.8), _steepness_precision(0.35, 0.3))
NO_FLOOR = -30.0  # the place of a floor of 0
_DAILY_SD = 0.06  # of a day's height, and of its prices beyond what revenue shows
_TYPICAL_FILL = 0.7  # supposed where a report does not count impressions


class Expected(NamedTuple):
    """Each row's fill, its share of the height, its floor's place, its slope in the price level, and its variance."""

    fill: Floats
    kept: Floats
    place: Floats
    by_price: Floats
    variance: Floats


@dataclass(frozen=True)
class FillCurves:
    """The curves on the last day, at a price level of 0.

    Attributes
    ----------
    price, plain_fill : arrays
        For each cell, the logarithm of an impression's CPM and the fill, both under its lowest floors.
    own, shared : arrays
        The coefficients.
    daily_height, daily_shift : arrays
        What each day adds to the logarithms of all heights, and of all midpoints.
    noise : float
        How much the rows scatter, over what was first supposed.
    """

    price: Floats
    plain_fill: Floats
    own: Floats
    shared: Floats
    daily_height: Floats
    daily_shift: Floats
    noise: float = 1.0

    @classmethod
    def first_guess(cls, history: History) -> FillCurves:
        """Return the curves that are supposed before any floor has been seen to cost fill."""
        counts = history.requests * (history.floor <= 1.3 * history.tried[0][:, None])
        counts /= counts.sum(axis=1, keepdims=True)
        fill = np.full(len(history), _TYPICAL_FILL) if history.fill is None else (counts * history.fill).sum(axis=1)
        fill = np.clip(fill, 0.005, 1.0)
        price = (counts * history.revenue).sum(axis=1) / fill
        price = np.where(price > 0, price, np.median(price[price > 0]) if price.any() else history.revenue.max())
        own = np.zeros((len(history), len(_OWN_PRECISION)))
        own[:, 0] = np.log(fill)
        return cls(np.log(price), fill, own, _SHARED_PRIOR, *np.zeros((2, len(history.days))))

    @property
    def height(self) -> Floats:
        """The fill with no floor."""
        return np.minimum(np.exp(self.own[:, 0]), 1.0)

    @property
    def midpoint(self) -> Floats:
        """The logarithm of the floor that halves it."""
        return self.price + self.shared[0] + self.shared[1] * (1 - self.plain_fill) + self.own[:, 1]

    @property
    def steepness(self) -> Floats:
        """For each cell and stretch."""
        return np.exp(np.clip(self.shared[2:] + self.own[:, 4:], -1.0, 3.2))

    def place(self, floors: Floats, level: Floats | float) -> Floats:
        """Return the logarithm of each floor over its cell's midpoint, at that price level."""
        return np.maximum(np.log(np.maximum(floors, 1e-300)) - level - self.midpoint[:, None], NO_FLOOR)

    def kept(self, place: Floats) -> Floats:
        """Return the share of the height that is left at these places."""
        return expit(-(_lengths(place) @ self.steepness[:, :, None])[:, :, 0])

    def levels(self, history: History, by_revenue: Floats) -> Floats:
        """Return the price level of each cell and day, given the one that revenue shows."""
        return by_revenue + self.daily_shift + self.own[:, 3:4] * _age(history)

    def heights(self, history: History) -> Floats:
        """Return what each row's fill would have been with no floor."""
        return np.exp(self.own[:, :1] + self.own[:, 2:3] * _age(history) + self.daily_height)

    def expected(self, history: History, by_revenue: Floats) -> Expected:
        """Return what the curves say of each row."""
        place = self.place(history.floor, self.levels(history, by_revenue))
        kept = self.kept(place)
        heights = self.heights(history)
        fill = heights * kept
        by_price = heights * (self.kept(place - 0.03) - kept) / 0.03
        sampling = (fill * np.maximum(1 - fill, 0.02) + 0.002) / np.maximum(history.requests, 1)
        shocks = (0.05 * by_price) ** 2 + (0.01 * self.plain_fill[:, None]) ** 2
        return Expected(fill, kept, place, by_price, sampling + self.noise * shocks)

    def refined(self, history: History, by_revenue: Floats, counts: Floats) -> FillCurves:
        """Take one step towards the curves that fit best."""
        if history.fill is None:
            return self
        fill, kept, place, by_midpoint, variance = self.expected(history, by_revenue)
        residual = history.fill - fill
        by_steepness = -(fill * (1 - kept))[:, :, None] * _lengths(place) * self.steepness[:, None]
        age = _age(history)
        own_prior = np.zeros_like(self.own)
        own_prior[:, 0] = np.log(self.plain_fill)
        own = np.dstack([fill, by_midpoint, fill * age, by_midpoint * age, by_steepness])
        shared = np.dstack([by_midpoint, by_midpoint * (1 - self.plain_fill[:, None]), by_steepness])
        daily_precision = np.eye(len(age)) / _DAILY_SD**2
        step = solve(
            residual,
            robust_weights(residual, variance, counts),
            Block(own, own_prior - self.own, _OWN_PRECISION),
            Block(shared, _SHARED_PRIOR - self.shared, _SHARED_PRECISION),
            [Block(fill, -self.daily_height, daily_precision), Block(by_midpoint, -self.daily_shift, daily_precision)],
        )
        noise = self.noise * scale_of(residual, variance, counts, 2 * len(history) + len(age))
        return replace(
            self,
            own=self.own + np.clip(step.own, -0.3, 0.3),
            shared=self.shared + np.clip(step.shared, -0.3, 0.3),
            daily_height=self.daily_height + step.daily[0],
            daily_shift=self.daily_shift + step.daily[1],
            noise=float(np.clip(noise, 0.05, 100)),
        )


def _age(history: History) -> Floats:
    """Return the months from each day to the last."""
    return (history.days[-1] - history.days) / 30


def _lengths(place: Floats) -> Floats:
    """Return how much of each stretch lies between the midpoint and each place.

    Under the midpoint, that is negative.
    """
    beyond = np.logaddexp(0, (place[:, :, None] - _KNOTS) / _ROUNDING) - np.logaddexp(0, -_KNOTS / _ROUNDING)
    return -np.diff(_ROUNDING * beyond, prepend=place[:, :, None], append=0.0)
