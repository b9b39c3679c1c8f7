"""The mixed-integer program of Huchette, Lu, Esfandiari and Mirrokni (2020), and its LP relaxation, on HiGHS."""

import highspy
import numpy as np
from scipy import sparse

import floorwise as fw
from floorwise.core.arrays import Floats


def solve(x: Floats, bids: Floats, box: float, integer: bool, seconds: float = 45) -> Floats:
    """Return the intercept and coefficients. Each coefficient lies within ``box``; prices have a mean near 1.

    Per auction: revenue y, and three switches for a floor v under the second bid, between the bids, or over the
    top. The search starts from the best constant floor, so it never ends without a solution.
    """
    count, (top, second) = len(x), bids.T
    design = np.column_stack([np.ones(count), x])
    constant = fw.best_reserve(top, second).reserve
    limits = np.append(constant + 1, np.full(x.shape[1], box))
    reach, one, diag = np.abs(design) @ limits, sparse.eye_array(count), sparse.diags_array
    v = sparse.csr_array(design)
    matrix = sparse.block_array(
        [
            [None, None, one, one, one],
            [None, one, diag(-second), diag(-second), None],
            [None, one, diag(-second), diag(-top), None],
            [-v, one, None, None, diag(reach)],
            [-v, one, diag(-second - reach), None, diag(top)],
        ],
        format="csc",
    )
    model = highspy.HighsLp()
    model.num_row_, model.num_col_ = matrix.shape
    model.a_matrix_.start_, model.a_matrix_.index_, model.a_matrix_.value_ = matrix.indptr, matrix.indices, matrix.data
    model.row_lower_ = np.repeat([1, 0, -np.inf, 0, -np.inf], count)
    model.row_upper_ = np.repeat([1, np.inf, 0, np.inf, 0], count)
    model.col_lower_ = np.concatenate([-limits, np.zeros(4 * count)])
    model.col_upper_ = np.concatenate([limits, top, np.ones(3 * count)])
    model.col_cost_ = np.concatenate([0 * limits, np.full(count, -1.0), np.zeros(3 * count)])
    if integer:
        kinds = highspy.HighsVarType
        model.integrality_ = [kinds.kContinuous] * (len(limits) + count) + [kinds.kInteger] * (3 * count)
    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("time_limit", float(seconds))
    solver.passModel(model)
    if integer:
        start = highspy.HighsSolution()
        switches = [constant < second, (second <= constant) & (constant <= top), constant > top]
        start.col_value = np.concatenate([[constant], 0 * limits[1:], fw.revenue(constant, top, second), *switches])
        solver.setSolution(start)
    solver.run()
    return np.array(solver.getSolution().col_value[: len(limits)]) * (1 - 1e-6)
