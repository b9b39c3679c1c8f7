"""Weighted least squares on a grid of cells and days, with a normal prior on every coefficient.

For cell c on day t, the model is::

    residual[c, t] = X[c, t] . own[c]  +  Z[c, t] . shared  +  sum over k of D_k[c, t] * daily_k[t]  +  error[c, t]

The errors are taken to be independent and normal, with variance ``1 / weight[c, t]``. The models of fill and of revenue
are not linear, so they call `solve` for each Gauss-Newton step: X, Z and D are then their derivatives, and the unknowns
are steps from the current coefficients.

The shared and daily coefficients together are the *common* ones. Each cell's own are eliminated from the normal
equations first (a Schur complement), so the work is linear in the number of cells.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from floorwise.core.arrays import Floats

# Rows are weighted as under Student's t. One whose residual is sqrt(8) standard deviations counts half.
_HALF_WEIGHT_Z_SQUARED = 8
_PEAK_WEIGHT = 1.2  # of a row that fits exactly, which makes up for what ordinary rows lose

_MAX_Z_SQUARED = 16  # in estimating a variance, residuals are winsorised at 4 standard deviations
_PRIOR_ROWS = 10  # imagined rows that agree with the variance as it stands, to steady the estimate


class Block(NamedTuple):
    """One group of coefficients: their columns of the design, and their prior.

    Attributes
    ----------
    slopes : array
        By cell, day and coefficient. For a day's coefficient, which touches only that day, by cell and day.
    prior_step : array
        The prior's mean, less the current coefficients.
    precision : square array
        The inverse of the prior's covariance.
    """

    slopes: Floats
    prior_step: Floats
    precision: Floats


@dataclass(frozen=True)
class Solution:
    """The steps to the posterior mode, and the posterior's covariance.

    Attributes
    ----------
    own, shared, daily
        The steps, in the shapes of the blocks.
    own_covariance : array
        Of each cell's own coefficients, given the common ones.
    own_on_common : array
        How far each cell's own coefficients fall as each common one rises.
    common_covariance : array
        Of the shared coefficients, followed by the daily ones.
    """

    own: Floats
    shared: Floats
    daily: list[Floats]
    own_covariance: Floats
    own_on_common: Floats
    common_covariance: Floats

    def draw_errors(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Draw errors of the own coefficients, by cell, coefficient and draw; and those of the shared ones."""
        common = _matrix_root(self.common_covariance) @ rng.standard_normal((len(self.common_covariance), count))
        own = _matrix_root(self.own_covariance) @ rng.standard_normal((*self.own.shape, count))
        return own - self.own_on_common @ common, common[: len(self.shared)]


def solve(residual: Floats, weight: Floats, own: Block, shared: Block, daily: Sequence[Block]) -> Solution:
    """Return the steps that best explain the residuals. A weight is one over a variance."""
    common_blocks = [shared, *daily]

    # Solve each cell alone, as if the common coefficients stood still.
    weighted_own = (own.slopes * weight[:, :, None]).transpose(0, 2, 1)
    own_covariance = np.linalg.inv(weighted_own @ own.slopes + own.precision).astype(np.float64)
    own_score = weighted_own @ residual[:, :, None] + (own.prior_step @ own.precision)[:, :, None]
    own_alone = (own_covariance @ own_score)[:, :, 0]

    # Take from the information on the common coefficients what the cells' own could explain as well.
    own_with_days = [weighted_own * block.slopes[:, None] for block in daily]
    cross = np.concatenate([weighted_own @ shared.slopes, *own_with_days], axis=2)
    own_on_common = own_covariance @ cross
    n_common = cross.shape[2]
    information = _common_information(weight, shared, daily)
    information -= cross.reshape(-1, n_common).T @ own_on_common.reshape(-1, n_common)
    covariance = np.linalg.inv(information + block_diag(*(block.precision for block in common_blocks)))

    # Solve for the common coefficients, and substitute them back.
    scores = _common_scores(weight * residual, shared, daily) - np.einsum("ckg,ck->cg", cross, own_alone)
    prior_score = np.concatenate([block.precision @ block.prior_step for block in common_blocks])
    common_step = covariance @ (scores.sum(axis=0) + prior_score)
    own_step = own_alone - own_on_common @ common_step
    block_ends = np.cumsum([len(block.prior_step) for block in common_blocks])
    shared_step, *daily_steps = np.split(common_step, block_ends[:-1])

    unexplained = residual - np.einsum("ctk,ck->ct", own.slopes, own_step) - shared.slopes @ shared_step
    unexplained -= sum(block.slopes * step for block, step in zip(daily, daily_steps, strict=True))
    inflation = _cluster_inflation(_common_scores(weight * unexplained, shared, daily), covariance, len(shared_step))
    return Solution(own_step, shared_step, daily_steps, own_covariance, own_on_common, inflation * covariance)


