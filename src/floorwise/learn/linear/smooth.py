"""Gradient ascent on second-price revenue, averaged over Gaussian noise in the floor.

Let the floor be link(f + sigma Z), for the score f = w . x and a standard normal Z. Let z1 and z2 be the two bids on
the score's scale, less f, over sigma. The seller gets b2 if the floor is under it, and the floor if it lies between
the bids. With the normal distribution Phi and its density phi::

    E revenue = b2 Phi(z2) + binding

    identity link:  binding = f (Phi(z1) - Phi(z2)) + sigma (phi(z2) - phi(z1))
    log link:       binding = exp(f + sigma^2 / 2) (Phi(z1 - sigma) - Phi(z2 - sigma))

This is smooth in w, but not concave. If sigma is large beside the gap between the bids, its peak is at "no floor",
where the slope is 0. So ``search`` sets sigma in proportion to the residuals of a ridge fit.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import minimize

from floorwise.core.arrays import Floats
from floorwise.core.compiled import kernel
from floorwise.learn.linear.design import LinearProblem
from floorwise.policy.linear import Link

#: Roughly how sharply an auction's smoothed revenue curves, times sigma. It serves only to precondition.
_TYPICAL_CURVATURE = 0.3
_LBFGS_TOLERANCE = 1e-7
#: Beyond this many standard deviations, the normal's tail is lost in rounding.
_TAIL = 8
#: A log floor is cut off here, so that its exponential cannot overflow.
_MAX_LOG_FLOOR = 100.0
_ONE_OVER_ROOT_2 = 0.7071067811865476
_ONE_OVER_ROOT_2_PI = 0.3989422804014327


def solve_smooth(
    problem: LinearProblem, link: Link, sigma: float, alpha: float, *, start: Floats, anchor: Floats, rounds: int
) -> tuple[Floats, float]:
    """Minimise ``alpha |w - anchor|^2`` minus smoothed revenue. Return the coefficients and that objective.

    The anchor is the ridge fit. Least squares tells how features move the price level far more precisely than
    revenue can, so a heavy penalty falls back on that, not on a constant.
    """
    matrix = problem.matrix
    penalty = problem.penalty(alpha)
    top_score = _as_score(problem.top, link)
    second_score = _as_score(problem.second, link)
    slope = np.empty(len(problem))
    # A diagonal preconditioner: in these units, the objective curves about alike along every coefficient.
    unit = 1 / np.sqrt(problem.column_mass * _TYPICAL_CURVATURE / sigma + 2 * penalty)

    def value_and_gradient(scaled_coef: Floats) -> tuple[float, Floats]:
        coef = scaled_coef * unit
        revenue = smoothed_revenue(
            matrix @ coef,
            problem.top,
            problem.second,
            top_score,
            second_score,
            problem.weight,
            sigma,
            link == "log",
            slope,
        )
        shift = coef - anchor
        gradient = 2 * penalty * shift - matrix.T @ slope
        return float(penalty @ shift**2) - revenue, unit * gradient

    options = {"maxiter": rounds, "ftol": _LBFGS_TOLERANCE}
    solution = minimize(value_and_gradient, start / unit, method="L-BFGS-B", jac=True, options=options)
    return solution.x * unit, float(solution.fun)


def _as_score(bids: Floats, link: Link) -> Floats:
    """Return the scores whose floors equal the bids. Under the log link, a missing bid gets a very low one."""
    return bids if link == "identity" else np.log(np.maximum(bids, 1e-300))


@kernel
def _cdf(z: float) -> float:
    if z < -_TAIL:
        return 0.0
    if z > _TAIL:
        return 1.0
    return 0.5 * math.erfc(-z * _ONE_OVER_ROOT_2)


@kernel
def _pdf(z: float) -> float:
    if abs(z) > _TAIL:
        return 0.0
    return _ONE_OVER_ROOT_2_PI * math.exp(-0.5 * z * z)


@kernel
def smoothed_revenue(
    score: Floats,
    top: Floats,
    second: Floats,
    top_score: Floats,
    second_score: Floats,
    weight: Floats,
    sigma: float,
    in_logs: bool,
    slope: Floats,
) -> float:
    """Return the weighted total of smoothed revenue, and write its derivative in each score into ``slope``.

    ``top_score`` and ``second_score`` are the bids on the score's scale.
    """
    total = 0.0
    for i in range(len(score)):
        if top[i] == 0:
            slope[i] = 0.0
            continue
        z1 = (top_score[i] - score[i]) / sigma
        z2 = (second_score[i] - score[i]) / sigma
        below_second = _cdf(z2)
        at_top = _pdf(z1)
        if in_logs:
            mean_floor = math.exp(min(score[i] + sigma * sigma / 2, _MAX_LOG_FLOOR))
            binding = mean_floor * (_cdf(z1 - sigma) - _cdf(z2 - sigma))
            rise = binding
        else:
            rise = _cdf(z1) - below_second
            binding = score[i] * rise + sigma * (_pdf(z2) - at_top)
        total += weight[i] * (second[i] * below_second + binding)
        # A higher floor earns more where it binds, and loses the whole top bid where it passes it.
        slope[i] = weight[i] * (rise - top[i] * at_top / sigma)
    return total
