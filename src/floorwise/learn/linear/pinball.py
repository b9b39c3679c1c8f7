"""The convex step: ridge quantile regression in which each row has slopes of its own.

Minimise  sum_j penalty_j w_j^2 + sum_i max(left_i e_i, right_i e_i),  e = X w - knee,  left < right.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

from floorwise.core.arrays import Floats
from floorwise.core.compiled import kernel
from floorwise.learn.linear.design import LinearProblem


def solve_pinball(
    problem: LinearProblem, knee: Floats, left: Floats, right: Floats, penalty: Floats, start: Floats
) -> Floats:
    """Return the minimiser: exactly for a matrix of few columns, and closely for a wide one."""
    matrix = problem.dense
    if matrix is None:
        return _smoothed(problem, knee, left, right, penalty, start)
    pull = matrix.T @ left
    jump = right - left
    return _on_working_set(matrix, knee, jump, pull, penalty, start)


def _on_working_set(matrix: Floats, knee: Floats, jump: Floats, pull: Floats, penalty: Floats, w: Floats) -> Floats:
    """Solve with only the rows near their knee, as Portnoy and Koenker (1997) do.

    The rows far above and far below are each summed into one. That can only lower the objective, and does
    not if they all stay on their side: then the answer is exact. Rows that cross over join the set.
    """
    rows, width = matrix.shape
    error = matrix @ w - knee
    size = int(0.7 * np.sqrt(rows * width)) + width
    near = np.zeros(rows, dtype=np.bool_)
    while 2 * size < rows:
        near[np.argpartition(np.abs(error), size)[:size]] = True
        sides = np.array([(error > 0) & ~near, (error <= 0) & ~near])
        sums = sides * jump
        totals = sums.sum(axis=1)
        sums = sums[totals > 0] / totals[totals > 0, None]
        solution = _interior_point(
            np.vstack([matrix[near], sums @ matrix]),
            np.append(knee[near], sums @ knee),
            np.append(jump[near], totals[totals > 0]),
            pull,
            penalty,
            w,
        )
        moved = matrix @ solution - knee
        crossed = (sides[0] & (moved < 0)) | (sides[1] & (moved > 0))
        if not crossed.any():
            return solution
        if crossed.sum() < size:
            near |= crossed
        else:
            size *= 2
    return _interior_point(matrix, knee, jump, pull, penalty, w)


@kernel
def _interior_point(x: Floats, knee: Floats, jump: Floats, pull: Floats, penalty: Floats, start: Floats) -> Floats:
    """Minimise penalty . w^2 + pull . w + sum jump_i max(e_i, 0), by Mehrotra's predictor and corrector.

    Write e = over - under, both non-negative, and let s in [0, jump] be each row's slope, t = jump - s. At
    the optimum 2 penalty w + pull + X's = 0, over * t = 0 and under * s = 0. Eliminating all but w from
    Newton's equations leaves (2 diag(penalty) + X'DX) dw = rhs, which is only d by d.
    """
    rows, width = x.shape
    w = start.copy()
    error = x @ w - knee
    slack = 0.3 * np.abs(error).mean() + 1e-6
    over = np.maximum(error, 0.0) + slack
    under = np.maximum(-error, 0.0) + slack
    s = jump * over / (over + under)
    t = jump - s
    tolerance = 1e-9 * (jump * (np.abs(knee) + 1e-3)).sum()
    d, q, d_over, d_under, ds = np.zeros((5, rows))
    aim_over, aim_under = np.zeros((2, rows))
    scaled = np.empty_like(x)
    infeasible = 1.0
    for _ in range(100):
        gap = over @ t + under @ s
        if gap < tolerance and infeasible < 1e-8:
            break
        for i in range(rows):
            d[i] = 1 / (over[i] / t[i] + under[i] / s[i])
            aim_over[i] = aim_under[i] = 0.0
            for j in range(width):
                scaled[i, j] = x[i, j] * d[i]
        normal = scaled.T @ x
        for j in range(width):
            normal[j, j] = normal[j, j] * (1 + 1e-12) + 2 * penalty[j]
        if not np.isfinite(normal).all():
            break
        error = x @ w - knee
        dw = w
        step = 0.0
        for corrector in range(2):
            for i in range(rows):
                q[i] = d[i] * (error[i] - aim_over[i] / t[i] + aim_under[i] / s[i])
            dw = np.linalg.solve(normal, -(2 * penalty * w + pull + (s + q) @ x))
            change = x @ dw
            shrink = 1e-9
            for i in range(rows):
                ds[i] = d[i] * change[i] + q[i]
                d_over[i] = (aim_over[i] + over[i] * ds[i]) / t[i] - over[i]
                d_under[i] = (aim_under[i] - under[i] * ds[i]) / s[i] - under[i]
                shrink = max(shrink, -ds[i] / s[i], ds[i] / t[i], -d_over[i] / over[i], -d_under[i] / under[i])
            step = min(1.0, 0.9995 / shrink)
            if not corrector:
                left = (over + step * d_over) @ (t - step * ds) + (under + step * d_under) @ (s + step * ds)
                center = (left / gap) ** 3 * gap / (2 * rows)
                for i in range(rows):
                    aim_over[i] = center + step * d_over[i] * ds[i]
                    aim_under[i] = center - step * d_under[i] * ds[i]
        w += step * dw
        for i in range(rows):
            s[i] += step * ds[i]
            t[i] -= step * ds[i]
            over[i] += step * d_over[i]
            under[i] += step * d_under[i]
        infeasible *= 1 - step
    return w


def _smoothed(problem: LinearProblem, knee: Floats, left: Floats, right: Floats, penalty: Floats, w: Floats) -> Floats:
    """Round off each knee, less and less, and descend by L-BFGS. Time and memory follow the non-zeros."""
    matrix = problem.matrix
    jump = right - left
    spread = float(np.abs(matrix @ w - knee).mean()) + 1e-6
    unit = 1 / np.sqrt(problem.column_mass * jump.mean() / spread + 2 * penalty)

    def objective(scaled: Floats, width: float) -> tuple[float, Floats]:
        coef = scaled * unit
        error = matrix @ coef - knee
        share = np.clip(error / width + 0.5, 0, 1)
        value = left @ error + jump @ (share * (error + width * (1 - share) / 2)) + penalty @ coef**2
        return value, unit * (matrix.T @ (left + jump * share) + 2 * penalty * coef)

    for width in spread * np.array([0.3, 0.02]):
        w = unit * minimize(objective, w / unit, (width,), "L-BFGS-B", jac=True, options={"maxiter": 60}).x
    return w
