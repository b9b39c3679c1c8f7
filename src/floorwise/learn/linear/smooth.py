"""Climbing revenue averaged over Gaussian noise in the floor, which has a closed form."""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import minimize

from floorwise.core.arrays import Floats
from floorwise.core.compiled import kernel
from floorwise.learn.linear.design import LinearProblem
from floorwise.policy.linear import Link


def solve_smooth(
    problem: LinearProblem, link: Link, sigma: float, alpha: float, start: Floats, anchor: Floats, rounds: int = 60
) -> tuple[Floats, float]:
    """Minimise ``alpha |w - anchor|^2`` minus smoothed revenue. Return the coefficients and that objective.

    The anchor is the ridge fit. Least squares tells how features move the price level far more precisely than
    revenue can, so a heavy penalty falls back on that, not on a constant.
    """
    matrix = problem.matrix
    top = problem.top
    second = problem.second
    weight = problem.weight
    penalty = problem.penalty(alpha)
    slope = np.empty(len(problem))
    unit = 1 / np.sqrt(problem.column_mass * 0.3 / sigma + 2 * penalty)
    high, low = (bids if link == "identity" else np.log(np.maximum(bids, 1e-300)) for bids in (top, second))

    def objective(scaled: Floats) -> tuple[float, Floats]:
        shift = scaled * unit - anchor
        earned = smoothed_revenue(matrix @ (scaled * unit), top, second, high, low, weight, sigma, link == "log", slope)
        return float(penalty @ shift**2) - earned, unit * (2 * penalty * shift - matrix.T @ slope)

    solution = minimize(objective, start / unit, method="L-BFGS-B", jac=True, options={"maxiter": rounds, "ftol": 1e-7})
    return solution.x * unit, float(solution.fun)


@kernel
def _cdf(z: float) -> float:
    return 0.0 if z < -8 else 1.0 if z > 8 else 0.5 * math.erfc(-z * 0.7071067811865476)


@kernel
def _pdf(z: float) -> float:
    return 0.0 if abs(z) > 8 else 0.3989422804014327 * math.exp(-0.5 * z * z)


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
    """Return the total of E Revenue(link(score + sigma Z)), and write each auction's slope in its score.

    ``top_score`` and ``second_score`` are the bids on the score's scale. The seller gets the second bid if
    the floor is under it, and the floor if it lies between the bids: that part is ``binding``.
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
            binding = math.exp(min(score[i] + sigma * sigma / 2, 100.0)) * (_cdf(z1 - sigma) - _cdf(z2 - sigma))
            rise = binding
        else:
            rise = _cdf(z1) - below_second
            binding = score[i] * rise + sigma * (_pdf(z2) - at_top)
        total += weight[i] * (second[i] * below_second + binding)
        slope[i] = weight[i] * (rise - top[i] * at_top / sigma)
    return total
