"""Least squares on a grid of cells and days, with a normal prior on every coefficient.

Some coefficients belong to one cell, some to one day, and some are shared by all. Each cell's own are eliminated first,
so the work grows only in step with the number of cells.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from floorwise.core.arrays import Floats


class Block(NamedTuple):
    """Coefficients, what each does to each cell and day, and their prior.

    Attributes
    ----------
    slopes : array
        By cell, day and coefficient. For a day's coefficient, which touches only that day, by cell and day.
    pull : array
        The prior's mean, less the coefficients as they stand.
    precision : square array
        The inverse of the prior's covariance.
    """

    slopes: Floats
    pull: Floats
    precision: Floats


@dataclass(frozen=True)
class Solution:
    """The steps to the most likely coefficients: each cell's ``own``, the ``shared`` ones, and each block of days."""

    own: Floats
    shared: Floats
    daily: list[Floats]
    _own_covariance: Floats
    _own_on_common: Floats
    _common_covariance: Floats

    def errors(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Draw errors of the own coefficients, by cell, coefficient and draw; and those of the shared ones."""
        common = _root(self._common_covariance) @ rng.standard_normal((len(self._common_covariance), count))
        own = _root(self._own_covariance) @ rng.standard_normal((*self.own.shape, count))
        return own - self._own_on_common @ common, common[: len(self.shared)]


def solve(residual: Floats, weight: Floats, own: Block, shared: Block, daily: Sequence[Block]) -> Solution:
    """Return the steps that best explain the residuals. A weight is one over a variance.

    The covariance of the shared coefficients is never less than the scatter between cells shows, since a cell's days
    need not be independent.
    """
    weighted = (own.slopes * weight[:, :, None]).transpose(0, 2, 1)
    own_covariance = np.linalg.inv(weighted @ own.slopes + own.precision).astype(np.float64)
    cross = np.concatenate([weighted @ shared.slopes, *(weighted * block.slopes[:, None] for block in daily)], axis=2)
    own_on_common = own_covariance @ cross
    own_alone = (own_covariance @ (weighted @ residual[:, :, None] + (own.pull @ own.precision)[:, :, None]))[:, :, 0]

    def scores(residual: Floats) -> Floats:
        """Return what each cell's residuals say for each common coefficient."""
        parts = [np.einsum("ct,ctj->cj", weight * residual, shared.slopes)]
        return np.concatenate([*parts, *(weight * residual * block.slopes for block in daily)], axis=1)

    blocks = [shared, *daily]
    size = cross.shape[2]
    information = _common_products(weight, shared.slopes, [block.slopes for block in daily])
    information -= cross.reshape(-1, size).T @ own_on_common.reshape(-1, size)
    covariance = np.linalg.inv(information + block_diag(*(block.precision for block in blocks)))
    unexplained = scores(residual) - np.einsum("ckg,ck->cg", cross, own_alone)
    common = covariance @ (unexplained.sum(axis=0) + np.concatenate([each.precision @ each.pull for each in blocks]))
    own_step = own_alone - own_on_common @ common

    shared_step, *daily_steps = np.split(common, np.cumsum([len(block.pull) for block in blocks])[:-1])
    left = residual - np.einsum("ctk,ck->ct", own.slopes, own_step) - shared.slopes @ shared_step
    left -= sum(block.slopes * step for block, step in zip(daily, daily_steps, strict=True))
    count = len(shared_step)
    scatter = (scores(left) @ covariance[:, :count]) ** 2
    inflation = max(float((scatter.sum(axis=0) / covariance.diagonal()[:count]).max(initial=1.0)), 1.0)
    return Solution(own_step, shared_step, daily_steps, own_covariance, own_on_common, inflation * covariance)


def _common_products(weight: Floats, shared: Floats, daily: list[Floats]) -> Floats:
    flat = shared.reshape(weight.size, -1)
    with_days = [np.einsum("ct,ctj->jt", weight * slopes, shared) for slopes in daily]
    rows = [[(flat * weight.reshape(-1, 1)).T @ flat, *with_days]]
    for slopes, products in zip(daily, with_days, strict=True):
        rows.append([products.T, *(np.diag((weight * slopes * other).sum(axis=0)) for other in daily)])
    return np.block(rows)


def _root(covariance: Floats) -> Floats:
    """Return a square root, which unlike Cholesky's survives rounding."""
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ np.swapaxes(vectors, -1, -2)


def independent(*sds: float) -> Floats:
    """Return the precision of coefficients that are independent, with these standard deviations."""
    return np.diag(np.array(sds) ** -2.0)


def robust_weights(residual: Floats, variance: Floats, counts: Floats) -> Floats:
    """Return each row's weight, which falls off for one that is far out.

    ``counts`` is how much a row counts at best.
    """
    return counts * 1.2 / (variance + residual**2 / 8)


def scale_of(residual: Floats, variance: Floats, counts: Floats, fitted: int) -> float:
    """Return the multiple of the variance that matches the residuals, once so many coefficients are fitted."""
    is_known = counts > 0
    spare = max(int(is_known.sum()) - fitted, 0)
    squares = np.minimum(residual[is_known] ** 2 / variance[is_known], 16).sum()
    return float((squares + 10) / (spare + 10))
