"""The convex step of the DC algorithm: a ridge quantile regression in which each row has slopes of its own.

With residuals ``e = X w - knee``, and ``left < right`` in every row, it minimises::

    sum_j penalty_j w_j^2 + sum_i max(left_i e_i, right_i e_i)

Each term of the second sum equals ``left_i e_i + jump_i max(e_i, 0)``, where ``jump = right - left``. So the solvers
work on one linear term and a sum of hinges.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

from floorwise.core.allocation import zeros
from floorwise.core.arrays import Floats
from floorwise.core.compiled import kernel
from floorwise.learn.linear.design import LinearProblem

#: The first working set has about this many times sqrt(rows * columns) rows.
_WORKING_SET_FACTOR = 0.7

_MAX_NEWTON_STEPS = 100
#: The interior-point method stops at this duality gap, as a share of the objective's size ...
_GAP_TOLERANCE = 1e-9
#: ... once no more than this share of the start's infeasibility is left.
_FEASIBILITY_TOLERANCE = 1e-8
#: The slacks start this share of the mean absolute residual away from 0.
_START_MARGIN = 0.3
#: A step goes this share of the way to the boundary, so that every slack stays positive.
_STEP_TO_BOUNDARY = 0.9995
#: The share that is added to the diagonal, so that collinear columns leave the normal equations solvable.
_JITTER = 1e-12

#: For wide matrices: the widths over which kinks are rounded in turn, as shares of the mean absolute residual.
_SMOOTHING_WIDTHS = (0.3, 0.02)
_LBFGS_STEPS = 60


def solve_pinball(
    problem: LinearProblem, knee: Floats, left: Floats, right: Floats, penalty: Floats, start: Floats
) -> Floats:
    """Return the minimiser: exactly for a matrix of few columns, and closely for a wide one.

    ``knee``, ``left`` and ``right`` have an entry for each row, and ``penalty`` and ``start`` one for each column.
    """
    jump = right - left
    matrix = problem.dense
    if matrix is None:
        return _solve_smoothed(problem, knee, left, jump, penalty, start)
    return _solve_on_working_set(matrix, knee, jump, matrix.T @ left, penalty, start)


def _solve_on_working_set(
    matrix: Floats, knee: Floats, jump: Floats, linear: Floats, penalty: Floats, start: Floats
) -> Floats:
    """Solve with only the rows near their knee, as Portnoy and Koenker (1997) do.

    The rows far above and far below are each pooled into one. That can only lower the objective, and does
    not if they all stay on their side: then the answer is exact. Rows that cross over join the set.
    """
    rows, width = matrix.shape
    residual = matrix @ start - knee
    size = int(_WORKING_SET_FACTOR * np.sqrt(rows * width)) + width
    is_near = np.zeros(rows, dtype=np.bool_)

    while 2 * size < rows:
        is_near[np.argpartition(np.abs(residual), size)[:size]] = True
        is_above = (residual > 0) & ~is_near
        is_below = (residual <= 0) & ~is_near

        # A pooled row is the mean of its side's rows, weighted by their jumps, and has the sum of those jumps.
        jumps_by_side = np.array([is_above, is_below]) * jump
        pooled_jump = jumps_by_side.sum(axis=1)
        has_rows = pooled_jump > 0
        pooling = jumps_by_side[has_rows] / pooled_jump[has_rows, None]
        solution = _interior_point(
            np.vstack([matrix[is_near], pooling @ matrix]),
            np.append(knee[is_near], pooling @ knee),
            np.append(jump[is_near], pooled_jump[has_rows]),
            linear,
            penalty,
            start,
        )

        new_residual = matrix @ solution - knee
        crossed = (is_above & (new_residual < 0)) | (is_below & (new_residual > 0))
        if not crossed.any():
            return solution
        if crossed.sum() < size:
            is_near |= crossed
        else:
            size *= 2
    return _interior_point(matrix, knee, jump, linear, penalty, start)


@kernel
def _interior_point(x: Floats, knee: Floats, jump: Floats, linear: Floats, penalty: Floats, start: Floats) -> Floats:
    """Minimise ``penalty . w^2 + linear . w + sum_i jump_i max(e_i, 0)``, by Mehrotra's predictor and corrector.

    Write e = over - under, both non-negative. Let ``dual``, in [0, jump], be the slope of each row's hinge, and
    ``room`` be jump - dual. At the optimum::

        2 penalty w + linear + X' dual = 0,    over * room = 0,    under * dual = 0

    Newton's method aims the last two products at targets that shrink to 0. Eliminating all but w from its equations
    leaves ``(2 diag(penalty) + X' diag(curvature) X) d_w = rhs``, which has only a row for each column of X.
    A name that starts with ``d_`` is the Newton direction of that variable.
    """
    rows, width = x.shape
    w = start.copy()
    residual = x @ w - knee
    margin = _START_MARGIN * np.abs(residual).mean() + 1e-6
    over = np.maximum(residual, 0.0) + margin
    under = np.maximum(-residual, 0.0) + margin
    dual = jump * over / (over + under)
    room = jump - dual
    tolerance = _GAP_TOLERANCE * (jump * (np.abs(knee) + 1e-3)).sum()
    infeasibility = 1.0

    curvature, offset, d_over, d_under, d_dual = zeros((5, rows), np.float64)
    target_over, target_under = zeros((2, rows), np.float64)
    weighted_x = np.empty_like(x)

    for _ in range(_MAX_NEWTON_STEPS):
        gap = over @ room + under @ dual
        if gap < tolerance and infeasibility < _FEASIBILITY_TOLERANCE:
            break

        # The normal equations serve both the predictor and the corrector.
        for i in range(rows):
            curvature[i] = 1 / (over[i] / room[i] + under[i] / dual[i])
            target_over[i] = 0.0
            target_under[i] = 0.0
            for j in range(width):
                weighted_x[i, j] = x[i, j] * curvature[i]
        normal = weighted_x.T @ x
        for j in range(width):
            normal[j, j] = normal[j, j] * (1 + _JITTER) + 2 * penalty[j]
        if not np.isfinite(normal).all():
            break

        residual = x @ w - knee
        d_w = w
        step = 0.0
        for stage in range(2):  # the predictor, whose targets are 0, and then the corrector
            for i in range(rows):
                offset[i] = curvature[i] * (residual[i] - target_over[i] / room[i] + target_under[i] / dual[i])
            d_w = np.linalg.solve(normal, -(2 * penalty * w + linear + (dual + offset) @ x))
            d_residual = x @ d_w

            # The variable that a full step would shrink by the largest share limits the step.
            shrink = 1e-9
            for i in range(rows):
                d_dual[i] = curvature[i] * d_residual[i] + offset[i]
                d_over[i] = (target_over[i] + over[i] * d_dual[i]) / room[i] - over[i]
                d_under[i] = (target_under[i] - under[i] * d_dual[i]) / dual[i] - under[i]
                shrink = max(shrink, -d_dual[i] / dual[i], d_dual[i] / room[i])
                shrink = max(shrink, -d_over[i] / over[i], -d_under[i] / under[i])
            step = min(1.0, _STEP_TO_BOUNDARY / shrink)

            if stage == 0:
                # Mehrotra's rule: the more of the gap the predictor would close, the nearer to 0 the corrector aims.
                gap_over = (over + step * d_over) @ (room - step * d_dual)
                gap_under = (under + step * d_under) @ (dual + step * d_dual)
                center = ((gap_over + gap_under) / gap) ** 3 * gap / (2 * rows)
                for i in range(rows):
                    target_over[i] = center + step * d_over[i] * d_dual[i]
                    target_under[i] = center - step * d_under[i] * d_dual[i]

        w += step * d_w
        for i in range(rows):
            dual[i] += step * d_dual[i]
            room[i] -= step * d_dual[i]
            over[i] += step * d_over[i]
            under[i] += step * d_under[i]
        infeasibility *= 1 - step
    return w


def _solve_smoothed(
    problem: LinearProblem, knee: Floats, left: Floats, jump: Floats, penalty: Floats, start: Floats
) -> Floats:
    """Round off each kink, less and less, and descend by L-BFGS. Time and memory follow the non-zeros."""
    matrix = problem.matrix
    spread = float(np.abs(matrix @ start - knee).mean()) + 1e-6
    # A diagonal preconditioner: in these units, the objective curves about alike along every coefficient.
    unit = 1 / np.sqrt(problem.column_mass * jump.mean() / spread + 2 * penalty)

    def value_and_gradient(scaled_coef: Floats, width: float) -> tuple[float, Floats]:
        coef = scaled_coef * unit
        residual = matrix @ coef - knee
        # Within width / 2 of the kink, max(e, 0) becomes a parabola, whose slope runs from 0 to 1.
        hinge_slope = np.clip(residual / width + 0.5, 0, 1)
        hinge = hinge_slope * (residual + width * (1 - hinge_slope) / 2)
        value = left @ residual + jump @ hinge + penalty @ coef**2
        gradient = matrix.T @ (left + jump * hinge_slope) + 2 * penalty * coef
        return value, unit * gradient

    coef = start
    for share in _SMOOTHING_WIDTHS:
        solution = minimize(
            value_and_gradient,
            coef / unit,
            args=(spread * share,),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": _LBFGS_STEPS},
        )
        coef = unit * solution.x
    return coef
