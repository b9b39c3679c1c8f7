"""The paper's convex surrogate: a baseline, which Theorem 2 shows cannot be calibrated."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.learn.linear.design import LinearProblem
from floorwise.learn.linear.pinball import solve_pinball


def convex_pieces(top: Floats, second: Floats, mix: float) -> tuple[Floats, Floats]:
    """Return the knee k = (1 - mix) top + mix second, and the slope with which the loss climbs from it.

    The loss is -r up to k, then a line that reaches 0 at the top bid. Where the bids are equal that line is
    undefined, so the gap between them counts as at least 0.1% of the top bid.
    """
    drop = mix * np.maximum(top - second, 1e-3 * top)
    return top - drop, (top - drop) / drop


def solve_convex(problem: LinearProblem, mix: float, alpha: float, start: Floats) -> Floats:
    """Minimise ``alpha |w|^2`` plus the convex surrogate, over the auctions with a bid."""
    if not (problem.top > 0).all():
        problem = problem.take(problem.top > 0)
    if not len(problem):
        return start
    knee, slope = convex_pieces(problem.top, problem.second, mix)
    return solve_pinball(problem, knee, -problem.weight, problem.weight * slope, problem.penalty(alpha), start)