def _common_scores(weighted_residual: Floats, shared: Block, daily: Sequence[Block]) -> Floats:
    """Return the gradient of each cell's log-likelihood in the common coefficients."""
    of_shared = np.einsum("ct,ctj->cj", weighted_residual, shared.slopes)
    of_days = [weighted_residual * block.slopes for block in daily]
    return np.concatenate([of_shared, *of_days], axis=1)


def _common_information(weight: Floats, shared: Block, daily: Sequence[Block]) -> Floats:
    """Return A'WA for the design A of the common coefficients, without building its sparse columns for the days."""
    design = shared.slopes.reshape(weight.size, -1)
    shared_with_shared = (design * weight.reshape(-1, 1)).T @ design
    shared_with_days = [np.einsum("ct,ctj->jt", weight * block.slopes, shared.slopes) for block in daily]

    rows = [[shared_with_shared, *shared_with_days]]
    for block, with_shared in zip(daily, shared_with_days, strict=True):
        with_days = [np.diag((weight * block.slopes * other.slopes).sum(axis=0)) for other in daily]
        rows.append([with_shared.T, *with_days])
    return np.block(rows)


def _cluster_inflation(scores: Floats, covariance: Floats, n_shared: int) -> float:
    """Return the largest ratio of a shared coefficient's sandwich variance to its model variance, and at least 1.

    The sandwich is clustered by cell, since a cell's days need not be independent.
    """
    influence = scores @ covariance[:, :n_shared]
    ratios = (influence**2).sum(axis=0) / covariance.diagonal()[:n_shared]
    return float(ratios.max(initial=1.0))


def _matrix_root(covariance: Floats) -> Floats:
    """Return a square root, which unlike Cholesky's survives rounding."""
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]) @ np.swapaxes(vectors, -1, -2)


def diagonal_precision(*sds: float) -> Floats:
    """Return the precision of coefficients that are independent, with these standard deviations."""
    return np.diag(np.array(sds) ** -2.0)


def robust_weights(residual: Floats, variance: Floats, recency: Floats) -> Floats:
    """Return each row's weight: about its ``recency`` over its variance, but less for an outlier."""
    return recency * _PEAK_WEIGHT / (variance + residual**2 / _HALF_WEIGHT_Z_SQUARED)


def dispersion(residual: Floats, variance: Floats, recency: Floats, n_fitted: int) -> float:
    """Return the multiple of the variance that matches the residuals, in the rows whose ``recency`` is not 0."""
    is_used = recency > 0
    degrees_of_freedom = max(int(is_used.sum()) - n_fitted, 0)
    chi_squared = np.minimum(residual[is_used] ** 2 / variance[is_used], _MAX_Z_SQUARED).sum()
    return float((chi_squared + _PRIOR_ROWS) / (degrees_of_freedom + _PRIOR_ROWS))


def effective_coefficients(n_cells: int, n_days: int) -> int:
    """Return the degrees of freedom that a fit is taken to use up: two for a cell, and one for a day."""
    return 2 * n_cells + n_days
