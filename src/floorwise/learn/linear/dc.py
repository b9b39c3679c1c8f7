"""The difference-of-convex (DC) algorithm of Mohri and Muñoz Medina (2014), which learns floors r = w . x.

The objective
-------------
With top bid b1 and second bid b2, an auction's loss is minus its revenue. That loss jumps from -b1 to 0 as the floor
passes b1. The paper's surrogate replaces the jump by a ramp::

    L_gamma(r) = -b2                             if r <= b2
                 -r                              if b2 < r <= b1
                 (r - (1 + gamma) b1) / gamma    if b1 < r <= (1 + gamma) b1
                 0                               beyond

The algorithm minimises ``alpha |w|^2 + sum_i weight_i L_gamma(w . x_i)``. This is not convex, and by the paper's
Theorem 2 (appendix A.4) no convex surrogate is calibrated. But L_gamma = u - v, where both of these are convex::

    u(r) = -r + (1 + 1 / gamma) max(r - b1, 0)
    v(r) = max(b2 - r, 0, (r - (1 + gamma) b1) / gamma)

One round
---------
1. Replace v by its tangent at the current floors. The result is convex, lies above the objective, and touches it at
   the current w. So its minimiser is no worse than w.
2. Minimise that bound. It has one kink for each auction, at b1, which makes it a quantile regression: see ``pinball``.
3. Keep the direction of the minimiser, and find its best length. Since L_gamma(t r, t b) = t L_gamma(r, b), this is a
   search for the best single reserve, which the paper's Proposition 7 and Algorithm 1 (appendix B) solve exactly.

Assumptions and limits
----------------------
The auctions are second-price, and bids do not react to the floor. The result is a local minimum that depends on the
start, so Theorem 11, which needs the global one, does not cover it. The fitted floors rest on training bids, and lose
sales on new auctions unless their scale is chosen again on held-out ones, as ``selection`` does.

The rounds are reconstructed from the paper's main text, and have not been checked against its listing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from floorwise.auction.losses import surrogate
from floorwise.core.arrays import Floats
from floorwise.learn.linear.design import LinearProblem
from floorwise.learn.linear.pinball import solve_pinball
from floorwise.learn.scaling import exact_scale

#: A solver of the convex problem, with the arguments of ``solve_pinball``.
ConvexStep = Callable[[LinearProblem, Floats, Floats, Floats, Floats, Floats], Floats]

DEFAULT_TOLERANCE = 1e-5
DEFAULT_ROUNDS = 50


class SolverResult(NamedTuple):
    """Coefficients with the intercept first, and the values that the objective took, if the solver tracks them."""

    coef: Floats
    history: list[float]


class _Iterate(NamedTuple):
    coef: Floats
    floors: Floats
    objective: float


def solve_dc(
    problem: LinearProblem,
    gamma: float,
    alpha: float,
    start: Floats,
    tolerance: float = DEFAULT_TOLERANCE,
    rounds: int = DEFAULT_ROUNDS,
    convex_step: ConvexStep = solve_pinball,
) -> SolverResult:
    """Find a local minimum of ``alpha |w|^2 + sum_i weight_i L_gamma(w . x_i)``.

    Parameters
    ----------
    problem : LinearProblem
    gamma : float
        The length of the ramp, as a share of the top bid. A short ramp is nearer to real revenue, and a long one
        generalises better (Theorem 5).
    alpha : float
        The penalty on the squared coefficients.
    start : array of shape (problem.width,)
        The first coefficients. They are rescaled before the first round.
    tolerance : float
        Stop once a round gains less than this share of the objective.
    rounds : int
        Stop after this many rounds in any case.
    convex_step : callable
        What solves step 2. Benchmarks put a general-purpose solver here.

    Returns
    -------
    coef : array of shape (problem.width,)
    history : list of float
        The objective at the start and after each round. It never rises.
    """
    problem = problem.with_bids_only()
    penalty = problem.penalty(alpha)

    current = _rescale(problem, start, gamma, penalty)
    history = [current.objective]
    if not len(problem):
        return SolverResult(current.coef, history)

    for _ in range(rounds):
        # u has the slope -1 below the top bid and 1 / gamma above it. The tangent of v is taken from both.
        tangent = _slope_of_v(problem, current.floors, gamma)
        slope_below = problem.weight * (-1 - tangent)
        slope_above = problem.weight * (1 / gamma - tangent)
        direction = convex_step(problem, problem.top, slope_below, slope_above, penalty, current.coef)

        proposal = _rescale(problem, direction, gamma, penalty)
        gain = current.objective - proposal.objective
        if not gain > 0:  # the convex step is solved only to a tolerance, so it can fail to descend
            break
        current = proposal
        history.append(current.objective)
        if gain < tolerance * abs(current.objective):
            break
    return SolverResult(current.coef, history)


def _slope_of_v(problem: LinearProblem, floors: Floats, gamma: float) -> Floats:
    """Return a subgradient of v at each auction's floor. At either kink it is 0."""
    slope = np.zeros(len(floors))
    slope[floors > (1 + gamma) * problem.top] = 1 / gamma
    slope[floors < problem.second] = -1.0
    return slope


def _rescale(problem: LinearProblem, coef: Floats, gamma: float, penalty: Floats) -> _Iterate:
    """Multiply the coefficients by the factor that minimises the surrogate loss, if that lowers the objective.

    The search for the factor ignores the penalty, which is why it may not.
    """
    floors = problem.matrix @ coef

    def scaled_by(factor: float) -> _Iterate:
        new_coef = factor * coef
        new_floors = factor * floors
        losses = surrogate(new_floors, problem.top, problem.second, gamma)
        return _Iterate(new_coef, new_floors, float(penalty @ new_coef**2 + problem.weight @ losses))

    unscaled = scaled_by(1.0)
    scaled = scaled_by(exact_scale(floors, problem.top, problem.second, problem.weight, gamma))
    return scaled if scaled.objective < unscaled.objective else unscaled
