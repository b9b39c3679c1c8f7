"""The DC algorithm's convex step on cvxpy with Clarabel."""

import cvxpy as cp

from floorwise.core.arrays import Floats
from floorwise.learn.linear.design import LinearProblem


def cvxpy_step(
    problem: LinearProblem, knee: Floats, left: Floats, right: Floats, penalty: Floats, start: Floats
) -> Floats:
    """Solve what `solve_pinball` does, with one slack a row: the smallest form of the problem."""
    w = cp.Variable(problem.width)
    objective = (
        penalty @ cp.square(w) + (problem.matrix.T @ left) @ w + (right - left) @ cp.pos(problem.matrix @ w - knee)
    )
    cp.Problem(cp.Minimize(objective / len(knee))).solve(solver=cp.CLARABEL)
    return w.value
