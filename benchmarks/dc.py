"""The DC algorithm's speed

The same loop, start and stopping rule on 6,400 simulated auctions with 21 coefficients, once with floorwise's
interior-point step and once with cvxpy and Clarabel. The peer is also timed by Clarabel's own clock, without cvxpy's
modelling, which is the most that reusing a compiled problem could save. The target is judged on that lower time.
A whole untuned linear fit is timed on 6,000 auctions with 50 features.
"""

from unittest.mock import patch

import cvxpy as cp
import numpy as np
from threadpoolctl import threadpool_limits

import floorwise as fw
from benchmarks.harness import Results, best_times, timed
from benchmarks.paper_sets import HUCHETTE, PAPER, Draw
from benchmarks.peers.cvxpy_step import cvxpy_step
from floorwise.learn.linear.baselines import solve_ridge
from floorwise.learn.linear.dc import solve_dc
from floorwise.learn.linear.design import LinearProblem


def _measure(draw: Draw, gamma: float) -> tuple[int, float, float, float, float]:
    x, bids = draw(6400, random_state=np.random.default_rng(1))
    top, second = bids.T / np.median(bids[:, 0])
    problem = LinearProblem.of(x, top.copy(), second.copy(), np.ones(len(x)))
    start = solve_ridge(problem, "identity", [1.0])[0]
    with threadpool_limits(1):
        (ours,) = best_times(lambda: solve_dc(problem, gamma, 1.0, start), repeats=3)
    history = solve_dc(problem, gamma, 1.0, start)[1]
    with patch.object(cp.Problem, "solve", autospec=True, side_effect=cp.Problem.solve) as solves:
        theirs, (_, peer) = timed(lambda: solve_dc(problem, gamma, 1.0, start, convex_step=cvxpy_step))
    solver = sum(call.args[0].solver_stats.solve_time for call in solves.call_args_list)
    return len(history) - 1, ours, theirs, solver, abs(history[-1] / peer[-1] - 1)


def run(results: Results) -> None:
    """Measure."""
    names = ("absolute sum, noise 0.25", "lognormal")
    found = {(name, gamma): _measure(PAPER[name], gamma) for name in names for gamma in (0.1, 0.01)}
    results.table(
        "Seconds",
        ("set", "gamma", "rounds", "floorwise", "cvxpy", "Clarabel alone", "objectives differ by"),
        ([*key, row[0], *(f"{each:.3f}" for each in row[1:4]), f"{row[4]:.1e}"] for key, row in found.items()),
    )
    results.at_least("Times faster, worst case", min(row[3] / row[1] for row in found.values()), 100)
    results.at_most("Relative gap in the objective, worst case", max(row[4] for row in found.values()), 0.001)
    logs = [draw(6000, random_state=np.random.default_rng(1)) for draw in HUCHETTE.values()]
    fits = best_times(*(lambda log=log: fw.LinearReserve().fit(*log) for log in logs), repeats=2)
    results.at_most("Seconds for `LinearReserve()`, slowest Huchette setting", max(fits), 3)
