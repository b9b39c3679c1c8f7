"""The paper's DC algorithm for  alpha |w|^2 + sum L_gamma(w . x, b)."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from floorwise.auction.losses import surrogate
from floorwise.core.arrays import Floats
from floorwise.learn.linear.design import LinearProblem
from floorwise.learn.linear.pinball import solve_pinball
from floorwise.learn.scaling import exact_scale

ConvexStep = Callable[[LinearProblem, Floats, Floats, Floats, Floats, Floats], Floats]


def solve_dc(
    problem: LinearProblem,
    gamma: float,
    alpha: float,
    start: Floats,
    tolerance: float = 1e-5,
    rounds: int = 50,
    convex_step: ConvexStep = solve_pinball,
) -> tuple[Floats, list[float]]:
    """Return the coefficients, and the objective at the start and after each round. It never rises.

    L_gamma = u - v. Each round replaces v by its tangent, minimises the convex bound that is left, and then
    finds the best scale of that direction exactly. It ends when a round gains less than ``tolerance`` of the
    objective.
    """
    if not (problem.top > 0).all():
        problem = problem.take(problem.top > 0)  # with no bid, the loss is 0 whatever the floor
    matrix = problem.matrix
    top = problem.top
    second = problem.second
    weight = problem.weight
    penalty = problem.penalty(alpha)

    def objective(w: Floats, floors: Floats) -> float:
        return float(penalty @ w**2 + weight @ surrogate(floors, top, second, gamma))

    def rescaled(w: Floats) -> tuple[Floats, Floats, float]:
        """Take the scale step, which ignores the penalty, only if the objective falls."""
        floors = matrix @ w
        scale = exact_scale(floors, top, second, weight, gamma)
        options = [(t * w, t * floors, objective(t * w, t * floors)) for t in (1.0, scale)]
        return min(options, key=lambda option: option[2])

    w, floors, value = rescaled(start)
    history = [value]
    for _ in range(rounds if len(top) else 0):
        tangent = np.where(floors < second, -1.0, np.where(floors > (1 + gamma) * top, 1 / gamma, 0.0))
        step = convex_step(problem, top, weight * (-1 - tangent), weight * (1 / gamma - tangent), penalty, w)
        new_w, new_floors, value = rescaled(step)
        if not value < history[-1]:
            break
        w = new_w
        floors = new_floors
        history.append(value)
        if history[-2] - value < tolerance * abs(value):
            break
    return w, history
