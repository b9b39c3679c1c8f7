"""The two convex methods that Mohri and Muñoz Medina (2014) compare with. The other solvers start from their fits.

Ridge regression predicts the top bid, and takes the prediction for the floor. It minimises::

    alpha |w|^2 + sum_i weight_i (w . x_i - b1_i)^2

with log b1 in place of b1 under the log link. Unscaled, about half of its floors lie above the top bid.

The convex surrogate follows the true loss, -r, up to a knee between the two bids. From there it climbs on a straight
line that passes through 0 at the top bid::

    k = (1 - mix) b1 + mix b2
    L(r) = -r if r <= k, else k (r - b1) / (b1 - k)

By the paper's Theorem 2 (appendix A.4) no convex surrogate is calibrated: more data need not lead to the best floors.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from floorwise.core.arrays import Floats
from floorwise.learn.linear.design import MAX_DENSE_COLUMNS, LinearProblem
from floorwise.learn.linear.pinball import solve_pinball
from floorwise.policy.linear import Link

#: The share that is added to the diagonal, so that collinear columns leave the normal equations solvable.
_JITTER = 1e-12
_CG_TOLERANCE = 1e-6
_CG_STEPS = 200
#: The convex surrogate is undefined for equal bids, so their gap counts as at least this share of the top bid.
_MIN_BID_GAP = 1e-3


def ridge_target(problem: LinearProblem, link: Link) -> tuple[Floats, Floats]:
    """Return what to regress on, and its weights. A floor makes no difference where nobody bids."""
    has_bid = problem.top > 0
    target = problem.top if link == "identity" else np.log(np.where(has_bid, problem.top, 1.0))
    return target, problem.weight * has_bid


def solve_ridge(problem: LinearProblem, link: Link, alphas: Sequence[float]) -> list[Floats]:
    """Return the coefficients of the ridge regression for each alpha."""
    matrix = problem.matrix
    target, weight = ridge_target(problem, link)
    moment = matrix.T @ (weight * target)
    if problem.width > MAX_DENSE_COLUMNS:
        return _ridge_by_conjugate_gradients(problem, weight, moment, alphas)

    gram = matrix.T @ (matrix * weight[:, None])
    if sparse.issparse(gram):
        gram = gram.toarray()
    jitter = _JITTER * np.diag(gram)
    return [np.linalg.solve(gram + np.diag(problem.penalty(alpha) + jitter), moment) for alpha in alphas]


def _ridge_by_conjugate_gradients(
    problem: LinearProblem, weight: Floats, moment: Floats, alphas: Sequence[float]
) -> list[Floats]:
    """Solve the normal equations without forming them. Each alpha starts from the solution for the one before."""
    matrix = problem.matrix
    shape = (problem.width, problem.width)

    def solve(penalty: Floats, start: Floats | None) -> Floats:
        normal = LinearOperator(shape, lambda w: matrix.T @ (weight * (matrix @ w)) + penalty * w, dtype=float)
        jacobi = sparse.diags_array(1 / (problem.column_mass + penalty))
        coef, _ = cg(normal, moment, start, rtol=_CG_TOLERANCE, maxiter=_CG_STEPS, M=jacobi)
        return coef

    solutions: list[Floats] = []
    for alpha in alphas:
        start = solutions[-1] if solutions else None
        solutions.append(solve(problem.penalty(alpha), start))
    return solutions


def solve_convex(problem: LinearProblem, mix: float, alpha: float, start: Floats) -> Floats:
    """Return the coefficients that minimise ``alpha |w|^2`` plus the convex surrogate."""
    problem = problem.with_bids_only()
    if not len(problem):
        return start

    knee_to_top = mix * np.maximum(problem.top - problem.second, _MIN_BID_GAP * problem.top)
    knee = problem.top - knee_to_top
    slope_above = knee / knee_to_top
    return solve_pinball(problem, knee, -problem.weight, problem.weight * slope_above, problem.penalty(alpha), start)
