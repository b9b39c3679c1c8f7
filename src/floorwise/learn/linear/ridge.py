"""Ridge regression on the top bid: a baseline, and where the other solvers start."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from floorwise.core.arrays import Floats
from floorwise.learn.linear.design import NARROW, LinearProblem
from floorwise.policy.linear import Link


def ridge_target(problem: LinearProblem, link: Link) -> tuple[Floats, Floats]:
    """Return what to regress on, and its weights. A floor makes no difference where nobody bids."""
    bid = problem.top > 0
    target = problem.top if link == "identity" else np.log(np.where(bid, problem.top, 1.0))
    return target, problem.weight * bid


def solve_ridge(problem: LinearProblem, link: Link, alphas: Sequence[float]) -> list[Floats]:
    """Minimise ``alpha |w|^2`` plus the squared errors, for each alpha."""
    matrix = problem.matrix
    target, weight = ridge_target(problem, link)
    moment = matrix.T @ (weight * target)
    if problem.width <= NARROW:
        gram = matrix.T @ (matrix * weight[:, None])
        gram = gram.toarray() if sparse.issparse(gram) else gram
        jitter = 1e-12 * np.diag(gram)
        return [np.linalg.solve(gram + np.diag(problem.penalty(alpha) + jitter), moment) for alpha in alphas]

    def solve(penalty: Floats, start: Floats | None) -> Floats:
        shape = (problem.width, problem.width)
        normal = LinearOperator(shape, lambda w: matrix.T @ (weight * (matrix @ w)) + penalty * w, dtype=float)
        jacobi = sparse.diags_array(1 / (problem.column_mass + penalty))
        return cg(normal, moment, start, rtol=1e-6, maxiter=200, M=jacobi)[0]

    solutions: list[Floats] = []
    for alpha in alphas:
        solutions.append(solve(problem.penalty(alpha), solutions[-1] if solutions else None))
    return solutions
